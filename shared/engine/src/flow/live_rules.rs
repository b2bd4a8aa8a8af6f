//! Holding the runs that wait to the `throttle` and `concurrencyLimit` of the live revision, and not to those
//! that they were accepted under.

use std::sync::Arc;
use std::time::Duration;

use oncue_model::definitions::flow::Rate;
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::name::Name;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use super::throttle::{Throttles, WAITERS_PER_READ, WaitingRun};
use super::webhooks::{LiveWebhooks, WebhookRef};
use super::{KeyQueues, meter_name, webhook_queue};
use crate::Result;
use crate::messages::{Outbox, Subject};
use crate::ports::{Index, Key};
use crate::run::{Event, Metered, QueueSlot, Run, Runs};
use crate::storage::{List, Record, RecordKey, Saved, Storage};
use crate::timing::GRACE;

/// Has the sweep apply a change of rules whose messages are lost.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct RuleChange {
    /// By then no process has the earlier rules cached.
    known_to_all: Time,
}

impl Record for RuleChange {
    fn index(&self, _: &Key) -> Index {
        Index { due: Some(self.known_to_all + GRACE), ..Index::default() }
    }
}

/// What the live rules ask of a run before it starts.
enum Requirement {
    None,
    Slot(QueueSlot),
    Throttle(Metered<Rate>),
}

/// The slot for a run that was accepted before its webhook had a `concurrencyLimit`.
fn slot_under_limit(endpoint: &Endpoint) -> Option<QueueSlot> {
    let limit = endpoint.event.flow.concurrency_limit?;
    Some(QueueSlot { queue: webhook_queue(&endpoint.trigger, &endpoint.name), limit, round: 0 })
}

fn requirement(project: &Project, endpoint: &Endpoint, run: &Run, payload: &Json) -> Requirement {
    if let Some(slot) = slot_under_limit(endpoint).filter(|_| run.slot().is_none()) {
        return Requirement::Slot(slot);
    }
    let Some(throttle) = &endpoint.event.flow.throttle else { return Requirement::None };
    let scope = |variable: &str| project.trigger_variable(variable, payload, None);
    let key = throttle.key.as_ref().map_or(Some(String::new()), |key| key.key(&scope).ok());
    let meter = match (key, run.throttle()) {
        // A delivery's headers are not kept, so a key that reads them stays as it was.
        (None, Some(accepted_under)) => accepted_under.meter.clone(),
        (key, _) => meter_name("throttle", &endpoint.name, &key.unwrap_or_default()),
    };
    Requirement::Throttle(Metered { meter, rule: throttle.rule })
}

pub(crate) struct LiveRules {
    pub storage: Arc<Storage>,
    pub runs: Arc<Runs>,
    pub outbox: Arc<Outbox>,
    pub webhooks: Arc<LiveWebhooks>,
    pub key_queues: Arc<KeyQueues>,
    pub throttles: Arc<Throttles>,
}

impl LiveRules {
    /// For a run that has yet to start: answers whether it may now. If not, it has been given something to
    /// wait for.
    pub async fn pass(&self, run: &mut Saved<Run>, payload: &Json) -> Result<bool> {
        let Some(webhook) = WebhookRef::of(run) else { return Ok(true) };
        let live =
            self.webhooks.read(&webhook, |project, endpoint| requirement(project, endpoint, run, payload));
        let as_accepted = || run.throttle().cloned().map_or(Requirement::None, Requirement::Throttle);
        match live.await?.unwrap_or_else(as_accepted) {
            Requirement::None => Ok(true),
            Requirement::Slot(slot) => self.runs.apply(run, Event::SlotAssigned(slot)).await.map(|_| false),
            Requirement::Throttle(throttle) => self.throttles.pass(run, webhook, throttle).await,
        }
    }

    /// Follows a change of a project's webhooks. A worker then does [`Self::apply`]: now, and again when no
    /// process has the earlier rules cached.
    pub async fn note_change(&self, project: &Name) -> Result<()> {
        let cache_delay = self.webhooks.projects.cache_delay();
        let change = RuleChange { known_to_all: self.storage.now() + cache_delay };
        self.storage.put(RecordKey::FlowRuleChange(project.clone()).into(), change).await?;
        let enqueue = |key: Key| async move {
            let Some(RecordKey::Throttle(_, name)) = RecordKey::parse(&key) else { return Ok(()) };
            self.enqueue_throttled_runs(project, &name).await
        };
        self.storage.for_each_listed(List::Waiting, project, enqueue).await?;
        for delay in [Duration::ZERO, cache_delay] {
            self.outbox.send(Subject::FlowRules(project.clone()), delay).await;
        }
        Ok(())
    }

    /// Lets in the runs that a changed rule has made room for.
    pub async fn apply(&self, project: &Name) -> Result<()> {
        let change =
            self.storage.get::<RuleChange>(&RecordKey::FlowRuleChange(project.clone()).into()).await?;
        let known_to_all = change.filter(|change| change.known_to_all <= self.storage.now());
        self.webhooks.projects.forget(project);
        let admit = |key: Key| async move {
            match RecordKey::parse(&key) {
                Some(RecordKey::Throttle(_, name)) => self.throttles.give_slots(project, &name, None).await,
                Some(RecordKey::KeyQueue(queue)) => self.key_queues.check(&queue).await,
                _ => Ok(()),
            }
        };
        self.storage.for_each_listed(List::Waiting, project, admit).await?;
        if let Some(applied) = known_to_all {
            self.storage.delete_if_unchanged(&applied).await?;
        }
        Ok(())
    }

    /// If the throttle's webhook has gained a `concurrencyLimit`, puts the runs that wait in its key queue,
    /// in order.
    async fn enqueue_throttled_runs(&self, project: &Name, throttle: &str) -> Result<()> {
        let Some(webhook) = self.throttles.webhook(project, throttle).await? else { return Ok(()) };
        let slot = self.webhooks.read(&webhook, |_, endpoint| slot_under_limit(endpoint)).await?;
        let Some(slot) = slot.flatten() else { return Ok(()) };
        let mut waiters = self.throttles.waiters(project, throttle);
        while let Some(entries) = waiters.next_page(WAITERS_PER_READ).await? {
            for WaitingRun { mut run, .. } in self.throttles.still_waiting(project, entries).await? {
                // This run was accepted under the limit, and so were all after it.
                if run.slot().is_some() {
                    return Ok(());
                }
                if self.runs.apply(&mut run, Event::SlotAssigned(slot.clone())).await? {
                    self.key_queues.join(&mut run).await?;
                }
            }
        }
        Ok(())
    }
}
