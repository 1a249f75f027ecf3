//! Which operands of a kernel may share bytes.

use crate::formats::tflite::file::graph::{Graph, Operator, Shape, Tensor};
use crate::formats::tflite::file::schema::Kind::{self, *};
use crate::formats::tflite::file::schema::options::*;

/// For a kernel that reads each element only to write the one at the same place, its inputs.
pub fn element_wise_inputs(kind: Kind) -> Option<usize> {
    match kind {
        ADD | SUB | MUL | DIV | MAXIMUM | MINIMUM | SQUARED_DIFFERENCE | PRELU => Some(2),
        RELU | RELU6 | LEAKY_RELU | HARD_SWISH | LOGISTIC | TANH | ELU => Some(1),
        ABS | NEG | EXP | LOG | SQRT | RSQRT | SQUARE | QUANTIZE | DEQUANTIZE => Some(1),
        _ => None,
    }
}

/// The inputs that the output may overwrite, once they are dead: those of its size.
pub fn overwritable<'g>(
    graph: &'g Graph<'_>,
    operator: &'g Operator<'_>,
) -> impl Iterator<Item = usize> + 'g {
    let form = |tensor: &Tensor<'_>| (tensor.element_bytes(), tensor.elements);
    (0..element_wise_inputs(operator.code.kind).unwrap_or(0))
        .filter_map(|position| operator.inputs.get(position))
        .filter(move |&input| graph.output(operator).map(form) == Some(form(&graph.tensors[input])))
}

/// One tensor holds the same bytes as a run of another.
#[derive(Clone, Copy)]
pub struct Inside {
    pub part: usize,
    pub whole: usize,
    pub offset: u64,
}

/// What an operator does if it only copies runs of bytes. It reads nothing else but constants, and
/// changes nothing if a run is already where it belongs.
pub enum Copies {
    /// From an input to outputs.
    Out(Vec<Inside>),
    /// From inputs to the output.
    In(Vec<Inside>),
}

pub fn copies(graph: &Graph<'_>, operator: &Operator<'_>) -> Option<Copies> {
    let (kind, options) = (operator.code.kind, operator.options);
    let constant = |position| graph.input(operator, position)?.integers();
    let (source, output) = (operator.inputs.get(0)?, operator.outputs.get(0)?);
    let (from, to) = (&graph.tensors[source], &graph.tensors[output]);
    let split = |source, axis| laid_along(graph, source, axis, operator.outputs.iter());
    let offset = match kind {
        SPLIT => return split(operator.inputs.get(1)?, *constant(0)?.first()?).map(Copies::Out),
        SPLIT_V => return split(source, *constant(2)?.first()?).map(Copies::Out),
        UNPACK => return split(source, options.integer(PACK_AXIS, 0)?).map(Copies::Out),
        CONCATENATION | PACK => {
            let axis = options.integer(if kind == PACK { PACK_AXIS } else { AXIS }, 0)?;
            return laid_along(graph, output, axis, operator.inputs.iter()).map(Copies::In);
        }
        RESHAPE | SQUEEZE | EXPAND_DIMS if from.elements == to.elements => 0,
        SLICE => {
            let (starts, mut sizes) = (constant(1)?, constant(2)?);
            for ((size, start), extent) in sizes.iter_mut().zip(&starts).zip(&from.shape) {
                if *size == -1 {
                    *size = extent.checked_sub(*start)?;
                }
            }
            run_offset(from, to, &starts, &sizes)?
        }
        STRIDED_SLICE => {
            let (starts, sizes) = strided_box(graph, operator)?;
            run_offset(from, to, &starts, &sizes)?
        }
        _ => return None,
    };
    let (part, whole) = (output, source);
    (from.element == to.element).then(|| {
        Copies::Out(vec![Inside {
            part,
            whole,
            offset,
        }])
    })
}

/// The parts, if they lie end to end in `whole`: nothing is in front of `axis`.
fn laid_along(
    graph: &Graph<'_>,
    whole: usize,
    axis: i32,
    parts: impl Iterator<Item = usize>,
) -> Option<Vec<Inside>> {
    let tensor = &graph.tensors[whole];
    if tensor.shape[..tensor.axis(axis)?]
        .iter()
        .any(|&extent| extent != 1)
    {
        return None;
    }
    let mut end = 0_u64;
    let inside = |part: usize| {
        let offset = end;
        end = end.checked_add(graph.tensors[part].bytes())?;
        (graph.tensors[part].element == tensor.element).then_some(Inside {
            part,
            whole,
            offset,
        })
    };
    let parts: Vec<_> = parts.map(inside).collect::<Option<_>>()?;
    (end == tensor.bytes()).then_some(parts)
}

/// Where a box of `from` starts, if it is one run of bytes and fills `to`.
fn run_offset(from: &Tensor<'_>, to: &Tensor<'_>, starts: &[i32], sizes: &[i32]) -> Option<u64> {
    if starts.len() != from.shape.len() || sizes.len() != starts.len() {
        return None;
    }
    let (mut first, mut last, mut count) = (0_u64, 0_u64, 1_u64);
    for (axis, (&start, &size)) in starts.iter().zip(sizes).enumerate() {
        let (start, size) = (u64::try_from(start).ok()?, u64::try_from(size).ok()?);
        let extent = from
            .extent(axis)
            .filter(|&extent| size > 0 && start + size <= extent)?;
        first = first.checked_mul(extent)?.checked_add(start)?;
        last = last.checked_mul(extent)?.checked_add(start + size - 1)?;
        count = count.checked_mul(size)?;
    }
    let is_run = last - first == count - 1 && count == to.elements;
    first.checked_mul(from.element_bytes()).filter(|_| is_run)
}

/// The starts and sizes of a strided slice whose strides are all one.
fn strided_box(graph: &Graph<'_>, operator: &Operator<'_>) -> Option<(Shape, Shape)> {
    let constant = |position| graph.input(operator, position)?.integers();
    let mask = |slot| operator.options.integer(slot, 0);
    let (begins, ends, shape) = (constant(1)?, constant(2)?, &graph.input(operator, 0)?.shape);
    let is_plain = mask(ELLIPSIS_MASK)? | mask(NEW_AXIS_MASK)? == 0
        && operator.options.byte(END_IS_OFFSET)? == 0
        && constant(3)?.iter().all(|&stride| stride == 1);
    let axes = shape.iter().enumerate().map(|(axis, &extent)| {
        let (begin, end) = (*begins.get(axis)?, *ends.get(axis)?);
        let is_set = |slot| Some(mask(slot)? >> axis & 1 == 1);
        let index = |at: i32| (if at < 0 { at + extent } else { at }).clamp(0, extent);
        let start = if is_set(BEGIN_MASK)? { 0 } else { index(begin) };
        let stop = if is_set(END_MASK)? {
            extent
        } else {
            index(end)
        };
        Some((
            start,
            if is_set(SHRINK_MASK)? {
                1
            } else {
                stop - start
            },
        ))
    });
    axes.collect::<Option<_>>().filter(|_| is_plain)
}
