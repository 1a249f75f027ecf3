//! Sizes that change.

use super::{Pool, Tensor};
use crate::boundary::{array, required};
use crate::status::{Result, Status, guard};
use tenpool::pool;

/// A tensor's size, which may be zero.
#[repr(C)]
pub struct Size {
    tensor: Tensor,
    bytes: u64,
    /// Where a view now starts, in the requested tensor that holds it. Zero for all others.
    offset: u64,
}

impl Size {
    fn of(&self, pool: &pool::Pool) -> Result<pool::Size> {
        let id = self.tensor.id();
        let size = pool::Size::new(id, &[self.bytes]);
        let stays = pool.info(id)?.root() == id && self.offset == 0;
        Ok(if stays { size } else { size.at(self.offset) })
    }
}

/// Makes the pool resizable, with the requested sizes as maxima, and adds one set of sizes at and
/// around which its plan is to be tight. Tensors that are left out, all if `count` is 0, have their
/// maxima.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_add_typical(
    pool: Option<&mut Pool>,
    sizes: *const Size,
    count: usize,
) -> Status {
    guard(|| {
        let Pool {
            tensors, typical, ..
        } = required(pool, "pool")?;
        // SAFETY: the caller passes an array of that length.
        let sizes = unsafe { array(sizes, count, "sizes") }?.iter();
        typical.push(sizes.map(|size| size.of(tensors)).collect::<Result<_>>()?);
        Ok(tensors
            .make_resizable(typical)
            .inspect_err(|_| drop(typical.pop()))?)
    })
}

/// Gives tensors of an allocated, resizable pool new sizes, all or none, without planning or
/// allocating. Every view must fit afterwards.
///
/// A long-term tensor keeps its address and contents, and can grow or shrink at any time; pages
/// that it has never used take no physical memory, unless the arena is lent. Other requested tensors are packed again, so
/// their sizes change only before the first order or after tenpool_pool_rewind.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_resize(
    pool: Option<&mut Pool>,
    sizes: *const Size,
    count: usize,
) -> Status {
    guard(|| {
        let pool = required(pool, "pool")?;
        pool.sizes.clear();
        // SAFETY: the caller passes an array of that length.
        for size in unsafe { array(sizes, count, "sizes") }? {
            pool.sizes.push(size.of(&pool.tensors)?);
        }
        Ok(pool.tensors.resize(&pool.sizes)?)
    })
}
