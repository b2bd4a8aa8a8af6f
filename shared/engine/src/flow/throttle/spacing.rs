//! The pure state of a throttle: when runs may start.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::definitions::flow::Rate;
use serde::{Deserialize, Serialize};

use crate::timing::CLOCK_TOLERANCE;

/// How far ahead slots are given out.
pub(super) const AHEAD: Duration = Duration::from_secs(1);
/// How long a worker itself waits at the gate: for a run with a slot, and for one that finds nobody waiting.
const WAIT_WITH_SLOT: Duration = Duration::from_secs(2);
const WAIT_WITHOUT_SLOT: Duration = Duration::from_millis(50);

/// A time or an interval in microseconds, as starts may be under a millisecond apart.
pub(super) type Micros = i64;

fn micros(time: Time) -> Micros {
    time.millis() * 1000
}

fn time(micros: Micros) -> Time {
    Time::from_millis((micros + 999) / 1000)
}

/// The least time between two starts. Without a rate there is none.
pub(super) fn interval(rate: Option<Rate>) -> Micros {
    rate.map_or(0, |rate| rate.period.as_micros().div_ceil(rate.limit.into()) as Micros)
}

/// The earliest time that is `interval` after `last`. A `last` from a clock that was ahead counts for
/// nothing.
fn next_after(last: Micros, interval: Micros, now: Time) -> Micros {
    if last > micros(now + CLOCK_TOLERANCE) { micros(now) } else { micros(now).max(last + interval) }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Spacing {
    last_start: Micros,
    last_slot: Micros,
    /// While runs wait: when slots are next given out.
    pub wake: Option<Time>,
}

impl Spacing {
    pub fn next_slot(&self, interval: Micros, now: Time) -> Time {
        time(next_after(self.last_slot, interval, now))
    }

    /// When the last slot ceases to hold anything back.
    pub fn matters_until(&self, interval: Micros) -> Time {
        time(self.last_slot + interval)
    }

    /// When a run may start, if that is soon enough for its worker to wait. A run without a slot does not
    /// pass those that wait for one.
    pub fn pass_gate(&mut self, has_slot: bool, interval: Micros, now: Time) -> Option<Time> {
        if !has_slot && self.wake.is_some() {
            return None;
        }
        let last = if has_slot { self.last_start } else { self.last_slot };
        let longest_wait = if has_slot { WAIT_WITH_SLOT } else { WAIT_WITHOUT_SLOT };
        let at = next_after(last, interval, now);
        if at > micros(now + longest_wait) {
            return None;
        }
        self.last_start = at;
        self.last_slot = if has_slot { self.last_slot.max(at) } else { at };
        Some(time(at))
    }

    /// A run has begun to wait. Answers whether nothing was set to give out slots in time, which is then due
    /// at once.
    pub fn note_waiter(&mut self, interval: Micros, now: Time) -> bool {
        let latest = self.next_slot(interval, now) + CLOCK_TOLERANCE;
        let was_idle = self.wake.is_none_or(|wake| wake > latest);
        if was_idle {
            self.wake = Some(now);
        }
        was_idle
    }

    /// Up to `wanted` slots, of those that are near. If they are too few, it sets the time to give out more.
    pub fn take_slots(&mut self, wanted: usize, interval: Micros, now: Time) -> Vec<Time> {
        let mut slots = Vec::new();
        while slots.len() < wanted {
            let slot = next_after(self.last_slot, interval, now);
            if slot > micros(now + AHEAD) {
                self.wake = Some(time(slot) - AHEAD / 2);
                break;
            }
            self.last_slot = slot;
            slots.push(time(slot));
        }
        slots
    }
}

#[cfg(test)]
mod tests {
    use oncue_model::values::time::DAY;

    use super::*;

    #[test]
    fn each_event_in_each_state() {
        const SECOND: Micros = 1_000_000;
        let at = |seconds: i64| Time::from_millis(seconds * 1000);
        let state = |last: i64, wake: Option<i64>| Spacing {
            last_start: last * SECOND,
            last_slot: last * SECOND,
            wake: wake.map(at),
        };
        // At 1000 s, with starts 2 s apart: the gate without a slot and with one, whether a waiter finds the
        // throttle idle, and the slots for two waiters.
        let cases = [
            ("idle", state(0, None), Some(1000), Some(1000), true, vec![1000]),
            ("just used", state(1000, None), None, Some(1002), true, vec![]),
            ("used a while ago", state(999, None), None, Some(1001), true, vec![1001]),
            ("with waiters", state(998, Some(1000)), None, Some(1000), false, vec![1000]),
            ("booked ahead", state(1001, Some(1002)), None, None, false, vec![]),
            ("of a clock that was ahead", state(9000, Some(9001)), None, Some(1000), true, vec![1000]),
        ];
        for (name, state, without_slot, with_slot, is_idle, slots) in cases {
            let now = at(1000);
            assert_eq!(state.clone().pass_gate(false, 2 * SECOND, now), without_slot.map(at), "{name}");
            assert_eq!(state.clone().pass_gate(true, 2 * SECOND, now), with_slot.map(at), "{name}");
            assert_eq!(state.clone().note_waiter(2 * SECOND, now), is_idle, "{name}");
            let slots: Vec<_> = slots.into_iter().map(at).collect();
            assert_eq!(state.clone().take_slots(2, 2 * SECOND, now), slots, "{name}");
        }
    }

    #[test]
    fn starts_keep_the_spacing_of_their_moment_however_they_come() {
        let mut rng = fastrand::Rng::with_seed(5);
        let mut throttle = Spacing::default();
        let mut now = Time::EPOCH + 400 * DAY;
        let mut starts = vec![Time::EPOCH];
        for _ in 0..5000 {
            now = now + Duration::from_millis(rng.u64(..300));
            let millis = rng.choice([1, 200, 5000]).unwrap();
            throttle.take_slots(rng.usize(..2), millis * 1000, now);
            throttle.wake = None;
            if let Some(start) = throttle.pass_gate(rng.bool(), millis * 1000, now) {
                assert!(start >= now && start.millis() - starts.last().unwrap().millis() >= millis);
                starts.push(start);
            }
        }
        assert!(starts.len() > 1000);
    }

    #[test]
    fn a_start_under_a_clock_that_was_ahead_holds_nothing_back() {
        let now = Time::EPOCH + 400 * DAY;
        let mut throttle = Spacing::default();
        assert_eq!(throttle.pass_gate(false, 1_000_000, now + DAY), Some(now + DAY));
        assert_eq!(throttle.pass_gate(false, 1_000_000, now), Some(now));
        assert_eq!(throttle.pass_gate(false, 1_000_000, now), None);
    }
}
