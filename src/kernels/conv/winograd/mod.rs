//! 3×3 convolutions of stride one by Winograd's F(4×4, 3×3), with a quarter of the multiplications.
//!
//! Each of a tile's 36 points is a matrix product over channels. Weights are transformed a block
//! at a time on every run, so they are never held twice.

mod convolve;
mod tiles;
mod transform;
mod weights;

pub(super) use convolve::Convolve;
pub(super) use weights::WeightGradient;

use super::plan::Pass;
use super::shape::Shape;

use tiles::SIDE;

/// With fewer channels or tiles, transforms cost more than the products save.
const MIN_CHANNELS: usize = 24;
const MIN_TILES: usize = 8;
/// Tiles times channels that a thread transforms at once: 1.1 MiB of points.
const BLOCK: usize = 8 << 10;
/// Tiles in a block. More would push the sums out of L2.
const MAX_TILES: usize = 64;

/// The shape that this pass convolves, if the method suits it.
pub(super) fn shape_for(shape: Shape, pass: Pass) -> Option<Shape> {
    let Shape {
        batch,
        groups,
        inputs,
        outputs,
        window,
    } = shape;
    let across = window.output[1].max(window.input[1]).div_ceil(SIDE);
    let suits = (groups, window.kernel, window.stride, window.dilation) == (1, [3; 2], [1; 2], [1; 2])
        && inputs.min(outputs) >= MIN_CHANNELS
        && batch * window.output[0].div_ceil(SIDE) * across >= MIN_TILES
        // A row of tiles is never cut, so it must fit in a block or two.
        && across * inputs.max(outputs) <= 2 * BLOCK
        && across <= 2 * MAX_TILES
        && inputs.max(outputs) * MIN_TILES <= BLOCK;
    if !suits {
        return None;
    }
    Some(match pass {
        Pass::Forward | Pass::Weights => shape,
        Pass::Input => Shape {
            inputs: outputs,
            outputs: inputs,
            window: window.reversed()?,
            ..shape
        },
    })
}

/// Into how many parts to cut the batch, and each image's rows of tiles, for blocks of at most
/// `limit` tiles or else one row.
fn fewest_parts(shape: &Shape, limit: usize) -> [usize; 2] {
    let [down, across] = shape.window.output.map(|len| len.div_ceil(SIDE));
    let (images, rows) = (limit / (down * across), limit / across);
    [
        shape.batch.div_ceil(images.max(1)),
        down.div_ceil(rows.max(1)),
    ]
}
