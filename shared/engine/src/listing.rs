//! Finding runs, newest first.
//!
//! A run's entry in the list is written once and changes only if the run leaves the usual way from
//! queued to completed, since each change is a billed write.

use oncue_model::Time;
use oncue_model::values::envelope::{Invoker, RunId};
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;

use crate::ports::{Key, ListQuery, Listing, Page};
use crate::records::Saved;
use crate::run::Run;
use crate::{Engine, Error, Result, digest};

/// A request reads at most this many pages before it answers with what it has and a cursor.
const PAGES: usize = 10;

#[derive(Clone, Debug, Default)]
pub struct RunFilter {
    pub status: Option<Status>,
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

/// Short and free of users' characters. A collision only costs a read.
fn label(kind: char, value: &str) -> String {
    format!("{kind}{:06x}", digest(&[value]) as u32 >> 8)
}

fn status_label(status: Status) -> String {
    let usual = matches!(status, Status::Queued | Status::Running | Status::Completed);
    if usual { "S-".into() } else { format!("S{status}") }
}

pub(crate) fn position(at: Time) -> String {
    format!("{:012x}", at.millis())
}

fn list_name(project: &Name) -> String {
    format!("runs/{project}")
}

/// The list of a project's items that nothing else leads to, by which they are deleted with it.
pub(crate) fn belongings(project: &Name) -> String {
    format!("belongings/{project}")
}

pub(crate) fn belonging(project: &Name, key: &Key) -> Listing {
    Listing {
        list: belongings(project),
        position: format!("{:032x}", digest(&[&key.partition, &key.sort])),
        labels: "-".into(),
    }
}

pub(crate) fn entry(run: &Run) -> Listing {
    let envelope = &run.envelope;
    let mut labels =
        status_label(run.status) + &label('T', &envelope.target) + &label('G', &envelope.trigger);
    labels.extend(envelope.invoker.as_ref().map(|invoker| label('I', &invoker.id)));
    labels.extend(run.origin.parent.map(|parent| label('P', &parent.to_string())));
    labels.extend(
        [&envelope.idempotency_key, &envelope.concurrency_key]
            .into_iter()
            .flatten()
            .map(|key| label('K', key)),
    );
    Listing {
        list: list_name(&run.project),
        position: position(envelope.received_at) + &run.id().to_string(),
        labels,
    }
}

impl RunFilter {
    fn labels(&self) -> Vec<String> {
        let parent = self.parent.map(|parent| parent.to_string());
        let given = [
            ('T', &self.target),
            ('G', &self.trigger),
            ('P', &parent),
            ('K', &self.key),
            ('I', &self.invoker.as_ref().map(|invoker| invoker.id.clone())),
        ];
        let labels = given.into_iter().filter_map(|(kind, value)| Some(label(kind, value.as_ref()?)));
        labels.chain(self.status.map(status_label)).collect()
    }

    fn matches(&self, run: &Run) -> bool {
        let envelope = &run.envelope;
        self.status.is_none_or(|status| status == run.status)
            && (!self.only_backlog || run.is_backlog())
            && self.target.as_ref().is_none_or(|target| *target == envelope.target)
            && self.trigger.as_ref().is_none_or(|trigger| *trigger == envelope.trigger)
            && self
                .invoker
                .as_ref()
                .is_none_or(|invoker| envelope.invoker.as_ref().is_some_and(|owner| owner.is(invoker)))
            && self.parent.is_none_or(|parent| Some(parent) == run.origin.parent)
            && (self.key.is_none()
                || self.key == envelope.idempotency_key
                || self.key == envelope.concurrency_key)
    }
}

/// Checks a cursor from outside, which is a position in a list.
pub fn checked_cursor(cursor: &str) -> Result<String> {
    let plain = (1..=128).contains(&cursor.len())
        && cursor.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    plain
        .then(|| cursor.to_owned())
        .ok_or_else(|| Error::Invalid("the cursor is not one that this route gave".into()))
}

impl Engine {
    /// Does `work` for the key of each item in a list whose positions are digests.
    pub(crate) async fn for_each_listed<F: Future<Output = Result<()>>>(
        &self,
        list: String,
        work: impl Fn(Key) -> F,
    ) -> Result<()> {
        let mut query = ListQuery {
            list,
            from: " ".into(),
            before: "~".into(),
            labels: Vec::new(),
            only_due: false,
            limit: 100,
        };
        loop {
            let page = self.ports.store.list(&query).await?;
            futures_util::future::try_join_all(page.items.into_iter().map(|item| work(item.key))).await?;
            let Some(next) = page.next else { return Ok(()) };
            query.before = next;
        }
    }

    pub async fn list_runs(
        &self,
        project: &Name,
        filter: &RunFilter,
        limit: usize,
        cursor: Option<&str>,
    ) -> Result<Page<Saved<Run>>> {
        let newest = position(filter.until.unwrap_or(Time::NEVER));
        let mut query = ListQuery {
            list: list_name(project),
            from: position(filter.since.unwrap_or(Time::EPOCH)),
            before: cursor
                .map(checked_cursor)
                .transpose()?
                .map_or(newest.clone(), |cursor| cursor.min(newest)),
            labels: filter.labels(),
            only_due: filter.status.is_some_and(|status| !status.has_ended()),
            limit: limit.max(20),
        };
        let mut items = Vec::new();
        for _ in 0..PAGES {
            if query.from >= query.before {
                return Ok(Page { items, next: None });
            }
            let page = self.ports.store.list(&query).await?;
            for item in page.items {
                if items.len() == limit {
                    return Ok(Page { items, next: Some(query.before) });
                }
                let run = Saved::<Run>::decode(item)?;
                query.before = entry(&run).position;
                if filter.matches(&run) && !run.has_expired(self.now()) {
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
}
