//! The pool's current order, which decides what is valid.

use alloc::{vec, vec::Vec};

use super::allocate::{Arenas, Start, Storage};
use super::error::ensure;
use super::plan::{Interval, PoolPlan, Stay};
use super::table::Table;
use super::{Error, ErrorKind, Order, Pool, Result};
use crate::arena::POISON;

/// What has become of a root that is handed from graph to graph.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Handed {
    /// Its bytes are not its own in the graph that ran last.
    Away,
    Unwritten,
    Written,
}

const ARENA_GONE: &str = "one of its arenas was exchanged for none";

/// A stay's number and orders.
type Watched = (usize, Interval);

pub(super) struct Clock {
    /// `None` between iterations.
    pub now: Option<Order>,
    /// Whether the host has said that `now` is over.
    ended: bool,
    /// Short-term stays to initialise or poison, by first order.
    births: Vec<Watched>,
    /// Short-term stays to poison, by last order.
    deaths: Vec<Watched>,
    /// The graph that ran last, for which `handed` holds.
    graph: Option<Interval>,
    /// As [`PoolPlan::handed`].
    pub handed: Vec<Handed>,
}

impl Clock {
    pub fn new(plan: &PoolPlan, mut births: Vec<Watched>, poison: bool) -> Self {
        let mut deaths = if poison { births.clone() } else { Vec::new() };
        births.sort_by_key(|(_, orders)| orders.first);
        deaths.sort_by_key(|(_, orders)| orders.last);
        Self {
            now: None,
            ended: false,
            births,
            deaths,
            graph: None,
            handed: vec![Handed::Away; plan.handed.len()],
        }
    }

    /// The stays that are valid now, and not after moving to `order`.
    fn dying(&self, order: Order, restarts: bool) -> impl Iterator<Item = usize> {
        let past = |(_, orders): &Watched| self.now.is_none_or(|now| orders.last < now);
        self.deaths[self.deaths.partition_point(past)..]
            .iter()
            .take_while(move |(_, orders)| restarts || orders.last < order)
            .filter(|(_, orders)| Some(orders.first) <= self.now)
            .map(|&(stay, _)| stay)
    }

    /// The stays that become valid by moving to `order`.
    fn born(&self, order: Order, restarts: bool) -> impl Iterator<Item = usize> {
        let past = |(_, orders): &Watched| !restarts && Some(orders.first) <= self.now;
        self.births[self.births.partition_point(past)..]
            .iter()
            .take_while(move |(_, orders)| orders.first <= order)
            .filter(move |(_, orders)| order <= orders.last)
            .map(|&(stay, _)| stay)
    }

    /// Drops the handed values that the graph of `order` does not keep, and starts those it adds.
    fn hand_over(&mut self, scene @ (_, plan, _): Scene, start: Start, order: Order) {
        self.graph = Some(plan.graph_of(order));
        for (index, &stay) in plan.handed.iter().enumerate() {
            if !plan.stays[stay as usize].orders.contains(order) {
                self.handed[index] = Handed::Away;
            } else if self.handed[index] == Handed::Away {
                self.handed[index] = Handed::Unwritten;
                self.start_anew(scene, start, index);
            }
        }
    }

    /// Discards a handed value, and initializes it again if it has its bytes. No loan may be out.
    pub fn start_anew(&mut self, (table, plan, arenas): Scene, start: Start, index: usize) {
        if self.handed[index] == Handed::Away {
            return;
        }
        let stay = &plan.stays[plan.handed[index] as usize];
        let root = &table.roots[stay.root as usize];
        if let Some(span) = arenas.span(root, stay) {
            // SAFETY: no loan is out. A value that is not away has a stay that covers the order
            // last begun, as every lease does, so no other tensor has these bytes.
            start.apply(table, root, unsafe { span.bytes_mut() });
        }
        self.handed[index] = match start.initializes(root) {
            true => Handed::Written,
            false => Handed::Unwritten,
        };
    }

    /// Forgets the handed values in a memory whose arena is going.
    pub fn lose_handed(&mut self, table: &Table, plan: &PoolPlan, memory: u8) {
        self.graph = None;
        for (state, &stay) in self.handed.iter_mut().zip(&plan.handed) {
            if table.roots[plan.stays[stay as usize].root as usize].memory == memory {
                *state = Handed::Away;
            }
        }
    }
}

type Scene<'a> = (&'a Table, &'a PoolPlan, &'a Arenas<'a>);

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
        if storage.arenas.vacant > 0 {
            return Err(Error::from(ErrorKind::NotAllocated).because(ARENA_GONE));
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
        let located = |stay: &Stay| {
            let root = &self.table.roots[stay.root as usize];
            Some((root, arenas.span(root, stay)?))
        };
        let stay = |number: usize| located(&plan.stays[number]);
        for (_, span) in clock.dying(order, restarts).filter_map(stay) {
            // SAFETY: `&mut self` ends all loans. This stay and every lease of the swapper cover
            // the old order, so they are apart.
            unsafe { span.bytes_mut() }.fill(POISON);
        }
        for (root, span) in clock.born(order, restarts).filter_map(stay) {
            // SAFETY: as above; they all cover the new order too.
            start.apply(&self.table, root, unsafe { span.bytes_mut() });
        }
        if !plan.handed.is_empty() && clock.graph.is_none_or(|graph| !graph.contains(order)) {
            clock.hand_over((&self.table, plan, arenas), *start, order);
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
