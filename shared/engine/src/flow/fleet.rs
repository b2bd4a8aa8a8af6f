//! Fair shares of a fleet of workers that know nothing of each other, as Lambda's invocations do.
//!
//! A worker whose batch takes long stores a note of the lanes that occupy it. Before a run starts, its worker
//! counts those notes, and defers the run if its lane or project has had its share. Short runs write nothing.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use oncue_model::Time;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::ports::{Capacity, Index, Key, Lane, MAX_DELAY};
use crate::run::{Event, Run, Runs};
use crate::storage::{Collection, Partition, Record, RecordKey, Saved, Storage};

/// A batch that takes longer than this occupies its worker.
const LONG: Duration = Duration::from_secs(2);
/// The note of a worker that has died counts for this long.
const NOTE_LIFE: Duration = Duration::from_secs(60);
const VIEW_TTL: Duration = Duration::from_secs(1);
const SHORTEST_DEFERRAL: Duration = Duration::from_secs(4);

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Occupied {
    lanes: BTreeSet<Lane>,
    until: Time,
}

impl Record for Occupied {
    fn index(&self, _: &Key) -> Index {
        Index { expires: Some(self.until), ..Index::default() }
    }
}

/// The notes as this process last read them.
#[derive(Default)]
pub(crate) struct FleetView {
    read_at: Time,
    notes: Vec<Saved<Occupied>>,
}

/// One worker of the fleet, for the length of one batch.
#[derive(Clone, Debug)]
pub struct FleetMember {
    key: Key,
    workers: Capacity,
    /// One entry for each run in flight.
    lanes: Arc<Mutex<Vec<Lane>>>,
}

/// Counts a run's lane towards its worker until it is dropped.
pub(crate) struct InFlight<'a> {
    member: &'a FleetMember,
    lane: Lane,
}

impl Drop for InFlight<'_> {
    fn drop(&mut self) {
        let mut lanes = self.member.lanes.lock();
        if let Some(index) = lanes.iter().position(|lane| *lane == self.lane) {
            lanes.swap_remove(index);
        }
    }
}

impl FleetMember {
    pub(crate) fn begin(&self, lane: Lane) -> InFlight<'_> {
        self.lanes.lock().push(lane);
        InFlight { member: self, lane }
    }

    /// Whether this worker may start a run of `lane`, given the notes of the `others`.
    fn admits(&self, lane: Lane, others: &[&Occupied]) -> bool {
        let of_lane = others.iter().filter(|note| note.lanes.contains(&lane)).count();
        let of_project =
            others.iter().filter(|note| note.lanes.iter().any(|own| own.project == lane.project)).count();
        // Half of the reserve is out of reach for a project, however many triggers it has.
        let among_projects = Capacity { reserved: self.workers.reserved / 2, ..self.workers };
        // This worker is there, even if the notes of dead ones add up to the whole fleet.
        let taken = others.len().min(self.workers.total - 1);
        self.workers.admits(taken, of_lane) && among_projects.admits(taken, of_project)
    }
}

pub struct Fleet {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) view: tokio::sync::Mutex<FleetView>,
}

impl Fleet {
    /// This worker, as one of at most `workers`.
    pub fn member(&self, workers: usize) -> FleetMember {
        let capacity = Capacity::new(workers);
        FleetMember {
            key: RecordKey::FleetMember(self.storage.fresh_name()).into(),
            workers: Capacity { reserved: capacity.reserved.max(1), ..capacity },
            lanes: Arc::default(),
        }
    }

    /// Does `batch`, and lets the other workers know for as long as it takes.
    pub async fn occupy<T>(&self, member: &FleetMember, batch: impl Future<Output = T>) -> T {
        let mut may_have_note = false;
        let keep_noting = async {
            let mut stored = None::<Occupied>;
            loop {
                tokio::time::sleep(LONG).await;
                let lanes = member.lanes.lock().iter().copied().collect();
                let note = Occupied { lanes, until: self.storage.now() + NOTE_LIFE };
                let is_current = |stored: &Occupied| {
                    stored.lanes == note.lanes && stored.until >= note.until - NOTE_LIFE / 2
                };
                if !stored.as_ref().is_some_and(is_current) {
                    may_have_note = true;
                    stored = self.storage.put(member.key.clone(), note.clone()).await.ok().map(|()| note);
                }
            }
        };
        let done = tokio::select! {
            biased;
            done = batch => done,
            never = keep_noting => never,
        };
        if may_have_note {
            // If this fails, the note runs out.
            self.storage.delete(&member.key).await.ok();
        }
        done
    }

    /// Answers whether the run may start on this worker. If not, it is deferred for a part of its age, so
    /// that a backlog which cannot move costs less and less.
    pub(crate) async fn pass(&self, member: &FleetMember, run: &mut Saved<Run>) -> Result<bool> {
        if self.admits(member, run.lane()).await? {
            return Ok(true);
        }
        let now = self.storage.now();
        let longest = (now.since(run.envelope.received_at) / 4).clamp(SHORTEST_DEFERRAL, MAX_DELAY);
        let until = now + longest.mul_f64(0.25 + self.storage.chance() * 0.75);
        self.runs.apply(run, Event::Deferred { until }).await.map(|_| false)
    }

    async fn admits(&self, member: &FleetMember, lane: Lane) -> Result<bool> {
        let now = self.storage.now();
        let mut view = self.view.lock().await;
        if !(view.read_at..view.read_at + VIEW_TTL).contains(&now) {
            view.notes = self.storage.all(Collection::All(Partition::Fleet)).await?;
            view.read_at = now;
        }
        let others = view.notes.iter().filter(|note| note.key != member.key && note.until > now);
        Ok(member.admits(lane, &others.map(|note| &note.value).collect::<Vec<_>>()))
    }
}
