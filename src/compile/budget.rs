//! Finding the fastest program that fits the budget.
//!
//! For each way to keep weights and moments, and each number of parts that the batch may run in,
//! the scheduler chooses what to recompute and swap. Its peak is only a bound on the arena, so each
//! choice is planned, and tried again with less room if the plan is too large.

use std::cell::OnceCell;

use super::candidate::{Candidate, Keeping};
use super::error::CompileError;
use super::extents::Extents;
use super::job::{Job, MAX_GUESSES};
use super::passes::Lowered;
use super::program::Program;
use super::residency::Access;
use super::samples::check_independent;
use super::signature::Mode;
use crate::ir::Condition;

/// Steps by which a transfer precedes its use. Zero saves room when nothing else fits.
const LOOK_AHEADS: [usize; 2] = [2, 0];
/// How often a schedule is made again with less room.
const RETRIES: usize = 6;
/// How many sizes that break a condition are tried, to see whether the model takes them.
const OUTLIERS: usize = 8;

type Result<T> = std::result::Result<T, CompileError>;

impl Job<'_> {
    /// If inputs that are not yet bound will choose branches, this is the largest of their choices.
    pub(crate) fn compile(&self) -> Result<Program> {
        let mut largest = self.compile_as_guessed();
        let mut undecided = match &largest {
            Ok(first) => first.undecided,
            Err(CompileError::Invalid(_)) => self.given.contains(&None).into(),
            Err(_) => 0,
        };
        let mut guesses = 1;
        while guesses < 1 << undecided.min(MAX_GUESSES) {
            match (Job { guesses, ..*self }).compile_as_guessed() {
                Ok(other) => {
                    undecided = undecided.max(other.undecided);
                    if !largest
                        .as_ref()
                        .is_ok_and(|so_far| so_far.report.arena_bytes >= other.report.arena_bytes)
                    {
                        largest = Ok(other);
                    }
                }
                Err(refusal @ CompileError::DoesNotFit { .. }) => return Err(refusal),
                Err(_) => {}
            }
            guesses += 1;
        }
        let mut largest = largest?;
        if undecided > MAX_GUESSES {
            largest.notes.push(format!("the inputs decide {undecided} conditions, and not every combination was sized, so some may need more"));
        }
        Ok(largest)
    }

    /// Holds sizes that the program does not cover to the budget, and describes the costliest.
    fn exception(&self, outliers: &[Vec<i64>]) -> Result<Option<String>> {
        let mut costliest = None;
        for point in outliers.iter().take(OUTLIERS) {
            let (domain, lengths) = (&self.domain.at(point, false), &point[..self.lengths.len()]);
            match (Job {
                domain,
                lengths,
                ..*self
            })
            .compile_as_guessed()
            {
                Ok(own) => {
                    costliest =
                        costliest.max(Some((own.report.arena_bytes, self.domain.describe(point))))
                }
                Err(refusal @ CompileError::DoesNotFit { .. }) => return Err(refusal),
                Err(_) => {}
            }
        }
        Ok(costliest.map(|(bytes, sizes)| format!("the figures are no ceiling for some sizes in the range, which the model computes in another way, such as {sizes} in {bytes} bytes; they are compiled when they come")))
    }

    fn compile_as_guessed(&self) -> Result<Program> {
        let job = &Job {
            domain: &self.settled_domain()?,
            ..*self
        };
        let lowered = job.measured(1, self.limits.spills)?;
        let outliers = lowered.1.outliers.clone();
        let whole = Stage::new(1);
        whole.lowered[usize::from(self.limits.spills && self.signature.mode == Mode::Train)]
            .get_or_init(|| Some(lowered));
        let mut program = Search {
            job,
            whole,
            splits: OnceCell::new(),
        }
        .run()?;
        program.asked = self.domain.clone();
        program.notes.extend(self.exception(&outliers)?);
        Ok(program)
    }

    fn measured(&self, parts: usize, spills: bool) -> Result<(Lowered, Extents)> {
        let lowered = self.lower(parts, spills)?;
        let extents = Extents::new(&lowered, self.domain)?;
        Ok((lowered, extents))
    }

    /// The ways to split the batch, and what their proof assumes. The error says why there are none.
    fn splits(&self) -> std::result::Result<(Vec<Stage>, Vec<Condition>), String> {
        let [least, batch] = self.batch_range();
        if !self.options.allow.microbatch || batch < 2 {
            return Ok(Default::default());
        }
        let (mut draft, outcome) = self.forward(Some([least.min(1), batch]));
        draft.flow.prune();
        let (proof, mut point) = (
            draft.flow.symbols.conditions(),
            draft.flow.symbols.largest().to_vec(),
        );
        let holds = |&parts: &usize| {
            point[self.samples_symbol().0] = batch / parts as i64;
            outcome.is_ok() && proof.iter().all(|condition| condition.holds(&point))
        };
        let stages = Vec::from_iter(
            part_counts(batch as usize)
                .into_iter()
                .skip(1)
                .filter(holds)
                .map(Stage::new),
        );
        if stages.is_empty() {
            return Err("the model fixes the batch size, or depends on the batch size".into());
        }
        check_independent(&draft, self.samples_symbol()).map(|()| (stages, proof))
    }
}

/// Divisors of `batch`, ascending, thinned out where they are close together.
fn part_counts(batch: usize) -> Vec<usize> {
    let small = (1..=batch.isqrt()).filter(|&parts| batch.is_multiple_of(parts));
    let mut counts: Vec<_> = small.flat_map(|parts| [parts, batch / parts]).collect();
    counts.sort_unstable();
    counts.dedup_by(|next, kept| *next < *kept + kept.div_ceil(3));
    counts
}

/// The steps for one number of parts, with the optimiser's state in memory and in a file.
struct Stage {
    parts: usize,
    lowered: [OnceCell<Option<(Lowered, Extents)>>; 2],
}

impl Stage {
    fn new(parts: usize) -> Self {
        Self {
            parts,
            lowered: Default::default(),
        }
    }

    /// A model may refuse a particular number of samples, which rules out only that split.
    fn get(&self, job: &Job<'_>, spills: bool) -> Option<&(Lowered, Extents)> {
        self.lowered[usize::from(spills && job.signature.mode == Mode::Train)]
            .get_or_init(|| job.measured(self.parts, spills).ok())
            .as_ref()
    }
}

/// The ways to split the batch, and what must hold for them.
type Splits = (Vec<Stage>, Vec<Condition>);

struct Search<'a> {
    job: &'a Job<'a>,
    whole: Stage,
    splits: OnceCell<std::result::Result<Splits, String>>,
}

impl Search<'_> {
    fn splits(&self) -> (&[Stage], &[Condition]) {
        self.splits
            .get_or_init(|| self.job.splits())
            .as_ref()
            .map_or((&[], &[]), |(stages, proof)| (stages, proof))
    }

    /// From the whole batch to the finest split, which is only looked for if it is reached.
    fn stages(&self) -> impl Iterator<Item = &Stage> {
        [&self.whole]
            .into_iter()
            .chain(std::iter::once_with(|| self.splits().0).flatten())
    }

    fn candidate<'s>(
        &'s self,
        stage: &'s Stage,
        keeping: Keeping,
        threads: usize,
    ) -> Option<Result<Candidate<'s>>> {
        let proof = if stage.parts > 1 {
            self.splits().1
        } else {
            &[]
        };
        Some(Candidate::new(
            self.job,
            stage.get(self.job, keeping.spills)?,
            proof,
            keeping,
            threads,
        ))
    }

    /// The ways worth trying, fastest first, each with the bytes that it needs besides an arena.
    fn keepings(&self) -> Vec<(Keeping, u64)> {
        let (job, mut keepings) = (self.job, Vec::new());
        let may_swap = job.limits.budget.is_some() && job.options.allow.swap && job.options.reuse;
        let has_moments = job
            .options
            .training
            .as_ref()
            .is_some_and(|training| training.optimizer.moments() > 0);
        let Some((lowered, extents)) = self.whole.get(job, job.limits.spills) else {
            return keepings;
        };
        for streams in [false, true].into_iter().take(1 + usize::from(may_swap)) {
            let accesses = job.accesses(&lowered.draft.flow, extents, streams);
            let is_worthwhile = !streams
                || accesses
                    .iter()
                    .any(|access| matches!(access, Access::Scheduled | Access::Fetched(_)));
            for spills in [false, true].into_iter().filter(|&spills| {
                is_worthwhile
                    && if spills {
                        may_swap && has_moments
                    } else {
                        !job.limits.spills
                    }
            }) {
                let outside = job.outside_arena(lowered, extents, &accesses, spills);
                keepings.push((
                    Keeping { streams, spills },
                    outside.outside_bytes() - outside.constant_bytes,
                ));
            }
        }
        keepings
    }

    fn run(&self) -> Result<Program> {
        let (keepings, budget) = (self.keepings(), self.job.limits.budget.unwrap_or(u64::MAX));
        let (hopeful, hopeless): (Vec<_>, Vec<_>) = keepings
            .into_iter()
            .partition(|&(_, floor)| floor <= budget);
        let tightest = |candidate: Result<Candidate<'_>>| {
            candidate.and_then(|candidate| candidate.program(&candidate.schedule(Some(0), 0)?, 0))
        };
        let mut smallest = u64::MAX;
        // Scratch grows with the threads, so fewer are tried before a budget is given up.
        for threads in std::iter::successors(Some(self.job.limits.threads), |&threads| {
            (threads > 1).then_some(threads / 2)
        }) {
            let mut best: Option<Program> = None;
            for &(keeping, _) in &hopeful {
                best = self.fastest(keeping, threads, budget, best)?;
                if best.as_ref().is_some_and(|Program { report, .. }| {
                    report.batch_parts == 1
                        && report.recomputed.is_empty()
                        && report.swapped.is_empty()
                }) {
                    break;
                }
            }
            if let Some(best) = best {
                return Ok(best);
            }
            // These do not depend on the budget, so the smallest of them is sure to work as one.
            for candidate in hopeful.iter().flat_map(|&(keeping, _)| {
                self.stages()
                    .filter_map(move |stage| self.candidate(stage, keeping, threads))
            }) {
                match tightest(candidate)? {
                    program if self.job.charge(&program.report) <= budget => return Ok(program),
                    program => smallest = smallest.min(self.job.charge(&program.report)),
                }
            }
        }
        // Where a budget never had a chance, the two ends of the ways to split find one that works.
        for &(keeping, floor) in hopeless.iter().rev() {
            if floor < smallest {
                let finest = self
                    .splits()
                    .0
                    .iter()
                    .rev()
                    .find_map(|stage| self.candidate(stage, keeping, 1));
                for candidate in self
                    .candidate(&self.whole, keeping, 1)
                    .into_iter()
                    .chain(finest)
                {
                    smallest = smallest.min(self.job.charge(&tightest(candidate)?.report));
                }
            }
        }
        Err(CompileError::DoesNotFit {
            budget,
            smallest,
            unsplit: self
                .splits
                .get()
                .and_then(|splits| splits.as_ref().err().cloned()),
        })
    }

    /// `best`, or a faster program within the budget.
    fn fastest(
        &self,
        keeping: Keeping,
        threads: usize,
        budget: u64,
        mut best: Option<Program>,
    ) -> Result<Option<Program>> {
        for candidate in self
            .stages()
            .filter_map(|stage| self.candidate(stage, keeping, threads))
        {
            let (candidate, to_beat) = (
                candidate?,
                best.as_ref().map_or(f64::INFINITY, |best| best.seconds),
            );
            let (plain, room) = (
                candidate.schedule(None, 0)?,
                budget.saturating_sub(candidate.outside_arena().outside_bytes()),
            );
            // More parts only cost more from here on.
            if candidate.seconds(&plain) >= to_beat {
                break;
            }
            let program = (plain.peak_bytes <= room)
                .then(|| candidate.program(&plain, 0))
                .transpose()?;
            if let Some(program) =
                program.filter(|program| self.job.charge(&program.report) <= budget)
            {
                let is_final =
                    program.report.streamed.is_empty() || self.job.limits.budget.is_none();
                best = if program.seconds < to_beat {
                    Some(program)
                } else {
                    best
                };
                if is_final {
                    break;
                }
            } else {
                best = self.squeezed(&candidate, room, budget, to_beat)?.or(best);
            }
        }
        Ok(best)
    }

    /// A program within `budget` that is faster than `to_beat`, if recomputing and swapping give one.
    fn squeezed(
        &self,
        candidate: &Candidate<'_>,
        available: u64,
        budget: u64,
        to_beat: f64,
    ) -> Result<Option<Program>> {
        let tried = if self.job.options.allow.swap {
            LOOK_AHEADS.len()
        } else {
            1
        };
        for look_ahead in LOOK_AHEADS.into_iter().take(tried) {
            let mut room = available;
            for _ in 0..RETRIES {
                let schedule = candidate.schedule(Some(room), look_ahead)?;
                if schedule.peak_bytes > room {
                    break;
                }
                if candidate.seconds(&schedule) >= to_beat {
                    return Ok(None);
                }
                let program = candidate.program(&schedule, look_ahead)?;
                match self.job.charge(&program.report).saturating_sub(budget) {
                    0 => return Ok(Some(program).filter(|program| program.seconds < to_beat)),
                    excess => room = schedule.peak_bytes.saturating_sub(excess),
                }
            }
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::part_counts;

    #[test]
    fn part_counts_run_from_the_whole_batch_to_single_samples() {
        assert_eq!(part_counts(32), [1, 2, 4, 8, 16, 32]);
        assert_eq!(part_counts(31), [1, 31]);
        assert_eq!(part_counts(60), [1, 2, 3, 4, 6, 10, 15, 20, 30, 60]);
    }
}
