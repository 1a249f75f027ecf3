//! The `tenpool` command.

fn main() {}
