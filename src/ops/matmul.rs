//! Matrix products.

use super::check;
use super::definition::Accepts::Any;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::ir::build::{Factors, Operand};
use crate::ir::{Builder, Op, Result, Value, invalid, shape};
use crate::tensor::ElementType::I32;

pub(super) const DEFINITIONS: &[Definition] = &[
    define("MatMul", 2, &[], |b, site| {
        let operands = [check::float(b, site, 0)?, check::float(b, site, 1)?];
        one(as_matrices(b, operands, Builder::matmul))
    }),
    define(
        "Gemm",
        3,
        &[
            Any("alpha"),
            Any("beta"),
            Any("broadcast"),
            Any("transA"),
            Any("transB"),
        ],
        |b, site| one(gemm(b, site)),
    ),
    define("MatMulInteger", 4, &[], |b, site| {
        let ([left, row_zeros], [right, column_zeros]) =
            (check::bytes(b, site, 0)?, check::bytes(b, site, 1)?);
        one(as_matrices(b, [left, right], |b, left, right| {
            let dims = b.product_dims(&b.dims(left), &b.dims(right))?;
            check_zeros(b, left, row_zeros, b.rank(left) - 1)?;
            check_zeros(b, right, column_zeros, b.rank(right) - 2)?;
            b.add(
                Op::ByteProduct,
                &[left, right, row_zeros, column_zeros],
                I32,
                &dims,
            )
        }))
    }),
];

/// A vector is a matrix of one row or column, and that axis is dropped from the result.
fn as_matrices(
    b: &mut Builder,
    [mut left, mut right]: [Value; 2],
    multiply: impl FnOnce(&mut Builder, Value, Value) -> Result<Value>,
) -> Result<Value> {
    let ranks = [b.rank(left), b.rank(right)];
    if ranks.contains(&0) {
        return Err(invalid!(
            "cannot multiply {} by {}",
            b.show(left),
            b.show(right)
        ));
    }
    if let [len] = &b.dims(left)[..] {
        left = b.reshape(left, &shape![1, len])?;
    }
    if let [len] = &b.dims(right)[..] {
        right = b.reshape(right, &shape![len, 1])?;
    }
    let product = multiply(b, left, right)?;
    let mut dims = b.dims(product);
    if ranks[0] == 1 {
        dims.remove(dims.len() - 2);
    }
    if ranks[1] == 1 {
        dims.pop();
    }
    b.reshape(product, &dims)
}

/// There is one zero point, or one for each line along `inner` of a matrix or of all matrices.
fn check_zeros(b: &Builder, operand: Value, zeros: Value, inner: usize) -> Result<()> {
    let (mut lines, given) = (b.dims(operand), b.ty(zeros));
    let outer = 2 * lines.len() - 3 - inner;
    lines[inner] = 1.into();
    match given.elements().is(1)
        || b.symbols.all_agree(&given.dims, &lines[outer..=outer])
        || b.symbols.all_agree(&given.dims, &lines)
    {
        true => Ok(()),
        false => Err(invalid!(
            "zero points {} do not fit {}",
            b.show(zeros),
            b.show(operand)
        )),
    }
}

fn gemm(b: &mut Builder, site: &Site<'_>) -> Result<Value> {
    let operand = |index: usize, flag: &str| {
        let value = check::float(b, site, index)?;
        if b.rank(value) != 2 {
            return Err(invalid!("input {index} is {}, not a matrix", b.show(value)));
        }
        let plain = Operand::plain(b, value);
        Ok(if check::flag(site, flag, false)? {
            plain.transposed()
        } else {
            plain
        })
    };
    let mut factors = Factors::new([operand(0, "transA")?, operand(1, "transB")?]);
    factors.alpha = site.float("alpha")?.unwrap_or(1.0);
    let (product, beta) = (b.product(factors)?, site.float("beta")?.unwrap_or(1.0));
    let Some(addend) = site.optional(2).filter(|_| beta != 0.0) else {
        return Ok(product);
    };
    if !b.fits_within(addend, &b.dims(product))? {
        return Err(invalid!(
            "cannot broadcast {} to {}",
            b.show(addend),
            b.show(product)
        ));
    }
    // Fusion takes this into the product.
    let addend = b.scaled(addend, beta)?;
    b.plus(product, addend)
}
