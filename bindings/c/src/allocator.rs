//! `tenpool_allocator`.

use crate::boundary::{produce, required};
use crate::status::{Failure, Status, guard, unknown};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use std::ptr;
use tenpool::eager::{self, Error};

/// A figure of an allocator: requests that were served from the block.
pub const TENPOOL_SERVED: i32 = 100;
/// A figure of an allocator: requests made before there was a plan.
pub const TENPOOL_RECORDED: i32 = 101;
/// A figure of an allocator: requests that the plan did not foresee, or whose place was taken.
pub const TENPOOL_DEPARTED: i32 = 102;
/// A figure of an allocator: requests left out of the plan because they outlived the recorded step.
pub const TENPOOL_OUTLIVING: i32 = 103;
/// A figure of an allocator: requests from other threads than the one that began the step.
pub const TENPOOL_OTHER_THREADS: i32 = 104;
/// A figure of an allocator: requests below `smallest`.
pub const TENPOOL_SMALL: i32 = 105;
/// A figure of an allocator: the plans made.
pub const TENPOOL_PLANS: i32 = 106;
/// A figure of an allocator: the size of the current plan's block.
pub const TENPOOL_BLOCK_BYTES: i32 = 107;
/// A figure of an allocator: the most bytes that the current plan has live at once.
pub const TENPOOL_BLOCK_LOWER_BOUND: i32 = 108;
/// A figure of an allocator: allocations that have not been deallocated.
pub const TENPOOL_LIVE: i32 = 109;

/// A runtime's ordinary allocator. Its functions are called one at a time, on any thread that calls
/// the tenpool_allocator, and must not call that back. tenpool never touches the bytes.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Source {
    /// Passed to each function.
    context: *mut c_void,
    /// Returns memory at the allocator's alignment, or NULL. `bytes` is at least 1.
    allocate: Option<unsafe extern "C" fn(context: *mut c_void, bytes: usize) -> *mut c_void>,
    /// Takes back one whole allocation.
    deallocate:
        Option<unsafe extern "C" fn(context: *mut c_void, address: *mut c_void, bytes: usize)>,
    /// May be NULL. This part of a block holds nothing for now, so its pages may be dropped.
    discard: Option<unsafe extern "C" fn(context: *mut c_void, address: *mut c_void, bytes: usize)>,
}

/// Goes behind the allocation hook of a runtime that has no graph. It records a step's requests,
/// plans them, and serves later steps from one block. A request that departs from the recording goes
/// to the source, and live memory is never handed out twice.
pub struct Allocator(eager::Allocator<Source>);

impl eager::Source for Source {
    fn allocate(&mut self, bytes: usize) -> Option<usize> {
        // SAFETY: whoever made the allocator vouched for its functions and their context.
        let address = unsafe { self.allocate?(self.context, bytes) };
        (!address.is_null()).then(|| address.expose_provenance())
    }

    fn free(&mut self, address: usize, bytes: usize) {
        if let Some(deallocate) = self.deallocate {
            // SAFETY: as above, and this is a whole allocation of theirs.
            unsafe { deallocate(self.context, pointer(address), bytes) }
        }
    }

    fn discard(&mut self, address: usize, bytes: usize) {
        if let Some(discard) = self.discard {
            // SAFETY: as above, and nothing live lies in this part of their allocation.
            unsafe { discard(self.context, pointer(address), bytes) }
        }
    }
}

fn pointer(address: usize) -> *mut c_void {
    ptr::with_exposed_provenance_mut(address)
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::InStep | Error::NotInStep => Status::WrongState.because(error),
            _ => Status::InvalidArgument.because(error),
        }
    }
}

/// `alignment` is a power of two that the source keeps to. Requests below `smallest` bytes are left
/// to the source, unrecorded. The source's functions and context must outlast the allocator.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_allocator_new(
    source: Option<&Source>,
    alignment: usize,
    smallest: usize,
    allocator: Option<&mut MaybeUninit<Box<Allocator>>>,
) -> Status {
    produce(allocator, || {
        let source = *required(source, "source")?;
        required(source.allocate, "source->allocate")?;
        required(source.deallocate, "source->deallocate")?;
        let allocator = eager::Allocator::new(source, alignment)?.with_smallest(smallest);
        Ok(Box::new(Allocator(allocator)))
    })
}

/// Frees every block that holds nothing live, and leaks the others.
#[unsafe(no_mangle)]
extern "C" fn tenpool_allocator_free(_allocator: Option<Box<Allocator>>) {}

/// Starts a step, which consists of the calling thread's requests. Steps do not nest.
#[unsafe(no_mangle)]
extern "C" fn tenpool_allocator_begin_step(allocator: Option<&Allocator>) -> Status {
    guard(|| Ok(required(allocator, "allocator")?.0.begin_step()?))
}

/// Ends the step, and plans it if it is the first or shows a lasting change.
#[unsafe(no_mangle)]
extern "C" fn tenpool_allocator_end_step(allocator: Option<&Allocator>) -> Status {
    guard(|| Ok(required(allocator, "allocator")?.0.end_step()?))
}

/// Ends a step that was cut short, and learns nothing from it.
#[unsafe(no_mangle)]
extern "C" fn tenpool_allocator_abandon_step(allocator: Option<&Allocator>) -> Status {
    guard(|| Ok(required(allocator, "allocator")?.0.abandon_step()?))
}

/// Between steps, forgets the plan. Its block is freed as soon as it holds nothing live.
#[unsafe(no_mangle)]
extern "C" fn tenpool_allocator_forget(allocator: Option<&Allocator>) -> Status {
    guard(|| Ok(required(allocator, "allocator")?.0.forget()?))
}

/// Any thread may call this, in a step or outside one. TENPOOL_OUT_OF_MEMORY if the source fails.
#[unsafe(no_mangle)]
extern "C" fn tenpool_allocator_allocate(
    allocator: Option<&Allocator>,
    bytes: usize,
    address: Option<&mut MaybeUninit<*mut c_void>>,
) -> Status {
    produce(address, || {
        let address = required(allocator, "allocator")?.0.allocate(bytes);
        address.map(pointer).ok_or_else(|| {
            Status::OutOfMemory.because(format_args!("the source refused {bytes} bytes"))
        })
    })
}

/// Any thread may call this, at any time. TENPOOL_STALE_HANDLE if `address` is not a live
/// allocation of this allocator's.
#[unsafe(no_mangle)]
extern "C" fn tenpool_allocator_deallocate(
    allocator: Option<&Allocator>,
    address: *mut c_void,
) -> Status {
    guard(|| {
        if required(allocator, "allocator")?.0.free(address.addr()) {
            return Ok(());
        }
        Err(Status::StaleHandle.because("the address is not a live one of this allocator's"))
    })
}

/// `key` is one of the figures of an allocator. Requests are counted in steps only, each once.
#[unsafe(no_mangle)]
extern "C" fn tenpool_allocator_get(
    allocator: Option<&Allocator>,
    key: i32,
    value: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(value, || {
        let allocator = &required(allocator, "allocator")?.0;
        let statistics = allocator.statistics();
        Ok(match key {
            TENPOOL_SERVED => statistics.served,
            TENPOOL_RECORDED => statistics.recorded,
            TENPOOL_DEPARTED => statistics.departed,
            TENPOOL_OUTLIVING => statistics.outliving,
            TENPOOL_OTHER_THREADS => statistics.other_threads,
            TENPOOL_SMALL => statistics.small,
            TENPOOL_PLANS => statistics.plans,
            TENPOOL_BLOCK_BYTES => statistics.block_bytes,
            TENPOOL_BLOCK_LOWER_BOUND => statistics.lower_bound,
            TENPOOL_LIVE => allocator.live() as u64,
            _ => return Err(unknown("allocator key", key)),
        })
    })
}
