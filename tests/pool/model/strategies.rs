//! Random calls.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tenpool::pool::Lifespan;

use super::calls::{Call, Setting, Spec, Transfer, When};

fn spec(sizes: std::ops::Range<u64>) -> impl Strategy<Value = Spec> {
    use Lifespan as L;
    let lifespan = prop_oneof![
        12 => select(vec![L::FORWARD, L::GRADIENT, L::ITERATION, L::FORWARD | L::DERIVATIVE]),
        3 => select(vec![L::EPOCH, L::INFERENCE, L::MAX]),
        1 => Just(L::UNMANAGED),
    ];
    let (wide, persists) = (prop::bool::weighted(0.85), prop::bool::weighted(0.08));
    (
        0..60u8,
        [sizes.clone(), sizes],
        wide,
        vec(0..12u32, 0..5),
        lifespan,
        persists,
    )
        .prop_map(|(name, shape, wide, orders, lifespan, persists)| Spec {
            name,
            shape,
            wide,
            orders,
            lifespan,
            persists,
        })
}

fn edit() -> impl Strategy<Value = Call> {
    let pick = || 0..64usize;
    let memory = prop::bool::weighted(0.1).prop_map(u8::from);
    prop_oneof![
        12 => (spec(1..6), prop::bool::weighted(0.25), memory)
            .prop_map(|(spec, ones, memory)| Call::Request { spec, ones, memory }),
        4 => (spec(0..3), pick(), 0..6u64)
            .prop_map(|(spec, parent, offset)| Call::View { spec, parent, offset }),
        4 => (spec(1..3), pick(), [0..2u64, 0..2])
            .prop_map(|(spec, parent, corner)| Call::SubTensor { spec, parent, corner }),
        2 => (spec(1..2), pick()).prop_map(|(spec, tensor)| Call::Extend { spec, tensor }),
        4 => (pick(), pick(), 0..4u64)
            .prop_map(|(tensor, target, offset)| Call::ReSource { tensor, target, offset }),
        1 => (pick(), 0..7u64).prop_map(|(tensor, batch)| Call::SetBatch { tensor, batch }),
        1 => (pick(), vec(0..12u32, 0..3)).prop_map(|(tensor, orders)| Call::AddOrders { tensor, orders }),
    ]
}

fn setting() -> impl Strategy<Value = Call> {
    let memory = || prop::bool::weighted(0.8).prop_map(u8::from);
    let ascending = prop::collection::btree_set(0..13u32, 0..4).prop_map(Vec::from_iter);
    let setting = prop_oneof![
        16 => Just(Setting::Resizable),
        8 => ascending.prop_map(Setting::Graphs),
        1 => vec(0..12u32, 2).prop_map(Setting::Graphs),
        4 => (memory(), prop::bool::weighted(0.3))
            .prop_map(|(memory, addressable)| Setting::Addressable { memory, addressable }),
        2 => (memory(), prop::bool::weighted(0.3))
            .prop_map(|(memory, none)| Setting::Capacity { memory, none }),
        2 => prop::bool::weighted(0.7).prop_map(Setting::Concurrent),
    ];
    setting.prop_map(Call::Set)
}

/// Calls that a running pool takes only if it is resizable, and some only between iterations.
fn change() -> impl Strategy<Value = Call> {
    let axis = || select(vec![0, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5]);
    let size = (
        0..64usize,
        [axis(), axis()],
        prop::option::weighted(0.1, 0..6u64),
    );
    let alias = (spec(1..3), 0..64usize, 0..6u64, any::<bool>());
    let alias = alias.prop_map(|(mut spec, parent, offset, strided)| {
        (spec.orders, spec.lifespan) = (Vec::new(), Lifespan::FORWARD);
        let corner = [offset % 2, offset / 3];
        match strided {
            true => Call::SubTensor {
                spec,
                parent,
                corner,
            },
            false => Call::View {
                spec,
                parent,
                offset,
            },
        }
    });
    prop_oneof![
        8 => vec(size, 1..3).prop_map(Call::Resize),
        1 => alias,
        1 => (0..2u8).prop_map(Call::Exchange),
    ]
}

fn step() -> impl Strategy<Value = Call> {
    use Transfer::*;
    let when = || {
        prop_oneof![
            6 => Just(When::After(0)),
            6 => Just(When::After(1)),
            1 => (2..4u32).prop_map(When::After),
            1 => (0..14u32).prop_map(When::At),
        ]
    };
    let transfer = prop_oneof![
        6 => select(vec![Load, Unload, Release, FlushExcept, Suspend, Restore]),
        6 => any::<bool>().prop_flat_map(|cancel| select(vec![StartUnload { cancel }, Prefetch { cancel }])),
        1 => any::<bool>().prop_map(|reads| BreakStore { reads }),
    ];
    prop_oneof![
        60 => (when(), vec(0..64usize, 0..3), prop::bool::weighted(0.1))
            .prop_map(|(when, outputs, wild)| Call::Lend { when, outputs, wild }),
        15 => (when(), vec(0..64usize, 0..4), 0..3usize, prop::bool::weighted(0.1))
            .prop_map(|(when, tensors, outputs, wild)| Call::LendOffsets { when, tensors, outputs, wild }),
        10 => change(),
        1 => setting(),
        15 => when().prop_map(Call::Begin),
        25 => when().prop_map(Call::End),
        30 => (transfer, when()).prop_map(|(transfer, when)| Call::Transfer(transfer, when)),
        8 => (0..64usize, 0..160u64).prop_map(|(tensor, bytes)| Call::Fill { tensor, bytes }),
        2 => edit(),
        3 => select(vec![
            Call::Rewind,
            Call::Transfer(Flush, When::After(0)),
            Call::Allocate { poison: false },
            Call::Finalize { start: 0, end: 5 },
        ]),
    ]
}

/// Rounds of edits, planning and running, with calls that are out of place mixed in.
pub fn calls() -> impl Strategy<Value = Vec<Call>> {
    let edits = vec(prop_oneof![12 => edit(), 1 => step()], 0..24);
    let window = prop_oneof![4 => Just((0, 11)), 1 => (0..6u32, 3..12u32)];
    let ending = select(vec![Call::Deallocate, Call::Reset]);
    let iteration = (vec(change(), 0..5), vec(step(), 0..70))
        .prop_map(|(changes, steps)| [changes, steps, vec![Call::Rewind]].concat());
    let (settings, steps) = (vec(setting(), 0..5), vec(iteration, 0..5));
    let round = (edits, settings, window, any::<bool>(), steps, ending).prop_map(
        |(edits, settings, (start, end), poison, steps, ending)| {
            let setup = vec![Call::Finalize { start, end }, Call::Allocate { poison }];
            [edits, settings, setup, steps.concat(), vec![ending]].concat()
        },
    );
    vec(round, 1..4).prop_map(|rounds| rounds.concat())
}
