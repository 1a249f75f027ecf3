//! Static memory planners.
#![no_std]
#![forbid(unsafe_code)]
