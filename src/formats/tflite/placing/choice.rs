//! The best offsets for a model as it stands, never worse than the host's own.

use super::{Placed, Rules, Sharing, Storage, packing};
use crate::formats::tflite::host::Host;
use crate::formats::{FormatError, NamedProblem};
use crate::planners::{Problem, VerifiedPlan, verify};

/// Finds a plan, if it can.
pub type Solver<'s> = &'s mut dyn FnMut(&NamedProblem) -> Option<VerifiedPlan>;

/// The smallest of the solver's plans for each degree of sharing that `rules` allows. Sharing
/// mostly lowers the bound, but it ties buffers together, so that it can also do harm.
pub fn solved(
    host: &Host<'_>,
    rules: Rules,
    solver: Solver<'_>,
) -> Result<Option<Placed>, FormatError> {
    let decoded = host.decoded();
    let mut problems = Vec::new();
    for sharing in [Sharing::Nothing, Sharing::Wholes, Sharing::Parts] {
        // Decoded weights may get a memory of their own, and gaps left for them would be wasted.
        for leaves_gaps in [true, false] {
            if sharing <= rules.sharing && (leaves_gaps || decoded.contains(&true)) {
                let rules = Rules { sharing, ..rules };
                let storage =
                    Storage::to_plan(host, rules, |tensor| decoded[tensor] && !leaves_gaps);
                problems.push((storage.named()?, storage, rules));
            }
        }
    }
    problems.dedup_by(|later, earlier| later.0.problem() == earlier.0.problem());
    problems.sort_by_key(|(named, _, _)| named.problem().lower_bound());
    let (mut best, mut fault) = (None::<Placed>, None);
    for (named, storage, rules) in problems {
        let beats_best = |bytes| best.as_ref().is_none_or(|best| bytes < best.arena.planned);
        let Some(plan) = beats_best(named.problem().lower_bound())
            .then(|| solver(&named))
            .flatten()
        else {
            continue;
        };
        match Placed::check(host, storage.offsets(plan.offsets()), rules) {
            Ok(placed) if beats_best(placed.arena.planned) && suits_other_memory(host, &placed) => {
                best = Some(with_proof(placed, named.problem(), &plan));
            }
            Ok(_) => {}
            Err(error) => fault = Some(error),
        }
    }
    fault.filter(|_| best.is_none()).map_or(Ok(best), Err)
}

/// The same with a solver that takes milliseconds, and less if it cannot stay within `most` bytes.
pub fn packed(host: &Host<'_>, rules: Rules, most: u64) -> Option<Placed> {
    let placed = solved(host, rules, &mut |named| {
        packing::pack(named.problem(), most)
    });
    placed.ok()?.filter(|placed| placed.arena.planned <= most)
}

/// The host's own layout, if it keeps the `rules`.
pub fn left_to_host(host: &Host<'_>, rules: Rules) -> Result<Placed, FormatError> {
    Placed::check(
        host,
        vec![None; host.graph.tensors.len()],
        Rules {
            sharing: Sharing::Nothing,
            ..rules
        },
    )
}

fn suits_other_memory(host: &Host<'_>, placed: &Placed) -> bool {
    let bytes = |offsets: &[Option<u64>]| {
        host.layout_decoding_elsewhere(offsets)
            .ok()
            .map(|layout| layout.bytes)
    };
    placed.rules.keep_inputs
        || !host.decoded().contains(&true)
        || bytes(&placed.offsets) <= bytes(&vec![None; placed.offsets.len()])
}

/// A search's proof carries over if the host's layout poses the problem that was solved.
fn with_proof(mut placed: Placed, problem: &Problem, solved: &VerifiedPlan) -> Placed {
    if solved.is_optimal()
        && placed.plan.is_for(problem)
        && solved.arena_bytes() == placed.arena.planned
    {
        placed.plan =
            verify(problem, placed.plan.plan().clone().with_optimal(true)).unwrap_or(placed.plan);
    }
    placed
}
