//! A run's record. It is rewritten at every transition, so it stays small: the payload, the action
//! and whatever else grows are stored apart.

use oncue_model::Time;
use oncue_model::definitions::action::ActionType;
use oncue_model::values::conversation::Usage;
use oncue_model::values::envelope::{Envelope, Invoker, RunId};
use oncue_model::values::name::Name;
use oncue_model::values::outcome::{Outcome, SkipReason, Status};
use oncue_model::values::permission::Lineage;
use serde::{Deserialize, Serialize};

use crate::files::File;
use crate::flow::Flow;
use crate::log::Log;
use crate::ports::Index;
use crate::records::{Record, Saved};
use crate::stored::Stored;
use crate::subject::{RunRef, Subject};
use crate::{Engine, Error, Result};

pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub project: Name,
    pub revision: String,
    pub envelope: Envelope,
    pub kind: ActionType,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_as: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: Vec<File>,

    /// An agent's `processName` and `title`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: (Option<String>, Option<String>),

    pub status: Status,
    #[serde(default, skip_serializing_if = "is_default")]
    pub usage: Usage,
    /// Counts the first start, each retry and each resumption after a crash.
    #[serde(default, skip_serializing_if = "is_default")]
    pub attempt: u32,
    #[serde(default, skip_serializing_if = "is_default")]
    pub started_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub end: Option<End>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub log: Log,
    /// The executor's last checkpoint.
    #[serde(default, skip_serializing_if = "is_default")]
    pub progress: Option<Stored>,

    #[serde(default, skip_serializing_if = "is_default")]
    pub flow: Flow,
    #[serde(default, skip_serializing_if = "is_default")]
    pub place: Option<Place>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub lease: Option<Lease>,
    /// The run does not go on before this, unless it is nudged.
    #[serde(default, skip_serializing_if = "is_default")]
    pub resume_at: Option<Time>,
    /// Something that it waits for has happened while it was running.
    #[serde(default, skip_serializing_if = "is_default")]
    pub nudged: bool,
    /// It waits out the pause before a retry, which no nudge cuts short.
    #[serde(default, skip_serializing_if = "is_default")]
    pub backing_off: bool,
    /// Its parent has no more use for it. It finishes and records the task in hand, and is then cancelled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub winding_down: bool,
    /// Hooks or the event bus may want to hear of its end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub watched: bool,
    /// When the sweep looks at the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub due: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub tally: Tally,
    /// `onCrash: fail`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_most_once: bool,
    /// The run has ended, but what follows from that (passing on its key, for one) may not be done.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unsettled: bool,
    pub storage: Storage,
}

/// Where a run came from, beyond its envelope.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Origin {
    #[serde(skip_serializing_if = "is_default")]
    pub parent: Option<RunId>,
    /// The parent waits for it.
    #[serde(skip_serializing_if = "is_default")]
    pub awaited: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub depth: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub lineage: Lineage,
    #[serde(skip_serializing_if = "is_default")]
    pub replay_of: Option<RunId>,
    /// A run whose work, as far as it succeeded, this one does not do again.
    #[serde(skip_serializing_if = "is_default")]
    pub resumes: Option<RunId>,
    #[serde(skip_serializing_if = "is_default")]
    pub scheduled_at: Option<Time>,
    /// The resume goes ahead even where that may repeat an effect, or build on one that was undone.
    #[serde(skip_serializing_if = "is_default")]
    pub forced: bool,
    /// A workflow above it has done something outside, which a `catch` route of this one could undo.
    #[serde(skip_serializing_if = "is_default")]
    pub parent_has_acted: bool,
    /// Whose idempotency keys and threads the run uses, if not its invoker's: a replay uses the original's.
    #[serde(skip_serializing_if = "is_default")]
    pub key_owner: Option<KeyOwner>,
    /// The lane that it shares with other runs, if not that of its own trigger.
    #[serde(skip_serializing_if = "is_default")]
    pub lane: Option<u32>,
    /// No hook hears of its end.
    #[serde(skip_serializing_if = "is_default")]
    pub silent: bool,
}

/// The caller within whose runs an idempotency key or a thread counts. Both are empty for runs without one.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct KeyOwner {
    pub kind: String,
    pub id: String,
}

impl Origin {
    pub fn key_owner(&self, invoker: Option<&Invoker>) -> KeyOwner {
        let of_invoker =
            || invoker.map(|invoker| KeyOwner { kind: invoker.kind.to_string(), id: invoker.id.clone() });
        self.key_owner.clone().or_else(of_invoker).unwrap_or_default()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct End {
    pub at: Time,
    /// A skipped run has none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub outcome: Option<Outcome>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<SkipReason>,
    /// With the secrets of the time masked.
    pub output: Stored,
    /// The output as it was, for a parent to go on from, if masking changed it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unmasked: Option<Stored>,
    /// A crash cut the run, or a task or child of it, short under `onCrash: fail`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub interrupted: bool,
}

impl End {
    pub fn new(outcome: Outcome, output: Stored, at: Time) -> Self {
        Self { at, outcome: Some(outcome), reason: None, output, unmasked: None, interrupted: false }
    }

    /// What a parent gets.
    pub fn result(&self) -> &Stored {
        self.unmasked.as_ref().unwrap_or(&self.output)
    }
}

/// A run's place in the line for its concurrency key.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Names the line, if the envelope's concurrency key does not.
    #[serde(default, skip_serializing_if = "is_default")]
    pub line: Option<String>,
    pub limit: u32,
    pub standing: Standing,
    /// How often the run has given the key up and come back for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Standing {
    /// Only the line knows whether the run is in it.
    Joining,
    Waiting,
    Holding,
    /// The run gives the key up while it waits, and the line may not know yet.
    Leaving,
    Away,
}

/// A worker's right to write to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub token: u64,
    pub until: Time,
    /// How many of the worker's writes have landed, so that it repeats none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writes: u32,
    /// The worker's process had been up for a while, so it was not in a crash loop of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steady_host: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tally {
    /// Leases ever given.
    #[serde(skip_serializing_if = "is_default")]
    pub leases: u32,
    /// Interruptions since the last progress.
    #[serde(skip_serializing_if = "is_default")]
    pub interruptions: u32,
    /// Those of them that the run itself may have caused.
    #[serde(skip_serializing_if = "is_default")]
    pub crashes: u32,
    /// Failures that were retried.
    #[serde(skip_serializing_if = "is_default")]
    pub retries: u32,
    /// Messages that the sweep has sent since the run last started.
    #[serde(skip_serializing_if = "is_default")]
    pub reminders: u32,
}

impl Tally {
    pub(crate) fn note_progress(&mut self) {
        self.interruptions = 0;
        self.crashes = 0;
    }
}

/// Where the run's parts are, and how long they stay.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Storage {
    pub days: u32,
    /// The idempotency claim that holds the body.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<String>,
    /// The body has been copied to where it does not expire.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
    /// There may be parts that do not expire by themselves, so the sweep deletes the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub spread: bool,
}

impl Run {
    pub fn id(&self) -> RunId {
        self.envelope.id
    }

    /// The id of whatever the run `of` makes at `step`. It is the same after a crash, and new after a retry.
    pub fn derived_id(of: RunId, retries: u32, step: &str) -> RunId {
        RunId::from_bits(crate::digest(&[&of.to_string(), &retries.to_string(), step]))
    }

    pub fn reference(&self) -> RunRef {
        RunRef { project: self.project.clone(), id: self.id() }
    }

    pub fn subject(&self) -> Subject {
        Subject::Run(self.reference())
    }

    /// Whether `invoker` may `read`, `cancel` or `replay` it. A caller may read and cancel its own.
    pub fn is_open_to(&self, invoker: &Invoker, verb: &str) -> bool {
        invoker.may(&["run", verb])
            || verb != "replay" && self.envelope.invoker.as_ref().is_some_and(|owner| owner.is(invoker))
    }

    /// Whether it ended because a crash cut its work short under `onCrash: fail`.
    pub fn was_interrupted(&self) -> bool {
        // Format 1 has only the count of crashes to tell by.
        self.end.as_ref().is_some_and(|end| end.interrupted || self.at_most_once && self.tally.crashes > 0)
    }

    pub fn standing(&self) -> Option<Standing> {
        self.place.as_ref().map(|place| place.standing)
    }
}

impl Record for Run {
    fn index(&self) -> Index {
        let expires = self.expiry().filter(|_| self.due.is_none());
        Index { due: self.due, expires, listing: Some(crate::listing::entry(self)) }
    }
}

impl Engine {
    /// A run that is past its retention is not found, even while the store still has it.
    pub async fn find_run(&self, run: &RunRef) -> Result<Option<Saved<Run>>> {
        Ok(self.get::<Run>(&run.key()).await?.filter(|run| !run.has_expired(self.now())))
    }

    pub async fn run(&self, run: &RunRef) -> Result<Saved<Run>> {
        self.find_run(run).await?.ok_or_else(|| Error::NotFound(format!("there is no run {}", run.id)))
    }

    /// Applies a transition, as [`Self::update`] does, and keeps the run's due time true.
    pub async fn change(
        &self,
        run: &mut Saved<Run>,
        mut transition: impl FnMut(&mut Run, Time) -> bool,
    ) -> Result<bool> {
        let mut ends = false;
        let changed = self
            .update(run, |run, now| {
                let was_going = !run.status.has_ended();
                let changed = transition(run, now);
                ends = was_going && run.status.has_ended();
                run.plan(now);
                changed
            })
            .await?;
        if changed {
            self.watchers.notify(run.id());
        }
        if changed && ends {
            self.metrics.count_end(run);
            run.lease.iter().for_each(|lease| self.presences.cancel(lease.token));
        }
        Ok(changed)
    }
}
