//! Arithmetic on pairs of elements, with NumPy's broadcasting.

use super::check;
use super::definition::Accepts::Int;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::formula::{Function, Rule};
use crate::ir::{Builder, Result, Source, Value};
use crate::tensor::ElementType::F32;

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Add", 2, &[], |b, s| one(b.plus(s.input(0)?, s.input(1)?))),
    define("Sub", 2, &[], |b, s| {
        one(b.subtract(s.input(0)?, s.input(1)?))
    }),
    define("Mul", 2, &[], |b, s| {
        one(b.multiply(s.input(0)?, s.input(1)?))
    }),
    define(
        "Div",
        2,
        &[],
        |b, s| one(b.divide(s.input(0)?, s.input(1)?)),
    ),
    define("Pow", 2, &[], |b, s| {
        one(power(b, s.input(0)?, s.input(1)?))
    }),
    define("Mod", 2, &[Int("fmod", &[0, 1])], |b, site| {
        let rule = if check::flag(site, "fmod", false)? {
            Rule::Remainder
        } else {
            Rule::Modulo
        };
        one(b.combine(rule, site.input(0)?, site.input(1)?))
    }),
    define("Max", usize::MAX, &[], |b, s| {
        one(several(b, s, |b, x, y| b.combine(Rule::Max, x, y)))
    }),
    define("Min", usize::MAX, &[], |b, s| {
        one(several(b, s, |b, x, y| b.combine(Rule::Min, x, y)))
    }),
    define("Sum", usize::MAX, &[], |b, s| {
        one(several(b, s, Builder::plus))
    }),
    define("Mean", usize::MAX, &[], |b, site| {
        check::float(b, site, 0)?;
        let sum = several(b, site, Builder::plus)?;
        one(b.scaled(sum, 1.0 / site.inputs.len() as f32))
    }),
];

fn several(
    b: &mut Builder,
    site: &Site<'_>,
    pair: fn(&mut Builder, Value, Value) -> Result<Value>,
) -> Result<Value> {
    let inputs = check::all_inputs(site)?;
    inputs[1..]
        .iter()
        .try_fold(inputs[0], |so_far, &next| pair(b, so_far, next))
}

fn power(b: &mut Builder, base: Value, exponent: Value) -> Result<Value> {
    if b.element(base) != F32 {
        return b.combine(Rule::Pow, base, exponent);
    }
    let exponent = b.cast(exponent, F32)?;
    let is_stored = matches!(b.source(exponent), Source::Constant(_) | Source::Weight(..));
    if is_stored && b.rank(exponent) <= b.rank(base) && b.ty(exponent).elements().is(1) {
        // A stored exponent is a setting: training it would take logarithms of negative bases.
        let exponent = b.floats(exponent, "exponent")?[0];
        return b.unary(Function::Power(exponent), base);
    }
    b.combine(Rule::Pow, base, exponent)
}
