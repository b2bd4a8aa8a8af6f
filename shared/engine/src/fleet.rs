//! Fair shares of a fleet of workers that know nothing of each other, as Lambda's invocations do.
//!
//! A worker whose batch takes long notes which lanes it is held by. Before a run starts, its worker
//! counts those notes, and puts the run off if its lane or project has had its share. Short runs write nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use oncue_model::Time;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::lanes::{Lane, Places};
use crate::lifecycle::Duty;
use crate::ports::{Expect, Index, Key, MAX_DELAY};
use crate::records::{Record, Saved};
use crate::run::Run;
use crate::{Engine, Result};

const PARTITION: &str = "workers";
/// A batch that takes longer than this holds its worker.
const LONG: Duration = Duration::from_secs(2);
/// The note of a worker that has died counts for this long.
const NOTE_LIFE: Duration = Duration::from_secs(60);
const CENSUS_TTL: Duration = Duration::from_secs(1);
const SHORTEST_DEFERRAL: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Occupied {
    lanes: BTreeSet<Lane>,
    until: Time,
}

impl Record for Occupied {
    fn index(&self) -> Index {
        Index { expires: Some(self.until), ..Index::default() }
    }
}

/// The notes as this process last read them, and when.
#[derive(Default)]
pub(crate) struct Census(tokio::sync::Mutex<(Time, Vec<Saved<Occupied>>)>);

/// One worker of the fleet, for the length of one batch.
#[derive(Clone, Debug)]
pub struct Seat {
    key: Key,
    workers: Places,
    /// One entry for each run in hand.
    lanes: Arc<Mutex<Vec<Lane>>>,
}

/// Counts a run's lane towards its worker until it is dropped.
pub(crate) struct InHand<'a>(&'a Seat, Lane);

impl Drop for InHand<'_> {
    fn drop(&mut self) {
        let mut lanes = self.0.lanes.lock();
        if let Some(index) = lanes.iter().position(|lane| *lane == self.1) {
            lanes.swap_remove(index);
        }
    }
}

impl Seat {
    pub fn among(workers: usize, engine: &Engine) -> Self {
        let places = Places::new(workers);
        let workers = Places { reserved: places.reserved.max(1), ..places };
        Self { key: Key::new(PARTITION, engine.fresh_name()), workers, lanes: Arc::default() }
    }

    pub(crate) fn take(&self, lane: Lane) -> InHand<'_> {
        self.lanes.lock().push(lane);
        InHand(self, lane)
    }

    /// Does `batch`, and lets the other workers know for as long as it takes.
    pub async fn occupy<T>(&self, engine: &Engine, batch: impl Future<Output = T>) -> T {
        let mut noted = None::<Occupied>;
        let mut has_note = false;
        let keep_noting = async {
            loop {
                tokio::time::sleep(LONG).await;
                let note = Occupied {
                    lanes: self.lanes.lock().iter().copied().collect(),
                    until: engine.now() + NOTE_LIFE,
                };
                if noted
                    .as_ref()
                    .is_none_or(|noted| noted.lanes != note.lanes || noted.until < note.until - NOTE_LIFE / 2)
                {
                    has_note = true;
                    noted =
                        engine.put(self.key.clone(), note.clone(), Expect::Anything).await.ok().map(|_| note);
                }
            }
        };
        let done = tokio::select! {
            biased;
            done = batch => done,
            never = keep_noting => never,
        };
        if has_note {
            // If this fails, the note runs out.
            engine.delete(&self.key).await.ok();
        }
        done
    }

    async fn admits(&self, engine: &Engine, lane: Lane) -> Result<bool> {
        let now = engine.now();
        let (read, notes) = &mut *engine.census.0.lock().await;
        if !(*read..*read + CENSUS_TTL).contains(&now) {
            *notes = engine.range(PARTITION, "", "", usize::MAX).await?;
            *read = now;
        }
        let others = || notes.iter().filter(|note| note.key != self.key && note.until > now);
        let of_lane = others().filter(|note| note.lanes.contains(&lane)).count();
        let of_project =
            others().filter(|note| note.lanes.iter().any(|own| own.project == lane.project)).count();
        // Half of the reserve is out of reach for a project, however many triggers it has.
        let among_projects = Places { reserved: self.workers.reserved / 2, ..self.workers };
        // This worker is there, even if the notes of dead ones add up to the whole fleet.
        let taken = others().count().min(self.workers.total - 1);
        Ok(self.workers.admit(taken, of_lane) && among_projects.admit(taken, of_project))
    }
}

impl Engine {
    /// Answers whether the run may start on this worker. If not, it is put off for a part of its age, so
    /// that a backlog which cannot move costs less and less.
    pub(crate) async fn take_share(&self, seat: &Seat, run: &mut Saved<Run>) -> Result<bool> {
        if seat.admits(self, run.lane()).await? {
            return Ok(true);
        }
        let age = self.now().since(run.envelope.received_at);
        let pause = (age / 4).clamp(SHORTEST_DEFERRAL, MAX_DELAY).mul_f64(0.25 + self.chance() * 0.75);
        let put_off = |run: &mut Run, now| {
            let would_start = run.duty(now) == Duty::Start;
            run.resume_at = Some(now + pause);
            would_start
        };
        self.change(run, put_off).await?;
        Ok(false)
    }
}
