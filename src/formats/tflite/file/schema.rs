//! The numbers that TFLite's schema gives to the fields, operators and types used here.

pub const IDENTIFIER: &str = "TFL3";
pub const PLAN_NAME: &[u8] = b"OfflineMemoryAllocation";
pub const COMPRESSION_NAME: &[u8] = b"COMPRESSION_METADATA";
/// A plan's version, subgraph count and tensor count come before its offsets.
pub const PLAN_HEADER_WORDS: usize = 3;
/// The offset that leaves a tensor to the host.
pub const UNPLANNED: i32 = -1;

/// How a field is stored. A table's `FIELDS` lists those that are known, by slot.
#[derive(Clone, Copy)]
pub enum Stored {
    Byte,
    Word,
    Long,
    Link,
}

use Stored::{Byte, Link, Long, Word};

pub mod model {
    use super::*;
    pub const VERSION: usize = 0;
    pub const OPERATOR_CODES: usize = 1;
    pub const SUBGRAPHS: usize = 2;
    pub const BUFFERS: usize = 4;
    pub const METADATA: usize = 6;
    pub const FIELDS: &[Stored] = &[Word, Link, Link, Link, Link, Link, Link, Link, Link, Link];
}

pub mod operator_code {
    pub const NARROW: usize = 0;
    pub const CUSTOM: usize = 1;
    pub const VERSION: usize = 2;
    pub const WIDE: usize = 3;
}

pub mod subgraph {
    use super::*;
    pub const TENSORS: usize = 0;
    pub const INPUTS: usize = 1;
    pub const OUTPUTS: usize = 2;
    pub const OPERATORS: usize = 3;
    pub const FIELDS: &[Stored] = &[Link, Link, Link, Link, Link, Word];
}

pub mod tensor {
    use super::*;
    pub const SHAPE: usize = 0;
    pub const TYPE: usize = 1;
    pub const BUFFER: usize = 2;
    pub const NAME: usize = 3;
    pub const QUANTIZATION: usize = 4;
    pub const IS_VARIABLE: usize = 5;
    pub const SPARSITY: usize = 6;
    pub const SHAPE_SIGNATURE: usize = 7;
    pub const EXTERNAL_BUFFER: usize = 10;
    pub const FIELDS: &[Stored] = &[
        Link, Byte, Word, Link, Link, Byte, Link, Link, Byte, Link, Word,
    ];
}

pub mod quantization {
    use super::*;
    pub const MINIMA: usize = 0;
    pub const MAXIMA: usize = 1;
    pub const SCALES: usize = 2;
    pub const ZERO_POINTS: usize = 3;
    pub const FIELDS: &[Stored] = &[Link, Link, Link, Link, Byte, Link, Word];
}

pub mod operator {
    use super::*;
    pub const CODE: usize = 0;
    pub const INPUTS: usize = 1;
    pub const OUTPUTS: usize = 2;
    pub const OPTIONS_TYPE: usize = 3;
    pub const OPTIONS: usize = 4;
    pub const CUSTOM_OPTIONS: usize = 5;
    pub const INTERMEDIATES: usize = 8;
    pub const LARGE_OPTIONS_OFFSET: usize = 9;
    pub const FIELDS: &[Stored] = &[
        Word, Link, Link, Byte, Link, Link, Byte, Link, Link, Long, Long, Byte, Link, Word,
    ];
}

pub mod buffer {
    pub const DATA: usize = 0;
    pub const OFFSET: usize = 1;
}

pub mod metadata {
    pub const NAME: usize = 0;
    pub const BUFFER: usize = 1;
}

/// The FlatBuffer in the metadata called [`COMPRESSION_NAME`].
pub mod compression {
    pub const SUBGRAPHS: usize = 1;
    pub const TENSORS: usize = 0;
    pub const TENSOR: usize = 0;
}

/// Operators' options. Where there is a width, the height is in the next slot.
pub mod options {
    use super::*;
    pub const PADDING: usize = 0;
    pub const SAME: u8 = 0;
    pub const VALID: u8 = 1;
    pub const STRIDE_WIDTH: usize = 1;
    pub const POOL_WIDTH: usize = 3;
    pub const CONV_DILATION_WIDTH: usize = 4;
    pub const DEPTHWISE_DILATION_WIDTH: usize = 5;
    pub const CONV_FIELDS: &[Stored] = &[Byte, Word, Word, Byte, Word, Word, Byte];
    pub const DEPTHWISE_FIELDS: &[Stored] = &[Byte, Word, Word, Word, Byte, Word, Word];
    pub const POOL_FIELDS: &[Stored] = &[Byte, Word, Word, Word, Word, Byte];

    /// Of `CONCATENATION` and `GATHER`.
    pub const AXIS: usize = 0;
    pub const CONCATENATION_ACTIVATION: usize = 1;
    pub const CONCATENATION_TYPE: u8 = 10;
    pub const BATCH_DIMS: usize = 1;
    /// Of `PACK` and `UNPACK`.
    pub const PACK_AXIS: usize = 1;
    pub const BLOCK_SIZE: usize = 0;
    pub const ADJOINT_LEFT: usize = 0;
    pub const ADJOINT_RIGHT: usize = 1;
    pub const BEGIN_MASK: usize = 0;
    pub const ELLIPSIS_MASK: usize = 2;
    pub const NEW_AXIS_MASK: usize = 3;
    pub const END_MASK: usize = 1;
    pub const SHRINK_MASK: usize = 4;
    pub const END_IS_OFFSET: usize = 5;
    pub const CONTAINER: usize = 0;
    pub const SHARED_NAME: usize = 1;
}

macro_rules! kinds {
    ($($name:ident)*) => {
        /// A built-in operator, in the order of their codes. `Debug` gives the schema's name.
        #[allow(non_camel_case_types, clippy::upper_case_acronyms)]
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Kind { $($name,)* UNLISTED }

        impl Kind {
            pub fn of(code: i32) -> Self {
                let listed = usize::try_from(code).ok().and_then(|code| [$(Self::$name),*].get(code));
                listed.copied().unwrap_or(Self::UNLISTED)
            }
        }
    };
}

kinds! {
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE
    EMBEDDING_LOOKUP FLOOR FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D
    LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1
    RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH CONCAT_EMBEDDINGS SKIP_GRAM
    CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER BATCH_TO_SPACE_ND
    SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM
    CAST PRELU MAXIMUM ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE
    SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW
    ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK
    REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE RESIZE_NEAREST_NEIGHBOR
    LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND COS
    WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM
    BATCH_MATMUL PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG
    REAL COMPLEX_ABS HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL
    CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE BROADCAST_ARGS RANDOM_STANDARD_NORMAL
    BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1 UNSORTED_SEGMENT_PROD
    UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
    RIGHT_SHIFT
}

pub mod element {
    pub const FLOAT32: u8 = 0;
    pub const INT32: u8 = 2;
    pub const INT64: u8 = 4;
    pub const INT16: u8 = 7;
    pub const INT8: u8 = 9;
    pub const RESOURCE: u8 = 13;
    pub const INT4: u8 = 17;

    /// What the host reserves for an element; `None` for the types that it refuses.
    pub fn bytes(element: u8) -> Option<u64> {
        match element {
            // uint8, bool
            3 | 6 | INT8 | INT4 => Some(1),
            // float16, uint16, bfloat16
            1 | 16 | 18 | INT16 => Some(2),
            // uint32
            15 | FLOAT32 | INT32 | RESOURCE => Some(4),
            // complex64, float64, uint64
            8 | 10 | 12 | INT64 => Some(8),
            // complex128
            11 => Some(16),
            _ => None,
        }
    }
}
