//! Padding with a constant, or with a tensor's own elements.

use super::check;
use super::definition::Accepts::{Any, Text};
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::formula::Border;
use crate::ir::{Builder, Op, Result, Size, Span, Value, invalid};
use crate::tensor::ElementType::I64;

pub(super) const DEFINITIONS: &[Definition] = &[define(
    "Pad",
    4,
    &[
        Text("mode", &["constant", "edge", "reflect", "wrap"]),
        Any("pads"),
        Any("value"),
    ],
    |b, site| one(lower(b, site)),
)];

fn lower(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let x = site.input(0)?;
    let (dims, pads) = (
        b.dims(x),
        check::required(check::size_list(b, site, "pads", 1)?, "pads")?,
    );
    let axes = check::axes_or_all(check::list(b, site, "axes", 3)?.as_deref(), dims.len())?;
    if pads.len() != 2 * axes.len() {
        return Err(invalid!(
            "it has {} pads for {} axes",
            pads.len(),
            axes.len()
        ));
    }
    // Negative pads crop first.
    let (mut kept, mut margins) = (b.whole_spans(x), vec![[Size::ZERO, Size::ZERO]; dims.len()]);
    for (index, &axis) in axes.iter().enumerate() {
        let (ends, length, symbols) = (
            [index, index + axes.len()].map(|at| check::near(&pads[at])),
            &dims[axis],
            &b.symbols,
        );
        if ends.iter().all(|end| symbols.at_least(end, 0)) {
            margins[axis] = ends;
            continue;
        }
        let padded = length + &ends[0] + &ends[1];
        if !symbols.at_least(&padded, 0) {
            return Err(invalid!(
                "pads {} do not fit axis {axis} of {}",
                b.list(&ends),
                b.list(&dims)
            ));
        }
        let start = symbols.clamp(&(&ends[0] * -1), 0, length);
        let (count, front) = (
            symbols.clamp(&(length + &ends[1]), &start, length) - &start,
            symbols.clamp(&ends[0], 0, &padded),
        );
        (margins[axis], kept[axis]) = (
            [front.clone(), padded - front - &count],
            Span::new(start, count),
        );
    }
    let x = b.slice(x, kept)?;
    let border = match site.text("mode")? {
        Some("edge") => Border::Edge,
        Some("reflect") => Border::Reflect,
        Some("wrap") => Border::Wrap,
        _ => {
            let filler = filler(b, site, x)?;
            return b.pad(x, &margins, filler);
        }
    };
    extend(b, x, &margins, border)
}

fn filler(b: &mut Builder, site: &Site<'_>, x: Value) -> Result<Value> {
    match (site.float("value")?, site.optional(2), b.element(x)) {
        (Some(_), Some(_), _) => Err(invalid!("its value is both an attribute and an input")),
        (value, None, element) => b.scalar(element, value.unwrap_or(0.0).into()),
        (None, Some(value), _) => {
            b.same_type(x, value)?;
            b.exclude_if_weight(value);
            b.reshape(value, &[])
        }
    }
}

fn extend(b: &mut Builder, mut x: Value, margins: &[[Size; 2]], border: Border) -> Result<Value> {
    for (axis, [front, back]) in margins
        .iter()
        .enumerate()
        .rev()
        .filter(|(_, ends)| !ends.iter().all(|end| end.is(0)))
    {
        let length = b.dims(x)[axis].clone();
        if !b.symbols.at_least(&length, 1) {
            return Err(invalid!("axis {axis} is empty, with nothing to pad with"));
        }
        let padded = &length + front + back;
        let sources = b.add(
            Op::Extension {
                border,
                front: front.clone(),
                length,
            },
            &[],
            I64,
            &[padded],
        )?;
        x = b.gather(x, sources, axis)?;
    }
    Ok(x)
}
