//! `tenpool._native`. The package's Python files hold its public types and their documentation.
#![forbid(unsafe_code)]

// Exports the C interface, which `tenpool.torch.Arena` gives to its shim.
extern crate tenpool_c;

mod errors;
mod files;
mod problem;
mod schedule;

use errors::{invalid_plan, no_plan};
use problem::Parts;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;
use tenpool_planners::{self as planners, Effort, Options, Plan, PlanError, VerifiedPlan};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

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
fn plan(
    py: Python<'_>,
    parts: Parts<'_>,
    planner: &str,
    effort: &str,
    capacity: Option<u64>,
    time_limit: Option<f64>,
    threads: usize,
) -> PyResult<Fields> {
    let planner = planners::by_name(planner).ok_or_else(|| {
        let names = Vec::from_iter(planners::planners().iter().map(|planner| planner.name()));
        PyValueError::new_err(format!("the planners are {}", names.join(", ")))
    })?;
    let effort = match effort {
        "fast" => Effort::Fast,
        "normal" => Effort::Normal,
        _ => return Err(PyValueError::new_err("effort is 'fast' or 'normal'")),
    };
    let time_limit = time_limit.map(Duration::try_from_secs_f64).transpose();
    let time_limit =
        time_limit.map_err(|error| PyValueError::new_err(format!("time_limit: {error}")))?;
    let cancel = Arc::new(AtomicBool::new(false));
    let earlier = parts.earlier_bytes();
    let room = capacity.map(|bytes| bytes.saturating_sub(earlier));
    let options = Options::default()
        .with_effort(effort)
        .with_capacity(room)
        .with_time_limit(time_limit)
        .with_threads(threads)
        .with_cancel(cancel.clone());
    let problem = parts.build(py)?;
    let mut result = interruptible(py, &cancel, || planners::plan(&problem, planner, &options))?;
    if let (Err(PlanError::DoesNotFit(misfit)), Some(stated)) = (&mut result, capacity)
        && room == Some(misfit.capacity)
    {
        let overdrawn = earlier.saturating_sub(stated);
        misfit.missing_bytes = misfit.missing_bytes.saturating_add(overdrawn);
        misfit.capacity = stated;
    }
    Ok(fields(&result.map_err(|error| no_plan(py, error))?))
}

/// Runs `work` on another thread, since only this one can run Python's signal handlers. If one
/// raises, `work` is cancelled and that exception is returned.
fn interruptible<T: Send>(
    py: Python<'_>,
    cancel: &AtomicBool,
    work: impl FnOnce() -> T + Send,
) -> PyResult<T> {
    let (waiter, done) = (thread::current(), AtomicBool::new(false));
    thread::scope(|scope| {
        let worker = thread::Builder::new().spawn_scoped(scope, || {
            let result = work();
            done.store(true, Ordering::Release);
            waiter.unpark();
            result
        })?;
        let mut signals = Ok(());
        while signals.is_ok() && !done.load(Ordering::Acquire) && !worker.is_finished() {
            py.detach(|| thread::park_timeout(SIGNAL_INTERVAL));
            signals = py.check_signals();
        }
        cancel.store(true, Ordering::Relaxed);
        let result = py.detach(|| worker.join());
        signals.map(|()| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic)))
    })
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
    module.add_function(wrap_pyfunction!(files::show_bytes, module)?)?;
    module.add_function(wrap_pyfunction!(plan, module)?)?;
    module.add_function(wrap_pyfunction!(verify, module)?)
}
