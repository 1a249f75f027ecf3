//! The main subgraph's operators as layers, and how each could be cut into bands.

use super::Allow;
use super::axes::{self, Dependence};
use super::windows::{self, Margins, Sliding};
use crate::bands::{Padding, Window};
use crate::formats::tflite::file::graph::{Graph, Operator, Role, Tensor};
use crate::formats::tflite::file::schema::Kind::{self, *};
use crate::formats::tflite::file::schema::element::{FLOAT32, INT8, INT16};
use crate::formats::tflite::file::schema::operator::{
    CUSTOM_OPTIONS, INTERMEDIATES, LARGE_OPTIONS_OFFSET,
};
use smallvec::SmallVec;
use std::ops::Range;

/// The most inputs of a `CONCATENATION`.
pub const MOST_PARTS: usize = 10;
/// The most axes of a `SLICE` or a `PAD`.
const MOST_AXES: usize = 5;

pub struct Recipe {
    /// One, or a `PAD` and the convolution that it is for.
    pub operators: Range<usize>,
    /// What the last of them reads, with the image as it is before any `PAD`.
    pub inputs: SmallVec<[Option<usize>; 3]>,
    /// Of a convolution, a pooling or a `PAD`.
    pub margins: Margins,
    pub is_sliding: bool,
    /// As in [`Sliding`].
    pub widened: Option<[i32; 2]>,
    /// For each axis of the output that can be cut.
    pub dependences: Vec<(usize, Dependence)>,
}

pub fn is_reshape(kind: Kind) -> bool {
    matches!(kind, RESHAPE | SQUEEZE | EXPAND_DIMS)
}

pub fn recipes(graph: &Graph<'_>, allow: Allow) -> Vec<Recipe> {
    let main = graph.main();
    let mut readers = vec![0_usize; main.tensors.len()];
    let operators = &graph.operators[main.operators.clone()];
    for input in operators
        .iter()
        .flat_map(|op| op.inputs.iter())
        .chain(main.outputs.iter())
    {
        readers[input] += 1;
    }
    let (mut recipes, mut first) = (Vec::new(), 0);
    while let Some(operator) = operators.get(first) {
        let is_pair = operator.outputs.iter().all(|output| readers[output] == 1)
            && operators
                .get(first + 1)
                .is_some_and(|next| pads_for(graph, operator, next));
        let end = first + 1 + usize::from(is_pair);
        recipes.push(Recipe::new(graph, first..end, allow));
        first = end;
    }
    recipes
}

/// Whether `pad` adds what `conv` would take its own margins for: the zero point of its input.
fn pads_for(graph: &Graph<'_>, pad: &Operator<'_>, conv: &Operator<'_>) -> bool {
    let (Some(image), Some(padded)) = (graph.input(pad, 0), graph.output(pad)) else {
        return false;
    };
    matches!(
        (pad.code.kind, conv.code.kind),
        (PAD, CONV_2D | DEPTHWISE_CONV_2D)
    ) && (pad.inputs.len(), pad.outputs.len()) == (2, 1)
        && conv.inputs.get(0) == pad.outputs.get(0)
        && can_be_cut(image)
        && can_be_cut(padded)
        && (image.element, image.scales) == (padded.element, padded.scales)
        && image.zero_points.first() == padded.zero_points.first()
        && Sliding::of(graph, conv, Some(pad)).is_some()
}

/// Whether `SLICE`, `PAD` and `CONCATENATION` take it.
fn can_be_cut(tensor: &Tensor<'_>) -> bool {
    tensor.role == Role::Activation
        && matches!(tensor.element, FLOAT32 | INT8 | INT16)
        && tensor.elements > 0
        && tensor.scales.len() <= 1
        && tensor.shape.len() <= MOST_AXES
}

/// Whether a copy of the operator with other operands would be complete.
fn is_plain(graph: &Graph<'_>, operator: &Operator<'_>) -> bool {
    operator.outputs.len() == 1
        && operator.inputs.len() <= MOST_PARTS
        && operator.replaced_rank.is_none()
        && operator
            .inputs
            .iter()
            .all(|input| graph.tensors[input].shape.len() <= MOST_AXES)
        && [CUSTOM_OPTIONS, LARGE_OPTIONS_OFFSET]
            .iter()
            .all(|&slot| operator.table.field(slot).is_none())
        && operator
            .table
            .integers(INTERMEDIATES)
            .is_ok_and(|list| list.get(0).is_none())
}

impl Recipe {
    fn new(graph: &Graph<'_>, operators: Range<usize>, allow: Allow) -> Self {
        let operator = &graph.operators[operators.end - 1];
        let pad = (operators.len() > 1).then(|| &graph.operators[operators.start]);
        let mut inputs = SmallVec::from_iter(
            (0..operator.inputs.len()).map(|position| operator.inputs.get(position)),
        );
        if let Some(pad) = pad {
            inputs[0] = pad.inputs.get(0);
        }
        let mut recipe = Self {
            operators,
            inputs,
            margins: Margins::new(),
            is_sliding: false,
            widened: None,
            dependences: Vec::new(),
        };
        let output = graph
            .output(operator)
            .filter(|output| is_plain(graph, operator) && can_be_cut(output));
        let (Some(output), Some(&Some(image))) = (output, recipe.inputs.first()) else {
            return recipe;
        };
        let (sliding, rank) = (Sliding::of(graph, operator, pad), output.shape.len());
        let is_allowed = |axis| {
            if axis + 1 == rank && rank > 1 {
                allow.channels
            } else {
                allow.rows
            }
        };
        for axis in (0..rank).filter(|&axis| output.shape[axis] > 1 && is_allowed(axis)) {
            let dependence = match &sliding {
                Some(sliding) => {
                    axes::along_sliding(graph, operator, sliding, &graph.tensors[image], axis)
                }
                None => axes::along(graph, operator, axis),
            };
            let dependence = dependence.filter(|dependence| recipe.can_follow(graph, dependence));
            recipe
                .dependences
                .extend(dependence.map(|dependence| (axis, dependence)));
        }
        recipe.is_sliding = sliding.is_some();
        recipe.widened = sliding.as_ref().and_then(|sliding| sliding.widened);
        recipe.margins = match sliding {
            Some(sliding) => sliding.margins,
            None => windows::margins(graph, operator).unwrap_or_default(),
        };
        recipe
    }

    /// Each input, with the axis along which a band of it is taken.
    pub fn followed(
        &self,
        dependence: &Dependence,
    ) -> impl Iterator<Item = (usize, Option<usize>)> {
        let inputs = self.inputs.iter().enumerate();
        inputs.filter_map(|(position, &input)| {
            Some((input?, dependence.axes.get(position).copied().flatten()))
        })
    }

    fn can_follow(&self, graph: &Graph<'_>, dependence: &Dependence) -> bool {
        // A constant is cut exactly where the output is.
        let is_simple =
            dependence.padding == Padding::Needless && dependence.window == Window::SAME_ROW;
        self.followed(dependence)
            .enumerate()
            .all(|(position, (input, axis))| {
                let tensor = &graph.tensors[input];
                match (tensor.role, axis) {
                    (Role::Activation, Some(_)) => can_be_cut(tensor),
                    (Role::Activation, None) => tensor.bytes() > 0,
                    (Role::Constant, _) if position == 0 && !is_simple => false,
                    (Role::Constant, Some(_)) => {
                        tensor.data.len() as u64 == tensor.bytes() && tensor.bytes() > 0
                    }
                    (role, _) => role == Role::Constant,
                }
            })
    }
}
