//! What every reader and writer of problems and plans reports.

use std::collections::TryReserveError;
use std::{fmt, io};

/// Why a file could not be read or written, and where in it.
#[derive(Debug, thiserror::Error)]
#[error("{}{message}", place.map_or_else(String::new, |place| format!("{place}: ")))]
pub struct FormatError {
    kind: FormatErrorKind,
    place: Option<Place>,
    message: String,
}

/// The cause of a [`FormatError`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum FormatErrorKind {
    /// The operating system refused a read or a write.
    Io,
    /// The file breaks the rules of its format.
    Malformed,
    /// The file can be read in more than one way, or has lost digits.
    Ambiguous,
    /// The file is past a stated limit, or past the memory there is.
    TooLarge,
    /// The format, its version or something it would have to hold is not supported.
    Unsupported,
}

/// A position in a file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Place {
    /// In a text file.
    Text {
        /// Counted from 1.
        line: u64,
        /// Counted from 1: the cell in CSV, the byte in JSON.
        column: u64,
    },
    /// In a binary file, counted from 0.
    Byte(u64),
}

impl FormatError {
    pub(crate) fn new(kind: FormatErrorKind, message: impl fmt::Display) -> Self {
        Self {
            kind,
            place: None,
            message: message.to_string(),
        }
    }

    pub(crate) fn malformed(message: impl fmt::Display) -> Self {
        Self::new(FormatErrorKind::Malformed, message)
    }

    pub(crate) fn ambiguous(message: impl fmt::Display) -> Self {
        Self::new(FormatErrorKind::Ambiguous, message)
    }

    pub(crate) fn unsupported(message: impl fmt::Display) -> Self {
        Self::new(FormatErrorKind::Unsupported, message)
    }

    pub(crate) fn over_limit(limit: impl fmt::Display, what: &str) -> Self {
        let message = format!("more than {limit} {what}, which is the limit");
        Self::new(FormatErrorKind::TooLarge, message)
    }

    pub(crate) fn at(mut self, place: Place) -> Self {
        self.place = Some(place);
        self
    }

    /// Says which column or field is at fault.
    pub(crate) fn about(mut self, subject: &str) -> Self {
        self.message = format!("{}: {}", super::text::printable(subject, 80), self.message);
        self
    }

    /// The cause.
    pub fn kind(&self) -> FormatErrorKind {
        self.kind
    }

    /// The position, if the fault has one.
    pub fn place(&self) -> Option<Place> {
        self.place
    }
}

impl From<io::Error> for FormatError {
    fn from(error: io::Error) -> Self {
        Self::new(FormatErrorKind::Io, error)
    }
}

impl From<TryReserveError> for FormatError {
    fn from(_: TryReserveError) -> Self {
        Self::new(FormatErrorKind::TooLarge, "not enough memory to read it")
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text { line, column } => write!(f, "line {line}, column {column}"),
            Self::Byte(at) => write!(f, "byte {at}"),
        }
    }
}
