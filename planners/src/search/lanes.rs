//! Runs a fixed number of searches side by side, with a result that no thread count changes.

use super::budget::Budget;
use super::engine::{Component, Engine, Verdict};
use alloc::{boxed::Box, vec::Vec};

/// Searches per component, and so the most threads that help.
pub(super) const LANES: usize = 8;

/// The work of one lane in one round: long enough to pay for starting a thread.
const SLICE: u64 = 2_000_000;

/// Rounds that the first lane has to itself, which is all that most components need.
const SOLO_ROUNDS: u64 = 8;

pub(super) struct Lanes<'a> {
    component: &'a dyn Component,
    engines: Vec<Box<dyn Engine + 'a>>,
    rounds: u64,
}

/// What a lane is to do in a round, and then what came of it.
struct Turn<'a, 'b> {
    engine: &'b mut (dyn Engine + 'a),
    capacity: u64,
    verdict: Verdict,
}

impl<'a> Lanes<'a> {
    pub fn new(component: &'a dyn Component) -> Self {
        Self {
            component,
            engines: Vec::new(),
            rounds: 0,
        }
    }

    /// Gives each lane a slice of work at `capacity(lane)`, and returns the capacities and verdicts
    /// up to the first that `settles` the component, after which no round may follow.
    pub fn round(
        &mut self,
        mut capacity: impl FnMut(usize) -> u64,
        guide: Option<&[u64]>,
        settles: &(dyn Fn(u64, &Verdict) -> bool + Sync),
        budget: &mut Budget,
    ) -> Vec<(u64, Verdict)> {
        // A small budget is shared out sooner, so that the other lanes' capacities get a turn.
        let solo = self.rounds < SOLO_ROUNDS.min(budget.work / (4 * SLICE)).max(1);
        let lanes = if solo && self.engines.len() <= 1 {
            1
        } else {
            LANES
        };
        self.rounds += 1;
        while self.engines.len() < lanes {
            self.engines.push(self.component.engine(self.engines.len()));
        }
        let slice =
            SLICE.min(
                budget
                    .work
                    .div_ceil(lanes as u64)
                    .div_ceil(if lanes == 1 { 2 } else { 1 }),
            );
        let mut turns: Vec<_> = (self.engines.iter_mut().enumerate())
            .map(|(lane, engine)| Turn {
                engine: engine.as_mut(),
                capacity: capacity(lane),
                verdict: Verdict::Paused,
            })
            .collect();
        let stop = budget.stop;
        for_each_until(&mut turns, budget.threads, &|turn| {
            if stop() {
                return true;
            }
            if let Some(offsets) = guide {
                turn.engine.guide(offsets);
            }
            turn.verdict = turn.engine.run(turn.capacity, slice);
            settles(turn.capacity, &turn.verdict)
        });
        let mut verdicts = Vec::new();
        for Turn {
            engine,
            capacity,
            verdict,
        } in turns
        {
            budget.spend(engine.take_work().max(1));
            let settled = settles(capacity, &verdict);
            verdicts.push((capacity, verdict));
            if settled {
                break;
            }
        }
        verdicts
    }
}

/// Runs `job` on every turn up to the first for which it returns true, and perhaps on later ones.
fn for_each_until<T: Send>(turns: &mut [T], threads: usize, job: &(dyn Fn(&mut T) -> bool + Sync)) {
    #[cfg(feature = "std")]
    if threads.min(turns.len()) > 1 {
        let helpers = threads.min(turns.len()) - 1;
        let queue = std::sync::Mutex::new(turns.iter_mut());
        let work = || {
            while let Some(turn) = queue.lock().ok().and_then(|mut queue| queue.next()) {
                if job(turn)
                    && let Ok(mut queue) = queue.lock()
                {
                    *queue = Default::default();
                }
            }
        };
        return std::thread::scope(|scope| {
            // A thread that cannot be started only leaves more turns to this one.
            (0..helpers).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
            work();
        });
    }
    #[cfg(not(feature = "std"))]
    let _ = threads;
    turns.iter_mut().any(job);
}
