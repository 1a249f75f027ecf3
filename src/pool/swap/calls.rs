//! Calls for a host that directs transfers itself. In a pool that does not swap, they succeed
//! and move nothing.

use super::Swapper;
use super::swapper::{Scene, Write};
use crate::arena::Ticket;
use crate::pool::error::ensure;
use crate::pool::table::Key;
use crate::pool::{ErrorKind, Order, Pool, Result, TensorId};

impl Pool<'_> {
    pub(in crate::pool) fn swapper(&mut self) -> Option<(&mut Swapper, Scene<'_>)> {
        let storage = self.storage.as_mut()?;
        let scene = Scene {
            table: &self.table,
            plan: self.plan.as_ref()?,
            arenas: &storage.arenas,
            now: storage.clock.now,
        };
        Some((storage.swapper.as_mut()?, scene))
    }

    pub(in crate::pool) fn mark_modified(&mut self, key: Key) {
        if let Some((swapper, scene)) = self.swapper()
            && let Some(slot) = scene.plan.timetable.slot(scene.table.tensors[key].root)
        {
            swapper.mark_modified(slot);
        }
    }

    /// Runs `call` if any root swaps.
    fn swapping(&mut self, call: impl FnOnce(&mut Swapper, Scene) -> Result<()>) -> Result<()> {
        ensure(
            self.swap.swap.is_none() || self.is_allocated(),
            ErrorKind::NotAllocated,
        )?;
        self.swapper()
            .map_or(Ok(()), |(swapper, scene)| call(swapper, scene))
    }

    fn with_ticket(
        &mut self,
        call: impl FnOnce(&mut Swapper, Scene, &Ticket) -> Result<()>,
    ) -> Result<Ticket> {
        let ticket = Ticket::open();
        self.swapping(|swapper, scene| call(swapper, scene, &ticket))?;
        ticket.finish_part(Ok(()));
        Ok(ticket)
    }

    fn plans_for(&self, order: Order) -> bool {
        self.is_allocated() && self.window().is_some_and(|window| window.contains(&order))
    }

    /// Makes `order` current, and waits until the roots that list it are in the arena. An order
    /// outside the window does nothing.
    ///
    /// # Errors
    /// Here and in the calls below: a swapping pool that is not allocated, or a failed transfer.
    /// No value is lost, and the call can be repeated.
    pub fn load(&mut self, order: Order) -> Result<()> {
        if self.plans_for(order) {
            self.advance(order, false)?;
        }
        self.swapping(|swapper, scene| swapper.demand(scene, order))
    }

    /// Starts to load the roots that list `order`, while the current order stays current. Between
    /// iterations, it first moves to `order` less the look-ahead.
    ///
    /// # Errors
    /// [`ErrorKind::TooEarly`] if a root's bytes are not yet its own, which is never so within
    /// the look-ahead.
    pub fn prefetch(&mut self, order: Order) -> Result<Ticket> {
        if self.plans_for(order)
            && let Some((swapper, scene @ Scene { now: None, .. })) = self.swapper()
        {
            let horizon = swapper.horizon(scene, order);
            self.advance(horizon, false)?;
        }
        self.with_ticket(|swapper, scene, ticket| {
            ensure(
                swapper.can_prefetch(scene, order),
                ErrorKind::TooEarly(order),
            )?;
            swapper.request(scene, scene.plan.timetable.at(order), Some(ticket));
            Ok(())
        })
    }

    fn send_and_wait(&mut self, order: Order, write: Write) -> Result<()> {
        self.swapping(|swapper, scene| {
            for used in scene.plan.timetable.at(order) {
                swapper.send(scene, used, write, None);
            }
            swapper.wait_for(scene, order)
        })
    }

    /// Evicts the roots that list `order`, writing them as their lifespans say, and waits.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn unload(&mut self, order: Order) -> Result<()> {
        self.send_and_wait(order, Write::ByPolicy)
    }

    /// [`unload`](Self::unload) without waiting.
    ///
    /// # Errors
    /// A swapping pool that is not allocated. The ticket reports the transfers.
    pub fn start_unload(&mut self, order: Order) -> Result<Ticket> {
        self.with_ticket(|swapper, scene, ticket| {
            for used in scene.plan.timetable.at(order) {
                swapper.send(scene, used, Write::ByPolicy, Some(ticket));
            }
            Ok(())
        })
    }

    /// [`unload`](Self::unload), except that an unmodified root is never written. A root counts as
    /// modified once it has been lent for writing.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn release(&mut self, order: Order) -> Result<()> {
        self.send_and_wait(order, Write::IfModified)
    }

    /// Evicts every root, and [starts a new iteration](Self::rewind).
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn flush(&mut self) -> Result<()> {
        self.swapping(|swapper, scene| swapper.flush(scene.table))?;
        self.rewind();
        Ok(())
    }

    /// Evicts every root that lists none of `orders`. The iteration goes on.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn flush_except(&mut self, orders: &[Order]) -> Result<()> {
        self.swapping(|swapper, scene| swapper.flush_except(scene, orders))
    }

    /// Evicts every root, and remembers them for [`restore`](Self::restore).
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn suspend(&mut self) -> Result<()> {
        self.swapping(|swapper, scene| swapper.suspend(scene.table))
    }

    /// Brings back the suspended roots whose bytes are still theirs at the current order.
    ///
    /// # Errors
    /// As [`load`](Self::load).
    pub fn restore(&mut self) -> Result<()> {
        self.swapping(|swapper, scene| swapper.restore(scene))
    }

    /// Prevents those of a ticket's transfers that have not started. Any other ticket is ignored.
    pub fn cancel(&self, ticket: &Ticket) {
        if let Some(swapper) = self.storage.as_ref().and_then(|s| s.swapper.as_ref()) {
            swapper.mover.cancel(Some(ticket));
        }
    }

    /// Whether a tensor's bytes are in memory at this moment. A root that does not swap is
    /// resident whenever it has memory.
    ///
    /// # Errors
    /// A stale handle, or another pool's.
    pub fn is_resident(&self, tensor: TensorId) -> Result<bool> {
        let key = self.table.key(tensor)?;
        let (index, root) = (self.table.tensors[key].root, self.table.root(key));
        let placed =
            self.plan
                .as_ref()
                .zip(self.storage.as_ref())
                .is_some_and(|(plan, storage)| {
                    match storage.swapper.as_ref().zip(plan.timetable.slot(index)) {
                        Some((swapper, slot)) => swapper.mover.is_resident(slot),
                        None => !plan.stays_of(index).is_empty(),
                    }
                });
        Ok(placed || self.external.contains_key(root.owner))
    }
}
