//! Sequences that exist only while compiling, as exporters write them for `chunk` and `unbind`.

use super::check;
use super::definition::Accepts::{Any, Int};
use super::definition::Halves::Untouched;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::ir::build::position;
use crate::ir::{Builder, Op, Result, Step, Value, invalid, unsupported, without};
use crate::tensor::ElementType::U8;

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "SplitToSequence",
        2,
        &[Any("axis"), Int("keepdims", &[0, 1])],
        |b, s| one(split(b, s)),
    )
    .with(Untouched),
    define("SequenceAt", 2, &[], |b, s| one(member(b, s))),
];

/// `SequenceAt` reads the parts themselves, so this step is dropped as unused unless the model does
/// something else with the sequence.
fn split(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let whole = site.input(0)?;
    let axis = check::axis_of(b, site, whole, 0)?;
    let length = b.symbols.pin_length(&b.ty(whole).dims[axis]);
    let (listed, repeats) = match site.optional(1) {
        Some(split) => (check::lengths_in(b, split, "split")?, b.rank(split) == 0),
        None => (crate::ir::shape![1], true),
    };
    let ends: Vec<_> = match Vec::from_iter(listed.iter().map(|part| b.symbols.pin_length(part)))[..]
    {
        [each @ (1..)] if repeats => (1..=check::table(length.div_ceil(each))?)
            .map(|part| length.min(part * each))
            .collect(),
        ref lengths => {
            let ends = lengths.iter().scan(0usize, |end, &part| {
                *end = end.saturating_add(part);
                Some(*end)
            });
            ends.collect()
        }
    };
    if ends.last().unwrap_or(&0) != &length {
        return Err(invalid!(
            "its parts do not add up to axis {axis} of {}",
            b.show(whole)
        ));
    }
    let keeps_axis = site.optional(1).is_some() || check::flag(site, "keepdims", true)?;
    b.add(
        Op::Sequence {
            axis,
            ends,
            keeps_axis,
        },
        &[whole],
        U8,
        &[],
    )
}

fn member(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let index = check::single(&b.integers(site.input(1)?, "position")?, "position")?;
    let Some(Step {
        op: Op::Sequence {
            axis,
            ends,
            keeps_axis,
        },
        inputs,
        ..
    }) = b.producer(site.input(0)?)
    else {
        return Err(unsupported!("its sequence must come from SplitToSequence"));
    };
    let at = position(index, ends.len())
        .ok_or_else(|| invalid!("position {index} is outside a sequence of {}", ends.len()))?;
    let (whole, axis, keeps_axis, start, end) = (
        inputs[0],
        *axis,
        *keeps_axis,
        at.checked_sub(1).map_or(0, |before| ends[before]),
        ends[at],
    );
    let part = b.slice_axis(whole, axis, start, end - start)?;
    let dims = without(
        &b.dims(part),
        if keeps_axis {
            &[]
        } else {
            std::slice::from_ref(&axis)
        },
    );
    b.reshape(part, &dims)
}
