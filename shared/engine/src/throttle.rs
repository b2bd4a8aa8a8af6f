//! Spacing out the starts of runs.
//!
//! A run that cannot start at once is listed as waiting, in the order of acceptance, and holds no slot.
//! Slots are given out only a moment ahead, by the rule that is live then, so a changed rule or a cancelled
//! run takes effect for all that wait. As runs that come late could start together, each also passes a gate.

use std::time::Duration;

use futures_util::future::try_join_all;
use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::Time;
use oncue_model::definitions::flow::Rate;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use oncue_model::values::time::DAY;
use serde::{Deserialize, Serialize};

use crate::lifecycle::{CLOCK_TOLERANCE, Duty, due_for_timer};
use crate::listing::{belonging, position};
use crate::live_rules::{Webhook, place_under_limit, with_waiting_runs};
use crate::ports::{Expect, Index, Key};
use crate::records::{Put, Record, Saved};
use crate::run::Run;
use crate::subject::{RunRef, Subject};
use crate::{Engine, Result};

/// How far ahead slots are given out.
const AHEAD: Duration = Duration::from_secs(1);
/// How long a worker itself waits at the gate: for a run with a slot, and for one that finds nobody waiting.
const WAIT_WITH_SLOT: Duration = Duration::from_secs(2);
const WAIT_WITHOUT_SLOT: Duration = Duration::from_millis(50);
const LISTED_FOR: Duration = Duration::from_hours(7 * 24);
const WAITERS_PER_READ: usize = 100;
const AT_ONCE: usize = 16;

/// A time in microseconds, as a spacing may be under a millisecond.
type Micros = i64;

fn micros(time: Time) -> Micros {
    time.millis() * 1000
}

fn time(micros: Micros) -> Time {
    Time::from_millis((micros + 999) / 1000)
}

fn spacing(rate: Option<Rate>) -> Micros {
    rate.map_or(0, |rate| rate.period.as_micros().div_ceil(rate.limit.into()) as Micros)
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Throttle {
    webhook: Webhook,
    name: String,
    /// It applies if the webhook is gone.
    last_rate: Rate,
    last_start: Micros,
    last_slot: Micros,
    /// While runs wait: when slots are next given out.
    wake: Option<Time>,
    due: Option<Time>,
}

impl Record for Throttle {
    fn index(&self) -> Index {
        let project = &self.webhook.project;
        let key = key(project, &self.name);
        if self.wake.is_some() {
            return Index { due: self.due, expires: None, listing: Some(with_waiting_runs(project, &key)) };
        }
        let expires = time(self.last_slot + spacing(Some(self.last_rate))) + 7 * DAY;
        Index { due: None, expires: Some(expires), listing: Some(belonging(project, &key)) }
    }
}

impl Throttle {
    /// The earliest time after `last`. A time that was noted under a clock that was ahead counts for nothing.
    fn after(last: Micros, spacing: Micros, now: Time) -> Micros {
        if last > micros(now + CLOCK_TOLERANCE) { micros(now) } else { micros(now).max(last + spacing) }
    }

    fn next_slot(&self, spacing: Micros, now: Time) -> Micros {
        Self::after(self.last_slot, spacing, now)
    }

    /// When a run may start, if that is soon enough for its worker to wait.
    fn pass(&mut self, has_slot: bool, spacing: Micros, now: Time) -> Option<Time> {
        let (at, patience) = match has_slot {
            true => (Self::after(self.last_start, spacing, now), WAIT_WITH_SLOT),
            false if self.wake.is_some() => return None,
            false => (self.next_slot(spacing, now), WAIT_WITHOUT_SLOT),
        };
        if at > micros(now + patience) {
            return None;
        }
        self.last_start = at;
        self.last_slot = if has_slot { self.last_slot.max(at) } else { at };
        Some(time(at))
    }

    /// Up to `wanted` slots, of those that are near.
    fn take_slots(&mut self, wanted: usize, spacing: Micros, now: Time) -> Vec<Time> {
        let mut slots = Vec::new();
        while slots.len() < wanted && self.next_slot(spacing, now) <= micros(now + AHEAD) {
            self.last_slot = self.next_slot(spacing, now);
            slots.push(time(self.last_slot));
        }
        slots
    }

    fn wake_at(&mut self, wake: Time, now: Time) {
        self.wake = Some(wake);
        self.due = Some(due_for_timer(wake, now));
    }

    fn subject(&self) -> Subject {
        Subject::Throttle { project: self.webhook.project.clone(), name: self.name.clone(), wake: self.wake }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Waiter {
    run: RunId,
    /// A crash can leave one that nothing leads to. A run that still waits lists itself anew before then.
    expires: Time,
}

impl Record for Waiter {
    fn index(&self) -> Index {
        Index { expires: Some(self.expires), ..Index::default() }
    }
}

fn key(project: &Name, name: &str) -> Key {
    Key::new(format!("flow/{project}/{name}"), "throttle")
}

fn waits_to_start(run: &Run) -> bool {
    run.started_at.is_none() && !run.status.has_ended()
}

impl Engine {
    /// Answers whether the run may start now. If not, it is woken when it has a slot.
    pub(crate) async fn pass_throttle(&self, run: &mut Saved<Run>, name: &str, rate: Rate) -> Result<bool> {
        let key = key(&run.project, name);
        let slots = run.flow.slots;
        let current = |stored: Option<&Throttle>| match stored {
            Some(stored) => Throttle { last_rate: rate, ..stored.clone() },
            None => Throttle {
                webhook: Webhook::of(run),
                name: name.to_owned(),
                last_rate: rate,
                last_start: 0,
                last_slot: 0,
                wake: None,
                due: None,
            },
        };
        let mut starts = None;
        let pass = |stored: Option<&Throttle>, now| {
            let mut throttle = current(stored);
            starts = throttle.pass(slots > 0, spacing(Some(rate)), now);
            starts.map(|_| throttle)
        };
        self.upsert(&key, pass).await?;
        if let Some(starts) = starts {
            tokio::time::sleep(starts.since(self.now())).await;
            return Ok(true);
        }

        // The run stays due until the throttle is. The throttle's record is written even if it has not changed,
        // so that whoever has just found nobody waiting cannot put it to rest.
        let sort = format!("waiting/{}{}", position(run.envelope.received_at), run.id());
        let waiter = Waiter { run: run.id(), expires: self.now() + 2 * LISTED_FOR };
        self.put(Key::new(&key.partition, sort), waiter, Expect::Anything).await?;
        let mut was_idle = false;
        let join = |stored: Option<&Throttle>, now| {
            let mut throttle = current(stored);
            let latest = time(throttle.next_slot(spacing(Some(rate)), now)) + CLOCK_TOLERANCE;
            was_idle = throttle.wake.is_none_or(|wake| wake > latest);
            if was_idle {
                throttle.wake_at(now, now);
            }
            Some(throttle)
        };
        let throttle = self.upsert(&key, join).await?;
        let wait = |run: &mut Run, now| {
            let still_waits = waits_to_start(run) && run.duty(now) == Duty::Start && run.flow.slots == slots;
            run.resume_at = Some(now + LISTED_FOR);
            run.flow.throttle = Some((name.to_owned(), rate));
            still_waits
        };
        self.change(run, wait).await?;
        if let Some(throttle) = throttle.filter(|_| was_idle) {
            self.announce(throttle.subject(), Duration::ZERO).await;
        }
        Ok(false)
    }

    /// Gives the next slots to the runs that have waited longest. `wake` is the time that a delayed message was sent for.
    pub(crate) async fn give_slots(&self, project: &Name, name: &str, wake: Option<Time>) -> Result<()> {
        let key = key(project, name);
        let Some(mut throttle) = self.get::<Throttle>(&key).await? else { return Ok(()) };
        // Any other message is a double, and must not start a second chain of them.
        if wake.is_some() && wake != throttle.wake {
            return Ok(());
        }
        let live = self.read_webhook(&throttle.webhook, |_, endpoint| {
            endpoint.event.flow.throttle.as_ref().map(|keyed| keyed.rule)
        });
        let spacing = spacing(live.await?.unwrap_or(Some(throttle.last_rate)));
        let mut most = (AHEAD.as_micros() as usize / spacing.max(1) as usize + 2).min(WAITERS_PER_READ);
        while throttle.wake.is_some() {
            let waiters = self.range::<Waiter>(&key.partition, "waiting/", "", most).await?;
            if waiters.is_empty() {
                match self
                    .put(
                        key.clone(),
                        Throttle { wake: None, due: None, ..throttle.value.clone() },
                        throttle.expect(),
                    )
                    .await?
                {
                    Put::Conflict(Some(joined)) => throttle = joined,
                    _ => break,
                }
                continue;
            }
            let waiting = self.still_waiting(project, waiters).await?;
            if waiting.is_empty() {
                most = WAITERS_PER_READ;
                continue;
            }
            let mut slots = Vec::new();
            let take = |throttle: &mut Throttle, now| {
                slots = throttle.take_slots(waiting.len(), spacing, now);
                if slots.len() < waiting.len() {
                    throttle.wake_at(time(throttle.next_slot(spacing, now)) - AHEAD / 2, now);
                }
                true
            };
            self.update(&mut throttle, take).await?;
            let is_full = slots.len() < waiting.len();
            let grants: Vec<_> = waiting
                .into_iter()
                .zip(slots)
                .map(|((waiter, run), slot)| self.give_slot(waiter, run, slot))
                .collect();
            stream::iter(grants).buffered(AT_ONCE).try_collect::<()>().await?;
            if let Some(wake) = throttle.wake.filter(|_| is_full) {
                self.announce_at(throttle.subject(), wake).await;
                break;
            }
        }
        Ok(())
    }

    /// If the webhook has gained a `concurrencyLimit`, puts the runs that wait here in its line, in order.
    pub(crate) async fn line_up_backlog(&self, project: &Name, name: &str) -> Result<()> {
        let key = key(project, name);
        let Some(throttle) = self.get::<Throttle>(&key).await? else { return Ok(()) };
        let place = self.read_webhook(&throttle.webhook, |_, endpoint| place_under_limit(endpoint)).await?;
        let Some(place) = place.flatten() else { return Ok(()) };
        let mut from = String::new();
        loop {
            let waiters = self.range::<Waiter>(&key.partition, "waiting/", &from, WAITERS_PER_READ).await?;
            let Some(last) = waiters.last() else { return Ok(()) };
            from = format!("{} ", last.key.sort);
            for (_, mut run) in self.still_waiting(project, waiters).await? {
                // This run was accepted under the limit, and so were all after it.
                if run.place.is_some() {
                    return Ok(());
                }
                let join =
                    |run: &mut Run, _| waits_to_start(run) && run.place.replace(place.clone()).is_none();
                self.change(&mut run, join).await?;
                self.tend(&mut run).await?;
            }
        }
    }

    /// Those whose runs have yet to start. The others are taken off the list.
    async fn still_waiting(
        &self,
        project: &Name,
        waiters: Vec<Saved<Waiter>>,
    ) -> Result<Vec<(Saved<Waiter>, Saved<Run>)>> {
        let look = |waiter: Saved<Waiter>| async move {
            let name = RunRef { project: project.clone(), id: waiter.run };
            match self.get::<Run>(&name.key()).await?.filter(|run| waits_to_start(run)) {
                Some(run) => Ok(Some((waiter, run))),
                None => self.delete(&waiter.key).await.map(|()| None),
            }
        };
        Ok(try_join_all(waiters.into_iter().map(look)).await?.into_iter().flatten().collect())
    }

    async fn give_slot(&self, waiter: Saved<Waiter>, mut run: Saved<Run>, slot: Time) -> Result<()> {
        let give = |run: &mut Run, _| {
            run.flow.slots += 1;
            run.resume_at = None;
            waits_to_start(run)
        };
        if self.change(&mut run, give).await? {
            // Never at once, so that it takes its turn as a run that has waited.
            self.announce_run(&run, slot.since(self.now()).max(Duration::from_millis(1))).await;
        }
        // The run may have missed its slot and be listed anew by now.
        self.delete_unchanged(&waiter).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn idle() -> Throttle {
        let webhook =
            Webhook { project: Name::default_project(), trigger: String::new(), target: String::new() };
        let last_rate = Rate { limit: 1, period: DAY };
        Throttle {
            webhook,
            name: String::new(),
            last_rate,
            last_start: 0,
            last_slot: 0,
            wake: None,
            due: None,
        }
    }

    #[test]
    fn starts_keep_the_spacing_of_their_moment_however_they_come() {
        let mut rng = fastrand::Rng::with_seed(5);
        let mut throttle = idle();
        let mut now = Time::EPOCH + 400 * DAY;
        let mut starts = vec![Time::EPOCH];
        for _ in 0..5000 {
            now = now + Duration::from_millis(rng.u64(..300));
            let millis = rng.choice([1, 200, 5000]).unwrap();
            throttle.take_slots(rng.usize(..2), millis * 1000, now);
            if let Some(start) = throttle.pass(rng.bool(), millis * 1000, now) {
                assert!(start >= now && start.millis() - starts.last().unwrap().millis() >= millis);
                starts.push(start);
            }
        }
        assert!(starts.len() > 1000);
    }

    #[test]
    fn a_start_under_a_clock_that_was_ahead_holds_nothing_back() {
        let now = Time::EPOCH + 400 * DAY;
        let mut throttle = idle();
        assert_eq!(throttle.pass(false, 1_000_000, now + DAY), Some(now + DAY));
        assert_eq!(throttle.pass(false, 1_000_000, now), Some(now));
        assert_eq!(throttle.pass(false, 1_000_000, now), None);
    }
}
