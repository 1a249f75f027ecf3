//! The numbers that TFLite's schema gives to the fields, operators and types used here.

pub const IDENTIFIER: &[u8] = b"TFL3";
pub const PLAN_NAME: &[u8] = b"OfflineMemoryAllocation";
/// A plan's version, subgraph count and tensor count come before its offsets.
pub const PLAN_HEADER_WORDS: usize = 3;
/// The offset that leaves a tensor to the host.
pub const UNPLANNED: i32 = -1;

pub mod model {
    pub const VERSION: usize = 0;
    pub const OPERATOR_CODES: usize = 1;
    pub const SUBGRAPHS: usize = 2;
    pub const BUFFERS: usize = 4;
    pub const METADATA: usize = 6;
    /// All of these but the version are offsets.
    pub const KNOWN_FIELDS: usize = 10;
}

pub mod operator_code {
    pub const NARROW: usize = 0;
    pub const CUSTOM: usize = 1;
    pub const WIDE: usize = 3;
}

pub mod subgraph {
    pub const TENSORS: usize = 0;
    pub const INPUTS: usize = 1;
    pub const OUTPUTS: usize = 2;
    pub const OPERATORS: usize = 3;
}

pub mod tensor {
    pub const SHAPE: usize = 0;
    pub const TYPE: usize = 1;
    pub const BUFFER: usize = 2;
    pub const NAME: usize = 3;
    pub const IS_VARIABLE: usize = 5;
    pub const EXTERNAL_BUFFER: usize = 10;
}

pub mod operator {
    pub const CODE: usize = 0;
    pub const INPUTS: usize = 1;
    pub const OUTPUTS: usize = 2;
    pub const OPTIONS: usize = 4;
    pub const LARGE_OPTIONS_OFFSET: usize = 9;
}

pub mod buffer {
    pub const DATA: usize = 0;
    pub const OFFSET: usize = 1;
}

pub mod metadata {
    pub const NAME: usize = 0;
    pub const BUFFER: usize = 1;
}

pub mod builtin {
    pub const ADD: i32 = 0;
    pub const CONV_2D: i32 = 3;
    pub const DEPTHWISE_CONV_2D: i32 = 4;
    pub const FULLY_CONNECTED: i32 = 9;
    pub const LOGISTIC: i32 = 14;
    pub const MUL: i32 = 18;
    pub const RELU: i32 = 19;
    pub const RELU6: i32 = 21;
    pub const RESHAPE: i32 = 22;
    pub const SVDF: i32 = 27;
    pub const TANH: i32 = 28;
    pub const MEAN: i32 = 40;
    pub const SUB: i32 = 41;
    pub const UNIDIRECTIONAL_SEQUENCE_LSTM: i32 = 44;
    pub const TRANSPOSE_CONV: i32 = 67;
    pub const SUM: i32 = 74;
    pub const LEAKY_RELU: i32 = 98;
    pub const HARD_SWISH: i32 = 117;
    pub const IF: i32 = 118;
    pub const WHILE: i32 = 119;
    pub const CALL_ONCE: i32 = 129;
}

pub mod element {
    pub const INT16: u8 = 7;
    pub const INT8: u8 = 9;
    pub const RESOURCE: u8 = 13;
    pub const INT4: u8 = 17;

    /// `None` for strings, variants, packed types and types newer than this list.
    pub fn bytes(element: u8) -> Option<u64> {
        match element {
            // uint8, bool
            3 | 6 | INT8 => Some(1),
            // float16, uint16, bfloat16
            1 | 16 | 18 | INT16 => Some(2),
            // float32, int32, uint32
            0 | 2 | 15 => Some(4),
            // int64, complex64, float64, uint64
            4 | 8 | 10 | 12 => Some(8),
            // complex128
            11 => Some(16),
            _ => None,
        }
    }
}
