//! ONNX Runtime's `GroupQueryAttention`: causal attention over a cache that it extends.

use smallvec::smallvec;

use super::definition::Accepts::{self, Any, Int};
use super::definition::{Definition, define};
use super::site::Site;
use super::{check, heads};
use crate::formula::Rule;
use crate::ir::build::Decision;
use crate::ir::{Builder, Op, Result, Size, Value, Values, invalid, shape, unsupported};
use crate::tensor::ElementType::{F32, I64};

const ATTRIBUTES: &[Accepts] = &[
    Any("num_heads"),
    Any("kv_num_heads"),
    Any("scale"),
    Any("softcap"),
    Any("local_window_size"),
    Int("do_rotary", &[0, 1]),
    Int("rotary_interleaved", &[0, 1]),
    Int("smooth_softmax", &[-1, 0]),
    Int("qk_output", &[0]),
];

pub(super) const DEFINITIONS: &[Definition] = &[define(
    "com.microsoft.GroupQueryAttention",
    16,
    ATTRIBUTES,
    lower,
)];

/// Queries, keys and values by sample, position and head. One input may hold all three.
fn operands(b: &mut Builder, site: &Site<'_>) -> Result<[Value; 3]> {
    let (own, shared) = (
        check::positive(site, "num_heads")?,
        check::positive(site, "kv_num_heads")?,
    );
    let by_head =
        |b: &mut Builder, index, count| heads::split(b, check::float(b, site, index)?, Some(count));
    if site.optional(1).is_some() {
        return Ok([
            by_head(b, 0, own)?,
            by_head(b, 1, shared)?,
            by_head(b, 2, shared)?,
        ]);
    }
    let all = by_head(b, 0, own + 2 * shared)?;
    Ok([
        b.slice_axis(all, 2, 0, own)?,
        b.slice_axis(all, 2, own, shared)?,
        b.slice_axis(all, 2, own + shared, shared)?,
    ])
}

/// The longest sample's length with the new positions, or `usual` until that is bound.
fn total_length(b: &mut Builder, site: &Site<'_>, usual: Size) -> Result<Size> {
    let (total, what) = (b.cast(site.input(6)?, I64)?, "total length");
    if let Some(sizes) = b.known_sizes(total) {
        return check::single(&sizes, what);
    }
    match b.decide(total)? {
        Decision::Now(constant) => Ok(check::single(&constant.to_vec::<i64>()?, what)?.into()),
        Decision::Later => Ok(usual),
        Decision::Never => Err(unsupported!(
            "its {what} must be known before the model runs"
        )),
    }
}

fn lower(b: &mut Builder, site: &Site<'_>) -> Result<Values> {
    if let Some(index) = (11..site.inputs.len()).find(|&index| site.optional(index).is_some()) {
        return Err(unsupported!("input {index}"));
    }
    let mut operands = operands(b, site)?;
    let [batch, length] = [0, 1].map(|axis| b.dims(operands[0])[axis].clone());
    // Input 5 holds each sample's last position.
    let (last, earlier) = (
        b.cast(site.input(5)?, I64)?,
        b.of_sizes(&[], &[&length - 1])?,
    );
    let last = b.reshape(last, &shape![&batch])?;
    let starts = b.subtract(last, earlier)?;
    let starts = b.combine_with(Rule::Max, starts, 0.0)?;
    if check::flag(site, "do_rotary", false)? {
        let positions = site
            .optional(9)
            .map_or_else(|| heads::positions(b, starts, &length), Ok)?;
        let (tables, interleaved) = (
            [site.input(7)?, site.input(8)?],
            check::flag(site, "rotary_interleaved", false)?,
        );
        for x in &mut operands[..2] {
            *x = heads::rotate(b, (*x, 2), tables, Some(positions), interleaved)?;
        }
    }
    for x in &mut operands {
        *x = b.transpose(*x, &heads::SWAP_HEADS)?;
    }
    if site.optional(3).or(site.optional(4)).is_some() {
        for (index, x) in (3..).zip(&mut operands[1..]) {
            let mut dims = b.dims(*x);
            dims[2] = b
                .dims(site.input(index)?)
                .get(2)
                .cloned()
                .unwrap_or_default();
            let (past, total) = (
                check::shaped(b, site, index, &dims)?,
                total_length(b, site, &dims[2] + &length)?,
            );
            if !b.symbols.agree(&b.dims(*x)[2], &length) || !b.symbols.at_least(&total, &length) {
                return Err(invalid!(
                    "its total length {} or its keys do not fit {} queries",
                    b.list(&[total]),
                    b.list(&[length])
                ));
            }
            dims[2] = b.symbols.most(&dims[2], total);
            *x = b.add(Op::Place, &[past, *x, starts], F32, &dims)?;
        }
    }
    let behind = site
        .int("local_window_size")?
        .filter(|&size| size > 0)
        .map_or(usize::MAX, |size| size as usize - 1);
    let settings = [
        site.float("scale")?.filter(|&scale| scale != 0.0),
        site.float("softcap")?,
    ];
    let masks = |b: &mut Builder, dims: &[Size]| {
        Ok(site
            .optional(10)
            .into_iter()
            .chain([heads::band(b, starts, behind, dims)?])
            .collect())
    };
    let attended = heads::attend(b, operands, settings, masks)?;
    Ok(smallvec![
        heads::join(b, attended.result)?,
        operands[1],
        operands[2]
    ])
}
