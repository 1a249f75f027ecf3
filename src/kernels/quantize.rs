//! Between floats and the narrower forms that weights and activations are stored in.

use std::ops::Range;

use super::stored::Stored;
use super::threads::{Target, steps};
use super::vector::{Isa, MAX_LANES, dispatch};
use super::walk::Around;
use super::wide::widen_halves;
use crate::tensor::ElementType::{self, BF16, F16, F32, I8, I16, I32, QI4, QU4, U8, U16};

/// Elements that are handled together on the stack.
const CHUNK: usize = 256;
/// Adding this rounds a small float half to even, and leaves the integer in its lowest bits.
pub(super) const ROUNDER: f32 = 12_582_912.0;

/// Numbers of any stored type.
#[derive(Clone, Copy)]
pub(crate) struct Numbers<'a> {
    pub element: ElementType,
    pub bytes: &'a [u8],
}

impl Numbers<'_> {
    /// Fills `output` from element `first` on.
    #[inline(always)]
    pub(super) fn widen(self, first: usize, output: &mut [f32]) {
        #[inline(always)]
        fn each<T: bytemuck::Pod>(bytes: &[u8], output: &mut [f32], convert: impl Fn(T) -> f32) {
            for (to, &from) in output.iter_mut().zip(bytemuck::cast_slice(bytes)) {
                *to = convert(from);
            }
        }
        let bytes = &self.bytes[first * self.element.bits() as usize / 8..];
        match self.element {
            U8 => each::<u8>(bytes, output, f32::from),
            I8 => each::<i8>(bytes, output, f32::from),
            U16 => each::<u16>(bytes, output, f32::from),
            I16 => each::<i16>(bytes, output, f32::from),
            I32 => each(bytes, output, |x: i32| x as f32),
            F16 | BF16 => widen_halves(self.element, bytemuck::cast_slice(bytes), output),
            QI4 | QU4 => widen_nibbles(
                bytes,
                first % 2,
                if self.element == QI4 { 8 } else { 0 },
                output,
            ),
            _ => each(bytes, output, |x: f32| x),
        }
    }
}

/// The lower half of a byte comes first. `sign` is the bit that counts as negative, if one does.
#[inline(always)]
fn widen_nibbles(bytes: &[u8], skipped: usize, sign: i32, output: &mut [f32]) {
    let number = |nibble: u8| ((i32::from(nibble) ^ sign) - sign) as f32;
    let (head, output) = output.split_at_mut(skipped.min(output.len()));
    if let [only] = head {
        *only = number(bytes[0] >> 4);
    }
    let ((pairs, tail), bytes) = (output.as_chunks_mut::<2>(), &bytes[head.len()..]);
    for (pair, &byte) in pairs.iter_mut().zip(bytes) {
        *pair = [number(byte & 15), number(byte >> 4)];
    }
    if let [only] = tail {
        *only = number(bytes[pairs.len()] & 15);
    }
}

/// Which scale and zero point each element of a tensor has.
#[derive(Clone, Copy)]
pub(crate) struct Scaling<'a> {
    pub around: Around,
    /// Positions along the axis that share a scale; zero if the scales follow that axis alone.
    pub block: usize,
    pub scales: &'a [f32],
    /// With their length along the axis, which may be padded. `None` there is one for all.
    pub zeros: Option<(Numbers<'a>, Option<usize>)>,
}

impl Scaling<'_> {
    /// Calls `apply` with each of `values`, which start at element `first`, its scale and its zero.
    #[inline(always)]
    fn each(&self, first: usize, values: &mut [f32], apply: impl Fn(f32, f32, f32) -> f32) {
        let (Around { length, inner, .. }, block) = (self.around, self.block);
        let (mut done, mut zeros) = (0, [0.0; CHUNK]);
        while done < values.len() {
            let at = first + done;
            let (line, across) = (at / inner, at % inner);
            let (outer, along) = (line / length, line % length);
            let (run, varies) = match (block, inner) {
                _ if self.scales.len() == 1 => (usize::MAX, false),
                (0, 1) => (length - along, true),
                (_, 1) => ((block - along % block).min(length - along), false),
                _ => (inner - across, block > 0),
            };
            let index = |blocks: usize| match block {
                _ if self.scales.len() == 1 => 0,
                0 => along,
                _ => (outer * blocks + along / block) * inner + across,
            };
            let run = run
                .min(values.len() - done)
                .min(if varies { CHUNK } else { usize::MAX });
            let zeros = &mut zeros[..if varies { run } else { 1 }];
            match self.zeros {
                Some((numbers, Some(blocks))) => numbers.widen(index(blocks), zeros),
                Some((numbers, None)) => {
                    numbers.widen(0, &mut zeros[..1]);
                    let zero = zeros[0];
                    zeros.fill(zero);
                }
                None => {}
            }
            let (values, scales) = (
                &mut values[done..][..run],
                &self.scales[index(length.div_ceil(block.max(1)))..],
            );
            if varies {
                for ((x, &scale), &zero) in values.iter_mut().zip(scales).zip(&*zeros) {
                    *x = apply(*x, scale, zero);
                }
            } else {
                let (scale, zero) = (scales[0], zeros[0]);
                for x in values {
                    *x = apply(*x, scale, zero);
                }
            }
            done += run;
        }
    }
}

/// A tensor that stands for floats.
#[derive(Clone, Copy)]
pub(crate) struct Encoded<'a> {
    pub element: ElementType,
    pub data: Stored<'a>,
    pub scaling: Option<Scaling<'a>>,
}

impl Encoded<'_> {
    /// Fills `output` with the floats from element `first` on.
    pub(crate) fn decode(&self, isa: Isa, first: usize, output: &mut [f32]) {
        /// Floats of stack that narrow elements are read into.
        const ROOM: usize = 4 << 10;
        let (element, bits) = (self.element, self.element.bits() as usize);
        let widen = |bytes: &[u8], skipped: usize, first: usize, output: &mut [f32]| {
            dispatch!(isa, _simd => {
                Numbers { element, bytes }.widen(skipped, output);
                if let Some(scaling) = &self.scaling {
                    scaling.each(first, output, #[inline(always)] |x, scale, zero| (x - zero) * scale);
                }
            });
        };
        match self.data {
            _ if element == F32 => self.data.read(4 * first, bytemuck::cast_slice_mut(output)),
            Stored::Memory(bytes) => widen(bytes, first, first, output),
            Stored::Outside { .. } => {
                let (mut room, step) = ([0.0; ROOM + 1], ROOM * 32 / bits);
                for (output, first) in output.chunks_mut(step).zip((first..).step_by(step)) {
                    let bytes = first * bits / 8..((first + output.len()) * bits).div_ceil(8);
                    widen(
                        self.data.fetch(bytes, &mut room),
                        first * bits % 8 / bits,
                        first,
                        output,
                    );
                }
            }
        }
    }

    pub(crate) fn decode_all(&self, target: Target, output: &mut [f32]) {
        target.spread(output, CHUNK, 2, &|first, output| {
            for (output, first) in output
                .chunks_mut(16 * CHUNK)
                .zip((first..).step_by(16 * CHUNK))
            {
                self.decode(target.isa, first, output);
            }
        });
    }
}

/// `round(x / scale) + zero`, half to even, limited to the range of `element`.
pub(crate) fn quantize(
    target: Target,
    scaling: &Scaling<'_>,
    input: &[f32],
    element: ElementType,
    output: &mut [u8],
) {
    let bits = element.bits() as usize;
    let low = if matches!(element, I8 | I16 | QI4) {
        -(1 << (bits - 1))
    } else {
        0
    } as f32;
    let high = low + ((1 << bits) - 1) as f32;
    target.spread(output, CHUNK * bits / 8, 2, &|start, output| {
        let (first, mut rounded) = (start * 8 / bits, [0.0; CHUNK]);
        for (output, range) in output.chunks_mut(CHUNK * bits / 8).zip(steps(first..input.len(), CHUNK)) {
            dispatch!(target.isa, _simd => round(scaling, input, range, [low, high], &mut rounded, bits, output));
        }
    });
}

#[inline(always)]
fn round(
    scaling: &Scaling<'_>,
    input: &[f32],
    range: Range<usize>,
    [low, high]: [f32; 2],
    rounded: &mut [f32],
    bits: usize,
    output: &mut [u8],
) {
    let rounded = &mut rounded[..range.len()];
    rounded.copy_from_slice(&input[range.clone()]);
    scaling.each(
        range.start,
        rounded,
        #[inline(always)]
        |x, scale, zero| {
            let x = x / scale;
            let x = if x > low - zero { x } else { low - zero };
            (if x < high - zero { x } else { high - zero }) + ROUNDER + zero
        },
    );
    match bits {
        8 => {
            for (to, x) in output.iter_mut().zip(rounded) {
                *to = x.to_bits() as u8;
            }
        }
        16 => {
            for (to, x) in output.as_chunks_mut().0.iter_mut().zip(rounded) {
                *to = (x.to_bits() as u16).to_ne_bytes();
            }
        }
        _ => {
            for (to, pair) in output.iter_mut().zip(rounded.chunks(2)) {
                *to = pair
                    .iter()
                    .rfold(0, |byte, x| byte << 4 | x.to_bits() as u8 & 15);
            }
        }
    }
}

/// The scale and zero point that spread `input`, and zero, over a `u8`.
pub(crate) fn calibrate(isa: Isa, input: &[f32]) -> (f32, u8) {
    const WIDTH: usize = 4 * MAX_LANES;
    let (mut lows, mut highs) = ([0f32; WIDTH], [0f32; WIDTH]);
    let (chunks, rest) = input.as_chunks::<WIDTH>();
    let mut last = [0.0; WIDTH];
    last[..rest.len()].copy_from_slice(rest);
    dispatch!(isa, _simd => {
        let (mut low, mut high) = (last, last);
        for chunk in chunks {
            for lane in 0..WIDTH {
                low[lane] = if chunk[lane] < low[lane] { chunk[lane] } else { low[lane] };
                high[lane] = if chunk[lane] > high[lane] { chunk[lane] } else { high[lane] };
            }
        }
        (lows, highs) = (low, high);
    });
    let (low, high) = (
        lows.into_iter().fold(0.0, f32::min),
        highs.into_iter().fold(0.0, f32::max),
    );
    let scale = if high > low {
        (high - low) / 255.0
    } else {
        1.0
    };
    (scale, (-low / scale).round_ties_even() as u8)
}
