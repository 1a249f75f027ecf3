//! The scheduler, with values, steps and storages as their indices.

use crate::errors::{invalid_problem, invalid_schedule};
use crate::files::Problem;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::ops::Range;
use tenpool::formats::NamedProblem;
use tenpool::schedule::{self, Options, Place, ScheduleError, StorageKind, ValueId, ValueKind};

#[pyclass(module = "tenpool._native")]
#[derive(Default)]
pub struct Graph {
    graph: schedule::Graph,
    values: Vec<ValueId>,
}

#[derive(FromPyObject)]
#[pyo3(from_item_all)]
struct OptionFields {
    budget: Option<u64>,
    reorder: bool,
    alias: bool,
    negligible_share: f64,
    recompute: bool,
    attempts: usize,
    swap: bool,
    swap_bytes_per_second: f64,
    look_ahead: usize,
    alignment: u64,
    concurrent: bool,
}

impl Graph {
    fn id(&self, py: Python<'_>, value: usize) -> PyResult<ValueId> {
        let unknown = || invalid_problem(py, format_args!("value {value} is not in this graph"));
        self.values.get(value).copied().ok_or_else(unknown)
    }

    fn ids(&self, py: Python<'_>, values: &[usize]) -> PyResult<Vec<ValueId>> {
        values.iter().map(|&value| self.id(py, value)).collect()
    }

    fn keep(&mut self, value: ValueId) -> usize {
        self.values.push(value);
        value.index()
    }
}

#[pymethods]
impl Graph {
    #[new]
    fn new() -> Self {
        Self::default()
    }

    fn value(
        &mut self,
        py: Python<'_>,
        size: u64,
        kind: &str,
        load_seconds: f64,
    ) -> PyResult<usize> {
        let kind = match kind {
            "temporary" => ValueKind::Temporary,
            "output" => ValueKind::Output,
            "input" => ValueKind::Input,
            "external" => ValueKind::External,
            "state" => ValueKind::State { swappable: false },
            "swappable" => ValueKind::State { swappable: true },
            "streamed" => ValueKind::Streamed { load_seconds },
            _ => {
                return Err(invalid_problem(
                    py,
                    format_args!("there is no kind {kind:?}"),
                ));
            }
        };
        let value = self.graph.value(size, kind);
        Ok(self.keep(value.map_err(|error| invalid_problem(py, error))?))
    }

    fn view(&mut self, py: Python<'_>, source: usize, offset: u64, size: u64) -> PyResult<usize> {
        let view = self.graph.view(self.id(py, source)?, offset, size);
        Ok(self.keep(view.map_err(|error| invalid_problem(py, error))?))
    }

    fn mark_output(&mut self, py: Python<'_>, value: usize) -> PyResult<()> {
        let marked = self.graph.mark_output(self.id(py, value)?);
        marked.map_err(|error| invalid_problem(py, error))
    }

    fn step(
        &mut self,
        py: Python<'_>,
        seconds: f64,
        operands: [Vec<usize>; 3],
        scratch: u64,
        in_place: Vec<Pair>,
        traits: (bool, bool),
    ) -> PyResult<usize> {
        let ([reads, writes, updates], (repeatable, concatenation)) = (operands, traits);
        let mut step = schedule::Step::new(seconds)
            .reads(self.ids(py, &reads)?)
            .writes(self.ids(py, &writes)?)
            .updates(self.ids(py, &updates)?)
            .scratch(scratch);
        for (input, output) in in_place {
            step = step.in_place(input, output);
        }
        if !repeatable {
            step = step.not_repeatable();
        }
        if concatenation {
            step = step.concatenation();
        }
        let step = self.graph.step(step);
        Ok(step.map_err(|error| invalid_problem(py, error))?.index())
    }

    /// The schedule, replayed. If it is over the budget, it is the smallest found.
    fn schedule(&self, py: Python<'_>, fields: OptionFields) -> PyResult<Schedule> {
        let mut options = Options::default();
        OptionFields {
            budget: options.budget,
            reorder: options.reorder,
            alias: options.alias,
            negligible_share: options.negligible_share,
            recompute: options.recompute,
            attempts: options.attempts,
            swap: options.swap,
            swap_bytes_per_second: options.swap_bytes_per_second,
            look_ahead: options.look_ahead,
            alignment: options.alignment,
            concurrent: options.concurrent,
        } = fields;
        let schedule = match py.detach(|| self.graph.schedule(&options)) {
            Ok(schedule) => schedule,
            Err(ScheduleError::OverBudget { smallest, .. }) => *smallest,
            Err(error @ ScheduleError::BadOption { .. }) => {
                return Err(PyValueError::new_err(error.to_string()));
            }
            Err(error) => return Err(invalid_problem(py, error)),
        };
        let replayed = py.detach(|| self.graph.replay(&schedule));
        replayed.map_err(|fault| invalid_schedule(py, fault))?;
        Ok(Schedule {
            schedule,
            values: self.values.clone(),
        })
    }
}

#[pyclass(frozen, module = "tenpool._native")]
pub struct Schedule {
    schedule: schedule::Schedule,
    values: Vec<ValueId>,
}

type Pair = (usize, usize);
type PlaceFields = (usize, u64, u64);
type Operands = [Vec<PlaceFields>; 3];
type EntryFields = (
    usize,
    bool,
    Operands,
    Option<PlaceFields>,
    Option<Pair>,
    Vec<bool>,
);
type StorageFields = (
    u64,
    &'static str,
    Option<usize>,
    Vec<usize>,
    Pair,
    Vec<Pair>,
);

fn place_fields(place: &Place) -> PlaceFields {
    (place.storage.index(), place.offset, place.bytes)
}

fn ends(span: &Range<usize>) -> Pair {
    (span.start, span.end)
}

#[pymethods]
impl Schedule {
    /// The peak, the seconds, and the added seconds.
    fn figures(&self) -> (u64, f64, f64) {
        let schedule = &self.schedule;
        (
            schedule.peak_bytes,
            schedule.seconds,
            schedule.added_seconds,
        )
    }

    fn entries(&self) -> Vec<EntryFields> {
        let entries = self.schedule.entries.iter().map(|entry| {
            let operands: [&[Place]; 3] = [&entry.reads, &entry.writes, &entry.updates];
            (
                entry.step.index(),
                entry.recomputation,
                operands.map(|places| places.iter().map(place_fields).collect()),
                entry.scratch.as_ref().map(place_fields),
                entry.in_place.map(|pair| (pair.input, pair.output)),
                entry.parts_in_place.clone(),
            )
        });
        entries.collect()
    }

    fn storages(&self) -> Vec<StorageFields> {
        let storages = self.schedule.storages.iter().map(|storage| {
            let (kind, value) = match storage.kind {
                StorageKind::Output => ("output", None),
                StorageKind::Scratch => ("scratch", None),
                StorageKind::External(value) => ("external", Some(value.index())),
                StorageKind::State(value) => ("state", Some(value.index())),
                StorageKind::Streamed(value) => ("streamed", Some(value.index())),
                _ => ("temporary", None),
            };
            let (uses, idle) = (storage.uses.clone(), storage.idle.iter().map(ends));
            (
                storage.bytes,
                kind,
                value,
                uses,
                ends(&storage.live),
                idle.collect(),
            )
        });
        storages.collect()
    }

    fn refusals(&self) -> Vec<(usize, Pair, String)> {
        let refusals = self.schedule.refusals.iter().map(|refusal| {
            let request = (refusal.request.input, refusal.request.output);
            (refusal.entry, request, refusal.reason.to_string())
        });
        refusals.collect()
    }

    fn waits(&self) -> Option<Vec<Pair>> {
        self.schedule.waits.clone()
    }

    fn place_of(&self, value: usize) -> Option<PlaceFields> {
        let place = self.schedule.place_of(*self.values.get(value)?)?;
        Some(place_fields(&place))
    }

    /// The problem, and each buffer's storage. A buffer takes its storage's name.
    fn problem(&self, py: Python<'_>, names: Vec<String>) -> PyResult<(Problem, Vec<usize>)> {
        let (problem, owners) =
            (self.schedule.to_problem()).map_err(|error| invalid_problem(py, error))?;
        let owners = Vec::from_iter(owners.iter().map(|owner| owner.index()));
        let names = owners.iter().map_while(|&owner| names.get(owner));
        let named = NamedProblem::new(problem, names).map_err(|e| invalid_problem(py, e))?;
        Ok((Problem(named), owners))
    }
}
