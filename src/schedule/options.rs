//! What the scheduler may do, and what it must achieve.

use super::error::ScheduleError;

/// The largest alignment, which keeps rounded sizes far from overflow.
const MAX_ALIGNMENT: u64 = 1 << 24;
const MAX_ATTEMPTS: usize = 10_000;

/// Settings for [`Graph::schedule`](super::Graph::schedule). Start from `default` or `plain`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Options {
    /// Choose the order of steps for a low peak. Default: on.
    pub reorder: bool,
    /// Run steps in place, and produce the parts of a concatenation inside it. Default: on.
    pub alias: bool,
    /// The share of the run's time that may go on deriving cheap values again to lower the peak,
    /// even with no budget and with `recompute` off. Default: 0.02.
    pub negligible_share: f64,
    /// Steps that do not depend on each other may run at the same time, so a step overwrites an
    /// input only if it depends on all the other readers. Default: off.
    pub concurrent: bool,
    /// The most bytes that may be resident at once, external values aside. Default: none.
    pub budget: Option<u64>,
    /// Allow recomputation to meet the budget. Default: on.
    pub recompute: bool,
    /// How many times to search for the fastest schedule within the budget. Each further attempt
    /// starts from another order or from other prices, takes about as long as the first, and is
    /// kept only if it is better. Default: 1.
    pub attempts: usize,
    /// Allow swapping and streaming to meet the budget. Default: off.
    pub swap: bool,
    /// The speed of writing to swap and of reading back. Default: 10^9.
    pub swap_bytes_per_second: f64,
    /// A storage that swaps or streams is resident from this many entries before each use.
    /// Default: 1.
    pub look_ahead: usize,
    /// Each storage counts as its size rounded up to this power of two. Default: 1.
    pub alignment: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            reorder: true,
            alias: true,
            negligible_share: 0.02,
            concurrent: false,
            budget: None,
            recompute: true,
            attempts: 1,
            swap: false,
            swap_bytes_per_second: 1e9,
            look_ahead: 1,
            alignment: 1,
        }
    }
}

impl Options {
    /// Every step once, in the given order, with a storage for each value: a reference run.
    pub fn plain() -> Self {
        Self {
            reorder: false,
            alias: false,
            negligible_share: 0.0,
            recompute: false,
            ..Self::default()
        }
    }

    pub(super) fn check(&self) -> Result<(), ScheduleError> {
        let bad = |name, expected| Err(ScheduleError::BadOption { name, expected });
        if !(0.0..=1.0).contains(&self.negligible_share) {
            return bad("negligible_share", "from 0 to 1");
        }
        if !(1..=MAX_ATTEMPTS).contains(&self.attempts) {
            return bad("attempts", "from 1 to 10,000");
        }
        if !(1.0..).contains(&self.swap_bytes_per_second) {
            return bad("swap_bytes_per_second", "1 or more");
        }
        if !self.alignment.is_power_of_two() || self.alignment > MAX_ALIGNMENT {
            return bad("alignment", "a power of two, at most 2^24");
        }
        if self.swap && self.concurrent {
            return bad(
                "swap",
                "off when steps are concurrent, since idle spans need one order",
            );
        }
        Ok(())
    }
}
