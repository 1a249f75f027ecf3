//! The parts of a model that planning needs, with every index checked.

use super::schema::{self, builtin, element, model};
use super::wire::{File, Integers, Table, malformed_at};
use crate::formats::FormatError;
use std::ops::Range;

/// The most tensors, operators, operator codes, subgraphs, buffers or metadata entries.
const MAX_ITEMS: usize = 1 << 18;
const MAX_NAME_BYTES: usize = 200;

pub(super) struct Tensor<'a> {
    pub name: &'a [u8],
    pub shape: Integers<'a>,
    pub element: u8,
    pub elements: u64,
    pub buffer: usize,
    /// The host keeps constants in the file, and variables and their handles in its persistent section.
    pub outside_arena: bool,
}

impl Tensor<'_> {
    pub fn bytes(&self) -> Option<u64> {
        Some(self.elements.saturating_mul(element::bytes(self.element)?))
    }
}

/// Tensors of one subgraph, which it yields by their number among those of all subgraphs.
#[derive(Clone, Copy)]
pub(super) struct Operands<'a> {
    first: usize,
    list: Integers<'a>,
}

impl<'a> Operands<'a> {
    fn read(table: Table<'_, 'a>, slot: usize, of: &Range<usize>) -> Result<Self, FormatError> {
        let (first, list) = (of.start, table.integers(slot)?);
        match list.iter().find(|&n| n < -1 || n >= of.len() as i32) {
            Some(index) => Err(missing(table, "tensor", index)),
            None => Ok(Self { first, list }),
        }
    }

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

pub(super) struct Operator<'a> {
    pub code: i32,
    pub inputs: Operands<'a>,
    pub outputs: Operands<'a>,
    /// The subgraphs that it runs.
    pub calls: Vec<usize>,
}

pub(super) struct Subgraph<'a> {
    pub inputs: Operands<'a>,
    pub outputs: Operands<'a>,
    pub operators: Range<usize>,
}

pub(super) struct DataBuffer {
    pub table_at: usize,
    pub data: Range<usize>,
    /// Whether its bytes follow the FlatBuffer.
    appended: bool,
}

pub(super) struct Metadata {
    pub table_at: usize,
    pub buffer: usize,
    pub is_plan: bool,
}

#[derive(Default)]
pub(super) struct Graph<'a> {
    pub tensors: Vec<Tensor<'a>>,
    pub operators: Vec<Operator<'a>>,
    pub subgraphs: Vec<Subgraph<'a>>,
    pub buffers: Vec<DataBuffer>,
    pub metadata: Vec<Metadata>,
    /// The place and value of each field that counts from the start of the file.
    pub file_offsets: Vec<(usize, u64)>,
    /// Whether it was compiled for an Ethos-U, whose commands have addresses built in.
    pub for_ethos: bool,
}

impl<'a> Graph<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, FormatError> {
        if bytes.get(4..8) != Some(schema::IDENTIFIER) {
            return Err(malformed_at(4, "not a TFLite model: TFL3 is missing"));
        }
        let file = File::new(bytes);
        let root = file.root()?;
        let version = root.index(model::VERSION)?;
        if version != 3 {
            return Err(FormatError::unsupported(format_args!(
                "the schema's version is {version}, and only 3 is known"
            )));
        }
        let mut graph = Self::default();
        let codes = graph.read_codes(root)?;
        graph.read_buffers(root)?;
        graph.read_metadata(root)?;
        let subgraphs = limited(root.tables(model::SUBGRAPHS)?, 0, "subgraphs")?;
        let count = subgraphs.len();
        if count == 0 {
            return Err(malformed_at(root.at, "the model has no subgraph"));
        }
        for (index, table) in subgraphs.enumerate() {
            table
                .and_then(|table| graph.read_subgraph(table, &codes, count))
                .map_err(|error| error.about(&format!("subgraph {index}")))?;
        }
        graph.file_offsets.sort_unstable();
        graph.file_offsets.dedup();
        Ok(graph)
    }

    /// The buffer of the plan that the host would use: the last.
    pub fn plan_buffer(&self) -> Option<usize> {
        Some(self.metadata.iter().rfind(|entry| entry.is_plan)?.buffer)
    }

    fn read_codes(&mut self, root: Table<'_, 'a>) -> Result<Vec<i32>, FormatError> {
        use schema::operator_code::{CUSTOM, NARROW, WIDE};
        let mut codes = Vec::new();
        for table in limited(root.tables(model::OPERATOR_CODES)?, 0, "operator codes")? {
            let table = table?;
            self.for_ethos |= table.bytes(CUSTOM)? == b"ethos-u";
            let narrow = i8::from_le_bytes(table.scalar(NARROW)?);
            codes.push(i32::from_le_bytes(table.scalar(WIDE)?).max(narrow.into()));
        }
        Ok(codes)
    }

    fn read_buffers(&mut self, root: Table<'_, 'a>) -> Result<(), FormatError> {
        for table in limited(root.tables(model::BUFFERS)?, 0, "buffers")? {
            let table = table?;
            let appended = self.note_file_offset(table, schema::buffer::OFFSET)?;
            self.buffers.push(DataBuffer {
                table_at: table.at,
                data: table.span(schema::buffer::DATA, 1)?,
                appended,
            });
        }
        Ok(())
    }

    fn read_metadata(&mut self, root: Table<'_, 'a>) -> Result<(), FormatError> {
        for table in limited(root.tables(model::METADATA)?, 0, "metadata entries")? {
            let table = table?;
            let buffer = table.index(schema::metadata::BUFFER)?;
            if buffer >= self.buffers.len() {
                return Err(missing(table, "buffer", buffer));
            }
            self.metadata.push(Metadata {
                table_at: table.at,
                buffer,
                is_plan: table.bytes(schema::metadata::NAME)? == schema::PLAN_NAME,
            });
        }
        Ok(())
    }

    /// Returns whether the field is in use; 0 and 1 are placeholders.
    fn note_file_offset(&mut self, table: Table<'_, 'a>, slot: usize) -> Result<bool, FormatError> {
        let offset = u64::from_le_bytes(table.scalar(slot)?);
        let at = table.field(slot).filter(|_| offset > 1);
        self.file_offsets.extend(at.map(|at| (at, offset)));
        Ok(at.is_some())
    }

    fn read_subgraph(
        &mut self,
        table: Table<'_, 'a>,
        codes: &[i32],
        subgraphs: usize,
    ) -> Result<(), FormatError> {
        use schema::subgraph::{INPUTS, OPERATORS, OUTPUTS, TENSORS};
        let (first_tensor, first_operator) = (self.tensors.len(), self.operators.len());
        for tensor in limited(table.tables(TENSORS)?, first_tensor, "tensors")? {
            let tensor = self.read_tensor(tensor?)?;
            self.tensors.push(tensor);
        }
        let tensors = first_tensor..self.tensors.len();
        for operator in limited(table.tables(OPERATORS)?, first_operator, "operators")? {
            let operator = operator?;
            self.note_file_offset(operator, schema::operator::LARGE_OPTIONS_OFFSET)?;
            let operator = read_operator(operator, codes, &tensors, subgraphs)?;
            self.operators.push(operator);
        }
        self.subgraphs.push(Subgraph {
            inputs: Operands::read(table, INPUTS, &tensors)?,
            outputs: Operands::read(table, OUTPUTS, &tensors)?,
            operators: first_operator..self.operators.len(),
        });
        Ok(())
    }

    fn read_tensor(&self, table: Table<'_, 'a>) -> Result<Tensor<'a>, FormatError> {
        use schema::tensor::{BUFFER, EXTERNAL_BUFFER, IS_VARIABLE, NAME, SHAPE, TYPE};
        let (name, shape) = (table.bytes(NAME)?, table.integers(SHAPE)?);
        let elements = shape.iter().try_fold(1_u64, |product, extent| {
            Some(product.saturating_mul(extent.try_into().ok()?))
        });
        let buffer = table.index(BUFFER)?;
        let element = u8::from_le_bytes(table.scalar(TYPE)?);
        let stored = self.buffers.get(buffer);
        let stored = stored.ok_or_else(|| missing(table, "buffer", buffer))?;
        Ok(Tensor {
            name: &name[..name.len().min(MAX_NAME_BYTES)],
            shape,
            element,
            elements: elements
                .ok_or_else(|| malformed_at(table.at, "a tensor has a negative dimension"))?,
            buffer,
            outside_arena: !stored.data.is_empty()
                || stored.appended
                || element == element::RESOURCE
                || table.index(EXTERNAL_BUFFER)? != 0
                || table.scalar(IS_VARIABLE)? != [0],
        })
    }
}

fn read_operator<'a>(
    table: Table<'_, 'a>,
    codes: &[i32],
    tensors: &Range<usize>,
    subgraphs: usize,
) -> Result<Operator<'a>, FormatError> {
    use schema::operator::{CODE, INPUTS, OPTIONS, OUTPUTS};
    let index = table.index(CODE)?;
    let code = *codes
        .get(index)
        .ok_or_else(|| missing(table, "operator code", index))?;
    // These operators' options start with the subgraphs that they run.
    let call_count = match code {
        builtin::IF | builtin::WHILE => 2,
        builtin::CALL_ONCE => 1,
        _ => 0,
    };
    let calls = (0..call_count).map(|slot| {
        let options = table.table(OPTIONS)?;
        let options =
            options.ok_or_else(|| malformed_at(table.at, "control flow lacks options"))?;
        match options.index(slot)? {
            called if called < subgraphs => Ok(called),
            called => Err(missing(options, "subgraph", called)),
        }
    });
    Ok(Operator {
        code,
        inputs: Operands::read(table, INPUTS, tensors)?,
        outputs: Operands::read(table, OUTPUTS, tensors)?,
        calls: calls.collect::<Result<_, _>>()?,
    })
}

fn limited<I: ExactSizeIterator>(items: I, earlier: usize, what: &str) -> Result<I, FormatError> {
    if earlier + items.len() > MAX_ITEMS {
        return Err(FormatError::over_limit(MAX_ITEMS, what));
    }
    Ok(items)
}

fn missing(table: Table<'_, '_>, what: &str, index: impl std::fmt::Display) -> FormatError {
    malformed_at(table.at, format_args!("there is no {what} {index}"))
}
