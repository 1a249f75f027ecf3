use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tenpool::pool::{Pool, Request, Size};
use tenpool::tensor::ElementType::F32;

use crate::common::*;

thread_local!(static ALLOCATIONS: Cell<u64> = const { Cell::new(0) });

struct Counting;

// SAFETY: every call goes on to the system allocator unchanged.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises carry over.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises carry over.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static COUNTING: Counting = Counting;

fn assert_runs_allocate_nothing(mut pool: Pool) {
    let ids: Vec<_> = (0..9)
        .map(|index| {
            pool.request(floats(&index.to_string(), 16).orders([0, 9]))
                .unwrap()
        })
        .collect();
    let deep = Request::new("deep", &[2; 6], F32).orders([0, 9]);
    let deep = pool.request(deep).unwrap();
    let part = Request::new("part", &[1; 6], F32);
    pool.sub_tensor(deep, &[0; 6], part).unwrap();
    let sizes = [3, 16].map(|length| {
        let flat = ids.iter().map(|&id| Size::new(id, &[length]));
        flat.chain([Size::new(deep, &[1, 1, 1, 1, 1, length])])
            .collect::<Vec<_>>()
    });
    pool.make_resizable(&sizes).unwrap();
    pool.set_graphs(&[0, 10]).unwrap();
    let handed = pool.request(floats("handed", 4).orders([9, 10])).unwrap();
    ready(&mut pool, 0..=10);
    let before = ALLOCATIONS.get();
    assert!(before > 0);
    for (step, order) in (0..=10).chain(0..=10).enumerate() {
        if order == 0 {
            let mut arena = None;
            pool.rewind();
            pool.exchange_arena(0, &mut arena).unwrap();
            pool.exchange_arena(0, &mut arena).unwrap();
            pool.resize(&sizes[step % 2]).unwrap();
        }
        assert_eq!(pool.lend_offsets(order, &[handed], &[]).unwrap().count(), 1);
        pool.begin(order).unwrap();
        if order % 9 == 0 {
            let (outputs, inputs) = pool.lend_many(order, &ids[..8]).unwrap();
            for output in outputs {
                output
                    .into_slice()
                    .unwrap()
                    .copy_from_slice(inputs.read::<f32>(ids[8]).unwrap());
            }
        }
        pool.end(order).unwrap();
    }
    assert_eq!(ALLOCATIONS.get(), before);
}

#[test]
fn a_run_makes_no_heap_allocation() {
    assert_runs_allocate_nothing(Pool::new());
}

#[cfg(feature = "swap")]
#[test]
fn a_run_that_swaps_makes_no_heap_allocation() {
    use tenpool::pool::{Eviction, Swap};
    let mut pool = Pool::new();
    pool.set_swap(Some(
        Swap::new().eviction(Eviction::WhenIdle(1)).look_ahead(2),
    ))
    .unwrap();
    assert_runs_allocate_nothing(pool);
}
