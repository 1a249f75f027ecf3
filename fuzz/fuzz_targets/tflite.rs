#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tenpool_fuzz::tflite::check(bytes));
