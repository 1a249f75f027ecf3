//! Walks protobuf fields without reading their payloads.
//!
//! prost alone would copy every weight into memory, and would build millions of tiny messages
//! before any limit could be checked. So nested messages and tensor data are found here, by
//! position, and prost decodes what is left of each message.

use std::fs::File;

use std::sync::Arc;

use prost::Message;
use prost::encoding::{WireType, decode_key, decode_varint};

use super::Result;
use crate::arena::Store;
use crate::formats::{FormatError, Place};
use crate::graph::{Constant, FileRange, TensorType};

/// Nodes, names, attributes and list entries. Each takes at most about 150 bytes once read.
const MAX_FIELDS: u64 = 4_000_000;
const MAX_DESCRIPTION_BYTES: u64 = 64 << 20;
const MAX_MESSAGE_BYTES: u64 = 8 << 20;
/// Tensors up to this size are mostly shapes and bounds, which compiling needs at once.
const SMALL_TENSOR_BYTES: usize = 256;
const WINDOW_BYTES: u64 = 8 << 10;
const LONGEST_VARINT: u64 = 10;

#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    pub(super) start: u64,
    pub(super) end: u64,
}

impl Span {
    pub(super) fn len(self) -> u64 {
        self.end - self.start
    }

    pub(super) fn malformed(self, message: impl std::fmt::Display) -> FormatError {
        FormatError::malformed(message).at(Place::Byte(self.start))
    }
}

#[derive(Clone, Copy)]
pub(super) struct Field {
    pub(super) number: u32,
    pub(super) kind: WireType,
    /// With the key and length.
    pub(super) whole: Span,
    pub(super) payload: Span,
}

impl Field {
    /// The payload of a field that must hold a message or bytes.
    pub(super) fn nested(self) -> Result<Span> {
        match self.kind {
            WireType::LengthDelimited => Ok(self.payload),
            _ => Err(corrupt(self.whole, "a number in place of a message")),
        }
    }

    /// Records a message of which there is one. Protobuf would merge a second into the first.
    pub(super) fn once(self, slot: &mut Option<Span>, what: &str) -> Result<()> {
        match slot.replace(self.nested()?) {
            None => Ok(()),
            Some(_) => Err(self.whole.malformed(format!("a second {what}"))),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Memory(&'a [u8]),
    File(&'a Arc<File>, u64),
}

pub(super) struct Wire<'a> {
    source: Source<'a>,
    window: Vec<u8>,
    window_start: u64,
    fields: u64,
    description_bytes: u64,
}

impl<'a> Wire<'a> {
    pub(super) fn new(source: Source<'a>) -> Self {
        Self {
            source,
            window: Vec::new(),
            window_start: 0,
            fields: 0,
            description_bytes: 0,
        }
    }

    pub(super) fn all(&self) -> Span {
        let end = match self.source {
            Source::Memory(bytes) => bytes.len() as u64,
            Source::File(_, length) => length,
        };
        Span { start: 0, end }
    }

    /// Fills `target` from `start`. The range must lie within the source.
    pub(super) fn read(&self, start: u64, target: &mut [u8]) -> Result<()> {
        match self.source {
            Source::Memory(all) => target.copy_from_slice(&all[start as usize..][..target.len()]),
            Source::File(file, _) => Store::read(&**file, start, target)?,
        }
        Ok(())
    }

    /// The first `most` bytes of `span`, or all of it if it is shorter.
    pub(super) fn peek(&mut self, span: Span, most: u64) -> Result<&[u8]> {
        let length = span.len().min(most);
        let window_end = self.window_start + self.window.len() as u64;
        if span.start < self.window_start || span.start + length > window_end {
            let mut window = std::mem::take(&mut self.window);
            let size = length.max(WINDOW_BYTES).min(self.all().end - span.start);
            window.resize(size as usize, 0);
            self.read(span.start, &mut window)?;
            (self.window, self.window_start) = (window, span.start);
        }
        Ok(&self.window[(span.start - self.window_start) as usize..][..length as usize])
    }

    /// Takes one varint off the front of `rest`.
    pub(super) fn varint(&mut self, rest: &mut Span) -> Result<u64> {
        self.take(rest, |bytes| decode_varint(bytes))
    }

    fn take<T>(
        &mut self,
        rest: &mut Span,
        decode: impl FnOnce(&mut &[u8]) -> std::result::Result<T, prost::DecodeError>,
    ) -> Result<T> {
        let mut bytes = self.peek(*rest, LONGEST_VARINT)?;
        let before = bytes.len();
        let value = decode(&mut bytes).map_err(|error| corrupt(*rest, error))?;
        rest.start += (before - bytes.len()) as u64;
        Ok(value)
    }

    /// Takes one field off the front of `rest`.
    pub(super) fn next(&mut self, rest: &mut Span) -> Result<Option<Field>> {
        if rest.len() == 0 {
            return Ok(None);
        }
        self.count_fields(1)?;
        let whole = *rest;
        let (number, kind) = self.take(rest, |bytes| decode_key(bytes))?;
        let length = match kind {
            WireType::LengthDelimited => self.varint(rest)?,
            WireType::ThirtyTwoBit => 4,
            WireType::SixtyFourBit => 8,
            WireType::Varint => {
                let mut after = *rest;
                self.varint(&mut after)?;
                after.start - rest.start
            }
            WireType::StartGroup | WireType::EndGroup => return Err(corrupt(whole, "a group")),
        };
        if length > rest.len() {
            let cause = format!("a field of {length} bytes where {} are left", rest.len());
            return Err(corrupt(whole, cause));
        }
        let end = rest.start + length;
        let payload = Span { end, ..*rest };
        rest.start = end;
        Ok(Some(Field {
            number,
            kind,
            whole: Span { end, ..whole },
            payload,
        }))
    }

    pub(super) fn count_fields(&mut self, count: usize) -> Result<()> {
        self.fields += count as u64;
        if self.fields > MAX_FIELDS {
            let what = "nodes, names, attributes and list entries";
            return Err(FormatError::over_limit(MAX_FIELDS, what));
        }
        Ok(())
    }

    /// Appends `span` to the bytes that prost will decode as one message.
    pub(super) fn keep(&mut self, span: Span, kept: &mut Vec<u8>) -> Result<()> {
        self.description_bytes += span.len();
        let (limit, what) = if kept.len() as u64 + span.len() > MAX_MESSAGE_BYTES {
            (MAX_MESSAGE_BYTES, "bytes in one node, attribute or type")
        } else if self.description_bytes > MAX_DESCRIPTION_BYTES {
            (MAX_DESCRIPTION_BYTES, "bytes of names and attributes")
        } else {
            kept.extend_from_slice(self.peek(span, span.len())?);
            return Ok(());
        };
        Err(FormatError::over_limit(limit, what).at(Place::Byte(span.start)))
    }

    /// Decodes a message that holds no tensor.
    pub(super) fn message<M: Message + Default>(&mut self, field: Field) -> Result<M> {
        let mut kept = Vec::new();
        self.keep(field.nested()?, &mut kept)?;
        decode(&kept, field.payload)
    }

    /// The tensor whose little-endian bytes start at `start`.
    pub(super) fn constant(&mut self, ty: TensorType, start: u64) -> Result<Constant> {
        match self.source {
            Source::File(file, _) if ty.bytes() > SMALL_TENSOR_BYTES => {
                let file = Arc::clone(file);
                Ok(Constant::in_file(
                    ty,
                    FileRange {
                        file,
                        offset: start,
                    },
                ))
            }
            _ => {
                let mut words = Constant::zeroed_words(&ty)?;
                self.read(
                    start,
                    &mut bytemuck::cast_slice_mut(&mut words)[..ty.bytes()],
                )?;
                Ok(Constant::from_words(ty, words))
            }
        }
    }
}

/// Decodes the fields kept from the message at `span`.
pub(super) fn decode<M: Message + Default>(kept: &[u8], span: Span) -> Result<M> {
    M::decode(kept).map_err(|error| corrupt(span, error))
}

fn corrupt(span: Span, cause: impl std::fmt::Display) -> FormatError {
    span.malformed(format!("not an ONNX model, or a damaged one ({cause})"))
}
