#![no_main]

// The oracle is that of the allocator's tests.
#[path = "../../tests/eager/oracle.rs"]
mod oracle;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let (habit, twists) = bytes.split_at(bytes.len().min(96) / 2);
    oracle::run(habit, twists[..twists.len().min(192)].as_chunks().0);
});
