//! `throttle`: spacing out the starts of runs.
//!
//! A run that cannot start at once is listed as waiting, in the order of acceptance, and holds no slot.
//! Slots are given out only a moment ahead, by the rule that is live then, so a changed rule or a cancelled
//! run takes effect for all that wait. As runs that come late could start together, each also passes a gate.

mod spacing;

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::Time;
use oncue_model::definitions::flow::Rate;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use serde::{Deserialize, Serialize};

use self::spacing::{AHEAD, Micros, Spacing, interval};
use super::meter::KEPT_FOR;
use super::webhooks::{LiveWebhooks, WebhookRef};
use crate::Result;
use crate::messages::{Outbox, Subject};
use crate::ports::{Index, Key};
use crate::run::{Event, Metered, Run, RunRef, Runs};
use crate::storage::{Collection, List, Record, RecordKey, Saved, Scan, Storage};
use crate::timing::due_for_timer;

/// A run that has waited for this long lists itself anew. Its entry lasts twice as long.
const LISTED_FOR: Duration = Duration::from_hours(7 * 24);
pub(super) const WAITERS_PER_READ: usize = 100;
const AT_ONCE: usize = 16;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Throttle {
    webhook: WebhookRef,
    /// It applies if the webhook is gone.
    last_rate: Rate,
    spacing: Spacing,
    due: Option<Time>,
}

impl Record for Throttle {
    fn index(&self, key: &Key) -> Index {
        if self.spacing.wake.is_some() {
            return Index { due: self.due, expires: None, listing: Some(List::Waiting.unordered_entry(key)) };
        }
        let expires = self.spacing.matters_until(interval(Some(self.last_rate))) + KEPT_FOR;
        Index { due: None, expires: Some(expires), listing: Some(List::Belongings.unordered_entry(key)) }
    }
}

impl Throttle {
    /// Has the sweep back up the message for `spacing.wake`.
    fn set_due(&mut self, now: Time) {
        self.due = self.spacing.wake.map(|wake| due_for_timer(wake, now));
    }
}

/// A run's entry in the list of those that wait.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Waiter {
    run: RunId,
    /// A crash can leave an entry that nothing leads to.
    expires: Time,
}

impl Record for Waiter {
    fn index(&self, _: &Key) -> Index {
        Index { expires: Some(self.expires), ..Index::default() }
    }
}

pub(super) struct WaitingRun {
    entry: Saved<Waiter>,
    pub run: Saved<Run>,
}

fn key(project: &Name, name: &str) -> Key {
    RecordKey::Throttle(project.clone(), name.to_owned()).into()
}

pub(crate) struct Throttles {
    pub storage: Arc<Storage>,
    pub runs: Arc<Runs>,
    pub outbox: Arc<Outbox>,
    pub webhooks: Arc<LiveWebhooks>,
}

impl Throttles {
    /// Answers whether the run may start now. If not, it gets a message when it has a slot.
    pub(super) async fn pass(
        &self,
        run: &mut Saved<Run>,
        webhook: WebhookRef,
        throttle: Metered<Rate>,
    ) -> Result<bool> {
        let key = key(&run.project, &throttle.meter);
        let slots = run.throttle_slots();
        let interval = interval(Some(throttle.rule));
        let with_rate = |stored: Option<&Throttle>| match stored {
            Some(stored) => Throttle { last_rate: throttle.rule, ..stored.clone() },
            None => Throttle {
                webhook: webhook.clone(),
                last_rate: throttle.rule,
                spacing: Spacing::default(),
                due: None,
            },
        };
        let mut starts = None;
        let pass_gate = |stored: Option<&Throttle>, now| {
            let mut record = with_rate(stored);
            starts = record.spacing.pass_gate(slots > 0, interval, now);
            starts.map(|_| record)
        };
        self.storage.upsert(&key, pass_gate).await?;
        if let Some(starts) = starts {
            tokio::time::sleep(starts.since(self.storage.now())).await;
            return Ok(true);
        }

        // The run is listed, then the throttle is made due, and only then does the run stop being due itself.
        // The throttle's record is written even if it has not changed, so that whoever has just found nobody
        // waiting cannot mark it as idle.
        let entry = RecordKey::ThrottleWaiter {
            project: run.project.clone(),
            throttle: throttle.meter.clone(),
            received: run.envelope.received_at,
            run: run.id(),
        };
        self.storage
            .put(entry.into(), Waiter { run: run.id(), expires: self.storage.now() + 2 * LISTED_FOR })
            .await?;
        let mut woken_at = None;
        let note_waiter = |stored: Option<&Throttle>, now| {
            let mut record = with_rate(stored);
            woken_at = None;
            if record.spacing.note_waiter(interval, now) {
                record.set_due(now);
                woken_at = Some(now);
            }
            Some(record)
        };
        self.storage.upsert(&key, note_waiter).await?;
        let name = throttle.meter.clone();
        self.runs
            .apply(run, Event::Throttled { throttle, slots, until: self.storage.now() + LISTED_FOR })
            .await?;
        if woken_at.is_some() {
            let subject = Subject::Throttle { project: run.project.clone(), name, wake: woken_at };
            self.outbox.send(subject, Duration::ZERO).await;
        }
        Ok(false)
    }

    /// Gives the next slots to the runs that have waited longest. `wake` is the time that a delayed message
    /// was sent for.
    pub async fn give_slots(&self, project: &Name, name: &str, wake: Option<Time>) -> Result<()> {
        let Some(mut throttle) = self.storage.get::<Throttle>(&key(project, name)).await? else {
            return Ok(());
        };
        // Any other message is a double, and must not start a second chain of them.
        if wake.is_some() && wake != throttle.spacing.wake {
            return Ok(());
        }
        let interval = self.live_interval(&throttle).await?;
        let mut page_size = (AHEAD.as_micros() as usize / interval.max(1) as usize + 2).min(WAITERS_PER_READ);
        while throttle.spacing.wake.is_some() {
            let Some(entries) = self.waiters(project, name).next_page(page_size).await? else {
                // This is refused if a run has begun to wait since the record was read.
                let mut idle = throttle.value.clone();
                idle.spacing.wake = None;
                idle.due = None;
                if self.storage.put_if_unchanged(throttle.key.clone(), idle, Some(&throttle)).await?.is_some()
                {
                    break;
                }
                let Some(changed) = self.storage.get(&throttle.key).await? else { break };
                throttle = changed;
                continue;
            };
            let waiting = self.still_waiting(project, entries).await?;
            if waiting.is_empty() {
                page_size = WAITERS_PER_READ;
                continue;
            }
            let mut slots = Vec::new();
            let take_slots = |throttle: &Throttle, now| {
                let mut throttle = throttle.clone();
                slots = throttle.spacing.take_slots(waiting.len(), interval, now);
                if slots.len() < waiting.len() {
                    throttle.set_due(now);
                }
                Some(throttle)
            };
            self.storage.update(&mut throttle, take_slots).await?;
            let are_slots_used_up = slots.len() < waiting.len();
            let grants: Vec<_> =
                waiting.into_iter().zip(slots).map(|(run, slot)| self.give_slot(run, slot)).collect();
            stream::iter(grants).buffered(AT_ONCE).try_collect::<()>().await?;
            if let Some(wake) = throttle.spacing.wake.filter(|_| are_slots_used_up) {
                let subject =
                    Subject::Throttle { project: project.clone(), name: name.to_owned(), wake: Some(wake) };
                self.outbox.send_at(subject, wake).await;
                break;
            }
        }
        Ok(())
    }

    async fn live_interval(&self, throttle: &Throttle) -> Result<Micros> {
        let live = self.webhooks.read(&throttle.webhook, |_, endpoint| {
            endpoint.event.flow.throttle.as_ref().map(|keyed| keyed.rule)
        });
        Ok(interval(live.await?.unwrap_or(Some(throttle.last_rate))))
    }

    /// The webhook that the throttle is for. `None` if there is no such throttle.
    pub(super) async fn webhook(&self, project: &Name, name: &str) -> Result<Option<WebhookRef>> {
        Ok(self.storage.get::<Throttle>(&key(project, name)).await?.map(|throttle| throttle.value.webhook))
    }

    /// Oldest first.
    pub(super) fn waiters(&self, project: &Name, name: &str) -> Scan<'_, Waiter> {
        self.storage.scan(Collection::ThrottleWaiters(project.clone(), name.to_owned()))
    }

    /// Those whose runs have yet to start. The others are taken off the list.
    pub(super) async fn still_waiting(
        &self,
        project: &Name,
        entries: Vec<Saved<Waiter>>,
    ) -> Result<Vec<WaitingRun>> {
        let with_run = |entry: Saved<Waiter>| async move {
            let run = self.runs.read(&RunRef { project: project.clone(), id: entry.run }).await?;
            match run.filter(|run| run.started_at().is_none() && !run.has_ended()) {
                Some(run) => Ok(Some(WaitingRun { entry, run })),
                None => self.storage.delete(&entry.key).await.map(|()| None),
            }
        };
        Ok(try_join_all(entries.into_iter().map(with_run)).await?.into_iter().flatten().collect())
    }

    async fn give_slot(&self, mut waiting: WaitingRun, at: Time) -> Result<()> {
        self.runs.apply(&mut waiting.run, Event::ThrottleSlotGiven { at }).await?;
        // The run may have missed its slot and be listed anew by now.
        self.storage.delete_if_unchanged(&waiting.entry).await.map(drop)
    }
}
