//! Taking parts of a tensor.

use super::check;
use super::definition::Accepts::Any;
use super::definition::Halves::Moved;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::ir::{Builder, Result, Shape, Size, Span, Symbols, Value, Values, invalid};

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "Slice",
        5,
        &[Any("starts"), Any("ends"), Any("axes")],
        |b, s| one(slice(b, s)),
    )
    .with(Moved),
    define(
        "Split",
        2,
        &[Any("axis"), Any("split"), Any("num_outputs")],
        split,
    )
    .with(Moved),
];

fn slice(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let x = site.input(0)?;
    let starts = check::required(check::size_list(b, site, "starts", 1)?, "starts")?;
    let ends = check::required(check::size_list(b, site, "ends", 2)?, "ends")?;
    let axes =
        check::list(b, site, "axes", 3)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = check::list(b, site, "steps", 4)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [ends.len(), axes.len(), steps.len()] != [starts.len(); 3] {
        return Err(invalid!(
            "its starts, ends, axes and steps differ in number"
        ));
    }
    let (mut spans, dims) = (b.whole_spans(x), b.dims(x));
    for (index, axis) in check::axes(&axes, dims.len())?.into_iter().enumerate() {
        if steps[index] == 0 {
            return Err(invalid!("its step along axis {axis} is zero"));
        }
        spans[axis] = span(
            &b.symbols,
            &dims[axis],
            [&starts[index], &ends[index]],
            steps[index].clamp(-check::FAR, check::FAR),
        );
    }
    b.slice(x, spans)
}

fn span(symbols: &Symbols, length: &Size, bounds: [&Size; 2], step: i64) -> Span {
    let [start, end] = bounds.map(check::near).map(|at| {
        if symbols.at_least(&at, 0) {
            at
        } else {
            at + length
        }
    });
    let (start, distance) = if step > 0 {
        let start = symbols.clamp(&start, 0, length);
        (start.clone(), symbols.clamp(&end, 0, length) - start)
    } else {
        let start = symbols.clamp(&start, 0, length - 1);
        (start.clone(), start - symbols.clamp(&end, -1, length - 1))
    };
    let count = (symbols.most(&distance, 0) + (step.abs() - 1)).floor_div(step.abs());
    // A step that is never taken may be too long to multiply by a stride.
    let is_taken = step == 1 || count.at(symbols.largest()) > 1 || symbols.at_least(&count, 2);
    Span {
        start: symbols.most(&start, 0),
        count,
        step: if is_taken { step } else { 1 },
    }
}

fn split(b: &mut Builder, site: &Site<'_>) -> Result<Values> {
    let (x, parts) = (site.input(0)?, site.int("num_outputs")?);
    let axis = check::axis_of(b, site, x, 0)?;
    let length = b.dims(x)[axis].clone();
    let lengths = match (check::size_list(b, site, "split", 1)?, parts) {
        (Some(_), Some(_)) => return Err(invalid!("it has both split and num_outputs")),
        (Some(listed), None) => check::lengths(b, listed, "split")?,
        (None, Some(..=0)) => return Err(invalid!("num_outputs must be positive")),
        (None, Some(parts)) => {
            let each = (&length + (check::table(parts as usize)? - 1)).floor_div(parts);
            (0..parts)
                .map(|part| b.symbols.clamp(&(&length - &each * part), 0, &each))
                .collect()
        }
        (None, None) => Shape::from_elem(
            length.floor_div(site.output_count.max(1) as i64),
            site.output_count,
        ),
    };
    if !b.symbols.agree(
        &lengths.iter().fold(Size::ZERO, |sum, part| sum + part),
        &length,
    ) {
        return Err(invalid!(
            "its {} parts do not add up to axis {axis} of {}",
            lengths.len(),
            b.show(x)
        ));
    }
    let mut end = Size::ZERO;
    let parts = lengths.into_iter().take(site.output_count).map(|part| {
        end = &end + &part;
        b.slice_axis(x, axis, &end - &part, part)
    });
    parts.collect()
}
