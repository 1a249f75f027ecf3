//! Damaged and oversized ONNX files.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenpool::formats::{FormatErrorKind, onnx};

use crate::protobuf::*;
use crate::sample;

fn assert_over_limit(file: Message, what: &str) {
    let error = onnx::from_bytes(&file.0).unwrap_err();
    assert_eq!(error.kind(), FormatErrorKind::TooLarge, "{error}");
    assert!(error.to_string().contains(what), "{error}");
}

fn repeated(field: Message, times: usize) -> Message {
    Message(field.0.repeat(times))
}

#[test]
fn claims_of_terabytes_are_refused_unallocated() {
    let files = [
        message().varint(7 << 3 | 2).varint(1 << 42),
        holding(tensor("w", F32, &[1 << 39]).bytes(9, [0; 4])),
        holding(tensor("w", F32, &[1 << 39])),
        holding(tensor("w", I64, &[1 << 38]).int(7, 1)),
    ];
    for file in files {
        assert_eq!(
            onnx::from_bytes(&file.0).unwrap_err().kind(),
            FormatErrorKind::Malformed
        );
    }
    assert_over_limit(
        holding(tensor("w", F32, &[1 << 40, 1 << 40])),
        "bytes in a tensor",
    );
}

#[test]
fn floods_of_small_messages_are_refused() {
    let relu = || node("Relu", &[], &[]);
    let with = |node| model(graph(&[], &[], &[node], "y"));
    assert_over_limit(model(repeated(message().bytes(1, ""), 1_000_001)), "nodes");
    assert_over_limit(repeated(message().int(5, 0), 4_000_001), "list entries");
    assert_over_limit(repeated(message().bytes(25, ""), 100_001), "functions");
    assert_over_limit(
        with(relu().then(repeated(message().bytes(5, ""), 1_001))),
        "attributes",
    );
    assert_over_limit(
        with(relu().bytes(3, vec![b'n'; 9 << 20])),
        "bytes in one node",
    );
    assert_over_limit(
        model(graph(&[input("x", F32, &["1"; 13])], &[], &[], "x")),
        "axes",
    );
}

#[test]
fn deep_branches_and_recursion_are_refused() {
    let nested = (0..200).fold(message(), |inner, _| {
        let choice = node("If", &["c"], &["y"]).bytes(5, branch("then_branch", inner));
        graph(&[], &[], &[choice], "y")
    });
    assert_over_limit(model(nested), "levels of branches");
    let call = || node("F", &[], &["y"]).bytes(7, "local");
    let function = named("F").bytes(10, "local").bytes(5, "y").bytes(7, call());
    assert_over_limit(
        model(graph(&[], &[], &[call()], "y")).bytes(25, function),
        "recursive",
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn damage_gives_an_error_or_readable_weights(
        changes in prop::collection::vec((any::<prop::sample::Index>(), any::<u8>()), 1..4),
        cut in any::<prop::sample::Index>(),
    ) {
        let mut bytes = std::fs::read(sample("branches.onnx")).unwrap();
        // The operator set comes last, so no prefix is a whole model.
        prop_assert!(onnx::from_bytes(&bytes[..cut.index(bytes.len())]).is_err());
        for (place, byte) in changes {
            *place.get_mut(&mut bytes) = byte;
        }
        for (_, weight) in onnx::from_bytes(&bytes).iter().flat_map(|model| model.weights()) {
            prop_assert!(weight.tensor_type().bytes() <= 8 * bytes.len());
        }
    }
}
