//! How labels are read: what their shape says of the class axis, and whether it fits.

use crate::formula::Loss;
use crate::graph::Dims;
use crate::ir::{Labels, Result, invalid};
use crate::tensor::ElementType::{self, F32, I64};

const ONE_CLASS: &str = "cross-entropy over one class is always 0; use binary cross-entropy (--loss binary-cross-entropy)";

/// The shape of labels that state none: the output's, less the class axis for class indices.
pub(crate) fn label_dims(class_axis: Option<usize>, held: ElementType, output: &[usize]) -> Dims {
    let mut dims = Dims::from(output);
    if let Some(axis) = class_axis.filter(|_| !held.is_float()) {
        dims.remove(axis);
    }
    dims
}

/// Labels of shape `[n]` and `[n, 1]` mean the same.
fn same_but_for_ones(a: &[usize], b: &[usize]) -> bool {
    let longer = |dim: &&usize| **dim != 1;
    a.iter().filter(longer).eq(b.iter().filter(longer))
}

/// What is known of a loss before its labels are.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scoring {
    pub(super) output: usize,
    pub(super) loss: Loss,
    /// The user's class axis, and the model's.
    pub(super) stated: [Option<isize>; 2],
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Reading {
    pub(super) labels: Labels,
    /// Whether the labels would fit classes on axis 1 too.
    pub(super) is_guess: bool,
}

impl Reading {
    pub(crate) fn class_axis(self) -> Option<usize> {
        match self.labels {
            Labels::Classes { axis } | Labels::Probabilities { axis } => Some(axis),
            Labels::Targets | Labels::Binary => None,
        }
    }
}

impl Scoring {
    pub(super) fn usual_element(&self) -> ElementType {
        if self.loss == Loss::CrossEntropy {
            I64
        } else {
            F32
        }
    }

    /// For an output of shape `dims`, and labels of the type `held` that may state their shape.
    pub(super) fn read(
        &self,
        dims: &[usize],
        held: ElementType,
        shape: Option<&[usize]>,
    ) -> Result<Reading> {
        if dims.contains(&0) {
            return Err(invalid!("a loss needs f32 values, not f32{dims:?}"));
        }
        let element = if held.is_float() {
            F32
        } else {
            self.usual_element()
        };
        if self.loss != Loss::CrossEntropy {
            let labels = if self.loss == Loss::SquaredError {
                Labels::Targets
            } else {
                Labels::Binary
            };
            return match shape.filter(|shape| !same_but_for_ones(shape, dims)) {
                Some(shape) => Err(invalid!(
                    "labels are {element}{shape:?}, but must be f32{dims:?}"
                )),
                None => Ok(Reading {
                    labels,
                    is_guess: false,
                }),
            };
        }
        let (axis, is_guess) = self.class_axis(dims, shape.filter(|_| element != F32))?;
        let rows = label_dims(Some(axis), I64, dims);
        let labels = match shape {
            _ if dims[axis] == 1 => return Err(invalid!("{ONE_CLASS}")),
            Some(shape)
                if if element == F32 {
                    shape != dims
                } else {
                    !same_but_for_ones(shape, &rows)
                } =>
            {
                let binary = if dims.len() == 1 {
                    "; for one logit a sample, use binary cross-entropy (--loss binary-cross-entropy)"
                } else {
                    ""
                };
                return Err(invalid!(
                    "labels are {element}{shape:?}, but must be class indices {rows:?} or probabilities f32{dims:?}{binary}"
                ));
            }
            _ if element == F32 => Labels::Probabilities { axis },
            _ => Labels::Classes { axis },
        };
        Ok(Reading { labels, is_guess })
    }

    /// `indices` is the shape of class indices, if they state one.
    fn class_axis(&self, dims: &[usize], indices: Option<&[usize]>) -> Result<(usize, bool)> {
        let rank = dims.len();
        if rank == 0 {
            return Err(invalid!("{ONE_CLASS}"));
        }
        let position = |axis: isize| {
            crate::ir::build::position(axis as i64, rank)
                .ok_or_else(|| invalid!("class axis {axis} is outside its shape {dims:?}"))
        };
        let [given, own] = self.stated.map(|axis| axis.map(position).transpose());
        match (given?, own?) {
            (Some(given), Some(own)) if given != own => {
                return Err(invalid!(
                    "its Softmax runs over axis {own}, not class axis {given}"
                ));
            }
            (Some(0), _) | (_, Some(0)) if rank > 1 => {
                return Err(invalid!(
                    "axis 0 holds the samples, and cannot hold the classes"
                ));
            }
            (Some(axis), _) | (_, Some(axis)) => return Ok((axis, false)),
            _ => {}
        }
        let fits = |axis: usize| {
            dims[axis] > 1
                && indices.is_none_or(|indices| {
                    same_but_for_ones(indices, &label_dims(Some(axis), I64, dims))
                })
        };
        let last = rank - 1;
        if last <= 1 || !fits(1) {
            return Ok((last, false));
        }
        let is_guess = fits(last) && indices.is_some();
        // Three axes are most often tokens and a vocabulary, and more of them an image.
        if is_guess && rank > 3 {
            return Err(invalid!(
                "its labels fit classes on axis 1 and on axis {last} of {dims:?}; state the class axis (--class-axis)"
            ));
        }
        Ok((if fits(last) { last } else { 1 }, is_guess))
    }
}
