//! `debounce`: of a burst of deliveries, only the newest runs.

use std::sync::Arc;
use std::time::Duration;

use oncue_model::Time;
use oncue_model::definitions::flow::Debounce;
use oncue_model::values::envelope::RunId;
use serde::{Deserialize, Serialize};

use super::meter::{Meter, is_going_on, meter_key};
use crate::Result;
use crate::run::{Event, Metered, Phase, Run, Runs};
use crate::storage::{Decision, Saved, Storage};
use crate::timing::CLOCK_TOLERANCE;

/// A run that joins its burst later than this after it was received has been held up by a crash.
const PROMPT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Burst {
    began: Time,
    newest: RunId,
    /// When the newest was received.
    received: Time,
    /// When the newest runs.
    #[serde(rename = "fires")]
    ends: Time,
    /// The run that has given way to the newest. It may not have been told yet.
    superseded: Option<RunId>,
}

impl Burst {
    /// The burst once the run `id` has joined it. `None` if the run was held up, and a newer one has joined
    /// since.
    fn join(before: Option<&Self>, id: RunId, received: Time, rule: Debounce, now: Time) -> Option<Self> {
        let is_newer = |burst: &Self| burst.received > received && burst.received <= now + CLOCK_TOLERANCE;
        if now > received + PROMPT && before.is_some_and(is_newer) {
            return None;
        }
        let open = before.filter(|burst| is_going_on(burst.ends, rule.period, now));
        let began = open.map_or(now, |burst| burst.began);
        let ends = (now + rule.period).min(rule.max_wait.map_or(Time::NEVER, |longest| began + longest));
        Some(Self { began, newest: id, received, ends, superseded: open.map(|burst| burst.newest) })
    }
}

pub(crate) struct Debouncer {
    pub storage: Arc<Storage>,
    pub runs: Arc<Runs>,
}

impl Debouncer {
    /// Makes the run the newest of its burst, and skips the one that was.
    pub async fn join_burst(&self, run: &mut Saved<Run>, debounce: &Metered<Debounce>) -> Result<()> {
        let key = meter_key(run, &debounce.meter);
        let joining = &*run;
        let decide = |stored: Option<Saved<Meter<Burst>>>| async move {
            let before = stored.map(|stored| stored.value.state);
            if before.as_ref().is_some_and(|burst| burst.newest == joining.id()) {
                return Ok(Decision::Keep(before));
            }
            // The record may forget a superseded run only once that has been told. It may be this very run,
            // joining again after a crash, and must then not come back as the newest.
            self.tell_superseded(joining, before.as_ref()).await?;
            let current = self.runs.read(&joining.reference()).await?;
            if current.is_some_and(|run| !matches!(run.phase(), Phase::JoiningBurst { .. })) {
                return Ok(Decision::Keep(None));
            }
            let received = joining.envelope.received_at;
            let Some(burst) =
                Burst::join(before.as_ref(), joining.id(), received, debounce.rule, self.storage.now())
            else {
                self.runs.apply_to(&joining.reference(), Event::Superseded).await?;
                return Ok(Decision::Keep(None));
            };
            let meter = Meter { matters_until: burst.ends, state: burst.clone() };
            Ok(Decision::Put(self.storage.encode(meter)?, Some(burst)))
        };
        let joined = self.storage.compare_and_swap(&key, self.storage.get(&key).await?, decide).await?.answer;
        let Some(burst) = joined else {
            *run = self.runs.get(&run.reference()).await?;
            return Ok(());
        };
        self.tell_superseded(run, Some(&burst)).await?;
        self.runs.apply(run, Event::BurstJoined { ends: burst.ends }).await.map(drop)
    }

    /// For a run whose time has come: lets it go on, unless it has been superseded and not yet told.
    pub async fn end_debounce(&self, run: &mut Saved<Run>, meter: &str) -> Result<()> {
        let burst = self.storage.get::<Meter<Burst>>(&meter_key(run, meter)).await?;
        let is_superseded = burst.is_some_and(|burst| burst.state.superseded == Some(run.id()));
        let event = if is_superseded { Event::Superseded } else { Event::DebouncePassed };
        self.runs.apply(run, event).await.map(drop)
    }

    /// `run` is any run of the same project.
    async fn tell_superseded(&self, run: &Run, burst: Option<&Burst>) -> Result<()> {
        let Some(id) = burst.and_then(|burst| burst.superseded) else { return Ok(()) };
        self.runs.apply_to(&run.reference().with_id(id), Event::Superseded).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(seconds: u64) -> Time {
        Time::EPOCH + Duration::from_secs(seconds)
    }

    #[test]
    fn a_run_joins_each_kind_of_burst() {
        let old = RunId::from_bits(1);
        let new = RunId::from_bits(2);
        let rule = Debounce { period: Duration::from_secs(10), max_wait: Some(Duration::from_secs(30)) };
        let burst = |began, received, ends| {
            Some(Burst {
                began: at(began),
                newest: old,
                received: at(received),
                ends: at(ends),
                superseded: None,
            })
        };
        // It is now 100 s. The result is when the burst began and ends, and whether the old run is
        // superseded.
        let cases = [
            ("none", None, 100, Some((100, 110, false))),
            ("open", burst(95, 95, 105), 100, Some((95, 110, true))),
            ("near its maxWait", burst(75, 95, 105), 100, Some((75, 105, true))),
            ("over", burst(80, 80, 90), 100, Some((100, 110, false))),
            ("of a clock that was ahead", burst(900, 900, 910), 90, Some((100, 110, false))),
            ("newer, for a prompt run", burst(99, 99, 109), 97, Some((99, 110, true))),
            ("newer, for a run that was held up", burst(99, 99, 109), 90, None),
        ];
        for (name, before, received, expected) in cases {
            let expected = expected.map(|(began, ends, supersedes): (u64, u64, bool)| Burst {
                began: at(began),
                newest: new,
                received: at(received),
                ends: at(ends),
                superseded: supersedes.then_some(old),
            });
            assert_eq!(Burst::join(before.as_ref(), new, at(received), rule, at(100)), expected, "{name}");
        }
    }
}
