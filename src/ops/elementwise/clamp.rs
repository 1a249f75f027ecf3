//! `Relu` and `Clip`, whose backward pass needs one bit per element.

use rten_simd::ops::{BitOps, IntOps, NumOps};
use rten_simd::{Isa, SimdOp};
use smallvec::smallvec;

use super::{Rule, combine};
use crate::ops::Accepts::Any;
use crate::ops::cast::scalar;
use crate::ops::registry::{define, one};
use crate::ops::sweep::{each_row, load, map, overwrites, part, spread, vectorized};
use crate::ops::view::reshape;
use crate::ops::{Backward, Definition, Fault, Flow, Gradients, Io, Op, Result, Site, Value};
use crate::ops::{check, invalid};
use crate::tensor::ElementType::{F32, U32};

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Relu", 1, &[], |flow, site| {
        let x = site.input(0)?;
        if flow.element(x) == F32 {
            return one(clamp(flow, x, 0.0, f32::INFINITY));
        }
        let zero = scalar(flow, flow.element(x), 0.0)?;
        one(combine(flow, Rule::Max, x, zero))
    }),
    define("Clip", 3, &[Any("min"), Any("max")], |flow, site| {
        one(clip(flow, site))
    }),
];

fn clip(flow: &mut Flow, site: &Site<'_>) -> Result<Value> {
    let mut x = site.input(0)?;
    let mut bounds = [site.float("min")?, site.float("max")?];
    if bounds != [None; 2] {
        check::float(flow, site, 0)?;
        if site.inputs.len() > 1 {
            return Err(invalid!("its bounds are both attributes and inputs"));
        }
    }
    let inputs = [site.optional(1), site.optional(2)];
    let mut known = flow.element(x) == F32;
    for (bound, input) in bounds.iter_mut().zip(inputs) {
        match input
            .filter(|_| flow.element(x) == F32)
            .map(|input| flow.floats(input, "bound"))
        {
            Some(Ok(values)) => *bound = Some(check::single(&values, "bound")?),
            Some(Err(Fault::Unsupported(_))) => known = false,
            Some(Err(fault)) => return Err(fault),
            None => {}
        }
    }
    if known {
        // A missing bound is the largest finite number, which an infinity is clipped to.
        let lo = bounds[0].unwrap_or(f32::MIN);
        return clamp(flow, x, lo, bounds[1].unwrap_or(f32::MAX));
    }
    for (rule, input) in [Rule::Max, Rule::Min].into_iter().zip(inputs) {
        if let Some(bound) = input {
            let bound = reshape(flow, bound, &[])?;
            x = combine(flow, rule, x, bound)?;
        }
    }
    Ok(x)
}

fn clamp(flow: &mut Flow, x: Value, lo: f32, hi: f32) -> Result<Value> {
    // ONNX gives the upper bound everywhere if the bounds cross.
    let lo = if lo > hi { hi } else { lo };
    flow.add(Clamp { lo, hi }, &[x], F32, &flow.dims(x))
}

/// Limits each element to `lo..=hi`; NaN stays NaN.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clamp {
    pub(crate) lo: f32,
    pub(crate) hi: f32,
}

impl Op for Clamp {
    fn name(&self) -> &str {
        if (self.lo, self.hi) == (0.0, f32::INFINITY) {
            "Relu"
        } else {
            "Clip"
        }
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (input, Self { lo, hi }) = (io.input(0)?, *self);
        spread(io.output(0)?, 16, &|first, output| {
            map(output, part(input, first, output.len()), move |x| {
                let x = if x < lo { lo } else { x };
                if x > hi { hi } else { x }
            });
        });
        Ok(())
    }

    overwrites!(0);

    fn carried_axis(&self, _: usize, axis: usize) -> Option<usize> {
        Some(axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let gradient = clamp_gradient(flow, at.outputs[0], at.seed()?, self.lo, self.hi)?;
        Ok(smallvec![Some(gradient)])
    }
}

/// `seed` where the clamp's output `y` is strictly between the bounds, as for PyTorch's `relu` and
/// `hardtanh`, and zero elsewhere. Only a bit per element outlives the forward pass.
pub(crate) fn clamp_gradient(
    flow: &mut Flow,
    y: Value,
    seed: Value,
    lo: f32,
    hi: f32,
) -> Result<Value> {
    let words = flow.ty(y).elements().div_ceil(TILE) * LANES;
    let mask = flow.add(ClampMask(Clamp { lo, hi }), &[y], U32, &[words])?;
    flow.keep_for_backward(mask);
    flow.add(ApplyMask, &[seed, mask], F32, &flow.dims(seed))
}

// A mask covers a tile with `LANES` words, where bit `k` of word `l` is set if element
// `k * LANES + l` was clamped. Both kernels then work lane by lane, with no shuffles.
const LANES: usize = 16;
const TILE: usize = 32 * LANES;

#[derive(Debug)]
struct ClampMask(Clamp);

impl Op for ClampMask {
    fn name(&self) -> &str {
        "ClampMask"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (input, Clamp { lo, hi }) = (io.input::<f32>(0)?, self.0);
        each_row(io.output::<u32>(0)?, LANES, 32, &|tile, output| {
            let tile = &input[tile * TILE..input.len().min((tile + 1) * TILE)];
            vectorized(
                #[inline(always)]
                move || {
                    let clamped = |y: f32| 0u32.wrapping_sub(u32::from((y <= lo) | (y >= hi)));
                    let ((rows, rest), mut words) = (tile.as_chunks::<LANES>(), [0; LANES]);
                    let mut bit = 1u32;
                    for row in rows {
                        for lane in 0..LANES {
                            words[lane] |= clamped(row[lane]) & bit;
                        }
                        bit <<= 1;
                    }
                    output.copy_from_slice(&words);
                    for (word, &y) in output.iter_mut().zip(rest) {
                        *word |= clamped(y) & bit;
                    }
                },
            );
        });
        Ok(())
    }
}

#[derive(Debug)]
struct ApplyMask;

impl Op for ApplyMask {
    fn name(&self) -> &str {
        "ClampGradient"
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        let (seed, masks) = (io.input(0)?, io.input(1)?);
        each_row(io.output(0)?, TILE, 1, &|tile, output| {
            load(output, seed, tile * TILE);
            let words = part(masks, tile * LANES, LANES);
            MaskTile { words, output }.dispatch();
        });
        Ok(())
    }

    overwrites!(0);
}

/// Clears the clamped elements of one tile, as bits. Left to itself, the compiler would branch on
/// each element.
struct MaskTile<'a> {
    words: &'a [i32],
    output: &'a mut [i32],
}

impl SimdOp for MaskTile<'_> {
    type Output = ();

    #[inline(always)]
    fn eval<I: Isa>(self, isa: I) {
        let (ops, (rows, rest)) = (isa.i32(), self.output.as_chunks_mut::<LANES>());
        for lane in (0..LANES).step_by(ops.len()) {
            let mut words = ops.load(&self.words[lane..]);
            for row in &mut *rows {
                let clamped = ops.sub(ops.zero(), ops.and(words, ops.one()));
                ops.store(
                    ops.and(ops.load(&row[lane..]), ops.not(clamped)),
                    &mut row[lane..],
                );
                words = ops.shift_right::<1>(words);
            }
        }
        for (gradient, word) in rest.iter_mut().zip(self.words) {
            *gradient &= (word >> rows.len() & 1) - 1;
        }
    }
}
