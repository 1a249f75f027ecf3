//! Shape arithmetic: small tensors whose elements are sizes, folded as expressions.

use super::fold::integers_of;
use super::{Builder, MAX_MENTIONS};
use crate::formula::{Arithmetic, Fold, Function, Rule};
use crate::graph::{Constant, TensorType};
use crate::ir::{Op, Result, Size, Type, Value, product};
use crate::tensor::ElementType::{Bool, F32, I32, I64};

/// Longer tensors are data, not shapes.
const MAX_ELEMENTS: usize = 64;

impl Builder {
    /// A tensor of `i64` with these elements.
    pub(crate) fn of_sizes(&mut self, dims: &[Size], sizes: &[Size]) -> Result<Value> {
        self.add(Op::Sizes(sizes.into()), &[], I64, dims)
    }

    /// An integer [parameter](Self::parameter) that may follow the inputs' sizes.
    pub(crate) fn sizes(&mut self, value: Value, what: &str) -> Result<Vec<Size>> {
        match self.producer(value).map(|step| &step.op) {
            Some(Op::Sizes(sizes)) if !self.element(value).is_float() => Ok(sizes.to_vec()),
            _ => Ok(self
                .integers(value, what)?
                .into_iter()
                .map(Size::from)
                .collect()),
        }
    }

    /// The elements of a small tensor, if they are sizes or whole numbers.
    pub(crate) fn known_sizes(&self, value: Value) -> Option<Vec<Size>> {
        if let Some(Op::Sizes(sizes)) = self.producer(value).map(|step| &step.op) {
            return Some(sizes.to_vec());
        }
        self.ty(value)
            .elements()
            .fixed()
            .filter(|&count| count <= MAX_ELEMENTS as i64)?;
        let constant = self.known(value).ok()??;
        if let Some(integers) = integers_of(&constant) {
            return Some(integers.into_iter().map(Size::from).collect());
        }
        let whole = |x: f32| (x.fract() == 0.0 && x.abs() < 1e7).then(|| Size::from(x as i64));
        constant.to_vec().ok()?.into_iter().map(whole).collect()
    }

    pub(super) fn try_fold_sizes(
        &mut self,
        op: &Op,
        inputs: &[Value],
        ty: &Type,
    ) -> Result<Option<Value>> {
        let varies = |&input: &Value| {
            matches!(
                self.producer(input).map(|step| &step.op),
                Some(Op::Sizes(_))
            )
        };
        if !inputs.iter().any(varies)
            || !ty.is_fixed()
            || ty.elements().length(&[]) > MAX_ELEMENTS
            || !matches!(ty.element, I64 | I32 | F32 | Bool)
            || op.sizes().iter().any(|size| size.fixed().is_none())
        {
            return Ok(None);
        }
        let operands = inputs.iter().map(|&input| self.known_sizes(input));
        let sizes = operands
            .collect::<Option<Vec<_>>>()
            .and_then(|operands| self.apply(op, inputs, operands, ty));
        match sizes.filter(|sizes| {
            sizes
                .iter()
                .all(|size| size.symbols().len() <= MAX_MENTIONS)
        }) {
            Some(sizes) => self
                .add(Op::Sizes(sizes.into()), &[], ty.element, &ty.dims)
                .map(Some),
            None => Ok(None),
        }
    }

    fn apply(
        &self,
        op: &Op,
        inputs: &[Value],
        mut operands: Vec<Vec<Size>>,
        ty: &Type,
    ) -> Option<Vec<Size>> {
        let pairs = |rule: Rule, exact: bool| {
            let [a, b] = [0, 1].map(|side| {
                self.moved(
                    &Op::Broadcast,
                    &inputs[side..=side],
                    &operands[side..=side],
                    None,
                    ty,
                )
            });
            a?.iter()
                .zip(&b?)
                .map(|(a, b)| self.by_rule(rule, exact, a, b))
                .collect()
        };
        match op {
            Op::View(_) if self.element(inputs[0]) != ty.element => None,
            Op::View(_)
            | Op::Slice(_)
            | Op::Surround(_)
            | Op::Concat { .. }
            | Op::Broadcast
            | Op::Transpose(_) => self.moved(op, inputs, &operands, None, ty),
            Op::Gather { .. } => self.moved(op, inputs, &operands, Some(1), ty),
            Op::Select => self.moved(op, inputs, &operands, Some(0), ty),
            Op::Cast if ty.element == Bool => Some(
                operands[0]
                    .iter()
                    .map(|size| i64::from(!self.symbols.equal(size, 0)).into())
                    .collect(),
            ),
            Op::Cast | Op::Unary(Function::Floor | Function::Ceil | Function::Round) => {
                operands.pop()
            }
            Op::Binary(kind) => pairs(Rule::Integer(*kind), true),
            Op::Combine(rule) => pairs(*rule, false),
            Op::Reduce(Fold::Product, _) if ty.elements().is(1) && operands[0].len() <= 12 => {
                Some(vec![product(&operands[0])])
            }
            Op::Reduce(Fold::Sum, _) if ty.elements().is(1) => Some(vec![
                operands[0].iter().fold(Size::ZERO, |sum, size| sum + size),
            ]),
            _ => None,
        }
    }

    /// What an op that only moves elements gives: it is run on their numbers. The `control` input
    /// says which to move, and must be known.
    fn moved(
        &self,
        op: &Op,
        inputs: &[Value],
        operands: &[Vec<Size>],
        control: Option<usize>,
        ty: &Type,
    ) -> Option<Vec<Size>> {
        let (mut table, mut numbered) = (Vec::new(), Vec::new());
        for (position, (&input, sizes)) in inputs.iter().zip(operands).enumerate() {
            let numbers: Vec<_> = (table.len() as i64..).take(sizes.len()).collect();
            table.extend(sizes);
            numbered.push(match control == Some(position) {
                true => self.known(input).ok()??,
                false => Constant::new(self.ty(input).at(&[]).ok()?.dims(), &numbers).ok()?,
            });
        }
        let ty = TensorType::new(I64, ty.at(&[]).ok()?.dims()).ok()?;
        let numbers = (self.evaluate)(op, &numbered, &[ty], &[])
            .ok()?
            .pop()?
            .to_vec::<i64>()
            .ok()?;
        Some(
            numbers
                .into_iter()
                .map(|number| table[number as usize].clone())
                .collect(),
        )
    }

    /// `exact` is for floats, whose quotients are not rounded.
    fn by_rule(&self, rule: Rule, exact: bool, a: &Size, b: &Size) -> Option<Size> {
        let (symbols, truth) = (&self.symbols, |holds: bool| Size::from(i64::from(holds)));
        let floored = || {
            let divisor = b.fixed().filter(|&divisor| divisor > 0 && !exact)?;
            symbols.at_least(a, 0).then(|| a.floor_div(divisor))
        };
        let quotient = || {
            a.exact_div(b)
                .filter(|_| !symbols.equal(b, 0))
                .or_else(floored)
        };
        Some(match rule {
            Rule::Integer(Arithmetic::Add) => a + b,
            Rule::Integer(Arithmetic::Sub) => a - b,
            Rule::Integer(Arithmetic::Mul) => a * b,
            Rule::Integer(Arithmetic::Div) => quotient()?,
            Rule::Remainder | Rule::Modulo => a - quotient()? * b,
            Rule::Min => symbols.least(a, b),
            Rule::Max => symbols.most(a, b),
            Rule::Equal => truth(symbols.equal(a, b)),
            Rule::GreaterOrEqual => truth(symbols.at_least(a, b)),
            Rule::LessOrEqual => truth(symbols.at_least(b, a)),
            Rule::Less => truth(!symbols.at_least(a, b)),
            Rule::Greater => truth(!symbols.at_least(b, a)),
            Rule::And | Rule::Or | Rule::Xor | Rule::Pow => return None,
        })
    }
}
