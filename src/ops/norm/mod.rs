//! Normalisation: by batch, layer, group, instance and neighbouring channels.

mod affine;
mod batch;
mod local;
mod rows;

pub(crate) use affine::ChannelAffine;
pub(crate) use rows::Standardize;

use super::{Flow, Result, Site, Value, check, invalid};

pub(super) const DEFINITIONS: &[&[super::Definition]] =
    &[batch::DEFINITIONS, local::DEFINITIONS, rows::DEFINITIONS];

fn epsilon(site: &Site<'_>) -> Result<f32> {
    Ok(site.float("epsilon")?.unwrap_or(1e-5))
}

/// Input 0, which is `f32` with channels as its second axis, and their number.
fn with_channels(flow: &Flow, site: &Site<'_>) -> Result<(Value, usize)> {
    let x = check::float(flow, site, 0)?;
    match flow.ty(x).dims() {
        &[_, channels, ..] => Ok((x, channels)),
        _ => Err(invalid!("its input {} has no channels", flow.ty(x))),
    }
}

/// Input `index`, which is a vector of `length` floats.
fn vector(flow: &Flow, site: &Site<'_>, index: usize, length: usize) -> Result<Value> {
    let input = check::float(flow, site, index)?;
    if flow.ty(input).dims() != [length] {
        return Err(invalid!(
            "input {index} is {}, not f32[{length}]",
            flow.ty(input)
        ));
    }
    Ok(input)
}
