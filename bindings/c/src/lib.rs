//! The C interface. `generate-header` writes `include/tenpool.h` from it, so the comments on
//! exported items are written for C, and `cbindgen.toml` states what every caller must uphold.
//!
//! A pointer to one object arrives as an `Option` of a reference or a box, which has the same
//! representation, so null cannot be missed. Those types are spelled out, since cbindgen sees through
//! no generic alias.

mod allocator;
mod boundary;
mod options;
mod plan;
mod pool;
mod problem;
mod stacking;
mod status;

/// Such as "0.1.0".
#[unsafe(no_mangle)]
extern "C" fn tenpool_version() -> *const std::ffi::c_char {
    concat!(env!("CARGO_PKG_VERSION"), "\0").as_ptr().cast()
}
