mod faults;
mod files;
mod residency;
mod resizing;
mod schedule;
pub mod store;
mod tickets;

use std::sync::Arc;

use tenpool::pool::{Eviction, Pool, Swap, TensorId};

use store::Flash;

/// A pool in which every root swaps to a store that the test controls.
fn swapping(swap: Swap) -> (Pool<'static>, Arc<Flash>) {
    let (mut pool, flash) = (Pool::new(), Arc::new(Flash::default()));
    pool.set_swap(Some(
        swap.eviction(Eviction::WhenIdle(1)).store(flash.clone()),
    ))
    .unwrap();
    (pool, flash)
}

/// The names of the resident tensors, run together.
fn residents(pool: &Pool) -> String {
    let resident = |id: TensorId| pool.is_resident(id).unwrap();
    pool.tensors()
        .filter(|info| resident(info.id()))
        .map(|info| info.name())
        .collect()
}
