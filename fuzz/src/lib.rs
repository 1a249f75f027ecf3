//! Generators and checks that the fuzz targets share.

pub mod files;
pub mod generate;
pub mod planning;
