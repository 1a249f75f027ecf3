//! Products of bytes in AVX2 and AVX-512, with or without VNNI.
//!
//! Without it, `maddubs` adds pairs of products in 16 bits, and saturates. That is exact for
//! nibbles, even eight times over, and for small bytes. Other bytes are widened first.

use std::arch::x86_64::*;
use std::mem::transmute;

use super::dot::Dot;
use super::x86::{Avx2, Avx512};
use super::{Simd, intrinsics};

/// Defines the products from one width's intrinsics, and any that does them all in one.
macro_rules! products {
    ($floats:ty, $ints:ty, $and:ident, $splat:ident, $left:ident, $right:ident, $signed_right:ident,
     $add16:ident, $add32:ident, $maddubs:ident, $madd:ident, $convert:ident $(, $has:ident, $vnni:ident)?) => {
        intrinsics! {
            fn nibbles(bytes: $floats) -> [$floats; 2] {
                let (bytes, mask) = (transmute::<$floats, $ints>(bytes), $splat(0x0f0f));
                transmute::<[$ints; 2], [$floats; 2]>([$and(bytes, mask), $and($right::<4>(bytes), mask)])
            }
            fn add_nibbles(partial: $floats, nibbles: $floats, signed: $floats) -> $floats {
                let [partial, a, b] = transmute::<[$floats; 3], [$ints; 3]>([partial, nibbles, signed]);
                $(if $has { return transmute::<$ints, $floats>($vnni(partial, a, b)); })?
                transmute::<$ints, $floats>($add16(partial, $maddubs(a, b)))
            }
            fn total(partial: $floats) -> $floats {
                let partial = transmute::<$floats, $ints>(partial);
                $(if $has { return $convert(partial); })?
                $convert($madd(partial, $splat(1)))
            }
        }

        #[inline(always)]
        fn add_bytes<const SMALL: bool>(self, sums: $floats, unsigned: $floats, signed: $floats) -> $floats {
            // SAFETY: `self` proves that the instructions exist, and any bits are a valid vector.
            unsafe {
                let [sums, a, b] = transmute::<[$floats; 3], [$ints; 3]>([sums, unsigned, signed]);
                $(if $has { return transmute::<$ints, $floats>($vnni(sums, a, b)); })?
                let products = if SMALL {
                    $madd($maddubs(a, b), $splat(1))
                } else {
                    let even = $madd($and(a, $splat(0xff)), $signed_right::<8>($left::<8>(b)));
                    $add32(even, $madd($right::<8>(a), $signed_right::<8>(b)))
                };
                transmute::<$ints, $floats>($add32(sums, products))
            }
        }
    };
}

impl Dot for Avx2 {
    type Floats = Self;

    #[inline(always)]
    fn floats(self) -> Self {
        self
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        Simd::enter(self, body)
    }

    products!(
        __m256,
        __m256i,
        _mm256_and_si256,
        _mm256_set1_epi16,
        _mm256_slli_epi16,
        _mm256_srli_epi16,
        _mm256_srai_epi16,
        _mm256_add_epi16,
        _mm256_add_epi32,
        _mm256_maddubs_epi16,
        _mm256_madd_epi16,
        _mm256_cvtepi32_ps
    );
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512Bytes<const VNNI: bool>(Avx512);

impl<const VNNI: bool> Avx512Bytes<VNNI> {
    pub(super) fn detect(floats: Avx512) -> Option<Self> {
        let has_bytes =
            is_x86_feature_detected!("avx512bw") && is_x86_feature_detected!("avx512vl");
        (has_bytes && (!VNNI || is_x86_feature_detected!("avx512vnni"))).then_some(Self(floats))
    }
}

impl<const VNNI: bool> Dot for Avx512Bytes<VNNI> {
    type Floats = Avx512;

    #[inline(always)]
    fn floats(self) -> Avx512 {
        self.0
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "avx512f,avx512bw,avx512vl")]
        fn without<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        #[target_feature(enable = "avx512f,avx512bw,avx512vl,avx512vnni")]
        fn with<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves that the processor has these features.
        unsafe { if VNNI { with(body) } else { without(body) } }
    }

    products!(
        __m512,
        __m512i,
        _mm512_and_si512,
        _mm512_set1_epi16,
        _mm512_slli_epi16,
        _mm512_srli_epi16,
        _mm512_srai_epi16,
        _mm512_add_epi16,
        _mm512_add_epi32,
        _mm512_maddubs_epi16,
        _mm512_madd_epi16,
        _mm512_cvtepi32_ps,
        VNNI,
        _mm512_dpbusd_epi32
    );
}
