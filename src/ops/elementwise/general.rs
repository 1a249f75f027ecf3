//! Comparisons, logic, powers and integer arithmetic, for many element types.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use smallvec::smallvec;

use super::{
    Arithmetic, Function, add, divide, multiply, scaled, select, shifted, unary, where_true,
};
use crate::ops::Accepts::Int;
use crate::ops::cast::{WIDE_BLOCK, Wide, cast, is_integer, scalar};
use crate::ops::reduce::{sum_products_to, sum_to};
use crate::ops::registry::{define, one};
use crate::ops::sweep::spread;
use crate::ops::walk::Stretch;
use crate::ops::{Backward, Definition, Flow, Gradients, Io, Op, Result, Site, Value, Values};
use crate::ops::{Source, check, invalid, unsupported};
use crate::tensor::ElementType::{self, Bool, F32};

pub(super) const DEFINITIONS: &[Definition] = &[
    define("Equal", 2, &[], |f, s| pair(f, s, Rule::Equal)),
    define("Less", 2, &[], |f, s| pair(f, s, Rule::Less)),
    define("LessOrEqual", 2, &[], |f, s| pair(f, s, Rule::LessOrEqual)),
    define("Greater", 2, &[], |f, s| pair(f, s, Rule::Greater)),
    define("GreaterOrEqual", 2, &[], |f, s| {
        pair(f, s, Rule::GreaterOrEqual)
    }),
    define("And", 2, &[], |f, s| pair(f, s, Rule::And)),
    define("Or", 2, &[], |f, s| pair(f, s, Rule::Or)),
    define("Xor", 2, &[], |f, s| pair(f, s, Rule::Xor)),
    define("Not", 1, &[], |f, s| one(not(f, s.input(0)?))),
    define("Max", usize::MAX, &[], |f, s| several(f, s, Rule::Max)),
    define("Min", usize::MAX, &[], |f, s| several(f, s, Rule::Min)),
    define("Pow", 2, &[], |f, s| {
        one(power(f, s.input(0)?, s.input(1)?))
    }),
    define("Mod", 2, &[Int("fmod", &[0, 1])], |flow, site| {
        let truncates = check::flag(site, "fmod", false)?;
        pair(
            flow,
            site,
            if truncates {
                Rule::Remainder
            } else {
                Rule::Modulo
            },
        )
    }),
    define("IsNaN", 1, &[], |flow, site| {
        let is_number = combine(flow, Rule::Equal, site.input(0)?, site.input(0)?)?;
        one(not(flow, is_number))
    }),
    define(
        "IsInf",
        1,
        &[
            Int("detect_negative", &[0, 1]),
            Int("detect_positive", &[0, 1]),
        ],
        |flow, site| {
            let x = site.input(0)?;
            if !flow.element(x).is_float() {
                return Err(invalid!("its input has type {}", flow.element(x)));
            }
            let mut is = |name, infinity| {
                let wanted = check::flag(site, name, true)?;
                let target = scalar(
                    flow,
                    flow.element(x),
                    if wanted { infinity } else { f64::NAN },
                )?;
                combine(flow, Rule::Equal, x, target)
            };
            let low = is("detect_negative", f64::NEG_INFINITY)?;
            let high = is("detect_positive", f64::INFINITY)?;
            one(combine(flow, Rule::Or, low, high))
        },
    ),
];

fn pair(flow: &mut Flow, site: &Site<'_>, rule: Rule) -> Result<Values> {
    one(combine(flow, rule, site.input(0)?, site.input(1)?))
}

fn several(flow: &mut Flow, site: &Site<'_>, rule: Rule) -> Result<Values> {
    let inputs = check::all_inputs(site)?;
    let mut rest = inputs[1..].iter();
    one(rest.try_fold(inputs[0], |best, &next| combine(flow, rule, best, next)))
}

fn not(flow: &mut Flow, x: Value) -> Result<Value> {
    let truth = scalar(flow, Bool, 1.0)?;
    combine(flow, Rule::Xor, x, truth)
}

fn power(flow: &mut Flow, base: Value, exponent: Value) -> Result<Value> {
    if flow.element(base) != F32 {
        return combine(flow, Rule::Pow, base, exponent);
    }
    let exponent = cast(flow, exponent, F32)?;
    let stored = matches!(
        flow.source(exponent),
        Source::Constant(_) | Source::Weight(..)
    );
    let keeps_shape = flow.dims(exponent).len() <= flow.dims(base).len();
    if keeps_shape && flow.ty(exponent).elements() == 1 && stored {
        // A stored exponent is a setting: training it would take logarithms of negative bases.
        let exponent = flow.floats(exponent, "exponent")?[0];
        return unary(flow, Function::Power(exponent), base);
    }
    combine(flow, Rule::Pow, base, exponent)
}

/// `rule` applied to each pair of elements.
pub(crate) fn combine(flow: &mut Flow, rule: Rule, a: Value, b: Value) -> Result<Value> {
    let types = [flow.element(a), flow.element(b)];
    if rule != Rule::Pow {
        check::same_type(flow, a, b)?;
    }
    let is_number = |element| element == F32 || is_integer(element);
    let (accepts, output): (&dyn Fn(ElementType) -> bool, _) = match rule {
        Rule::And | Rule::Or | Rule::Xor => (&|element| element == Bool, Bool),
        Rule::Equal | Rule::Less | Rule::LessOrEqual | Rule::Greater | Rule::GreaterOrEqual => {
            (&|e| e == Bool || e.is_float() || is_integer(e), Bool)
        }
        Rule::Integer(_) => (&is_integer, types[0]),
        _ => (&is_number, types[0]),
    };
    if let Some(element) = types.into_iter().find(|&element| !accepts(element)) {
        return Err(unsupported!("{} of {element}", rule.name()));
    }
    let stretch = Stretch::new([flow.dims(a), flow.dims(b)], &[])?;
    let dims = stretch.dims.clone();
    let op = General {
        rule,
        types,
        output,
        stretch,
    };
    flow.add(op, &[a, b], output, &dims)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Rule {
    Integer(Arithmetic),
    Equal,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    And,
    Or,
    Xor,
    Max,
    Min,
    Pow,
    /// With the sign of the dividend.
    Remainder,
    /// With the sign of the divisor.
    Modulo,
}

fn update<W: Copy>(a: &mut [W], b: &[W], f: impl Fn(W, W) -> W) {
    for (a, &b) in a.iter_mut().zip(b) {
        *a = f(*a, b);
    }
}

impl Rule {
    fn name(self) -> &'static str {
        match self {
            Self::Integer(kind) => kind.name(),
            Self::Equal => "Equal",
            Self::Less => "Less",
            Self::LessOrEqual => "LessOrEqual",
            Self::Greater => "Greater",
            Self::GreaterOrEqual => "GreaterOrEqual",
            Self::And => "And",
            Self::Or => "Or",
            Self::Xor => "Xor",
            Self::Max => "Max",
            Self::Min => "Min",
            Self::Pow => "Pow",
            Self::Remainder | Self::Modulo => "Mod",
        }
    }

    /// Applies a rule that needs only an order. NaN wins both `Max` and `Min`.
    fn compare<W: Wide + From<bool>>(self, a: &mut [W], b: &[W]) {
        let is_nan = |x: W| x.partial_cmp(&x).is_none();
        match self {
            Self::Equal => update(a, b, |a, b| (a == b).into()),
            Self::Xor => update(a, b, |a, b| (a != b).into()),
            Self::Less => update(a, b, |a, b| (a < b).into()),
            Self::LessOrEqual => update(a, b, |a, b| (a <= b).into()),
            Self::Greater => update(a, b, |a, b| (a > b).into()),
            Self::GreaterOrEqual => update(a, b, |a, b| (a >= b).into()),
            Self::Max | Self::Or => update(a, b, |a, b| if a > b || is_nan(a) { a } else { b }),
            _ => update(a, b, |a, b| if a < b || is_nan(a) { a } else { b }),
        }
    }

    /// False on a division by zero.
    fn on_integers(self, a: &mut [i64], b: &[i64]) -> bool {
        match self {
            Self::Integer(Arithmetic::Add) => update(a, b, i64::wrapping_add),
            Self::Integer(Arithmetic::Sub) => update(a, b, i64::wrapping_sub),
            Self::Integer(Arithmetic::Mul) => update(a, b, i64::wrapping_mul),
            Self::Integer(_) | Self::Remainder | Self::Modulo if b.contains(&0) => return false,
            Self::Integer(Arithmetic::Div) => update(a, b, i64::wrapping_div),
            Self::Remainder => update(a, b, i64::wrapping_rem),
            Self::Modulo => update(a, b, |a, b| match a.wrapping_rem(b) {
                rest if rest != 0 && (rest < 0) != (b < 0) => rest + b,
                rest => rest,
            }),
            Self::Pow => update(a, b, |a, b| match u32::try_from(b) {
                Ok(b) => a.wrapping_pow(b),
                Err(_) => (a as f64).powf(b as f64) as i64,
            }),
            _ => self.compare(a, b),
        }
        true
    }

    fn on_floats(self, a: &mut [f64], b: &[f64]) -> bool {
        match self {
            Self::Remainder => update(a, b, |a, b| a % b),
            Self::Modulo => update(a, b, |a, b| match a % b {
                rest if rest != 0.0 && (rest < 0.0) != (b < 0.0) => rest + b,
                rest => rest.copysign(b),
            }),
            Self::Pow => update(a, b, f64::powf),
            _ => self.compare(a, b),
        }
        true
    }
}

#[derive(Debug)]
struct General {
    rule: Rule,
    types: [ElementType; 2],
    output: ElementType,
    stretch: Stretch<2>,
}

impl General {
    fn compute<W: Wide>(
        &self,
        io: &mut Io<'_, '_>,
        apply: fn(Rule, &mut [W], &[W]) -> bool,
    ) -> Result<()> {
        let (inputs, walk) = (io.inputs, &self.stretch.walk);
        let (width, failed) = (self.output.bits() as usize / 8, AtomicBool::new(false));
        spread(io.output::<u8>(0)?, WIDE_BLOCK * width, &|start, output| {
            let mut blocks = [[W::default(); WIDE_BLOCK]; 2];
            for (index, output) in output.chunks_mut(WIDE_BLOCK * width).enumerate() {
                let count = output.len() / width;
                walk.runs(start / width + index * WIDE_BLOCK, count, |run, offsets| {
                    for (side, block) in blocks.iter_mut().enumerate() {
                        let (element, first) = (self.types[side], offsets[side] as usize);
                        match walk.steps()[side] {
                            0 => block[run.clone()].fill(W::at(element, inputs[side], first)),
                            _ => W::read(element, inputs[side], first, &mut block[run.clone()]),
                        }
                    }
                });
                let [a, b] = &mut blocks;
                if !apply(self.rule, &mut a[..count], &b[..count]) {
                    failed.store(true, Relaxed);
                }
                W::write(self.output, output, 0, &a[..count]);
            }
        });
        if failed.into_inner() {
            return Err(invalid!("an integer is divided by zero"));
        }
        Ok(())
    }

    /// The derivative of the output by input `input`.
    fn slope(&self, flow: &mut Flow, at: &Backward<'_>, input: usize) -> Result<Value> {
        let (a, b, y) = (at.inputs[0], at.inputs[1], at.outputs[0]);
        // As in PyTorch, a power's slope is zero where the formula would give zero times infinity.
        let unless_zero = |flow: &mut Flow, test, slope| {
            let zero = scalar(flow, F32, 0.0)?;
            let is_zero = combine(flow, Rule::Equal, test, zero)?;
            select(flow, is_zero, zero, slope)
        };
        match (self.rule, input) {
            (Rule::Pow, 0) => {
                let lowered = shifted(flow, b, -1.0)?;
                let power = combine(flow, Rule::Pow, a, lowered)?;
                let slope = multiply(flow, power, b)?;
                unless_zero(flow, b, slope)
            }
            (Rule::Pow, _) => {
                let logarithm = unary(flow, Function::Log, a)?;
                let slope = multiply(flow, y, logarithm)?;
                unless_zero(flow, a, slope)
            }
            (_, 0) => scalar(flow, F32, 1.0),
            _ => {
                let minus_a = unary(flow, Function::Neg, a)?;
                let taken = add(flow, y, minus_a)?;
                let times = divide(flow, taken, b)?;
                unary(flow, Function::Round, times)
            }
        }
    }

    /// The seed where input `input` is the extreme one, and half of it at a tie.
    fn share(&self, flow: &mut Flow, at: &Backward<'_>, input: usize) -> Result<Value> {
        let (own, other, seed) = (at.inputs[input], at.inputs[1 - input], at.seed()?);
        let beats = if self.rule == Rule::Max {
            Rule::Greater
        } else {
            Rule::Less
        };
        let (wins, ties) = (
            combine(flow, beats, own, other)?,
            combine(flow, Rule::Equal, own, other)?,
        );
        flow.keep_for_backward(wins);
        flow.keep_for_backward(ties);
        let (whole, half) = (where_true(flow, wins, seed)?, scaled(flow, seed, 0.5)?);
        select(flow, ties, half, whole)
    }
}

impl Op for General {
    fn name(&self) -> &str {
        self.rule.name()
    }

    fn run(&self, io: &mut Io<'_, '_>) -> Result<()> {
        if self.types.iter().any(|element| element.is_float()) {
            self.compute(io, Rule::on_floats)
        } else {
            self.compute(io, Rule::on_integers)
        }
    }

    fn carried_axis(&self, input: usize, axis: usize) -> Option<usize> {
        self.stretch.carried_axis(input, axis)
    }

    fn gradient(&self, flow: &mut Flow, at: &Backward<'_>) -> Result<Gradients> {
        let mut gradients: Gradients = smallvec![None, None];
        for input in (0..2).filter(|&input| at.wanted[input] && self.output == F32) {
            let dims = flow.dims(at.inputs[input]);
            gradients[input] = Some(if matches!(self.rule, Rule::Max | Rule::Min) {
                let share = self.share(flow, at, input)?;
                sum_to(flow, share, &dims)?
            } else {
                let slope = self.slope(flow, at, input)?;
                sum_products_to(flow, at.seed()?, slope, &dims)?
            });
        }
        Ok(gradients)
    }
}
