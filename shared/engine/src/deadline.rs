//! How long a process may go on beginning work.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oncue_model::Time;

/// Left over after a piece of work, for recording its result.
const MARGIN: Duration = Duration::from_secs(15);

/// The default has no end. Its clones are stopped together.
#[derive(Clone, Debug, Default)]
pub struct Deadline {
    at: Option<Time>,
    stopped: Arc<AtomicBool>,
}

impl Deadline {
    /// For a process that is killed then, as a Lambda invocation is.
    pub fn at(at: Time) -> Self {
        Self { at: Some(at), ..Self::default() }
    }

    /// Work in flight is finished, and no more is begun.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    pub fn has_time_for(&self, work: Duration, now: Time) -> bool {
        !self.is_stopped() && self.at.is_none_or(|at| now + work + MARGIN <= at)
    }
}
