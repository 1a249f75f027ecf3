//! Sequences that exist only while compiling, as exporters write them for `chunk` and `unbind`.

use super::Accepts::{Any, Int};
use super::movement::slice_axis;
use super::registry::{define, one};
use super::shape::without;
use super::view::reshape;
use super::{Definition, Flow, Io, Op, Result, Site, Value, check, invalid, unsupported};
use crate::tensor::ElementType;

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "SplitToSequence",
        2,
        &[Any("axis"), Int("keepdims", &[0, 1])],
        |f, s| one(split(f, s)),
    ),
    define("SequenceAt", 2, &[], |f, s| one(member(f, s))),
];

fn split(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let whole = site.input(0)?;
    let axis = check::axis_of(flow, site, whole, 0)?;
    let length = flow.dims(whole)[axis];
    let (listed, repeats) = match site.optional(1) {
        Some(split) => (flow.integers(split, "split")?, flow.dims(split).is_empty()),
        None => (vec![1], true),
    };
    let ends = match check::lengths(&listed, "split")?[..] {
        [each @ (1..)] if repeats => {
            let parts = 1..=check::table(length.div_ceil(each))?;
            parts.map(|part| length.min(part * each)).collect()
        }
        ref lengths => {
            let ends = lengths.iter().scan(0usize, |end, &part| {
                *end = end.saturating_add(part);
                Some(*end)
            });
            ends.collect::<Vec<_>>()
        }
    };
    if ends.last().unwrap_or(&0) != &length {
        return Err(invalid!(
            "its parts do not add up to axis {axis} of {}",
            flow.ty(whole)
        ));
    }
    let keeps_axis = site.optional(1).is_some() || check::flag(site, "keepdims", true)?;
    flow.add(
        Sequence {
            whole,
            axis,
            ends,
            keeps_axis,
        },
        &[],
        ElementType::U8,
        &[],
    )
}

fn member(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let index = check::single(&flow.integers(site.input(1)?, "position")?, "position")?;
    let input = site.input(0)?;
    let producer = flow
        .steps
        .iter()
        .rfind(|step| step.outputs.contains(&input));
    let Some(sequence) =
        producer.and_then(|step| (&*step.op as &dyn std::any::Any).downcast_ref::<Sequence>())
    else {
        return Err(unsupported!("its sequence must come from SplitToSequence"));
    };
    let Sequence {
        whole,
        axis,
        ref ends,
        keeps_axis,
    } = *sequence;
    let at = check::position(index, ends.len())
        .ok_or_else(|| invalid!("position {index} is outside a sequence of {}", ends.len()))?;
    let range = at.checked_sub(1).map_or(0, |before| ends[before])..ends[at];
    let part = slice_axis(flow, whole, axis, range)?;
    if keeps_axis {
        return Ok(part);
    }
    reshape(flow, part, &without(&flow.dims(part), &[axis]))
}

/// Stands for the parts of `whole`. `SequenceAt` reads the parts themselves, so this step is
/// dropped as unused unless the model does something else with the sequence.
#[derive(Debug)]
struct Sequence {
    whole: Value,
    axis: usize,
    ends: Vec<usize>,
    keeps_axis: bool,
}

impl Op for Sequence {
    fn name(&self) -> &str {
        "SplitToSequence"
    }

    fn run(&self, _: &mut Io<'_, '_>) -> Result<()> {
        Err(unsupported!("only SequenceAt can read a sequence"))
    }

    /// Keeps the step from being folded.
    fn varies_by_round(&self) -> bool {
        true
    }
}
