//! Why a command ends without success, and its exit code.

use std::{io, process::ExitCode};

use serde_json::json;
use tower_revocation::{ConfigError, Error};

use crate::output::{Output, plain};

pub(crate) enum Failure {
    /// A refused token, or a question that was answered with no.
    No(String),
    /// The same, where the output has said so already.
    Answered,
    Usage(String),
    Unavailable(String),
    /// Whoever read the output has gone, as `head` does.
    ReaderGone,
}

impl Failure {
    pub(crate) fn report(self, output: Output) -> ExitCode {
        let (code, message) = match self {
            Self::ReaderGone => return ExitCode::SUCCESS,
            Self::Answered => return ExitCode::from(1),
            Self::No(message) => (1, message),
            Self::Usage(message) => (2, message),
            Self::Unavailable(message) => (3, message),
        };
        if output.json {
            let _ = output.print(&json!({ "error": message }), "");
        }
        eprintln!("error: {}", plain(&message));
        ExitCode::from(code)
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            Error::Refused(refusal) => Self::No(refusal.to_string()),
            Error::Unavailable(cause) => Self::Unavailable(cause),
            error => Self::Usage(error.to_string()),
        }
    }
}

impl From<ConfigError> for Failure {
    fn from(error: ConfigError) -> Self {
        let kind = if error.is_unavailable() { Self::Unavailable } else { Self::Usage };
        kind(error.to_string())
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::ReaderGone,
            _ => Self::Usage(error.to_string()),
        }
    }
}
