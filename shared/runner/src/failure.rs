//! The ways in which a piece of work gives no result.

use std::fmt::Display;

use oncue_engine::Error;
use oncue_model::Json;
use oncue_model::expression::EvalError;
use oncue_model::values::outcome::{Outcome, Verdict};

pub type Done<T = Json> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The work failed. Its script or workflow hears of it.
    Of(Verdict),
    /// oncue did. The work is tried again, or its run is resumed.
    Ours(Error),
    /// It has not ended. The run waits to be nudged, and then asks again.
    Pending,
}

impl Failure {
    pub fn business(message: impl Display) -> Self {
        Self::Of(Verdict::error(Outcome::BusinessError, message))
    }

    pub fn technical(message: impl Display) -> Self {
        Self::Of(Verdict::technical(message))
    }

    /// The work's own failure as its verdict, and oncue's as an error.
    pub fn verdict(self) -> oncue_engine::Result<Verdict> {
        match self {
            Self::Of(verdict) => Ok(verdict),
            Self::Ours(error) => Err(error),
            Self::Pending => Ok(Verdict::technical("this cannot wait here")),
        }
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::Of(Verdict::error(Outcome::PermissionError, message))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            error if error.is_transient() => Self::Ours(error),
            Error::Forbidden(why) => Self::forbidden(why),
            error => Self::business(error),
        }
    }
}

impl From<EvalError> for Failure {
    fn from(error: EvalError) -> Self {
        Self::technical(error)
    }
}

/// Parts oncue's own failures from those of the work.
pub fn settled<T: From<Verdict>>(done: Done<T>) -> oncue_engine::Result<T> {
    done.or_else(|failure| failure.verdict().map(T::from))
}

pub fn output_of(verdict: Verdict) -> Done {
    if verdict.outcome == Outcome::Success { Ok(verdict.output) } else { Err(Failure::Of(verdict)) }
}
