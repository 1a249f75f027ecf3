//! The plan of one memory in a resizable pool.
//!
//! A stay is *anchored* if its value outlasts a change of sizes. It keeps its whole capacity at a
//! fixed offset, at the bottom where that costs nothing, and the other stays are stacked around it.

use alloc::string::ToString;
use alloc::{vec, vec::Vec};

use super::plan::PoolPlan;
use super::table::Table;
use crate::planners::{
    Buffer, Options, Plan, PlanError, Planner, Problem, Stacking, StackingError, VerifiedPlan,
    verify,
};

pub(super) struct Stack {
    pub stacking: Stacking,
    /// The offsets at the maxima.
    pub ceiling: Vec<u64>,
    /// These three are by buffer.
    stays: Vec<u32>,
    sizes: Vec<u64>,
    offsets: Vec<u64>,
}

/// One memory's problem, and for each of its buffers the stay.
pub(super) struct Posed<'a> {
    pub plan: &'a PoolPlan,
    pub problem: &'a Problem,
    pub stays: &'a [u32],
}

/// A planner whose answer is known.
struct Given(Vec<u64>);

impl Planner for Given {
    fn name(&self) -> &str {
        "given"
    }

    fn plan(&self, _: &Problem, _: &Options) -> Result<Plan, PlanError> {
        Ok(Plan::new(self.0.clone()))
    }
}

fn plan_error(error: StackingError) -> PlanError {
    match error {
        StackingError::Plan(error) => error,
        other => PlanError::Other(other.to_string()),
    }
}

impl Posed<'_> {
    fn maxima(&self) -> Vec<u64> {
        self.problem.buffers().iter().map(Buffer::size).collect()
    }

    fn at_maxima(&self, stacking: &Stacking) -> Result<Vec<u64>, StackingError> {
        let mut offsets = vec![0; self.stays.len()];
        stacking.place(&self.maxima(), &mut offsets)?;
        Ok(offsets)
    }

    /// The problem with every anchored stay fixed at its offset.
    fn pinned(&self, offsets: &[u64]) -> Result<Problem, PlanError> {
        let buffers = self.problem.buffers().iter().zip(self.stays).zip(offsets);
        let buffers = buffers.map(|((buffer, &stay), &offset)| {
            match self.plan.is_anchored(&self.plan.stays[stay as usize]) {
                true => buffer.clone().with_offset(offset),
                false => buffer.clone(),
            }
        });
        let mut pinned = Problem::builder(buffers).memories(self.problem.memories().to_vec());
        if let Some(steps) = self.problem.steps() {
            pinned = pinned.steps(steps.clone());
        }
        (pinned.build()).map_err(|error| PlanError::Other(error.to_string()))
    }

    /// `first` with the stays that last throughout at the bottom, unless fixed offsets, padding or
    /// the capacity stand against that.
    fn lowered(&self, first: &Stacking, options: &Options) -> Option<Stacking> {
        let mut sequences = first.sequences();
        sequences[0].sort_by_key(|&buffer| {
            let stay = &self.plan.stays[self.stays[buffer as usize] as usize];
            let lasts = self.plan.is_anchored(stay) && stay.orders == self.plan.span;
            // The most aligned first, which needs the least padding.
            let alignment = self.problem.buffers()[buffer as usize].alignment();
            if lasts {
                u64::MAX - 1 - alignment
            } else {
                u64::MAX
            }
        });
        let lowered = Stacking::from_sequences(self.problem, &sequences).ok()?;
        let room = first.arena_bytes() + first.arena_bytes() / 100;
        (lowered.arena_bytes() <= room.min(options.capacity.unwrap_or(room))).then_some(lowered)
    }

    fn finish(self, stacking: Stacking) -> Result<(VerifiedPlan, Option<Stack>), PlanError> {
        let ceiling = self.at_maxima(&stacking).map_err(plan_error)?;
        let verified = verify(self.problem, Plan::new(ceiling.clone()))?;
        let stack = Stack {
            stacking,
            sizes: self.maxima(),
            offsets: ceiling.clone(),
            ceiling,
            stays: self.stays.to_vec(),
        };
        Ok((verified, Some(stack)))
    }

    /// `typical` has the bytes of each root, for each set of sizes.
    pub fn plan(
        self,
        typical: &[Vec<u64>],
        planner: &dyn Planner,
        options: &Options,
    ) -> Result<(VerifiedPlan, Option<Stack>), PlanError> {
        let first = Stacking::new(self.problem, &[], planner, options).map_err(plan_error)?;
        let first = self.lowered(&first, options).unwrap_or(first);
        let offsets = self.at_maxima(&first).map_err(plan_error)?;
        let by_buffer = |by_root: &Vec<u64>| {
            let stays = self.stays.iter().map(|&at| &self.plan.stays[at as usize]);
            let sizes = stays.map(
                |stay| match self.plan.homes[stay.root as usize].follows_size {
                    true => by_root[stay.root as usize],
                    false => stay.bytes,
                },
            );
            sizes.collect()
        };
        let typical: Vec<_> = typical.iter().map(by_buffer).collect();
        let stacking = Stacking::new(&self.pinned(&offsets)?, &typical, &Given(offsets), options);
        self.finish(stacking.map_err(plan_error)?)
    }

    /// A plan that was saved without `sequences` gives one by its offsets.
    pub fn load(
        self,
        saved: &VerifiedPlan,
        sequences: Option<&Vec<Vec<u32>>>,
    ) -> Result<(VerifiedPlan, Option<Stack>), PlanError> {
        let (pinned, given) = (
            self.pinned(saved.offsets())?,
            Given(saved.offsets().to_vec()),
        );
        let stacking = match sequences {
            Some(sequences) => Stacking::from_sequences(&pinned, sequences),
            None => Stacking::new(&pinned, &[], &given, &Options::default()),
        };
        self.finish(stacking.map_err(plan_error)?)
    }
}

impl PoolPlan {
    /// Places every stay for the present sizes of the roots, which are within their maxima.
    pub fn restack(&mut self, table: &Table) {
        for (stack, arena) in self.stacks.iter_mut().zip(&mut self.arenas) {
            for (size, &stay) in stack.sizes.iter_mut().zip(&stack.stays) {
                let root = self.stays[stay as usize].root as usize;
                if self.homes[root].follows_size {
                    *size = table.roots[root].bytes;
                }
            }
            let placed = stack.stacking.place(&stack.sizes, &mut stack.offsets);
            arena.present_bytes = placed.expect("each size was held to its maximum");
            for ((&stay, &bytes), &offset) in
                stack.stays.iter().zip(&stack.sizes).zip(&stack.offsets)
            {
                let stay = &mut self.stays[stay as usize];
                (stay.offset, stay.bytes) = (offset, bytes);
            }
        }
    }
}
