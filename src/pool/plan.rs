//! From requests to a verified plan.

use alloc::vec::Vec;
use core::ops::{Range, RangeInclusive};

use super::stack::Stack;
use super::table::Root;
use super::{ErrorKind, Order, Pool, Result, TensorId};
use crate::planners::{self, Options, Planner, Problem};

/// The orders from `first` to `last`, both included.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Interval {
    pub first: Order,
    pub last: Order,
}

impl Interval {
    pub fn contains(self, order: Order) -> bool {
        self.first <= order && order <= self.last
    }
}

/// A period for which a root has bytes of its own. Only a root that swaps has several.
#[derive(Clone, Copy, Debug)]
pub(super) struct Stay {
    pub root: u32,
    pub orders: Interval,
    pub offset: u64,
    /// The root's present size if it [follows](Home::follows_size) that, and else its capacity.
    pub bytes: u64,
}

/// What the plan says about one root.
#[derive(Clone, Debug, Default)]
pub(super) struct Home {
    pub valid: Interval,
    /// Empty if the root gets no memory.
    pub stays: Range<u32>,
    /// Its place in [`PoolPlan::handed`], if it is handed from graph to graph.
    pub handed: Option<u32>,
    /// Whether it has bytes within one iteration only, and so no more than it needs just then.
    pub follows_size: bool,
}

/// The size of one memory's arena.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ArenaPlan {
    /// The bytes that the plan needs.
    pub bytes: u64,
    /// The alignment that the arena's start needs.
    pub alignment: u64,
    /// The most bytes that are valid at one order.
    pub minimum_bytes: u64,
    /// Whether no smaller arena exists.
    pub optimal: bool,
    /// The bytes that tensors reach at their present sizes. Only a [resize](Pool::resize) makes
    /// this less than `bytes`. Long-term roots count at their capacity.
    pub present_bytes: u64,
}

/// Where a tensor lies, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Placement {
    /// The memory, which is an index into [`Pool::arenas`].
    pub memory: u8,
    /// Bytes from the start of that arena to the tensor's first element.
    pub offset: u64,
    /// As [`TensorInfo::bytes`](super::TensorInfo::bytes).
    pub bytes: u64,
    /// The orders during which these bytes are its root's.
    pub orders: RangeInclusive<Order>,
}

pub(super) struct PoolPlan {
    /// As the host gave it.
    pub window: Interval,
    /// With the extra order of persisting tensors, if there are any.
    pub span: Interval,
    /// By root.
    pub homes: Vec<Home>,
    /// Grouped by root, and in order of time.
    pub stays: Vec<Stay>,
    pub arenas: Vec<ArenaPlan>,
    /// By memory, in a resizable pool.
    pub stacks: Vec<Stack>,
    /// By memory, a long-term root that never leaves it.
    pub settlers: Vec<Option<u32>>,
    /// The orders of the window after its first at which a graph starts.
    pub graphs: Vec<Order>,
    /// The stays of the roots that are handed from graph to graph.
    pub handed: Vec<u32>,
    #[cfg(feature = "swap")]
    pub timetable: super::swap::Timetable,
}

impl PoolPlan {
    pub fn stays_of(&self, root: u32) -> &[Stay] {
        let Range { start, end } = self.homes[root as usize].stays;
        &self.stays[start as usize..end as usize]
    }

    /// The orders of the span at which a root is used, unsorted.
    pub fn uses<'r>(&self, root: &'r Root) -> impl Iterator<Item = Order> + use<'r> {
        let window = self.window;
        let inside = root
            .orders
            .iter()
            .copied()
            .filter(move |&order| window.contains(order));
        inside.chain(root.persistent.then_some(self.span.last))
    }

    /// The orders of the span that belong to the same graph as `order`.
    pub fn graph_of(&self, order: Order) -> Interval {
        let (before, after) = self
            .graphs
            .split_at(self.graphs.partition_point(|&s| s <= order));
        Interval {
            first: before.last().copied().unwrap_or(self.span.first),
            last: after.first().map_or(self.span.last, |next| next - 1),
        }
    }

    #[cfg(feature = "swap")]
    pub fn swaps(&self, root: u32) -> bool {
        self.timetable.slot(root).is_some()
    }

    #[cfg(not(feature = "swap"))]
    pub fn swaps(&self, _: u32) -> bool {
        false
    }

    /// Whether a stay's value outlasts an iteration in the same bytes.
    pub fn is_anchored(&self, stay: &Stay) -> bool {
        let home = &self.homes[stay.root as usize];
        !home.follows_size && stay.orders == home.valid
    }
}

impl Pool<'_> {
    /// Plans the orders in `window`, and verifies the plan. Nothing is allocated.
    ///
    /// A short-term root is valid from its first order in the window to its last, and a long-term
    /// root with any order for all of it. Other roots get no memory.
    ///
    /// # Errors
    /// An allocated pool, a reversed window, an alias that a batch change left out of bounds, or
    /// a planner that fails or gives an invalid plan.
    pub fn finalize(&mut self, planner: &dyn Planner, window: RangeInclusive<Order>) -> Result<()> {
        self.finalize_with(planner, window, &Options::default())
    }

    /// [`finalize`](Self::finalize) with options, which apply to each memory in turn.
    ///
    /// # Errors
    /// The same.
    pub fn finalize_with(
        &mut self,
        planner: &dyn Planner,
        window: RangeInclusive<Order>,
        options: &Options,
    ) -> Result<()> {
        let typical = self.setup.typical.as_ref().map(|typical| {
            let by_root = typical.iter().map(|sizes| self.root_bytes_at(sizes));
            by_root.collect::<Result<Vec<_>>>()
        });
        let typical = typical.transpose()?;
        self.solve(window, |_, posed| match &typical {
            Some(typical) => posed.plan(typical, planner, options),
            None => Ok((planners::plan(posed.problem, planner, options)?, None)),
        })
    }

    /// The problem that [`finalize`](Self::finalize) poses for one memory, and each buffer's root.
    ///
    /// # Errors
    /// A reversed window, or an alias that a batch change left out of bounds.
    pub fn problem(
        &self,
        window: RangeInclusive<Order>,
        memory: u8,
    ) -> Result<(Problem, Vec<TensorId>)> {
        let plan = self.draft(window)?;
        let roots = self
            .stays_in(&plan, memory)
            .map(|(_, stay)| self.table.id(self.root_of(stay).owner));
        Ok((self.pose(&plan, memory)?, roots.collect()))
    }

    pub(super) fn current_plan(&self) -> Result<&PoolPlan, ErrorKind> {
        self.plan.as_ref().ok_or(ErrorKind::NoPlan)
    }

    /// The orders that can be begun: the window, and one more if any tensor persists.
    pub fn window(&self) -> Option<RangeInclusive<Order>> {
        self.plan
            .as_ref()
            .map(|plan| plan.span.first..=plan.span.last)
    }

    /// Each memory's arena; none without a current plan.
    pub fn arenas(&self) -> &[ArenaPlan] {
        self.plan.as_ref().map_or(&[], |plan| &plan.arenas)
    }

    /// The bytes of all arenas.
    pub fn planned_bytes(&self) -> u64 {
        self.arenas().iter().map(|arena| arena.bytes).sum()
    }

    /// The peak of simultaneously valid bytes, summed over the memories.
    pub fn minimum_bytes(&self) -> u64 {
        self.arenas().iter().map(|arena| arena.minimum_bytes).sum()
    }

    /// Minimum ÷ planned bytes, or 1 when nothing is placed.
    pub fn efficiency(&self) -> f64 {
        match self.planned_bytes() {
            0 => 1.0,
            planned => self.minimum_bytes() as f64 / planned as f64,
        }
    }

    /// Where the plan puts a tensor, for a host that manages the memory itself. There is one
    /// placement, none if it gets no memory, or one for each stay if it swaps.
    ///
    /// # Errors
    /// A bad handle, or no current plan.
    pub fn placements(&self, tensor: TensorId) -> Result<impl Iterator<Item = Placement>> {
        let info = self.info(tensor)?;
        let stays = self
            .current_plan()?
            .stays_of(self.table.tensors[info.key].root);
        Ok(stays.iter().map(move |stay| Placement {
            memory: info.memory(),
            offset: stay.offset + info.storage().bytes_of(info.offset()),
            bytes: info.bytes(),
            orders: stay.orders.first..=stay.orders.last,
        }))
    }
}
