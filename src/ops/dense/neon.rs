//! NEON, which every 64-bit Arm processor has.

use std::arch::aarch64::*;

use super::simd::{Simd, intrinsics};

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
            let lanes = vornq_u32(vcgtq_f32(x, best), vceqq_f32(x, x));
            Mask { lanes, bits: vaddvq_u32(vandq_u32(lanes, vld1q_u32(BITS.as_ptr()))) }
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
