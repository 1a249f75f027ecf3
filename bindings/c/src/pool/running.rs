//! Orders, and borrowing tensors at them.

use super::{Pool, Tensor, inner, inner_mut};
use crate::boundary::{array, array_mut, produce, required};
use crate::status::{Status, guard};
use std::ffi::c_void;
use std::mem::MaybeUninit;

/// Where a tensor lies.
#[repr(C)]
pub struct Place {
    memory: usize,
    /// From the start of that memory's arena.
    offset: u64,
    bytes: u64,
}

/// Makes `order` current. An earlier order than the current one starts a new iteration.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_begin(pool: Option<&mut Pool>, order: u32) -> Status {
    guard(|| Ok(inner_mut(pool)?.begin(order)?))
}

/// Ends the iteration. Only long-term and external tensors, and those handed between graphs, keep
/// their values and addresses.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_rewind(pool: Option<&mut Pool>) -> Status {
    guard(|| inner_mut(pool).map(|pool| pool.rewind()))
}

/// The address and size of a tensor that is valid at the current order. Those bytes are the
/// tensor's while it stays valid and the pool allocated.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_data(
    pool: Option<&mut Pool>,
    tensor: Tensor,
    data: Option<&mut MaybeUninit<*mut c_void>>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> Status {
    produce(data, || {
        let bytes = required(bytes, "bytes")?;
        let slice = inner_mut(pool)?.get_mut(tensor.id())?.into_bytes();
        bytes.write(slice.len());
        Ok(slice.as_mut_ptr().cast())
    })
}

/// The same, only for reading.
#[unsafe(no_mangle)]
extern "C" fn tenpool_pool_read(
    pool: Option<&Pool>,
    tensor: Tensor,
    data: Option<&mut MaybeUninit<*const c_void>>,
    bytes: Option<&mut MaybeUninit<usize>>,
) -> Status {
    produce(data, || {
        let bytes = required(bytes, "bytes")?;
        let slice = inner(pool)?.get(tensor.id())?.bytes();
        bytes.write(slice.len());
        Ok(slice.as_ptr().cast())
    })
}

/// Makes `order` current, if all these tensors are valid there and no output overlaps another of
/// them. `places` receives those of the outputs and then those of the inputs. It serves every
/// memory, addressable or not.
#[unsafe(no_mangle)]
unsafe extern "C" fn tenpool_pool_lend(
    pool: Option<&mut Pool>,
    order: u32,
    outputs: *const Tensor,
    output_count: usize,
    inputs: *const Tensor,
    input_count: usize,
    places: *mut MaybeUninit<Place>,
) -> Status {
    guard(|| {
        // SAFETY: the caller passes three arrays of those lengths.
        let (outputs, inputs, places) = unsafe {
            (
                array(outputs, output_count, "outputs")?,
                array(inputs, input_count, "inputs")?,
                array_mut(places, output_count + input_count, "places")?,
            )
        };
        let Pool { tensors, ids, .. } = required(pool, "pool")?;
        ids.clear();
        ids.extend(outputs.iter().chain(inputs).map(|tensor| tensor.id()));
        let (outputs, inputs) = ids.split_at(output_count);
        for (place, found) in places
            .iter_mut()
            .zip(tensors.lend_offsets(order, outputs, inputs)?)
        {
            place.write(Place {
                memory: found.memory.into(),
                offset: found.offset,
                bytes: found.bytes,
            });
        }
        Ok(())
    })
}
