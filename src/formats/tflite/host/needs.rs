//! What each reference kernel takes from the arena.

use super::{aligned, custom};
use crate::formats::tflite::file::graph::{Graph, Operator, Tensor};
use crate::formats::tflite::file::schema::Kind::{self, *};
use crate::formats::tflite::file::schema::element::{FLOAT32, INT4, INT8, INT16};
use crate::formats::tflite::file::schema::options::{ADJOINT_LEFT, ADJOINT_RIGHT};
use smallvec::SmallVec;

pub const POINTER_BYTES: u64 = 8;
/// A quantised kernel keeps a multiplier and a shift for each channel.
pub const CHANNEL_BYTES: u64 = 8;
/// The host refuses a kernel that asks for more scratch buffers.
pub const MAX_SCRATCH_BUFFERS: usize = 12;

/// All in bytes.
#[derive(Default)]
pub struct Needs {
    /// Persistent: the operator's parsed options.
    pub options: u64,
    /// Persistent: what the kernel takes when it is created.
    pub state: u64,
    /// Persistent: what it takes when it is prepared, each part aligned.
    pub tables: u64,
    /// Descriptions of its operands, held only while it is prepared.
    pub temporary: u64,
    /// Buffers in the planned section, while it runs.
    pub scratch: SmallVec<[u64; 3]>,
}

/// The sizes of a kernel's options and of its state; `None` if the host has no such kernel.
pub fn fixed_bytes(kind: Kind) -> Option<(u64, u64)> {
    Some(match kind {
        ADD_N | BATCH_TO_SPACE_ND | BROADCAST_ARGS | BROADCAST_TO | CEIL | COS
        | DYNAMIC_UPDATE_SLICE | EMBEDDING_LOOKUP | EXP | EXPAND_DIMS | FILL | FLOOR
        | FLOOR_DIV | FLOOR_MOD | GATHER_ND | LOG | LOGICAL_AND | LOGICAL_NOT | LOGICAL_OR
        | LOG_SOFTMAX | MAXIMUM | MINIMUM | NEG | READ_VARIABLE | REVERSE_V2 | ROUND | SIN
        | SLICE | SQRT | SQUARE | TRANSPOSE | ZEROS_LIKE => (0, 0),
        CUMSUM | RESIZE_BILINEAR | RESIZE_NEAREST_NEIGHBOR => (2, 0),
        ARG_MAX | ARG_MIN | DEPTH_TO_SPACE | SHAPE | SPACE_TO_DEPTH | SPLIT | SPLIT_V => (4, 0),
        CAST | GATHER | PACK | UNPACK => (8, 0),
        RESHAPE | SQUEEZE => (36, 0),
        L2_POOL_2D => (40, 0),
        SELECT_V2 => (0, 1),
        ASSIGN_VARIABLE | SPACE_TO_BATCH_ND => (0, 4),
        RELU6 => (0, 8),
        LOGISTIC | TANH => (0, 16),
        HARD_SWISH => (0, 20),
        ABS | PRELU | RELU | RSQRT => (0, 28),
        EQUAL | NOT_EQUAL | GREATER | GREATER_EQUAL | LESS | LESS_EQUAL => (0, 32),
        QUANTIZE | DEQUANTIZE => (0, 32),
        PAD | PADV2 => (0, 56),
        SQUARED_DIFFERENCE => (0, 112),
        ELU => (0, 256),
        ADD => (8, 60),
        AVERAGE_POOL_2D | MAX_POOL_2D => (40, 32),
        BATCH_MATMUL => (3, 32),
        CALL_ONCE => (4, 8),
        CONCATENATION => (8, 80),
        CONV_2D | DEPTHWISE_CONV_2D => (28, 80),
        DIV => (4, 28),
        FULLY_CONNECTED => (32, 72),
        IF | WHILE => (8, 8),
        L2_NORMALIZATION => (4, 4),
        LEAKY_RELU => (4, 24),
        MEAN | SUM | REDUCE_ALL | REDUCE_MAX | REDUCE_MIN => (1, 44),
        MIRROR_PAD => (4, 20),
        MUL => (4, 36),
        SOFTMAX => (4, 80),
        STRIDED_SLICE => (24, 84),
        SUB => (8, 52),
        SVDF => (12, 36),
        TRANSPOSE_CONV => (20, 88),
        UNIDIRECTIONAL_SEQUENCE_LSTM => (16, 688),
        VAR_HANDLE => (16, 4),
        _ => return None,
    })
}

pub fn options_alignment(kind: Kind, bytes: u64) -> u64 {
    match (kind, bytes) {
        (FULLY_CONNECTED | VAR_HANDLE, _) => POINTER_BYTES,
        (_, ..4) => 1,
        _ => 4,
    }
}

/// The host's full description of a tensor, with its zero points.
pub fn description_bytes(tensor: &Tensor<'_>) -> u64 {
    match tensor.scales.len() as u64 {
        0 => 64,
        count => 64 + 24 + (4 + 4 * count).next_multiple_of(POINTER_BYTES),
    }
}

fn shape_bytes(rank: usize) -> u64 {
    4 + 4 * rank as u64
}

impl Needs {
    /// `None` if the kernel is unknown, or would not accept its operands or options.
    pub fn of(graph: &Graph<'_>, operator: &Operator<'_>) -> Option<Self> {
        let mut needs = Self {
            temporary: temporary_bytes(graph, operator),
            ..Self::default()
        };
        if operator.code.kind == CUSTOM {
            custom::add(&mut needs, graph, operator)?;
        } else {
            (needs.options, needs.state) = fixed_bytes(operator.code.kind)?;
            needs.add_sized(graph, operator)?;
        }
        (needs.scratch.len() <= MAX_SCRATCH_BUFFERS).then_some(needs)
    }

    pub(super) fn keep(&mut self, bytes: u64) {
        self.tables = aligned(self.tables + aligned(bytes));
    }

    fn keep_channels(&mut self, count: u64) {
        self.keep(count * CHANNEL_BYTES / 2);
        self.keep(count * CHANNEL_BYTES / 2);
    }

    /// Adds what depends on the operands.
    fn add_sized(&mut self, graph: &Graph<'_>, operator: &Operator<'_>) -> Option<()> {
        let kind = operator.code.kind;
        let input = |position| graph.input(operator, position);
        let output = || graph.output(operator);
        if let Some(rank) = operator.replaced_rank {
            self.keep(shape_bytes(rank));
        }
        if matches!(
            kind,
            CONV_2D
                | DEPTHWISE_CONV_2D
                | TRANSPOSE_CONV
                | FULLY_CONNECTED
                | CONCATENATION
                | ASSIGN_VARIABLE
        ) {
            let inputs = operator.inputs.iter().map(|input| &graph.tensors[input]);
            let compressed = inputs.filter(|input| input.compressed);
            (self.scratch).extend(compressed.map(Tensor::bytes).take(MAX_SCRATCH_BUFFERS + 1));
        }
        match kind {
            CONV_2D | DEPTHWISE_CONV_2D | FULLY_CONNECTED => {
                let weights = input(1)?;
                match kind {
                    CONV_2D => self.keep_channels(weights.extent(0)?),
                    DEPTHWISE_CONV_2D => self.keep_channels(weights.extent(3)?),
                    _ if weights.scales.len() > 1 => {
                        self.keep_channels(weights.scales.len() as u64)
                    }
                    _ => {}
                }
                if weights.element == INT4 {
                    self.scratch.push(weights.elements);
                }
            }
            TRANSPOSE_CONV => {
                self.keep_channels(input(1)?.extent(0)?);
                let sums = output()?.elements;
                match input(2)?.element {
                    INT8 => self.scratch.push(sums.saturating_mul(4)),
                    INT16 => self.scratch.push(sums.saturating_mul(8)),
                    _ => {}
                }
                if let Some(bias) = input(3).filter(|bias| bias.element == INT16) {
                    self.scratch.push(bias.elements.saturating_mul(8));
                }
            }
            MEAN | SUM | REDUCE_ALL | REDUCE_MAX | REDUCE_MIN => {
                if matches!((kind, input(0)?.element), (MEAN | SUM, INT8 | INT16)) {
                    self.scratch.push(output()?.elements.saturating_mul(4));
                }
                self.scratch.push(4 * input(0)?.shape.len() as u64);
                self.scratch.push(input(1)?.elements.saturating_mul(4));
            }
            SVDF => {
                self.scratch
                    .push(input(0)?.extent(0)? * input(1)?.extent(0)? * 4);
                if input(0)?.element == INT8 {
                    self.scratch.push(output()?.elements.saturating_mul(4));
                }
            }
            // Four of the cell state.
            UNIDIRECTIONAL_SEQUENCE_LSTM => self.scratch.extend([input(19)?.bytes(); 4]),
            MIRROR_PAD => self.scratch.extend([4 * input(0)?.shape.len() as u64; 2]),
            ADD_N => {
                self.scratch
                    .push(POINTER_BYTES * operator.inputs.len() as u64);
                self.keep(if output()?.element == INT8 { 40 } else { 0 });
            }
            CUMSUM | LOG_SOFTMAX if output()?.element == INT8 => self.keep(40),
            EMBEDDING_LOOKUP => self.keep(16),
            SOFTMAX if input(0)?.element == INT16 => (0..2).for_each(|_| self.keep(513 * 2)),
            BATCH_MATMUL => {
                self.keep(if input(0)?.element == FLOAT32 { 0 } else { 28 });
                let left = operator.options.byte(ADJOINT_LEFT)? != 0;
                let right = operator.options.byte(ADJOINT_RIGHT)? == 0;
                // A transposed copy of a factor lasts for good.
                for (factor, is_copied) in [(input(0)?, left), (input(1)?, right)] {
                    let parts = [24, shape_bytes(factor.shape.len()), factor.bytes()];
                    (parts.into_iter().filter(|_| is_copied)).for_each(|bytes| self.keep(bytes));
                }
            }
            _ => {}
        }
        Some(())
    }
}

/// A kernel asks for a description of an operand each time it looks at it, and all last until it
/// has been prepared. For the kernels that look at few, this is a few hundred bytes too much.
fn temporary_bytes(graph: &Graph<'_>, operator: &Operator<'_>) -> u64 {
    let bytes = |tensor: usize| description_bytes(&graph.tensors[tensor]);
    let once = || operator.operands().map(bytes).sum::<u64>();
    let input = |position| operator.inputs.get(position).map_or(0, bytes);
    match operator.code.kind {
        PACK | UNPACK => 0,
        SPLIT | SPLIT_V | IF | WHILE => input(0) + input(2),
        CONV_2D | DEPTHWISE_CONV_2D => 2 * once() - input(2),
        TRANSPOSE_CONV => 2 * once() - input(3) - 2 * input(0),
        MEAN | SUM | REDUCE_ALL | REDUCE_MAX | REDUCE_MIN | TANH => 2 * once(),
        CONCATENATION => once() + input(0),
        _ => once(),
    }
}
