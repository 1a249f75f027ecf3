//! NEON, which every 64-bit Arm processor has.

use std::arch::aarch64::*;

use super::dot::Dot;
use super::{Simd, intrinsics};

/// Each lane's bit in a mask.
const BITS: [u32; 4] = [1, 2, 4, 8];

#[derive(Clone, Copy, Debug)]
pub(crate) struct Neon;

/// As lanes to select with, and as bits to branch on, because there are no masked loads.
#[derive(Clone, Copy)]
pub(crate) struct Mask {
    lanes: uint32x4_t,
    bits: u32,
}

impl Mask {
    #[inline(always)]
    fn of(lanes: uint32x4_t) -> Self {
        // SAFETY: every 64-bit Arm processor has these instructions, and `BITS` is a whole vector.
        let bits = unsafe { vaddvq_u32(vandq_u32(lanes, vld1q_u32(BITS.as_ptr()))) };
        Self { lanes, bits }
    }
}

impl Simd for Neon {
    const LANES: usize = 4;
    const ROWS: usize = 8;
    type Vector = float32x4_t;
    type Mask = Mask;

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    intrinsics! {
        fn splat(value: f32) -> float32x4_t { vdupq_n_f32(value) }
        fn add(a: float32x4_t, b: float32x4_t) -> float32x4_t { vaddq_f32(a, b) }
        fn sub(a: float32x4_t, b: float32x4_t) -> float32x4_t { vsubq_f32(a, b) }
        fn mul(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmulq_f32(a, b) }
        fn div(a: float32x4_t, b: float32x4_t) -> float32x4_t { vdivq_f32(a, b) }
        fn max(a: float32x4_t, b: float32x4_t) -> float32x4_t { vmaxq_f32(a, b) }
        fn to_exponent(x: float32x4_t) -> float32x4_t {
            vreinterpretq_f32_u32(vshlq_n_u32::<23>(vreinterpretq_u32_f32(x)))
        }
        fn above(a: float32x4_t, b: float32x4_t) -> Mask {
            Mask::of(vcgtq_f32(a, b))
        }
        fn has_bit(x: float32x4_t, bit: u32) -> Mask {
            Mask::of(vtstq_u32(vreinterpretq_u32_f32(x), vdupq_n_u32(1 << bit)))
        }
        fn mul_add(a: float32x4_t, b: float32x4_t, c: float32x4_t) -> float32x4_t {
            vfmaq_f32(c, a, b)
        }
        fn clamp(x: float32x4_t, low: float32x4_t, high: float32x4_t) -> float32x4_t {
            vminq_f32(high, vmaxq_f32(low, x))
        }
        fn mask(bits: u32) -> Mask {
            Mask { lanes: vtstq_u32(vdupq_n_u32(bits), vld1q_u32(BITS.as_ptr())), bits: bits & 15 }
        }
        fn beats(x: float32x4_t, best: float32x4_t) -> Mask {
            Mask::of(vornq_u32(vcgtq_f32(x, best), vceqq_f32(x, x)))
        }
        fn select(mask: Mask, set: float32x4_t, clear: float32x4_t) -> float32x4_t {
            vbslq_f32(mask.lanes, set, clear)
        }
        fn zip(a: float32x4_t, b: float32x4_t) -> [float32x4_t; 2] {
            [vzip1q_f32(a, b), vzip2q_f32(a, b)]
        }
        fn unzip(a: float32x4_t, b: float32x4_t) -> [float32x4_t; 2] {
            [vuzp1q_f32(a, b), vuzp2q_f32(a, b)]
        }
    }

    intrinsics! {
        unsafe fn read(from: *const f32) -> float32x4_t { vld1q_f32(from) }
        unsafe fn read_masked(from: *const f32, mask: Mask) -> float32x4_t {
            if mask.bits == 15 {
                return vld1q_f32(from);
            }
            let mut value = vdupq_n_f32(0.0);
            if mask.bits & 1 != 0 {
                value = vld1q_lane_f32::<0>(from, value);
            }
            if mask.bits & 2 != 0 {
                value = vld1q_lane_f32::<1>(from.wrapping_add(1), value);
            }
            if mask.bits & 4 != 0 {
                value = vld1q_lane_f32::<2>(from.wrapping_add(2), value);
            }
            if mask.bits & 8 != 0 {
                value = vld1q_lane_f32::<3>(from.wrapping_add(3), value);
            }
            value
        }
        unsafe fn write(to: *mut f32, value: float32x4_t) { vst1q_f32(to, value) }
        unsafe fn write_first(to: *mut f32, count: usize, value: float32x4_t) {
            let (mut to, mut rest) = (to, vget_low_f32(value));
            if count & 2 != 0 {
                vst1_f32(to, rest);
                (to, rest) = (to.add(2), vget_high_f32(value));
            }
            if count & 1 != 0 {
                vst1_lane_f32::<0>(to, rest);
            }
        }
    }
}

/// NEON with the dot-product extension.
#[derive(Clone, Copy, Debug)]
pub(crate) struct NeonDot(());

impl NeonDot {
    pub(super) fn detect() -> Option<Self> {
        std::arch::is_aarch64_feature_detected!("dotprod").then_some(Self(()))
    }
}

/// Adds the products of signed bytes in each lane. Its intrinsic is not yet stable.
#[target_feature(enable = "dotprod")]
#[inline]
fn signed_dot(mut sums: float32x4_t, a: float32x4_t, b: float32x4_t) -> float32x4_t {
    // SAFETY: the instruction exists with this feature, and touches only these registers.
    unsafe {
        std::arch::asm!(
            "sdot {sums:v}.4s, {a:v}.16b, {b:v}.16b",
            sums = inout(vreg) sums, a = in(vreg) a, b = in(vreg) b,
            options(pure, nomem, nostack, preserves_flags),
        );
    }
    sums
}

impl Dot for NeonDot {
    type Floats = Neon;
    const BIAS: i32 = 128;

    #[inline(always)]
    fn floats(self) -> Neon {
        Neon
    }

    #[inline(always)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        #[target_feature(enable = "dotprod")]
        fn enabled<R>(body: impl FnOnce() -> R) -> R {
            body()
        }
        // SAFETY: `self` proves that the processor has this feature.
        unsafe { enabled(body) }
    }

    intrinsics! {
        fn nibbles(bytes: float32x4_t) -> [float32x4_t; 2] {
            let bytes = vreinterpretq_u8_f32(bytes);
            [vreinterpretq_f32_u8(vandq_u8(bytes, vdupq_n_u8(15))), vreinterpretq_f32_u8(vshrq_n_u8::<4>(bytes))]
        }
        fn add_nibbles(partial: float32x4_t, nibbles: float32x4_t, signed: float32x4_t) -> float32x4_t {
            signed_dot(partial, nibbles, signed)
        }
        fn total(partial: float32x4_t) -> float32x4_t { vcvtq_f32_s32(vreinterpretq_s32_f32(partial)) }
    }

    #[inline(always)]
    fn add_bytes<const SMALL: bool>(
        self,
        sums: float32x4_t,
        unsigned: float32x4_t,
        signed: float32x4_t,
    ) -> float32x4_t {
        // SAFETY: `self` proves that the instructions exist.
        unsafe {
            let lowered = veorq_u8(vreinterpretq_u8_f32(unsigned), vdupq_n_u8(0x80));
            signed_dot(sums, vreinterpretq_f32_u8(lowered), signed)
        }
    }
}
