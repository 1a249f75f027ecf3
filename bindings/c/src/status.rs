//! Errors as status codes and messages.

use std::cell::RefCell;
use std::ffi::{CString, c_char};
use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use tenpool::planners::{PlanError, ProblemError, StackingError, Violation};
use tenpool::pool::{self, ErrorKind};

/// Treat any value but TENPOOL_OK as a failure, listed here or not.
pub type Code = i32;

/// A status: success.
pub const TENPOOL_OK: Code = 0;
/// A status: a pointer that is needed is null.
pub const TENPOOL_NULL_POINTER: Code = 1;
/// A status: a bad argument, or a malformed problem or request.
pub const TENPOOL_INVALID_ARGUMENT: Code = 2;
/// A status: offsets overlap or break a constraint.
pub const TENPOOL_INVALID_PLAN: Code = 3;
/// A status: it is proved that no plan is within the capacity.
pub const TENPOOL_DOES_NOT_FIT: Code = 4;
/// A status: no plan within the capacity was found, but a longer search may find one.
pub const TENPOOL_NO_FIT_FOUND: Code = 5;
/// A status: the chosen planner cannot honour a constraint.
pub const TENPOOL_UNSUPPORTED: Code = 6;
/// A status: a tensor from before a reset, or not of this pool.
pub const TENPOOL_STALE_HANDLE: Code = 7;
/// A status: the pool or the tensor is not ready for this call.
pub const TENPOOL_WRONG_STATE: Code = 8;
/// A status: there is no room for an arena.
pub const TENPOOL_OUT_OF_MEMORY: Code = 9;
/// A status: a bug in tenpool. Only free the objects involved.
pub const TENPOOL_INTERNAL_ERROR: Code = 10;
/// A status: a size is above its maximum.
pub const TENPOOL_ABOVE_MAXIMUM: Code = 11;
/// A status: the call needs bytes in a memory that is not addressable.
pub const TENPOOL_NOT_ADDRESSABLE: Code = 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(i32)]
pub enum Status {
    Ok = TENPOOL_OK,
    NullPointer = TENPOOL_NULL_POINTER,
    InvalidArgument = TENPOOL_INVALID_ARGUMENT,
    InvalidPlan = TENPOOL_INVALID_PLAN,
    DoesNotFit = TENPOOL_DOES_NOT_FIT,
    NoFitFound = TENPOOL_NO_FIT_FOUND,
    Unsupported = TENPOOL_UNSUPPORTED,
    StaleHandle = TENPOOL_STALE_HANDLE,
    WrongState = TENPOOL_WRONG_STATE,
    OutOfMemory = TENPOOL_OUT_OF_MEMORY,
    InternalError = TENPOOL_INTERNAL_ERROR,
    AboveMaximum = TENPOOL_ABOVE_MAXIMUM,
    NotAddressable = TENPOOL_NOT_ADDRESSABLE,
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

impl From<StackingError> for Failure {
    fn from(error: StackingError) -> Self {
        match error {
            StackingError::Plan(error) => error.into(),
            StackingError::AboveMaximum { .. } => Status::AboveMaximum.because(error),
            _ => Status::InvalidArgument.because(error),
        }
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
            | ErrorKind::MidIteration(_)
            | ErrorKind::NoMemory => Status::WrongState,
            ErrorKind::AboveMaximum { .. } => Status::AboveMaximum,
            ErrorKind::NotAddressable => Status::NotAddressable,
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

/// Why this thread's last failed call failed, or "". Valid until its next failure.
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
