//! The pool's current order, which decides what is valid.

use super::allocate::Storage;
use super::error::ensure;
use super::plan::Stay;
use super::{ErrorKind, Order, Pool, Result};
use crate::arena::POISON;

#[derive(Default)]
pub(super) struct Clock {
    /// `None` between iterations.
    pub now: Option<Order>,
    /// Whether the host has said that `now` is over.
    ended: bool,
    /// Short-term stays to initialise or poison, by first order.
    births: Vec<Stay>,
    /// Short-term stays to poison, by last order.
    deaths: Vec<Stay>,
}

impl Clock {
    pub fn watch(&mut self, stay: Stay, poison: bool) {
        self.births.push(stay);
        self.deaths.extend(poison.then_some(stay));
    }

    pub fn sort(&mut self) {
        self.births.sort_by_key(|stay| stay.orders.first);
        self.deaths.sort_by_key(|stay| stay.orders.last);
    }

    /// The stays that are valid now, and not after moving to `order`.
    fn dying(&self, order: Order, restarts: bool) -> impl Iterator<Item = &Stay> {
        let past = |stay: &Stay| self.now.is_none_or(|now| stay.orders.last < now);
        self.deaths[self.deaths.partition_point(past)..]
            .iter()
            .take_while(move |stay| restarts || stay.orders.last < order)
            .filter(|stay| Some(stay.orders.first) <= self.now)
    }

    /// The stays that become valid by moving to `order`.
    fn born(&self, order: Order, restarts: bool) -> impl Iterator<Item = &Stay> {
        let past = |stay: &Stay| !restarts && Some(stay.orders.first) <= self.now;
        self.births[self.births.partition_point(past)..]
            .iter()
            .take_while(move |stay| stay.orders.first <= order)
            .filter(move |stay| order <= stay.orders.last)
    }
}

impl Pool<'_> {
    /// Makes `order` current. Going back, or `restart`, begins a new iteration.
    pub(super) fn advance(&mut self, order: Order, restart: bool) -> Result<()> {
        let (Some(plan), Some(storage)) = (&self.plan, &mut self.storage) else {
            return Err(ErrorKind::NotAllocated.into());
        };
        ensure(plan.span.contains(order), ErrorKind::OutsideWindow(order))?;
        let restarts = restart || storage.clock.now.is_none_or(|now| order < now);
        if !restarts && storage.clock.now == Some(order) {
            return Ok(());
        }
        #[cfg(feature = "swap")]
        if let Some(swapper) = &mut storage.swapper {
            swapper.vacate(&self.table, order, restarts)?;
        }
        let Storage {
            arenas,
            clock,
            start,
            ..
        } = storage;
        let root = |stay: &Stay| &self.table.roots[stay.root as usize];
        for stay in clock.dying(order, restarts) {
            // SAFETY: `&mut self` ends all loans. This stay and every lease of the swapper cover
            // the old order, so they are apart.
            unsafe { arenas.span(root(stay), stay).bytes_mut() }.fill(POISON);
        }
        for stay in clock.born(order, restarts) {
            // SAFETY: as above; they all cover the new order too.
            let bytes = unsafe { arenas.span(root(stay), stay).bytes_mut() };
            start.apply(&self.table, root(stay), bytes);
        }
        (clock.now, clock.ended) = (Some(order), false);
        Ok(())
    }

    /// The order that was last begun or lent at; `None` between iterations.
    pub fn current_order(&self) -> Option<Order> {
        self.storage.as_ref()?.clock.now
    }

    /// Makes `order` current. Tensors whose validity begins are initialised. A swapping pool waits
    /// for the order's tensors, and keeps its look-ahead filled.
    ///
    /// An earlier order than the current one, or the same after [`end`](Self::end), starts a new
    /// iteration: short-term values are gone.
    ///
    /// # Errors
    /// A pool that is not allocated, an order outside its [window](Self::window), or a failed
    /// transfer. No value is lost, and the call can be repeated.
    pub fn begin(&mut self, order: Order) -> Result<()> {
        let clock = self.storage.as_ref().map(|storage| &storage.clock);
        let repeats = clock.is_some_and(|clock| clock.ended && clock.now == Some(order));
        self.advance(order, repeats)?;
        #[cfg(feature = "swap")]
        if let Some((swapper, scene)) = self.swapper() {
            swapper.begin(scene, order)?;
        }
        Ok(())
    }

    /// Says that the current order is over. A swapping pool starts to evict the tensors that now
    /// fall idle, and to load those of `order` plus its look-ahead. It does not wait.
    ///
    /// # Errors
    /// A pool that is not allocated, or an order other than the current one.
    pub fn end(&mut self, order: Order) -> Result<()> {
        let clock = &mut self.storage.as_mut().ok_or(ErrorKind::NotAllocated)?.clock;
        ensure(
            clock.now == Some(order),
            ErrorKind::Invalid("only the current order can end"),
        )?;
        clock.ended = true;
        #[cfg(feature = "swap")]
        if let Some((swapper, scene)) = self.swapper() {
            swapper.end(scene, order);
        }
        Ok(())
    }

    /// Abandons the iteration: short-term values are gone, and any order may come next.
    pub fn rewind(&mut self) {
        if let Some(storage) = &mut self.storage {
            storage.clock.now = None;
        }
    }
}
