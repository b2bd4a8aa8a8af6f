//! The ways in which a piece of work gives no result.

use std::fmt::Display;

use oncue_engine::Error;
use oncue_model::Json;
use oncue_model::expression::EvalError;
use oncue_model::values::outcome::{Outcome, Verdict};

pub type WorkResult<T = Json> = Result<T, Failure>;

#[derive(Debug)]
pub enum Failure {
    /// The user's work failed. The script, workflow or agent that asked for it gets the verdict.
    Work(Verdict),
    /// oncue itself failed, as when its store is down. The attempt ends, and another takes the run up.
    Engine(Error),
    /// The work has not ended yet. The run sleeps until it is woken, and then asks again.
    Pending,
}

impl Failure {
    pub fn business(message: impl Display) -> Self {
        Self::Work(Verdict::error(Outcome::BusinessError, message))
    }

    pub fn technical(message: impl Display) -> Self {
        Self::Work(Verdict::technical(message))
    }

    pub fn forbidden(message: impl Display) -> Self {
        Self::Work(Verdict::error(Outcome::PermissionError, message))
    }

    /// The work's own failure as its verdict, and the engine's as an error.
    pub fn verdict(self) -> oncue_engine::Result<Verdict> {
        match self {
            Self::Work(verdict) => Ok(verdict),
            Self::Engine(error) => Err(error),
            Self::Pending => Ok(Verdict::technical("this cannot wait here")),
        }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        match error {
            error if error.is_transient() => Self::Engine(error),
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

/// The result, or else the verdict of the work's failure. Only the engine's failures stay errors.
pub fn or_verdict<T: From<Verdict>>(result: WorkResult<T>) -> oncue_engine::Result<T> {
    result.or_else(|failure| failure.verdict().map(T::from))
}

pub fn output_of(verdict: Verdict) -> WorkResult {
    if verdict.outcome == Outcome::Success { Ok(verdict.output) } else { Err(Failure::Work(verdict)) }
}
