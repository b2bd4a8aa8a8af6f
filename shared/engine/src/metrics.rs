//! What this process has counted, for its host to publish, and the figures that the store knows.

use std::collections::BTreeMap;
use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::{Outcome, Status};
use parking_lot::Mutex;

use crate::listing::RunFilter;
use crate::run::Run;
use crate::{Engine, Result};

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

    pub(crate) fn count_end(&self, run: &Run) {
        self.count(&run.project, Counted::Run(run.status, run.end.as_ref().and_then(|end| end.outcome)));
    }

    pub(crate) fn note_wait(&self, run: &Run, now: Time) {
        if run.is_backlog() {
            let mut figures = self.0.lock();
            figures.longest_wait = figures.longest_wait.max(Some(now.since(run.envelope.received_at)));
        }
    }

    pub fn so_far(&self) -> Figures {
        self.0.lock().clone()
    }

    /// What has been counted since the last call.
    pub fn take(&self) -> Figures {
        std::mem::take(&mut self.0.lock())
    }
}

impl Run {
    /// Flow control holds a run back on purpose.
    pub(crate) fn is_backlog(&self) -> bool {
        self.status == Status::Queued && self.flow == Default::default()
    }
}

impl Engine {
    /// The age of the oldest queued run, or `None` if it would take too long to find out.
    ///
    /// Lists go newest first, so this leaps back, further each time.
    pub async fn longest_wait(&self, project: &Name) -> Result<Option<Duration>> {
        let (mut oldest, mut leap) = (None::<Time>, Duration::ZERO);
        loop {
            let until = oldest.map(|at| at - leap);
            let filter =
                RunFilter { status: Some(Status::Queued), only_backlog: true, until, ..RunFilter::default() };
            let page = self.list_runs(project, &filter, 20, None).await?;
            let found = page.items.last().map(|run| run.envelope.received_at);
            oldest = found.or(oldest);
            match (found, page.next) {
                (Some(_), Some(_)) => leap = (leap * 4).max(Duration::from_secs(1)),
                (None, None) if leap > Duration::from_millis(100) => leap /= 16,
                (None, None) if !leap.is_zero() => leap = Duration::ZERO,
                (None, Some(_)) => return Ok(None),
                (_, None) => return Ok(Some(oldest.map_or(Duration::ZERO, |at| self.now().since(at)))),
            }
        }
    }
}
