//! The custom kernels that come with the host: signal processing, detection and decoding.

use super::aligned;
use super::needs::{Needs, POINTER_BYTES};
use crate::formats::tflite::file::flex::Map;
use crate::formats::tflite::file::graph::{Graph, Operator, Role, Tensor};
use crate::formats::tflite::file::schema::element::FLOAT32;

pub const ETHOS: &[u8] = b"ethos-u";
pub const DECODE: &[u8] = b"TFLM_DECODE";
const DETECTION: &[u8] = b"TFLite_Detection_PostProcess";
pub const CIRCULAR_BUFFER: &[u8] = b"CIRCULAR_BUFFER";

/// `None` if the kernel is unknown, or its options cannot be read.
pub fn add(needs: &mut Needs, graph: &Graph<'_>, operator: &Operator<'_>) -> Option<()> {
    let options = Map::read(operator.custom_options());
    let option = |index| options.as_ref()?.nth(index);
    let input = |position| graph.input(operator, position);
    needs.state = match operator.code.custom {
        b"BasicClassifier" | b"SignalFftAutoScale" | b"SignalFilterBankSquareRoot" => 0,
        b"SignalEnergy" | b"SignalFilterBankLog" | b"SignalWindow" | CIRCULAR_BUFFER => 8,
        b"SignalPCAN" => 4,
        b"SignalFilterBank" => 64 + aligned(8 * (option(0)? + 1)),
        b"SignalFilterBankSpectralSubtraction" => 56 + aligned(4 * option(4)?),
        b"SignalStacker" => {
            let frames = option(1)? + option(2)? + 1;
            56 + aligned(ring_bytes(option(0)? * frames))
        }
        b"SignalDelay" => {
            let frame = last_extent(input(0)?, 1)?;
            keep_rows(needs, input(0)?, frame, 2, ring_bytes(frame + option(0)?))?;
            32
        }
        b"SignalFramer" => {
            let samples = option(0)?.checked_next_multiple_of(option(1)?)?;
            keep_rows(
                needs,
                input(0)?,
                last_extent(input(0)?, 1)?,
                2,
                ring_bytes(samples),
            )?;
            40
        }
        b"SignalOverlapAdd" => {
            let frames = input(0)?;
            let (frame, count) = (last_extent(frames, 1)?, last_extent(frames, 2)?);
            keep_rows(
                needs,
                frames,
                frame * count,
                1,
                frame * frames.element_bytes(),
            )?;
            32
        }
        b"SignalRfft" => {
            needs.scratch.push(option(1)? * input(0)?.element_bytes());
            48 + aligned(fourier_bytes(input(0)?, option(1)?))
        }
        b"SignalIrfft" => {
            let header = if input(0)?.element == FLOAT32 { 16 } else { 0 };
            32 + aligned(header + fourier_bytes(input(0)?, option(1)?))
        }
        DETECTION => {
            detection_scratch(needs, input(0)?.extent(1)?, input(1)?, options.as_ref()?)?;
            112
        }
        DECODE => {
            decoders(needs, graph, operator)?;
            0
        }
        _ => return None,
    };
    Some(())
}

fn last_extent(tensor: &Tensor<'_>, from_end: usize) -> Option<u64> {
    tensor.extent(tensor.shape.len().checked_sub(from_end)?)
}

/// A ring of 16-bit samples, each stored twice.
fn ring_bytes(samples: u64) -> u64 {
    40 + 4 * aligned(samples.saturating_mul(16)) / 16
}

/// A transform's header, twiddles and work area.
fn fourier_bytes(samples: &Tensor<'_>, length: u64) -> u64 {
    288 + length * samples.element_bytes() * 5 / 2
}

/// A state for each `row` elements of the input, and `lists` of pointers to those.
fn keep_rows(
    needs: &mut Needs,
    input: &Tensor<'_>,
    row: u64,
    lists: u64,
    state: u64,
) -> Option<()> {
    let rows = input.elements.checked_div(row)?;
    (0..lists).for_each(|_| needs.keep(rows.saturating_mul(POINTER_BYTES)));
    needs.keep(rows.saturating_mul(aligned(state)));
    Some(())
}

fn detection_scratch(
    needs: &mut Needs,
    boxes: u64,
    scores: &Tensor<'_>,
    options: &Map<'_>,
) -> Option<()> {
    let (most, classes) = (options.get("max_detections")?, options.get("num_classes")?);
    let words = |count: u64| (count * boxes).saturating_mul(4);
    needs
        .scratch
        .extend([boxes, words(4), scores.extent(1)? * scores.extent(2)? * 4]);
    let counts = [
        1,
        1,
        most,
        most,
        1,
        most,
        classes.max(most),
        boxes.min(most),
    ];
    needs.scratch.extend(counts.map(words));
    Some(())
}

fn decoders(needs: &mut Needs, graph: &Graph<'_>, operator: &Operator<'_>) -> Option<()> {
    const TABLE: u8 = 0;
    const HUFFMAN: u8 = 1;
    const PRUNED: u8 = 2;
    needs.keep(POINTER_BYTES * operator.outputs.len() as u64);
    for (position, output) in operator.outputs.iter().enumerate() {
        match *graph.input(operator, 2 * position + 1)?.data.first()? {
            TABLE => needs.keep(72),
            HUFFMAN => needs.keep(56),
            PRUNED => {
                // It copies the zero points, unless they are all zero or there is only one.
                needs.keep(80);
                let points = graph.tensors[output].zero_points;
                if points.len() > 1 && points.iter().take(1 << 16).any(|&point| point != [0; 8]) {
                    needs.keep(points.len() as u64);
                }
            }
            _ => return None,
        }
    }
    Some(())
}

/// An output whose kernel uses more bytes, or uses them for longer, than the model declares.
pub fn unsound_output(graph: &Graph<'_>, operator: &Operator<'_>) -> Option<(usize, &'static str)> {
    if operator.code.is_custom(CIRCULAR_BUFFER) {
        let history = operator.outputs.get(0)?;
        let fault = "holds state between runs but is no variable";
        return (graph.tensors[history].role != Role::Variable).then_some((history, fault));
    }
    let options =
        Map::read(operator.custom_options()).filter(|_| operator.code.is_custom(DETECTION))?;
    let found = options.get("max_detections")? * options.get("max_classes_per_detection")?;
    let mut outputs = operator.outputs.iter().zip([4 * found, found, found]);
    let (short, _) = outputs.find(|&(output, written)| graph.tensors[output].elements < written)?;
    Some((short, "is smaller than what its kernel writes"))
}
