//! Generators and checks that the fuzz targets share.

pub mod files;
pub mod generate;
#[cfg(feature = "exec")]
pub mod models;
pub mod planning;
