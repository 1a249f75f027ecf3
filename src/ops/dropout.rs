//! Dropout. Its choices are a function of the node, the round and the position, so the backward
//! pass and any recomputation repeat them, and no mask is stored.

use smallvec::smallvec;

use super::Accepts::Any;
use super::cast::{cast, scalar};
use super::movement::broadcast;
use super::registry::define;
use super::sweep::{BLOCK, each_row, load, overwrites, vectorized};
use super::{Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Values, check, invalid};
use crate::tensor::ElementType::{Bool, F32};

pub(super) const DEFINITIONS: &[Definition] =
    &[define("Dropout", 3, &[Any("ratio"), Any("seed")], lower)];

fn lower(flow: &mut Flow, site: &Site<'_>) -> Result<Values> {
    let x = site.input(0)?;
    let dims = flow.dims(x);
    let ratio = match site.optional(2) {
        Some(mode) if check::single(&flow.integers(mode, "training mode")?, "mode")? != 0 => {
            match site.optional(1) {
                Some(ratio) => check::single(&flow.floats(ratio, "ratio")?, "ratio")?,
                None => site.float("ratio")?.unwrap_or(0.5),
            }
        }
        _ => 0.0,
    };
    if !(0.0..1.0).contains(&ratio) {
        return Err(invalid!("its ratio {ratio} is not at least 0 and below 1"));
    }
    let op = Dropout {
        key: mix(site.int("seed")?.unwrap_or(0) as u64, flow.origin as u64),
        threshold: (f64::from(ratio) * 2f64.powi(32)) as u32,
        scale: 1.0 / (1.0 - ratio),
    };
    let mut outputs: Values = smallvec![x];
    if site.output_count > 1 {
        let one = scalar(flow, F32, 1.0)?;
        outputs.push(broadcast(flow, one, &dims)?);
    }
    if ratio > 0.0 {
        check::float(flow, site, 0)?;
        for output in &mut outputs {
            *output = flow.add(op, &[*output], F32, &dims)?;
        }
    }
    if let Some(mask) = outputs.get_mut(1) {
        *mask = cast(
            flow,
            *mask,
            if site.opset < 10 {
                flow.element(x)
            } else {
                Bool
            },
        )?;
    }
    Ok(outputs)
}

/// A new key from `key` and `counter`, by SplitMix64's finaliser.
fn mix(key: u64, counter: u64) -> u64 {
    let z = key.wrapping_add(counter.wrapping_add(1).wrapping_mul(0x9e37_79b9_7f4a_7c15));
    let z = (z ^ (z >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let z = (z ^ (z >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    z ^ (z >> 31)
}

/// MurmurHash3's finaliser, which vector instructions can compute, with a key for each half.
#[inline(always)]
fn draw(key: u64, counter: u32) -> u32 {
    let z = counter.wrapping_mul(0x9e37_79b9).wrapping_add(key as u32);
    let z = (z ^ (z >> 16)).wrapping_mul(0x85eb_ca6b) ^ (key >> 32) as u32;
    let z = (z ^ (z >> 13)).wrapping_mul(0xc2b2_ae35);
    z ^ (z >> 16)
}

#[derive(Clone, Copy, Debug)]
struct Dropout {
    key: u64,
    /// An element is dropped if its draw is below this.
    threshold: u32,
    scale: f32,
}

impl Op for Dropout {
    fn name(&self) -> &str {
        "Dropout"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (
            input,
            Self {
                threshold, scale, ..
            },
        ) = (io.input::<f32>(0)?, *self);
        let key = mix(mix(self.key, io.round.step), io.round.part as u64);
        each_row(io.output(0)?, BLOCK, 2, &|block, output| {
            load(output, input, block * BLOCK);
            let key = mix(key, block as u64);
            vectorized(
                #[inline(always)]
                move || {
                    for (at, x) in output.iter_mut().enumerate() {
                        *x *= if draw(key, at as u32) < threshold {
                            0.0
                        } else {
                            scale
                        };
                    }
                },
            );
        });
        Ok(())
    }

    overwrites!(0);

    fn varies_by_round(&self) -> bool {
        true
    }

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        Some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let seed = at.seed()?;
        Ok(smallvec![Some(flow.add(
            *self,
            &[seed],
            F32,
            &flow.dims(seed)
        )?)])
    }
}
