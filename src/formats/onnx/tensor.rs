//! Tensors, in each of the ways that ONNX stores them.

use prost::encoding::WireType;

use super::Result;
use super::external::Folder;
use super::proto::Tensor;
use super::wire::{self, Field, Span, Wire};
use crate::formats::{FormatError, FormatErrorKind, Place};
use crate::graph::{Constant, TensorType};
use crate::tensor::ElementType;

pub(super) struct Stored {
    pub(super) name: String,
    /// An error here matters only if the tensor is used.
    pub(super) value: Result<Constant>,
    pub(super) external: bool,
}

/// Where a tensor's message says that its numbers are.
#[derive(Default)]
struct Data {
    raw: Option<Span>,
    typed: Vec<Field>,
    segmented: bool,
}

pub(super) fn read(wire: &mut Wire, folder: Option<&mut Folder>, span: Span) -> Result<Stored> {
    let (mut rest, mut kept, mut data) = (span, Vec::new(), Data::default());
    while let Some(field) = wire.next(&mut rest)? {
        match field.number {
            Tensor::RAW_DATA => data.raw = Some(field.nested()?),
            Tensor::SEGMENT => data.segmented = true,
            number if Tensor::TYPED_DATA.contains(&number) => data.typed.push(field),
            number if Tensor::PLAIN.contains(&number) => wire.keep(field.whole, &mut kept)?,
            _ => {}
        }
    }
    let header: Tensor = wire::decode(&kept, span)?;
    data.typed.retain(|field| field.payload.len() > 0);
    let value = value(wire, folder, &header, &data).map_err(|error| {
        let error = error.about(&format!("tensor {:?}", header.name));
        error.at(Place::Byte(span.start))
    });
    let external = header.data_location == Tensor::EXTERNAL;
    // These are no fault of the file unless something reads the tensor.
    let can_wait =
        |kind| kind == FormatErrorKind::Unsupported || (external && kind == FormatErrorKind::Io);
    match value {
        Err(error) if !can_wait(error.kind()) => Err(error),
        value => Ok(Stored {
            name: header.name,
            value,
            external,
        }),
    }
}

fn value(
    wire: &mut Wire,
    folder: Option<&mut Folder>,
    header: &Tensor,
    data: &Data,
) -> Result<Constant> {
    if data.segmented {
        return Err(FormatError::unsupported("segments are not supported"));
    }
    let dims = header.dims.iter().map(|&dim| usize::try_from(dim));
    let dims = dims.collect::<std::result::Result<Vec<_>, _>>();
    let dims = dims.map_err(|_| FormatError::malformed("a dimension is negative"))?;
    let ty = TensorType::new(element_type(header.data_type)?, &dims)?;
    let external = header.data_location == Tensor::EXTERNAL;
    let raw = data.raw.filter(|raw| raw.len() > 0);
    match (external, raw, data.typed.is_empty()) {
        // Tools that move data out do not always clear the old copy.
        (true, ..) => folder
            .ok_or_else(|| FormatError::unsupported("external data needs the model's path"))?
            .constant(ty, &header.external_data),
        (false, Some(raw), true) => little_endian(wire, ty, &[raw]),
        (false, None, _) => typed(wire, ty, &data.typed),
        _ => Err(FormatError::ambiguous("its data is given in two ways")),
    }
}

fn typed(wire: &mut Wire, ty: TensorType, fields: &[Field]) -> Result<Constant> {
    let (number, single) = match ty.element() {
        ElementType::F32 => (Tensor::FLOAT_DATA, WireType::ThirtyTwoBit),
        ElementType::F64 => (Tensor::DOUBLE_DATA, WireType::SixtyFourBit),
        ElementType::I64 => (Tensor::INT64_DATA, WireType::Varint),
        ElementType::U32 | ElementType::U64 => (Tensor::UINT64_DATA, WireType::Varint),
        _ => (Tensor::INT32_DATA, WireType::Varint),
    };
    let fits = |field: &Field| {
        field.number == number && [single, WireType::LengthDelimited].contains(&field.kind)
    };
    if !fields.iter().all(fits) {
        let message = format!("its data is not of type {}", ty.element());
        return Err(FormatError::malformed(message));
    }
    let parts: Vec<Span> = fields.iter().map(|field| field.payload).collect();
    match single {
        WireType::Varint => varints(wire, ty, &parts),
        _ => little_endian(wire, ty, &parts),
    }
}

fn little_endian(wire: &mut Wire, ty: TensorType, parts: &[Span]) -> Result<Constant> {
    let given: u64 = parts.iter().map(|part| part.len()).sum();
    if given != ty.bytes() as u64 {
        let message = format!("{ty} needs {} bytes, but has {given}", ty.bytes());
        return Err(FormatError::malformed(message));
    }
    if let [only] = parts {
        return wire.constant(ty, only.start);
    }
    let mut words = Constant::zeroed_words(&ty)?;
    let mut rest: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    for part in parts {
        let (target, after) = rest.split_at_mut(part.len() as usize);
        wire.read(part.start, target)?;
        rest = after;
    }
    Ok(Constant::from_words(ty, words))
}

fn varints(wire: &mut Wire, ty: TensorType, parts: &[Span]) -> Result<Constant> {
    let miscount = |how| FormatError::malformed(format!("too {how} values for {ty}"));
    // Two elements of four bits are one value.
    let width = (ty.element().bits() as usize).div_ceil(8);
    // Each value takes a byte at least, so a false shape is caught before anything is allocated.
    if parts.iter().map(|part| part.len()).sum::<u64>() < (ty.bytes() / width) as u64 {
        return Err(miscount("few"));
    }

    let mut words = Constant::zeroed_words(&ty)?;
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(&mut words);
    let mut slots = bytes[..ty.bytes()].chunks_exact_mut(width);
    for mut rest in parts.iter().copied() {
        while rest.len() > 0 {
            let slot = slots.next().ok_or_else(|| miscount("many"))?;
            slot.copy_from_slice(&wire.varint(&mut rest)?.to_le_bytes()[..width]);
        }
    }
    match slots.next() {
        None => Ok(Constant::from_words(ty, words)),
        Some(_) => Err(miscount("few")),
    }
}

pub(super) fn element_type(code: i32) -> Result<ElementType> {
    if let Some(element) = crate::graph::onnx_element(code.into()) {
        return Ok(element);
    }
    let name = match code {
        8 => "string",
        14 | 15 => "complex",
        17..=20 | 24 => "8-bit float",
        23 | 25..=28 => "narrower than a byte",
        _ => "unknown",
    };
    let message = format!("element type {code} ({name}) is not supported");
    Err(FormatError::unsupported(message))
}
