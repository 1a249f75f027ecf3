//! Placing solid blocks in one pass.

pub(crate) mod layout;
mod long;
pub(crate) mod lowest_fit;
pub(crate) mod occupancy;
pub(crate) mod parts;
pub(crate) mod portfolio;
pub(crate) mod priority;
pub(crate) mod reweigh;
mod skyline;
pub(crate) mod slots;
pub(crate) mod taken;
mod waiting;

/// Blocks placed between two looks at the clock.
const BLOCKS_PER_LOOK: u32 = 256;

/// When a pass gives up.
pub(crate) struct Limit<'a> {
    /// A packing that ends above this is of no use.
    pub height: u64,
    halt: &'a dyn Fn() -> bool,
    blocks: u32,
}

impl<'a> Limit<'a> {
    pub const NONE: Self = Self::new(u64::MAX, &|| false);

    pub const fn new(height: u64, halt: &'a dyn Fn() -> bool) -> Self {
        Self {
            height,
            halt,
            blocks: 0,
        }
    }

    /// To be asked once for each block.
    #[inline]
    pub fn halts(&mut self) -> bool {
        self.blocks += 1;
        self.blocks.is_multiple_of(BLOCKS_PER_LOOK) && (self.halt)()
    }
}
