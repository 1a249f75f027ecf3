//! Running a planner under Python's options and signals.

use crate::errors::no_plan;
use crate::problem::Parts;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;
use tenpool_planners::{self as planners, Effort, Options, PlanError, Planner, Problem};

const SIGNAL_INTERVAL: Duration = Duration::from_millis(20);

/// The planner, effort, capacity, time limit and threads.
pub type Settings = (String, String, Option<u64>, Option<f64>, usize);

pub fn run<T: Send>(
    py: Python<'_>,
    parts: Parts<'_>,
    (planner, effort, capacity, time_limit, threads): Settings,
    work: impl FnOnce(&Problem, &dyn Planner, &Options) -> Result<T, PlanError> + Send,
) -> PyResult<T> {
    let planner = planners::by_name(&planner).ok_or_else(|| {
        let names = Vec::from_iter(planners::planners().iter().map(|planner| planner.name()));
        PyValueError::new_err(format!("the planners are {}", names.join(", ")))
    })?;
    let effort = match effort.as_str() {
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
    let mut result = interruptible(py, &cancel, || work(&problem, planner, &options))?;
    if let (Err(PlanError::DoesNotFit(misfit)), Some(stated)) = (&mut result, capacity)
        && room == Some(misfit.capacity)
    {
        let overdrawn = earlier.saturating_sub(stated);
        misfit.missing_bytes = misfit.missing_bytes.saturating_add(overdrawn);
        misfit.capacity = stated;
    }
    result.map_err(|error| no_plan(py, error))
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
