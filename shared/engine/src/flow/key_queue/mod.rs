//! Key queues, which are the engine's one lock.
//!
//! A run with a concurrency key, a thread or a `concurrencyLimit` gets through its queue before it starts. A
//! run that is executing can also take a queue as a [`Lock`]. Either way, one small record orders every join
//! and release, and whoever releases the key tells the next run.

mod limit;
mod lock;
mod state;

use std::sync::Arc;

use oncue_model::values::envelope::RunId;
use oncue_model::values::trigger_id::TriggerId;
use serde::{Deserialize, Serialize};

use self::limit::{LIFTED, LimitSources};
pub(crate) use self::lock::Lock;
use self::state::{Chunk, QueueState, Ticket};
use super::LiveWebhooks;
use crate::ports::{Index, Key};
use crate::run::{Event, QueueName, QueueSlot, Run, RunRef, Runs};
use crate::storage::{Decision, KeyQueueId, List, Record, RecordKey, Saved, Storage, best_effort};
use crate::{Result, hex_digest};

/// The queue for those of a webhook's runs that have no concurrency key.
pub(crate) fn webhook_queue(trigger: &TriggerId, webhook: &str) -> QueueName {
    QueueName::Webhook(format!("{trigger}/{webhook}"))
}

fn queue_id(run: &Run, queue: &QueueName) -> KeyQueueId {
    let digest = match queue {
        QueueName::Thread(name) | QueueName::Webhook(name) => hex_digest(&[name]),
        QueueName::ConcurrencyKey => {
            let key = run.envelope.concurrency_key.as_deref().unwrap_or_default();
            hex_digest(&[&run.envelope.target.to_string(), key])
        }
    };
    KeyQueueId { project: run.project.clone(), digest }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct KeyQueue {
    /// Tells the chunks of this queue from those of an earlier one for the key.
    epoch: u32,
    /// As it was last worked out.
    limit: u32,
    /// Absent in a queue that is only used as a lock, or that no run has changed since format 1.
    sources: Option<LimitSources>,
    #[serde(flatten)]
    state: QueueState,
}

impl Record for KeyQueue {
    fn index(&self, key: &Key) -> Index {
        // Runs that have just been admitted may not have been told yet.
        let may_have_waiters =
            self.state.has_waiters() || self.state.holders.len() > 1 || self.limit == LIFTED;
        let follows_rules = self.sources.as_ref().is_some_and(LimitSources::has_webhooks);
        let listing = (may_have_waiters && follows_rules).then(|| List::Waiting.unordered_entry(key));
        Index { listing, ..Index::default() }
    }
}

impl Record for Chunk {}

#[derive(Clone, Copy)]
enum QueueChange<'a> {
    /// Only lets in as many as the live limit allows.
    Admit,
    Join(&'a Run, &'a QueueSlot),
    Leave(&'a Run, &'a QueueSlot),
    Lock(Ticket),
    Unlock(RunId),
    /// Holders that have no use for the key.
    Evict(&'a [Ticket]),
}

/// The tickets that hold a key after a change to its queue.
struct Holders {
    all: Vec<Ticket>,
    /// Those that the change has let in.
    admitted: Vec<Ticket>,
    /// Whether to look at the earlier holders too. One may not have been told because a process crashed, or
    /// may have ended without leaving.
    checks_all: bool,
    is_lifted: bool,
    /// Chunks that the change has taken in.
    used_chunks: Vec<Key>,
}

pub(crate) struct KeyQueues {
    pub storage: Arc<Storage>,
    pub runs: Arc<Runs>,
    pub webhooks: Arc<LiveWebhooks>,
}

impl KeyQueues {
    /// Puts the run in its queue. If it gets the key at once, that is noted in `run` but not stored: the
    /// write that starts the run says so too.
    pub async fn join(&self, run: &mut Saved<Run>) -> Result<()> {
        let Some(slot) = run.slot().cloned() else { return Ok(()) };
        let round = slot.round;
        let ticket = Ticket::Slot(run.id(), round);
        let queue = queue_id(run, &slot.queue);
        let holders = self.change(&queue, QueueChange::Join(run, &slot)).await?;
        let has_key = holders.all.contains(&ticket);
        self.tell_holders(&queue, holders, Some(ticket)).await?;
        if has_key {
            self.runs.apply_unstored(run, Event::Admitted { round, lifted: false });
        } else {
            self.runs.apply(run, Event::Enqueued { round }).await?;
        }
        Ok(())
    }

    /// Gives up the key of the run's slot, if it holds it, and tells whoever is next.
    pub async fn leave(&self, run: &Run) -> Result<()> {
        let Some(slot) = run.slot() else { return Ok(()) };
        let queue = queue_id(run, &slot.queue);
        let holders = self.change(&queue, QueueChange::Leave(run, slot)).await?;
        self.tell_holders(&queue, holders, None).await
    }

    /// Makes sure that those ahead of a waiting run are under way.
    pub async fn check_ahead_of(&self, run: &Run) -> Result<()> {
        let Some(slot) = run.slot() else { return Ok(()) };
        self.check(&queue_id(run, &slot.queue)).await
    }

    /// Lets in as many as the live limit allows, and makes sure that all who hold the key are under way.
    pub async fn check(&self, queue: &KeyQueueId) -> Result<()> {
        let holders = self.change(queue, QueueChange::Admit).await?;
        self.tell_holders(queue, Holders { checks_all: true, ..holders }, None).await
    }

    /// Tells runs that they hold the key, and passes it on from those that have no use for it.
    /// The caller sees to its `own` ticket itself.
    async fn tell_holders(
        &self,
        queue: &KeyQueueId,
        mut holders: Holders,
        mut own: Option<Ticket>,
    ) -> Result<()> {
        loop {
            let to_tell = if holders.checks_all { &holders.all } else { &holders.admitted };
            let mut unused = Vec::new();
            for ticket in to_tell {
                if Some(*ticket) != own && !self.tell_holder(queue, *ticket, &holders).await? {
                    unused.push(*ticket);
                }
            }
            if unused.is_empty() {
                return Ok(());
            }
            holders = self.change(queue, QueueChange::Evict(&unused)).await?;
            // The caller has gone by the first change. If its ticket is let in only now, it is told like any
            // other.
            own = None;
        }
    }

    /// Answers whether the run has a use for the key.
    async fn tell_holder(&self, queue: &KeyQueueId, ticket: Ticket, holders: &Holders) -> Result<bool> {
        let name = RunRef { project: queue.project.clone(), id: ticket.run() };
        let Some(mut run) = self.runs.read(&name).await? else { return Ok(false) };
        match ticket {
            Ticket::Slot(_, round) => {
                self.runs.apply(&mut run, Event::Admitted { round, lifted: holders.is_lifted }).await?;
                let is_current = run.holds_key() && run.slot().is_some_and(|slot| slot.round == round);
                Ok(is_current && (!run.has_ended() || self.runs.is_at_work(&run)))
            }
            Ticket::Lock { lease, .. } => {
                if holders.admitted.contains(&ticket) {
                    self.runs.apply(&mut run, Event::Woken).await?;
                }
                Ok(self.needs_lock(&run, lease.is_some()))
            }
        }
    }

    async fn change(&self, queue: &KeyQueueId, change: QueueChange<'_>) -> Result<Holders> {
        let key = RecordKey::KeyQueue(queue.clone()).into();
        let decide =
            |stored: Option<Saved<KeyQueue>>| self.decide(queue, stored.map(Saved::into_inner), change);
        let holders =
            self.storage.compare_and_swap(&key, self.storage.get(&key).await?, decide).await?.answer;
        for chunk in &holders.used_chunks {
            // Nothing refers to it any more; at worst it is left behind.
            best_effort(self.storage.delete(chunk)).await;
        }
        Ok(holders)
    }

    async fn decide(
        &self,
        id: &KeyQueueId,
        stored: Option<KeyQueue>,
        change: QueueChange<'_>,
    ) -> Result<Decision<KeyQueue, Holders>> {
        let exists = stored.is_some();
        let before = stored.unwrap_or_else(|| KeyQueue {
            epoch: self.storage.random() as u32,
            limit: 0,
            sources: None,
            state: QueueState::default(),
        });
        let chunk_key =
            |number| Key::from(RecordKey::KeyQueueChunk { queue: id.clone(), epoch: before.epoch, number });
        let mut queue = before.clone();
        if let Some((number, chunk)) = queue.apply(change) {
            self.storage.put(chunk_key(number), chunk).await?;
        }
        if let Some(sources) = queue.sources.as_ref().filter(|_| queue.state.has_waiters()) {
            queue.limit = sources.live_limit(&id.project, &self.webhooks).await?;
        }
        let mut used_chunks = Vec::new();
        while let Some(number) = queue.state.admit(queue.limit) {
            // If the chunk is gone, another writer has moved the queue on.
            let Some(chunk) = self.storage.get(&chunk_key(number)).await? else {
                return Ok(Decision::ReadAgain);
            };
            queue.state.take_in(chunk.value);
            used_chunks.push(chunk.key);
        }

        let all = queue.state.holders.clone();
        let admitted = all.iter().filter(|ticket| !before.state.holders.contains(ticket)).copied().collect();
        let is_unchanged = queue == before || !exists && all.is_empty();
        let is_joining = matches!(change, QueueChange::Join(..) | QueueChange::Lock(_));
        // A change that finds its work done may repeat one that crashed before it told those whom it
        // admitted.
        let may_be_repeated = is_unchanged || !is_joining && all == before.state.holders;
        // A slow process can put a run in the queue after that run has ended and left. Nobody would release
        // such a holder, so the first run that has to wait checks them all.
        let is_first_to_wait = queue.state.has_waiters() && !before.state.has_waiters();
        let checks_all = may_be_repeated || is_first_to_wait;
        let holders = Holders { all, admitted, checks_all, is_lifted: queue.limit == LIFTED, used_chunks };
        Ok(if is_unchanged {
            Decision::Keep(holders)
        } else if holders.all.is_empty() {
            Decision::Delete(holders)
        } else {
            Decision::Put(self.storage.encode(queue)?, holders)
        })
    }
}

impl KeyQueue {
    /// Makes the change, but lets nobody in. Gives a chunk and its number, if one must be stored before this
    /// record is.
    fn apply(&mut self, change: QueueChange) -> Option<(u64, Chunk)> {
        if let QueueChange::Join(run, slot) | QueueChange::Leave(run, slot) = change {
            self.sources.get_or_insert_with(|| LimitSources::of(run, slot, self.limit));
        }
        match change {
            QueueChange::Admit => {}
            QueueChange::Join(run, slot) => {
                let ticket = Ticket::Slot(run.id(), slot.round);
                if let Some(sources) = self.sources.as_mut().filter(|_| !self.state.contains(ticket)) {
                    sources.add(run, slot);
                }
                return self.state.join(ticket);
            }
            QueueChange::Lock(ticket) => {
                self.limit = 1;
                return self.state.join(ticket);
            }
            QueueChange::Leave(run, slot) => {
                self.state.leave(|holder| holder == Ticket::Slot(run.id(), slot.round))
            }
            QueueChange::Unlock(id) => {
                self.state.leave(|holder| matches!(holder, Ticket::Lock { run, .. } if run == id))
            }
            QueueChange::Evict(tickets) => self.state.leave(|holder| tickets.contains(&holder)),
        }
        None
    }
}
