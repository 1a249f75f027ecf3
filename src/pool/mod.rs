//! The tensor pool.
