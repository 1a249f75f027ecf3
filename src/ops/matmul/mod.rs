//! `MatMul` and `Gemm`.

mod kernel;
mod op;
#[cfg(test)]
mod tests;

use smallvec::smallvec;

use super::dense::attributes::float_dims;
use super::view::reshape;
use super::{Accepts, Definition, Flow, Result, Site, Values, apply, invalid};
pub(crate) use op::{Factors, MatMul, Operand};

pub(super) const DEFINITIONS: &[Definition] = &[
    Definition {
        name: "MatMul",
        max_inputs: 2,
        attributes: &[],
        lower: matmul,
    },
    Definition {
        name: "Gemm",
        max_inputs: 3,
        attributes: &[
            Accepts::Any("alpha"),
            Accepts::Any("beta"),
            Accepts::Any("broadcast"),
            Accepts::Any("transA"),
            Accepts::Any("transB"),
        ],
        lower: gemm,
    },
];

fn matmul(flow: &mut Flow, site: &Site<'_>) -> Result<Values> {
    let (mut left, mut right) = (site.input(0)?, site.input(1)?);
    let ranks = [
        float_dims(flow, left)?.len(),
        float_dims(flow, right)?.len(),
    ];
    if ranks.contains(&0) {
        return Err(invalid!(
            "cannot multiply {} by {}",
            flow.ty(left),
            flow.ty(right)
        ));
    }
    // A vector is a matrix of one row or column, and that axis is dropped from the result.
    if let [len] = flow.dims(left)[..] {
        left = reshape(flow, left, &[1, len])?;
    }
    if let [len] = flow.dims(right)[..] {
        right = reshape(flow, right, &[len, 1])?;
    }
    let product = Factors::new([left, right].map(|value| Operand::plain(flow, value))).add(flow)?;
    let mut dims = flow.dims(product);
    if ranks[0] == 1 {
        dims.remove(dims.len() - 2);
    }
    if ranks[1] == 1 {
        dims.pop();
    }
    Ok(smallvec![reshape(flow, product, &dims)?])
}

fn gemm(flow: &mut Flow, site: &Site<'_>) -> Result<Values> {
    let operand = |index: usize, flag: &str| {
        let value = site.input(index)?;
        if float_dims(flow, value)?.len() != 2 {
            return Err(invalid!(
                "input {index} is {}, not a matrix",
                flow.ty(value)
            ));
        }
        let plain = Operand::plain(flow, value);
        Ok(if site.int(flag)?.unwrap_or(0) == 0 {
            plain
        } else {
            plain.transposed()
        })
    };
    let mut factors = Factors::new([operand(0, "transA")?, operand(1, "transB")?]);
    factors.alpha = site.float("alpha")?.unwrap_or(1.0);
    let product = factors.add(flow)?;
    let beta = site.float("beta")?.unwrap_or(1.0);
    let Some(mut addend) = site.optional(2).filter(|_| beta != 0.0) else {
        return Ok(smallvec![product]);
    };
    if beta != 1.0 {
        let beta = flow.literal(&[], &[beta])?;
        addend = apply(flow, "Mul", &[addend, beta], &[])?;
    }
    // Fusion takes this into the product.
    let sum = apply(flow, "Add", &[product, addend], &[])?;
    if flow.ty(sum) != flow.ty(product) {
        return Err(invalid!(
            "cannot broadcast {} to {}",
            flow.ty(addend),
            flow.ty(product)
        ));
    }
    Ok(smallvec![sum])
}
