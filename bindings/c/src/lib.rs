//! The functions of `include/tenpool.h`, which documents them and states what callers must uphold.
//!
//! A pointer to one object arrives as an `Option` of a reference or a box, which has the same
//! representation, so null cannot be missed.

mod boundary;
mod options;
mod plan;
mod pool;
mod problem;
mod status;

#[unsafe(no_mangle)]
extern "C" fn tenpool_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
