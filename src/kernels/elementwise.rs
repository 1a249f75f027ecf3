//! Combining tensors element by element, with NumPy's broadcasting.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use super::Checked;
use super::sweep::Input::{self, Apart, InOutput};
use super::sweep::by_width;
use super::threads::Target;
use super::walk::Walk;
use super::wide::{WIDE_BLOCK, Wide};
use crate::formula::{Arithmetic, Rule};
use crate::tensor::ElementType;

pub(crate) fn arithmetic(
    target: Target,
    kind: Arithmetic,
    walk: &Walk<2>,
    operands: [Input<'_, f32>; 2],
    output: &mut [f32],
) {
    match kind {
        Arithmetic::Add => on_floats(target, walk, operands, output, |a, b| a + b),
        Arithmetic::Sub => on_floats(target, walk, operands, output, |a, b| a - b),
        Arithmetic::Mul => on_floats(target, walk, operands, output, |a, b| a * b),
        Arithmetic::Div => on_floats(target, walk, operands, output, |a, b| a / b),
    }
}

fn on_floats(
    target: Target,
    walk: &Walk<2>,
    [a, b]: [Input<'_, f32>; 2],
    output: &mut [f32],
    f: impl Fn(f32, f32) -> f32 + Sync,
) {
    let (isa, f) = (target.isa, &f);
    target.spread(output, 16, 1, &|first, output| {
        walk.runs(first, output.len(), |run, [i, j]| {
            let (i, j, n, y) = (i as usize, j as usize, run.len(), &mut output[run]);
            match (walk.steps(), a, b) {
                ([0, _], Apart(a), _) => {
                    let a = a[i];
                    isa.map(y, b.part(j, n), move |b| f(a, b));
                }
                ([_, 0], _, Apart(b)) => {
                    let b = b[j];
                    isa.map(y, a.part(i, n), move |a| f(a, b));
                }
                (_, _, Apart(b)) => isa.zip(y, a.part(i, n), &b[j..][..n], f),
                (_, Apart(a), InOutput) => isa.zip(y, InOutput, &a[i..][..n], |b, a| f(a, b)),
                (_, InOutput, InOutput) => y.iter_mut().for_each(|y| *y = f(*y, *y)),
            }
        });
    });
}

/// `types` are the operands' and then the output's.
pub(crate) fn combine(
    target: Target,
    rule: Rule,
    walk: &Walk<2>,
    types: [ElementType; 3],
    operands: [&[u8]; 2],
    output: &mut [u8],
) -> Checked {
    if types.iter().any(|element| element.is_float()) {
        by_blocks(target, walk, types, operands, output, &|a, b| {
            apply_to_floats(rule, a, b)
        })
    } else {
        by_blocks(target, walk, types, operands, output, &|a, b| {
            apply_to_integers(rule, a, b)
        })
    }
}

/// Replaces a block of first operands with the results, or gives false on a division by zero.
type Apply<'a, W> = &'a (dyn Fn(&mut [W], &[W]) -> bool + Sync);

fn by_blocks<W: Wide>(
    target: Target,
    walk: &Walk<2>,
    types: [ElementType; 3],
    operands: [&[u8]; 2],
    output: &mut [u8],
    apply: Apply<'_, W>,
) -> Checked {
    let (width, failed) = (types[2].bits() as usize / 8, AtomicBool::new(false));
    target.spread(output, WIDE_BLOCK * width, 2, &|start, output| {
        let mut blocks = [[W::default(); WIDE_BLOCK]; 2];
        for (index, output) in output.chunks_mut(WIDE_BLOCK * width).enumerate() {
            let count = output.len() / width;
            walk.runs(start / width + index * WIDE_BLOCK, count, |run, offsets| {
                for (side, block) in blocks.iter_mut().enumerate() {
                    let (element, first) = (types[side], offsets[side] as usize);
                    match walk.steps()[side] {
                        0 => block[run.clone()].fill(W::at(element, operands[side], first)),
                        _ => W::read(element, operands[side], first, &mut block[run.clone()]),
                    }
                }
            });
            let [a, b] = &mut blocks;
            if !apply(&mut a[..count], &b[..count]) {
                failed.store(true, Relaxed);
            }
            W::write(types[2], output, 0, &a[..count]);
        }
    });
    match failed.into_inner() {
        true => Err("an integer is divided by zero".into()),
        false => Ok(()),
    }
}

fn update<W: Copy>(a: &mut [W], b: &[W], f: impl Fn(W, W) -> W) {
    for (a, &b) in a.iter_mut().zip(b) {
        *a = f(*a, b);
    }
}

/// Applies a rule that needs only an order. NaN wins both `Max` and `Min`.
fn compare<W: Wide + From<bool>>(rule: Rule, a: &mut [W], b: &[W]) {
    let is_nan = |x: W| x.partial_cmp(&x).is_none();
    match rule {
        Rule::Equal => update(a, b, |a, b| (a == b).into()),
        Rule::Xor => update(a, b, |a, b| (a != b).into()),
        Rule::Less => update(a, b, |a, b| (a < b).into()),
        Rule::LessOrEqual => update(a, b, |a, b| (a <= b).into()),
        Rule::Greater => update(a, b, |a, b| (a > b).into()),
        Rule::GreaterOrEqual => update(a, b, |a, b| (a >= b).into()),
        Rule::Max | Rule::Or => update(a, b, |a, b| if a > b || is_nan(a) { a } else { b }),
        _ => update(a, b, |a, b| if a < b || is_nan(a) { a } else { b }),
    }
}

fn apply_to_integers(rule: Rule, a: &mut [i64], b: &[i64]) -> bool {
    match rule {
        Rule::Integer(Arithmetic::Add) => update(a, b, i64::wrapping_add),
        Rule::Integer(Arithmetic::Sub) => update(a, b, i64::wrapping_sub),
        Rule::Integer(Arithmetic::Mul) => update(a, b, i64::wrapping_mul),
        Rule::Integer(_) | Rule::Remainder | Rule::Modulo if b.contains(&0) => return false,
        Rule::Integer(Arithmetic::Div) => update(a, b, i64::wrapping_div),
        Rule::Remainder => update(a, b, i64::wrapping_rem),
        Rule::Modulo => update(a, b, |a, b| match a.wrapping_rem(b) {
            rest if rest != 0 && (rest < 0) != (b < 0) => rest + b,
            rest => rest,
        }),
        Rule::Pow => update(a, b, |a, b| match u32::try_from(b) {
            Ok(b) => a.wrapping_pow(b),
            Err(_) => (a as f64).powf(b as f64) as i64,
        }),
        _ => compare(rule, a, b),
    }
    true
}

fn apply_to_floats(rule: Rule, a: &mut [f64], b: &[f64]) -> bool {
    match rule {
        Rule::Remainder => update(a, b, |a, b| a % b),
        Rule::Modulo => update(a, b, |a, b| match a % b {
            rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
            rest => rest.copysign(b),
        }),
        Rule::Pow => update(a, b, f64::powf),
        _ => compare(rule, a, b),
    }
    true
}

/// Takes each element of `width` bytes from the first side where the condition holds, and else
/// from the second.
pub(crate) fn select(
    target: Target,
    width: usize,
    walk: &Walk<3>,
    conditions: &[u8],
    sides: [Input<'_, u8>; 2],
    output: &mut [u8],
) {
    by_width!(
        width,
        select_elements(target, walk, conditions, sides, output)
    );
}

fn select_elements<const W: usize>(
    target: Target,
    walk: &Walk<3>,
    conditions: &[u8],
    sides: [Input<'_, u8>; 2],
    output: &mut [u8],
) {
    let steps = walk.steps().map(|step| step as usize);
    let side = |side: usize, at: usize, held: [u8; W]| match sides[side] {
        Apart(bytes) => bytes.as_chunks().0[at],
        InOutput => held,
    };
    target.spread(output.as_chunks_mut::<W>().0, 16, 2, &|first, output| {
        walk.runs(first, output.len(), |run, offsets| {
            let [at, yes, no] = offsets.map(|offset| offset as usize);
            for (index, y) in output[run].iter_mut().enumerate() {
                let (yes, no) = (
                    side(0, yes + index * steps[1], *y),
                    side(1, no + index * steps[2], *y),
                );
                let chosen = conditions[at + index * steps[0]] != 0;
                *y = std::hint::select_unpredictable(chosen, yes, no);
            }
        });
    });
}
