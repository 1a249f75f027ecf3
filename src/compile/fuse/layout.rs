//! Where a value's elements lie in an earlier one, through steps that only move them.

use super::Fuser;
use crate::ir::build::strides;
use crate::ir::{Digit, Flow, Op, Size, Stack, Value};

/// How many steps back to look.
const MAX_DEPTH: usize = 16;

#[derive(Clone)]
pub(super) struct Layout {
    pub(super) base: Value,
    /// What the elements of the base are multiplied by.
    pub(super) factor: f32,
    first: Size,
    /// The digits of a position along each axis, outermost first. None has length one.
    axes: Vec<Vec<Digit>>,
}

fn digits(len: &Size, stride: Size) -> Vec<Digit> {
    Vec::from_iter((!len.is(1)).then(|| Digit {
        len: len.clone(),
        stride,
    }))
}

/// The same positions in as few digits as can be.
fn merged(digits: impl IntoIterator<Item = Digit>) -> Vec<Digit> {
    let mut merged: Vec<Digit> = Vec::new();
    for digit in digits {
        match merged.last_mut() {
            Some(outer) if outer.stride == &digit.stride * &digit.len => {
                *outer = Digit {
                    len: &outer.len * digit.len,
                    stride: digit.stride,
                }
            }
            _ => merged.push(digit),
        }
    }
    merged
}

impl Layout {
    pub(super) fn plain(flow: &Flow, base: Value) -> Self {
        let dims = flow.dims(base);
        Self {
            base,
            factor: 1.0,
            first: Size::ZERO,
            axes: dims
                .iter()
                .zip(strides(&dims))
                .map(|(len, stride)| digits(len, stride))
                .collect(),
        }
    }

    pub(super) fn transposed(self, order: &[usize]) -> Self {
        Self {
            axes: order.iter().map(|&axis| self.axes[axis].clone()).collect(),
            ..self
        }
    }

    fn stretched(mut self, dims: &[Size]) -> Self {
        self.axes
            .splice(..0, vec![Vec::new(); dims.len() - self.axes.len()]);
        for (axis, dim) in self
            .axes
            .iter_mut()
            .zip(dims)
            .filter(|(axis, _)| axis.is_empty())
        {
            *axis = digits(dim, Size::ZERO);
        }
        self
    }

    fn reshaped(self, dims: &[Size]) -> Option<Self> {
        let (mut rest, mut axes) = (
            merged(self.axes.into_iter().flatten()),
            vec![Vec::new(); dims.len()],
        );
        for (axis, dim) in axes.iter_mut().zip(dims).rev() {
            let mut wanted = dim.clone();
            while !wanted.is(1) {
                let Digit { len, stride } = rest.pop()?;
                if let Some(left) = wanted.exact_div(&len) {
                    axis.insert(0, Digit { len, stride });
                    wanted = left;
                } else {
                    rest.push(Digit {
                        len: len.exact_div(&wanted)?,
                        stride: &stride * &wanted,
                    });
                    axis.insert(
                        0,
                        Digit {
                            len: std::mem::replace(&mut wanted, Size::ONE),
                            stride,
                        },
                    );
                }
            }
        }
        rest.is_empty().then_some(Self { axes, ..self })
    }

    /// As matrices, stretched to the shape `dims`.
    pub(super) fn stack(self, dims: &[Size]) -> Option<Stack> {
        let Self {
            first, mut axes, ..
        } = self.stretched(dims);
        let mut single = || match &merged(axes.pop()?)[..] {
            [] => Some(Digit {
                len: Size::ONE,
                stride: Size::ONE,
            }),
            [only] => Some(only.clone()),
            _ => None,
        };
        let (columns, rows) = (single()?, single()?);
        Some(Stack {
            first,
            matrices: merged(axes.into_iter().flatten()),
            rows,
            columns,
        })
    }
}

impl Fuser<'_> {
    /// It looks through constant factors too, if `scales` is set.
    pub(super) fn layout(&self, value: Value, scales: bool) -> Layout {
        self.layout_within(value, scales, MAX_DEPTH)
    }

    fn layout_within(&self, value: Value, scales: bool, depth: usize) -> Layout {
        let moved = || {
            let (step, dims) = (
                self.producer(value).filter(|_| depth > 0)?,
                &self.flow.ty(value).dims,
            );
            let inner = |input: Value| self.layout_within(input, scales, depth - 1);
            match &step.op {
                Op::Transpose(order) => Some(inner(step.inputs[0]).transposed(order)),
                Op::Broadcast => Some(inner(step.inputs[0]).stretched(dims)),
                &Op::View(first) => {
                    let (whole, own) = (
                        self.flow.ty(step.inputs[0]).elements(),
                        self.flow.ty(value).elements(),
                    );
                    let (parts, index) = (
                        whole.exact_div(&own)?,
                        if first == 0 {
                            Size::ZERO
                        } else {
                            Size::from(first).exact_div(&own)?
                        },
                    );
                    let mut layout =
                        inner(step.inputs[0]).reshaped(&[&[parts], &dims[..]].concat())?;
                    match &layout.axes.remove(0)[..] {
                        [Digit { stride, .. }] => layout.first = &layout.first + stride * &index,
                        _ => index.is(0).then_some(())?,
                    }
                    Some(layout)
                }
                Op::Slice(spans) => {
                    let mut layout = inner(step.inputs[0]);
                    for ((axis, span), _) in layout
                        .axes
                        .iter_mut()
                        .zip(spans)
                        .zip(self.flow.dims(step.inputs[0]))
                        .filter(|((_, span), whole)| !span.is_all_of(whole))
                    {
                        let ([Digit { stride, .. }], 1..) = (&axis[..], span.step) else {
                            return None;
                        };
                        (layout.first, *axis) = (
                            &layout.first + stride * &span.start,
                            digits(&span.count, stride * span.step),
                        );
                    }
                    Some(layout)
                }
                _ => {
                    let (input, factor) = self.scaling(step).filter(|_| scales)?;
                    let layout = inner(input);
                    Some(Layout {
                        factor: layout.factor * factor,
                        ..layout
                    })
                }
            }
        };
        moved().unwrap_or_else(|| Layout::plain(self.flow, value))
    }
}
