//! What this process has counted, for its host to publish.

use std::collections::BTreeMap;
use std::time::Duration;

use oncue_model::values::name::Name;
use oncue_model::values::outcome::{Outcome, Status};
use parking_lot::Mutex;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Counted {
    Run(Status, Option<Outcome>),
    /// A webhook's name, and the status that it answered with.
    Refusal(String, u16),
    ScheduleSuccess(Name),
}

#[derive(Clone, Debug, Default)]
pub struct Figures {
    /// By project.
    pub counts: BTreeMap<(Name, Counted), u64>,
    /// Of the runs that this process has started or found queued.
    pub longest_wait: Option<Duration>,
}

#[derive(Default)]
pub struct Metrics(Mutex<Figures>);

impl Metrics {
    pub(crate) fn count(&self, project: &Name, what: Counted) {
        *self.0.lock().counts.entry((project.clone(), what)).or_default() += 1;
    }

    pub(crate) fn note_wait(&self, wait: Duration) {
        let mut figures = self.0.lock();
        figures.longest_wait = figures.longest_wait.max(Some(wait));
    }

    pub fn so_far(&self) -> Figures {
        self.0.lock().clone()
    }

    /// What has been counted since the last call.
    pub fn take(&self) -> Figures {
        std::mem::take(&mut self.0.lock())
    }
}
