//! What an agent remembers from the earlier runs of a thread.

use oncue_engine::run::Run;
use oncue_engine::worker::Attempt;
use oncue_engine::{Expiring, ExpiringKey, Result};
use oncue_model::values::conversation::Message;
use oncue_model::values::envelope::RunId;
use oncue_model::values::time::DAY;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

/// About 50,000 tokens.
const HISTORY_BYTES: usize = 200_000;

#[derive(Clone, Default, Serialize, Deserialize)]
struct Thread {
    expires: Time,
    /// Storage format 1 kept the thread's lock here, as the runs with the times that they were received. The
    /// first held it.
    #[serde(default, rename = "queue", skip_serializing_if = "Vec::is_empty")]
    format_1_queue: Vec<(Time, RunId)>,
    /// Each run's own messages, oldest run first.
    runs: Vec<(RunId, Vec<Message>)>,
}

impl Expiring for Thread {
    fn expires(&self) -> Time {
        self.expires
    }
}

impl Thread {
    /// The stored thread, or an empty one if that has expired, to be kept for `run`'s retention period.
    fn renewed(stored: Option<&Self>, run: &Run, now: Time) -> Self {
        let thread = stored.filter(|thread| thread.expires > now).cloned().unwrap_or_default();
        Self { expires: now + DAY * run.retention_days(), ..thread }
    }

    /// Makes `id` the newest run, and drops the oldest runs that no longer fit.
    fn add(&mut self, id: RunId, messages: Vec<Message>) {
        self.runs.retain(|(run, _)| *run != id);
        self.runs.push((id, messages));
        let mut size: usize = self.runs.iter().map(|run| Json::of(run).size()).sum();
        while size > HISTORY_BYTES && self.runs.len() > 1 {
            let oldest = self.runs.remove(0);
            size -= Json::of(&oldest).size();
        }
    }
}

/// `None` for a run without a thread.
fn key(run: &Run) -> Option<ExpiringKey> {
    Some(ExpiringKey::Thread { project: run.project.clone(), name: run.thread_name()? })
}

async fn read(attempt: &Attempt, key: &ExpiringKey) -> Result<Option<Thread>> {
    let thread = attempt.engine.expiring.get::<Thread>(key).await?;
    Ok(thread.filter(|thread| thread.expires > attempt.engine.now()))
}

/// Takes the thread's lock, which the run keeps until it ends. Returns `false` while another run has it, as
/// one with another concurrency key may.
pub async fn lock(attempt: &Attempt) -> Result<bool> {
    let run = &attempt.run;
    let Some(key) = key(run) else { return Ok(true) };
    if let Some(thread) = read(attempt, &key).await?
        && let Some(&(_, holder)) = thread.format_1_queue.first()
    {
        // It has the thread already, and all others wait for it here.
        if holder == run.id() {
            return Ok(true);
        }
        let holder = attempt.engine.runs.find(&run.reference().with_id(holder)).await?;
        if holder.is_some_and(|holder| !holder.has_ended()) {
            return Ok(false);
        }
    }
    attempt.lock_thread().await
}

/// The messages of the thread's earlier runs. The run must hold the [`lock`].
pub async fn history(attempt: &Attempt) -> Result<Vec<Message>> {
    let run = &attempt.run;
    let Some(key) = key(run) else { return Ok(Vec::new()) };
    let Some(thread) = read(attempt, &key).await? else { return Ok(Vec::new()) };
    // The history must not expire before this run has added to it.
    attempt.engine.expiring.update::<Thread>(&key, |stored, now| Thread::renewed(stored, run, now)).await?;
    let earlier = thread.runs.into_iter().filter(|(id, _)| *id != run.id());
    Ok(earlier.flat_map(|(_, messages)| messages).collect())
}

/// Adds this run's own messages to its thread. Doing so twice adds them once.
pub async fn append(attempt: &Attempt, messages: &[Message]) -> Result<()> {
    let run = &attempt.run;
    let Some(key) = key(run) else { return Ok(()) };
    let messages = shortened_to_fit(messages.to_vec());
    let add = |stored: Option<&Thread>, now: Time| {
        let mut thread = Thread::renewed(stored, run, now);
        thread.add(run.id(), messages.clone());
        thread
    };
    attempt.engine.expiring.update(&key, add).await
}

/// Of a run that is too large for a history, only the first and the last message are kept, cut short.
fn shortened_to_fit(mut messages: Vec<Message>) -> Vec<Message> {
    if Json::of(&messages).size() <= HISTORY_BYTES {
        return messages;
    }
    if messages.len() > 2 {
        messages.drain(1..messages.len() - 1);
    }
    for message in &mut messages {
        for text in message.texts_mut() {
            text.truncate(text.floor_char_boundary(HISTORY_BYTES / 8));
        }
    }
    messages
}
