//! The phases of a run, and what follows from each: what has to be done next, and when the sweep looks at it.
//!
//! docs/architecture.md has a diagram.

use std::time::Duration;

use oncue_model::definitions::flow::{Debounce, Rate};
use oncue_model::values::outcome::{Outcome, SkipReason, Status, Verdict};
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use super::{Run, Stored};
use crate::storage::is_default;
use crate::timing::{GRACE, due_for_timer};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Phase {
    /// It has yet to join the burst of deliveries that its `debounce` groups.
    JoiningBurst {
        debounce: Metered<Debounce>,
        /// Comes next.
        rate_limit: Option<Metered<Rate>>,
    },
    /// It is the newest of its burst, and goes on at `until` unless a newer one comes.
    Debouncing {
        meter: String,
        until: Time,
        rate_limit: Option<Metered<Rate>>,
    },
    /// It has yet to be counted against its `rateLimit`.
    CheckingRateLimit(Metered<Rate>),
    /// Only its key queue knows whether the run is in it.
    JoiningKeyQueue,
    /// Other runs hold its key. Whoever passes the key on tells it.
    InKeyQueue,
    /// Its `throttle` has it listed, and gives it a slot. At `until` it asks again, before the entry expires.
    Throttled {
        until: Time,
    },
    /// Its trigger has had its share of the workers.
    Deferred {
        until: Time,
    },
    /// It needs only a worker.
    Ready,
    Running {
        lease: Lease,
        /// Something that it waits for has happened meanwhile, so it must look again before it sleeps.
        #[serde(default, skip_serializing_if = "is_default")]
        woken: bool,
    },
    /// It goes on at `until`, or when it is woken. If it has a key, it keeps it.
    Sleeping {
        until: Time,
    },
    /// It gives its key up while it sleeps, and its key queue may not know yet.
    ReleasingKey {
        until: Time,
    },
    /// It joins its key queue again at `until`, or when it is woken.
    SleepingWithoutKey {
        until: Time,
    },
    /// The pause after a failure or a crash, which nothing cuts short.
    BackingOff {
        until: Time,
    },
    /// It has ended, but what follows from that, such as passing its key on, may not be done.
    Finalizing {
        end: End,
        /// A cancelled run keeps its lease until the worker has stopped, so that its key is not passed on
        /// early.
        #[serde(default, skip_serializing_if = "is_default")]
        lease: Option<Lease>,
    },
    Ended(End),
}

/// A flow rule, and the name of the record that counts for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Metered<Rule> {
    pub meter: String,
    pub rule: Rule,
}

/// A worker's right to write to a run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub token: u64,
    pub until: Time,
    /// The number of the worker's last write that has landed, so that it repeats none.
    #[serde(default, skip_serializing_if = "is_default")]
    pub writes: u32,
    /// The worker's process had been up for a while, so it was not in a crash loop of its own.
    #[serde(default, skip_serializing_if = "is_default")]
    pub steady_host: bool,
}

/// How a run has ended.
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
    pub(crate) fn new(outcome: Outcome, output: Stored, at: Time) -> Self {
        Self { at, outcome: Some(outcome), reason: None, output, unmasked: None, interrupted: false }
    }

    pub(crate) fn without_output(outcome: Outcome, at: Time) -> Self {
        Self::new(outcome, Stored::Inline(Json::empty_object()), at)
    }

    /// For a failure that oncue itself has put into words, which are short and hold no secret.
    pub(super) fn failed(verdict: Verdict, at: Time) -> Self {
        Self {
            interrupted: verdict.interrupted,
            ..Self::new(verdict.outcome, Stored::Inline(verdict.output), at)
        }
    }

    pub(crate) fn skipped(reason: SkipReason, why: &str, at: Time) -> Self {
        let output =
            Stored::Inline(Json::object([("reason", reason.to_string()), ("message", why.to_owned())]));
        Self { at, outcome: None, reason: Some(reason), output, unmasked: None, interrupted: false }
    }

    pub fn status(&self) -> Status {
        self.outcome.map_or(Status::Skipped, Outcome::status)
    }

    /// What a parent gets.
    pub fn result(&self) -> &Stored {
        self.unmasked.as_ref().unwrap_or(&self.output)
    }
}

/// What has to be done next for a run, by whoever looks at it: a worker, the sweep or a dispatch.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum NextAction {
    JoinBurst(Metered<Debounce>),
    /// With the name of the burst's record.
    EndDebounce(String),
    CheckRateLimit(Metered<Rate>),
    JoinKeyQueue,
    ReleaseKey,
    RejoinKeyQueue,
    Start,
    /// The lease with this token has run out, so its worker is taken to be dead.
    Interrupt(u64),
    /// Copy its body to where it does not expire.
    Pin,
    Finalize,
    /// Delete it and its data.
    Purge,
    Wait,
}

impl Phase {
    pub fn lease(&self) -> Option<&Lease> {
        match self {
            Self::Running { lease, .. } => Some(lease),
            Self::Finalizing { lease, .. } => lease.as_ref(),
            _ => None,
        }
    }

    pub fn end(&self) -> Option<&End> {
        match self {
            Self::Finalizing { end, .. } | Self::Ended(end) => Some(end),
            _ => None,
        }
    }

    /// When a run that waits for nothing but the time goes on. It may be [`Time::NEVER`].
    pub fn timer(&self) -> Option<Time> {
        match self {
            Self::Debouncing { until, .. }
            | Self::Throttled { until }
            | Self::Deferred { until }
            | Self::Sleeping { until }
            | Self::SleepingWithoutKey { until }
            | Self::BackingOff { until } => Some(*until),
            _ => None,
        }
    }
}

impl Run {
    pub(crate) fn next_action(&self, now: Time) -> NextAction {
        if self.needs_pin(now) {
            return NextAction::Pin;
        }
        if self.is_leased(now) || self.phase.timer().is_some_and(|until| until > now) {
            return NextAction::Wait;
        }
        match &self.phase {
            Phase::JoiningBurst { debounce, .. } => NextAction::JoinBurst(debounce.clone()),
            Phase::Debouncing { meter, .. } => NextAction::EndDebounce(meter.clone()),
            Phase::CheckingRateLimit(rate_limit) => NextAction::CheckRateLimit(rate_limit.clone()),
            Phase::JoiningKeyQueue => NextAction::JoinKeyQueue,
            Phase::InKeyQueue => NextAction::Wait,
            Phase::Ready
            | Phase::Throttled { .. }
            | Phase::Deferred { .. }
            | Phase::Sleeping { .. }
            | Phase::BackingOff { .. } => NextAction::Start,
            Phase::Running { lease, .. } => NextAction::Interrupt(lease.token),
            Phase::ReleasingKey { .. } => NextAction::ReleaseKey,
            Phase::SleepingWithoutKey { .. } => NextAction::RejoinKeyQueue,
            Phase::Finalizing { .. } => NextAction::Finalize,
            Phase::Ended(_) if self.retention.has_parts && self.has_expired(now) => NextAction::Purge,
            Phase::Ended(_) => NextAction::Wait,
        }
    }

    /// How long from now a worker should look at the run. `None` if nothing but another event moves it on.
    pub(crate) fn message_delay(&self, now: Time) -> Option<Duration> {
        match self.next_action(now) {
            NextAction::Wait | NextAction::Purge => self.phase.timer().map(|until| until.since(now)),
            _ => Some(Duration::ZERO),
        }
    }

    /// When the sweep should look at the run, in case nobody else has. `None` if the store deletes it by
    /// itself.
    pub(super) fn next_due(&self, now: Time) -> Option<Time> {
        let latest = match (&self.phase, self.phase.lease(), self.phase.timer()) {
            (Phase::Ended(_), ..) => return self.expiry().filter(|_| self.retention.has_parts),
            (_, Some(lease), _) => lease.until,
            (Phase::InKeyQueue, ..) | (.., Some(Time::NEVER)) => Time::NEVER,
            (.., Some(until)) if until > now => due_for_timer(until, now),
            (Phase::JoiningKeyQueue | Phase::ReleasingKey { .. } | Phase::Finalizing { .. }, ..) => {
                now + GRACE
            }
            // A message is on its way. If the workers are behind, more of them would not help.
            _ => now + GRACE * (1 << self.counts.reminders.min(4)),
        };
        let latest = if self.retention.pinned { latest } else { latest.min(self.pin_time()) };
        // Moving a due time costs two index writes, so one that is still ahead and not too late stays.
        self.due.filter(|due| *due > now && *due <= latest + GRACE).or(Some(latest))
    }
}
