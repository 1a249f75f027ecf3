//! Products of bytes, four to a lane. They ride in the bits of float vectors, which loads, stores
//! and shuffles leave as they are.

use std::array::from_fn;

use super::portable::Portable;
use super::{Isa, Simd};

pub(crate) type Bits<D> = <<D as Dot>::Floats as Simd>::Vector;

/// An instruction set for integers. Holding a value proves that the processor has it.
pub(crate) trait Dot: Copy {
    type Floats: Simd;
    /// [`add_bytes`](Self::add_bytes) takes each unsigned byte as this much less.
    const BIAS: i32 = 0;

    fn floats(self) -> Self::Floats;
    /// As [`Simd::enter`].
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;
    /// The lower and the upper half of each byte.
    fn nibbles(self, bytes: Bits<Self>) -> [Bits<Self>; 2];
    /// Adds the products in each lane to a partial sum, which starts as zero and takes eight.
    fn add_nibbles(
        self,
        partial: Bits<Self>,
        nibbles: Bits<Self>,
        signed: Bits<Self>,
    ) -> Bits<Self>;
    /// Such a partial sum as floats.
    fn total(self, partial: Bits<Self>) -> Bits<Self>;
    /// Adds the products in each lane to its `i32`. If `SMALL`, `signed` is from -64 to 64.
    fn add_bytes<const SMALL: bool>(
        self,
        sums: Bits<Self>,
        unsigned: Bits<Self>,
        signed: Bits<Self>,
    ) -> Bits<Self>;
}

impl<const N: usize> Dot for Portable<N> {
    type Floats = Self;

    fn floats(self) -> Self {
        self
    }

    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        Simd::enter(self, body)
    }

    fn nibbles(self, bytes: [f32; N]) -> [[f32; N]; 2] {
        [0, 4].map(|shift| bytes.map(|lane| f32::from_bits(lane.to_bits() >> shift & 0x0f0f_0f0f)))
    }

    fn add_nibbles(self, partial: [f32; N], nibbles: [f32; N], signed: [f32; N]) -> [f32; N] {
        self.add_bytes::<false>(partial, nibbles, signed)
    }

    fn total(self, partial: [f32; N]) -> [f32; N] {
        partial.map(|lane| lane.to_bits() as i32 as f32)
    }

    fn add_bytes<const SMALL: bool>(
        self,
        sums: [f32; N],
        unsigned: [f32; N],
        signed: [f32; N],
    ) -> [f32; N] {
        from_fn(|i| {
            let pairs = unsigned[i]
                .to_ne_bytes()
                .into_iter()
                .zip(signed[i].to_ne_bytes());
            let sum: i32 = pairs.map(|(a, b)| i32::from(a) * i32::from(b as i8)).sum();
            f32::from_bits(sums[i].to_bits().wrapping_add_signed(sum))
        })
    }
}

/// The integer instructions that go with an [`Isa`], and have vectors as wide or narrower.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Integers {
    Baseline(Portable<4>),
    #[cfg(target_arch = "aarch64")]
    NeonDot(super::neon::NeonDot),
    #[cfg(target_arch = "x86_64")]
    Avx2(super::x86::Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(super::x86_dot::Avx512Bytes<false>),
    #[cfg(target_arch = "x86_64")]
    Vnni(super::x86_dot::Avx512Bytes<true>),
    #[cfg(test)]
    Wide(Portable<16>),
}

/// [`dispatch`](super::dispatch) for [`Integers`].
macro_rules! dispatch_dot {
    ($integers:expr, $dot:ident => $body:expr) => {{
        use $crate::kernels::vector::dot::{Dot, Integers};
        match $integers {
            Integers::Baseline($dot) => Dot::enter(
                $dot,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            Integers::NeonDot($dot) => Dot::enter(
                $dot,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Integers::Avx2($dot) => Dot::enter(
                $dot,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Integers::Avx512($dot) => Dot::enter(
                $dot,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Integers::Vnni($dot) => Dot::enter(
                $dot,
                #[inline(always)]
                || $body,
            ),
            #[cfg(test)]
            Integers::Wide($dot) => Dot::enter(
                $dot,
                #[inline(always)]
                || $body,
            ),
        }
    }};
}
pub(crate) use dispatch_dot;

impl Integers {
    /// Those for `isa` that this processor has, the fastest first.
    pub(crate) fn available(isa: Isa) -> impl Iterator<Item = Self> {
        let own: [Option<Self>; 3] = match isa {
            Isa::Baseline(_) => [None; 3],
            #[cfg(target_arch = "aarch64")]
            Isa::Neon(_) => [
                super::neon::NeonDot::detect().map(Self::NeonDot),
                None,
                None,
            ],
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(avx2) => [Some(Self::Avx2(avx2)), None, None],
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(avx512) => {
                use super::x86_dot::Avx512Bytes;
                [
                    Avx512Bytes::detect(avx512).map(Self::Vnni),
                    Avx512Bytes::detect(avx512).map(Self::Avx512),
                    super::x86::Avx2::detect().map(Self::Avx2),
                ]
            }
            #[cfg(test)]
            Isa::Wide(wide) => [Some(Self::Wide(wide)), None, None],
        };
        own.into_iter().flatten().chain([Self::Baseline(Portable)])
    }

    pub(crate) fn fastest(isa: Isa) -> Self {
        Self::available(isa)
            .next()
            .unwrap_or(Self::Baseline(Portable))
    }

    /// [`Simd::LANES`].
    pub(crate) fn lanes(self) -> usize {
        fn of<D: Dot>(_: D) -> usize {
            D::Floats::LANES
        }
        dispatch_dot!(self, dot => of(dot))
    }
}
