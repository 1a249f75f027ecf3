//! From a file's bytes to a [`Graph`], within limits.

use super::graph::*;
use super::schema::{self, Kind, model};
use super::shapes;
use super::wire::{Integers, Table, malformed_at};
use crate::formats::FormatError;
use std::ops::Range;

/// The most tensors, operators, operator codes, subgraphs, buffers or metadata entries.
const MAX_ITEMS: usize = 1 << 18;
/// The most list entries read from one file. Tables may share lists, so its size is no bound.
const MAX_ENTRIES: usize = 1 << 24;
const MAX_NAME_BYTES: usize = 200;

impl<'a> Graph<'a> {
    pub fn read(bytes: &'a [u8]) -> Result<Self, FormatError> {
        if bytes.get(4..8) != Some(schema::IDENTIFIER.as_bytes()) {
            return Err(malformed_at(4, "not a TFLite model: TFL3 is missing"));
        }
        let root = Table::root(bytes)?;
        let version = root.index(model::VERSION)?;
        if version != 3 {
            return Err(FormatError::unsupported(format_args!(
                "the schema's version is {version}, and only 3 is known"
            )));
        }
        let graph = Self {
            root,
            ..Self::default()
        };
        let mut reader = Reader { graph, entries: 0 };
        reader.codes()?;
        reader.buffers()?;
        reader.metadata()?;
        let subgraphs = reader.tables(root, model::SUBGRAPHS, 0, "subgraphs")?;
        let count = subgraphs.len();
        if count == 0 {
            return Err(malformed_at(root.at, "the model has no subgraph"));
        }
        for (index, table) in subgraphs.enumerate() {
            table
                .and_then(|table| reader.subgraph(table, count))
                .map_err(|error| error.about(&format!("subgraph {index}")))?;
        }
        (reader.compression()).map_err(|error| error.about("compression metadata"))?;
        let mut graph = reader.graph;
        graph.file_offsets.sort_unstable();
        graph.file_offsets.dedup();
        shapes::prepare(&mut graph)?;
        Ok(graph)
    }
}

struct Reader<'a> {
    graph: Graph<'a>,
    entries: usize,
}

impl<'a> Reader<'a> {
    fn count(&mut self, entries: usize) -> Result<(), FormatError> {
        self.entries += entries;
        if self.entries > MAX_ENTRIES {
            return Err(FormatError::over_limit(MAX_ENTRIES, "list entries"));
        }
        Ok(())
    }

    /// A list of tables, of which the model has `earlier` more.
    fn tables(
        &mut self,
        table: Table<'a>,
        slot: usize,
        earlier: usize,
        what: &str,
    ) -> Result<impl ExactSizeIterator<Item = Result<Table<'a>, FormatError>> + use<'a>, FormatError>
    {
        let tables = table.tables(slot)?;
        if earlier + tables.len() > MAX_ITEMS {
            return Err(FormatError::over_limit(MAX_ITEMS, what));
        }
        self.count(tables.len())?;
        Ok(tables)
    }

    fn integers(&mut self, table: Table<'a>, slot: usize) -> Result<Integers<'a>, FormatError> {
        let list = table.integers(slot)?;
        self.count(list.iter().len())?;
        Ok(list)
    }

    fn operands(
        &mut self,
        table: Table<'a>,
        slot: usize,
        of: &Range<usize>,
    ) -> Result<Operands<'a>, FormatError> {
        let (first, list) = (of.start, self.integers(table, slot)?);
        match list.iter().find(|&n| n < -1 || n >= of.len() as i32) {
            Some(index) => Err(missing(table, "tensor", index)),
            None => Ok(Operands { first, list }),
        }
    }

    fn codes(&mut self) -> Result<(), FormatError> {
        use schema::operator_code::{CUSTOM, NARROW, WIDE};
        for table in self.tables(self.graph.root, model::OPERATOR_CODES, 0, "operator codes")? {
            let table = table?;
            let narrow = i8::from_le_bytes(table.scalar(NARROW)?);
            let kind = Kind::of(i32::from_le_bytes(table.scalar(WIDE)?).max(narrow.into()));
            let custom = shortened(table.bytes(CUSTOM)?);
            self.graph.codes.push(Code {
                table_at: table.at,
                kind,
                custom,
            });
        }
        Ok(())
    }

    fn buffers(&mut self) -> Result<(), FormatError> {
        for table in self.tables(self.graph.root, model::BUFFERS, 0, "buffers")? {
            let table = table?;
            let appended = self.note_file_offset(table, schema::buffer::OFFSET)?;
            self.graph.buffers.push(DataBuffer {
                table_at: table.at,
                data: table.span(schema::buffer::DATA, 1)?,
                appended,
            });
        }
        Ok(())
    }

    fn metadata(&mut self) -> Result<(), FormatError> {
        for table in self.tables(self.graph.root, model::METADATA, 0, "metadata entries")? {
            let table = table?;
            let buffer = table.index(schema::metadata::BUFFER)?;
            if buffer >= self.graph.buffers.len() {
                return Err(missing(table, "buffer", buffer));
            }
            self.graph.metadata.push(Metadata {
                table_at: table.at,
                buffer,
                name: table.bytes(schema::metadata::NAME)?,
            });
        }
        Ok(())
    }

    /// Returns whether the field is in use; 0 and 1 are placeholders.
    fn note_file_offset(&mut self, table: Table<'a>, slot: usize) -> Result<bool, FormatError> {
        let offset = u64::from_le_bytes(table.scalar(slot)?);
        let at = table.field(slot).filter(|_| offset > 1);
        self.graph.file_offsets.extend(at.map(|at| (at, offset)));
        Ok(at.is_some())
    }

    fn subgraph(&mut self, table: Table<'a>, subgraphs: usize) -> Result<(), FormatError> {
        use schema::subgraph::{INPUTS, OPERATORS, OUTPUTS, TENSORS};
        let (first_tensor, first_operator) = (self.graph.tensors.len(), self.graph.operators.len());
        for tensor in self.tables(table, TENSORS, first_tensor, "tensors")? {
            let tensor = self.tensor(tensor?)?;
            self.graph.tensors.push(tensor);
        }
        let tensors = first_tensor..self.graph.tensors.len();
        for operator in self.tables(table, OPERATORS, first_operator, "operators")? {
            let operator = self.operator(operator?, &tensors, subgraphs)?;
            if let (Kind::VAR_HANDLE, Some(handle)) = (operator.code.kind, operator.outputs.get(0))
            {
                self.graph.tensors[handle].role = Role::Handle;
            }
            self.graph.operators.push(operator);
        }
        let subgraph = Subgraph {
            table,
            inputs: self.operands(table, INPUTS, &tensors)?,
            outputs: self.operands(table, OUTPUTS, &tensors)?,
            tensors,
            operators: first_operator..self.graph.operators.len(),
        };
        self.graph.subgraphs.push(subgraph);
        Ok(())
    }

    fn tensor(&mut self, table: Table<'a>) -> Result<Tensor<'a>, FormatError> {
        use schema::quantization::{SCALES, ZERO_POINTS};
        use schema::tensor::*;
        let shape = Shape::from_iter(self.integers(table, SHAPE)?.iter());
        let buffer = table.index(BUFFER)?;
        let stored = self.graph.buffers.get(buffer);
        let stored = stored.ok_or_else(|| missing(table, "buffer", buffer))?;
        let role = if table.scalar(IS_VARIABLE)? != [0] {
            Role::Variable
        } else if !stored.data.is_empty() {
            Role::Constant
        } else if stored.appended || table.index(EXTERNAL_BUFFER)? != 0 {
            Role::Elsewhere
        } else {
            Role::Activation
        };
        let is_plain = role == Role::Constant && table.field(SPARSITY).is_none();
        let quantization = table.table(QUANTIZATION)?.unwrap_or_default();
        let scales = table.file[quantization.span(SCALES, 4)?].as_chunks().0;
        let zero_points = table.file[quantization.span(ZERO_POINTS, 8)?].as_chunks().0;
        let is_quantised = !scales.is_empty() && !zero_points.is_empty();
        Ok(Tensor {
            table,
            name: shortened(table.bytes(NAME)?),
            elements: shapes::elements(&shape),
            shape,
            element: u8::from_le_bytes(table.scalar(TYPE)?),
            buffer,
            role,
            data: if is_plain {
                &table.file[stored.data.clone()]
            } else {
                &[]
            },
            compressed: false,
            scales: if is_quantised { scales } else { &[] },
            zero_points: if is_quantised { zero_points } else { &[] },
        })
    }

    fn operator(
        &mut self,
        table: Table<'a>,
        tensors: &Range<usize>,
        subgraphs: usize,
    ) -> Result<Operator<'a>, FormatError> {
        use schema::operator::{CODE, INPUTS, LARGE_OPTIONS_OFFSET, OPTIONS, OUTPUTS};
        self.note_file_offset(table, LARGE_OPTIONS_OFFSET)?;
        let index = table.index(CODE)?;
        let code = self.graph.codes.get(index);
        let code = *code.ok_or_else(|| missing(table, "operator code", index))?;
        let options = table.table(OPTIONS)?;
        // These operators' options start with the subgraphs that they run.
        let call_count = match code.kind {
            Kind::IF | Kind::WHILE => 2,
            Kind::CALL_ONCE => 1,
            _ => 0,
        };
        let calls = (0..call_count).map(|slot| {
            let options =
                options.ok_or_else(|| malformed_at(table.at, "control flow lacks options"))?;
            match options.index(slot)? {
                called if called < subgraphs => Ok(called),
                called => Err(missing(options, "subgraph", called)),
            }
        });
        Ok(Operator {
            table,
            code,
            options: options.unwrap_or_default(),
            inputs: self.operands(table, INPUTS, tensors)?,
            outputs: self.operands(table, OUTPUTS, tensors)?,
            calls: calls.collect::<Result<_, _>>()?,
            replaced_rank: None,
        })
    }

    /// Marks the constants that kernels decompress as they run.
    fn compression(&mut self) -> Result<(), FormatError> {
        use schema::compression::{SUBGRAPHS, TENSOR, TENSORS};
        let mut entries = self.graph.metadata.iter();
        let Some(entry) = entries.find(|entry| entry.name == schema::COMPRESSION_NAME) else {
            return Ok(());
        };
        let data = self.graph.buffers[entry.buffer].data.clone();
        let root = Table::root(&self.graph.root.file[data])?;
        let ranges = Vec::from_iter(self.graph.subgraphs.iter().map(|sub| sub.tensors.clone()));
        for (table, range) in self.tables(root, SUBGRAPHS, 0, "subgraphs")?.zip(ranges) {
            for table in self.tables(table?, TENSORS, 0, "tensors")? {
                let table = table?;
                let index = table.index(TENSOR)?;
                let tensor = self.graph.tensors[range.clone()].get_mut(index);
                let tensor = tensor.ok_or_else(|| missing(table, "tensor", index))?;
                (tensor.compressed, tensor.data) = (true, &[]);
            }
        }
        Ok(())
    }
}

fn shortened(name: &[u8]) -> &[u8] {
    &name[..name.len().min(MAX_NAME_BYTES)]
}

fn missing(table: Table<'_>, what: &str, index: impl std::fmt::Display) -> FormatError {
    malformed_at(table.at, format_args!("there is no {what} {index}"))
}
