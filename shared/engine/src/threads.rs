//! What an agent remembers from the earlier runs of a thread.

use oncue_model::values::conversation::Message;
use oncue_model::values::envelope::{Envelope, RunId};
use oncue_model::values::name::Name;
use oncue_model::values::time::DAY;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use crate::attempt::Attempt;
use crate::listing::belonging;
use crate::ports::{Index, Key};
use crate::records::Record;
use crate::run::{KeyOwner, Origin};
use crate::{Result, digest};

/// About 50,000 tokens.
const HISTORY_BYTES: usize = 200_000;

#[derive(Clone, Serialize, Deserialize)]
struct Thread {
    project: Name,
    name: String,
    expires: Time,
    /// The first has the turn. The others wait, in the order in which they were received.
    queue: Vec<(Time, RunId)>,
    /// Oldest first.
    runs: Vec<(RunId, Vec<Message>)>,
}

fn key(project: &Name, name: &str) -> Key {
    Key::new(format!("thread/{project}/{name}"), "thread")
}

impl Record for Thread {
    fn index(&self) -> Index {
        Index {
            due: None,
            expires: Some(self.expires),
            listing: Some(belonging(&self.project, &key(&self.project, &self.name))),
        }
    }
}

/// Threads are per recipe and per invoker.
pub(crate) fn name(envelope: &Envelope, origin: &Origin) -> Option<String> {
    let thread = envelope.thread.as_deref()?;
    let KeyOwner { kind, id } = origin.key_owner(envelope.invoker.as_ref());
    Some(format!("{:032x}", digest(&[&envelope.target, &kind, &id, thread])))
}

/// A run's messages within the size of a history: if need be only its first and last, cut short.
fn fitted(mut messages: Vec<Message>) -> Vec<Message> {
    if Json::of(&messages).size() > HISTORY_BYTES {
        messages.drain(1..messages.len().saturating_sub(1).max(1));
        for message in &mut messages {
            for text in message.texts_mut() {
                text.truncate(text.floor_char_boundary(HISTORY_BYTES / 8));
            }
        }
    }
    messages
}

impl Attempt {
    async fn change_thread(&self, change: impl Fn(&mut Thread) -> bool) -> Result<Option<Thread>> {
        let Some(name) = name(&self.run.envelope, &self.run.origin) else { return Ok(None) };
        let apply = |stored: Option<&Thread>, now| {
            let fresh = || Thread {
                project: self.run.project.clone(),
                name: name.clone(),
                expires: now,
                queue: Vec::new(),
                runs: Vec::new(),
            };
            let mut thread = stored.filter(|thread| thread.expires > now).cloned().unwrap_or_else(fresh);
            thread.expires = now + DAY * self.run.storage.days;
            change(&mut thread).then_some(thread)
        };
        Ok(self.engine.upsert(&key(&self.run.project, &name), apply).await?.map(|thread| thread.value))
    }

    /// The messages of the thread's earlier runs. `None` while another of its runs is under way, as
    /// one with another concurrency key may be.
    pub async fn take_thread(&self) -> Result<Option<Vec<Message>>> {
        let (id, own, mut ended) = (self.run.id(), (self.run.envelope.received_at, self.run.id()), None);
        loop {
            let join = |thread: &mut Thread| {
                let before = thread.queue.clone();
                thread.queue.retain(|(_, run)| Some(*run) != ended);
                if !thread.queue.contains(&own) {
                    let earlier =
                        thread.queue.iter().skip(1).take_while(|(received, _)| *received <= own.0).count();
                    thread.queue.insert((earlier + 1).min(thread.queue.len()), own);
                }
                thread.queue != before
            };
            let Some(thread) = self.change_thread(join).await? else { return Ok(Some(Vec::new())) };
            let Some((_, first)) = thread.queue.first().copied().filter(|first| *first != own) else {
                let earlier = thread.runs.into_iter().filter(|(run, _)| *run != id);
                return Ok(Some(earlier.flat_map(|(_, messages)| messages).collect()));
            };
            if self
                .engine
                .find_run(&self.run.reference().with_id(first))
                .await?
                .is_some_and(|run| !run.status.has_ended())
            {
                return Ok(None);
            }
            ended = Some(first);
        }
    }

    /// Adds this run's messages to its thread, and drops the oldest runs that no longer fit.
    pub async fn add_to_thread(&self, messages: Vec<Message>) -> Result<()> {
        let (id, messages) = (self.run.id(), fitted(messages));
        let add = |thread: &mut Thread| {
            thread.runs.retain(|(run, _)| *run != id);
            thread.runs.push((id, messages.clone()));
            let mut size = 0;
            let kept = thread.runs.iter().rev().take_while(|run| {
                size += Json::of(run).size();
                size <= HISTORY_BYTES
            });
            let dropped = thread.runs.len() - kept.count().max(1);
            thread.runs.drain(..dropped);
            true
        };
        self.change_thread(add).await.map(drop)
    }
}
