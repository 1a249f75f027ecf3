//! The calls that swap, none of which may change what the oracle reads.

use std::sync::Arc;

use proptest::prelude::*;
use tenpool::pool::{ErrorKind, Eviction, Swap};

use super::calls::{Call, Transfer};
use super::{Run, check};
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
}

#[test]
fn random_calls_agree_with_the_oracle_when_swapping() {
    let eviction = prop_oneof![
        1 => Just(Eviction::Never),
        3 => (0..4u32).prop_map(Eviction::WhenIdle),
        1 => prop::collection::vec(0..12u32, 0..8).prop_map(Eviction::After),
    ];
    let setting = (0..4u32, 0..3u32, prop::collection::vec(eviction, 1..5));
    check(setting, |run, (ahead, behind, evictions), calls| {
        let flash = Arc::new(Flash::default());
        let swap = Swap::new()
            .look_ahead(ahead)
            .write_behind(behind)
            .store(flash.clone());
        run.pool.set_swap(Some(swap)).unwrap();
        let store = flash.clone();
        run.swaps = true;
        run.repair = Box::new(move || {
            let mut state = store.state();
            (state.full, state.unreadable) = (false, false);
        });
        for call in calls {
            let known = run.ids.len();
            match *call {
                Call::Transfer(Transfer::BreakStore { reads: true }, _) => {
                    flash.state().unreadable = true
                }
                Call::Transfer(Transfer::BreakStore { reads: false }, _) => {
                    flash.state().full = true
                }
                _ => run.step(call),
            }
            if let Some(&new) = run.ids.get(known) {
                let managed = run.pool.info(new).unwrap().lifespan().is_managed();
                let eviction = evictions[known % evictions.len()].clone();
                assert_eq!(run.pool.set_eviction(new, eviction).is_ok(), managed);
            }
        }
    });
}
