//! AVX2 and AVX-512.

use std::arch::x86_64::*;

use super::{MAX_LANES, Simd, intrinsics};

/// Defines what differs only by the processor features named.
macro_rules! features {
    ($features:literal) => {
        #[inline(always)]
        fn enter<R>(self, body: impl FnOnce() -> R) -> R {
            #[target_feature(enable = $features)]
            fn enabled<R>(body: impl FnOnce() -> R) -> R {
                body()
            }
            // SAFETY: `self` proves that the processor has these features.
            unsafe { enabled(body) }
        }

        #[inline(always)]
        fn prefetch(self, address: *const f32) {
            // SAFETY: a prefetch never faults, and every x86-64 processor has it.
            unsafe { _mm_prefetch::<_MM_HINT_T0>(address.cast()) }
        }
    };
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx2(());

impl Avx2 {
    pub(super) fn detect() -> Option<Self> {
        (is_x86_feature_detected!("avx2") && is_x86_feature_detected!("fma")).then_some(Self(()))
    }
}

impl Simd for Avx2 {
    const LANES: usize = 8;
    const ROWS: usize = 4;
    type Vector = __m256;
    /// Only the top bit of each lane counts.
    type Mask = __m256i;

    features!("avx2,fma");

    intrinsics! {
        fn splat(value: f32) -> __m256 { _mm256_set1_ps(value) }
        fn add(a: __m256, b: __m256) -> __m256 { _mm256_add_ps(a, b) }
        fn sub(a: __m256, b: __m256) -> __m256 { _mm256_sub_ps(a, b) }
        fn mul(a: __m256, b: __m256) -> __m256 { _mm256_mul_ps(a, b) }
        fn div(a: __m256, b: __m256) -> __m256 { _mm256_div_ps(a, b) }
        fn max(a: __m256, b: __m256) -> __m256 { _mm256_max_ps(a, b) }
        fn to_exponent(x: __m256) -> __m256 {
            _mm256_castsi256_ps(_mm256_slli_epi32::<23>(_mm256_castps_si256(x)))
        }
        fn above(a: __m256, b: __m256) -> __m256i {
            _mm256_castps_si256(_mm256_cmp_ps::<_CMP_GT_OQ>(a, b))
        }
        fn has_bit(x: __m256, bit: u32) -> __m256i {
            _mm256_sllv_epi32(_mm256_castps_si256(x), _mm256_set1_epi32(31 - bit as i32))
        }
        fn mul_add(a: __m256, b: __m256, c: __m256) -> __m256 { _mm256_fmadd_ps(a, b, c) }
        fn clamp(x: __m256, low: __m256, high: __m256) -> __m256 {
            _mm256_min_ps(high, _mm256_max_ps(low, x))
        }
        fn mask(bits: u32) -> __m256i {
            let to_top = _mm256_setr_epi32(31, 30, 29, 28, 27, 26, 25, 24);
            _mm256_sllv_epi32(_mm256_set1_epi32(bits as i32), to_top)
        }
        fn beats(x: __m256, best: __m256) -> __m256i {
            let above = _mm256_cmp_ps::<_CMP_GT_OQ>(x, best);
            _mm256_castps_si256(_mm256_or_ps(above, _mm256_cmp_ps::<_CMP_UNORD_Q>(x, x)))
        }
        fn select(mask: __m256i, set: __m256, clear: __m256) -> __m256 {
            _mm256_blendv_ps(clear, set, _mm256_castsi256_ps(mask))
        }
        fn zip(a: __m256, b: __m256) -> [__m256; 2] {
            let (low, high) = (_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b));
            [_mm256_permute2f128_ps::<0x20>(low, high), _mm256_permute2f128_ps::<0x31>(low, high)]
        }
        fn unzip(a: __m256, b: __m256) -> [__m256; 2] {
            let low = _mm256_permute2f128_ps::<0x20>(a, b);
            let high = _mm256_permute2f128_ps::<0x31>(a, b);
            [_mm256_shuffle_ps::<0x88>(low, high), _mm256_shuffle_ps::<0xdd>(low, high)]
        }
        fn transpose(square: &mut [__m256; MAX_LANES]) -> () {
            // Only the first round crosses the halves of a register, which is slower.
            for i in 0..4 {
                let (a, b) = (square[i], square[i + 4]);
                square[i] = _mm256_permute2f128_ps::<0x20>(a, b);
                square[i + 4] = _mm256_permute2f128_ps::<0x31>(a, b);
            }
            for at in [0, 4] {
                for _ in 0..2 {
                    let [a, b, c, d] = [square[at], square[at + 1], square[at + 2], square[at + 3]];
                    square[at] = _mm256_unpacklo_ps(a, c);
                    square[at + 1] = _mm256_unpackhi_ps(a, c);
                    square[at + 2] = _mm256_unpacklo_ps(b, d);
                    square[at + 3] = _mm256_unpackhi_ps(b, d);
                }
            }
        }
    }

    intrinsics! {
        unsafe fn read(from: *const f32) -> __m256 { _mm256_loadu_ps(from) }
        unsafe fn read_masked(from: *const f32, mask: __m256i) -> __m256 {
            _mm256_maskload_ps(from, mask)
        }
        unsafe fn write(to: *mut f32, value: __m256) { _mm256_storeu_ps(to, value) }
        unsafe fn write_first(to: *mut f32, count: usize, value: __m256) {
            // In pieces, because a masked store takes tens of cycles on Zen 3.
            let (mut to, mut rest) = (to, _mm256_castps256_ps128(value));
            if count & 4 != 0 {
                _mm_storeu_ps(to, rest);
                (to, rest) = (to.add(4), _mm256_extractf128_ps::<1>(value));
            }
            if count & 2 != 0 {
                _mm_storeu_si64(to.cast(), _mm_castps_si128(rest));
                (to, rest) = (to.add(2), _mm_movehl_ps(rest, rest));
            }
            if count & 1 != 0 {
                _mm_store_ss(to, rest);
            }
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Avx512(());

impl Avx512 {
    pub(super) fn detect() -> Option<Self> {
        is_x86_feature_detected!("avx512f").then_some(Self(()))
    }

    intrinsics! {
        // Lanes 0 to 15 are those of `a`, and 16 to 31 those of `b`.
        fn pick(a: __m512, b: __m512, lanes: __m512i, shift: i32) -> [__m512; 2] {
            let shifted = _mm512_add_epi32(lanes, _mm512_set1_epi32(shift));
            [_mm512_permutex2var_ps(a, lanes, b), _mm512_permutex2var_ps(a, shifted, b)]
        }
    }
}

impl Simd for Avx512 {
    const LANES: usize = 16;
    const ROWS: usize = 8;
    type Vector = __m512;
    type Mask = __mmask16;

    features!("avx512f");

    #[inline(always)]
    fn mask(self, bits: u32) -> __mmask16 {
        bits as __mmask16
    }

    intrinsics! {
        fn splat(value: f32) -> __m512 { _mm512_set1_ps(value) }
        fn add(a: __m512, b: __m512) -> __m512 { _mm512_add_ps(a, b) }
        fn sub(a: __m512, b: __m512) -> __m512 { _mm512_sub_ps(a, b) }
        fn mul(a: __m512, b: __m512) -> __m512 { _mm512_mul_ps(a, b) }
        fn div(a: __m512, b: __m512) -> __m512 { _mm512_div_ps(a, b) }
        fn max(a: __m512, b: __m512) -> __m512 { _mm512_max_ps(a, b) }
        fn to_exponent(x: __m512) -> __m512 {
            _mm512_castsi512_ps(_mm512_slli_epi32::<23>(_mm512_castps_si512(x)))
        }
        fn above(a: __m512, b: __m512) -> __mmask16 { _mm512_cmp_ps_mask::<_CMP_GT_OQ>(a, b) }
        fn has_bit(x: __m512, bit: u32) -> __mmask16 {
            _mm512_test_epi32_mask(_mm512_castps_si512(x), _mm512_set1_epi32(1 << bit))
        }
        fn mul_add(a: __m512, b: __m512, c: __m512) -> __m512 { _mm512_fmadd_ps(a, b, c) }
        fn clamp(x: __m512, low: __m512, high: __m512) -> __m512 {
            _mm512_min_ps(high, _mm512_max_ps(low, x))
        }
        fn beats(x: __m512, best: __m512) -> __mmask16 {
            _mm512_cmp_ps_mask::<_CMP_GT_OQ>(x, best) | _mm512_cmp_ps_mask::<_CMP_UNORD_Q>(x, x)
        }
        fn select(mask: __mmask16, set: __m512, clear: __m512) -> __m512 {
            _mm512_mask_blend_ps(mask, clear, set)
        }
        fn zip(a: __m512, b: __m512) -> [__m512; 2] {
            let lanes = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            Self(()).pick(a, b, lanes, 8)
        }
        fn unzip(a: __m512, b: __m512) -> [__m512; 2] {
            let lanes = _mm512_setr_epi32(0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
            Self(()).pick(a, b, lanes, 1)
        }
    }

    intrinsics! {
        unsafe fn read(from: *const f32) -> __m512 { _mm512_loadu_ps(from) }
        unsafe fn read_masked(from: *const f32, mask: __mmask16) -> __m512 {
            _mm512_maskz_loadu_ps(mask, from)
        }
        unsafe fn write(to: *mut f32, value: __m512) { _mm512_storeu_ps(to, value) }
        unsafe fn write_first(to: *mut f32, count: usize, value: __m512) {
            _mm512_mask_storeu_ps(to, (1 << count) - 1, value)
        }
    }
}
