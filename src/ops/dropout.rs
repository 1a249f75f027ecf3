//! Dropout. Its choices are a function of the node, the round and the position, so the backward
//! pass and any recomputation repeat them, and no mask is stored.

use smallvec::smallvec;

use super::check;
use super::definition::Accepts::Any;
use super::definition::{Definition, define};
use super::site::Site;
use crate::formula::Dropout;
use crate::ir::{Builder, Op, Result, Values, invalid};
use crate::tensor::ElementType::{Bool, F32};

pub(super) const DEFINITIONS: &[Definition] =
    &[define("Dropout", 3, &[Any("ratio"), Any("seed")], lower)];

fn lower(b: &mut Builder, site: &Site<'_>) -> Result<Values> {
    let x = site.input(0)?;
    let ratio = match site.optional(2) {
        Some(mode) if check::single(&b.integers(mode, "training mode")?, "mode")? != 0 => {
            match site.optional(1) {
                Some(ratio) => check::single(&b.floats(ratio, "ratio")?, "ratio")?,
                None => site.float("ratio")?.unwrap_or(0.5),
            }
        }
        _ => 0.0,
    };
    if !(0.0..1.0).contains(&ratio) {
        return Err(invalid!("its ratio {ratio} is not at least 0 and below 1"));
    }
    let (mut outputs, dims): (Values, _) = (smallvec![x], b.dims(x));
    if site.output_count > 1 {
        let one = b.scalar(F32, 1.0)?;
        outputs.push(b.broadcast(one, &dims)?);
    }
    if ratio > 0.0 {
        check::float(b, site, 0)?;
        let dropout = Dropout {
            seed: site.int("seed")?.unwrap_or(0) as u64,
            node: b.cursor.origin.0 as u64,
            ratio,
        };
        for output in &mut outputs {
            *output = b.add_alike(Op::Dropout(dropout), &[*output])?;
        }
    }
    if let Some(mask) = outputs.get_mut(1) {
        let element = if site.opset < 10 { b.element(x) } else { Bool };
        *mask = b.cast(*mask, element)?;
    }
    Ok(outputs)
}
