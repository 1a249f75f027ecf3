//! Dropping steps whose results nothing needs.

use crate::ops::{Flow, Source};

pub(super) fn prune(flow: &mut Flow) {
    let mut needed = vec![false; flow.value_count()];
    for output in &flow.outputs {
        needed[output.index()] = true;
    }
    let mut steps = std::mem::take(&mut flow.steps);
    steps.reverse();
    steps.retain(|step| {
        let lasting = |&value| !matches!(flow.source(value), Source::Accumulator);
        let mut results = step.outputs.iter().chain(&step.updates);
        let live = results.any(|value| needed[value.index()]) || step.updates.iter().any(lasting);
        if live {
            for value in step.inputs.iter().chain(&step.guard) {
                needed[value.index()] = true;
            }
        }
        live
    });
    steps.reverse();
    flow.steps = steps;
}

/// Marks every value that is computed from a marked one.
pub(super) fn spread_forward(flow: &Flow, marked: &mut [bool]) {
    for step in &flow.steps {
        if step.inputs.iter().any(|input| marked[input.index()]) {
            for output in &step.outputs {
                marked[output.index()] = true;
            }
        }
    }
}
