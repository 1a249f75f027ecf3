//! Softmax and its logarithm.

use super::check;
use super::definition::Accepts::Any;
use super::definition::{Definition, define, one};
use super::site::Site;
use crate::ir::{Axes, Builder, Op, Result, Softmax, Value};

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Softmax", 1, &[Any("axis")], |b, s| one(lower(b, s, false))),
    define("LogSoftmax", 1, &[Any("axis")], |b, s| {
        one(lower(b, s, true))
    }),
];

fn lower(b: &mut Builder, site: &Site<'_>, logarithm: bool) -> Result<Value> {
    let x = check::float(b, site, 0)?;
    // Before operator set 13, a row is all the axes from `axis` on.
    let flattens = site.opset < 13;
    let axis = check::axis_of(b, site, x, if flattens { 1 } else { -1 })?;
    let mut order: Axes = (0..b.rank(x)).collect();
    let first_axis = if flattens { axis } else { order.len() - 1 };
    order.swap(axis, first_axis);
    let x = b.transpose(x, &order)?;
    let y = b.add_alike(
        Op::Softmax(Softmax {
            first_axis,
            logarithm,
            masked: false,
        }),
        &[x],
    )?;
    b.transpose(y, &order)
}
