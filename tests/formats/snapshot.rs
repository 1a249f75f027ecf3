use crate::{read, written};
use tenpool::formats::Format::{Csv, Snapshot};
use tenpool::formats::FormatErrorKind::{Malformed, TooLarge};
use tenpool::formats::ReadOptions;

/// Python's pickle of three devices. The first is idle, and the third allocates 100 bytes. The
/// second frees a block from before the recording; allocates 513 bytes and 1; requests the first's
/// free; allocates 512; completes the free; and allocates 12 GiB at the freed address.
const SAMPLE: &[u8] = include_bytes!("samples/snapshot.pickle");

#[test]
fn allocations_are_paired_rounded_and_traced_to_their_source() {
    let expected = "id,lower,upper,size,source\n\
                    0,0,1,1024,model.py:7 step\n\
                    1,0,2,512,linear.py:125 forward\n\
                    2,0,2,512,\n\
                    3,1,2,12884901888,model.py:7 step\n";
    assert_eq!(written(Csv, &read(Snapshot, SAMPLE).unwrap()), expected);
}

#[test]
fn a_device_can_be_chosen() {
    let on = |device| {
        let mut options = ReadOptions::default();
        options.device = Some(device);
        Snapshot.read_problem(SAMPLE, &options)
    };
    assert_eq!(on(2).unwrap().problem().lower_bound(), 512);
    for idle in [0, 3] {
        assert!(
            on(idle)
                .unwrap_err()
                .to_string()
                .contains("devices [1, 2] do")
        );
    }
}

#[test]
fn every_truncation_is_refused() {
    for length in 0..SAMPLE.len() {
        assert_eq!(
            read(Snapshot, &SAMPLE[..length]).unwrap_err().kind(),
            Malformed
        );
    }
}

#[test]
fn pickles_that_would_exhaust_a_general_reader_are_refused() {
    let traces = b"}\x8c\x0ddevice_traces";
    for (what, body, kind) in [
        (
            "a terabyte string",
            b"\x8d\0\0\0\0\0\x01\0\0".to_vec(),
            Malformed,
        ),
        ("a huge memo key", b"Nr\xff\xff\xff\xff".to_vec(), TooLarge),
        ("deep marks", b"(".repeat(1 << 20), TooLarge),
        (
            "deep tuples",
            [&traces[..], b"N", &b"\x85".repeat(1 << 19), b"s"].concat(),
            Malformed,
        ),
        (
            "doubling",
            [&traces[..], b"N", &b"2\x86".repeat(200), b"s"].concat(),
            Malformed,
        ),
        (
            "a list in itself",
            [&traces[..], b"]\x94h\0as"].concat(),
            Malformed,
        ),
        ("countless objects", b"}".repeat(8 << 20), TooLarge),
        ("a call", b"cbuiltins\nprint\n)R".to_vec(), Malformed),
    ] {
        let error = read(Snapshot, [b"\x80\x04", &body[..], b"."].concat()).unwrap_err();
        assert_eq!(error.kind(), kind, "{what}: {error}");
    }
}
