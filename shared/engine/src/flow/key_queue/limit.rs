//! How many runs a key queue lets in at a time. It follows the live revision, and not the one that its runs
//! came under.

use std::collections::BTreeMap;

use oncue_model::values::name::Name;
use oncue_model::values::target::Target;
use oncue_model::values::trigger_id::TriggerId;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::flow::webhooks::{LiveWebhooks, WebhookRef};
use crate::run::{QueueName, QueueSlot, Run};

/// The limit of a queue whose webhook no longer has one. It is above any that can be set, and the runs that
/// it admits leave the queue.
pub(super) const LIFTED: u32 = 1100;

/// Where a queue's limit comes from. Triggers that share a key may differ, and the strictest holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct LimitSources {
    target: Target,
    /// The queue is for a concurrency key, which lets one run in unless a limit says otherwise.
    keyed: bool,
    /// For each webhook whose runs have joined: the limit to keep if that webhook is gone.
    webhooks: BTreeMap<TriggerId, u32>,
    /// The limit of the runs that no webhook's rule applies to.
    fixed: Option<u32>,
}

impl LimitSources {
    /// For a queue that has none yet. One that was stored in format 1 has a `stored_limit`; a new one has 0.
    pub fn of(run: &Run, slot: &QueueSlot, stored_limit: u32) -> Self {
        let keyed = slot.queue == QueueName::ConcurrencyKey;
        // A lower limit than the run's own came from another trigger, and only a key is shared with one.
        let fixed = Some(stored_limit).filter(|limit| keyed && (1..slot.limit).contains(limit));
        let mut sources =
            Self { target: run.envelope.target.clone(), keyed, webhooks: BTreeMap::new(), fixed };
        sources.add(run, slot);
        sources
    }

    pub fn add(&mut self, run: &Run, slot: &QueueSlot) {
        match WebhookRef::of(run) {
            Some(webhook) if !matches!(slot.queue, QueueName::Thread(_)) => {
                self.webhooks.insert(webhook.trigger, slot.limit);
            }
            _ => self.fixed = Some(self.fixed.map_or(slot.limit, |fixed| fixed.min(slot.limit))),
        }
    }

    /// Whether publishing can change the limit.
    pub fn has_webhooks(&self) -> bool {
        !self.webhooks.is_empty()
    }

    pub async fn live_limit(&self, project: &Name, webhooks: &LiveWebhooks) -> Result<u32> {
        let when_unset = if self.keyed { 1 } else { LIFTED };
        let mut limit = self.fixed.unwrap_or(LIFTED);
        for (trigger, last_known) in &self.webhooks {
            let webhook = WebhookRef {
                project: project.clone(),
                trigger: trigger.clone(),
                target: self.target.clone(),
            };
            let live = webhooks.read(&webhook, |_, endpoint| endpoint.event.flow.concurrency_limit).await?;
            limit = limit.min(live.map_or(*last_known, |live| live.unwrap_or(when_unset)));
        }
        Ok(limit)
    }
}
