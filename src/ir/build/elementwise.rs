//! Steps that compute each element alone, with NumPy's broadcasting.

use super::{Builder, with_rank};
use crate::formula::{Arithmetic, Bounds, Function, Rule};
use crate::ir::{Op, Result, Shape, Size, Value, invalid, is_integer, unsupported};
use crate::tensor::ElementType::{self, Bool, F32};

impl Builder {
    /// The shape that `a` and `b` both stretch to.
    pub(crate) fn broadcast_dims(&self, a: &[Size], b: &[Size]) -> Result<Shape> {
        let rank = a.len().max(b.len());
        let is_one =
            |size: &Size| size.at(self.symbols.largest()) == 1 && self.symbols.equal(size, 1);
        let pairs = with_rank(a, rank).into_iter().zip(with_rank(b, rank));
        let dims = pairs.map(|(x, y)| match () {
            _ if x == y || y.is(1) => Ok(x),
            _ if is_one(&x) => Ok(y),
            _ if is_one(&y) => Ok(x),
            _ if self.symbols.agree(&x, &y) => Ok(if y.fixed().is_some() { y } else { x }),
            _ => Err(invalid!(
                "shapes {} and {} do not broadcast",
                self.list(a),
                self.list(b)
            )),
        });
        dims.collect()
    }

    /// Whether `x` stretches to `dims` and leaves them as they are.
    pub(crate) fn fits_within(&self, x: Value, dims: &[Size]) -> Result<bool> {
        Ok(self
            .symbols
            .all_agree(&self.broadcast_dims(dims, &self.ty(x).dims)?, dims))
    }

    fn add_stretched(&mut self, op: Op, inputs: &[Value], element: ElementType) -> Result<Value> {
        let mut operands = inputs.iter();
        let dims = operands.try_fold(Shape::new(), |dims, &next| {
            self.broadcast_dims(&dims, &self.ty(next).dims)
        })?;
        self.add(op, inputs, element, &dims)
    }

    pub(crate) fn arithmetic(&mut self, kind: Arithmetic, a: Value, b: Value) -> Result<Value> {
        match self.same_type(a, b)? {
            F32 => self.add_stretched(Op::Binary(kind), &[a, b], F32),
            _ => self.combine(Rule::Integer(kind), a, b),
        }
    }

    pub(crate) fn plus(&mut self, a: Value, b: Value) -> Result<Value> {
        self.arithmetic(Arithmetic::Add, a, b)
    }

    pub(crate) fn subtract(&mut self, a: Value, b: Value) -> Result<Value> {
        self.arithmetic(Arithmetic::Sub, a, b)
    }

    pub(crate) fn multiply(&mut self, a: Value, b: Value) -> Result<Value> {
        self.arithmetic(Arithmetic::Mul, a, b)
    }

    pub(crate) fn divide(&mut self, a: Value, b: Value) -> Result<Value> {
        self.arithmetic(Arithmetic::Div, a, b)
    }

    /// `x * factor`.
    pub(crate) fn scaled(&mut self, x: Value, factor: f32) -> Result<Value> {
        if factor == 1.0 {
            return Ok(x);
        }
        let factor = self.literal(&[], &[factor])?;
        self.multiply(x, factor)
    }

    /// `x / count`.
    pub(crate) fn shared_among(&mut self, x: Value, count: &Size) -> Result<Value> {
        let count = self.of_sizes(&[], std::slice::from_ref(count))?;
        let count = self.cast(count, F32)?;
        let share = self.unary(Function::Reciprocal, count)?;
        self.multiply(x, share)
    }

    /// `x + term`.
    pub(crate) fn shifted(&mut self, x: Value, term: f32) -> Result<Value> {
        let term = self.literal(&[], &[term])?;
        self.plus(x, term)
    }

    /// `rule` applied to each pair of elements.
    pub(crate) fn combine(&mut self, rule: Rule, a: Value, b: Value) -> Result<Value> {
        let types = [self.element(a), self.element(b)];
        if rule != Rule::Pow {
            self.same_type(a, b)?;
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
        self.add_stretched(Op::Combine(rule), &[a, b], output)
    }

    /// `rule` applied to each element and a number.
    pub(crate) fn combine_with(&mut self, rule: Rule, x: Value, number: f64) -> Result<Value> {
        let number = self.scalar(self.element(x), number)?;
        self.combine(rule, x, number)
    }

    pub(crate) fn select(&mut self, condition: Value, yes: Value, no: Value) -> Result<Value> {
        if self.element(condition) != Bool {
            return Err(invalid!(
                "its condition is {}, not bool",
                self.show(condition)
            ));
        }
        self.same_type(yes, no)?;
        self.add_stretched(Op::Select, &[condition, yes, no], self.movable(yes)?)
    }

    /// The guard of a branch: true when the enclosing guard holds and `condition` is `side`.
    pub(crate) fn guard(&mut self, condition: Value, side: bool) -> Result<Value> {
        // It runs even when the enclosing branch does not, so that no guard is ever left unwritten.
        let enclosing = self.cursor.guard.take();
        let guard = self.add(
            Op::Guard { side },
            &Vec::from_iter([condition].into_iter().chain(enclosing)),
            Bool,
            &[],
        );
        self.cursor.guard = enclosing;
        guard
    }

    /// `x` where `condition` holds, and zero elsewhere.
    pub(crate) fn where_true(&mut self, condition: Value, x: Value) -> Result<Value> {
        let zero = self.scalar(self.element(x), 0.0)?;
        self.select(condition, x, zero)
    }

    pub(crate) fn unary(&mut self, function: Function, x: Value) -> Result<Value> {
        let element = self.element(x);
        match function {
            _ if element == F32 => self.add_alike(Op::Unary(function), &[x]),
            Function::Neg if is_integer(element) => {
                let zero = self.scalar(element, 0.0)?;
                self.subtract(zero, x)
            }
            Function::Abs if is_integer(element) => {
                let sign = self.unary(Function::Sign, x)?;
                self.multiply(x, sign)
            }
            Function::Sign if is_integer(element) => {
                let [above, below] = [Rule::Greater, Rule::Less].map(|rule| {
                    let holds = self.combine_with(rule, x, 0.0)?;
                    self.cast(holds, element)
                });
                self.subtract(above?, below?)
            }
            _ => Err(unsupported!("its input has type {element}, not f32")),
        }
    }

    /// Limits each `f32` to `lo..=hi`. As in ONNX, bounds that cross give the upper one.
    pub(crate) fn clamp(&mut self, x: Value, lo: f32, hi: f32) -> Result<Value> {
        let lo = if lo > hi { hi } else { lo };
        self.add_alike(Op::Clamp(Bounds { lo, hi }), &[x])
    }
}
