//! Which rows of an operator's inputs a row of its output depends on.

use super::windows::{self, CHANNEL_AXIS, Sliding};
use crate::bands::{Padding, Window};
use crate::formats::tflite::file::graph::{Graph, Operator, Tensor};
use crate::formats::tflite::file::schema::Kind::*;
use crate::formats::tflite::file::schema::element::INT4;
use crate::formats::tflite::file::schema::options::{AXIS, CONCATENATION_ACTIVATION};
use crate::formats::tflite::host::kernels::element_wise_inputs;
use smallvec::{SmallVec, smallvec};

pub struct Dependence {
    /// For each input, the axis that follows the output's. Past the list, inputs are read whole.
    pub axes: SmallVec<[Option<usize>; 3]>,
    pub window: Window,
    pub padding: Padding,
}

/// `None` if the operator cannot make a band along `axis` of its output.
pub fn along(graph: &Graph<'_>, operator: &Operator<'_>, axis: usize) -> Option<Dependence> {
    let (first, output) = (graph.input(operator, 0)?, graph.output(operator)?);
    let inputs = || operator.inputs.iter().map(|input| &graph.tensors[input]);
    let (rank, extent) = (output.shape.len(), output.shape[axis]);
    let constant = |position| graph.input(operator, position)?.integers();
    let (mut window, mut padding) = (Window::SAME_ROW, Padding::Needless);
    let has_every_input = inputs().count() == operator.inputs.len();
    let axes: SmallVec<_> = match operator.code.kind {
        kind if element_wise_inputs(kind) == Some(operator.inputs.len()) && has_every_input => {
            // Shapes line up at their ends, and an extent of one is repeated.
            let followed = |input: &Tensor<'_>| {
                (axis + input.shape.len())
                    .checked_sub(rank)
                    .filter(|&own| input.shape[own] != 1)
            };
            inputs().map(followed).collect()
        }
        CONCATENATION if has_every_input => {
            let joined = output.axis(operator.options.integer(AXIS, 0)?)?;
            let is_plain = operator.options.byte(CONCATENATION_ACTIVATION)? == 0;
            (joined != axis && is_plain).then(|| inputs().map(|_| Some(axis)).collect())?
        }
        SOFTMAX if axis + 1 < rank => smallvec![Some(axis)],
        TRANSPOSE => smallvec![Some(first.axis(*constant(1)?.get(axis)?)?)],
        RESHAPE | SQUEEZE | EXPAND_DIMS => smallvec![Some(same_rows(first, output, axis)?)],
        FULLY_CONNECTED => {
            let own = same_rows(first, output, axis).filter(|own| own + 1 < first.shape.len())?;
            let takes_last_axis = first.shape.last() == graph.input(operator, 1)?.shape.last();
            (axis + 1 < rank && takes_last_axis).then(|| smallvec![Some(own)])?
        }
        MEAN | SUM | REDUCE_MAX | REDUCE_MIN => {
            let reduced: Vec<_> = constant(1)?
                .iter()
                .map(|&axis| first.axis(axis))
                .collect::<Option<_>>()?;
            let mut others = (0..first.shape.len()).filter(|own| !reduced.contains(own));
            let own = if first.shape.len() == rank {
                others.find(|&own| own == axis)
            } else {
                others.nth(axis)
            };
            smallvec![Some(own?)]
        }
        PAD | PADV2 => {
            window.before = windows::margins(graph, operator)?[axis][0];
            padding = Padding::Own;
            smallvec![Some(axis)]
        }
        _ => return None,
    };
    let agrees = |(input, own): (&Tensor<'_>, &Option<usize>)| {
        own.is_none_or(|own| input.shape.get(own) == Some(&extent) && input.scales.len() <= 1)
    };
    let is_sound = padding == Padding::Own || inputs().zip(&axes).all(agrees);
    is_sound.then_some(Dependence {
        axes,
        window,
        padding,
    })
}

/// The same for a convolution or a pooling of `image`.
pub fn along_sliding(
    graph: &Graph<'_>,
    operator: &Operator<'_>,
    sliding: &Sliding,
    image: &Tensor<'_>,
    axis: usize,
) -> Option<Dependence> {
    let (window, padding) = (sliding.windows[axis], sliding.padding(image, axis));
    let channels = graph.output(operator)?.shape[CHANNEL_AXIS];
    let has_channels = |position, own: usize| {
        graph.input(operator, position).is_none_or(|tensor| {
            tensor.shape.get(own) == Some(&channels)
                && tensor.element != INT4
                && (tensor.scales.len() <= 1 || tensor.scales.len() == channels as usize)
        })
    };
    let axes = match operator.code.kind {
        _ if axis != CHANNEL_AXIS => smallvec![Some(axis)],
        // Every band would pad the whole input again.
        CONV_2D if matches!(padding, Padding::Copy(_)) => return None,
        CONV_2D => {
            let is_ungrouped = graph.input(operator, 1)?.shape.last() == image.shape.last();
            (is_ungrouped && has_channels(1, 0) && has_channels(2, 0))
                .then(|| smallvec![None, Some(0), Some(0)])?
        }
        _ if image.shape[CHANNEL_AXIS] != channels => return None,
        DEPTHWISE_CONV_2D => (has_channels(1, axis) && has_channels(2, 0))
            .then(|| smallvec![Some(axis), Some(axis), Some(0)])?,
        _ => smallvec![Some(axis)],
    };
    Some(Dependence {
        axes,
        window,
        padding,
    })
}

/// The axis of `input` that divides the elements as `axis` of `output` does.
fn same_rows(input: &Tensor<'_>, output: &Tensor<'_>, axis: usize) -> Option<usize> {
    let before = |tensor: &Tensor<'_>, axis| {
        tensor.shape[..axis]
            .iter()
            .map(|&extent| extent as u64)
            .fold(1, u64::saturating_mul)
    };
    (0..input.shape.len()).find(|&own| {
        input.shape[own] == output.shape[axis] && before(input, own) == before(output, axis)
    })
}
