//! The system's clock, without its brief slips.

use std::time::{Duration, Instant};

use oncue_engine::ports::{Clock, System};
use oncue_model::Time;
use parking_lot::Mutex;

/// A smaller difference from the time that has passed is followed at once.
const STEP: Duration = Duration::from_secs(5);
/// A step is believed once it has lasted this long. Timers that fire early cannot be taken back.
const DOUBT: Duration = Duration::from_secs(5);

struct Trusted {
    time: Time,
    at: Instant,
    doubted_since: Option<Instant>,
}

impl Trusted {
    fn follow(&mut self, wall: Time, at: Instant) -> Time {
        let expected = self.time + at.duration_since(self.at);
        let has_stepped = wall.since(expected).max(expected.since(wall)) > STEP;
        if has_stepped && at.duration_since(*self.doubted_since.get_or_insert(at)) < DOUBT {
            return expected;
        }
        *self = Self { time: wall, at, doubted_since: None };
        wall
    }
}

pub struct SteadyClock(Mutex<Trusted>);

impl Default for SteadyClock {
    fn default() -> Self {
        Self(Mutex::new(Trusted { time: System.now(), at: Instant::now(), doubted_since: None }))
    }
}

impl Clock for SteadyClock {
    fn now(&self) -> Time {
        let mut trusted = self.0.lock();
        trusted.follow(System.now(), Instant::now())
    }
}

#[cfg(test)]
mod tests {
    use oncue_model::values::time::DAY;

    use super::*;

    #[test]
    fn a_brief_jump_is_passed_over_and_a_lasting_one_is_followed() {
        let began = Instant::now();
        let mut trusted = Trusted { time: Time::EPOCH, at: began, doubted_since: None };
        let mut days_ahead_at = |second: u64, days: u32| {
            let passed = Duration::from_secs(second);
            trusted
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
