//! The vector operations that kernels are written in, and the choice of instruction set.

pub(crate) mod dot;
pub(crate) mod math;
#[cfg(target_arch = "aarch64")]
mod neon;
mod portable;
#[cfg(target_arch = "x86_64")]
mod x86;
#[cfg(target_arch = "x86_64")]
mod x86_dot;

#[cfg(target_arch = "aarch64")]
use neon::Neon;
use portable::Portable;
#[cfg(target_arch = "x86_64")]
use x86::{Avx2, Avx512};

/// The widest vector of any instruction set, in floats. Also a cache line.
pub(crate) const MAX_LANES: usize = 16;

/// An instruction set. Holding a value proves that the processor has it.
pub(crate) trait Simd: Copy {
    /// Floats in a vector.
    const LANES: usize;
    /// Rows of a product tile: as many as leave three vectors a row in registers.
    const ROWS: usize;
    type Vector: Copy;
    type Mask: Copy;

    /// Calls `body`, compiled for this instruction set if it is inlined.
    fn enter<R>(self, body: impl FnOnce() -> R) -> R;
    fn splat(self, value: f32) -> Self::Vector;
    fn add(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn sub(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn mul(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    fn div(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// Either of the two if one is NaN.
    fn max(self, a: Self::Vector, b: Self::Vector) -> Self::Vector;
    /// The float whose exponent's bits are the lowest of `x`.
    fn to_exponent(self, x: Self::Vector) -> Self::Vector;
    /// The lanes where `a` is above `b`.
    fn above(self, a: Self::Vector, b: Self::Vector) -> Self::Mask;
    /// The lanes of `x` that have this bit set.
    fn has_bit(self, x: Self::Vector, bit: u32) -> Self::Mask;
    /// `a * b + c`.
    fn mul_add(self, a: Self::Vector, b: Self::Vector, c: Self::Vector) -> Self::Vector;
    /// Raises `x` to `low`, then lowers it to `high`. NaN stays.
    fn clamp(self, x: Self::Vector, low: Self::Vector, high: Self::Vector) -> Self::Vector;
    /// The lanes whose bit is set. Bits past the last lane are ignored.
    fn mask(self, bits: u32) -> Self::Mask;
    /// The lanes where `x` is above `best`, or NaN.
    fn beats(self, x: Self::Vector, best: Self::Vector) -> Self::Mask;
    fn select(self, mask: Self::Mask, set: Self::Vector, clear: Self::Vector) -> Self::Vector;
    /// `a0 b0 a1 b1 ...`
    fn zip(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];
    /// The even and the odd lanes of `a` followed by `b`.
    fn unzip(self, a: Self::Vector, b: Self::Vector) -> [Self::Vector; 2];

    /// # Safety
    /// `LANES` floats at `from` must be readable.
    unsafe fn read(self, from: *const f32) -> Self::Vector;
    /// Lanes outside the mask are zero.
    ///
    /// # Safety
    /// The floats at the mask's lanes must be readable.
    unsafe fn read_masked(self, from: *const f32, mask: Self::Mask) -> Self::Vector;
    /// # Safety
    /// `LANES` floats at `to` must be writable.
    unsafe fn write(self, to: *mut f32, value: Self::Vector);
    /// # Safety
    /// `count` must be below `LANES`, and as many floats at `to` writable.
    unsafe fn write_first(self, to: *mut f32, count: usize, value: Self::Vector);

    /// Hints that `address`, which may be invalid, will be read soon.
    #[inline(always)]
    fn prefetch(self, _address: *const f32) {}

    /// Transposes the first `LANES` vectors.
    #[inline(always)]
    fn transpose(self, square: &mut [Self::Vector; MAX_LANES]) {
        unroll!(round in 0..Self::LANES.ilog2() as usize => {
            let _ = round;
            let before = *square;
            for i in 0..Self::LANES / 2 {
                let pair = self.zip(before[i], before[i + Self::LANES / 2]);
                (square[2 * i], square[2 * i + 1]) = (pair[0], pair[1]);
            }
        });
    }

    #[inline(always)]
    fn zero(self) -> Self::Vector {
        self.splat(0.0)
    }

    /// The first `count` lanes, or all of them.
    #[inline(always)]
    fn first(self, count: usize) -> Self::Mask {
        self.mask((1 << count.min(Self::LANES)) - 1)
    }

    /// The start of `from`, padded with zeros if it is shorter than a vector.
    #[inline(always)]
    fn load(self, from: &[f32]) -> Self::Vector {
        // SAFETY: only lanes inside the slice are read.
        unsafe {
            if from.len() >= Self::LANES {
                self.read(from.as_ptr())
            } else {
                self.read_masked(from.as_ptr(), self.first(from.len()))
            }
        }
    }

    /// Writes as many lanes as `to` has room for.
    #[inline(always)]
    fn store(self, to: &mut [f32], value: Self::Vector) {
        // SAFETY: only lanes inside the slice are written.
        unsafe {
            if to.len() >= Self::LANES {
                self.write(to.as_mut_ptr(), value);
            } else {
                self.write_first(to.as_mut_ptr(), to.len(), value);
            }
        }
    }

    #[inline(always)]
    fn to_array(self, value: Self::Vector) -> [f32; MAX_LANES] {
        let mut lanes = [0.0; MAX_LANES];
        self.store(&mut lanes, value);
        lanes
    }

    #[inline(always)]
    fn sum(self, mut value: Self::Vector) -> f32 {
        for _ in 0..Self::LANES.ilog2() {
            let [even, odd] = self.unzip(value, value);
            value = self.add(even, odd);
        }
        self.to_array(value)[0]
    }

    #[inline(always)]
    fn largest(self, mut value: Self::Vector) -> f32 {
        for _ in 0..Self::LANES.ilog2() {
            let [even, odd] = self.unzip(value, value);
            value = self.max(even, odd);
        }
        self.to_array(value)[0]
    }

    /// Lane `i` is the sum of vector `i`'s lanes.
    #[inline(always)]
    fn sums(self, mut vectors: [Self::Vector; MAX_LANES]) -> Self::Vector {
        unroll!(round in 0..Self::LANES.ilog2() as usize => {
            for i in 0..Self::LANES >> (round + 1) {
                let [even, odd] = self.unzip(vectors[2 * i], vectors[2 * i + 1]);
                vectors[i] = self.add(even, odd);
            }
        });
        vectors[0]
    }
}

/// An instruction set chosen at run time.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Isa {
    /// Four lanes, which the compiler maps to whatever the target has.
    Baseline(Portable<4>),
    #[cfg(target_arch = "aarch64")]
    Neon(Neon),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512),
    /// AVX-512's shapes on any processor.
    #[cfg(test)]
    Wide(Portable<16>),
}

/// Evaluates `$body` with `$simd` bound to the chosen instruction set. Whatever it calls with
/// vectors must be `#[inline(always)]`.
macro_rules! dispatch {
    ($isa:expr, $simd:ident => $body:expr) => {{
        use $crate::kernels::vector::{Isa, Simd};
        match $isa {
            Isa::Baseline($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(target_arch = "aarch64")]
            Isa::Neon($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
            #[cfg(test)]
            Isa::Wide($simd) => Simd::enter(
                $simd,
                #[inline(always)]
                || $body,
            ),
        }
    }};
}
pub(crate) use dispatch;

/// A loop of at most eight rounds, written out so that the arrays it indexes stay in registers.
macro_rules! unroll {
    ($index:ident in 0..$count:expr => $body:block) => {
        unroll!($index, $count, $body, 0 1 2 3 4 5 6 7)
    };
    ($index:ident, $count:expr, $body:block, $($round:literal)*) => {{
        const { assert!($count <= 8, "further rounds would be dropped") };
        $(let $index: usize = $round; if $index < $count $body)*
    }};
}
pub(crate) use unroll;

/// Defines methods whose bodies are intrinsics.
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
macro_rules! intrinsics {
    ($(fn $name:ident($($argument:ident: $kind:ty),*) -> $result:ty $body:block)*) => {$(
        #[inline(always)]
        fn $name(self, $($argument: $kind),*) -> $result {
            // SAFETY: `self` proves that the instructions exist, and these touch only constants.
            unsafe { $body }
        }
    )*};
    ($(unsafe fn $name:ident($($argument:ident: $kind:ty),*) $(-> $result:ty)? $body:block)*) => {$(
        #[inline(always)]
        unsafe fn $name(self, $($argument: $kind),*) $(-> $result)? {
            // SAFETY: `self` proves that the instructions exist; the caller vouches for the memory.
            unsafe { $body }
        }
    )*};
}
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use intrinsics;

impl Isa {
    /// Every instruction set that this processor has, the fastest first.
    pub(crate) fn available() -> impl Iterator<Item = Self> {
        [
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(Self::Avx512),
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(Self::Avx2),
            #[cfg(target_arch = "aarch64")]
            Some(Self::Neon(Neon)),
            Some(Self::Baseline(Portable)),
            #[cfg(test)]
            Some(Self::Wide(Portable)),
        ]
        .into_iter()
        .flatten()
    }

    pub(crate) fn fastest() -> Self {
        Self::available().next().unwrap_or(Self::Baseline(Portable))
    }

    /// [`Simd::LANES`].
    pub(crate) fn lanes(self) -> usize {
        fn of<S: Simd>(_: S) -> usize {
            S::LANES
        }
        dispatch!(self, simd => of(simd))
    }

    /// [`Simd::ROWS`].
    pub(crate) fn rows(self) -> usize {
        fn of<S: Simd>(_: S) -> usize {
            S::ROWS
        }
        dispatch!(self, simd => of(simd))
    }
}
