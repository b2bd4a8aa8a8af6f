//! A run's state machine: what each event does to a run in each phase. It does no I/O and reads no clock.
//!
//! The tests beside it have the whole table.

#[cfg(test)]
mod tests;

use std::time::Duration;

use oncue_model::definitions::action::ActionType;
use oncue_model::definitions::flow::Rate;
use oncue_model::values::conversation::Usage;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::{Outcome, SkipReason, Status, Verdict};
use oncue_model::{Json, Time};

use super::{End, EventType, File, Lease, Log, LogEvent, Metered, NextAction, Phase, QueueSlot, Run, Stored};
use crate::timing::LEASE;

/// A run fails once it may have brought its worker down this often without a checkpoint in between.
const CRASHES_WITHOUT_PROGRESS: u32 = 3;
const LONGEST_PAUSE_AFTER_A_CRASH: Duration = Duration::from_secs(40);

/// Something that has happened to a run.
///
/// A `round` or a `token` names the round in the key queue, or the lease, that the event is about. An event
/// that comes late, from a slow process, is so refused.
#[derive(Clone, Debug)]
pub(crate) enum Event {
    // From the flow rules.
    BurstJoined {
        ends: Time,
    },
    Superseded,
    DebouncePassed,
    RateLimitPassed,
    RateLimitReached,
    /// The throttle has listed the run, which had been given `slots` slots when it asked.
    Throttled {
        throttle: Metered<Rate>,
        slots: u32,
        until: Time,
    },
    ThrottleSlotGiven {
        at: Time,
    },
    Deferred {
        until: Time,
    },

    // From the key queue.
    /// The run's webhook has gained a `concurrencyLimit`.
    SlotAssigned(QueueSlot),
    Enqueued {
        round: u32,
    },
    /// If the queue's limit is `lifted`, the run needs its slot no longer.
    Admitted {
        round: u32,
        lifted: bool,
    },
    KeyReleased {
        round: u32,
    },
    KeyWantedBack,

    // From a worker.
    Leased {
        token: u64,
        steady_host: bool,
    },
    Reported(Box<Report>),
    /// The lease has run out, but its worker is known to be alive.
    LeaseRenewed {
        token: u64,
    },
    /// The worker of a cancelled run has stopped.
    LeaseReleased {
        token: u64,
    },
    /// The run can never start, for this reason.
    Abandoned(String),

    // From the sweep. A `chance` is a random number from 0 to 1.
    LeaseExpired {
        token: u64,
        chance: f64,
    },
    /// The only process that could hold a lease has been restarted.
    HostRestarted {
        chance: f64,
    },
    Swept,
    Pinned,
    Finalized,

    // From users and other runs.
    /// Something that the run may be waiting for has happened.
    Woken,
    Cancelled,
    /// Its parent has no more use for it.
    WoundDown,
    /// Its project is being destroyed. No worker is told, as finalizing it would start the next in its key
    /// queue.
    Discarded,
}

/// One write by the worker that holds the lease. It also renews the lease.
#[derive(Clone, Debug)]
pub(crate) struct Report {
    pub token: u64,
    /// The number of the worker's write that this one builds on, and its own.
    pub follows: u32,
    pub number: u32,
    /// The whole log, with the worker's new events.
    pub log: Log,
    /// Tokens used since the write that this follows.
    pub usage: Usage,
    /// The worker may have stored something beside the record.
    pub has_parts: bool,
    pub change: Change,
}

#[derive(Clone, Debug)]
pub(crate) enum Change {
    None,
    Checkpoint(Stored),
    /// It replaces any file that was written at the same step.
    AddFile {
        step: RunId,
        file: File,
    },
    Sleep {
        checkpoint: Stored,
        until: Time,
        release_key: bool,
    },
    Retry {
        checkpoint: Option<Stored>,
        pause: Duration,
    },
    /// The end's time is set when the change is applied.
    Finish {
        end: End,
        checkpoint: Option<Stored>,
        watched: bool,
    },
    Skip {
        reason: SkipReason,
        why: String,
    },
    /// The process of the run's own script has died.
    ScriptCrashed,
}

/// What must be done once a transition has been stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Effect {
    /// Ask a worker to look at the run. Whoever is already doing its next actions needs no message.
    SendMessage { delay: Duration },
    /// Count the run's end in the metrics.
    CountEnd,
    /// Have the worker with this lease stop, if it is in this process. Any other notices by itself.
    StopWorker { token: u64 },
}

#[derive(Debug)]
pub(crate) struct Transition {
    pub run: Run,
    pub effects: Vec<Effect>,
}

/// Why an event changes nothing. Most are races that someone else has won, and no error.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Refusal {
    /// The run has ended.
    HasEnded,
    /// The event does not apply in this phase, or not yet.
    WrongPhase,
    /// It is about an earlier round, lease, write or slot.
    Stale,
    /// The run already shows it.
    AlreadyDone,
}

/// What took a run's worker away.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Crash {
    /// The process of its own script died.
    Script,
    /// The whole worker did, with whatever other runs it had.
    Worker,
    /// The server did, so soon after it had started that it was failing by itself.
    UnsteadyHost,
}

fn require(holds: bool, refusal: Refusal) -> Result<(), Refusal> {
    if holds { Ok(()) } else { Err(refusal) }
}

impl Run {
    /// The run after `event`, and what has to be done about it.
    pub(crate) fn apply(&self, event: &Event, now: Time) -> Result<Transition, Refusal> {
        let mut run = self.clone();
        run.phase = run.next_phase(event, now)?;
        run.due = run.next_due(now);

        let mut effects = Vec::new();
        if run.has_ended() && !self.has_ended() {
            effects.push(Effect::CountEnd);
            effects.extend(run.phase.lease().map(|lease| Effect::StopWorker { token: lease.token }));
        }
        let delay = match event {
            // Never at once, so that it takes its turn as a run that has waited.
            Event::ThrottleSlotGiven { at } => Some(at.since(now).max(Duration::from_millis(1))),
            Event::Superseded
            | Event::Admitted { .. }
            | Event::Woken
            | Event::Cancelled
            | Event::WoundDown => run.message_delay(now),
            _ => None,
        };
        effects.extend(delay.map(|delay| Effect::SendMessage { delay }));
        Ok(Transition { run, effects })
    }

    /// Also changes the other fields. It may do so before it refuses, so the caller passes a copy.
    fn next_phase(&mut self, event: &Event, now: Time) -> Result<Phase, Refusal> {
        use Phase::*;
        let can_start = self.next_action(now) == NextAction::Start;
        let is_queued = self.status() == Status::Queued;
        Ok(match (self.phase.clone(), event) {
            (phase, Event::Pinned) => {
                require(!self.retention.pinned, Refusal::AlreadyDone)?;
                self.retention.pinned = true;
                self.retention.has_parts = true;
                phase
            }
            (phase, Event::Swept) => {
                require(self.due.is_some_and(|due| due <= now), Refusal::AlreadyDone)?;
                self.counts.reminders += u32::from(can_start);
                phase
            }

            (Finalizing { end, lease: Some(lease) }, Event::LeaseRenewed { token }) => {
                Finalizing { end, lease: Some(lease.renewed(*token, now)?) }
            }
            (Finalizing { end, lease: Some(lease) }, Event::LeaseReleased { token }) => {
                require(lease.is_held_by(*token), Refusal::Stale)?;
                Finalizing { end, lease: None }
            }
            (Finalizing { end, lease: Some(_) }, Event::HostRestarted { .. }) => {
                Finalizing { end, lease: None }
            }
            (Finalizing { end, .. }, Event::Finalized) => Ended(end),
            (Finalizing { .. } | Ended(_), _) => return Err(Refusal::HasEnded),

            (phase, Event::Cancelled | Event::Discarded) => {
                self.winding_down = false;
                self.cancelled(phase.lease().cloned(), now)
            }
            (phase, Event::WoundDown) => {
                require(!self.winding_down, Refusal::AlreadyDone)?;
                self.winding_down = true;
                if matches!(phase, Running { .. }) { phase } else { self.cancelled(None, now) }
            }

            (JoiningBurst { debounce, rate_limit }, Event::BurstJoined { ends }) => {
                Debouncing { meter: debounce.meter, until: *ends, rate_limit }
            }
            (JoiningBurst { .. } | Debouncing { .. }, Event::Superseded) => {
                self.skipped(SkipReason::Debounced, "a newer delivery came within the period", now)
            }
            (Debouncing { rate_limit, .. }, Event::DebouncePassed) => {
                self.debounced = true;
                self.phase_after_debounce(rate_limit)
            }
            (CheckingRateLimit(_), Event::RateLimitPassed) => self.phase_after_debounce(None),
            (CheckingRateLimit(Metered { rule: Rate { limit, period }, .. }), Event::RateLimitReached) => {
                let why = format!("the limit of {limit} in {period:?} has been reached");
                self.skipped(SkipReason::RateLimited, &why, now)
            }

            (_, Event::Throttled { throttle, slots, until }) if can_start && is_queued => {
                require(self.counts.throttle_slots == *slots, Refusal::Stale)?;
                self.throttle = Some(throttle.clone());
                Throttled { until: *until }
            }
            (phase, Event::ThrottleSlotGiven { .. }) if is_queued => {
                self.counts.throttle_slots += 1;
                if matches!(phase, Throttled { .. } | Deferred { .. }) { Ready } else { phase }
            }
            (_, Event::Deferred { until }) if can_start => Deferred { until: *until },

            (Ready | Throttled { .. } | Deferred { .. }, Event::SlotAssigned(slot)) if is_queued => {
                require(self.slot.is_none(), Refusal::AlreadyDone)?;
                self.slot = Some(slot.clone());
                JoiningKeyQueue
            }
            (JoiningKeyQueue, Event::Enqueued { round }) => {
                self.require_round(*round)?;
                InKeyQueue
            }
            (JoiningKeyQueue | InKeyQueue, Event::Admitted { round, lifted }) => {
                self.require_round(*round)?;
                self.slot.take_if(|_| *lifted);
                Ready
            }
            (ReleasingKey { until }, Event::KeyReleased { round }) => {
                self.require_round(*round)?;
                SleepingWithoutKey { until }
            }
            (SleepingWithoutKey { until }, Event::KeyWantedBack) if until <= now => self.rejoining(),

            (Running { lease, woken }, Event::Woken) => {
                require(!woken, Refusal::AlreadyDone)?;
                Running { lease, woken: true }
            }
            (Sleeping { .. }, Event::Woken) => Ready,
            (Deferred { .. }, Event::Woken) if self.status() == Status::Waiting => Ready,
            (ReleasingKey { until }, Event::Woken) => {
                require(until > now, Refusal::AlreadyDone)?;
                ReleasingKey { until: now }
            }
            (SleepingWithoutKey { .. }, Event::Woken) => self.rejoining(),

            (_, Event::Leased { token, steady_host }) if can_start => {
                self.count_start(now);
                let lease = Lease { token: *token, until: now + LEASE, writes: 0, steady_host: *steady_host };
                Running { lease, woken: false }
            }
            (_, Event::Abandoned(why)) if can_start => {
                self.phase_at_end(End::failed(Verdict::technical(why), now), None)
            }
            (Running { lease, woken }, Event::Reported(report)) => {
                self.reported(lease, woken, report, now)?
            }
            (Running { lease, woken }, Event::LeaseRenewed { token }) => {
                Running { lease: lease.renewed(*token, now)?, woken }
            }
            (Running { lease, .. }, Event::LeaseExpired { token, chance }) if lease.until <= now => {
                require(lease.is_held_by(*token), Refusal::Stale)?;
                self.interrupted(Crash::Worker, *chance, now)
            }
            (Running { lease, .. }, Event::HostRestarted { chance }) => {
                let crash = if lease.steady_host { Crash::Worker } else { Crash::UnsteadyHost };
                self.interrupted(crash, *chance, now)
            }

            _ => return Err(Refusal::WrongPhase),
        })
    }

    fn reported(&mut self, lease: Lease, woken: bool, report: &Report, now: Time) -> Result<Phase, Refusal> {
        require(lease.writes == report.follows, Refusal::Stale)?;
        let lease = Lease { writes: report.number, ..lease.renewed(report.token, now)? };
        self.log = report.log.clone();
        self.usage += report.usage;
        self.retention.has_parts |= report.has_parts || report.log.has_pages();
        Ok(match &report.change {
            Change::None => Phase::Running { lease, woken },
            Change::Checkpoint(checkpoint) => {
                self.note_progress(Some(checkpoint));
                Phase::Running { lease, woken }
            }
            Change::AddFile { step, file } => {
                let index = self.index_of_file(*step);
                self.files.splice(index..self.files.len().min(index + 1), [file.clone()]);
                Phase::Running { lease, woken }
            }
            Change::Sleep { checkpoint, until, release_key } => {
                self.note_progress(Some(checkpoint));
                let phase = if woken {
                    Phase::Ready
                } else if *release_key && self.slot.is_some() {
                    Phase::ReleasingKey { until: *until }
                } else {
                    Phase::Sleeping { until: *until }
                };
                self.unless_winding_down(phase, now)
            }
            Change::Retry { checkpoint, pause } => {
                self.note_progress(checkpoint.as_ref());
                self.counts.attempts += 1;
                self.counts.retries += 1;
                self.unless_winding_down(Phase::BackingOff { until: now + *pause }, now)
            }
            Change::Finish { end, checkpoint, watched } => {
                self.checkpoint = checkpoint.clone();
                self.watched |= watched;
                self.phase_at_end(End { at: now, ..end.clone() }, None)
            }
            Change::Skip { reason, why } => self.skipped(*reason, why, now),
            Change::ScriptCrashed => self.interrupted(Crash::Script, 0.0, now),
        })
    }

    fn count_start(&mut self, now: Time) {
        if self.started_at.is_none() {
            self.started_at = Some(now);
            self.log.push(LogEvent::new(now, EventType::Started, None));
        }
        if self.counts.attempts == 0 || self.crashed {
            self.counts.attempts += 1;
        }
        self.crashed = false;
        self.counts.leases += 1;
        self.counts.reminders = 0;
    }

    fn note_progress(&mut self, checkpoint: Option<&Stored>) {
        self.checkpoint = checkpoint.cloned();
        self.counts.interruptions = 0;
        self.counts.crashes = 0;
    }

    /// The worker is gone. Nobody knows how far it came, or what it left in the store.
    fn interrupted(&mut self, crash: Crash, chance: f64, now: Time) -> Phase {
        self.retention.has_parts = true;
        self.counts.interruptions += 1;
        self.counts.crashes += u32::from(crash != Crash::UnsteadyHost);
        let attempt = Json::object([("attempt", self.counts.attempts)]);
        self.log.push(LogEvent::new(now, EventType::Interrupted, Some(attempt)));
        if self.at_most_once {
            return self.phase_at_end(End::failed(Verdict::interrupted(), now), None);
        }
        if self.counts.crashes >= CRASHES_WITHOUT_PROGRESS {
            let why =
                format!("interrupted: the worker died {CRASHES_WITHOUT_PROGRESS} times without progress");
            return self.phase_at_end(End::failed(Verdict::technical(why), now), None);
        }
        self.crashed = true;
        // Runs that died together come back at different times, so that one which brings its worker down
        // does not take the others along each time.
        let phase = match self.counts.interruptions.checked_sub(2) {
            Some(repeats) if crash != Crash::Script => {
                let longest = Duration::from_secs(1 << repeats.min(16)).min(LONGEST_PAUSE_AFTER_A_CRASH);
                Phase::BackingOff { until: now + longest.mul_f64(0.5 + chance / 2.0) }
            }
            _ => Phase::Ready,
        };
        self.unless_winding_down(phase, now)
    }

    fn require_round(&self, round: u32) -> Result<(), Refusal> {
        require(self.slot.as_ref().is_some_and(|slot| slot.round == round), Refusal::Stale)
    }

    /// The run comes back for the key that it gave up, at the end of the queue.
    fn rejoining(&mut self) -> Phase {
        if let Some(slot) = &mut self.slot {
            slot.round += 1;
        }
        Phase::JoiningKeyQueue
    }

    pub(super) fn phase_after_debounce(&self, rate_limit: Option<Metered<Rate>>) -> Phase {
        match rate_limit {
            Some(rate_limit) => Phase::CheckingRateLimit(rate_limit),
            None if self.slot.is_some() => Phase::JoiningKeyQueue,
            None => Phase::Ready,
        }
    }

    /// For a run whose worker has let go of it.
    fn unless_winding_down(&mut self, phase: Phase, now: Time) -> Phase {
        if self.winding_down { self.cancelled(None, now) } else { phase }
    }

    fn cancelled(&mut self, lease: Option<Lease>, now: Time) -> Phase {
        // The worker may have stored parts that it will never report.
        self.retention.has_parts |= lease.is_some();
        // Whoever cancels does not know whether a hook has been added since the run was accepted.
        self.watched = true;
        self.phase_at_end(End::without_output(Outcome::Cancelled, now), lease)
    }

    fn skipped(&self, reason: SkipReason, why: &str, now: Time) -> Phase {
        self.phase_at_end(End::skipped(reason, why, now), None)
    }

    /// Most runs are scripts whose end concerns nobody. They skip finalizing, which spares a write.
    pub(super) fn phase_at_end(&self, end: End, lease: Option<Lease>) -> Phase {
        let has_consequences = self.watched
            || self.kind != ActionType::Script
            || self.origin.scheduled_at.is_some()
            || self.slot.is_some()
            || lease.is_some()
            || self.needs_pin(end.at);
        if has_consequences { Phase::Finalizing { end, lease } } else { Phase::Ended(end) }
    }
}

impl Lease {
    /// The fence: a worker that has lost its lease has another token, and so changes nothing.
    pub(crate) fn is_held_by(&self, token: u64) -> bool {
        self.token == token
    }

    fn renewed(self, token: u64, now: Time) -> Result<Self, Refusal> {
        require(self.is_held_by(token), Refusal::Stale)?;
        Ok(Self { until: now + LEASE, ..self })
    }
}
