//! Finding the bytes of a task's operands.

use std::io;
use std::ops::Range;
use std::sync::OnceLock;

use smallvec::SmallVec;

use super::binding::Binding;
use super::error::Error;
use super::state::{Block, State};
use crate::arena::Memory;
use crate::compile::CompileError;
use crate::compile::code::{Home, Operand, Sizing};
use crate::compile::program::{Part, Program};
use crate::graph::TensorType;
use crate::ir::MAX_OUTPUTS;
use crate::kernels::stored::Stored;
use crate::pool::{self, Pool, Reader, TensorId};

/// The shared state, as far as this kind of run may touch it.
pub(super) enum Access<'s> {
    Read(&'s State),
    Write(&'s mut State),
}

impl Access<'_> {
    pub(super) fn state(&self) -> &State {
        match self {
            Self::Read(state) => state,
            Self::Write(state) => state,
        }
    }

    /// Where a block outside the arena is kept, if this run may change it.
    pub(super) fn cell<'a>(
        &'a mut self,
        caches: &'a mut [Block],
        home: &Home,
    ) -> Option<&'a mut Block> {
        match (home, self) {
            (&Home::State { weight, copy }, Self::Write(state)) => {
                Some(&mut state.blocks[weight][copy])
            }
            (&Home::Cache(index), _) => Some(&mut caches[index]),
            _ => None,
        }
    }
}

pub(super) fn misplaced() -> Error {
    CompileError::Schedule(
        "an operand lies outside its memory, or under one that is written".into(),
    )
    .into()
}

/// Where a part starts in a tensor that has a row for each sample.
pub(super) fn start_of(part: Part, whole: &TensorType) -> usize {
    if part.first == 0 {
        0
    } else {
        whole.bytes() / whole.dims()[0] * part.first
    }
}

/// What is left of the roots that a task writes to. A part of a concatenation may be read while
/// another is written.
#[derive(Default)]
pub(super) struct Pieces<'m>(pub(super) SmallVec<[Piece<'m>; 2 * MAX_OUTPUTS + 2]>);

pub(super) struct Piece<'m> {
    root: usize,
    start: usize,
    bytes: &'m mut [u8],
}

impl Piece<'_> {
    fn holds(&self, root: usize, range: &Range<usize>) -> bool {
        self.root == root && self.start <= range.start && range.end <= self.start + self.bytes.len()
    }
}

impl<'m> Pieces<'m> {
    pub(super) fn add(&mut self, root: usize, bytes: &'m mut [u8]) {
        self.0.push(Piece {
            root,
            start: 0,
            bytes,
        });
    }

    pub(super) fn take(&mut self, root: usize, range: Range<usize>) -> Option<&'m mut [u8]> {
        let piece = self.0.iter_mut().find(|piece| piece.holds(root, &range))?;
        let (before, rest) =
            std::mem::take(&mut piece.bytes).split_at_mut(range.start - piece.start);
        let (taken, after) = rest.split_at_mut(range.len());
        piece.bytes = before;
        self.0.push(Piece {
            root,
            start: range.end,
            bytes: after,
        });
        Some(taken)
    }
}

/// Lends the roots that are not being written.
pub(super) trait Lender {
    fn bytes(&self, tensor: TensorId) -> pool::Result<&[u8]>;
}

impl Lender for Pool<'_> {
    fn bytes(&self, tensor: TensorId) -> pool::Result<&[u8]> {
        Ok(self.get(tensor)?.bytes())
    }
}

impl Lender for Reader<'_> {
    fn bytes(&self, tensor: TensorId) -> pool::Result<&[u8]> {
        Ok(self.get(tensor)?.bytes())
    }
}

/// Everything that a task may read.
pub(super) struct Sources<'m> {
    pub(super) program: &'m Program,
    pub(super) sizing: &'m Sizing,
    pub(super) part: Part,
    pub(super) arena: &'m dyn Lender,
    pub(super) tensors: &'m [TensorId],
    pub(super) pieces: &'m [Piece<'m>],
    pub(super) state: &'m State,
    pub(super) caches: &'m [Block],
    pub(super) inputs: &'m [Option<Binding<'m>>],
    /// Where a failure to read the model's file is left.
    pub(super) failure: &'m OnceLock<io::Error>,
}

impl<'m> Sources<'m> {
    pub(super) fn stored(&self, operand: &'m Operand) -> Result<Stored<'m>, Error> {
        let mut range = operand.offset..operand.offset + self.sizing.ty(operand.ty).bytes();
        let block = |block: &'m Block| block.as_ref().map_or(&[][..], Memory::bytes);
        let all = match operand.home {
            _ if range.is_empty() => return Ok(Stored::Memory(&[])),
            Home::Nowhere => &[],
            Home::Arena(root) => match self.pieces.iter().find(|piece| piece.holds(root, &range)) {
                Some(piece) => {
                    return Ok(Stored::Memory(
                        &piece.bytes[range.start - piece.start..][..range.len()],
                    ));
                }
                None => self.arena.bytes(self.tensors[root])?,
            },
            Home::Input { index, is_split } => {
                let start = self.program.inputs[index]
                    .filter(|_| is_split)
                    .map_or(0, |whole| start_of(self.part, self.sizing.ty(whole)));
                range = range.start + start..range.end + start;
                self.inputs[index].as_ref().map_or(&[][..], Binding::bytes)
            }
            Home::State { weight, copy } if copy > 0 || self.state.held[weight] => {
                block(&self.state.blocks[weight][copy])
            }
            Home::State { weight, .. } => match self.state.stored(weight, self.failure) {
                Stored::Memory(bytes) => bytes,
                Stored::Outside {
                    store,
                    start,
                    failure,
                } => {
                    return Ok(Stored::Outside {
                        store,
                        start: start + range.start as u64,
                        failure,
                    });
                }
            },
            Home::Constant(ref constant) => constant.bytes().unwrap_or_default(),
            Home::Cache(index) => block(&self.caches[index]),
        };
        all.get(range).map(Stored::Memory).ok_or_else(misplaced)
    }

    /// Of an operand that is in memory.
    pub(super) fn bytes(&self, operand: &'m Operand) -> Result<&'m [u8], Error> {
        match self.stored(operand)? {
            Stored::Memory(bytes) => Ok(bytes),
            Stored::Outside { .. } => Err(misplaced()),
        }
    }
}
