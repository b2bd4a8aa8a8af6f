//! The system's clock, ignoring brief jumps.

use std::time::{Duration, Instant};

use oncue_engine::ports::{Clock, System};
use oncue_model::Time;
use parking_lot::Mutex;

/// If the wall clock differs from the monotonic clock by more than this, it has stepped.
const STEP: Duration = Duration::from_secs(5);
/// A step is followed only once it has lasted this long, as a timer that has fired early cannot be undone.
const CONFIRM_AFTER: Duration = Duration::from_secs(5);

/// The last wall time that was accepted, and when it was read.
struct Reading {
    time: Time,
    at: Instant,
    stepped_since: Option<Instant>,
}

impl Reading {
    fn follow(&mut self, wall: Time, at: Instant) -> Time {
        let expected = self.time + at.duration_since(self.at);
        let has_stepped = wall.since(expected).max(expected.since(wall)) > STEP;
        if has_stepped {
            let stepped_since = *self.stepped_since.get_or_insert(at);
            if at.duration_since(stepped_since) < CONFIRM_AFTER {
                return expected;
            }
        }
        *self = Self { time: wall, at, stepped_since: None };
        wall
    }
}

pub struct SteadyClock(Mutex<Reading>);

impl Default for SteadyClock {
    fn default() -> Self {
        Self(Mutex::new(Reading { time: System.now(), at: Instant::now(), stepped_since: None }))
    }
}

impl Clock for SteadyClock {
    fn now(&self) -> Time {
        let mut reading = self.0.lock();
        reading.follow(System.now(), Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use oncue_model::values::time::DAY;

    use super::*;

    #[test]
    fn a_brief_jump_is_passed_over_and_a_lasting_one_is_followed() {
        let began = Instant::now();
        let mut reading = Reading { time: Time::EPOCH, at: began, stepped_since: None };
        let mut days_ahead_at = |second: u64, days: u32| {
            let passed = Duration::from_secs(second);
            reading
                .follow(Time::EPOCH + passed + DAY * days, began + passed)
                .since(Time::EPOCH + passed)
                .as_secs()
                / DAY.as_secs()
        };
        let followed = [(1, 1), (3, 1), (4, 0), (7, 1), (11, 1), (12, 1), (13, 0), (18, 0)]
            .map(|(second, days)| days_ahead_at(second, days));
        assert_eq!(followed, [0, 0, 0, 0, 0, 1, 1, 0]);
    }
}
