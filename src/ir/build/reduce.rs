//! Sums and other reductions, which leave their axes one element long.

use super::{Builder, with_rank};
use crate::formula::{Fold, Function};
use crate::ir::{Axes, Op, Result, Shape, Size, Value, Values, is_integer, product, unsupported};
use crate::tensor::ElementType::{Bool, F32, I64};

/// The shape under which a vector of channels broadcasts over `dims`.
pub(crate) fn channel_dims(dims: &[Size]) -> Shape {
    let mut channels = Shape::from_elem(Size::ONE, dims.len() - 1);
    channels[0] = dims[1].clone();
    channels
}

/// The axes of `whole` along which a tensor of shape `part` is stretched.
fn stretched_axes(whole: &[Size], part: &[Size]) -> Axes {
    let part = with_rank(part, whole.len());
    (0..whole.len())
        .filter(|&axis| part[axis].is(1) && !whole[axis].is(1))
        .collect()
}

impl Builder {
    /// Adds a step for each group of adjacent `axes`, innermost first.
    pub(crate) fn reduce(
        &mut self,
        mut fold: Fold,
        inputs: &[Value],
        axes: &[usize],
    ) -> Result<Value> {
        let (mut inputs, mut dims) = (Values::from(inputs), self.dims(inputs[0]));
        let element = self.element(inputs[0]);
        let supported = match fold {
            Fold::Mean | Fold::Dot => false,
            Fold::Max | Fold::Min => is_integer(element) || element == Bool,
            Fold::Sum | Fold::Product => is_integer(element),
        };
        if element != F32 && !supported {
            return Err(unsupported!("its input has type {element}"));
        }
        let mut end = dims.len();
        while let Some(last) = (0..end).rfind(|axis| axes.contains(axis)) {
            let start = (0..last)
                .rfind(|axis| !axes.contains(axis))
                .map_or(0, |kept| kept + 1);
            dims[start..=last].fill(Size::ONE);
            inputs = Values::from_slice(&[self.add(
                Op::Reduce(fold, start..last + 1),
                &inputs,
                element,
                &dims,
            )?]);
            fold = if fold == Fold::Dot { Fold::Sum } else { fold };
            end = start;
        }
        Ok(inputs[0])
    }

    pub(crate) fn sum(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        self.reduce(Fold::Sum, &[x], axes)
    }

    /// That of integers is rounded towards zero.
    pub(crate) fn mean(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let (element, dims) = (self.element(x), self.dims(x));
        if !is_integer(element) {
            return self.reduce(Fold::Mean, &[x], axes);
        }
        let wide = self.cast(x, I64)?;
        let total = self.sum(wide, axes)?;
        let count = product(
            &axes
                .iter()
                .map(|&axis| dims[axis].clone())
                .collect::<Shape>(),
        );
        let count = self.of_sizes(&[], &[self.symbols.most(&count, 1)])?;
        let mean = self.divide(total, count)?;
        self.cast(mean, element)
    }

    pub(crate) fn sum_squares(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let squares = self.multiply(x, x)?;
        self.sum(squares, axes)
    }

    pub(crate) fn l1_norm(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let sizes = self.unary(Function::Abs, x)?;
        self.sum(sizes, axes)
    }

    pub(crate) fn l2_norm(&mut self, x: Value, axes: &[usize]) -> Result<Value> {
        let sum = self.sum_squares(x, axes)?;
        self.unary(Function::NormRoot, sum)
    }

    /// Undoes broadcasting in a gradient: sums `x` down to `dims`.
    pub(crate) fn sum_to(&mut self, x: Value, dims: &[Size]) -> Result<Value> {
        // A length that may be 1 is stretched at that size only, where a sum is needed.
        let whole = self.dims(x);
        let pairs = with_rank(dims, whole.len()).into_iter().zip(&whole);
        let part: Shape = pairs
            .map(|(dim, whole)| {
                if dim.is(1) || self.symbols.equal(&dim, whole) {
                    dim
                } else {
                    Size::ONE
                }
            })
            .collect();
        let sum = self.sum(x, &stretched_axes(&whole, &part))?;
        self.reshape(sum, dims)
    }

    /// [`sum_to`](Self::sum_to) of `a * b`, without storing the products where it can.
    pub(crate) fn sum_products_to(&mut self, a: Value, b: Value, dims: &[Size]) -> Result<Value> {
        let axes = stretched_axes(&self.dims(a), dims);
        let products = match axes.is_empty() || self.ty(a) != self.ty(b) {
            true => self.multiply(a, b)?,
            false => self.reduce(Fold::Dot, &[a, b], &axes)?,
        };
        self.sum_to(products, dims)
    }
}
