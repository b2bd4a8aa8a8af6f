//! A run's record. It is rewritten at every transition, so it stays small: the payload, the action
//! and whatever else grows are stored apart.

use oncue_model::Time;
use oncue_model::definitions::action::ActionType;
use oncue_model::definitions::flow::{Debounce, Rate};
use oncue_model::values::conversation::Usage;
use oncue_model::values::envelope::{Envelope, Invoker, RunId};
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;
use oncue_model::values::permission::Permission;
use oncue_model::values::revision::RevisionId;
use serde::{Deserialize, Serialize};

use super::retention::Retention;
use super::{
    End, File, KeyOwner, Level, Log, LogEvent, Metered, Origin, Phase, RunRef, Stored, format_1, listing,
};
use crate::ports::{Index, Key, Lane};
use crate::storage::{Record, is_default};
use crate::{digest, hex_digest};

/// The public fields are fixed when the run is accepted. The others change only through [`Run::apply`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Run {
    pub project: Name,
    pub revision: RevisionId,
    pub envelope: Envelope,
    pub kind: ActionType,
    #[serde(default, skip_serializing_if = "is_default")]
    pub run_as: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub origin: Origin,
    #[serde(default, skip_serializing_if = "is_default")]
    pub labels: Labels,
    /// `onCrash: fail`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub at_most_once: bool,

    pub(super) phase: Phase,
    /// When the sweep looks at the run. It follows from the phase.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) due: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) slot: Option<QueueSlot>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) throttle: Option<Metered<Rate>>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) started_at: Option<Time>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) counts: Counts,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) checkpoint: Option<Stored>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) log: Log,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) files: Vec<File>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) usage: Usage,
    pub(super) retention: Retention,

    /// It has waited out a debounce, so its age says nothing of a backlog.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) debounced: bool,
    /// Its last worker died, and no other has started it since.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) crashed: bool,
    /// Its parent has no more use for it. It finishes and records the task in flight, and is then cancelled.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) winding_down: bool,
    /// Hooks or the event bus may want to hear of its end.
    #[serde(default, skip_serializing_if = "is_default")]
    pub(super) watched: bool,
}

/// What an agent's action calls its run.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Labels {
    pub process_name: Option<String>,
    pub title: Option<String>,
}

/// The key queue that a run must get through before it runs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct QueueSlot {
    #[serde(default, skip_serializing_if = "is_default")]
    pub queue: QueueName,
    /// How many runs the queue let in at a time when this one was accepted.
    pub limit: u32,
    /// How often the run has given the key up and come back for it.
    #[serde(default, skip_serializing_if = "is_default")]
    pub round: u32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum QueueName {
    /// The envelope's target and concurrency key name it.
    #[default]
    ConcurrencyKey,
    /// For an agent's run without a concurrency key. This is its [`Run::thread_name`].
    Thread(String),
    /// For a run without a concurrency key, whose webhook has a `concurrencyLimit`.
    Webhook(String),
}

/// The flow rules that a new run has to pass, in this order.
#[derive(Clone, Debug, Default)]
pub struct FlowRules {
    pub debounce: Option<Metered<Debounce>>,
    pub rate_limit: Option<Metered<Rate>>,
    pub throttle: Option<Metered<Rate>>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Counts {
    /// The first start, each retry and each start after a crash.
    #[serde(skip_serializing_if = "is_default")]
    pub attempts: u32,
    /// Leases ever given.
    #[serde(skip_serializing_if = "is_default")]
    pub leases: u32,
    /// Interruptions since the last checkpoint.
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
    /// Slots that its throttle has given it.
    #[serde(skip_serializing_if = "is_default")]
    pub throttle_slots: u32,
}

/// What a run is accepted with.
pub(crate) struct NewRun {
    pub project: Name,
    pub revision: RevisionId,
    pub envelope: Envelope,
    pub kind: ActionType,
    pub run_as: Option<String>,
    pub origin: Origin,
    pub labels: Labels,
    pub at_most_once: bool,
    pub flow: FlowRules,
    pub slot: Option<QueueSlot>,
    pub watched: bool,
    pub retention_days: u32,
    /// Names the idempotency claim.
    pub claim: Option<String>,
    pub warnings: Vec<String>,
    /// For a run that is only recorded, and never executed.
    pub end: Option<End>,
}

impl Run {
    pub(crate) fn new(new: NewRun) -> Self {
        let now = new.envelope.received_at;
        let has_parts = new.kind != ActionType::Script;
        let mut run = Self {
            project: new.project,
            revision: new.revision,
            envelope: new.envelope,
            kind: new.kind,
            run_as: new.run_as,
            origin: new.origin,
            labels: new.labels,
            at_most_once: new.at_most_once,
            phase: Phase::Ready,
            due: None,
            slot: new.slot,
            throttle: new.flow.throttle,
            started_at: None,
            counts: Counts::default(),
            checkpoint: None,
            log: Log::default(),
            files: Vec::new(),
            usage: Usage::default(),
            retention: Retention { days: new.retention_days, claim: new.claim, pinned: false, has_parts },
            debounced: false,
            crashed: false,
            winding_down: false,
            watched: new.watched,
        };
        for warning in &new.warnings {
            run.log.push(LogEvent::line(now, Level::Warn, warning));
        }
        run.phase = match (new.end, new.flow.debounce) {
            (Some(end), _) => run.phase_at_end(end, None),
            (None, Some(debounce)) => Phase::JoiningBurst { debounce, rate_limit: new.flow.rate_limit },
            (None, None) => run.phase_after_debounce(new.flow.rate_limit),
        };
        run
    }

    /// For a run that has yet to be stored, and whose attachments or payload are blobs.
    pub(crate) fn with_uploads(mut self, attachments: Vec<File>) -> Self {
        self.files = attachments;
        self.retention.has_parts = true;
        self
    }

    pub fn id(&self) -> RunId {
        self.envelope.id
    }

    /// The id of whatever the run `of` makes at `step`. It is the same after a crash, and new after a retry.
    pub fn derived_id(of: RunId, retries: u32, step: &str) -> RunId {
        RunId::from_bits(digest(&[&of.to_string(), &retries.to_string(), step]))
    }

    pub fn reference(&self) -> RunRef {
        RunRef { project: self.project.clone(), id: self.id() }
    }

    pub fn phase(&self) -> &Phase {
        &self.phase
    }

    /// The phase as users see it.
    pub fn status(&self) -> Status {
        match (&self.phase, self.end()) {
            (_, Some(end)) => end.status(),
            (Phase::Running { .. }, _) => Status::Running,
            _ if self.started_at.is_none() => Status::Queued,
            _ if self.crashed => Status::Interrupted,
            _ => Status::Waiting,
        }
    }

    pub fn end(&self) -> Option<&End> {
        self.phase.end()
    }

    pub fn has_ended(&self) -> bool {
        self.end().is_some()
    }

    /// Whether it has ended, and all that follows from that is done.
    pub fn is_finalized(&self) -> bool {
        matches!(self.phase, Phase::Ended(_))
    }

    /// When the sweep looks at it.
    pub fn due(&self) -> Option<Time> {
        self.due
    }

    pub fn started_at(&self) -> Option<Time> {
        self.started_at
    }

    /// Counts the first start, each retry and each start after a crash.
    pub fn attempt(&self) -> u32 {
        self.counts.attempts
    }

    /// How many of its failures were retried.
    pub fn retries(&self) -> u32 {
        self.counts.retries
    }

    /// How many leases it has been given, the current one included.
    pub(crate) fn leases(&self) -> u32 {
        self.counts.leases
    }

    pub(crate) fn throttle_slots(&self) -> u32 {
        self.counts.throttle_slots
    }

    pub fn throttle(&self) -> Option<&Metered<Rate>> {
        self.throttle.as_ref()
    }

    pub fn slot(&self) -> Option<&QueueSlot> {
        self.slot.as_ref()
    }

    /// What its executor last recorded. The engine stores it, and the executor knows what it holds.
    pub fn checkpoint(&self) -> Option<&Stored> {
        self.checkpoint.as_ref()
    }

    pub fn log(&self) -> &Log {
        &self.log
    }

    /// Its attachments, and then the files that it wrote.
    pub fn files(&self) -> &[File] {
        &self.files
    }

    pub fn usage(&self) -> Usage {
        self.usage
    }

    pub(crate) fn is_winding_down(&self) -> bool {
        self.winding_down
    }

    pub(crate) fn is_watched(&self) -> bool {
        self.watched
    }

    pub(crate) fn is_leased(&self, now: Time) -> bool {
        self.phase.lease().is_some_and(|lease| lease.until > now)
    }

    /// Whether it has a slot, and its key queue has let it in.
    pub fn holds_key(&self) -> bool {
        let is_outside = matches!(
            self.phase,
            Phase::JoiningKeyQueue
                | Phase::InKeyQueue
                | Phase::ReleasingKey { .. }
                | Phase::SleepingWithoutKey { .. }
                | Phase::Finalizing { lease: None, .. }
                | Phase::Ended(_)
        );
        self.slot.is_some() && !is_outside && !self.is_metering()
    }

    /// Whether it has yet to pass a debounce or a rate limit.
    fn is_metering(&self) -> bool {
        matches!(
            self.phase,
            Phase::JoiningBurst { .. } | Phase::Debouncing { .. } | Phase::CheckingRateLimit(_)
        )
    }

    /// Whether it is queued, other than by a flow rule that holds it back on purpose.
    pub(crate) fn is_backlog(&self) -> bool {
        self.status() == Status::Queued && !self.is_metering() && !self.debounced && self.throttle.is_none()
    }

    /// Whether it ended because a crash cut its work short under `onCrash: fail`.
    pub fn was_interrupted(&self) -> bool {
        // Format 1 has only the count of crashes to tell by.
        self.end().is_some_and(|end| end.interrupted || self.at_most_once && self.counts.crashes > 0)
    }

    /// Whether `invoker` has `permission` for this run. Whoever started a run may read and cancel it.
    pub fn is_open_to(&self, invoker: &Invoker, permission: &Permission) -> bool {
        let is_own = self.envelope.invoker.as_ref().is_some_and(|owner| owner.is(invoker));
        invoker.may(permission)
            || is_own && matches!(permission, Permission::ReadRuns | Permission::CancelRuns)
    }

    pub fn lane(&self) -> Lane {
        let Envelope { trigger, target, .. } = &self.envelope;
        let own = || digest(&[&trigger.to_string(), &target.to_string()]) as u32;
        Lane { project: digest(&[&self.project]) as u32, trigger: self.origin.lane.unwrap_or_else(own) }
    }

    /// Names the thread of an agent's run. Each recipe and each invoker has threads of its own.
    pub fn thread_name(&self) -> Option<String> {
        Self::thread_name_of(self.kind, &self.envelope, &self.origin)
    }

    pub(crate) fn thread_name_of(kind: ActionType, envelope: &Envelope, origin: &Origin) -> Option<String> {
        let thread = envelope.thread.as_deref().filter(|_| kind == ActionType::Recipe)?;
        let KeyOwner { kind, id } = origin.key_owner(envelope.invoker.as_ref());
        Some(hex_digest(&[&envelope.target.to_string(), &kind, &id, thread]))
    }
}

impl Record for Run {
    fn index(&self, _: &Key) -> Index {
        let expires = self.expiry().filter(|_| self.due.is_none());
        Index { due: self.due, expires, listing: Some(listing::entry(self)) }
    }

    fn from_format_1(text: &str, _: &Key) -> serde_json::Result<Self> {
        serde_json::from_str::<format_1::Run>(text).map(Self::from)
    }
}
