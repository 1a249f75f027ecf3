//! Reading and writing at indices that the model computes.

use super::affine::Affine;
use super::{Builder, strides};
use crate::ir::{Op, Result, Shape, Size, Value, invalid, product, shape, unsupported};
use crate::tensor::ElementType::{F32, I32, I64};

impl Builder {
    pub(crate) fn check_indices(&self, indices: Value) -> Result<()> {
        match self.element(indices) {
            I32 | I64 => Ok(()),
            other => Err(invalid!("its indices have type {other}, not i32 or i64")),
        }
    }

    pub(crate) fn gather(&mut self, x: Value, indices: Value, axis: usize) -> Result<Value> {
        self.check_indices(indices)?;
        let (from, index_dims) = (self.dims(x), self.dims(indices));
        let dims = [&from[..axis], &index_dims, &from[axis + 1..]].concat();
        if let Some([index]) = self.known_sizes(indices).as_deref() {
            let at = if self.symbols.at_least(index, 0) {
                index.clone()
            } else {
                index + &from[axis]
            };
            if !self.symbols.at_least(&at, 0) || self.symbols.at_least(&at, &from[axis]) {
                let [index, length] =
                    [index, &from[axis]].map(|size| size.at(self.symbols.largest()));
                return Err(invalid!(
                    "index {index} is outside an axis of length {length}"
                ));
            }
            let slice = self.slice_axis(x, axis, at, 1)?;
            return self.reshape(slice, &dims);
        }
        if let Some(index) = self.affine(indices).filter(|_| axis == 0)
            && let Some(rows) = self.consecutive_rows(x, &[index], &index_dims)?
        {
            return Ok(rows);
        }
        self.add(Op::Gather { axis }, &[x, indices], self.movable(x)?, &dims)
    }

    /// The rows of `x` that the tuples along the last axis of `indices` name, if they only count.
    pub(crate) fn gather_counted(&mut self, x: Value, indices: Value) -> Result<Option<Value>> {
        let mut dims = self.dims(indices);
        let parts = match self.producer(indices) {
            Some(step) if matches!(step.op, Op::Concat { axis } if axis + 1 == dims.len()) => {
                step.inputs.to_vec()
            }
            _ => vec![indices],
        };
        let components = parts.iter().map(|&part| {
            let mut component = self.affine(part)?;
            component.steps.pop();
            self.ty(part).dims.last()?.is(1).then_some(component)
        });
        dims.pop();
        match components.collect::<Option<Vec<_>>>() {
            Some(components) if components.len() <= self.rank(x) => {
                self.consecutive_rows(x, &components, &dims)
            }
            _ => Ok(None),
        }
    }

    /// A slice and a broadcast in place of a gather, if `tuple` names one row after another along
    /// the axes of `dims` where it moves at all.
    fn consecutive_rows(
        &mut self,
        x: Value,
        tuple: &[Affine],
        dims: &[Size],
    ) -> Result<Option<Value>> {
        let from = self.dims(x);
        let (indexed, row) = from.split_at(tuple.len());
        let terms = tuple.iter().zip(strides(indexed));
        let address = terms.fold(Affine::zero(dims.len()), |sum, (index, stride)| {
            sum.plus(index, &stride)
        });
        let moving = dims.iter().zip(&address.steps);
        let moving: Shape = moving
            .map(|(dim, step)| if step.is(0) { Size::ONE } else { dim.clone() })
            .collect();
        let mut axes = moving.iter().zip(&address.steps).zip(strides(&moving));
        let is_inside = |(index, length): (&Affine, &Size)| {
            let last = index
                .steps
                .iter()
                .zip(dims)
                .fold(index.first.clone(), |last, (step, dim)| {
                    last + step * (dim - 1)
                });
            index
                .steps
                .iter()
                .all(|step| self.symbols.always_at_least(step, 0))
                && self.symbols.at_least(&index.first, 0)
                && self.symbols.at_least(length, last + 1)
        };
        if !axes.all(|((dim, step), stride)| dim.is(1) || *step == stride)
            || !tuple.iter().zip(indexed).all(is_inside)
        {
            return Ok(None);
        }
        let rows = self.reshape(x, &[&shape![product(indexed)], row].concat())?;
        let rows = self.slice_axis(rows, 0, address.first, product(&moving))?;
        let rows = self.reshape(rows, &[&moving, row].concat())?;
        self.broadcast(rows, &[dims, row].concat()).map(Some)
    }

    /// `x` with `updates`, shaped as a gather of `indices` along `axis`, written or added there.
    /// Of several writes to one place, the last stays.
    pub(crate) fn scatter(&mut self, inputs: [Value; 3], axis: usize, adds: bool) -> Result<Value> {
        let [x, indices, updates] = inputs;
        self.same_type(x, updates)?;
        self.check_indices(indices)?;
        match self.movable(x)? {
            element if adds && element != F32 => {
                Err(unsupported!("adding updates of type {element}"))
            }
            _ => self.add_alike(Op::Scatter { axis, adds }, &inputs),
        }
    }
}
