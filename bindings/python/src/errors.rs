//! The library's errors as the exceptions of `tenpool._errors`.

use pyo3::exceptions::PyOSError;
use pyo3::prelude::*;
use std::fmt::Display;
use std::path::Path;
use tenpool::formats::{FormatError, FormatErrorKind};
use tenpool::schedule::ReplayError;
use tenpool_planners::{PlanError, Violation};

fn raise(
    py: Python<'_>,
    class: &str,
    message: impl Display,
    describe: impl FnOnce(&Bound<'_, PyAny>) -> PyResult<()>,
) -> PyErr {
    let build = || -> PyResult<PyErr> {
        let class = py.import("tenpool._errors")?.getattr(class)?;
        let exception = class.call1((message.to_string(),))?;
        describe(&exception)?;
        Ok(PyErr::from_value(exception))
    };
    build().unwrap_or_else(|error| error)
}

pub fn invalid_problem(py: Python<'_>, message: impl Display) -> PyErr {
    raise(py, "InvalidProblem", message, |_| Ok(()))
}

pub fn invalid_file(py: Python<'_>, path: &Path, error: &FormatError) -> PyErr {
    let message = format!("{}: {error}", path.display());
    match error.kind() {
        FormatErrorKind::Io => PyOSError::new_err(message),
        _ => raise(py, "InvalidFile", message, |_| Ok(())),
    }
}

pub fn invalid_schedule(py: Python<'_>, fault: ReplayError) -> PyErr {
    let message = format_args!("internal error: the schedule failed its replay: {fault}");
    raise(py, "Error", message, |_| Ok(()))
}

pub fn invalid_plan(py: Python<'_>, fault: &Violation) -> PyErr {
    let buffers = match *fault {
        Violation::Overlap { first, second, .. } => vec![first, second],
        Violation::Misaligned { buffer, .. }
        | Violation::Moved { buffer, .. }
        | Violation::WrongMemory { buffer, .. }
        | Violation::OutOfBounds { buffer, .. } => vec![buffer],
        _ => Vec::new(),
    };
    raise(py, "InvalidPlan", fault, |exception| {
        exception.setattr("buffers", buffers)
    })
}

pub fn no_plan(py: Python<'_>, error: PlanError) -> PyErr {
    match &error {
        PlanError::DoesNotFit(misfit) => raise(py, "DoesNotFit", misfit, |exception| {
            exception.setattr("proved", misfit.proved)?;
            exception.setattr("missing_bytes", misfit.missing_bytes)?;
            exception.setattr("step", misfit.step)?;
            exception.setattr("buffers", &misfit.buffers)
        }),
        PlanError::Invalid(fault) => invalid_plan(py, fault),
        PlanError::FixedOverlap { .. } => invalid_problem(py, error),
        _ => raise(py, "Error", error, |_| Ok(())),
    }
}
