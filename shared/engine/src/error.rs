//! The engine's errors.

use std::fmt;
use std::sync::Arc;

pub type Result<T, E = Error> = std::result::Result<T, E>;

type Source = dyn std::error::Error + Send + Sync;

#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// A port failed. A write may have happened all the same; trying again is safe.
    #[error(transparent)]
    Unavailable(Fault),
    /// Stored data is damaged, or newer than this version.
    #[error(transparent)]
    Unreadable(Fault),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    Invalid(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    Forbidden(String),
    /// The request came too late, as when cancelling a run that has ended.
    #[error("{0}")]
    Conflict(String),
    #[error("the run was cancelled or has passed to another worker")]
    LeaseLost,
    /// What executed the run was killed from outside.
    #[error("{0}")]
    Crashed(String),
}

oncue_model::words! {
    /// What kind of error it is, for programs. The API sends these words, so they never change.
    pub enum ErrorCode {
        Unavailable = "UNAVAILABLE",
        TooLarge = "TOO_LARGE",
        Invalid = "INVALID",
        NotFound = "NOT_FOUND",
        Forbidden = "FORBIDDEN",
        Conflict = "CONFLICT",
    }
}

/// A failure below the engine, with the error of the library or service that reported it.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Fault {
    /// It quotes the source, as most logs show only this.
    message: String,
    #[source]
    source: Option<Arc<Source>>,
}

impl Fault {
    fn caused_by(context: impl fmt::Display, source: Box<Source>) -> Self {
        Self { message: format!("{context}: {source}"), source: Some(source.into()) }
    }
}

impl From<String> for Fault {
    fn from(message: String) -> Self {
        Self { message, source: None }
    }
}

impl From<&str> for Fault {
    fn from(message: &str) -> Self {
        message.to_owned().into()
    }
}

impl Error {
    /// `doing` completes "could not".
    pub fn unavailable(doing: &str, source: impl Into<Box<Source>>) -> Self {
        Self::Unavailable(Fault::caused_by(format_args!("could not {doing}"), source.into()))
    }

    pub fn unreadable(source: impl Into<Box<Source>>) -> Self {
        Self::Unreadable(Fault::caused_by("stored data cannot be read", source.into()))
    }

    /// Like [`Self::unreadable`], and names the data.
    pub fn unreadable_at(place: impl fmt::Display, source: impl Into<Box<Source>>) -> Self {
        Self::Unreadable(Fault::caused_by(format_args!("stored data cannot be read: {place}"), source.into()))
    }

    pub fn code(&self) -> ErrorCode {
        match self {
            Self::Unavailable(_) | Self::Unreadable(_) | Self::Crashed(_) => ErrorCode::Unavailable,
            Self::TooLarge(_) => ErrorCode::TooLarge,
            Self::Invalid(_) => ErrorCode::Invalid,
            Self::NotFound(_) => ErrorCode::NotFound,
            Self::Forbidden(_) => ErrorCode::Forbidden,
            Self::Conflict(_) | Self::LeaseLost => ErrorCode::Conflict,
        }
    }

    /// Whether it says nothing about the request, which may succeed later.
    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Unavailable(_) | Self::Unreadable(_) | Self::LeaseLost | Self::Crashed(_))
    }
}

#[cfg(test)]
mod tests {
    use std::error::Error as _;

    use super::*;

    #[test]
    fn a_failure_of_a_port_keeps_its_source() {
        let error = Error::unavailable("write", std::io::Error::other("the disk is full"));
        assert_eq!(error.to_string(), "could not write: the disk is full");
        assert_eq!(error.source().unwrap().to_string(), "the disk is full");
        assert_eq!(error.code().to_string(), "UNAVAILABLE");
    }
}
