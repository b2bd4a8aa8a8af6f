//! Taking a key queue as a lock, for a run that is already executing.
//!
//! A run that does not get the lock sleeps, and is woken when it is its turn. It also asks again now and
//! then, which evicts a holder that has crashed and makes up for a wake-up that was lost.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use serde::{Deserialize, Serialize};

use super::{KeyQueues, QueueChange, Ticket};
use crate::run::{NextAction, Run};
use crate::storage::KeyQueueId;
use crate::{Result, hex_digest};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Lock {
    /// By [`Run::thread_name`]. It is held until the run ends.
    Thread(String),
    /// It is held while a worker runs a command there.
    Workspace(Name),
}

impl Lock {
    /// `None` if the run has no thread.
    pub fn for_thread_of(run: &Run) -> Option<Self> {
        run.thread_name().map(Self::Thread)
    }

    /// When a run that has waited since then asks again: the longer it has waited, the later.
    pub fn next_try(waiting_since: Time, now: Time) -> Time {
        now + (now.since(waiting_since) / 4).clamp(Duration::from_secs(2), Duration::from_secs(60))
    }

    fn queue(&self, run: &Run) -> KeyQueueId {
        let digest = match self {
            Self::Thread(name) => hex_digest(&["thread", name]),
            Self::Workspace(name) => hex_digest(&["workspace", name]),
        };
        KeyQueueId { project: run.project.clone(), digest }
    }

    fn ticket(&self, run: &Run, now: Time) -> Ticket {
        match self {
            Self::Thread(_) => Ticket::Lock { run: run.id(), since: run.envelope.received_at, lease: None },
            Self::Workspace(_) => Ticket::Lock { run: run.id(), since: now, lease: Some(run.leases()) },
        }
    }
}

impl KeyQueues {
    /// Answers whether the run has the lock. If not, it is in the queue.
    pub async fn lock(&self, run: &Run, lock: &Lock) -> Result<bool> {
        let queue = lock.queue(run);
        let ticket = lock.ticket(run, self.storage.now());
        let holders = self.change(&queue, QueueChange::Lock(ticket)).await?;
        let has_lock = holders.all.contains(&ticket);
        self.tell_holders(&queue, holders, Some(ticket)).await?;
        Ok(has_lock)
    }

    /// Releases the lock, if the run has it, and wakes whoever is next.
    pub async fn unlock(&self, run: &Run, lock: &Lock) -> Result<()> {
        let queue = lock.queue(run);
        let holders = self.change(&queue, QueueChange::Unlock(run.id())).await?;
        self.tell_holders(&queue, holders, None).await
    }

    /// Whether a run that holds a lock still has a use for it.
    pub(super) fn needs_lock(&self, run: &Run, only_while_working: bool) -> bool {
        if self.runs.is_at_work(run) {
            true
        } else if only_while_working {
            run.next_action(self.storage.now()) == NextAction::Start
        } else {
            !run.has_ended()
        }
    }
}
