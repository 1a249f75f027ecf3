//! A tensor's first value.

use core::f64::consts::TAU;

use serde::{Deserialize, Serialize};

use super::{ElementType, Layout};

#[cfg(target_os = "none")]
use libm::{cos, log as ln, sqrt};
#[cfg(not(target_os = "none"))]
use system::{cos, ln, sqrt};

/// `core` lacks these functions.
#[cfg(not(target_os = "none"))]
mod system {
    pub fn cos(x: f64) -> f64 {
        x.cos()
    }

    pub fn ln(x: f64) -> f64 {
        x.ln()
    }

    pub fn sqrt(x: f64) -> f64 {
        x.sqrt()
    }
}

/// What a tensor holds when it becomes valid.
///
/// The random forms need a floating-point type, and scale with the fans `in` and `out`: both are
/// a vector's length; a matrix has `in` rows and `out` columns; and for `N` filters of `C`
/// channels and `H` by `W` points, they are `CHW` and `NHW`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Initializer {
    /// Whatever its bytes held before.
    #[default]
    None,
    /// Every element is zero.
    Zeros,
    /// Every element is one, and so is every stored scale.
    Ones,
    /// Normal, with variance `1 / in`.
    LecunNormal,
    /// Uniform within `±sqrt(3 / in)`.
    LecunUniform,
    /// Normal, with variance `2 / (in + out)`.
    XavierNormal,
    /// Uniform within `±sqrt(6 / (in + out))`.
    XavierUniform,
    /// Normal, with variance `2 / in`.
    HeNormal,
    /// Uniform within `±sqrt(6 / in)`.
    HeUniform,
}

impl Initializer {
    pub(crate) fn is_random(self) -> bool {
        !matches!(self, Self::None | Self::Zeros | Self::Ones)
    }

    /// Writes the elements of a tensor. The values depend on the arguments alone.
    pub(crate) fn fill(
        self,
        bytes: &mut [u8],
        element: ElementType,
        shape: &[u64],
        layout: Layout,
        seed: u64,
    ) {
        let (fan_in, fan_out) = fans(shape, layout);
        let variance = match self {
            Self::None => return,
            Self::Zeros => return bytes.fill(0),
            Self::Ones => return write(bytes, element, || 1.0),
            Self::LecunNormal | Self::LecunUniform => 1.0 / fan_in,
            Self::XavierNormal | Self::XavierUniform => 2.0 / (fan_in + fan_out),
            Self::HeNormal | Self::HeUniform => 2.0 / fan_in,
        };
        let mut random = SplitMix(SplitMix(seed).next());
        if matches!(
            self,
            Self::LecunNormal | Self::XavierNormal | Self::HeNormal
        ) {
            write(bytes, element, || sqrt(variance) * random.normal());
        } else {
            let limit = sqrt(3.0 * variance);
            write(bytes, element, || limit * (2.0 * random.unit() - 1.0));
        }
    }
}

fn fans(shape: &[u64], layout: Layout) -> (f64, f64) {
    let product = |axes: &[u64]| axes.iter().map(|&length| length as f64).product::<f64>();
    match (shape, layout) {
        ([] | [_], _) => (product(shape), product(shape)),
        (&[rows, columns], _) => (rows as f64, columns as f64),
        ([filters, _, points @ ..], Layout::Nchw) | ([filters, points @ .., _], Layout::Nhwc) => {
            (product(&shape[1..]), *filters as f64 * product(points))
        }
    }
}

fn write(bytes: &mut [u8], element: ElementType, mut value: impl FnMut() -> f64) {
    fn each<const N: usize>(bytes: &mut [u8], next: impl FnMut() -> [u8; N]) {
        bytes.as_chunks_mut().0.fill_with(next);
    }
    match (element, element.bits()) {
        (ElementType::F64, _) => each(bytes, || value().to_ne_bytes()),
        (ElementType::F32, _) => each(bytes, || (value() as f32).to_ne_bytes()),
        (ElementType::F16, _) => each(bytes, || half_bits(value() as f32).to_ne_bytes()),
        (ElementType::BF16, _) => each(bytes, || {
            (((value() as f32).to_bits() >> 16) as u16).to_ne_bytes()
        }),
        (_, 4) => bytes.fill(value() as u8 * 0x11),
        (_, 8) => bytes.fill(value() as u8),
        (_, 16) => each(bytes, || (value() as u16).to_ne_bytes()),
        (_, 32) => each(bytes, || (value() as u32).to_ne_bytes()),
        _ => each(bytes, || (value() as u64).to_ne_bytes()),
    }
}

/// Rounds towards zero, so that uniform values stay within their limit. No initializer comes near
/// the largest half-precision number.
fn half_bits(value: f32) -> u16 {
    const SUBNORMAL_STEPS: f32 = (1 << 24) as f32;
    let steps = value.abs() * SUBNORMAL_STEPS;
    let magnitude = if steps < 1024.0 {
        steps as u32
    } else {
        (value.abs().to_bits() >> 13) - ((127 - 15) << 10)
    };
    u16::from(value.is_sign_negative()) << 15 | magnitude as u16
}

/// The SplitMix64 generator.
struct SplitMix(u64);

impl SplitMix {
    fn next(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Uniform in `[0, 1)`.
    fn unit(&mut self) -> f64 {
        (self.next() >> 11) as f64 / (1u64 << 53) as f64
    }

    /// Standard normal, by the Box-Muller transform.
    fn normal(&mut self) -> f64 {
        sqrt(-2.0 * ln(1.0 - self.unit())) * cos(TAU * self.unit())
    }
}
