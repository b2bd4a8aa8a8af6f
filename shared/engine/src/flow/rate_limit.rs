//! `rateLimit`: runs beyond so many in a period are skipped.

use std::sync::Arc;

use oncue_model::Time;
use oncue_model::definitions::flow::Rate;
use oncue_model::values::envelope::RunId;
use serde::{Deserialize, Serialize};

use super::meter::{Meter, is_going_on, meter_key};
use crate::Result;
use crate::run::{Event, Metered, Run, Runs};
use crate::storage::{Saved, Storage};

/// How many of the admitted runs a window remembers.
const REMEMBERED: usize = 16;

/// One period. It begins with the first run that it admits.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Window {
    ends: Time,
    count: u32,
    /// The latest, so that a run which asks twice counts once.
    admitted: Vec<RunId>,
}

#[derive(Debug, PartialEq)]
enum Count {
    Admitted(Window),
    AdmittedBefore,
    Full,
}

impl Window {
    fn count(before: Option<&Self>, id: RunId, rate: Rate, now: Time) -> Count {
        if before.is_some_and(|window| window.admitted.contains(&id)) {
            return Count::AdmittedBefore;
        }
        let open = before.filter(|window| is_going_on(window.ends, rate.period, now)).cloned();
        let mut window = open.unwrap_or(Self { ends: now + rate.period, count: 0, admitted: Vec::new() });
        if window.count >= rate.limit {
            return Count::Full;
        }
        window.count += 1;
        window.admitted.push(id);
        window.admitted.drain(..window.admitted.len().saturating_sub(REMEMBERED));
        Count::Admitted(window)
    }
}

pub(crate) struct RateLimiter {
    pub storage: Arc<Storage>,
    pub runs: Arc<Runs>,
}

impl RateLimiter {
    /// Lets the run go on, or skips it.
    pub async fn check(&self, run: &mut Saved<Run>, rate_limit: &Metered<Rate>) -> Result<()> {
        let mut is_full = false;
        let count = |stored: Option<&Meter<Window>>, now| {
            let count = Window::count(stored.map(|stored| &stored.state), run.id(), rate_limit.rule, now);
            is_full = count == Count::Full;
            let Count::Admitted(window) = count else { return None };
            Some(Meter { matters_until: window.ends, state: window })
        };
        self.storage.upsert(&meter_key(run, &rate_limit.meter), count).await?;
        let event = if is_full { Event::RateLimitReached } else { Event::RateLimitPassed };
        self.runs.apply(run, event).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_run_is_counted_in_each_kind_of_window() {
        let at = |seconds| Time::EPOCH + Duration::from_secs(seconds);
        let window = |ends, count, admitted: &[u128]| Window {
            ends: at(ends),
            count,
            admitted: admitted.iter().copied().map(RunId::from_bits).collect(),
        };
        let rate = Rate { limit: 2, period: Duration::from_secs(10) };
        // Run 9 asks at 100 s.
        let cases = [
            ("none", None, Count::Admitted(window(110, 1, &[9]))),
            ("with room", Some(window(105, 1, &[1])), Count::Admitted(window(105, 2, &[1, 9]))),
            ("full", Some(window(105, 2, &[1, 2])), Count::Full),
            ("full, with this run", Some(window(105, 2, &[1, 9])), Count::AdmittedBefore),
            ("over", Some(window(100, 2, &[1, 2])), Count::Admitted(window(110, 1, &[9]))),
            ("over, with this run", Some(window(100, 2, &[1, 9])), Count::AdmittedBefore),
            (
                "of a clock that was ahead",
                Some(window(900, 2, &[1, 2])),
                Count::Admitted(window(110, 1, &[9])),
            ),
        ];
        for (name, before, expected) in cases {
            assert_eq!(
                Window::count(before.as_ref(), RunId::from_bits(9), rate, at(100)),
                expected,
                "{name}"
            );
        }
    }
}
