//! Why a command failed, and the exit status that says so.

use std::fmt::Display;
use std::path::Path;

#[derive(Debug)]
pub struct Failure {
    pub status: u8,
    pub message: String,
    /// What `--json` prints beside the message: an object, or null.
    pub fields: serde_json::Value,
}

impl Failure {
    /// Bad input, an invalid plan or a failed write.
    pub fn bad_input(message: impl Display) -> Self {
        Self::new(1, message)
    }

    /// As [`Failure::bad_input`], about one file.
    pub fn in_file(path: &Path, cause: impl Display) -> Self {
        Self::bad_input(format_args!("{}: {cause}", path.display()))
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(2, message)
    }

    pub fn does_not_fit(message: impl Display) -> Self {
        Self::new(3, message)
    }

    fn new(status: u8, message: impl Display) -> Self {
        Self {
            status,
            message: message.to_string(),
            fields: serde_json::Value::Null,
        }
    }
}
