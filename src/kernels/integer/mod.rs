//! Matrix products in integers: of bytes, and of floats by blocks of 4-bit weights.

mod bytes;
mod nibbles;
mod rounded;
#[cfg(test)]
mod tests;

pub(crate) use bytes::{ByteOperands, ByteProduct};
pub(crate) use nibbles::{NibbleProduct, NibbleWeights};
