//! Finding runs, newest first.
//!
//! A run's entry in the list is written once and changes only if the run leaves the usual way from
//! queued to completed, since each change is a billed write.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::envelope::{Invoker, RunId};
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;

use super::{Run, Runs};
use crate::ports::{ListQuery, Listing, Page};
use crate::storage::{List, Saved, checked_cursor, time_in_key};
use crate::{Result, digest};

/// A request reads at most this many pages before it answers with what it has and a cursor.
const PAGES: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub status: Option<Status>,
    /// As a caller has typed it. Text that is no target matches no run, and so with `trigger`.
    pub target: Option<String>,
    pub trigger: Option<String>,
    pub parent: Option<RunId>,
    /// A run's idempotency or concurrency key.
    pub key: Option<String>,
    pub invoker: Option<Invoker>,
    pub only_backlog: bool,
    pub since: Option<Time>,
    pub until: Option<Time>,
}

/// What a list can be filtered by. Each is stored as its letter.
#[derive(Clone, Copy)]
#[repr(u8)]
enum Label {
    Target = b'T',
    Trigger = b'G',
    Invoker = b'I',
    Parent = b'P',
    Key = b'K',
}

impl Label {
    /// Short and free of users' characters. A collision only costs a read.
    fn of(self, value: impl ToString) -> String {
        format!("{}{:06x}", char::from(self as u8), digest(&[&value.to_string()]) as u32 >> 8)
    }
}

fn status_label(status: Status) -> String {
    let is_usual = matches!(status, Status::Queued | Status::Running | Status::Completed);
    if is_usual { "S-".into() } else { format!("S{status}") }
}

fn position(run: &Run) -> String {
    time_in_key(run.envelope.received_at) + &run.id().to_string()
}

pub(super) fn entry(run: &Run) -> Listing {
    let envelope = &run.envelope;
    let mut labels = status_label(run.status());
    labels += &Label::Target.of(&envelope.target);
    labels += &Label::Trigger.of(&envelope.trigger);
    labels.extend(envelope.invoker.as_ref().map(|invoker| Label::Invoker.of(&invoker.id)));
    labels.extend(run.origin.parent.map(|parent| Label::Parent.of(parent)));
    labels.extend(
        envelope.idempotency_key.iter().chain(&envelope.concurrency_key).map(|key| Label::Key.of(key)),
    );
    Listing { list: List::Runs.name(&run.project), position: position(run), labels }
}

impl RunFilter {
    fn labels(&self) -> Vec<String> {
        let labels = [
            self.target.as_ref().map(|target| Label::Target.of(target)),
            self.trigger.as_ref().map(|trigger| Label::Trigger.of(trigger)),
            self.parent.map(|parent| Label::Parent.of(parent)),
            self.key.as_ref().map(|key| Label::Key.of(key)),
            self.invoker.as_ref().map(|invoker| Label::Invoker.of(&invoker.id)),
            self.status.map(status_label),
        ];
        labels.into_iter().flatten().collect()
    }

    fn matches(&self, run: &Run) -> bool {
        let envelope = &run.envelope;
        let is_owner = |invoker| envelope.invoker.as_ref().is_some_and(|owner| owner.is(invoker));
        self.status.is_none_or(|status| status == run.status())
            && (!self.only_backlog || run.is_backlog())
            && self.target.as_ref().is_none_or(|target| *target == envelope.target.to_string())
            && self.trigger.as_ref().is_none_or(|trigger| *trigger == envelope.trigger.to_string())
            && self.invoker.as_ref().is_none_or(is_owner)
            && self.parent.is_none_or(|parent| Some(parent) == run.origin.parent)
            && (self.key.is_none()
                || self.key == envelope.idempotency_key
                || self.key == envelope.concurrency_key)
    }
}

impl Runs {
    pub async fn list(
        &self,
        project: &Name,
        filter: &RunFilter,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<Saved<Run>>> {
        let mut before = time_in_key(filter.until.unwrap_or(Time::NEVER));
        if let Some(cursor) = cursor {
            before = before.min(checked_cursor(cursor)?);
        }
        let mut query = ListQuery {
            from: time_in_key(filter.since.unwrap_or(Time::EPOCH)),
            before,
            labels: filter.labels(),
            only_due: filter.status.is_some_and(|status| !status.has_ended()),
            ..List::Runs.query(project, limit.max(20))
        };
        let mut items = Vec::new();
        for _ in 0..PAGES {
            if query.from >= query.before {
                return Ok(Page { items, next: None });
            }
            let page = self.storage.list::<Run>(&query).await?;
            for run in page.items {
                if items.len() == limit {
                    return Ok(Page { items, next: Some(query.before) });
                }
                query.before = position(&run);
                if filter.matches(&run) && !run.has_expired(self.storage.now()) {
                    items.push(run);
                }
            }
            let Some(next) = page.next else { return Ok(Page { items, next: None }) };
            query.before = next;
            if items.len() == limit {
                break;
            }
        }
        Ok(Page { items, next: Some(query.before) })
    }

    /// The age of the oldest queued run, or `None` if it would take too long to find out.
    ///
    /// Lists go newest first, so this leaps back in time: further while it finds runs, and less far once it
    /// has leapt past the oldest.
    pub async fn longest_wait(&self, project: &Name) -> Result<Option<Duration>> {
        let mut oldest = None::<Time>;
        let mut leap = Duration::ZERO;
        loop {
            let until = oldest.map(|at| at - leap);
            let filter =
                RunFilter { status: Some(Status::Queued), only_backlog: true, until, ..RunFilter::default() };
            let page = self.list(project, &filter, 20, None).await?;
            let found = page.items.last().map(|run| run.envelope.received_at);
            oldest = found.or(oldest);
            match (found, page.next) {
                (Some(_), Some(_)) => leap = (leap * 4).max(Duration::from_secs(1)),
                (None, None) if leap > Duration::from_millis(100) => leap /= 16,
                (None, None) if !leap.is_zero() => leap = Duration::ZERO,
                (None, Some(_)) => return Ok(None),
                (_, None) => {
                    return Ok(Some(oldest.map_or(Duration::ZERO, |at| self.storage.now().since(at))));
                }
            }
        }
    }
}
