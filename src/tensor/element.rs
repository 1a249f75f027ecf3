//! Element types, and the Rust types that stand for them.

use alloc::format;
use core::fmt;

use bytemuck::{Pod, Zeroable};
use serde::{Deserialize, Serialize};

/// The type of a tensor's elements.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum ElementType {
    /// IEEE single precision.
    F32,
    /// IEEE half precision.
    F16,
    /// The upper half of an `f32`.
    BF16,
    /// IEEE double precision.
    F64,
    /// Signed, 8 bits.
    I8,
    /// Signed, 16 bits.
    I16,
    /// Signed, 32 bits.
    I32,
    /// Signed, 64 bits.
    I64,
    /// Unsigned, 8 bits; also raw bytes.
    U8,
    /// Unsigned, 16 bits.
    U16,
    /// Unsigned, 32 bits.
    U32,
    /// Unsigned, 64 bits.
    U64,
    /// One byte, zero for false.
    Bool,
    /// Quantised, signed, 8 bits; lent as `i8`.
    QI8,
    /// Quantised, unsigned, 8 bits; lent as `u8`.
    QU8,
    /// Quantised, signed, 4 bits; lent as `u8`, two to a byte with the first in the low half.
    QI4,
    /// Quantised, unsigned, 4 bits; packed like [`QI4`](Self::QI4).
    QU4,
}

impl ElementType {
    /// The width of one element.
    pub const fn bits(self) -> u32 {
        match self {
            Self::QI4 | Self::QU4 => 4,
            Self::I8 | Self::U8 | Self::Bool | Self::QI8 | Self::QU8 => 8,
            Self::F16 | Self::BF16 | Self::I16 | Self::U16 => 16,
            Self::F32 | Self::I32 | Self::U32 => 32,
            Self::F64 | Self::I64 | Self::U64 => 64,
        }
    }

    /// The bytes that hold `elements` elements, or `None` if that overflows.
    pub const fn bytes_for(self, elements: u64) -> Option<u64> {
        match self.bits() {
            4 => Some(elements.div_ceil(2)),
            bits => elements.checked_mul(bits as u64 / 8),
        }
    }

    /// Whether this is one of the four floating-point types.
    pub const fn is_float(self) -> bool {
        matches!(self, Self::F32 | Self::F16 | Self::BF16 | Self::F64)
    }

    /// Whether elements stand for real numbers through a scale and a zero point.
    pub const fn is_quantized(self) -> bool {
        matches!(self, Self::QI8 | Self::QU8 | Self::QI4 | Self::QU4)
    }

    /// The type whose slices hold these elements: itself, unless it is quantised.
    pub const fn storage(self) -> Self {
        match self {
            Self::QI8 => Self::I8,
            Self::QU8 | Self::QI4 | Self::QU4 => Self::U8,
            plain => plain,
        }
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

mod sealed {
    pub trait Sealed {}
}

/// A Rust type that tensors can be lent as. Only this crate implements it.
pub trait Element: Pod + Send + Sync + sealed::Sealed {
    /// The element type that it stands for.
    const TYPE: ElementType;
}

macro_rules! elements {
    ($($rust:ty => $variant:ident),*) => {$(
        impl sealed::Sealed for $rust {}
        impl Element for $rust {
            const TYPE: ElementType = ElementType::$variant;
        }
    )*};
}

elements!(
    f32 => F32, F16 => F16, Bf16 => BF16, f64 => F64, Bool => Bool,
    i8 => I8, i16 => I16, i32 => I32, i64 => I64,
    u8 => U8, u16 => U16, u32 => U32, u64 => U64
);

macro_rules! bit_patterns {
    ($($(#[$doc:meta])* $name:ident($bits:ty);)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
        #[repr(transparent)]
        pub struct $name(pub $bits);
        // SAFETY: a transparent wrapper of an integer, for which zero is valid.
        unsafe impl Zeroable for $name {}
        // SAFETY: a transparent wrapper of an integer: no padding, and every pattern is valid.
        unsafe impl Pod for $name {}
    )*};
}

bit_patterns! {
    /// The bits of a half-precision float. `bytemuck` casts slices of it to any other such type.
    F16(u16);
    /// The bits of a bfloat16. `bytemuck` casts slices of it to any other such type.
    Bf16(u16);
    /// A truth value, zero for false. Reused bytes may hold anything, which `bool` does not allow.
    Bool(u8);
}
