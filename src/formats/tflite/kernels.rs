//! What TFLite Micro's reference kernels need and allow.

use super::graph::{Graph, Operator};
use super::schema::builtin::*;
use super::schema::element::{INT4, INT8, INT16};

/// The host rounds every offset and size up to this.
pub(super) const ALIGNMENT: u64 = 16;

/// The inputs that the output may overwrite, once they are dead: those of its type and size, in
/// kernels that read each element only to write the element at the same place.
pub(super) fn overwritable(
    graph: &Graph<'_>,
    operator: &Operator<'_>,
    output: usize,
) -> impl Iterator<Item = usize> {
    let count = match operator.code {
        ADD | SUB | MUL => 2,
        RELU | RELU6 | LEAKY_RELU | HARD_SWISH | LOGISTIC | TANH | RESHAPE => 1,
        _ => 0,
    };
    let form = |tensor: usize| {
        (
            graph.tensors[tensor].element,
            graph.tensors[tensor].elements,
        )
    };
    (0..count)
        .filter_map(|position| operator.inputs.get(position))
        .filter(move |&input| form(input) == form(output))
}

/// The bytes of scratch that the kernel asks for, where they grow with its tensors.
///
/// The host fits scratch into the lowest gap among our offsets. A gap for all of an operator's
/// requests keeps it from growing the arena; a wrong figure here costs only bytes.
pub(super) fn scratch_bytes(graph: &Graph<'_>, operator: &Operator<'_>) -> Option<u64> {
    let input = |position| Some(&graph.tensors[operator.inputs.get(position)?]);
    let rows = |position| u64::try_from(input(position)?.shape.get(0)?).ok();
    let request = |count: u64, width| {
        count
            .checked_mul(width)?
            .checked_next_multiple_of(ALIGNMENT)
    };
    let output = &graph.tensors[operator.outputs.get(0)?];
    match operator.code {
        SVDF => {
            let filters = request(rows(0)? * rows(1)?, 4)?;
            match input(0)?.element {
                INT8 => filters.checked_add(request(output.elements, 4)?),
                _ => Some(filters),
            }
        }
        TRANSPOSE_CONV if output.element == INT8 => request(output.elements, 4),
        TRANSPOSE_CONV if output.element == INT16 => request(output.elements, 8),
        MEAN | SUM if matches!(output.element, INT8 | INT16) => request(output.elements, 4),
        // Four of the cell state.
        UNIDIRECTIONAL_SEQUENCE_LSTM => request(input(19)?.bytes()?, 1)?.checked_mul(4),
        // The weights, unpacked.
        CONV_2D | DEPTHWISE_CONV_2D | FULLY_CONNECTED if input(1)?.element == INT4 => {
            request(input(1)?.elements, 1)
        }
        _ => None,
    }
}
