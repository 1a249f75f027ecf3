//! Errors as status codes and messages.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tenpool::planners::{PlanError, ProblemError, Violation};
use tenpool::pool::{self, ErrorKind};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    Ok = 0,
    NullPointer = 1,
    InvalidArgument = 2,
    InvalidPlan = 3,
    DoesNotFit = 4,
    NoFitFound = 5,
    Unsupported = 6,
    StaleHandle = 7,
    WrongState = 8,
    OutOfMemory = 9,
    InternalError = 10,
}

pub struct Failure(Status, String);

pub type Result<T> = std::result::Result<T, Failure>;

impl Status {
    pub fn because(self, message: impl Display) -> Failure {
        Failure(self, message.to_string())
    }

    fn of_planning(error: &PlanError) -> Self {
        match error {
            PlanError::DoesNotFit(misfit) if misfit.proved => Self::DoesNotFit,
            PlanError::DoesNotFit(_) => Self::NoFitFound,
            PlanError::FixedOverlap { .. } => Self::InvalidArgument,
            PlanError::Unsupported { .. } => Self::Unsupported,
            _ => Self::InternalError,
        }
    }
}

pub fn unknown(what: &str, value: impl Display) -> Failure {
    Status::InvalidArgument.because(format_args!("there is no {what} {value}"))
}

impl From<ProblemError> for Failure {
    fn from(error: ProblemError) -> Self {
        Status::InvalidArgument.because(error)
    }
}

impl From<Violation> for Failure {
    fn from(error: Violation) -> Self {
        Status::InvalidPlan.because(error)
    }
}

impl From<PlanError> for Failure {
    fn from(error: PlanError) -> Self {
        Status::of_planning(&error).because(error)
    }
}

impl From<pool::Error> for Failure {
    fn from(error: pool::Error) -> Self {
        let status = match error.kind() {
            ErrorKind::StaleHandle | ErrorKind::ForeignHandle => Status::StaleHandle,
            ErrorKind::Allocated
            | ErrorKind::NotAllocated
            | ErrorKind::NoPlan
            | ErrorKind::NotValid(_)
            | ErrorKind::NoMemory => Status::WrongState,
            ErrorKind::OutOfMemory(_) => Status::OutOfMemory,
            ErrorKind::Plan { error, .. } => Status::of_planning(error),
            _ => Status::InvalidArgument,
        };
        status.because(error)
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function, so that neither an error nor a panic leaves it.
pub fn guard(body: impl FnOnce() -> Result<()>) -> Status {
    let Failure(status, message) = match catch_unwind(AssertUnwindSafe(body)) {
        Ok(Ok(())) => return Status::Ok,
        Ok(Err(failure)) => failure,
        Err(panic) => {
            let text = panic.downcast_ref::<String>().map(String::as_str);
            let text = text.or(panic.downcast_ref::<&str>().copied());
            Status::InternalError.because(format_args!("internal error: {}", text.unwrap_or("?")))
        }
    };
    // A thread that is ending has nowhere left to keep the message.
    let _ = LAST_ERROR.try_with(|last| last.replace(CString::new(message).unwrap_or_default()));
    status
}

#[unsafe(no_mangle)]
extern "C" fn tenpool_last_error() -> *const c_char {
    let message = LAST_ERROR.try_with(|last| last.borrow().as_ptr());
    message.unwrap_or(c"".as_ptr())
}

#[test]
fn a_panic_becomes_a_status() {
    assert_eq!(guard(|| panic!("on purpose")), Status::InternalError);
    LAST_ERROR.with_borrow(|last| assert_eq!(last.as_c_str(), c"internal error: on purpose"));
}
