//! The one error type: a message for a person, with its cause and, where there is one, its fix.

use std::fmt::{self, Display};

/// Why vfsbox could not do what was asked.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Error(String);

/// The result of a vfsbox operation.
pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for Error {}

/// Says what was being done when something failed.
pub(crate) trait Context<T> {
    /// Gives "`doing`: cause". Pass `format_args!`, which costs nothing on success.
    fn context(self, doing: impl Display) -> Result<T>;
}

impl<T, E: Display> Context<T> for Result<T, E> {
    fn context(self, doing: impl Display) -> Result<T> {
        self.map_err(|cause| Error(format!("{doing}: {cause}")))
    }
}
