//! `Conv` and `ConvTranspose` over one or two spatial axes.

mod depthwise;
mod direct;
mod op;
mod plan;
mod pooled;
mod shape;
#[cfg(test)]
mod tests;
mod three;
mod winograd;

use smallvec::smallvec;

use super::dense::attributes::{AUTO_PAD, Attributes, float_dims, with_plane};
use super::dense::extras::Extras;
use super::{Accepts, Definition, Flow, Result, Site, Values, invalid};
pub(crate) use op::Conv;
use plan::Pass;
use shape::Shape;

const ATTRIBUTES: &[Accepts] = &[
    Accepts::Any("output_padding"),
    Accepts::Any("output_shape"),
    AUTO_PAD,
    Accepts::Any("dilations"),
    Accepts::Any("group"),
    Accepts::Any("kernel_shape"),
    Accepts::Any("pads"),
    Accepts::Any("strides"),
];

pub(super) const DEFINITIONS: &[Definition] = &[
    Definition {
        name: "Conv",
        max_inputs: 3,
        attributes: ATTRIBUTES.split_at(2).1,
        lower: |flow, site| lower(flow, site, Pass::Forward),
    },
    // It is the input's gradient of the convolution with the same weights.
    Definition {
        name: "ConvTranspose",
        max_inputs: 3,
        attributes: ATTRIBUTES,
        lower: |flow, site| lower(flow, site, Pass::Input),
    },
];

fn lower(flow: &mut Flow, site: &Site<'_>, pass: Pass) -> Result<Values> {
    let operands = [site.input(0)?, site.input(1)?];
    let (input, weights) = (
        float_dims(flow, operands[0])?,
        float_dims(flow, operands[1])?,
    );
    let group = site.int("group")?.unwrap_or(1);
    let mismatch =
        || invalid!("input {input:?} does not match weights {weights:?} in {group} groups");
    if input.len() != weights.len() || weights.contains(&0) {
        return Err(mismatch());
    }
    let attributes = Attributes::read(site, &input, weights.get(2..))?;
    let groups = usize::try_from(group)
        .ok()
        .filter(|&groups| groups > 0 && weights[0] % groups == 0);
    let groups = groups.ok_or_else(mismatch)?;
    let (window, read, written) = match pass {
        Pass::Forward => (attributes.sliding()?.0, weights[1] * groups, weights[0]),
        _ => (attributes.transposed()?, weights[0], weights[1] * groups),
    };
    if input[1] != read {
        return Err(mismatch());
    }
    let bias = site.optional(2);
    if let Some(bias) = bias
        && float_dims(flow, bias)?[..] != [written]
    {
        return Err(invalid!(
            "its bias is {}, for {written} channels",
            flow.ty(bias)
        ));
    }
    let shape = Shape {
        batch: input[0],
        groups,
        inputs: weights[1],
        outputs: weights[0] / groups,
        window,
    };
    let dims = with_plane(
        &input,
        written,
        if pass == Pass::Forward {
            window.output
        } else {
            window.input
        },
    );
    Ok(smallvec![op::add(
        flow,
        shape,
        pass,
        operands,
        Extras {
            bias,
            ..Extras::default()
        },
        &dims
    )?])
}
