//! The calls that swap, none of which may change what the oracle reads.

use std::sync::Arc;

use tenpool::pool::{ErrorKind, Eviction, Swap};

use super::calls::{Call, Transfer};
use super::run::Run;
use crate::swap::store::Flash;

impl Run {
    pub(super) fn transfer(&mut self, transfer: Transfer, order: u32) {
        let result = self.persevere(|pool| match transfer {
            Transfer::Load => pool.load(order),
            Transfer::Unload => pool.unload(order),
            Transfer::Release => pool.release(order),
            Transfer::Flush => pool.flush(),
            Transfer::FlushExcept => pool.flush_except(&[order]),
            Transfer::Suspend | Transfer::BreakStore { .. } => pool.suspend(),
            Transfer::Restore => pool.restore(),
            Transfer::StartUnload { cancel } | Transfer::Prefetch { cancel } => {
                let ticket = match transfer {
                    Transfer::Prefetch { .. } => pool.prefetch(order)?,
                    _ => pool.start_unload(order)?,
                };
                if cancel {
                    pool.cancel(&ticket);
                }
                Ok(())
            }
        });
        match result.map_err(|error| error.kind().clone()) {
            Err(ErrorKind::NotAllocated) => return assert!(self.swaps && !self.oracle.allocated),
            Err(ErrorKind::TooEarly(_)) => return assert_ne!(self.oracle.now, Some(order)),
            other => other.unwrap(),
        }
        match (transfer, self.oracle.now, self.pool.current_order()) {
            (Transfer::Load, ..) => drop(self.oracle.go_to(order, false)),
            (Transfer::Prefetch { .. }, None, Some(start)) => {
                self.oracle.go_to(start, false).unwrap()
            }
            (Transfer::Flush, ..) => self.oracle.now = None,
            (Transfer::Unload | Transfer::Release | Transfer::StartUnload { .. }, ..) => {
                self.oracle.let_go(order)
            }
            _ => {}
        }
    }

    /// Makes `calls` on a pool that swaps, giving new tensors the `evictions` in turn.
    pub fn play_swapping(
        &mut self,
        (ahead, behind, evictions): (u32, u32, Vec<Eviction>),
        calls: &[Call],
    ) {
        let flash = Arc::new(Flash::default());
        let swap = Swap::new()
            .look_ahead(ahead)
            .write_behind(behind)
            .store(flash.clone());
        self.pool.set_swap(Some(swap)).unwrap();
        let store = flash.clone();
        self.swaps = true;
        self.repair = Box::new(move || {
            let mut state = store.state();
            (state.full, state.unreadable) = (false, false);
        });
        for call in calls {
            let known = self.ids.len();
            match *call {
                Call::Transfer(Transfer::BreakStore { reads: true }, _) => {
                    flash.state().unreadable = true
                }
                Call::Transfer(Transfer::BreakStore { reads: false }, _) => {
                    flash.state().full = true
                }
                _ => self.step(call),
            }
            if let Some(&new) = self.ids.get(known) {
                let managed = self.pool.info(new).unwrap().lifespan().is_managed();
                let eviction = evictions[known % evictions.len()].clone();
                let (evicted, taken) = (
                    eviction != Eviction::Never,
                    managed && !self.oracle.allocated,
                );
                assert_eq!(self.pool.set_eviction(new, eviction).is_ok(), taken);
                if taken {
                    self.oracle.roots[self.oracle.tensors[known].root].evicted = evicted;
                }
            }
        }
    }
}
