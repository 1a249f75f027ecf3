//! Between floats and integers with scales and zero points.

use smallvec::smallvec;

use super::check;
use super::definition::Accepts::{Any, Int};
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::ir::{Builder, Grouping, Op, Result, Type, Value, Values, invalid, shape, unsupported};
use crate::tensor::ElementType::{BF16, F16, F32, I8, I16, I32, QI4, QU4, U8, U16};

pub(super) const DEFINITIONS: &[Definition] = &[
    // Saturation applies only to 8-bit floats, which are refused.
    define(
        "QuantizeLinear",
        3,
        &[
            Any("axis"),
            Any("block_size"),
            Any("output_dtype"),
            Int("precision", &[0, 1]),
            Int("saturate", &[0, 1]),
        ],
        |b, site| one(quantize(b, site)),
    ),
    define(
        "DequantizeLinear",
        3,
        &[Any("axis"), Any("block_size"), Any("output_dtype")],
        |b, site| one(dequantize(b, site)),
    ),
    define("DynamicQuantizeLinear", 1, &[], |b, site| {
        let x = check::float(b, site, 0)?;
        let spread = b.add_many(
            Op::Calibrate,
            &[x],
            &[Type::new(F32, &[]), Type::new(U8, &[])],
        )?;
        let dims = b.dims(x);
        let bytes = b.add(
            Op::Quantize(Grouping::default()),
            &[x, spread[0], spread[1]],
            U8,
            &dims,
        )?;
        Ok(smallvec![bytes, spread[0], spread[1]])
    }),
];

/// Which elements of `x` share a scale, and the step's inputs.
fn grouped(b: &mut Builder, site: &Site<'_>, x: Value) -> Result<(Grouping, Values)> {
    let (scales, zeros, mut grouping) = (
        check::float(b, site, 1)?,
        site.optional(2),
        Grouping::default(),
    );
    b.exclude_if_weight(scales);
    let is_single = |value: Value| b.ty(value).elements().is(1);
    let block = match site.int("block_size")?.unwrap_or(0) {
        0 => 0,
        _ => check::positive(site, "block_size")?,
    };
    if block > 0 || !is_single(scales) {
        grouping = Grouping {
            axis: check::axis_of(b, site, x, 1)?,
            block: block as usize,
        };
        let mut expected = b.dims(x);
        match block {
            0 => expected = shape![&expected[grouping.axis]],
            _ => {
                expected[grouping.axis] = (&expected[grouping.axis] + (block - 1)).floor_div(block)
            }
        }
        if !b.symbols.all_agree(&b.ty(scales).dims, &expected) {
            return Err(invalid!(
                "its scales are {}, and {} needs {}",
                b.show(scales),
                b.show(x),
                b.list(&expected)
            ));
        }
    }
    let misfits = |&zeros: &Value| {
        !(is_single(zeros) && is_single(scales)
            || b.symbols.all_agree(&b.ty(zeros).dims, &b.ty(scales).dims))
    };
    match zeros.filter(misfits) {
        Some(zeros) => Err(invalid!(
            "zero points {} do not fit scales {}",
            b.show(zeros),
            b.show(scales)
        )),
        None => Ok((grouping, [x, scales].into_iter().chain(zeros).collect())),
    }
}

fn quantize(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let stated = site
        .int("output_dtype")?
        .filter(|&code| code != 0)
        .map(check::element_type)
        .transpose()?;
    let element = match (stated, site.optional(2).map(|zeros| b.element(zeros))) {
        (Some(stated), Some(zeros)) if stated != zeros => {
            return Err(invalid!("its zero points are {zeros}, not {stated}"));
        }
        (stated, zeros) => stated.or(zeros).unwrap_or(U8),
    };
    if !matches!(element, U8 | I8 | U16 | I16 | QU4 | QI4) {
        return Err(unsupported!("quantising to {element}"));
    }
    let x = match site.input(0)? {
        x if b.element(x) == I32 => b.cast(x, F32)?,
        _ => check::float(b, site, 0)?,
    };
    let ((grouping, inputs), dims) = (grouped(b, site, x)?, b.dims(x));
    b.add(Op::Quantize(grouping), &inputs, element, &dims)
}

fn dequantize(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let x = site.input(0)?;
    if !matches!(b.element(x), U8 | I8 | U16 | I16 | I32 | QU4 | QI4) {
        return Err(invalid!("its input is {}, not quantised", b.show(x)));
    }
    site.optional(2)
        .map(|zeros| b.same_type(x, zeros))
        .transpose()?;
    let ((grouping, inputs), dims) = (grouped(b, site, x)?, b.dims(x));
    let floats = b.add(Op::Dequantize(grouping), &inputs, F32, &dims)?;
    match site
        .int("output_dtype")?
        .filter(|&code| code != 0)
        .map_or(Ok(F32), check::element_type)?
    {
        element @ (F32 | F16 | BF16) => b.cast(floats, element),
        other => Err(invalid!("its output cannot be {other}")),
    }
}
