//! ONNX Runtime's operators on weights that are quantised in blocks, with two to a byte at 4 bits.

use super::check;
use super::definition::Accepts::{Any, Int};
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::ir::build::{Factors, Operand};
use crate::ir::{Builder, Grouping, Op, Result, Size, Value, invalid, product, shape, unsupported};
use crate::tensor::ElementType::{self, F32, QI4, QU4, U8};

pub(super) const DEFINITIONS: &[Definition] = &[
    define(
        "com.microsoft.MatMulNBits",
        6,
        &[
            Any("K"),
            Any("N"),
            Int("bits", &[4, 8]),
            Any("block_size"),
            Int("accuracy_level", &[0, 1, 2, 3, 4]),
        ],
        |b, site| one(multiply(b, site)),
    ),
    define(
        "com.microsoft.GatherBlockQuantized",
        4,
        &[
            Int("bits", &[4, 8]),
            Any("block_size"),
            Any("gather_axis"),
            Any("quantize_axis"),
        ],
        |b, site| one(gather(b, site)),
    ),
];

/// The level at which a model lets its activations be rounded to bytes.
const BYTE_ACCURACY: i64 = 4;

/// The type of what the bytes hold, and the zero point where none is stored.
fn packing(site: &Site<'_>) -> Result<(ElementType, f32)> {
    Ok(if site.int("bits")? == Some(8) {
        (U8, 128.0)
    } else {
        (QU4, 8.0)
    })
}

/// The bytes of input `index` as `element`s of shape `dims`, with each row padded to whole bytes.
fn unpacked(
    b: &mut Builder,
    site: &Site<'_>,
    index: usize,
    element: ElementType,
    dims: &[Size],
) -> Result<Value> {
    let (bytes, mut dims, share) = (
        site.input(index)?,
        dims.to_vec(),
        8 / i64::from(element.bits()),
    );
    if let Some(last) = dims.last_mut() {
        *last = (&*last + (share - 1)).floor_div(share) * share;
    }
    if b.element(bytes) != U8
        || !b
            .symbols
            .agree(&(b.ty(bytes).elements() * share), &product(&dims))
    {
        return Err(invalid!(
            "input {index} is {}, which does not hold {} numbers of {} bits",
            b.show(bytes),
            b.list(&dims),
            element.bits()
        ));
    }
    b.reinterpret(bytes, element, &dims)
}

fn multiply(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    if site.optional(4).is_some() {
        return Err(unsupported!("input g_idx"));
    }
    let (x, scales, (element, middle)) = (
        check::float(b, site, 0)?,
        check::float(b, site, 2)?,
        packing(site)?,
    );
    let (depth, columns, block) = (
        check::positive(site, "K")?,
        check::positive(site, "N")?,
        check::positive(site, "block_size")?,
    );
    if block < 16 || block.count_ones() != 1 {
        return Err(invalid!(
            "its block size {block} is not a power of two from 16"
        ));
    }
    let (mut dims, blocks) = (b.dims(x), (depth + block - 1) / block);
    if !dims
        .pop()
        .is_some_and(|last| b.symbols.agree(&last, &depth.into()))
    {
        return Err(invalid!("its input is {}, and K is {depth}", b.show(x)));
    }
    let (weights, grid) = (
        unpacked(b, site, 1, element, &shape![columns, blocks * block])?,
        shape![columns, blocks],
    );
    b.exclude_if_weight(scales);
    let mut stored = vec![weights, b.reshape(scales, &grid)?];
    match site.optional(3) {
        Some(zeros) if b.element(zeros) == F32 => {
            b.exclude_if_weight(zeros);
            stored.push(b.reshape(zeros, &grid)?);
        }
        Some(_) => stored.push(unpacked(b, site, 3, element, &grid)?),
        None => {}
    }
    let rows = if dims.is_empty() {
        shape![1]
    } else {
        dims.clone()
    };
    let x = b.reshape(x, &[&rows[..], &[depth.into()]].concat())?;
    let rounds =
        site.int("accuracy_level")? == Some(BYTE_ACCURACY) && element == QU4 && block % 32 == 0;
    // Rounding has no gradient.
    let y = if rounds && !b.learning.weights_change {
        b.add(
            Op::NibbleProduct {
                block: block as usize,
            },
            &[&[x], &stored[..]].concat(),
            F32,
            &[&rows[..], &[columns.into()]].concat(),
        )?
    } else {
        if stored.len() == 2 {
            stored.push(b.literal(&[], &[middle])?);
        }
        let floats = b.add(
            Op::Dequantize(Grouping {
                axis: 1,
                block: block as usize,
            }),
            &stored,
            F32,
            &shape![columns, blocks * block],
        )?;
        let (mut margins, zero) = (
            vec![[Size::ZERO, Size::ZERO]; rows.len()],
            b.scalar(F32, 0.0)?,
        );
        margins.push([Size::ZERO, (blocks * block - depth).into()]);
        let x = b.pad(x, &margins, zero)?;
        let factors = Factors::new([Operand::plain(b, x), Operand::plain(b, floats).transposed()]);
        b.product(factors)?
    };
    dims.push(columns.into());
    let y = b.reshape(y, &dims)?;
    match site.optional(5) {
        Some(_) => {
            let bias = check::shaped(b, site, 5, &shape![columns])?;
            b.plus(y, bias)
        }
        None => Ok(y),
    }
}

/// Fusion has the rows picked before they are widened.
fn gather(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let (mut table, scales, mut zeros) =
        (site.input(0)?, check::float(b, site, 2)?, site.optional(3));
    let (mut dims, grid) = (b.dims(table), b.dims(scales));
    let along = check::axis(site.int("gather_axis")?.unwrap_or(0), dims.len())?;
    let axis = check::axis(site.int("quantize_axis")?.unwrap_or(1), dims.len())?;
    let block = site
        .int("block_size")?
        .map_or(Ok(128), |_| check::positive(site, "block_size"))?;
    zeros.map(|zeros| b.same_type(table, zeros)).transpose()?;
    match b.element(table) {
        U8 if axis + 1 == dims.len() => {
            let (element, middle) = packing(site)?;
            dims[axis] = &dims[axis] * (8 / i64::from(element.bits()));
            table = unpacked(b, site, 0, element, &dims)?;
            zeros = Some(if zeros.is_some() {
                unpacked(b, site, 3, element, &grid)?
            } else {
                b.literal(&[], &[middle])?
            });
        }
        QI4 | QU4 if zeros.is_none_or(|zeros| b.symbols.all_agree(&b.ty(zeros).dims, &grid)) => {}
        _ => {
            return Err(invalid!(
                "{} with its zero points is not quantised along axis {axis}",
                b.show(table)
            ));
        }
    }
    let mut expected = dims.clone();
    expected[axis] = (&dims[axis] + (block - 1)).floor_div(block);
    check::shaped(b, site, 2, &expected)?;
    b.exclude_if_weight(scales);
    let inputs = Vec::from_iter([table, scales].into_iter().chain(zeros));
    let floats = b.add(
        Op::Dequantize(Grouping {
            axis,
            block: block as usize,
        }),
        &inputs,
        F32,
        &dims,
    )?;
    b.gather(floats, site.input(1)?, along)
}
