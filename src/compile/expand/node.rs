//! Lowering one node, whatever the width of its floats.
//!
//! Kernels compute in `f32`. A node of half precision is widened and narrowed again, and the next
//! one takes the wide value, so that most of the casts are dropped as unused.

use std::collections::HashMap;

use super::{Expander, Slots};
use crate::graph::NodeKind;
use crate::ir::{Builder, Result, Value, Values, invalid, unsupported};
use crate::ops::{self, Halves, Site};
use crate::tensor::ElementType::{BF16, F16, F32, F64};

pub(super) fn lower(
    b: &mut Builder,
    wide: &mut HashMap<Value, Value>,
    kind: &NodeKind,
    site: &Site<'_>,
) -> Result<Values> {
    let definition = match kind {
        NodeKind::Custom(operator) => {
            let inputs = (0..site.inputs.len()).map(|index| site.input(index));
            return b.host(operator, &inputs.collect::<Result<Vec<_>>>()?);
        }
        NodeKind::Standard(name) | NodeKind::Call(name) => {
            ops::find(name).ok_or_else(|| unsupported!("operator {name}"))?
        }
    };
    if site.inputs.len() > definition.max_inputs {
        return Err(invalid!(
            "it takes at most {} inputs",
            definition.max_inputs
        ));
    }
    let (given, is_half) = (
        || site.inputs.iter().flatten(),
        |element| matches!(element, F16 | BF16),
    );
    let widens = match definition.halves {
        Halves::Untouched => false,
        Halves::Moved => given().any(|input| wide.contains_key(input)),
        Halves::Widened | Halves::WidenedWithStatistics => {
            given().any(|&input| is_half(b.element(input)))
        }
    };
    let Some(own) = given()
        .map(|&input| b.element(input))
        .find(|element| widens && element.is_float())
    else {
        return (definition.lower)(b, site);
    };
    let inputs = site.inputs.iter().map(|&input| match input {
        Some(half) if is_half(b.element(half)) => wide
            .get(&half)
            .map_or_else(|| b.cast(half, F32), |&wide| Ok(wide))
            .map(Some),
        other => Ok(other),
    });
    let inputs = inputs.collect::<Result<Slots>>()?;
    let mut outputs = (definition.lower)(
        b,
        &Site {
            inputs: &inputs,
            ..*site
        },
    )?;
    let narrowed = if definition.halves == Halves::WidenedWithStatistics {
        1
    } else {
        outputs.len()
    };
    for output in &mut outputs[..narrowed] {
        if is_half(own) && b.element(*output) == F32 {
            let computed = *output;
            *output = b.cast(computed, own)?;
            wide.insert(*output, computed);
        }
    }
    Ok(outputs)
}

impl Expander<'_, '_> {
    /// Stand-ins for the outputs of a node that was refused for being in `f64`. With them the
    /// nodes after it can be checked too.
    pub(super) fn as_if_in_f32(&mut self, kind: &NodeKind, site: &Site<'_>) -> Option<Slots> {
        let b = &mut self.draft.flow;
        site.inputs
            .iter()
            .flatten()
            .find(|&&input| b.element(input) == F64)?;
        let retype = |b: &mut Builder, value, from, to| {
            if b.element(value) == from {
                b.cast(value, to).ok()
            } else {
                Some(value)
            }
        };
        let inputs =
            &Slots::from_iter(site.inputs.iter().map(|&input| retype(b, input?, F64, F32)));
        let outputs = lower(b, &mut self.wide, kind, &Site { inputs, ..*site }).ok()?;
        Some(
            outputs
                .into_iter()
                .map(|output| retype(b, output, F32, F64))
                .collect(),
        )
    }
}
