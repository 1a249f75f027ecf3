//! Values that are another's bytes, and conversion between element types.

use super::Builder;
use crate::ir::{Grouping, Op, Result, Shape, Size, Value, invalid, product, unsupported};
use crate::tensor::ElementType;

/// `index` among `length` things, counted from the end if negative.
pub(crate) fn position(index: i64, length: usize) -> Option<usize> {
    let index = index + if index < 0 { length as i64 } else { 0 };
    usize::try_from(index).ok().filter(|&index| index < length)
}

/// The distance in elements between neighbours along each axis.
pub(crate) fn strides(dims: &[Size]) -> Shape {
    (0..dims.len())
        .map(|axis| product(&dims[axis + 1..]))
        .collect()
}

/// `dims` after as many ones as make `rank` axes.
pub(crate) fn with_rank(dims: &[Size], rank: usize) -> Shape {
    let ones = std::iter::repeat_n(Size::ONE, rank.saturating_sub(dims.len()));
    ones.chain(dims.iter().cloned()).collect()
}

impl Builder {
    /// The same elements under another shape.
    pub(crate) fn reshape(&mut self, x: Value, dims: &[Size]) -> Result<Value> {
        let ty = self.checked(self.element(x), dims)?;
        if !self.symbols.agree(&ty.elements(), &self.ty(x).elements()) {
            return Err(invalid!(
                "cannot reshape {} to {}",
                self.show(x),
                self.list(dims)
            ));
        }
        self.view(x, 0, dims)
    }

    /// The elements of `x` from `first` on, which must exist, under the shape `dims`.
    pub(super) fn view(&mut self, x: Value, first: usize, dims: &[Size]) -> Result<Value> {
        if first == 0 && self.ty(x).dims[..] == *dims {
            return Ok(x);
        }
        self.add(Op::View(first), &[x], self.element(x), dims)
    }

    /// The bytes of `x` as elements of another width, of which `dims` must hold as many bits.
    pub(crate) fn reinterpret(
        &mut self,
        x: Value,
        element: ElementType,
        dims: &[Size],
    ) -> Result<Value> {
        let bits = |element: ElementType, count: Size| count * i64::from(element.bits());
        let ty = self.checked(element, dims)?;
        if !self.symbols.agree(
            &bits(element, ty.elements()),
            &bits(self.element(x), self.ty(x).elements()),
        ) {
            return Err(invalid!(
                "{} does not hold {element}{}",
                self.show(x),
                self.list(dims)
            ));
        }
        self.add(Op::View(0), &[x], element, dims)
    }

    pub(crate) fn cast(&mut self, x: Value, to: ElementType) -> Result<Value> {
        let from = self.element(x);
        if from == to {
            return Ok(x);
        }
        if matches!(from, ElementType::QI4 | ElementType::QU4) {
            let unit = self.literal(&[], &[1f32])?;
            let floats = self.add(
                Op::Dequantize(Grouping::default()),
                &[x, unit],
                ElementType::F32,
                &self.dims(x),
            )?;
            return self.cast(floats, to);
        }
        if from.is_quantized() || to.is_quantized() {
            return Err(unsupported!("a cast from {from} to {to}"));
        }
        self.add(Op::Cast, &[x], to, &self.dims(x))
    }

    /// A constant with no axes.
    pub(crate) fn scalar(&mut self, element: ElementType, value: f64) -> Result<Value> {
        let wide = self.literal(&[], &[value])?;
        self.cast(wide, element)
    }

    /// The element type that `a` and `b` share.
    pub(crate) fn same_type(&self, a: Value, b: Value) -> Result<ElementType> {
        match (self.element(a), self.element(b)) {
            (a, b) if a == b => Ok(a),
            (a, b) => Err(invalid!("its inputs have different types, {a} and {b}")),
        }
    }

    /// The element type of a value whose elements are to be moved one by one.
    pub(super) fn movable(&self, x: Value) -> Result<ElementType> {
        match self.element(x) {
            element if element.is_quantized() => Err(unsupported!("element type {element}")),
            element => Ok(element),
        }
    }
}
