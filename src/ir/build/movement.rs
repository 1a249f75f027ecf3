//! Steps that copy elements to other places, or are views where no element moves.

use super::{Builder, strides};
use crate::formula::Rule;
use crate::ir::{MAX_INPUTS, Op, Result, Shape, Size, Span, Value, invalid, product, shape};
use crate::tensor::ElementType::I64;

impl Builder {
    /// `x` stretched against `dims` by NumPy's rule.
    pub(crate) fn broadcast(&mut self, x: Value, dims: &[Size]) -> Result<Value> {
        let ty = self.checked(self.movable(x)?, dims)?;
        let dims = self.broadcast_dims(&ty.dims, &self.ty(x).dims)?;
        if product(&dims) == self.ty(x).elements() {
            return self.reshape(x, &dims);
        }
        self.add(Op::Broadcast, &[x], ty.element, &dims)
    }

    /// Zeros of the type of `like`, in the shape `dims`.
    pub(crate) fn zeros(&mut self, like: Value, dims: &[Size]) -> Result<Value> {
        let zero = self.scalar(self.element(like), 0.0)?;
        self.broadcast(zero, dims)
    }

    /// `x` with its axis `order[i]` as axis `i`; `order` is a permutation.
    pub(crate) fn transpose(&mut self, x: Value, order: &[usize]) -> Result<Value> {
        let from = self.dims(x);
        let dims: Shape = order.iter().map(|&axis| from[axis].clone()).collect();
        if order.iter().filter(|&&axis| !from[axis].is(1)).is_sorted() {
            return self.reshape(x, &dims);
        }
        self.add(Op::Transpose(order.into()), &[x], self.movable(x)?, &dims)
    }

    /// A span over all of each axis of `x`.
    pub(crate) fn whole_spans(&self, x: Value) -> Vec<Span> {
        self.ty(x)
            .dims
            .iter()
            .map(|dim| Span::new(0, dim))
            .collect()
    }

    /// The elements of `x` in `spans`, which must exist: a view if they are contiguous and start at
    /// the same place at every size.
    pub(crate) fn slice(&mut self, x: Value, spans: Vec<Span>) -> Result<Value> {
        let (whole, element) = (self.dims(x), self.movable(x)?);
        let dims: Shape = spans.iter().map(|span| span.count.clone()).collect();
        let outer = dims.iter().position(|dim| !dim.is(1)).unwrap_or(dims.len());
        let is_contiguous = spans.get(outer).is_none_or(|span| span.step == 1)
            && spans
                .iter()
                .zip(&whole)
                .skip(outer + 1)
                .all(|(span, length)| span.is_all_of(length));
        let first = spans
            .iter()
            .zip(strides(&whole))
            .fold(Size::ZERO, |sum, (span, stride)| sum + stride * &span.start);
        match first.fixed() {
            Some(first @ 0..) if is_contiguous && !product(&dims).is(0) => {
                self.view(x, first as usize, &dims)
            }
            _ => self.add(Op::Slice(spans), &[x], element, &dims),
        }
    }

    /// `count` positions from `start` along one axis of `x`.
    pub(crate) fn slice_axis(
        &mut self,
        x: Value,
        axis: usize,
        start: impl Into<Size>,
        count: impl Into<Size>,
    ) -> Result<Value> {
        let mut spans = self.whole_spans(x);
        spans[axis] = Span::new(start, count);
        self.slice(x, spans)
    }

    /// The shape `dims`, with `x` in `spans` and the scalar `filler` around it.
    pub(crate) fn surround(
        &mut self,
        [x, filler]: [Value; 2],
        spans: Vec<Span>,
        dims: &[Size],
    ) -> Result<Value> {
        if spans
            .iter()
            .zip(dims)
            .all(|(span, length)| span.is_all_of(length))
        {
            return Ok(x);
        }
        self.add(Op::Surround(spans), &[x, filler], self.movable(x)?, dims)
    }

    /// `x` with the scalar `filler` before and after it along each axis.
    pub(crate) fn pad(&mut self, x: Value, margins: &[[Size; 2]], filler: Value) -> Result<Value> {
        let inner = self.dims(x);
        let axes = || inner.iter().zip(margins);
        let dims: Shape = axes()
            .map(|(dim, [front, back])| dim + front + back)
            .collect();
        self.surround(
            [x, filler],
            axes()
                .map(|(dim, [front, _])| Span::new(front, dim))
                .collect(),
            &dims,
        )
    }

    /// One or more `parts`, end to end along `axis`.
    pub(crate) fn concat(&mut self, parts: &[Value], axis: usize) -> Result<Value> {
        let (first, mut dims) = (parts[0], self.dims(parts[0]));
        dims[axis] = Size::ZERO;
        for &part in parts {
            self.same_type(first, part)?;
            let own = self.dims(part);
            if own.len() != dims.len()
                || (0..own.len()).any(|at| at != axis && !self.symbols.agree(&own[at], &dims[at]))
            {
                let (first, part) = (self.show(first), self.show(part));
                return Err(invalid!("cannot join {first} and {part} along axis {axis}"));
            }
            dims[axis] = &dims[axis] + &own[axis];
        }
        let element = self.checked(self.movable(first)?, &dims)?.element;
        let mut parts = parts.to_vec();
        parts.retain(|&part| !self.ty(part).dims[axis].is(0));
        if parts.len() <= 1 {
            return Ok(parts.pop().unwrap_or(first));
        }
        if parts.len() > MAX_INPUTS {
            let groups = parts
                .chunks(MAX_INPUTS)
                .map(|group| self.concat(group, axis));
            let groups = groups.collect::<Result<Vec<_>>>()?;
            return self.concat(&groups, axis);
        }
        self.add(Op::Concat { axis }, &parts, element, &dims)
    }

    /// `first`, `first + 1` and so on, along the one axis of `dims` that may be longer than one.
    pub(crate) fn count(&mut self, first: impl Into<Size>, dims: &[Size]) -> Result<Value> {
        self.add(Op::Count(first.into()), &[], I64, dims)
    }

    /// Whether `rule` holds between each column and its row plus `diagonal`, over the last two axes.
    pub(crate) fn diagonal(&mut self, dims: &[Size], rule: Rule, diagonal: &Size) -> Result<Value> {
        let [.., rows, columns] = dims else {
            return Err(invalid!(
                "its input has shape {}, with no matrix",
                self.list(dims)
            ));
        };
        // No axis is this long, and the count cannot overflow from here.
        const FAR: i64 = 1 << 48;
        let rows = self.count(self.symbols.clamp(diagonal, -FAR, FAR), &shape![rows, 1])?;
        let columns = self.count(0, &shape![columns])?;
        self.combine(rule, columns, rows)
    }
}
