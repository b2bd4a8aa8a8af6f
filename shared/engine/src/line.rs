//! The line of runs for one concurrency key.
//!
//! One small record orders every join and release. The middle of a long line is moved out in chunks,
//! so each step costs the same however many wait. An id may stand in a line twice, or after its run
//! has ended; it is passed over when it reaches the front.

use std::collections::{BTreeMap, VecDeque};

use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use serde::{Deserialize, Serialize};

use crate::live_rules::{Webhook, is_of_a_webhook, with_waiting_runs};
use crate::ports::{Expect, Index, Key};
use crate::records::{Contention, Put, Record, Saved, unchanged};
use crate::run::{Run, Standing, is_default};
use crate::subject::RunRef;
use crate::{Engine, Result, digest};

/// Keeps the record within one write unit.
const CHUNK: usize = 12;

/// The limit of a line whose webhook no longer has one. It is above any that can be set, and those whom it
/// admits leave the line.
const LIFTED: u32 = 1100;

/// A run and its round, so that nothing done late for an earlier round touches its present place.
type Ticket = (RunId, u32);

fn ticket(run: &Run) -> Ticket {
    (run.id(), run.place.as_ref().map_or(0, |place| place.round))
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
struct Line {
    /// Tells the chunks of this line from those of an earlier line for the key.
    epoch: u32,
    limit: u32,
    holders: Vec<Ticket>,
    #[serde(skip_serializing_if = "is_default")]
    front: VecDeque<Ticket>,
    /// The chunks `first..next` stand between the front and the back.
    first: u64,
    /// The number that the back takes when it leaves. A full back never changes, so racing writers
    /// of a chunk write the same ids.
    next: u64,
    #[serde(skip_serializing_if = "is_default")]
    back: Vec<Ticket>,
    /// Absent in a line that no run has moved since format 1.
    rules: Option<Rules>,
}

/// Where a line's limit comes from. Triggers that share a key may differ, and the strictest holds.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Rules {
    project: Name,
    /// Of the line's record.
    partition: String,
    target: String,
    /// The line is for a concurrency key, which lets one run in unless a limit says otherwise.
    keyed: bool,
    /// By the trigger of each webhook that has joined: the limit to keep if that webhook is gone.
    webhooks: BTreeMap<String, u32>,
    /// The limit for runs that no webhook's rule applies to.
    fixed: Option<u32>,
}

impl Rules {
    fn add(&mut self, run: &Run) {
        let Some(place) = &run.place else { return };
        let is_thread = place.line.as_ref().is_some_and(|line| !line.starts_with(&run.envelope.trigger));
        if is_of_a_webhook(run) && !is_thread {
            self.webhooks.insert(run.envelope.trigger.clone(), place.limit);
        } else {
            self.fixed = Some(self.fixed.map_or(place.limit, |fixed| fixed.min(place.limit)));
        }
    }

    /// For a line that has none yet, and the `limit` that format 1 may have given it.
    fn of(run: &Run, limit: u32) -> Self {
        let own = run.place.as_ref().map_or(1, |place| place.limit);
        // Only a line for a key can be shared with a trigger that is stricter.
        let keyed = run.envelope.concurrency_key.is_some();
        let mut rules = Self {
            project: run.project.clone(),
            partition: line_key(run).partition,
            target: run.envelope.target.clone(),
            keyed,
            webhooks: BTreeMap::new(),
            fixed: Some(limit).filter(|limit| keyed && (1..own).contains(limit)),
        };
        rules.add(run);
        rules
    }
}

impl Record for Line {
    fn index(&self) -> Index {
        // Runs that have just been admitted may not have been woken yet.
        let may_have_waiters = self.has_waiters() || self.holders.len() > 1 || self.limit == LIFTED;
        let rules = self.rules.as_ref().filter(|rules| may_have_waiters && !rules.webhooks.is_empty());
        let listing =
            rules.map(|rules| with_waiting_runs(&rules.project, &Key::new(&rules.partition, "line")));
        Index { listing, ..Index::default() }
    }
}

/// What a run, or nobody, does to a line.
#[derive(Clone, Copy, Default)]
struct Move<'a> {
    by: Option<&'a Run>,
    joins: bool,
    leaving: &'a [Ticket],
}

/// The line for those of a webhook's runs that have no concurrency key.
pub(crate) fn of_webhook(trigger: &str, name: &str) -> String {
    format!("{trigger}/{name}")
}

#[derive(Clone, Serialize, Deserialize)]
struct Chunk(VecDeque<Ticket>);

impl Record for Chunk {}

impl Line {
    fn chunk_key(&self, line: &Key, number: u64) -> Key {
        Key::new(&line.partition, format!("chunk/{}/{number}", self.epoch))
    }

    fn has_waiters(&self) -> bool {
        !self.front.is_empty() || !self.back.is_empty() || self.first < self.next
    }

    fn has_in_sight(&self, id: Ticket) -> bool {
        self.holders.iter().chain(&self.front).chain(&self.back).any(|other| *other == id)
    }

    /// Lets runs in while there is room. Stops at a chunk that has to be read first, and gives its number.
    fn admit(&mut self) -> Option<u64> {
        while self.holders.len() < self.limit as usize {
            match self.front.pop_front() {
                Some(id) if self.holders.contains(&id) => {}
                Some(id) => self.holders.push(id),
                None if self.first < self.next => return Some(self.first),
                None if self.back.is_empty() => break,
                None => {
                    self.front = std::mem::take(&mut self.back).into();
                    self.next += 1;
                    self.first = self.next;
                }
            }
        }
        None
    }
}

/// The runs that hold a key after a change to its line.
struct Holders {
    all: Vec<Ticket>,
    /// Those whom the one who made the change has to wake.
    admitted: Vec<Ticket>,
    is_lifted: bool,
}

fn line_key(run: &Run) -> Key {
    let key = match run.place.as_ref().and_then(|place| place.line.as_deref()) {
        Some(line) => digest(&[line]),
        None => digest(&[&run.envelope.target, run.envelope.concurrency_key.as_deref().unwrap_or_default()]),
    };
    Key::new(format!("line/{}/{key:032x}", run.project), "line")
}

impl Engine {
    /// Puts the run in line. If it holds the key at once, that is noted in `run` but not written: the
    /// write that starts the run says so too.
    pub(crate) async fn join_line(&self, run: &mut Saved<Run>) -> Result<()> {
        let id = ticket(run);
        let key = line_key(run);
        let mut holders = self.move_line(&key, Move { by: Some(run), joins: true, leaving: &[] }).await?;
        let holds = holders.all.contains(&id);
        holders.admitted.retain(|other| *other != id);
        self.wake_holders(&run.project, &key, holders).await?;
        if holds {
            run.value.stand(&[Standing::Joining], Standing::Holding);
        } else {
            self.change(run, |run, _| {
                ticket(run) == id && run.stand(&[Standing::Joining], Standing::Waiting)
            })
            .await?;
        }
        Ok(())
    }

    /// Gives up the key, if the run holds it, and wakes whoever is next.
    pub(crate) async fn leave_line(&self, run: &Run) -> Result<()> {
        let key = line_key(run);
        let holders =
            self.move_line(&key, Move { by: Some(run), joins: false, leaving: &[ticket(run)] }).await?;
        self.wake_holders(&run.project, &key, holders).await
    }

    /// Makes sure that those ahead of a waiting run are under way.
    pub(crate) async fn check_line(&self, run: &Run) -> Result<()> {
        self.check_line_at(&run.project, &line_key(run)).await
    }

    /// Lets in as many as the live limit allows, and makes sure that all who hold the key are under way.
    pub(crate) async fn check_line_at(&self, project: &Name, key: &Key) -> Result<()> {
        let holders = self.move_line(key, Move::default()).await?;
        self.wake_holders(project, key, Holders { admitted: holders.all.clone(), ..holders }).await
    }

    async fn wake_holders(&self, project: &Name, key: &Key, mut holders: Holders) -> Result<()> {
        loop {
            let mut done = Vec::new();
            for held in holders.admitted {
                if !self
                    .wake_holder(&RunRef { project: project.clone(), id: held.0 }, held, holders.is_lifted)
                    .await?
                {
                    done.push(held);
                }
            }
            if done.is_empty() {
                return Ok(());
            }
            holders = self.move_line(key, Move { leaving: &done, ..Move::default() }).await?;
        }
    }

    /// Tells a run that it holds its key, or needs none any more, and answers whether it has a use for it.
    async fn wake_holder(&self, name: &RunRef, held: Ticket, is_lifted: bool) -> Result<bool> {
        let Some(mut run) = self.get::<Run>(&name.key()).await? else { return Ok(false) };
        let admit = |run: &mut Run, _| {
            let admitted =
                ticket(run) == held && run.stand(&[Standing::Joining, Standing::Waiting], Standing::Holding);
            run.place.take_if(|_| is_lifted);
            admitted
        };
        if self.change(&mut run, admit).await? {
            self.remind(&run).await;
        }
        let wants_it = ticket(&run) == held && run.standing() == Some(Standing::Holding);
        Ok(wants_it && (!run.status.has_ended() || self.is_at_work(&run)))
    }

    async fn live_limit(&self, rules: &Rules) -> Result<u32> {
        let mut limit = rules.fixed.unwrap_or(LIFTED);
        for (trigger, last_known) in &rules.webhooks {
            let webhook = Webhook {
                project: rules.project.clone(),
                trigger: trigger.clone(),
                target: rules.target.clone(),
            };
            let live =
                self.read_webhook(&webhook, |_, endpoint| endpoint.event.flow.concurrency_limit).await?;
            let unset = if rules.keyed { 1 } else { LIFTED };
            limit = limit.min(live.map_or(*last_known, |live| live.unwrap_or(unset)));
        }
        Ok(limit)
    }

    async fn move_line(&self, key: &Key, change: Move<'_>) -> Result<Holders> {
        let (mut saved, mut contention) = (self.get::<Line>(key).await?, Contention::default());
        loop {
            let before = saved
                .as_deref()
                .cloned()
                .unwrap_or_else(|| Line { epoch: self.random() as u32, ..Line::default() });
            let Some((line, read)) = self.next_line(key, before.clone(), change).await? else {
                // The chunk is gone, so another writer has moved the line on.
                let found = self.get(key).await?;
                saved = contention.next(self, key, found).await?;
                continue;
            };
            let (all, is_first_to_wait) = (line.holders.clone(), line.has_waiters() && !before.has_waiters());
            let is_lifted = line.limit == LIFTED;
            // The live limit may have changed since an earlier try of this move, so it does not count as a change.
            let is_repeat = line.holders == before.holders && !change.joins;
            if line == before || saved.is_none() && all.is_empty() {
                // If this repeats a change that was cut short, those whom it admitted may not have been woken.
                return Ok(Holders { admitted: all.clone(), all, is_lifted });
            }
            let found = match &saved {
                Some(last) if all.is_empty() => match self.delete_unchanged(last).await? {
                    true => None,
                    false => Some(self.get(key).await?),
                },
                _ => match self.put(key.clone(), line, unchanged(saved.as_ref())).await? {
                    Put::Done(_) => None,
                    Put::Conflict(found) => Some(found),
                },
            };
            if let Some(found) = found {
                saved = contention.next(self, key, found).await?;
                continue;
            }
            for chunk in read {
                // Nothing refers to it any more; at worst it is left behind.
                self.delete(&chunk).await.ok();
            }
            // A run can be put in line by a slow process after it has ended, and then hold the key with nobody
            // to release it. The first that has to wait finds out.
            let admitted = all
                .iter()
                .filter(|id| is_first_to_wait || is_repeat || !before.holders.contains(id))
                .copied()
                .collect();
            return Ok(Holders { all, admitted, is_lifted });
        }
    }

    /// The line after the change, and the chunks that it has taken in. `None` if one of them is gone.
    async fn next_line(
        &self,
        key: &Key,
        mut line: Line,
        Move { by, joins, leaving }: Move<'_>,
    ) -> Result<Option<(Line, Vec<Key>)>> {
        line.holders.retain(|id| !leaving.contains(id));
        if line.rules.is_none() {
            line.rules = by.map(|run| Rules::of(run, line.limit));
        }
        if let Some(run) = by.filter(|run| joins && !line.has_in_sight(ticket(run))) {
            if line.back.len() == CHUNK {
                let chunk = Chunk(std::mem::take(&mut line.back).into());
                self.put(line.chunk_key(key, line.next), chunk, Expect::Anything).await?;
                line.next += 1;
            }
            line.rules.iter_mut().for_each(|rules| rules.add(run));
            line.back.push(ticket(run));
        }
        if let Some(rules) = line.rules.as_ref().filter(|_| line.has_waiters()) {
            line.limit = self.live_limit(rules).await?;
        }
        let mut read = Vec::new();
        while let Some(number) = line.admit() {
            let Some(chunk) = self.get::<Chunk>(&line.chunk_key(key, number)).await? else { return Ok(None) };
            line.front = chunk.value.0;
            line.first += 1;
            read.push(chunk.key);
        }
        Ok(Some((line, read)))
    }
}
