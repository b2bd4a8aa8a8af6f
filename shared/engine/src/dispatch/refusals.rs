//! The latest deliveries of a trigger that were refused or filtered, and why.
//!
//! Anyone can send a bad request, so recording them has a budget: a burst, and then one write in ten
//! seconds, however many processes there are. Those who lack the secret have a record and a budget of their
//! own.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::time::{DAY, Rfc3339};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::metrics::{Counted, Metrics};
use crate::ports::{Index, Key};
use crate::project::{Redacted, Redactor, Redactors};
use crate::storage::{List, Record, RecordKey, Storage};
use crate::{Result, hex_digest};

/// How many refusals a record keeps, which is also how many may be written in a burst.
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
        Redacted::composed(Self {
            reason: shown(&self.reason),
            delivery: self.delivery.as_deref().map(shown),
            ..self
        })
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct RefusalLog {
    /// Each write moves this on by the spacing, and it may run ahead of the clock by a burst.
    spent_until: Time,
    /// Newest first.
    latest: Vec<(Time, Refusal)>,
}

impl Record for RefusalLog {
    fn index(&self, key: &Key) -> Index {
        let listing = Some(List::Belongings.unordered_entry(key));
        Index { due: None, expires: Some(self.spent_until + 7 * DAY), listing }
    }
}

/// When a log whose budget is spent until then takes the next write.
fn next_write(spent_until: Time) -> Time {
    spent_until - SPACING * (KEPT - 1)
}

/// What this process knows of one log's budget.
#[derive(Default)]
pub(crate) struct Budget {
    /// Until then it neither reads nor writes the log.
    closed_until: Time,
    /// Refusals that it has not recorded since its last.
    unrecorded: u64,
}

/// Each has its own log, so that neither strangers nor a busy filter crowd out a sender's errors.
const STRANGERS: &str = "strangers";
const SENDERS: &str = "senders";
const FILTERED: &str = "filtered";

fn key(project: &Name, webhook: &str, kind: &'static str) -> Key {
    RecordKey::Refusals { project: project.clone(), webhook: hex_digest(&[webhook]), kind }.into()
}

pub struct Refusals {
    pub(crate) storage: Arc<Storage>,
    pub(crate) redactors: Arc<Redactors>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) budgets: Mutex<HashMap<Key, Budget>>,
}

impl Refusals {
    /// `webhook` must be one that exists, which bounds the number of records. A failure to record is no
    /// concern of the sender's.
    pub async fn note(&self, project: &Name, webhook: &str, is_authentic: bool, refusal: Refusal) {
        let is_filtered = refusal.status == 200;
        let kind = match (is_authentic, is_filtered) {
            (false, _) => STRANGERS,
            (true, false) => SENDERS,
            (true, true) => FILTERED,
        };
        if !is_filtered {
            self.metrics.count(project, Counted::Refusal(webhook.to_owned(), refusal.status));
        }
        let key = key(project, webhook, kind);
        let now = self.storage.now();
        let unrecorded = {
            let mut budgets = self.budgets.lock();
            let budget = budgets.entry(key.clone()).or_default();
            if now < budget.closed_until {
                budget.unrecorded += 1;
                return;
            }
            // Closed while this one is being written, so that a flood is not so many reads.
            budget.closed_until = now + SPACING;
            std::mem::take(&mut budget.unrecorded)
        };
        let written = self.write(project, &key, Refusal { unrecorded, ..refusal }).await;
        let after = written.unwrap_or(Budget { closed_until: now + SPACING, unrecorded: unrecorded + 1 });
        let mut budgets = self.budgets.lock();
        let budget = budgets.entry(key).or_default();
        budget.closed_until = after.closed_until;
        budget.unrecorded += after.unrecorded;
    }

    /// Records the refusal if the log's budget allows it, and gives the budget afterwards.
    async fn write(&self, project: &Name, key: &Key, refusal: Refusal) -> Result<Budget> {
        let stored = self.storage.get::<RefusalLog>(key).await?;
        let now = self.storage.now();
        let unrecorded = refusal.unrecorded + 1;
        let spent_until = stored.as_ref().map_or(now, |log| log.spent_until.clamp(now, now + SPACING * KEPT));
        // A log that is further ahead than a burst can take it was written under a wrong clock.
        let is_trusted = stored.as_ref().is_some_and(|log| log.spent_until <= now + 2 * SPACING * KEPT);
        if is_trusted && now < next_write(spent_until) {
            return Ok(Budget { closed_until: next_write(spent_until), unrecorded });
        }
        let redactor = self.redactors.for_project(project).await?;
        let mut latest = vec![(now, refusal.redacted(&redactor).into_inner())];
        latest.extend(stored.iter().flat_map(|log| &log.latest).take(KEPT as usize - 1).cloned());
        let log = RefusalLog { spent_until: spent_until + SPACING, latest };
        // It tries once, as a write that loses is billed too.
        Ok(match self.storage.put_if_unchanged(key.clone(), log, stored.as_ref()).await? {
            Some(log) => Budget { closed_until: next_write(log.spent_until), unrecorded: 0 },
            None => Budget { closed_until: now + SPACING, unrecorded },
        })
    }

    /// Newest first.
    pub async fn list(&self, project: &Name, webhook: &str) -> Result<Vec<RefusalView>> {
        let mut all = Vec::new();
        for kind in [STRANGERS, SENDERS, FILTERED] {
            if let Some(log) = self.storage.get::<RefusalLog>(&key(project, webhook, kind)).await? {
                all.extend(log.value.latest);
            }
        }
        all.sort_by_key(|(at, _)| std::cmp::Reverse(*at));
        let redactor = self.redactors.for_project(project).await?;
        let view = |(at, refusal): (Time, Refusal)| RefusalView {
            at: Rfc3339(at),
            refusal: refusal.redacted(&redactor),
        };
        Ok(all.into_iter().map(view).collect())
    }
}
