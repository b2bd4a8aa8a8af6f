//! What the processes of a simulation share: the ports' contents, the clock, and the plan of faults.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use futures_util::FutureExt;
use oncue_engine::ports::{Expect, Item, Key, Store};
use oncue_local::MemoryQueue;
use oncue_local::memory::{MemoryBlobs, MemoryStore};
use oncue_model::Time;
use oncue_model::values::secret::Secret;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::invariants;
use super::process::Fault;

/// 2027-01-01T00:00:00Z.
const BEGINNING: i64 = 1_798_761_600_000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Host {
    /// Several processes, each with a function's rights, on a store that is durable at once.
    Aws,
    /// One process, whose crash is a power cut: it takes the queue and some unsynced writes along.
    Local,
}

#[derive(Default)]
pub struct Plan {
    /// How likely each call is to meet a fault.
    pub rate: f64,
    /// The number of the write that meets this fault.
    pub at_write: Option<(usize, Fault)>,
    pub writes: usize,
    pub calls: usize,
    /// Of the items read and written.
    pub bytes: usize,
    pub injected: usize,
    pub frozen: usize,
    pub lost_writes: usize,
    /// Nothing runs, as in an outage.
    pub down: bool,
    /// Models are called for real.
    pub online: bool,
    /// Nothing is left but to wait for expiry, so the sweep comes once a day.
    pub quiet: bool,
    /// How far every clock is ahead.
    pub clock_error: Duration,
    /// Of every write so far.
    pub trace: u64,
}

/// For each write since the last sync, oldest first: its key, and what was there before.
type Unsynced = Mutex<Vec<(Key, Option<Item>)>>;

pub struct Shared {
    pub store: MemoryStore,
    /// Only the local host has any.
    pub unsynced: Option<Unsynced>,
    pub blobs: MemoryBlobs,
    pub queue: MemoryQueue,
    pub secret: Mutex<Secret>,
    pub rng: Mutex<fastrand::Rng>,
    pub plan: Mutex<Plan>,
    began: Instant,
}

impl Shared {
    pub fn new(seed: u64, host: Host) -> Self {
        let store = MemoryStore::default();
        *store.observer.lock() = Some(invariants::observer());
        Self {
            store,
            unsynced: (host == Host::Local).then(Mutex::default),
            blobs: MemoryBlobs::default(),
            queue: MemoryQueue::default(),
            secret: Mutex::new("secret".into()),
            rng: Mutex::new(fastrand::Rng::with_seed(seed)),
            plan: Mutex::default(),
            began: Instant::now(),
        }
    }

    pub fn host(&self) -> Host {
        if self.unsynced.is_some() { Host::Local } else { Host::Aws }
    }

    pub fn now(&self) -> Time {
        Time::from_millis(BEGINNING) + self.began.elapsed() + self.plan.lock().clock_error
    }

    pub fn note_write(&self, item: &Item) {
        let mut plan = self.plan.lock();
        let mut hasher = DefaultHasher::new();
        (plan.trace, &item.key, item.version, item.data.len()).hash(&mut hasher);
        plan.trace = hasher.finish();
        plan.bytes += item.data.len();
    }

    /// Does a write to `key`, which a crash can undo until the next sync.
    pub async fn write<T>(&self, key: &Key, write: impl Future<Output = T>) -> T {
        if let Some(unsynced) = &self.unsynced {
            unsynced.lock().push((key.clone(), self.store.items.lock().get(key).cloned()));
        }
        write.await
    }

    pub fn sync(&self) {
        if let Some(unsynced) = &self.unsynced {
            unsynced.lock().clear();
        }
    }

    /// Writes become durable in order, so a crash loses the last few.
    pub fn note_crash(&self) {
        let Some(unsynced) = &self.unsynced else { return };
        let unsynced = std::mem::take(&mut *unsynced.lock());
        let kept = if self.rng.lock().bool() { 0 } else { self.rng.lock().usize(..=unsynced.len()) };
        self.plan.lock().lost_writes += unsynced.len() - kept;
        invariants::unchecked(|| {
            for (key, before) in unsynced.into_iter().skip(kept).rev() {
                let undone = match before {
                    Some(item) => self.store.put(item, Expect::Anything).now_or_never(),
                    None => self.store.delete(&key, Expect::Anything).now_or_never(),
                };
                undone.unwrap().unwrap();
            }
        });
        self.queue.clear();
    }

    fn mishap(&self) -> bool {
        let mut plan = self.plan.lock();
        let happens = plan.rate > 0.0 && self.rng.lock().f64() < plan.rate;
        plan.injected += usize::from(happens);
        happens
    }

    /// Whether a message goes astray or an index lags, as they do only on AWS.
    pub fn network_mishap(&self) -> bool {
        self.host() == Host::Aws && self.mishap()
    }

    /// How long the next call to a port takes, and what goes wrong with it.
    pub fn next_call(&self, writes: bool) -> (Option<Duration>, Option<Fault>) {
        let faults = if self.host() == Host::Aws { &Fault::ALL[..] } else { &Fault::LOCAL };
        let random = if self.mishap() { self.rng.lock().choice(faults).copied() } else { None };
        let mut plan = self.plan.lock();
        plan.calls += 1;
        plan.writes += usize::from(writes);
        let planned =
            plan.at_write.filter(|(number, _)| writes && *number == plan.writes).map(|(_, fault)| fault);
        let delay =
            if plan.rate > 0.0 { Some(Duration::from_millis(self.rng.lock().u64(..20))) } else { None };
        (delay, planned.or(random))
    }
}
