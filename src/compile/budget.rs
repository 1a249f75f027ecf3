//! Finding the fastest program that fits the budget.
//!
//! For each number of parts that the batch may run in, the scheduler chooses what to recompute
//! and swap. Its peak is only a bound on the arena, so each choice is planned, and tried again
//! with less room if the plan is too large.

use std::sync::Arc;

use super::abstraction::{Abstraction, FILE_BYTES_PER_SECOND};
use super::passes::Lowered;
use super::program::Program;
use super::{ALIGNMENT, CompileError, Job, MemoryReport, Residency};
use crate::ops::spill::MomentFile;
use crate::schedule::{self, Schedule, ScheduleError};

/// Steps by which a transfer precedes its use. Zero saves room when nothing else fits.
const LOOK_AHEADS: [usize; 2] = [2, 0];
/// How often a schedule is made again with less room.
const RETRIES: usize = 6;

impl Job<'_> {
    /// Compiles a model's first program, and decides where its weights and moments will be kept.
    pub(crate) fn compile_first(&self) -> Result<(Program, Residency), CompileError> {
        let shared = self.compile();
        let other = match &self.options.training {
            _ if !self.options.allow.swap || !self.options.reuse => None,
            None => Some(Residency::StreamedWeights),
            Some(training) if training.optimizer.moments() == 0 => None,
            Some(_) => Some(Residency::SpilledMoments(Arc::new(MomentFile::new(
                self.model,
            )))),
        };
        let strained = match &shared {
            Ok(Program { report, .. }) => {
                self.options.budget.is_some()
                    && (report.batch_parts > 1
                        || !report.recomputed.is_empty()
                        || !report.swapped.is_empty())
            }
            Err(error) => matches!(error, CompileError::DoesNotFit { .. }),
        };
        let Some(residency) = other.filter(|_| strained) else {
            return Ok((shared?, Residency::Shared));
        };
        match (
            shared,
            Job {
                residency: &residency,
                ..*self
            }
            .compile(),
        ) {
            (Ok(shared), Ok(other)) if shared.seconds <= other.seconds => {
                Ok((shared, Residency::Shared))
            }
            (_, Ok(other)) => Ok((other, residency)),
            (Ok(shared), Err(_)) => Ok((shared, Residency::Shared)),
            (Err(first), Err(second)) => Err(milder(first, second)),
        }
    }

    /// Scratch grows with the threads, so fewer are tried before a budget is given up.
    pub(crate) fn compile(&self) -> Result<Program, CompileError> {
        let (weights, moments) = MemoryReport::resident_state(self);
        if let Some(budget) = self
            .options
            .budget
            .filter(|&budget| budget < weights + moments)
        {
            return Err(Job {
                threads: 1,
                ..*self
            }
            .refuse(budget)?);
        }
        let refusal = match self.compile_on_all_threads() {
            Err(refusal @ CompileError::DoesNotFit { .. }) if self.threads > 1 => refusal,
            outcome => return outcome,
        };
        let fewer = Job {
            threads: self.threads / 2,
            ..*self
        };
        let mut program = fewer.compile().map_err(|other| milder(refusal, other))?;
        program.seconds *= 2.0;
        Ok(program)
    }

    /// Finds a budget that works, from the two ends of the ways to split the batch.
    fn refuse(&self, budget: u64) -> Result<CompileError, CompileError> {
        let mut smallest = Candidate::new(self, 1)?.tightest()?.report.arena_bytes;
        let (counts, unsplit) = self.ways_to_split();
        let mut finest = counts[1..].iter().rev();
        if let Some(split) = finest.find_map(|&parts| Candidate::new(self, parts).ok()) {
            smallest = smallest.min(split.tightest()?.report.arena_bytes);
        }
        Ok(CompileError::DoesNotFit {
            budget,
            smallest,
            unsplit,
        })
    }

    /// The numbers of parts to try, from 1 up, and why there are no more if there could have been.
    fn ways_to_split(&self) -> (Vec<usize>, Option<String>) {
        let wanted = self.options.allow.microbatch && self.batch() > 1;
        match wanted.then(|| self.check_splittable()) {
            Some(Ok(())) => (part_counts(self.batch()), None),
            refused => (vec![1], refused.and_then(Result::err)),
        }
    }

    fn compile_on_all_threads(&self) -> Result<Program, CompileError> {
        let whole = Candidate::new(self, 1)?;
        let plain = whole.program(&whole.schedule(None, 0)?, 0)?;
        let Some(budget) = self
            .options
            .budget
            .filter(|&budget| plain.report.arena_bytes > budget)
        else {
            return Ok(plain);
        };
        let mut smallest = plain.report.arena_bytes;
        drop((plain, whole));
        let (counts, unsplit) = self.ways_to_split();
        // A model may refuse a particular number of samples, which rules out only that split.
        let candidates = || {
            counts
                .iter()
                .filter_map(|&parts| Candidate::new(self, parts).ok())
        };

        let mut best: Option<Program> = None;
        for candidate in candidates() {
            let to_beat = best.as_ref().map_or(f64::INFINITY, |best| best.seconds);
            // More parts only cost more from here on.
            if best.is_some() && candidate.seconds(&candidate.schedule(None, 0)?) >= to_beat {
                break;
            }
            best = candidate.fit(budget, to_beat)?.or(best);
        }
        if let Some(best) = best {
            return Ok(best);
        }
        // These do not depend on the budget, so the smallest of them is sure to work as one.
        for candidate in candidates() {
            let tightest = candidate.tightest()?;
            if tightest.report.arena_bytes <= budget {
                return Ok(tightest);
            }
            smallest = smallest.min(tightest.report.arena_bytes);
        }

        Err(CompileError::DoesNotFit {
            budget,
            smallest,
            unsplit,
        })
    }
}

/// Of two refusals, the one that names the smaller budget.
fn milder(first: CompileError, second: CompileError) -> CompileError {
    use CompileError::DoesNotFit;
    match (&first, &second) {
        (
            DoesNotFit { smallest, .. },
            DoesNotFit {
                smallest: other, ..
            },
        ) if smallest <= other => first,
        _ => second,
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

/// The steps for one number of parts.
struct Candidate<'a> {
    job: &'a Job<'a>,
    lowered: Lowered,
    abstraction: Abstraction,
}

impl<'a> Candidate<'a> {
    fn new(job: &'a Job<'a>, parts: usize) -> Result<Self, CompileError> {
        let lowered = job.lower(parts)?;
        let abstraction = Abstraction::new(&lowered, job.residency)?;
        Ok(Self {
            job,
            lowered,
            abstraction,
        })
    }

    /// The fastest schedule whose peak is within `room`, or else the one with the lowest peak.
    fn schedule(&self, room: Option<u64>, look_ahead: usize) -> Result<Schedule, CompileError> {
        let wishes = self.job.options;
        let mut options = schedule::Options::plain();
        if wishes.reuse {
            options = schedule::Options::default();
            (options.budget, options.look_ahead) = (room, look_ahead);
            (options.recompute, options.swap) = (wishes.allow.recompute, wishes.allow.swap);
        }
        (options.alignment, options.swap_bytes_per_second) = (ALIGNMENT, FILE_BYTES_PER_SECOND);
        match self.abstraction.graph.schedule(&options) {
            Ok(schedule) => Ok(schedule),
            Err(ScheduleError::OverBudget { smallest, .. }) => Ok(*smallest),
            Err(error) => Err(CompileError::Schedule(error.to_string())),
        }
    }

    fn seconds(&self, schedule: &Schedule) -> f64 {
        schedule.seconds * self.lowered.parts as f64
    }

    fn program(&self, schedule: &Schedule, look_ahead: usize) -> Result<Program, CompileError> {
        if self.job.options.poison {
            let replayed = self.abstraction.graph.replay(schedule);
            replayed.map_err(|error| CompileError::Schedule(error.to_string()))?;
        }
        Program::new(
            self.job,
            (&self.lowered, &self.abstraction),
            schedule,
            look_ahead,
        )
    }

    fn tightest(&self) -> Result<Program, CompileError> {
        self.program(&self.schedule(Some(0), 0)?, 0)
    }

    /// A program within `budget` that is faster than `to_beat`, if one is found.
    fn fit(&self, budget: u64, to_beat: f64) -> Result<Option<Program>, CompileError> {
        let outside = MemoryReport::outside_arena(self.job, &self.lowered, &self.abstraction);
        let Some(available) = budget.checked_sub(outside.arena_bytes) else {
            return Ok(None);
        };
        let tried = if self.job.options.allow.swap {
            LOOK_AHEADS.len()
        } else {
            1
        };
        for look_ahead in LOOK_AHEADS.into_iter().take(tried) {
            let mut room = available;
            for _ in 0..RETRIES {
                let schedule = self.schedule(Some(room), look_ahead)?;
                if schedule.peak_bytes > room {
                    break;
                }
                if self.seconds(&schedule) >= to_beat {
                    return Ok(None);
                }
                let program = self.program(&schedule, look_ahead)?;
                match program.report.planned_bytes.saturating_sub(available) {
                    0 => return Ok(Some(program)),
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
