//! An operand that a kernel reads a piece at a time, so that it need not be in memory.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use crate::arena::Store;

#[derive(Clone, Copy)]
pub(crate) enum Stored<'a> {
    Memory(&'a [u8]),
    /// A failed read is left in `failure`, and the kernel's result then means nothing.
    Outside {
        store: &'a dyn Store,
        start: u64,
        failure: &'a OnceLock<io::Error>,
    },
}

impl<'a> Stored<'a> {
    /// Fills `bytes` from byte `at` on.
    pub(crate) fn read(self, at: usize, bytes: &mut [u8]) {
        match self {
            Self::Memory(all) => bytes.copy_from_slice(&all[at..][..bytes.len()]),
            Self::Outside {
                store,
                start,
                failure,
            } => {
                if let Err(error) = store.read(start + at as u64, bytes) {
                    failure.get_or_init(|| error);
                }
            }
        }
    }

    /// These bytes where they lie, or else at the start of `room`.
    pub(crate) fn fetch<'b>(self, range: Range<usize>, room: &'b mut [f32]) -> &'b [u8]
    where
        'a: 'b,
    {
        if let Self::Memory(all) = self {
            return &all[range];
        }
        let bytes = &mut bytemuck::cast_slice_mut(room)[..range.len()];
        self.read(range.start, bytes);
        bytes
    }
}
