//! MiniMalloc's CSV, as programs write it and as spreadsheets and people save it.

mod escape;
mod header;
mod memories;
mod number;
mod read;
mod split;
mod write;

pub(super) use header::is_note;
pub(super) use read::read;
pub(super) use write::write;
