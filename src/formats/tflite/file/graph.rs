//! The parts of a model that planning needs, with every index checked.

use super::schema::{self, Kind, PLAN_HEADER_WORDS, UNPLANNED, element};
use super::wire::{Integers, Table, malformed_at};
use crate::formats::FormatError;
use smallvec::SmallVec;
use std::ops::Range;

/// No kernel takes more axes. Longer shapes are only multiplied out.
pub const MAX_RANK: usize = 8;

pub type Shape = SmallVec<[i32; 4]>;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Lies in the planned section.
    Activation,
    /// Lies in the file.
    Constant,
    /// A constant whose bytes are not in the FlatBuffer, where the host would look for them.
    Elsewhere,
    /// Kept between runs, in the persistent section unless a plan gives it an offset.
    Variable,
    /// Names a resource variable, and lies in its operator's state.
    Handle,
}

pub struct Tensor<'a> {
    pub table: Table<'a>,
    pub name: &'a [u8],
    /// As it is once the kernels are prepared.
    pub shape: Shape,
    pub element: u8,
    pub elements: u64,
    pub buffer: usize,
    pub role: Role,
    /// A constant's elements; empty if they are compressed or sparse.
    pub data: &'a [u8],
    pub compressed: bool,
    /// Both are empty unless it is quantised.
    pub scales: &'a [[u8; 4]],
    pub zero_points: &'a [[u8; 8]],
}

impl Tensor<'_> {
    /// Zero for a type that the host refuses.
    pub fn bytes(&self) -> u64 {
        self.elements.saturating_mul(self.element_bytes())
    }

    pub fn element_bytes(&self) -> u64 {
        element::bytes(self.element).unwrap_or(0)
    }

    pub fn extent(&self, axis: usize) -> Option<u64> {
        u64::try_from(*self.shape.get(axis)?).ok()
    }

    /// Counts a negative axis from the end.
    pub fn axis(&self, axis: i32) -> Option<usize> {
        let rank = self.shape.len();
        let axis = i64::from(axis) + if axis < 0 { rank as i64 } else { 0 };
        (usize::try_from(axis).ok()).filter(|&axis| axis < rank && rank <= MAX_RANK)
    }

    /// The values of a short constant list, such as axes or margins.
    pub fn integers(&self) -> Option<Shape> {
        if self.data.len() as u64 != self.bytes() || self.elements > 2 * MAX_RANK as u64 {
            return None;
        }
        let wide = self.data.as_chunks().0.iter();
        match self.element {
            element::INT32 => Some(Integers::new(self.data).iter().collect()),
            element::INT64 => (wide.map(|&n| i64::from_le_bytes(n).try_into().ok())).collect(),
            _ => None,
        }
    }
}

/// Tensors of one subgraph, which it yields by their number among those of all subgraphs.
#[derive(Clone, Copy)]
pub struct Operands<'a> {
    pub(super) first: usize,
    pub(super) list: Integers<'a>,
}

impl<'a> Operands<'a> {
    /// Counts omitted operands too.
    pub fn len(self) -> usize {
        self.list.iter().len()
    }

    pub fn get(self, position: usize) -> Option<usize> {
        Some(self.first + usize::try_from(self.list.get(position)?).ok()?)
    }

    pub fn iter(self) -> impl Iterator<Item = usize> + use<'a> {
        (0..self.len()).filter_map(move |position| self.get(position))
    }
}

#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub table_at: usize,
    pub kind: Kind,
    /// The name of a [`Kind::CUSTOM`] operator.
    pub custom: &'a [u8],
}

impl Code<'_> {
    pub fn is_custom(&self, name: &[u8]) -> bool {
        self.kind == Kind::CUSTOM && self.custom == name
    }

    pub fn name(&self) -> String {
        match self.kind {
            Kind::CUSTOM => String::from_utf8_lossy(self.custom).into_owned(),
            kind => format!("{kind:?}"),
        }
    }
}

pub struct Operator<'a> {
    pub table: Table<'a>,
    pub code: Code<'a>,
    /// A table with no fields if it has none.
    pub options: Table<'a>,
    pub inputs: Operands<'a>,
    pub outputs: Operands<'a>,
    /// The subgraphs that it runs.
    pub calls: SmallVec<[usize; 2]>,
    /// If its kernel replaces its output's shape, how many axes the file gives that.
    pub replaced_rank: Option<usize>,
}

impl<'a> Operator<'a> {
    pub fn custom_options(&self) -> &'a [u8] {
        (self.table.bytes(schema::operator::CUSTOM_OPTIONS)).unwrap_or_default()
    }

    pub fn operands(&self) -> impl Iterator<Item = usize> + use<'a> {
        self.inputs.iter().chain(self.outputs.iter())
    }
}

pub struct Subgraph<'a> {
    pub table: Table<'a>,
    pub inputs: Operands<'a>,
    pub outputs: Operands<'a>,
    pub tensors: Range<usize>,
    pub operators: Range<usize>,
}

pub struct DataBuffer {
    pub table_at: usize,
    pub data: Range<usize>,
    /// Whether its bytes follow the FlatBuffer.
    pub appended: bool,
}

pub struct Metadata<'a> {
    pub table_at: usize,
    pub buffer: usize,
    pub name: &'a [u8],
}

impl Metadata<'_> {
    pub fn is_plan(&self) -> bool {
        self.name == schema::PLAN_NAME
    }
}

/// Tensors and operators are numbered through all subgraphs, the main one first.
#[derive(Default)]
pub struct Graph<'a> {
    pub root: Table<'a>,
    pub codes: Vec<Code<'a>>,
    pub tensors: Vec<Tensor<'a>>,
    pub operators: Vec<Operator<'a>>,
    pub subgraphs: Vec<Subgraph<'a>>,
    pub buffers: Vec<DataBuffer>,
    pub metadata: Vec<Metadata<'a>>,
    /// The place and value of each field that counts from the start of the file.
    pub file_offsets: Vec<(usize, u64)>,
}

impl<'a> Graph<'a> {
    pub fn main(&self) -> &Subgraph<'a> {
        &self.subgraphs[0]
    }

    pub fn input(&self, operator: &Operator<'_>, position: usize) -> Option<&Tensor<'a>> {
        Some(&self.tensors[operator.inputs.get(position)?])
    }

    pub fn output(&self, operator: &Operator<'_>) -> Option<&Tensor<'a>> {
        Some(&self.tensors[operator.outputs.get(0)?])
    }

    pub fn tensor_name(&self, tensor: usize) -> String {
        match self.tensors[tensor].name {
            [] => format!("tensor {tensor}"),
            name => String::from_utf8_lossy(name).into_owned(),
        }
    }

    /// The buffer of the plan that the host would use: the last.
    pub fn plan_buffer(&self) -> Option<usize> {
        Some(self.metadata.iter().rfind(|entry| entry.is_plan())?.buffer)
    }

    /// The offsets of that plan, for each tensor.
    pub fn stored_plan(&self) -> Result<Vec<Option<u64>>, FormatError> {
        let buffer = self.plan_buffer();
        let buffer =
            buffer.ok_or_else(|| FormatError::malformed("the model has no offline plan"))?;
        let data = self.buffers[buffer].data.clone();
        let (words, count) = (
            Integers::new(&self.root.file[data.clone()]),
            self.tensors.len(),
        );
        let offsets = || words.iter().skip(PLAN_HEADER_WORDS).take(count);
        if words.get(PLAN_HEADER_WORDS - 1) != Some(count as i32)
            || offsets().len() != count
            || offsets().any(|offset| offset < UNPLANNED)
        {
            let message = format!("the plan lacks an offset or -1 for each of {count} tensors");
            return Err(malformed_at(data.start, message));
        }
        Ok(offsets().map(|offset| offset.try_into().ok()).collect())
    }
}
