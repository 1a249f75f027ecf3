//! Elements of any type as `i64` or `f64`, a block at a time, so that the less common element
//! types share one copy of each kernel.

use bytemuck::Pod;
use half::{bf16, f16};

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};

use super::threads::Target;
use crate::tensor::ElementType;

/// The elements in a block on the stack.
pub(crate) const WIDE_BLOCK: usize = 256;

pub(crate) trait Wide: Copy + Default + PartialOrd {
    /// Fills `block` from element `first` of `bytes` on.
    fn read(element: ElementType, bytes: &[u8], first: usize, block: &mut [Self]);

    /// Stores `block` from element `first` of `bytes` on. Integers wrap; floats saturate at the
    /// integer types' bounds.
    fn write(element: ElementType, bytes: &mut [u8], first: usize, block: &[Self]);

    fn at(element: ElementType, bytes: &[u8], index: usize) -> Self {
        let mut one = [Self::default()];
        Self::read(element, bytes, index, &mut one);
        one[0]
    }
}

fn read<T: Pod, W>(bytes: &[u8], first: usize, block: &mut [W], widen: impl Fn(T) -> W) {
    let elements = bytes[first * size_of::<T>()..].chunks_exact(size_of::<T>());
    for (wide, element) in block.iter_mut().zip(elements) {
        *wide = widen(bytemuck::pod_read_unaligned(element));
    }
}

fn write<T: Pod, W: Copy>(bytes: &mut [u8], first: usize, block: &[W], narrow: impl Fn(W) -> T) {
    let elements = bytes[first * size_of::<T>()..].chunks_exact_mut(size_of::<T>());
    for (element, &wide) in elements.zip(block) {
        element.copy_from_slice(bytemuck::bytes_of(&narrow(wide)));
    }
}

macro_rules! wide {
    ($wide:ty; $same:ident; $($variant:ident $ty:ty),*) => {
        impl Wide for $wide {
            fn read(element: ElementType, bytes: &[u8], first: usize, block: &mut [Self]) {
                match element {
                    $(ElementType::$variant => read(bytes, first, block, |x: $ty| x as Self),)*
                    ElementType::$same => read(bytes, first, block, |x: Self| x),
                    ElementType::F16 => {
                        read(bytes, first, block, |x| f16::from_bits(x).to_f32() as Self);
                    }
                    ElementType::BF16 => {
                        read(bytes, first, block, |x| bf16::from_bits(x).to_f32() as Self);
                    }
                    // Quantised types are refused before they get here.
                    _ => read(bytes, first, block, |x: u8| Self::from(x != 0)),
                }
            }

            fn write(element: ElementType, bytes: &mut [u8], first: usize, block: &[Self]) {
                match element {
                    $(ElementType::$variant => write(bytes, first, block, |x| x as $ty),)*
                    ElementType::$same => write(bytes, first, block, |x| x),
                    ElementType::F16 => {
                        write(bytes, first, block, |x| f16::from_f32(x as f32).to_bits());
                    }
                    ElementType::BF16 => {
                        write(bytes, first, block, |x| bf16::from_f32(x as f32).to_bits());
                    }
                    _ => write(bytes, first, block, |x| u8::from(x != Self::default())),
                }
            }
        }
    };
}

wide!(i64; I64; F32 f32, F64 f64, I8 i8, I16 i16, I32 i32, U8 u8, U16 u16, U32 u32, U64 u64);
wide!(f64; F64; F32 f32, I64 i64, I8 i8, I16 i16, I32 i32, U8 u8, U16 u16, U32 u32, U64 u64);

/// Converts each element of `input` to the type of `output`.
pub(crate) fn convert(
    target: Target,
    [from, to]: [ElementType; 2],
    input: &[u8],
    output: &mut [u8],
) {
    let width = to.bits() as usize / 8;
    target.spread(output, WIDE_BLOCK * width, 1, &|start, output| {
        let first = start / width;
        match (from, to) {
            (ElementType::F16 | ElementType::BF16, ElementType::F32) => {
                widen_halves(
                    from,
                    &bytemuck::cast_slice(input)[first..],
                    bytemuck::cast_slice_mut(output),
                );
            }
            _ if from.is_float() || to.is_float() => {
                through::<f64>([from, to], input, first, output)
            }
            _ => through::<i64>([from, to], input, first, output),
        }
    });
}

fn through<W: Wide>([from, to]: [ElementType; 2], input: &[u8], first: usize, output: &mut [u8]) {
    let (mut block, width) = ([W::default(); WIDE_BLOCK], to.bits() as usize / 8);
    for (index, output) in output.chunks_mut(WIDE_BLOCK * width).enumerate() {
        let block = &mut block[..output.len() / width];
        W::read(from, input, first + index * WIDE_BLOCK, block);
        W::write(to, output, 0, block);
    }
}

/// Fills `output` from the start of `bits`, which are `f16` or `bf16`.
pub(crate) fn widen_halves(element: ElementType, bits: &[u16], output: &mut [f32]) {
    let bits = &bits[..output.len()];
    match element {
        ElementType::F16 => bits.reinterpret_cast::<f16>().convert_to_f32_slice(output),
        _ => bits.reinterpret_cast::<bf16>().convert_to_f32_slice(output),
    }
}
