//! Vectors as plain arrays, for the compiler to map to whatever the target always has.

use std::array::from_fn;

use super::Simd;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Portable<const N: usize>;

impl<const N: usize> Simd for Portable<N> {
    const LANES: usize = N;
    // AVX-512 has 32 registers, and SSE2 has 16.
    const ROWS: usize = if N == 16 { 8 } else { 4 };
    type Vector = [f32; N];
    type Mask = [bool; N];

    #[inline(never)]
    fn enter<R>(self, body: impl FnOnce() -> R) -> R {
        body()
    }

    #[inline(always)]
    fn splat(self, value: f32) -> [f32; N] {
        [value; N]
    }

    #[inline]
    fn add(self, a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|i| a[i] + b[i])
    }

    #[inline]
    fn sub(self, a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|i| a[i] - b[i])
    }

    #[inline]
    fn mul(self, a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|i| a[i] * b[i])
    }

    #[inline]
    fn div(self, a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|i| a[i] / b[i])
    }

    #[inline]
    fn max(self, a: [f32; N], b: [f32; N]) -> [f32; N] {
        from_fn(|i| if a[i] > b[i] { a[i] } else { b[i] })
    }

    #[inline]
    fn to_exponent(self, x: [f32; N]) -> [f32; N] {
        x.map(|lane| f32::from_bits(lane.to_bits() << 23))
    }

    #[inline]
    fn above(self, a: [f32; N], b: [f32; N]) -> [bool; N] {
        from_fn(|i| a[i] > b[i])
    }

    #[inline]
    fn has_bit(self, x: [f32; N], bit: u32) -> [bool; N] {
        x.map(|lane| lane.to_bits() >> bit & 1 == 1)
    }

    #[inline]
    fn mul_add(self, a: [f32; N], b: [f32; N], c: [f32; N]) -> [f32; N] {
        // A fused multiply-add may be a library call.
        from_fn(|i| a[i] * b[i] + c[i])
    }

    #[inline]
    fn clamp(self, x: [f32; N], low: [f32; N], high: [f32; N]) -> [f32; N] {
        from_fn(|i| {
            let raised = if low[i] > x[i] { low[i] } else { x[i] };
            if high[i] < raised { high[i] } else { raised }
        })
    }

    #[inline]
    fn mask(self, bits: u32) -> [bool; N] {
        from_fn(|i| bits >> i & 1 == 1)
    }

    #[inline]
    fn beats(self, x: [f32; N], best: [f32; N]) -> [bool; N] {
        from_fn(|i| x[i] > best[i] || x[i].is_nan())
    }

    #[inline]
    fn select(self, mask: [bool; N], set: [f32; N], clear: [f32; N]) -> [f32; N] {
        from_fn(|i| if mask[i] { set[i] } else { clear[i] })
    }

    #[inline]
    fn zip(self, a: [f32; N], b: [f32; N]) -> [[f32; N]; 2] {
        let lane = |i: usize| [a, b][i % 2][i / 2];
        [from_fn(lane), from_fn(|i| lane(N + i))]
    }

    #[inline]
    fn unzip(self, a: [f32; N], b: [f32; N]) -> [[f32; N]; 2] {
        let lane = |i: usize| [a, b][i / N][i % N];
        [from_fn(|i| lane(2 * i)), from_fn(|i| lane(2 * i + 1))]
    }

    #[inline(always)]
    unsafe fn read(self, from: *const f32) -> [f32; N] {
        // SAFETY: the caller vouches for all lanes.
        unsafe { from.cast::<[f32; N]>().read() }
    }

    #[inline]
    unsafe fn read_masked(self, from: *const f32, mask: [bool; N]) -> [f32; N] {
        from_fn(|i| {
            if mask[i] {
                // SAFETY: the caller vouches for the lanes of the mask.
                unsafe { *from.wrapping_add(i) }
            } else {
                0.0
            }
        })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut f32, value: [f32; N]) {
        // SAFETY: the caller vouches for all lanes.
        unsafe { to.cast::<[f32; N]>().write(value) }
    }

    #[inline]
    unsafe fn write_first(self, to: *mut f32, count: usize, value: [f32; N]) {
        // SAFETY: the caller vouches for `count` lanes, and `value` has more.
        unsafe { to.copy_from_nonoverlapping(value.as_ptr(), count) }
    }
}
