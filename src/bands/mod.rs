//! Choosing which layers of a network to run in bands, to lower the peak of live bytes.
//!
//! A *stage* is a range of layers with one result. It runs once for each *band* of that result's
//! rows, on just the rows of its inputs that the band needs, so what lies between is never whole.
//! "Rows" are the positions along whichever axis is cut, channels included.
//!
//! Every band adds operators, and the host keeps some bytes for each, so the smallest peak is not
//! the smallest arena. This module knows only sizes, dependences between rows, and such costs.

mod emit;
mod measure;
mod search;
mod stage;

pub use emit::{Edges, Emitter};
pub use search::{Banding, Stage, search};

use smallvec::SmallVec;
use std::ops::{Add, AddAssign, Range, Sub};

pub type Rows = Range<u32>;

/// What running something costs, beside its tensors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Cost {
    /// Bytes that the host keeps for good.
    pub persistent: i64,
    /// Bytes that it needs before the first run, and frees for the tensors.
    pub preparing: i64,
    /// Time, in multiplies.
    pub work: i64,
}

impl Add for Cost {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            persistent: self.persistent + other.persistent,
            preparing: self.preparing + other.preparing,
            work: self.work.saturating_add(other.work),
        }
    }
}

impl AddAssign for Cost {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sub for Cost {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self + other.times(-1)
    }
}

impl Cost {
    pub fn times(self, count: i64) -> Self {
        Self {
            persistent: self.persistent * count,
            preparing: self.preparing * count,
            work: self.work.saturating_mul(count),
        }
    }

    /// The work of copying.
    pub fn of_moving(bytes: u64) -> Self {
        let work = (bytes / 4) as i64;
        Self {
            work,
            ..Self::default()
        }
    }
}

/// Layers in the order in which they run, and the values between them.
pub struct Network {
    pub values: Vec<Value>,
    pub layers: Vec<Layer>,
    /// Of all of it as it is.
    pub cost: Cost,
    pub slice: Cost,
    pub join: Cost,
    pub pad: Cost,
    /// The most parts that one join takes.
    pub most_parts: usize,
    /// If values may lie inside and over each other, what their offsets must be multiples of.
    pub sharing: Option<u64>,
}

pub struct Value {
    pub shape: SmallVec<[u32; 4]>,
    /// Zero if it is not in the arena.
    pub bytes: u64,
    /// It is live before each of these layers.
    pub awaits: Range<usize>,
}

pub struct Layer {
    /// A value; without cuts, it is ignored.
    pub output: usize,
    /// The most bytes live while it runs whole.
    pub live_bytes: u64,
    pub scratch_bytes: u64,
    /// Of running it whole.
    pub cost: Cost,
    /// Whether its output may take the place of an input of the same size.
    pub overwrites: bool,
    pub cuts: Vec<Cut>,
}

/// How a layer makes only some rows along one axis of its output.
pub struct Cut {
    pub axis: usize,
    pub reads: SmallVec<[Read; 2]>,
    pub window: Window,
    pub padding: Padding,
    pub for_each_band: Cost,
    pub for_each_row: Cost,
    /// More work for each row if the padding is implicit.
    pub implicit_work: i64,
}

#[derive(Clone, Copy)]
pub struct Read {
    pub value: usize,
    /// Along which it follows the window; `None` if every band needs all of it.
    pub axis: Option<usize>,
}

/// Row `r` of the output reads `size` rows from `r * stride - before` on. Those outside the input
/// are margins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Window {
    pub size: u32,
    pub stride: u32,
    pub before: u32,
}

impl Window {
    pub const SAME_ROW: Self = Self {
        size: 1,
        stride: 1,
        before: 0,
    };
}

/// The ways in which a band can get its margins.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Padding {
    /// There are none, on any axis.
    Needless,
    /// Making them is the layer's own job.
    Own,
    /// From a padded copy of the input.
    Copy(PaddedCopy),
    /// The layer pads any input as it pads the whole one. Rows next to a cut come out wrong, and
    /// are trimmed off.
    Implicit,
    Either(PaddedCopy),
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct PaddedCopy {
    pub row_bytes: u64,
    /// Whether other axes have margins too, so that every band needs the copy.
    pub always: bool,
}
