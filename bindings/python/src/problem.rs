//! Python's description of a problem as the planners' own.

use crate::errors::invalid_problem;
use pyo3::prelude::*;
use pyo3::types::PyBytes;
use tenpool_planners::{Buffer, Gap, Memory, Problem, StepGraph};

/// `Buffer` objects, or columns; each memory's capacity; and the steps, if they are concurrent.
/// Or else, a problem that is built already.
#[derive(FromPyObject)]
pub struct Parts<'py>(
    Vec<Bound<'py, PyAny>>,
    Vec<(String, Bound<'py, PyBytes>)>,
    Vec<Option<u64>>,
    Option<Steps>,
    Option<Bound<'py, crate::files::Problem>>,
);

#[derive(FromPyObject)]
struct Steps {
    count: u32,
    edges: Vec<(u32, u32)>,
}

#[derive(FromPyObject)]
struct BufferFields {
    lower: i64,
    upper: i64,
    size: u64,
    alignment: u64,
    offset: Option<u64>,
    hint: Option<u64>,
    memory: Option<usize>,
    benefit: Option<u64>,
    gaps: Vec<GapFields>,
    uses: Vec<u32>,
    weight_gradient: bool,
}

#[derive(FromPyObject)]
struct GapFields {
    lower: i64,
    upper: i64,
    window: Option<(u64, u64)>,
}

impl Parts<'_> {
    /// The memory that a snapshot needs beside its buffers.
    pub fn earlier_bytes(&self) -> u64 {
        let built = self.4.as_ref();
        built.map_or(0, |built| built.get().0.earlier_bytes())
    }
    pub fn build(self, py: Python<'_>) -> PyResult<Problem> {
        let Self(objects, columns, capacities, steps, built) = self;
        if let Some(built) = built {
            return Ok(built.get().0.problem().clone());
        }
        let mut buffers = from_columns(&columns).map_err(|fault| invalid_problem(py, fault))?;
        for (index, object) in objects.iter().enumerate() {
            let buffer = (object.extract::<BufferFields>())
                .map_err(|error| explain(py, &error))
                .and_then(BufferFields::into_buffer)
                .map_err(|fault| invalid_problem(py, format_args!("buffer {index}: {fault}")))?;
            buffers.push(buffer);
        }
        let memories = capacities.into_iter();
        let mut builder = Problem::builder(buffers)
            .memories(memories.map(|capacity| capacity.map_or(Memory::UNLIMITED, Memory::new)));
        if let Some(Steps { count, edges }) = steps {
            builder = builder.steps(StepGraph::new(count, edges));
        }
        py.detach(|| builder.build())
            .map_err(|fault| invalid_problem(py, fault))
    }
}

/// pyo3 names the field in the error, and says what is wrong with it in the cause.
fn explain(py: Python<'_>, error: &PyErr) -> String {
    let message = error.value(py).to_string();
    match error.cause(py) {
        Some(cause) => format!("{}: {}", field_of(&message), explain(py, &cause)),
        None => message,
    }
}

fn field_of(message: &str) -> &str {
    message.rsplit('.').next().unwrap_or(message)
}

impl BufferFields {
    fn into_buffer(self) -> Result<Buffer, String> {
        let mut buffer = Buffer::new(self.lower, self.upper, self.size);
        if !self.uses.is_empty() {
            buffer = Buffer::used_by(self.uses, self.size);
            if (buffer.lower(), buffer.upper()) != (self.lower, self.upper) {
                return Err("its lifetime does not run from its first use through its last".into());
            }
        }
        for fields in self.gaps {
            let mut gap = Gap::new(fields.lower, fields.upper);
            gap.window = fields.window.map(|(start, end)| start..end);
            buffer = buffer.with_gap(gap);
        }
        Ok(buffer
            .with_alignment(self.alignment)
            .with_offset(self.offset)
            .with_hint(self.hint)
            .with_memory(self.memory)
            .with_benefit(self.benefit.unwrap_or(self.size))
            .with_weight_gradient(self.weight_gradient))
    }
}

/// The columns are native `int64`s of one length, and the first three are lower, upper and size.
fn from_columns(columns: &[(String, Bound<'_, PyBytes>)]) -> Result<Vec<Buffer>, String> {
    let columns = Vec::from_iter(columns.iter().map(|(name, bytes)| {
        let cells: &[[u8; 8]] = bytes.as_bytes().as_chunks().0;
        (name.as_str(), cells)
    }));
    let [(_, lowers), (_, uppers), (_, sizes), constraints @ ..] = columns.as_slice() else {
        return Ok(Vec::new());
    };
    let row = |index: usize| {
        let cell = |cells: &[[u8; 8]]| i64::from_ne_bytes(cells[index]);
        let count = |name: &str, cells: &[[u8; 8]]| {
            u64::try_from(cell(cells)).map_err(|_| format!("buffer {index}: {name} is negative"))
        };
        let mut buffer = Buffer::new(cell(lowers), cell(uppers), count("size", sizes)?);
        for &(name, cells) in constraints {
            buffer = match name {
                "alignment" => buffer.with_alignment(count(name, cells)?),
                _ if cell(cells) == -1 => buffer,
                "offset" => buffer.with_offset(count(name, cells)?),
                "hint" => buffer.with_hint(count(name, cells)?),
                "memory" => buffer.with_memory(count(name, cells)? as usize),
                "benefit" => buffer.with_benefit(count(name, cells)?),
                _ => return Err(format!("there is no column {name}")),
            };
        }
        Ok(buffer)
    };
    (0..lowers.len()).map(row).collect()
}
