//! From requests to problems, and from their solutions to a plan.

use alloc::vec::Vec;
use core::ops::RangeInclusive;

use super::error::ensure;
use super::plan::{Home, Interval, PoolPlan, Stay};
use super::stack::{Posed, Stack};
use super::table::Root;
use super::{ArenaPlan, Error, ErrorKind, Order, Pool, Result};
use crate::planners::{Buffer, Memory, PlanError, Problem, StepGraph, VerifiedPlan, Violation};
use crate::tensor::Initializer;

impl PoolPlan {
    /// When a root is valid, if it gets memory, and whether it is handed from graph to graph.
    fn validity(&self, root: &Root) -> Option<(Interval, bool)> {
        if root.members == 0 || !root.lifespan.is_managed() {
            return None;
        }
        if root.lifespan.is_long_term() {
            return (root.persistent || !root.orders.is_empty()).then_some((self.span, false));
        }
        let (first, last) = (self.uses(root).min()?, self.uses(root).max()?);
        if self.graph_of(first).contains(last) {
            return Some((Interval { first, last }, false));
        }
        let (first, last) = (self.graph_of(first).first, self.graph_of(last).last);
        Some((Interval { first, last }, true))
    }

    /// The steps of the window, and after all of them the order that tensors persist to.
    fn steps(&self, given: &StepGraph) -> Result<StepGraph, ErrorKind> {
        let (end, last) = (self.window.last, self.span.last);
        let outside = ErrorKind::Invalid("the window ends after the last of the pool's steps");
        ensure(end < given.count(), outside)?;
        let inside = given.edges().iter().copied().filter(|edge| edge.1 <= end);
        let to_last = (0..=end).filter(|_| end < last).map(|step| (step, last));
        Ok(StepGraph::new(last + 1, inside.chain(to_last)))
    }
}

impl Pool<'_> {
    /// Decides when each root needs bytes, but not yet where.
    pub(super) fn draft(&self, window: RangeInclusive<Order>) -> Result<PoolPlan> {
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
        let graphs = self.setup.graphs.iter().copied();
        let mut plan = PoolPlan {
            window: Interval { first, last: end },
            span: Interval { first, last },
            homes: Vec::with_capacity(roots.len()),
            stays: Vec::with_capacity(roots.len()),
            arenas: Vec::new(),
            stacks: Vec::new(),
            settlers: Vec::new(),
            graphs: graphs
                .filter(|&start| first < start && start <= end)
                .collect(),
            handed: Vec::new(),
            #[cfg(feature = "swap")]
            timetable: Default::default(),
        };
        for (index, root) in (0..).zip(roots) {
            let home = self.house(&mut plan, index, root)?;
            plan.homes.push(home);
        }
        #[cfg(feature = "swap")]
        plan.timetable.sort();
        Ok(plan)
    }

    /// Adds the stays of one root.
    fn house(&self, plan: &mut PoolPlan, index: u32, root: &Root) -> Result<Home> {
        let Some((valid, is_handed)) = plan.validity(root) else {
            return Ok(Home::default());
        };
        let start = plan.stays.len() as u32;
        plan.stays.push(Stay {
            root: index,
            orders: valid,
            offset: 0,
            bytes: root.bytes,
        });
        if !self.setup.is_addressable(root.memory) {
            let is_written = root.attached || root.initializer != Initializer::None;
            #[cfg(feature = "swap")]
            let is_written = is_written || self.swap.is_evicted(root);
            if is_written {
                let refusal = ErrorKind::NotAddressable.at(self.table.name(root.owner));
                return Err(refusal.because("the pool cannot initialise, load or swap it there"));
            }
        } else if !is_handed {
            #[cfg(feature = "swap")]
            self.swap.split_last_stay(plan, root);
        }
        let handed = is_handed.then_some(plan.handed.len() as u32);
        plan.handed.extend(is_handed.then_some(start));
        Ok(Home {
            valid,
            stays: start..plan.stays.len() as u32,
            handed,
            follows_size: !is_handed && !root.lifespan.is_long_term(),
        })
    }

    pub(super) fn root_of(&self, stay: &Stay) -> &Root {
        &self.table.roots[stay.root as usize]
    }

    /// The stays of one memory, which are the buffers of its problem, with their numbers.
    pub(super) fn stays_in<'a>(
        &'a self,
        plan: &'a PoolPlan,
        memory: u8,
    ) -> impl Iterator<Item = (u32, &'a Stay)> {
        let stays = (0..).zip(&plan.stays);
        stays.filter(move |(_, stay)| self.root_of(stay).memory == memory)
    }

    pub(super) fn pose(&self, plan: &PoolPlan, memory: u8) -> Result<Problem, ErrorKind> {
        let buffers = self.stays_in(plan, memory).map(|(_, stay)| {
            let (root, Interval { first, last }) = (self.root_of(stay), stay.orders);
            let by_uses = self.setup.steps.is_some()
                && plan.homes[stay.root as usize].follows_size
                && !plan.swaps(stay.root);
            let buffer = match by_uses {
                true => Buffer::used_by(plan.uses(root), stay.bytes),
                false => Buffer::new(first.into(), i64::from(last) + 1, stay.bytes),
            };
            let buffer = buffer
                .with_alignment(root.alignment())
                .with_weight_gradient(root.weight_gradient);
            match self.table.fixed.get(root.owner) {
                Some(&offset) => buffer.with_offset(offset),
                None => buffer,
            }
        });
        let mut problem =
            Problem::builder(buffers).memories(self.setup.capacity(memory).map(Memory::new));
        if let Some(steps) = &self.setup.steps {
            problem = problem.steps(plan.steps(steps)?);
        }
        problem.build().map_err(ErrorKind::Problem)
    }

    /// Plans each memory with `solve`, and keeps the result only if all succeed.
    pub(super) fn solve(
        &mut self,
        window: RangeInclusive<Order>,
        mut solve: impl FnMut(u8, Posed) -> Result<(VerifiedPlan, Option<Stack>), PlanError>,
    ) -> Result<()> {
        ensure(self.storage.is_none(), ErrorKind::Allocated)?;
        let mut plan = self.draft(window)?;
        let memories = plan.stays.iter().map(|stay| self.root_of(stay).memory);
        for memory in 0..=memories.max().unwrap_or(0) {
            let problem = self.pose(&plan, memory)?;
            let stays: Vec<u32> = self.stays_in(&plan, memory).map(|(at, _)| at).collect();
            let posed = Posed {
                plan: &plan,
                problem: &problem,
                stays: &stays,
            };
            let (verified, stack) =
                solve(memory, posed).map_err(|error| self.blame(&plan, memory, error))?;
            let mut settler = None;
            for (&stay, &offset) in stays.iter().zip(verified.offsets()) {
                plan.stays[stay as usize].offset = offset;
                let Stay { root, bytes, .. } = plan.stays[stay as usize];
                let lasts = self.table.roots[root as usize].lifespan.is_long_term();
                settler = settler.or((lasts && bytes > 0 && !plan.swaps(root)).then_some(root));
            }
            let alignments = problem.buffers().iter().map(Buffer::alignment);
            plan.stacks.extend(stack);
            plan.settlers.push(settler);
            plan.arenas.push(ArenaPlan {
                bytes: verified.arena_bytes(),
                alignment: alignments.max().unwrap_or(1),
                minimum_bytes: problem.lower_bound(),
                optimal: verified.is_optimal(),
                present_bytes: verified.arena_bytes(),
            });
        }
        let mut sizes = plan.arenas.iter().map(|arena| arena.bytes);
        (sizes.try_fold(0, u64::checked_add)).ok_or(ErrorKind::Overflow)?;
        self.plan = Some(plan);
        Ok(())
    }

    /// Names a tensor that an invalid plan misplaces.
    fn blame(&self, plan: &PoolPlan, memory: u8, error: PlanError) -> Error {
        use Violation::{Misaligned, Moved, OutOfBounds, Overlap};
        let culprit = match error {
            PlanError::FixedOverlap { second: buffer, .. }
            | PlanError::Invalid(
                Overlap { second: buffer, .. }
                | Misaligned { buffer, .. }
                | Moved { buffer, .. }
                | OutOfBounds { buffer, .. },
            ) => self.stays_in(plan, memory).nth(buffer),
            _ => None,
        };
        let kind = ErrorKind::Plan { memory, error };
        match culprit {
            Some((_, stay)) => kind.at(self.table.name(self.root_of(stay).owner)),
            None => kind.into(),
        }
    }
}
