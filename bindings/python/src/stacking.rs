//! `tenpool.Stacking`.

use crate::errors::{invalid_problem, no_plan};
use crate::planning::{self, Settings};
use crate::problem::Parts;
use pyo3::prelude::*;
use tenpool_planners::{self as planners, StackingError};

#[pyclass(frozen, module = "tenpool._native")]
pub struct Stacking(planners::Stacking);

fn refusal(py: Python<'_>, error: StackingError) -> PyErr {
    match error {
        StackingError::Plan(error) => no_plan(py, error),
        other => invalid_problem(py, other),
    }
}

fn read_sizes(list: &Bound<'_, PyAny>) -> PyResult<Vec<u64>> {
    let size = |(buffer, size): (usize, PyResult<Bound<'_, PyAny>>)| {
        let size = size?;
        size.extract().map_err(|_| {
            let fault = format_args!("buffer {buffer}: {size:?} is not a number of bytes");
            invalid_problem(list.py(), fault)
        })
    };
    list.try_iter()?.enumerate().map(size).collect()
}

#[pymethods]
impl Stacking {
    #[new]
    fn new(
        py: Python<'_>,
        parts: Parts<'_>,
        typical: Vec<Bound<'_, PyAny>>,
        settings: Settings,
    ) -> PyResult<Self> {
        let typical = typical
            .iter()
            .map(read_sizes)
            .collect::<PyResult<Vec<_>>>()?;
        let made = planning::run(py, parts, settings, |maxima, planner, options| {
            match planners::Stacking::new(maxima, &typical, planner, options) {
                Err(StackingError::Plan(error)) => Err(error),
                other => Ok(other),
            }
        })?;
        made.map(Self).map_err(|error| refusal(py, error))
    }

    #[staticmethod]
    fn from_sequences(py: Python<'_>, parts: Parts<'_>, lists: Vec<Vec<u32>>) -> PyResult<Self> {
        let maxima = parts.build(py)?;
        let made = py.detach(|| planners::Stacking::from_sequences(&maxima, &lists));
        made.map(Self).map_err(|error| refusal(py, error))
    }

    fn arena_bytes(&self) -> u64 {
        self.0.arena_bytes()
    }

    fn sequences(&self) -> Vec<Vec<u32>> {
        self.0.sequences()
    }

    fn place(&self, sizes: &Bound<'_, PyAny>) -> PyResult<(Vec<u64>, u64)> {
        let (py, sizes) = (sizes.py(), read_sizes(sizes)?);
        let mut offsets = vec![0; sizes.len()];
        let placed = self.0.place(&sizes, &mut offsets);
        Ok((offsets, placed.map_err(|error| refusal(py, error))?))
    }
}
