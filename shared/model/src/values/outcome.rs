//! Where a run stands and how it ended.

use serde::{Deserialize, Serialize};

use crate::values::masking::shorten;
use crate::{Json, json};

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
    /// Whether the status is final. A run that has ended never changes its status again.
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
    /// The status of a run that ends in this outcome.
    pub fn status(self) -> Status {
        match self {
            Self::Success => Status::Completed,
            Self::Cancelled => Status::Cancelled,
            _ => Status::Failed,
        }
    }
}

/// The result of a run's attempt, a task or a tool call.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub outcome: Outcome,
    pub output: Json,
    /// The `Retry-After` of the service that refused the work.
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
        let error = json::at(self.output.raw(), &["error"]).unwrap_or(self.output.raw());
        shorten(&json::plain_text(error), 4000)
    }

    pub fn technical(message: impl std::fmt::Display) -> Self {
        Self::error(Outcome::TechnicalError, message)
    }
}
