//! Copies a model's file with new values for its tensors, and every other byte unchanged.

use std::io::Write;
use std::path::{Path, PathBuf};

use prost::Message;
use prost::encoding::{WireType, encode_key, encode_varint};

use super::proto::{Entry, Tensor};
use super::wire::{Source, Span, Wire};
use super::{OnnxFile, Result};
use crate::exec::state::{self, State};
use crate::formats::seekable::in_chunks;
use crate::formats::{FormatError, write_atomically};
use crate::graph::Constant;

/// Protobuf's own limit on a message.
pub(super) const LARGEST_FILE: u64 = i32::MAX as u64;
/// Shape inference reads small tensors, and does not look for them in external data.
const LARGEST_ALWAYS_EMBEDDED: usize = 1024;

/// A tensor message to rewrite.
struct Slot<'a> {
    span: Span,
    stored: &'a Constant,
    weight: Option<usize>,
}

enum Piece<'a> {
    Copy(Span),
    Bytes(Vec<u8>),
    Data(&'a Slot<'a>),
}

/// A second file for the data of a model that is too large for one.
struct Sidecar<'a> {
    name: String,
    pieces: Vec<Piece<'a>>,
    length: u64,
}

pub(super) fn save(onnx: &OnnxFile, path: &Path, largest: u64, state: &State) -> Result<()> {
    let weights = onnx.tensors.weights.iter().zip(onnx.model.weights());
    let weights = weights
        .enumerate()
        .map(|(i, (&span, (_, value)))| (span, value, Some(i)));
    let attributes = onnx
        .tensors
        .attributes
        .iter()
        .map(|(span, value)| (*span, value, None));
    let slot = |(span, stored, weight)| Slot {
        span,
        stored,
        weight,
    };
    let mut slots: Vec<_> = weights.chain(attributes).map(slot).collect();
    slots.sort_by_key(|slot| slot.span.start);

    let wire = || Wire::new(Source::File(&onnx.file, onnx.length));
    let all = wire().all();
    let pieces = rewrite(&mut wire(), all, &slots, &mut None)?;
    if length(&pieces) <= largest {
        return write(path, &wire(), &pieces, state);
    }
    let (data_path, name) = unused_data_path(path)?;
    let mut sidecar = Some(Sidecar {
        name,
        pieces: Vec::new(),
        length: 0,
    });
    let pieces = rewrite(&mut wire(), all, &slots, &mut sidecar)?;
    let data = sidecar.map(|sidecar| sidecar.pieces).unwrap_or_default();
    write(&data_path, &wire(), &data, state)?;
    write(path, &wire(), &pieces, state).inspect_err(|_| _ = std::fs::remove_file(&data_path))
}

/// Two files cannot be replaced at once, so the data never goes where an older model's may be.
fn unused_data_path(model: &Path) -> Result<(PathBuf, String)> {
    let stem = model.file_name().and_then(|name| name.to_str());
    let stem = stem.ok_or_else(|| FormatError::unsupported("the file's name is not Unicode"))?;
    let mut name = format!("{stem}.data");
    for attempt in 2.. {
        if !model.with_file_name(&name).exists() {
            break;
        }
        name = format!("{stem}.{attempt}.data");
    }
    Ok((model.with_file_name(&name), name))
}

/// The new contents of the message at `span`, which holds `slots`, in order, at any depth.
fn rewrite<'a>(
    wire: &mut Wire,
    mut span: Span,
    mut slots: &'a [Slot<'a>],
    sidecar: &mut Option<Sidecar<'a>>,
) -> Result<Vec<Piece<'a>>> {
    let mut pieces = Vec::new();
    while let Some(field) = wire.next(&mut span)? {
        let inside;
        (inside, slots) = slots.split_at(slots.partition_point(|s| s.span.end <= field.whole.end));
        let contents = match inside {
            [] => {
                match pieces.last_mut() {
                    Some(Piece::Copy(run)) if run.end == field.whole.start => {
                        run.end = field.whole.end;
                    }
                    _ => pieces.push(Piece::Copy(field.whole)),
                }
                continue;
            }
            [slot] if slot.span.start == field.payload.start => tensor(wire, slot, sidecar)?,
            _ => rewrite(wire, field.payload, inside, sidecar)?,
        };
        pieces.push(opening(field.number, length(&contents)));
        pieces.extend(contents);
    }
    Ok(pieces)
}

fn tensor<'a>(
    wire: &mut Wire,
    slot: &'a Slot<'a>,
    sidecar: &mut Option<Sidecar<'a>>,
) -> Result<Vec<Piece<'a>>> {
    let (mut rest, mut pieces) = (slot.span, Vec::new());
    while let Some(field) = wire.next(&mut rest)? {
        let places = [
            Tensor::RAW_DATA,
            Tensor::EXTERNAL_DATA,
            Tensor::DATA_LOCATION,
        ];
        if !places.contains(&field.number) && !Tensor::TYPED_DATA.contains(&field.number) {
            pieces.push(Piece::Copy(field.whole));
        }
    }
    let bytes = slot.stored.tensor_type().bytes();
    match sidecar {
        Some(sidecar) if bytes > LARGEST_ALWAYS_EMBEDDED => {
            let keys = [
                ("location", sidecar.name.clone()),
                ("offset", sidecar.length.to_string()),
                ("length", bytes.to_string()),
            ];
            let entry = |(key, value): (&str, _)| Entry {
                key: key.into(),
                value,
            };
            let place = Tensor {
                external_data: keys.map(entry).into(),
                data_location: Tensor::EXTERNAL,
                ..Tensor::default()
            };
            pieces.push(Piece::Bytes(place.encode_to_vec()));
            let padded = bytes.next_multiple_of(64);
            sidecar
                .pieces
                .extend([Piece::Data(slot), Piece::Bytes(vec![0; padded - bytes])]);
            sidecar.length += padded as u64;
        }
        _ => pieces.extend([opening(Tensor::RAW_DATA, bytes as u64), Piece::Data(slot)]),
    }
    Ok(pieces)
}

/// The key and length that open a field.
fn opening<'a>(number: u32, length: u64) -> Piece<'a> {
    let mut bytes = Vec::new();
    encode_key(number, WireType::LengthDelimited, &mut bytes);
    encode_varint(length, &mut bytes);
    Piece::Bytes(bytes)
}

fn length(pieces: &[Piece]) -> u64 {
    let each = pieces.iter().map(|piece| match piece {
        Piece::Copy(span) => span.len(),
        Piece::Bytes(bytes) => bytes.len() as u64,
        Piece::Data(slot) => slot.stored.tensor_type().bytes() as u64,
    });
    each.sum()
}

fn write(path: &Path, wire: &Wire, pieces: &[Piece], state: &State) -> Result<()> {
    write_atomically(path, |out: &mut dyn Write| {
        pieces.iter().try_for_each(|piece| match piece {
            Piece::Bytes(bytes) => Ok(out.write_all(bytes)?),
            Piece::Copy(span) => in_chunks(span.len(), |at, chunk| {
                wire.read(span.start + at, chunk)?;
                Ok(out.write_all(chunk)?)
            }),
            Piece::Data(slot) => write_data(out, slot, state),
        })
    })
}

fn write_data(out: &mut dyn Write, slot: &Slot, state: &State) -> Result<()> {
    let ty = slot.stored.tensor_type().clone();
    let Some(weight) = slot.weight else {
        return Ok(out.write_all(slot.stored.load()?.bytes().unwrap_or_default())?);
    };
    let entry = state::Entry {
        weight,
        moment: None,
        ty,
    };
    in_chunks(entry.ty.bytes() as u64, |at, chunk| {
        state.read(&entry, at as usize, chunk)?;
        Ok(out.write_all(chunk)?)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::exec::{CompiledModel, Loss, Optimizer, Options, Training};

    #[test]
    fn a_model_past_the_limit_gets_a_data_file_that_replaces_no_other() {
        let onnx = OnnxFile::open("tests/models/data/lenet.onnx").unwrap();
        let training = Some(Training::new(Loss::CrossEntropy, Optimizer::sgd(0.1)));
        let options = Options {
            training,
            ..Options::default()
        };
        let compiled = CompiledModel::new(onnx.model(), &options).unwrap();
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("m.onnx");
        for data in ["m.onnx.data", "m.onnx.2.data"] {
            save(&onnx, &path, 100_000, &compiled.lock_state().unwrap()).unwrap();
            assert!(path.metadata().unwrap().len() < 100_000 && path.with_file_name(data).exists());
            let values = |file: &OnnxFile| {
                let weights = file.model().weights().iter();
                Vec::from_iter(weights.map(|(_, weight)| weight.to_vec::<f32>().ok()))
            };
            assert_eq!(values(&OnnxFile::open(&path).unwrap()), values(&onnx));
        }
    }
}
