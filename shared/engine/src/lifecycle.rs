//! A run's transitions. They are pure; one that does not apply answers `false` and is not written.
//!
//! ```text
//! queued ─▶ running ─▶ completed | failed | skipped
//!            ▲   │
//!            │   ├─▶ waiting       (a task that waits, or a retry's pause)
//!            └───┴─▶ interrupted   (the lease ran out)
//! ```
//! Any of the first four can be cancelled.

use std::time::Duration;

use oncue_model::definitions::action::ActionType;
use oncue_model::values::outcome::{Outcome, SkipReason, Status, Verdict};
use oncue_model::{Json, Time};

use crate::flow::Flow;
use crate::log::{Event, EventType};
use crate::ports::MAX_DELAY;
use crate::run::{End, Lease, Run, Standing};
use crate::stored::Stored;

/// How long a message may take before the sweep sends another.
pub const GRACE: Duration = Duration::from_secs(60);
pub const LEASE: Duration = Duration::from_secs(30);
/// Clocks differ by less than this. A past event that is dated further ahead was noted under a wrong clock.
pub(crate) const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);
const ATTEMPTS_WITHOUT_PROGRESS: u32 = 3;

const LONGEST_PAUSE_AFTER_A_CRASH: Duration = Duration::from_secs(40);

/// What took a run's worker away.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Crash {
    /// The process of its own script died.
    Script,
    /// The whole worker did, with whatever other runs it had.
    Worker,
    /// The server did, so soon after it had started that it was failing by itself.
    UnsteadyHost,
}

/// What has to be done next for a run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Duty {
    Pace,
    Join,
    Leave,
    Return,
    Start,
    Interrupt,
    Pin,
    Settle,
    Purge,
    Rest,
}

/// The due time for something that a delayed message should do at `at`: early enough to send that
/// message, and once it is sent, late enough to be only its backstop.
pub fn due_for_timer(at: Time, now: Time) -> Time {
    if at.since(now) > MAX_DELAY { at - (MAX_DELAY - 2 * GRACE) } else { at.max(now) + GRACE }
}

impl Run {
    pub fn duty(&self, now: Time) -> Duty {
        if self.needs_pin(now) {
            Duty::Pin
        } else if self.is_leased(now) {
            Duty::Rest
        } else if self.unsettled {
            Duty::Settle
        } else if self.status.has_ended() {
            if self.storage.spread && self.has_expired(now) { Duty::Purge } else { Duty::Rest }
        } else if self.lease.is_some() {
            Duty::Interrupt
        } else if self.flow.debounce.is_some() || self.flow.rate_limit.is_some() {
            if self.resume_at.is_some_and(|at| at > now) { Duty::Rest } else { Duty::Pace }
        } else {
            match self.standing() {
                Some(Standing::Joining) => Duty::Join,
                Some(Standing::Leaving) => Duty::Leave,
                Some(Standing::Waiting) => Duty::Rest,
                _ if self.resume_at.is_some_and(|at| at > now) => Duty::Rest,
                Some(Standing::Away) => Duty::Return,
                Some(Standing::Holding) | None => Duty::Start,
            }
        }
    }

    pub fn is_leased(&self, now: Time) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.until > now)
    }

    pub fn is_leased_to(&self, token: u64) -> bool {
        self.lease.as_ref().is_some_and(|lease| lease.token == token)
    }

    /// Makes sure that the sweep comes by in time. Moving a due time costs two index writes, so one
    /// that is still ahead and not too late stays.
    pub(crate) fn plan(&mut self, now: Time) {
        if self.status.has_ended() && !self.unsettled {
            self.due = self.expiry().filter(|_| self.storage.spread);
            return;
        }
        let wanted = match (&self.lease, self.standing(), self.resume_at) {
            (Some(lease), ..) => lease.until,
            _ if self.unsettled => now + GRACE,
            (.., Some(at)) if at > now && self.flow.debounce.is_some() => due_for_timer(at, now),
            (_, Some(Standing::Joining | Standing::Leaving), _) => now + GRACE,
            (_, Some(Standing::Waiting), _) | (.., Some(Time::NEVER)) => Time::NEVER,
            (.., Some(at)) if at > now => due_for_timer(at, now),
            _ => now + GRACE * (1 << self.tally.reminders.min(4)),
        };
        let wanted = if self.storage.pinned { wanted } else { wanted.min(self.pin_time()) };
        self.due = self.due.filter(|due| *due > now && *due <= wanted + GRACE).or(Some(wanted));
    }

    /// Moves the run from one standing in its line to another.
    pub(crate) fn stand(&mut self, from: &[Standing], to: Standing) -> bool {
        let place =
            self.place.as_mut().filter(|place| from.contains(&place.standing) && !self.status.has_ended());
        place.map(|place| place.standing = to).is_some()
    }

    /// The run comes back for the key that it gave up, at the end of the line.
    pub(crate) fn come_back(&mut self, now: Time) -> bool {
        let returns = self.duty(now) == Duty::Return;
        self.place
            .iter_mut()
            .for_each(|place| (place.standing, place.round) = (Standing::Joining, place.round + 1));
        returns
    }

    /// A retry's pause is not cut short.
    pub(crate) fn nudge(&mut self) -> bool {
        match self.status {
            Status::Running => !std::mem::replace(&mut self.nudged, true),
            Status::Waiting if self.progress.is_some() && !self.backing_off => {
                self.resume_at.take().is_some()
            }
            _ => false,
        }
    }

    pub(crate) fn start(&mut self, token: u64, steady_host: bool, now: Time) -> bool {
        if self.duty(now) != Duty::Start {
            return false;
        }
        if self.started_at.is_none() {
            self.started_at = Some(now);
            self.log.push(Event::new(now, EventType::Started, None));
        }
        if self.attempt == 0 || self.status == Status::Interrupted {
            self.attempt += 1;
        }
        self.status = Status::Running;
        self.resume_at = None;
        self.nudged = false;
        self.backing_off = false;
        self.tally.leases += 1;
        self.tally.reminders = 0;
        self.lease = Some(Lease { token, until: now + LEASE, writes: 0, steady_host });
        true
    }

    /// The worker lets go, and the run goes on at `until` or when it is nudged.
    pub(crate) fn sleep(&mut self, until: Time, release_key: bool, now: Time) {
        self.status = Status::Waiting;
        self.lease = None;
        self.resume_at = (!self.nudged).then_some(until);
        if release_key && !self.nudged {
            self.stand(&[Standing::Holding], Standing::Leaving);
        }
        self.end_if_wound_down(now);
    }

    /// The action failed and is tried again at `until`.
    pub(crate) fn retry(&mut self, until: Time, now: Time) {
        self.nudged = false;
        self.backing_off = true;
        self.attempt += 1;
        self.tally.retries += 1;
        self.sleep(until, false, now);
    }

    /// The worker is gone. Nobody knows how far it came, or what it left in the store.
    ///
    /// Runs that died together come back at different times, by `chance`, so that one which brings its worker
    /// down does not take the others along each time.
    pub(crate) fn interrupt(&mut self, crash: Crash, chance: f64, now: Time) {
        self.lease = None;
        self.storage.spread = true;
        self.tally.interruptions += 1;
        self.tally.crashes += u32::from(crash != Crash::UnsteadyHost);
        self.log.push(Event::new(
            now,
            EventType::Interrupted,
            Some(Json::object([("attempt", self.attempt)])),
        ));
        if self.at_most_once {
            return self.fail(Verdict::interrupted(), now);
        } else if self.tally.crashes >= ATTEMPTS_WITHOUT_PROGRESS {
            let why =
                format!("interrupted: the worker died {ATTEMPTS_WITHOUT_PROGRESS} times without progress");
            return self.fail(Verdict::technical(why), now);
        }
        self.status = Status::Interrupted;
        if let Some(repeats) = self.tally.interruptions.checked_sub(2).filter(|_| crash != Crash::Script) {
            let longest = Duration::from_secs(1 << repeats.min(16)).min(LONGEST_PAUSE_AFTER_A_CRASH);
            self.resume_at = Some(now + longest.mul_f64(0.5 + chance / 2.0));
        }
        self.end_if_wound_down(now);
    }

    /// For a failure that oncue itself has put into words.
    pub(crate) fn fail(&mut self, verdict: Verdict, now: Time) {
        let end = End::new(verdict.outcome, Stored::Inline(verdict.output), now);
        self.finish(End { interrupted: verdict.interrupted, ..end });
    }

    pub(crate) fn finish(&mut self, end: End) {
        self.lease = None;
        self.close(end.outcome.map_or(Status::Skipped, Outcome::status), end);
    }

    pub(crate) fn skip(&mut self, reason: SkipReason, why: &str, now: Time) {
        let output =
            Stored::Inline(Json::object([("reason", reason.to_string()), ("message", why.to_owned())]));
        self.finish(End {
            at: now,
            outcome: None,
            reason: Some(reason),
            output,
            unmasked: None,
            interrupted: false,
        });
    }

    /// A lease stays, so that the key is passed on only once the worker has stopped the run's work.
    pub(crate) fn cancel(&mut self, now: Time) -> bool {
        if self.status.has_ended() {
            return false;
        }
        self.winding_down = false;
        self.close_as_cancelled(now);
        true
    }

    /// Cancels the run as soon as no task of it is in flight.
    pub(crate) fn wind_down(&mut self, now: Time) -> bool {
        if self.status.has_ended() || std::mem::replace(&mut self.winding_down, true) {
            return false;
        }
        self.end_if_wound_down(now);
        true
    }

    fn end_if_wound_down(&mut self, now: Time) {
        if self.winding_down && self.lease.is_none() {
            self.close_as_cancelled(now);
        }
    }

    fn close_as_cancelled(&mut self, now: Time) {
        self.storage.spread |= self.lease.is_some();
        // Whoever cancels does not know whether a hook has been added since the run was accepted.
        self.watched = true;
        self.close(
            Status::Cancelled,
            End::new(Outcome::Cancelled, Stored::Inline(Json::empty_object()), now),
        );
    }

    fn close(&mut self, status: Status, end: End) {
        let has_consequences =
            self.watched || self.kind != ActionType::Script || self.origin.scheduled_at.is_some();
        self.unsettled =
            has_consequences || self.place.is_some() || self.lease.is_some() || self.needs_pin(end.at);
        self.status = status;
        self.flow = Flow { throttle: self.flow.throttle.take(), ..Flow::default() };
        self.resume_at = None;
        self.end = Some(end);
    }
}
