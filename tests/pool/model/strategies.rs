//! Random calls.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use tenpool::pool::Lifespan;

use super::calls::{Call, Spec, Transfer, When};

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
    let round = (edits, window, any::<bool>(), vec(step(), 0..120), ending).prop_map(
        |(edits, (start, end), poison, steps, ending)| {
            let setup = vec![Call::Finalize { start, end }, Call::Allocate { poison }];
            [edits, setup, steps, vec![ending]].concat()
        },
    );
    vec(round, 1..4).prop_map(|rounds| rounds.concat())
}
