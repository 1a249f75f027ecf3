//! `tenpool_stacking`.

use crate::boundary::{array, array_mut, produce, required};
use crate::options::Settings;
use crate::problem::Draft;
use crate::status::Status;
use std::mem::MaybeUninit;
use tenpool::planners;

/// Which buffer lies below which: a verified plan for every size up to a problem's own.
pub struct Stacking(planners::Stacking);

/// Plans a problem of one memory, whose sizes are the maxima. `typical` holds `set_count` sets of
/// sizes end to end, each with a size for every buffer; the stacking is tight at and around them.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_stacking_new(
    problem: Option<&Draft>,
    options: Option<&Settings>,
    typical: *const u64,
    set_count: usize,
    stacking: Option<&mut MaybeUninit<Box<Stacking>>>,
) -> Status {
    produce(stacking, || {
        let problem = required(problem, "problem")?.build()?;
        let buffers = problem.buffers().len();
        // SAFETY: the caller passes an array of that length.
        let typical = unsafe { array(typical, set_count.saturating_mul(buffers), "typical") }?;
        let typical: Vec<_> = typical.chunks(buffers.max(1)).map(Vec::from).collect();
        let Settings { planner, options } = options.cloned().unwrap_or_default();
        let stacking = planners::Stacking::new(&problem, &typical, planner, &options)?;
        Ok(Box::new(Stacking(stacking)))
    })
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_stacking_free(_stacking: Option<Box<Stacking>>) {}

/// The ceiling: no sizes within the maxima need a larger arena.
#[unsafe(no_mangle)]
extern "C" fn tenpool_stacking_arena_bytes(
    stacking: Option<&Stacking>,
    bytes: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(bytes, || {
        Ok(required(stacking, "stacking")?.0.arena_bytes())
    })
}

/// Gives the offsets of all `count` buffers at these sizes, and the arena that they need. The two
/// arrays do not overlap. It allocates nothing.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_stacking_place(
    stacking: Option<&Stacking>,
    sizes: *const u64,
    offsets: *mut u64,
    count: usize,
    arena_bytes: Option<&mut MaybeUninit<u64>>,
) -> Status {
    produce(arena_bytes, || {
        if sizes.addr().abs_diff(offsets.addr()) / size_of::<u64>() < count && !sizes.is_null() {
            return Err(Status::InvalidArgument.because("`sizes` and `offsets` overlap"));
        }
        // SAFETY: the caller passes two arrays of that length, and they are apart.
        let (sizes, offsets) = unsafe {
            (
                array(sizes, count, "sizes")?,
                array_mut(offsets, count, "offsets")?,
            )
        };
        Ok(required(stacking, "stacking")?.0.place(sizes, offsets)?)
    })
}
