//! Where a run stands and how it ended.

use serde::{Deserialize, Serialize};

use crate::Json;

crate::words! {
    pub enum Status {
        Queued = "queued",
        Running = "running",
        Waiting = "waiting",
        Interrupted = "interrupted",
        Completed = "completed",
        Failed = "failed",
        Cancelled = "cancelled",
        Skipped = "skipped",
    }
}

impl Status {
    /// Such a status never changes.
    pub fn has_ended(self) -> bool {
        matches!(self, Self::Completed | Self::Failed | Self::Cancelled | Self::Skipped)
    }
}

crate::words! {
    pub enum Outcome {
        Success = "success",
        BusinessError = "business_error",
        TechnicalError = "technical_error",
        Timeout = "timeout",
        PermissionError = "permission_error",
        AgentError = "agent_error",
        HumanRejected = "human_rejected",
        Cancelled = "cancelled",
        Failure = "failure",
    }
}

crate::words! {
    pub enum SkipReason {
        Overlap = "overlap",
        Validation = "validation",
        RootdirMissing = "rootdir-missing",
        Missed = "missed",
        Debounced = "debounced",
        RateLimited = "rate-limited",
    }
}

impl Outcome {
    /// Of a run that ends in it.
    pub fn status(self) -> Status {
        match self {
            Self::Success => Status::Completed,
            Self::Cancelled => Status::Cancelled,
            _ => Status::Failed,
        }
    }
}

/// What a piece of work came to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub outcome: Outcome,
    pub output: Json,
    /// How long the service that refused the work asked us to stay away.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry_after_seconds: Option<u32>,
    /// A crash cut the work short under `onCrash: fail`. It may have had its effect, so it is never retried.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub interrupted: bool,
}

impl Verdict {
    pub fn new(outcome: Outcome, output: Json) -> Self {
        Self { outcome, output, retry_after_seconds: None, interrupted: false }
    }

    pub fn interrupted() -> Self {
        let why = "interrupted: the worker died, and `onCrash: fail` rules out another attempt";
        Self { interrupted: true, ..Self::technical(why) }
    }

    pub fn success(output: Json) -> Self {
        Self::new(Outcome::Success, output)
    }

    pub fn error(outcome: Outcome, message: impl std::fmt::Display) -> Self {
        Self::new(outcome, Json::object([("error", message.to_string())]))
    }

    /// What went wrong, in a line.
    pub fn message(&self) -> String {
        let error = crate::json::at(self.output.raw(), &["error"]).unwrap_or(self.output.raw());
        crate::values::masking::shorten(&crate::json::plain_text(error), 4000)
    }

    pub fn technical(message: impl std::fmt::Display) -> Self {
        Self::error(Outcome::TechnicalError, message)
    }
}
