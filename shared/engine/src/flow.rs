//! Debouncing and rate limits. Each has one small record for a key, which all workers
//! change by conditional writes. A run meets them after it has been recorded, so a duplicate never does.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::definitions::flow::{Debounce, Rate};
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::SkipReason;
use oncue_model::values::time::DAY;
use serde::{Deserialize, Serialize};

use crate::lifecycle::{CLOCK_TOLERANCE, Duty};
use crate::listing::belonging;
use crate::ports::{Index, Key};
use crate::records::{Contention, Put, Record, Saved, unchanged};
use crate::run::{Run, is_default};
use crate::{Engine, Result};

/// A run that joins its burst later than this was held up by a crash, and goes by when it was received.
const PROMPT: Duration = Duration::from_secs(5);

const REMEMBERED: usize = 16;

/// What a run has yet to pass, each with the name of its record.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Flow {
    #[serde(skip_serializing_if = "is_default")]
    pub debounce: Option<(String, Debounce)>,
    #[serde(skip_serializing_if = "is_default")]
    pub rate_limit: Option<(String, Rate)>,
    #[serde(skip_serializing_if = "is_default")]
    pub throttle: Option<(String, Rate)>,
    /// It has waited out its debounce.
    #[serde(skip_serializing_if = "is_default")]
    pub debounced: bool,
    /// How many slots its throttle has given it.
    #[serde(skip_serializing_if = "is_default")]
    pub slots: u32,
}

/// The name of the record for one rule of a webhook, and one value of its key.
pub(crate) fn meter_name(field: &str, webhook: &str, key: &str) -> String {
    format!("{:032x}", crate::digest(&[field, webhook, key]))
}

/// Whether something that lasts `period` at most, and until `ends`, is going on at `now`.
fn is_open(ends: Time, period: Duration, now: Time) -> bool {
    now < ends && ends <= now + period + CLOCK_TOLERANCE
}

/// It is forgotten a while after it has ceased to matter.
#[derive(Clone, Serialize, Deserialize)]
struct Meter<T> {
    project: Name,
    name: String,
    matters_until: Time,
    state: T,
}

impl<T: Clone + Serialize + serde::de::DeserializeOwned + Send + Sync> Record for Meter<T> {
    fn index(&self) -> Index {
        Index {
            due: None,
            expires: Some(self.matters_until + 7 * DAY),
            listing: Some(belonging(&self.project, &key(&self.project, &self.name))),
        }
    }
}

fn key(project: &Name, name: &str) -> Key {
    Key::new(format!("flow/{project}/{name}"), "meter")
}

fn meter<T>(run: &Run, name: &str, matters_until: Time, state: T) -> Meter<T> {
    Meter { project: run.project.clone(), name: name.to_owned(), matters_until, state }
}

#[derive(Clone, Serialize, Deserialize)]
struct Burst {
    began: Time,
    newest: RunId,
    received: Time,
    fires: Time,
    /// It has given way to the newest, and may not have been marked so yet.
    superseded: Option<RunId>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Window {
    ends: Time,
    count: u32,
    /// The last to be let through, so that one that asks twice counts once.
    admitted: Vec<RunId>,
}

impl Engine {
    /// Does a run's [`Duty::Pace`].
    pub(crate) async fn pace(&self, run: &mut Saved<Run>) -> Result<()> {
        match (run.flow.debounce.clone(), run.flow.rate_limit.clone()) {
            (Some((name, debounce)), _) if run.resume_at.is_none() => {
                self.join_burst(run, &name, debounce).await
            }
            (Some((name, _)), _) => {
                let burst = self.get::<Meter<Burst>>(&key(&run.project, &name)).await?;
                if burst.is_some_and(|burst| burst.state.superseded == Some(run.id())) {
                    return self.supersede(run).await;
                }
                let pass = |run: &mut Run, _| {
                    !run.status.has_ended()
                        && run
                            .flow
                            .debounce
                            .take()
                            .inspect(|_| (run.resume_at, run.flow.debounced) = (None, true))
                            .is_some()
                };
                self.change(run, pass).await.map(drop)
            }
            (None, Some((name, rate))) => self.count(run, &name, rate).await,
            (None, None) => Ok(()),
        }
    }

    async fn supersede(&self, run: &mut Saved<Run>) -> Result<()> {
        let skip = |run: &mut Run, now| {
            let is_waiting = run.flow.debounce.is_some() && !run.status.has_ended();
            is_waiting
                .then(|| run.skip(SkipReason::Debounced, "a newer delivery came within the period", now))
                .is_some()
        };
        if self.change(run, skip).await? {
            self.remind(run).await;
        }
        Ok(())
    }

    async fn supersede_other(&self, run: &Run, other: Option<RunId>) -> Result<()> {
        let Some(id) = other else { return Ok(()) };
        match self.get::<Run>(&run.reference().with_id(id).key()).await? {
            Some(mut other) => self.supersede(&mut other).await,
            None => Ok(()),
        }
    }

    async fn join_burst(
        &self,
        run: &mut Saved<Run>,
        name: &str,
        Debounce { period, max_wait }: Debounce,
    ) -> Result<()> {
        let (key, id, received, mut contention) =
            (key(&run.project, name), run.id(), run.envelope.received_at, Contention::default());
        let burst = loop {
            let stored = self.get::<Meter<Burst>>(&key).await?;
            let (before, now) = (stored.as_ref().map(|stored| stored.state.clone()), self.now());
            if let Some(burst) = before.clone().filter(|burst| burst.newest == id) {
                break burst;
            }
            // The record forgets a superseded run only once that is marked. It may be this one.
            self.supersede_other(run, before.as_ref().and_then(|burst| burst.superseded)).await?;
            *run = self.get(&run.key).await?.unwrap_or_else(|| run.clone());
            if run.duty(now) != Duty::Pace || run.resume_at.is_some() {
                return Ok(());
            } else if before.as_ref().is_some_and(|burst| {
                now > received + PROMPT
                    && burst.received > received
                    && burst.received <= now + CLOCK_TOLERANCE
            }) {
                return self.supersede(run).await;
            }
            let open = before.filter(|burst| is_open(burst.fires, period, now));
            let began = open.as_ref().map_or(now, |burst| burst.began);
            let fires = (now + period).min(max_wait.map_or(Time::NEVER, |longest| began + longest));
            let burst =
                Burst { began, newest: id, received, fires, superseded: open.map(|burst| burst.newest) };
            match self
                .put(key.clone(), meter(run, name, fires, burst.clone()), unchanged(stored.as_ref()))
                .await?
            {
                Put::Done(_) => break burst,
                Put::Conflict(_) => drop(contention.next::<Meter<Burst>>(self, &key, None).await?),
            }
        };
        self.supersede_other(run, burst.superseded).await?;
        let wait = |run: &mut Run, _| {
            run.flow.debounce.is_some()
                && !run.status.has_ended()
                && run.resume_at.replace(burst.fires).is_none()
        };
        self.change(run, wait).await.map(drop)
    }

    /// A period begins with the first run that it lets through.
    async fn count(&self, run: &mut Saved<Run>, name: &str, Rate { limit, period }: Rate) -> Result<()> {
        let (id, mut admitted) = (run.id(), false);
        let count = |stored: Option<&Meter<Window>>, now| {
            admitted = stored.is_some_and(|stored| stored.state.admitted.contains(&id));
            let open =
                stored.map(|stored| stored.state.clone()).filter(|window| is_open(window.ends, period, now));
            let mut window = open.unwrap_or(Window { ends: now + period, count: 0, admitted: Vec::new() });
            if admitted || window.count >= limit {
                return None;
            }
            (admitted, window.count) = (true, window.count + 1);
            window.admitted.push(id);
            window.admitted.drain(..window.admitted.len().saturating_sub(REMEMBERED));
            Some(meter(run, name, window.ends, window))
        };
        self.upsert(&key(&run.project, name), count).await?;
        let decide = |run: &mut Run, now| {
            let is_pending = !run.status.has_ended() && run.flow.rate_limit.take().is_some();
            if is_pending && !admitted {
                run.skip(
                    SkipReason::RateLimited,
                    &format!("the limit of {limit} in {period:?} has been reached"),
                    now,
                );
            }
            is_pending
        };
        self.change(run, decide).await.map(drop)
    }
}
