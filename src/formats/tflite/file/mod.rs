//! Reading a `.tflite` file, and writing it again with additions.

mod builder;
pub mod edit;
pub mod flex;
pub mod graph;
mod reader;
pub mod rewrite;
pub mod schema;
mod shapes;
pub mod wire;
