//! Runs a fixed number of searches side by side, with a result that no thread count changes.

use super::budget::Budget;
use super::engine::{Component, Engine, Style, Verdict};
use alloc::{boxed::Box, vec::Vec};

/// Searches per component, and so the most threads that help.
pub(super) const LANES: usize = 8;

/// The work of one lane in one round: long enough to pay for starting a thread.
const SLICE: u64 = 2_000_000;

/// The work of setting up an engine for a few items.
const ENGINE_WORK: u64 = 1_500;

/// Rounds that the first lane has to itself, which is all that most components need.
const SOLO_ROUNDS: u64 = 8;

pub(super) struct Lanes<'a> {
    component: &'a dyn Component,
    style: fn(usize) -> Style,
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
    pub fn new(component: &'a dyn Component, style: fn(usize) -> Style) -> Self {
        Self {
            component,
            style,
            engines: Vec::new(),
            rounds: 0,
        }
    }

    /// False once the budget is spent, or at the start if it could not pay for one whole plan.
    pub fn can_run(&self, budget: &Budget) -> bool {
        let affordable = || {
            self.component
                .descent_work()
                .is_some_and(|work| work <= budget.work)
        };
        !budget.is_spent() && (self.rounds > 0 || affordable())
    }

    /// Gives each lane a slice of work at `capacity(lane, attempts)`, and returns the capacities and verdicts
    /// up to the first that `settles` the component, after which no round may follow.
    pub fn round(
        &mut self,
        mut capacity: impl FnMut(usize, u64) -> u64,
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
            let lane = self.engines.len();
            budget.spend(ENGINE_WORK + 10 * self.component.items().len() as u64);
            self.engines
                .push(self.component.engine((self.style)(lane), lane as u64));
        }
        // A lone lane leaves half of a small budget to the others.
        let slice = SLICE.min(budget.work.div_ceil(lanes.max(2) as u64));
        let mut turns: Vec<_> = (self.engines.iter_mut().enumerate())
            .map(|(lane, engine)| Turn {
                capacity: capacity(lane, engine.attempts()),
                engine: engine.as_mut(),
                verdict: Verdict::Paused,
            })
            .collect();
        let stop = budget.stop;
        for_each_until(&mut turns, budget.threads, &|turn| {
            if stop() {
                return true;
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
