//! An allocator for runtimes that have no graph: it records one step's requests, plans them, and
//! serves later steps from one block.
//!
//! Put [`Allocator::allocate`] and [`Allocator::free`] behind the runtime's allocation hook, and
//! mark the steps. It deals in addresses and never touches the bytes, so they may be a device's.
//!
//! ```
//! use tenpool::eager::{Allocator, Source};
//!
//! /// Stands for the runtime's ordinary allocator.
//! struct Bump(usize);
//!
//! impl Source for Bump {
//!     fn allocate(&mut self, bytes: usize) -> Option<usize> {
//!         let address = self.0;
//!         self.0 += bytes.next_multiple_of(64);
//!         Some(address)
//!     }
//!
//!     fn free(&mut self, _address: usize, _bytes: usize) {}
//! }
//!
//! let allocator = Allocator::new(Bump(4096), 64)?;
//! for _ in 0..3 {
//!     allocator.begin_step()?;
//!     let mut input = allocator.allocate(1024).unwrap();
//!     for _layer in 0..9 {
//!         let output = allocator.allocate(1024).unwrap();
//!         allocator.free(std::mem::replace(&mut input, output));
//!     }
//!     allocator.free(input);
//!     allocator.end_step()?;
//! }
//! let statistics = allocator.statistics();
//! assert_eq!((statistics.recorded, statistics.served), (10, 20));
//! assert_eq!(statistics.block_bytes, 2048);
//! # Ok::<(), tenpool::eager::Error>(())
//! ```
//!
//! The plan only proposes an address. Whether those bytes are free is checked against what is
//! really live, so no departure from the recording can make two live allocations overlap.

mod block;
mod recording;
mod script;
mod state;

use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

use state::State;

/// The largest alignment, which keeps rounded sizes far from overflow.
const MAX_ALIGNMENT: usize = 1 << 24;

/// The ordinary allocator, from which the block comes too. It is called under the
/// [`Allocator`]'s lock, and must not call it back.
pub trait Source {
    /// The address of `bytes` new bytes, at least one, aligned as [`Allocator::new`] was told.
    fn allocate(&mut self, bytes: usize) -> Option<usize>;

    /// Takes back one whole allocation.
    fn free(&mut self, address: usize, bytes: usize);

    /// Says that this part of a block holds nothing for now, so its pages may be dropped. It must
    /// stay usable.
    fn discard(&mut self, _address: usize, _bytes: usize) {}
}

/// A call that an [`Allocator`] refused. Nothing has changed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The alignment is not a power of two of at most 2^24.
    #[error("the alignment must be a power of two, at most 2^24, not {0}")]
    BadAlignment(usize),
    /// The call is for between steps.
    #[error("a step has begun already")]
    InStep,
    /// There is no step to end.
    #[error("no step has begun")]
    NotInStep,
}

/// What became of the requests made during steps, since the allocator was made. Each is counted
/// once, and all but the `served` ones went to the [`Source`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Statistics {
    /// Requests served from the block.
    pub served: u64,
    /// Requests made before there was a plan.
    pub recorded: u64,
    /// Requests that the plan did not foresee, or whose place was taken or could not be had.
    pub departed: u64,
    /// Requests left out of the plan because they outlived the recorded step.
    pub outliving: u64,
    /// Requests from other threads than the one that began the step.
    pub other_threads: u64,
    /// Requests below [`Allocator::with_smallest`].
    pub small: u64,
    /// The plans made: one, and one more for each lasting change.
    pub plans: u64,
    /// The size of the current plan's block.
    pub block_bytes: u64,
    /// The most bytes that the current plan has live at once, below which no block can be.
    pub lower_bound: u64,
}

/// Serves each step as the last ones went. See the [module](self).
///
/// Dropping it frees every block that holds nothing live, and leaks the others.
pub struct Allocator<S: Source>(Mutex<State<S>>);

impl<S: Source> Allocator<S> {
    /// An allocator whose addresses are multiples of `alignment`, as those of `source` must be.
    pub fn new(source: S, alignment: usize) -> Result<Self, Error> {
        if !alignment.is_power_of_two() || alignment > MAX_ALIGNMENT {
            return Err(Error::BadAlignment(alignment));
        }
        Ok(Self(Mutex::new(State::new(source, alignment))))
    }

    /// Leaves requests below `bytes` to the source, unrecorded. Scalars are what most often comes
    /// and goes between steps, or outlives them, and they save nothing in a block.
    #[must_use]
    pub fn with_smallest(self, bytes: usize) -> Self {
        self.state().smallest = bytes;
        self
    }

    /// Starts a step, which consists of the calling thread's requests.
    pub fn begin_step(&self) -> Result<(), Error> {
        self.state().begin_step()
    }

    /// Ends the step. Plans it if it is the first, or shows a lasting change.
    pub fn end_step(&self) -> Result<(), Error> {
        self.state().end_step()
    }

    /// Ends a step that was cut short, and learns nothing from it.
    pub fn abandon_step(&self) -> Result<(), Error> {
        self.state().abandon_step()
    }

    /// Forgets the plan, so that the next step is recorded. The block is freed as soon as it holds
    /// nothing live.
    pub fn forget(&self) -> Result<(), Error> {
        self.state().forget()
    }

    /// The address of `bytes` bytes, or `None` if the source has none. Any thread may ask, at any
    /// time.
    pub fn allocate(&self, bytes: usize) -> Option<usize> {
        self.state().allocate(bytes.max(1))
    }

    /// Frees an allocation, from any thread and at any time. Returns false, and does nothing, if
    /// `address` is not a live one of this allocator's.
    pub fn free(&self, address: usize) -> bool {
        self.state().free(address)
    }

    /// The number of allocations that have not been freed.
    pub fn live(&self) -> usize {
        self.state().live()
    }

    /// The counts so far.
    pub fn statistics(&self) -> Statistics {
        self.state().statistics
    }

    fn state(&self) -> MutexGuard<'_, State<S>> {
        // A source that panics can cause a leak, but bytes are marked live before they are lent.
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<S: Source> fmt::Debug for Allocator<S> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Allocator")
            .field(&self.statistics())
            .finish()
    }
}
