//! Moving values between planes and the rows of their patch matrix, a vector of outputs at a time.
//!
//! The patch matrix has a row for each channel and tap, and a column for each output position.
//!
//! The masked loads here rest on one fact. [`Positions::piece`] keeps lane `i` only if its column
//! `x + (i - lane) * stride` is in `0..width`, so on a row `y` that [`Positions::has_row`] accepts,
//! its place `origin + i * stride` is `y * width` plus that column, which is inside the plane.
//! `origin` itself may be outside, so it is reached by wrapping arithmetic and never read unmasked.

use std::ops::Range;

use super::panels::Panels;
use super::window::Window;
use crate::kernels::threads::steps;
use crate::kernels::vector::{Isa, MAX_LANES, Simd, dispatch};

/// Consecutive lanes whose outputs share a row.
#[derive(Clone, Copy, Default)]
struct Run {
    lane: usize,
    len: usize,
    /// The input position under the first lane's first tap.
    y: isize,
    x: isize,
}

/// Lanes that a tap reads with one load: lane `i` is at `origin + i * stride` in the plane.
#[derive(Clone, Copy, Default)]
struct Piece {
    origin: isize,
    lanes: u32,
}

/// The outputs of one vector.
struct Positions<'a> {
    window: &'a Window,
    runs: [Run; MAX_LANES],
    count: usize,
}

impl<'a> Positions<'a> {
    #[inline(always)]
    fn new(window: &'a Window, outputs: Range<usize>) -> Self {
        let width = window.output[1];
        let (mut y, mut x) = (outputs.start / width, outputs.start % width);
        let (mut runs, mut count, mut lane) = ([Run::default(); MAX_LANES], 0, 0);
        while lane < outputs.len() {
            let len = (width - x).min(outputs.len() - lane);
            let corner =
                |axis: usize, at| (at * window.stride[axis]) as isize - window.pad[axis] as isize;
            runs[count] = Run {
                lane,
                len,
                y: corner(0, y),
                x: corner(1, x),
            };
            (count, lane, y, x) = (count + 1, lane + len, y + 1, 0);
        }
        Self {
            window,
            runs,
            count,
        }
    }

    /// Calls `visit` with each tap's number and pieces, whose lanes all lie inside the plane.
    #[inline(always)]
    fn for_each_tap(&self, mut visit: impl FnMut(usize, &[Piece])) {
        let kernel = self.window.kernel;
        let mut pieces = [Piece::default(); MAX_LANES];
        for tap_y in 0..kernel[0] {
            for tap_x in 0..kernel[1] {
                let mut count = 0;
                for run in &self.runs[..self.count] {
                    let piece = self.piece(run, tap_y, tap_x);
                    if !self.has_row(run, tap_y) || piece.lanes == 0 {
                        continue;
                    }
                    if count > 0 && pieces[count - 1].origin == piece.origin {
                        pieces[count - 1].lanes |= piece.lanes;
                    } else {
                        pieces[count] = piece;
                        count += 1;
                    }
                }
                visit(tap_y * kernel[1] + tap_x, &pieces[..count]);
            }
        }
    }

    /// Whether a row of taps lies inside the plane.
    #[inline(always)]
    fn has_row(&self, run: &Run, tap_y: usize) -> bool {
        (tap_y * self.window.dilation[0]).wrapping_add_signed(run.y) < self.window.input[0]
    }

    /// The lanes of a run that a tap finds between the sides of the plane.
    #[inline(always)]
    fn piece(&self, run: &Run, tap_y: usize, tap_x: usize) -> Piece {
        let (width, stride) = (self.window.input[1] as isize, self.window.stride[1]);
        let lanes_within = |distance: isize| {
            let count = match (distance.max(0) as usize, stride) {
                (distance, 1) => distance,
                (distance, 2) => distance.div_ceil(2),
                (distance, _) => distance.div_ceil(stride),
            };
            (1u32 << count.min(run.len)) - 1
        };
        let y = run.y + (tap_y * self.window.dilation[0]) as isize;
        let x = run.x + (tap_x * self.window.dilation[1]) as isize;
        Piece {
            origin: y * width + x - (run.lane * stride) as isize,
            lanes: (lanes_within(width - x) & !lanes_within(-x)) << run.lane,
        }
    }
}

impl Piece {
    /// Each lane with its place in the plane.
    fn places(self, stride: usize) -> impl Iterator<Item = (usize, usize)> {
        let lanes = (0..MAX_LANES).filter(move |lane| self.lanes >> lane & 1 == 1);
        lanes.map(move |lane| (lane, (self.origin + (lane * stride) as isize) as usize))
    }

    /// Lane `2 * i` of two vectors for each lane `i`.
    #[inline(always)]
    fn doubled<S: Simd>(self, simd: S) -> [S::Mask; 2] {
        let bits = (self.lanes | self.lanes << 8) & 0x00ff_00ff;
        let bits = (bits | bits << 4) & 0x0f0f_0f0f;
        let bits = (bits | bits << 2) & 0x3333_3333;
        let bits = (bits | bits << 1) & 0x5555_5555;
        [simd.mask(bits), simd.mask(bits >> S::LANES)]
    }
}

/// Every other float of two masked vectors.
///
/// # Safety
/// The floats at the masks' lanes must be readable.
#[inline(always)]
unsafe fn read_alternate<S: Simd>(simd: S, from: *const f32, masks: [S::Mask; 2]) -> S::Vector {
    // SAFETY: the caller vouches for these lanes.
    let (low, high) = unsafe {
        (
            simd.read_masked(from, masks[0]),
            simd.read_masked(from.wrapping_add(S::LANES), masks[1]),
        )
    };
    simd.unzip(low, high)[0]
}

/// Fills `panels` with the patch matrix of the first planes in `planes`, from column `first` on.
pub(crate) fn gather(window: &Window, planes: &[f32], first: usize, panels: &mut Panels<'_>) {
    let (channels, columns) = (panels.depth / window.taps(), first..first + panels.columns);
    dispatch!(panels.isa, simd => gather_strips(simd, window, planes, channels, columns, panels));
}

#[inline(always)]
fn gather_strips<S: Simd>(
    simd: S,
    window: &Window,
    planes: &[f32],
    channels: usize,
    columns: Range<usize>,
    panels: &mut Panels<'_>,
) {
    for (outputs, strip) in steps(columns, S::LANES).zip(panels.strips()) {
        gather_strip(simd, window, planes, channels, outputs, strip);
    }
}

/// Writes a vector for each row of the patch matrix, with the columns `outputs`.
#[inline(always)]
pub(crate) fn gather_strip<S: Simd>(
    simd: S,
    window: &Window,
    planes: &[f32],
    channels: usize,
    outputs: Range<usize>,
    strip: &mut [f32],
) {
    let (plane, step, stride) = (
        window.input_len(),
        window.taps() * S::LANES,
        window.stride[1],
    );
    assert!(
        outputs.len() <= S::LANES
            && !outputs.is_empty()
            && channels * plane <= planes.len()
            && channels * step <= strip.len()
    );
    let strip = strip.as_mut_ptr();
    let positions = Positions::new(window, outputs);
    let (run, [height, width]) = (&positions.runs[0], window.kernel);
    // A network's first layer has too few channels to repay working out each tap's piece. Away
    // from the top and bottom, a column of taps shares one.
    if stride == 2
        && channels < 8
        && positions.count == 1
        && positions.has_row(run, 0)
        && positions.has_row(run, height - 1)
    {
        for tap_x in 0..width {
            let piece = positions.piece(run, 0, tap_x);
            let masks = piece.doubled(simd);
            for channel in 0..channels {
                let mut from = planes
                    .as_ptr()
                    .wrapping_add(channel * plane)
                    .wrapping_offset(piece.origin);
                for tap_y in 0..height {
                    let to = channel * step + (tap_y * width + tap_x) * S::LANES;
                    // SAFETY: the first and last rows of taps are in the plane, so row `tap_y` is
                    // too, and a piece's lanes do not depend on its row. `doubled` puts lane `i`
                    // at `2 * i`, its place at this stride, in a plane that the assertion above
                    // finds in `planes`. `to` is vector `tap_y * width + tap_x < taps` of group
                    // `channel`, which that assertion finds in the strip.
                    unsafe { simd.write(strip.add(to), read_alternate(simd, from, masks)) };
                    from = from.wrapping_add(window.dilation[0] * window.input[1]);
                }
            }
        }
        return;
    }
    // SAFETY: `for_each_tap` passes only pieces on rows of the plane, and joins two only if they
    // have one origin, so every lane read is inside a plane, and the assertion above finds all
    // `channels` planes in `planes`. Each vector or lane that is written or read back lies in
    // vector `tap < taps` of group `channel < channels`, which it finds in the strip.
    positions.for_each_tap(
        #[inline(always)]
        |tap, pieces| unsafe {
            let to = strip.wrapping_add(tap * S::LANES);
            if pieces.is_empty() || stride > 2 {
                for channel in 0..channels {
                    simd.write(to.add(channel * step), simd.zero());
                }
            }
            for (index, piece) in pieces.iter().enumerate() {
                let from = planes.as_ptr().wrapping_offset(piece.origin);
                macro_rules! each_channel {
                    (|$from:ident| $value:expr) => {
                        for channel in 0..channels {
                            let ($from, to) =
                                (from.wrapping_add(channel * plane), to.add(channel * step));
                            let value = $value;
                            simd.write(
                                to,
                                if index == 0 {
                                    value
                                } else {
                                    simd.add(value, simd.read(to))
                                },
                            );
                        }
                    };
                }
                if stride == 1 {
                    let mask = simd.mask(piece.lanes);
                    each_channel!(|from| simd.read_masked(from, mask));
                } else if stride == 2 {
                    let masks = piece.doubled(simd);
                    each_channel!(|from| read_alternate(simd, from, masks));
                } else {
                    for (lane, place) in piece.places(stride) {
                        for channel in 0..channels {
                            *to.add(channel * step + lane) = planes[channel * plane + place];
                        }
                    }
                }
            }
        },
    );
}

/// Adds each element of `patches`, which are the columns `columns` of the patch matrix in rows of
/// `pitch`, to the element of `planes` that it stands for. Rows are padded to whole vectors.
pub(crate) fn scatter(
    isa: Isa,
    window: &Window,
    patches: &[f32],
    pitch: usize,
    columns: Range<usize>,
    planes: &mut [f32],
) {
    for outputs in steps(columns.clone(), isa.lanes()) {
        let patches = &patches[outputs.start - columns.start..];
        dispatch!(isa, simd => scatter_strip(simd, window, patches, pitch, outputs, planes));
    }
}

#[inline(always)]
fn scatter_strip<S: Simd>(
    simd: S,
    window: &Window,
    patches: &[f32],
    pitch: usize,
    outputs: Range<usize>,
    planes: &mut [f32],
) {
    let (plane, step, stride) = (window.input_len(), window.taps() * pitch, window.stride[1]);
    let channels = planes.len() / plane;
    Positions::new(window, outputs).for_each_tap(
        #[inline(always)]
        |tap, pieces| {
            for piece in pieces {
                let mask = simd.mask(piece.lanes);
                for channel in 0..channels {
                    let from = &patches[channel * step + tap * pitch..][..S::LANES];
                    let value = simd.select(mask, simd.load(from), simd.zero());
                    let start = (channel * plane).wrapping_add_signed(piece.origin);
                    // Whole vectors add zero outside the piece, which is quicker than a masked store.
                    match planes.get_mut(start..start.wrapping_add(stride * S::LANES)) {
                        Some(to) if stride == 1 => simd.store(to, simd.add(simd.load(to), value)),
                        Some(to) if stride == 2 => {
                            let halves = simd.zip(value, simd.zero());
                            for (to, half) in to.chunks_exact_mut(S::LANES).zip(halves) {
                                simd.store(to, simd.add(simd.load(to), half));
                            }
                        }
                        _ => piece.places(stride).for_each(|(lane, place)| {
                            planes[channel * plane + place] += from[lane]
                        }),
                    }
                }
            }
        },
    );
}
