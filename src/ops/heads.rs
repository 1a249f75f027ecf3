//! What the attention operators share. They are written out as products and a softmax, which have
//! gradients; fusion makes one step of them for inference.

use crate::formula::Function;
use crate::ir::build::{Factors, Operand};
use crate::ir::{Builder, Op, Result, Size, Softmax, Value, invalid, shape};
use crate::tensor::ElementType::F32;

/// Between positions first and heads first.
pub(super) const SWAP_HEADS: [usize; 4] = [0, 2, 1, 3];

/// Batch, positions and features, as batch, positions, heads and features.
pub(super) fn split(b: &mut Builder, x: Value, heads: Option<i64>) -> Result<Value> {
    if let ([batch, positions, features], Some(heads @ 1..)) = (&b.dims(x)[..], heads)
        && let Some(each) = b.symbols.divide(features, &heads.into())
    {
        return b.reshape(x, &shape![batch, positions, heads, each]);
    }
    Err(invalid!(
        "{} needs 4 axes, or 3 and a number of heads that divides the last",
        b.show(x)
    ))
}

/// Batch, heads, positions and features, as batch, positions and all features.
pub(super) fn join(b: &mut Builder, y: Value) -> Result<Value> {
    let (dims, y) = (b.dims(y), b.transpose(y, &SWAP_HEADS)?);
    b.reshape(y, &shape![&dims[0], &dims[2], &dims[1] * &dims[3]])
}

/// A mask for scores of shape `dims`, from each sample's first position, or one for all.
pub(super) fn band(b: &mut Builder, starts: Value, behind: usize, dims: &[Size]) -> Result<Value> {
    let dims = shape![b.ty(starts).elements(), 1, &dims[2], &dims[3]];
    b.add(Op::Band { behind }, &[starts], F32, &dims)
}

/// The result, with its heads first, and the scores on the way to it.
pub(super) struct Attended {
    pub(super) result: Value,
    /// Scaled, capped, masked, and as shares.
    pub(super) stages: [Value; 4],
}

/// Of queries, keys and values with their heads first. `masks` gives what to add to the scores.
pub(super) fn attend(
    b: &mut Builder,
    operands: [Value; 3],
    [scale, cap]: [Option<f32>; 2],
    masks: impl FnOnce(&mut Builder, &[Size]) -> Result<Vec<Value>>,
) -> Result<Attended> {
    let [q, k, v] = operands.map(|x| b.dims(x));
    let fits = b.symbols.agree(&q[0], &k[0])
        && b.symbols.agree(&q[3], &k[3])
        && b.symbols.all_agree(&k[..3], &v[..3]);
    let Some(group) = b.symbols.divide(&q[1], &k[1]).filter(|_| fits) else {
        return Err(invalid!(
            "queries {}, keys {} and values {} do not fit",
            b.list(&q),
            b.list(&k),
            b.list(&v)
        ));
    };
    // The heads that share a key broadcast it.
    let grouped = |b: &mut Builder, x: Value, group: &Size| {
        let dims = b.dims(x);
        let x = b.reshape(x, &shape![&q[0], &k[1], group, &dims[2], &dims[3]])?;
        Ok::<_, crate::ir::Fault>(Operand::plain(b, x))
    };
    let mut factors = Factors::new([
        grouped(b, operands[0], &group)?,
        grouped(b, operands[1], &Size::ONE)?.transposed(),
    ]);
    factors.alpha = scale.unwrap_or_else(|| (b.symbols.pin(&q[3]) as f32).powf(-0.5));
    let (scaled, dims) = (b.product(factors)?, shape![&q[0], &q[1], &q[2], &k[2]]);
    let scaled = b.reshape(scaled, &dims)?;
    let mut capped = scaled;
    if let Some(cap) = cap.filter(|&cap| cap > 0.0) {
        capped = b.scaled(capped, 1.0 / cap)?;
        capped = b.unary(Function::Tanh, capped)?;
        capped = b.scaled(capped, cap)?;
    }
    let mut masked = capped;
    for mask in masks(b, &dims)? {
        if !b.fits_within(mask, &dims)? {
            return Err(invalid!(
                "mask {} does not fit scores {}",
                b.show(mask),
                b.list(&dims)
            ));
        }
        masked = b.plus(masked, mask)?;
    }
    let shares = b.add_alike(
        Op::Softmax(Softmax {
            first_axis: 3,
            logarithm: false,
            masked: true,
        }),
        &[masked],
    )?;
    let factors = Factors::new([
        grouped(b, shares, &group)?,
        grouped(b, operands[2], &Size::ONE)?,
    ]);
    let result = b.product(factors)?;
    Ok(Attended {
        result: b.reshape(result, &shape![&q[0], &q[1], &q[2], &v[3]])?,
        stages: [scaled, capped, masked, shares],
    })
}

/// Turns pairs of the first features of `x`, which has four axes with its heads on axis `heads`.
/// The cosines and sines have a row for each sample and position, or for each of `positions`.
pub(super) fn rotate(
    b: &mut Builder,
    (x, heads): (Value, usize),
    tables: [Value; 2],
    positions: Option<Value>,
    interleaved: bool,
) -> Result<Value> {
    let (dims, mut inputs) = (b.dims(x), vec![x]);
    for mut table in tables {
        b.same_type(x, table)?;
        b.exclude_if_weight(table);
        if let Some(positions) = positions.filter(|_| b.rank(table) == 2) {
            table = b.gather(table, positions, 0)?;
        }
        let mut angles = b.dims(table);
        let fits = matches!(&angles[..], [batch, length, pairs] if (batch.is(1) || b.symbols.agree(batch, &dims[0]))
            && b.symbols.agree(length, &dims[3 - heads])
            && b.symbols.at_least(&dims[3], pairs * 2));
        if !fits {
            return Err(invalid!(
                "angles {} do not fit {}",
                b.show(table),
                b.list(&dims)
            ));
        }
        angles.insert(heads, Size::ONE);
        inputs.push(b.reshape(table, &angles)?);
    }
    if !b
        .symbols
        .all_agree(&b.ty(inputs[1]).dims, &b.ty(inputs[2]).dims)
    {
        return Err(invalid!(
            "its cosines are {} and its sines {}",
            b.show(tables[0]),
            b.show(tables[1])
        ));
    }
    b.add_alike(
        Op::Rotate {
            interleaved,
            back: false,
        },
        &inputs,
    )
}

/// `starts[sample] + position`, by sample and position.
pub(super) fn positions(b: &mut Builder, starts: Value, length: &Size) -> Result<Value> {
    let samples = b.ty(starts).elements();
    let (starts, offsets) = (
        b.reshape(starts, &shape![samples, 1])?,
        b.count(0, &shape![1, length])?,
    );
    b.plus(starts, offsets)
}
