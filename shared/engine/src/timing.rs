//! The times that several parts must agree on.

use std::time::Duration;

use oncue_model::Time;

use crate::ports::MAX_DELAY;

/// How long a message may take before the sweep sends another.
pub const GRACE: Duration = Duration::from_secs(60);
/// How long a worker's right to a run lasts unless it is renewed.
pub const LEASE: Duration = Duration::from_secs(30);
/// Clocks differ by less than this. A past event that is dated further ahead was noted under a wrong clock.
pub(crate) const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);

/// When the sweep should look at something that a delayed message is to do at `at`.
///
/// A queue cannot delay a message for long, so for a distant `at` the sweep comes early enough to send it.
/// Once the message can have been sent, the sweep comes only after `at`, in case it was lost.
pub(crate) fn due_for_timer(at: Time, now: Time) -> Time {
    if at.since(now) > MAX_DELAY { at - (MAX_DELAY - 2 * GRACE) } else { at.max(now) + GRACE }
}
