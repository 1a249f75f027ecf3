//! From requests to a verified plan.

use std::ops::{Range, RangeInclusive};

use super::error::ensure;
use super::table::Root;
use super::{Error, ErrorKind, Order, Pool, Result, TensorId};
use crate::planners::{self, Buffer, Options, PlanError, Planner, Problem, VerifiedPlan};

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
}

/// What the plan says about one root.
#[derive(Clone, Debug, Default)]
pub(super) struct Home {
    pub valid: Interval,
    /// Empty if the root gets no memory.
    pub stays: Range<u32>,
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

    fn validity(&self, root: &Root) -> Option<Interval> {
        if !is_placeable(root) {
            return None;
        }
        if root.lifespan.is_long_term() {
            return (root.persistent || !root.orders.is_empty()).then_some(self.span);
        }
        Some(Interval {
            first: self.uses(root).min()?,
            last: self.uses(root).max()?,
        })
    }
}

fn is_placeable(root: &Root) -> bool {
    root.members > 0 && root.lifespan.is_managed()
}

impl Pool<'_> {
    /// Decides when each root needs bytes, but not yet where.
    fn draft(&self, window: RangeInclusive<Order>) -> Result<PoolPlan> {
        let (first, end) = window.into_inner();
        ensure(
            first <= end,
            ErrorKind::Invalid("the window ends before it starts"),
        )?;
        self.table.check_bounds()?;
        let roots = &self.table.roots;
        let persists = roots.iter().any(|root| root.persistent && root.members > 0);
        let last = end
            .checked_add(persists.into())
            .ok_or(ErrorKind::Overflow)?;
        let mut plan = PoolPlan {
            window: Interval { first, last: end },
            span: Interval { first, last },
            homes: Vec::with_capacity(roots.len()),
            stays: Vec::with_capacity(roots.len()),
            arenas: Vec::new(),
            #[cfg(feature = "swap")]
            timetable: Default::default(),
        };
        for (index, root) in (0..).zip(roots) {
            let start = plan.stays.len() as u32;
            let valid = plan.validity(root);
            if let Some(orders) = valid {
                plan.stays.push(Stay {
                    root: index,
                    orders,
                    offset: 0,
                });
                #[cfg(feature = "swap")]
                self.swap.split_last_stay(&mut plan, root);
            }
            plan.homes.push(Home {
                valid: valid.unwrap_or_default(),
                stays: start..plan.stays.len() as u32,
            });
        }
        #[cfg(feature = "swap")]
        plan.timetable.sort();
        Ok(plan)
    }

    fn root_of(&self, stay: &Stay) -> &Root {
        &self.table.roots[stay.root as usize]
    }

    pub(super) fn stays_in<'a>(
        &'a self,
        plan: &'a PoolPlan,
        memory: u8,
    ) -> impl Iterator<Item = &'a Stay> {
        plan.stays
            .iter()
            .filter(move |stay| self.root_of(stay).memory == memory)
    }

    fn pose(&self, plan: &PoolPlan, memory: u8) -> Result<Problem, ErrorKind> {
        let buffers = self.stays_in(plan, memory).map(|stay| {
            let (root, Interval { first, last }) = (self.root_of(stay), stay.orders);
            Buffer::new(first.into(), i64::from(last) + 1, root.bytes)
                .with_alignment(root.alignment())
                .with_weight_gradient(root.weight_gradient)
        });
        Problem::new(buffers).map_err(ErrorKind::Problem)
    }

    /// Plans each memory with `solve`, and keeps the result only if all succeed.
    pub(super) fn solve(
        &mut self,
        window: RangeInclusive<Order>,
        mut solve: impl FnMut(u8, &Problem) -> Result<VerifiedPlan, PlanError>,
    ) -> Result<()> {
        ensure(self.storage.is_none(), ErrorKind::Allocated)?;
        let mut plan = self.draft(window)?;
        let highest = plan
            .stays
            .iter()
            .map(|stay| self.root_of(stay).memory)
            .max();
        for memory in 0..=highest.unwrap_or(0) {
            let problem = self.pose(&plan, memory)?;
            let verified =
                solve(memory, &problem).map_err(|error| self.blame(&plan, memory, error))?;
            let stays = plan
                .stays
                .iter_mut()
                .filter(|stay| self.root_of(stay).memory == memory);
            for (stay, &offset) in stays.zip(verified.offsets()) {
                stay.offset = offset;
            }
            plan.arenas.push(ArenaPlan {
                bytes: verified.arena_bytes(),
                alignment: problem
                    .buffers()
                    .iter()
                    .map(Buffer::alignment)
                    .max()
                    .unwrap_or(1),
                minimum_bytes: problem.lower_bound(),
                optimal: verified.is_optimal(),
            });
        }
        let fits = |size: fn(&ArenaPlan) -> u64| {
            plan.arenas.iter().map(size).try_fold(0, u64::checked_add)
        };
        fits(|arena| arena.bytes).ok_or(ErrorKind::Overflow)?;
        self.plan = Some(plan);
        Ok(())
    }

    /// Names a tensor that an invalid plan misplaces.
    fn blame(&self, plan: &PoolPlan, memory: u8, error: PlanError) -> Error {
        use planners::Violation::{Misaligned, OutOfBounds, Overlap};
        let culprit = match error {
            PlanError::Invalid(
                Overlap { second: buffer, .. }
                | Misaligned { buffer, .. }
                | OutOfBounds { buffer, .. },
            ) => self.stays_in(plan, memory).nth(buffer),
            _ => None,
        };
        let kind = ErrorKind::Plan { memory, error };
        match culprit {
            Some(stay) => kind.at(self.table.name(self.root_of(stay).owner)),
            None => kind.into(),
        }
    }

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
        self.solve(window, |_, problem| {
            planners::plan(problem, planner, options)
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
            .map(|stay| self.table.id(self.root_of(stay).owner));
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
