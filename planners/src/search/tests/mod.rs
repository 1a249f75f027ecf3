//! The search against brute force, and its promises about budgets and threads.

mod brute_force;
mod generate;
mod limits;
mod oracle;
mod through_auto;

use super::Budget;

fn budget(work: u64, threads: usize) -> Budget<'static> {
    Budget {
        work,
        threads,
        stop: &|| false,
    }
}
