//! Problem and plan files.

mod atomic;

pub use atomic::write_atomically;
