//! The latest deliveries of a trigger that were refused or filtered, and why.
//!
//! Anyone can send a bad request, so recording them has a budget: a burst, and then one write in ten
//! seconds, however many processes there are. Those who lack the secret have a record and a budget of their own.

use std::collections::HashMap;
use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::time::{DAY, Rfc3339};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::listing::belonging;
use crate::metrics::Counted;
use crate::ports::{Index, Key};
use crate::records::{Put, Record, unchanged};
use crate::redactor::{Redacted, Redactor};
use crate::{Engine, Result, digest};

const KEPT: u32 = 20;
const SPACING: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Refusal {
    pub status: u16,
    pub reason: String,
    /// The provider's id for the delivery, if it has one.
    pub delivery: Option<String>,
    pub body_bytes: usize,
    /// How many others this process has not recorded since its last.
    pub unrecorded: u64,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct RefusalView {
    pub at: Rfc3339,
    #[serde(flatten)]
    pub refusal: Redacted<Refusal>,
}

impl Refusal {
    fn redacted(self, redactor: &Redactor) -> Redacted<Self> {
        let shown = |text: &str| redactor.text(text).cut(400);
        Redacted::own(Self {
            reason: shown(&self.reason),
            delivery: self.delivery.as_deref().map(shown),
            ..self
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Refusals {
    project: Name,
    partition: String,
    sort: String,
    /// Each write moves this on by the spacing, and it may run ahead of the clock by the burst.
    spent_until: Time,
    latest: Vec<(Time, Refusal)>,
}

impl Record for Refusals {
    fn index(&self) -> Index {
        Index {
            due: None,
            expires: Some(self.spent_until + 7 * DAY),
            listing: Some(belonging(&self.project, &Key::new(&self.partition, &self.sort))),
        }
    }
}

/// For each record, the time before which this process leaves it alone, and how many it has passed over.
#[derive(Default)]
pub(crate) struct Budgets(Mutex<HashMap<Key, (Time, u64)>>);

/// Each has its own record, so that neither strangers nor a busy filter crowd out a sender's errors.
const KINDS: [&str; 3] = ["strangers", "senders", "filtered"];

fn key(project: &Name, trigger: &str, kind: &str) -> Key {
    Key::new(format!("refusals/{project}/{:032x}", digest(&[trigger])), kind)
}

impl Engine {
    /// `trigger` must be one that exists, which bounds the number of records. A failure to record is no concern of the sender's.
    pub async fn note_refusal(&self, project: &Name, trigger: &str, is_authentic: bool, refusal: Refusal) {
        let (key, now) = (
            key(project, trigger, KINDS[usize::from(is_authentic) + usize::from(refusal.status == 200)]),
            self.now(),
        );
        if refusal.status != 200 {
            self.metrics.count(project, Counted::Refusal(trigger.to_owned(), refusal.status));
        }
        let unrecorded = {
            let mut budgets = self.refusals.0.lock();
            let (closed_until, passed_over) = budgets.entry(key.clone()).or_default();
            if now < *closed_until {
                return *passed_over += 1;
            }
            // Closed while this one is being written, so that a flood is not so many reads.
            *closed_until = now + SPACING;
            std::mem::take(passed_over)
        };
        let written = self.write_refusal(project, &key, Refusal { unrecorded, ..refusal }).await;
        let (opens, is_recorded) = written.unwrap_or((now + SPACING, false));
        let mut budgets = self.refusals.0.lock();
        let (closed_until, passed_over) = budgets.entry(key).or_default();
        (*closed_until, *passed_over) = (opens, *passed_over + if is_recorded { 0 } else { unrecorded + 1 });
    }

    /// Answers when the next may be written, and whether this one was.
    async fn write_refusal(&self, project: &Name, key: &Key, refusal: Refusal) -> Result<(Time, bool)> {
        let (stored, now, opens) = (self.get::<Refusals>(key).await?, self.now(), |spent_until: Time| {
            spent_until - SPACING * (KEPT - 1)
        });
        let (spent_until, earlier) = stored.as_ref().map_or((now, &[][..]), |stored| {
            (stored.spent_until.clamp(now, now + SPACING * KEPT), &stored.latest)
        });
        // A record that is further ahead than a burst can take it was written under a wrong clock.
        let is_trusted = stored.as_ref().is_some_and(|stored| stored.spent_until <= now + 2 * SPACING * KEPT);
        if is_trusted && now < opens(spent_until) {
            return Ok((opens(spent_until), false));
        }
        let refusal = refusal.redacted(&*self.redactor(project).await?).into_inner();
        let latest =
            [(now, refusal)].into_iter().chain(earlier.iter().cloned()).take(KEPT as usize).collect();
        let record = Refusals {
            project: project.clone(),
            partition: key.partition.clone(),
            sort: key.sort.clone(),
            spent_until: spent_until + SPACING,
            latest,
        };
        Ok(match self.put(key.clone(), record, unchanged(stored.as_ref())).await? {
            Put::Done(record) => (opens(record.spent_until), true),
            // A write that loses is billed too.
            Put::Conflict(_) => (now + SPACING, false),
        })
    }

    /// Newest first.
    pub async fn refusals(&self, project: &Name, trigger: &str) -> Result<Vec<RefusalView>> {
        let mut all = Vec::new();
        for kind in KINDS {
            all.extend(
                self.get::<Refusals>(&key(project, trigger, kind))
                    .await?
                    .into_iter()
                    .flat_map(|record| record.value.latest),
            );
        }
        all.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        let redactor = self.redactor(project).await?;
        Ok(all
            .into_iter()
            .map(|(at, refusal)| RefusalView { at: Rfc3339(at), refusal: refusal.redacted(&redactor) })
            .collect())
    }
}
