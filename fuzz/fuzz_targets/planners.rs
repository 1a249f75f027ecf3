#![no_main]

use tenpool_fuzz::{generate::AnyProblem, planning};

libfuzzer_sys::fuzz_target!(|problem: AnyProblem| planning::check(&problem.0));
