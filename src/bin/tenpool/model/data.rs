//! A model's inputs and labels in a safetensors file.

use std::path::Path;

use tenpool::formats::safetensors::{StoredTensor, TensorFile};
use tenpool::graph::{Dim, Model, Port, TensorType};

use tenpool::tensor::ElementType;

use crate::Failure;

pub const LABELS: &str = "labels";

/// The tensors that a model's inputs name, in the inputs' order.
pub fn inputs(path: &Path, model: &Model) -> Result<Vec<StoredTensor>, Failure> {
    if let Some(port) = model
        .inputs()
        .iter()
        .find(|port| port.element().is_quantized())
    {
        return Err(Failure::in_file(
            path,
            format_args!(
                "input {:?} has 4 bits an element, which safetensors does not support",
                port.name()
            ),
        ));
    }
    read(path, model.inputs().iter().map(Port::name))
}

/// Says so if the file has values for weights, which no input overrides.
pub fn ignored_weights(path: &Path, model: &Model) -> Option<String> {
    let names = TensorFile::open(path).ok()?.names();
    let weights = model.weights().iter().map(|(name, _)| name);
    let mut ignored = weights.filter(|&name| name != LABELS && names.binary_search(name).is_ok());
    let first = ignored.next()?;
    let others = match ignored.count() {
        0 => String::new(),
        count => format!(" and {count} more"),
    };
    Some(format!(
        "ignored {first:?}{others} in {}: an initializer keeps the model's own value",
        path.display()
    ))
}

/// The first of the rows in `bytes`, a batch of `tensor`, that holds a NaN or an infinity.
pub fn first_unusable_row(tensor: &StoredTensor, bytes: &[u8]) -> Option<usize> {
    let ty = tensor.tensor_type();
    // Such a value has every bit of its exponent set, and those are in its last two bytes.
    let exponent: u16 = match ty.element() {
        ElementType::F32 | ElementType::BF16 => 0x7f80,
        ElementType::F16 => 0x7c00,
        ElementType::F64 => 0x7ff0,
        _ => return None,
    };
    let width = ty.element().bits() as usize / 8;
    let top = |value: &[u8]| u16::from_le_bytes([value[width - 2], value[width - 1]]);
    let at = bytes
        .chunks_exact(width)
        .position(|value| top(value) & exponent == exponent)?;
    Some(at / (ty.elements() / ty.dims()[0]))
}

fn read<'a>(
    path: &Path,
    names: impl Iterator<Item = &'a str>,
) -> Result<Vec<StoredTensor>, Failure> {
    let tensors =
        TensorFile::open(path).and_then(|file| names.map(|name| file.tensor(name)).collect());
    tensors.map_err(|error| Failure::in_file(path, error))
}

/// Samples to train on: each input and the labels have a row for every one.
pub struct DataSet<'a> {
    path: &'a Path,
    pub inputs: Vec<StoredTensor>,
    pub labels: StoredTensor,
    pub rows: usize,
}

impl<'a> DataSet<'a> {
    pub fn open(path: &'a Path, model: &Model) -> Result<Self, Failure> {
        let names = model.inputs().iter().map(Port::name);
        let mut inputs = read(path, names.clone().chain([LABELS]))?;
        let labels = inputs.pop().expect("the labels were asked for last");
        let rows = labels.tensor_type().dims().first().copied().unwrap_or(0);
        if rows == 0 || labels.tensor_type().bytes() == 0 {
            return Err(Failure::in_file(
                path,
                format_args!("{LABELS:?} has no samples"),
            ));
        }
        for (name, input) in names.zip(&inputs) {
            let ty = input.tensor_type();
            if ty.dims().first() != Some(&rows) {
                let cause = format_args!("{name:?} is {ty}, but {LABELS:?} has {rows} rows");
                return Err(Failure::in_file(path, cause));
            }
        }
        Ok(Self {
            path,
            inputs,
            labels,
            rows,
        })
    }

    /// Reads `rows` of `tensor` into the front of `target`.
    pub fn fill(
        &self,
        tensor: &StoredTensor,
        rows: &[usize],
        mut target: &mut [u8],
    ) -> Result<(), Failure> {
        let row_bytes = tensor.tensor_type().bytes() / self.rows;
        for run in rows.chunk_by(|&row, &next| next == row + 1) {
            let part;
            (part, target) = target.split_at_mut(run.len() * row_bytes);
            tensor
                .read_rows(run[0], part)
                .map_err(|error| Failure::in_file(self.path, error))?;
        }
        Ok(())
    }
}

/// The type of `rows` rows of `tensor`, which has at least that many.
pub fn batch_type(tensor: &StoredTensor, rows: usize) -> TensorType {
    let ty = tensor.tensor_type();
    let dims = [&[rows], &ty.dims()[1..]].concat();
    TensorType::new(ty.element(), &dims).expect("a part of a valid tensor is valid")
}

/// The batch size that the model was exported for, if it takes no other.
pub fn fixed_batch(model: &Model) -> Option<usize> {
    model
        .inputs()
        .iter()
        .find_map(|input| match input.dims().first() {
            Some(&Dim::Fixed(rows)) => Some(rows),
            _ => None,
        })
}
