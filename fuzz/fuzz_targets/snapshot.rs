#![no_main]

use tenpool::formats::Format;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tenpool_fuzz::files::check(Format::Snapshot, bytes));
