use crate::{read, written};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use tenpool::formats::{Format, NamedProblem};
use tenpool::planners::{Buffer, Gap, Problem};

fn buffer() -> impl Strategy<Value = Buffer> {
    let offset = || proptest::option::of(0..1_u64 << 40);
    (
        -9..9_i64,
        0..9_i64,
        0..1_u64 << 50,
        1..4_u64,
        offset(),
        offset(),
        0..4,
    )
        .prop_map(|(lower, length, size, alignment, fixed, hint, extra)| {
            let buffer = Buffer::new(lower, lower + length, size)
                .with_alignment(alignment)
                .with_offset(fixed.map(|offset| offset * alignment))
                .with_hint(hint);
            let gap = Gap::new(lower + length / 3, lower + length / 2);
            match extra {
                0 => buffer.with_gap(gap),
                1 => buffer.with_gap(gap.with_window(size / 4..size / 2)),
                2 => buffer.with_benefit(7),
                _ => buffer,
            }
        })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn problems_and_awkward_names_come_back_unchanged(
        rows in proptest::collection::vec((buffer(), "[-+=@'\" \t\r\n,;|#1.aé\u{a0}\u{feff}]{0,5}"), 0..6),
    ) {
        let (buffers, names): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        let named = NamedProblem::new(Problem::new(buffers).unwrap(), names).unwrap();
        for format in [Format::Csv, Format::Json] {
            prop_assert_eq!(&read(format, written(format, &named)).unwrap(), &named);
        }
    }
}
