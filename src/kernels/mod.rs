//! Loops over slices, with plain parameters. They know nothing of models or of the compiler.
//!
//! A kernel writes its whole output and allocates nothing. Its result depends on its inputs and
//! the instruction set alone: never on addresses, on what its output and scratch held, or on the
//! number of threads.

pub(crate) mod attention;
pub(crate) mod conv;
pub(crate) mod dense;
pub(crate) mod elementwise;
pub(crate) mod function;
pub(crate) mod gather;
pub(crate) mod integer;
pub(crate) mod loss;
pub(crate) mod mask;
pub(crate) mod matmul;
pub(crate) mod norm;
pub(crate) mod optimizer;
pub(crate) mod pooling;
pub(crate) mod quantize;
pub(crate) mod recurrent;
pub(crate) mod reduce;
pub(crate) mod resample;
pub(crate) mod rotary;
pub(crate) mod scan;
pub(crate) mod softmax;
pub(crate) mod stored;
pub(crate) mod strided;
pub(crate) mod sweep;
#[cfg(test)]
pub(crate) mod testing;
pub(crate) mod threads;
pub(crate) mod vector;
pub(crate) mod walk;
pub(crate) mod wide;

/// Fails with what is wrong in the data, such as an index out of range.
pub(crate) type Checked<T = ()> = Result<T, String>;
