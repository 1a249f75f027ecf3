//! A pool's memories and their arenas.

use super::{Pool, Tensor, inner, inner_mut};
use crate::boundary::{array, lent, limit, produce, required};
use crate::plan::{
    TENPOOL_ARENA_ALIGNMENT, TENPOOL_ARENA_BYTES, TENPOOL_LOWER_BOUND, TENPOOL_OPTIMAL,
    TENPOOL_PRESENT_BYTES,
};
use crate::status::{Result, Status, guard, unknown};
use std::ffi::c_void;
use std::mem::MaybeUninit;
use tenpool::pool::{Allocation, ArenaPlan, Error, ErrorKind};

/// A memory's flag: the host cannot reach it, as on a device. It is planned, and never allocated,
/// zeroed or read; borrow from it with tenpool_pool_lend.
pub const TENPOOL_MEMORY_NOT_ADDRESSABLE: u32 = 1;
/// An allocation's flag: your arenas are not zeroed, so a long-term tensor starts with what you put
/// at its offset.
pub const TENPOOL_KEEP_CONTENTS: u32 = 1;

/// Your bytes, as the arena of one memory.
#[repr(C)]
pub struct Arena {
    memory: usize,
    data: *mut c_void,
    bytes: usize,
}

pub(super) fn number(memory: usize) -> Result<u8> {
    u8::try_from(memory).map_err(|_| unknown("memory", memory))
}

fn has_flag(flags: u32, only: u32) -> Result<bool> {
    match flags & !only {
        0 => Ok(flags == only),
        _ => Err(unknown("combination of flags", flags)),
    }
}

/// Describes one of the 256 memories, which by default are TENPOOL_UNLIMITED and have no flags.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_set_memory(
    pool: Option<&mut Pool>,
    memory: usize,
    capacity: u64,
    flags: u32,
) -> Status {
    guard(|| {
        let (pool, memory) = (inner_mut(pool)?, number(memory)?);
        pool.set_addressable(memory, !has_flag(flags, TENPOOL_MEMORY_NOT_ADDRESSABLE)?)?;
        Ok(pool.set_capacity(memory, limit(capacity))?)
    })
}

fn arenas(pool: Option<&Pool>) -> Result<&[ArenaPlan]> {
    let pool = inner(pool)?;
    pool.window().ok_or(Error::from(ErrorKind::NoPlan))?;
    Ok(pool.arenas())
}

fn figure(arenas: &[ArenaPlan], key: i32) -> Result<u64> {
    let mut arenas = arenas.iter();
    match key {
        TENPOOL_ARENA_BYTES => Ok(arenas.map(|arena| arena.bytes).sum()),
        TENPOOL_LOWER_BOUND => Ok(arenas.map(|arena| arena.minimum_bytes).sum()),
        TENPOOL_OPTIMAL => Ok(arenas.all(|arena| arena.optimal).into()),
        TENPOOL_ARENA_ALIGNMENT => Ok(arenas.map(|arena| arena.alignment).max().unwrap_or(1)),
        TENPOOL_PRESENT_BYTES => Ok(arenas.map(|arena| arena.present_bytes).sum()),
        _ => Err(unknown("pool key", key)),
    }
}

/// A figure of a finalized pool, over all its memories. The keys start at TENPOOL_ARENA_BYTES.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_get(
    pool: Option<&Pool>,
    key: i32,
    value: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(value, || figure(arenas(pool)?, key))
}

/// The same for one memory.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_get_memory(
    pool: Option<&Pool>,
    memory: usize,
    key: i32,
    value: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(value, || {
        let memory = usize::from(number(memory)?);
        figure(arenas(pool)?.get(memory..=memory).unwrap_or_default(), key)
    })
}

/// A tensor's offset in the arena of its memory, in a finalized pool.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_offset(
    pool: Option<&Pool>,
    tensor: Tensor,
    offset: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(offset, || {
        let pool = inner(pool)?;
        match pool.placements(tensor.id())?.next() {
            Some(placement) => Ok(placement.offset),
            None => Err(Status::WrongState.because(format_args!(
                "tensor {:?}: it has no memory: it is external, or has no order that was planned",
                pool.info(tensor.id())?.name()
            ))),
        }
    })
}

/// Allocates a zeroed arena for each addressable memory.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_allocate(pool: Option<&mut Pool>) -> Status {
    // SAFETY: no array is read.
    unsafe { tenpool_pool_allocate_with(pool, std::ptr::null(), 0, 0) }
}

/// The same with your bytes as the arena of memory 0, and ZEROES as many of them as the plan needs;
/// tenpool_pool_allocate_with can keep them. They must last until the pool is deallocated, reset or
/// freed.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_allocate_in(
    pool: Option<&mut Pool>,
    arena: *mut c_void,
    bytes: usize,
) -> Status {
    let arena = Arena {
        memory: 0,
        data: arena,
        bytes,
    };
    // SAFETY: this is an array of one, and the caller vouches for its bytes.
    unsafe { tenpool_pool_allocate_with(pool, &raw const arena, 1, 0) }
}

/// The same with your bytes for any of the memories. They are zeroed unless `flags` is
/// TENPOOL_KEEP_CONTENTS.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_allocate_with(
    pool: Option<&mut Pool>,
    arenas: *const Arena,
    count: usize,
    flags: u32,
) -> Status {
    guard(|| {
        let mut allocation = Allocation::new().initialize(!has_flag(flags, TENPOOL_KEEP_CONTENTS)?);
        // SAFETY: the caller passes an array of that length.
        let arenas = unsafe { array(arenas, count, "arenas") }?;
        for (index, arena) in arenas.iter().enumerate() {
            let end = |arena: &Arena| arena.data.addr().saturating_add(arena.bytes);
            let meets = |other: &Arena| {
                arena.data.addr().max(other.data.addr()) < end(arena).min(end(other))
            };
            if arenas[..index]
                .iter()
                .any(|other| other.memory == arena.memory || meets(other))
            {
                return Err(Status::InvalidArgument.because("two arenas share bytes or a memory"));
            }
            // SAFETY: the caller keeps these bytes for as long as the pool holds them.
            let bytes = unsafe { lent(arena.data, arena.bytes, "arena") }?;
            allocation = allocation.arena(number(arena.memory)?, bytes);
        }
        let pool = required(pool, "pool")?;
        pool.tensors.allocate_with(allocation)?;
        if !pool.typical.is_empty() {
            pool.sizes.reserve(pool.tensors.tensors().count());
        }
        Ok(())
    })
}

/// Between iterations, replaces the arena of a memory that has no long-term tensor, so that several
/// pools can take turns in the same bytes. They are not zeroed. With NULL and 0, the pool has no
/// arena there and begins no order until it is given one. An arena of the pool's own is freed.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_exchange_arena(
    pool: Option<&mut Pool>,
    memory: usize,
    arena: *mut c_void,
    bytes: usize,
) -> Status {
    guard(|| {
        let is_none = arena.is_null() && bytes == 0;
        // SAFETY: the caller keeps these bytes for as long as the pool holds them.
        let arena = unsafe { lent(arena, bytes, "arena") }?;
        let mut arena = (!is_none).then(|| arena.into());
        Ok(inner_mut(pool)?.exchange_arena(number(memory)?, &mut arena)?)
    })
}

/// Uses your bytes as an external tensor's storage. They are not copied, and must last until the
/// pool is deallocated, reset or freed.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_fill(
    pool: Option<&mut Pool>,
    tensor: Tensor,
    data: *mut c_void,
    bytes: usize,
) -> Status {
    guard(|| {
        // SAFETY: the caller keeps these bytes for as long as the pool holds them.
        let data = unsafe { lent(data, bytes, "data") }?;
        Ok(inner_mut(pool)?.fill(tensor.id(), data)?)
    })
}

/// Gives up the arenas and all external storage, and brings back the requested sizes. The plan
/// stays.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_deallocate(pool: Option<&mut Pool>) -> Status {
    guard(|| inner_mut(pool).map(|pool| pool.deallocate()))
}
