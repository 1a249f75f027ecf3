//! `tenpool._native`. The package's Python files hold its public types and their documentation.
#![forbid(unsafe_code)]

// Exports the C interface, which `tenpool.torch.Arena` gives to its shim.
extern crate tenpool_c;

mod errors;
mod files;
mod planning;
mod problem;
mod schedule;
mod stacking;

use errors::invalid_plan;
use problem::Parts;
use pyo3::prelude::*;
use tenpool_planners::{self as planners, Plan, VerifiedPlan};

/// The fields of `tenpool.Plan`, in order.
type Fields = (u64, u64, bool, Vec<u64>, Vec<usize>, Vec<u64>);

fn fields(plan: &VerifiedPlan) -> Fields {
    (
        plan.arena_bytes(),
        plan.lower_bound(),
        plan.is_optimal(),
        plan.memory_bytes().to_vec(),
        Vec::from_iter((0..plan.offsets().len()).map(|buffer| plan.memory(buffer))),
        plan.offsets().to_vec(),
    )
}

#[pyfunction]
fn plan(py: Python<'_>, parts: Parts<'_>, settings: planning::Settings) -> PyResult<Fields> {
    planning::run(py, parts, settings, planners::plan).map(|plan| fields(&plan))
}

#[pyfunction]
fn verify(
    py: Python<'_>,
    parts: Parts<'_>,
    offsets: Vec<u64>,
    memory_of: Option<Vec<usize>>,
) -> PyResult<Fields> {
    let problem = parts.build(py)?;
    let plan = Plan::new(offsets).with_memories(memory_of.unwrap_or_default());
    let result = py.detach(|| planners::verify(&problem, plan));
    Ok(fields(&result.map_err(|fault| invalid_plan(py, &fault))?))
}

#[pymodule]
fn _native(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add("VERSION", env!("CARGO_PKG_VERSION"))?;
    module.add_class::<files::Problem>()?;
    module.add_class::<schedule::Graph>()?;
    module.add_class::<schedule::Schedule>()?;
    module.add_class::<stacking::Stacking>()?;
    module.add_function(wrap_pyfunction!(files::show_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(plan, module)?)?;
    module.add_function(wrap_pyfunction!(verify, module)?)
}
