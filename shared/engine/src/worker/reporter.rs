//! A worker's writes to the run that it executes. Each goes through the lease, so a worker that has lost it
//! records nothing.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oncue_model::values::conversation::Usage;
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::run::{Change, Event, LocalLease, LogEvent, Phase, Report, Run, RunData, Runs};
use crate::storage::Saved;
use crate::timing::LEASE;
use crate::{Engine, Error, Result};

/// A call to the outside begins only if the store has shown the lease this recently.
const CONFIRMED_FOR: Duration = Duration::from_secs(1);

const LONGEST_HEARTBEAT_READ: Duration = Duration::from_secs(2);

/// What goes with the next write, whatever that changes.
#[derive(Default)]
pub(super) struct Additions {
    pub events: Vec<LogEvent>,
    pub usage: Usage,
}

struct Unconfirmed {
    write: u32,
    additions: Additions,
}

/// A timeout can drop a write at any point, so each has a number of its own, and the lease tells the
/// last that has landed. The additions of one that did not land go with the next.
struct Writer {
    record: Saved<Run>,
    writes_begun: u32,
    unconfirmed: Vec<Unconfirmed>,
}

pub(super) struct Reporter {
    runs: Arc<Runs>,
    run_data: Arc<RunData>,
    lease: LocalLease,

    writer: tokio::sync::Mutex<Writer>,
    pub pending: Mutex<Additions>,
    /// When the store last showed that the lease is held.
    confirmed: Mutex<Instant>,
    /// Something may have been stored beside the run's record.
    has_parts: AtomicBool,
}

impl Reporter {
    pub fn new(engine: &Engine, record: Saved<Run>, lease: LocalLease) -> Self {
        Self {
            runs: engine.runs.clone(),
            run_data: engine.run_data.clone(),
            lease,

            writer: Writer { record, writes_begun: 0, unconfirmed: Vec::new() }.into(),
            pending: Mutex::default(),
            confirmed: Mutex::new(Instant::now()),
            has_parts: AtomicBool::new(false),
        }
    }

    /// Calls `read` with the run as this worker last wrote or read it.
    pub async fn read<T>(&self, read: impl FnOnce(&Run) -> T) -> T {
        read(&self.writer.lock().await.record)
    }

    /// Comes before anything is stored beside the run's record.
    pub fn note_parts(&self) {
        self.has_parts.store(true, Ordering::Relaxed);
    }

    /// Returns when the run has been cancelled by this process. A cancellation elsewhere shows at a
    /// heartbeat.
    pub async fn cancelled(&self) {
        self.lease.cancelled().await
    }

    pub async fn require_lease(&self) -> Result<()> {
        if self.confirmed.lock().elapsed() > CONFIRMED_FOR {
            self.confirm_lease(&mut *self.writer.lock().await).await?;
        }
        if self.lease.is_cancelled() { Err(Error::LeaseLost) } else { Ok(()) }
    }

    /// Records the log, renews the lease if it is time, and fails if the lease is lost.
    pub async fn heartbeat(&self) -> Result<()> {
        // The executor is in the middle of a write, which does all this too.
        let Ok(mut writer) = self.writer.try_lock() else { return Ok(()) };
        let has_news = !self.pending.lock().events.is_empty();
        if has_news || !writer.record.is_leased(self.runs.storage.now() + LEASE * 2 / 3) {
            return self.write(&mut writer, Change::None).await;
        }
        // A read that keeps failing must not hold up the next renewal.
        match tokio::time::timeout(LONGEST_HEARTBEAT_READ, self.confirm_lease(&mut writer)).await {
            Err(_) | Ok(Err(Error::Unavailable(_))) => Ok(()),
            Ok(result) => result,
        }
    }

    async fn confirm_lease(&self, writer: &mut Writer) -> Result<()> {
        let asked = Instant::now();
        writer.record = self.runs.read(&writer.record.reference()).await?.ok_or(Error::LeaseLost)?;
        self.last_write_in(&writer.record)?;
        *self.confirmed.lock() = asked;
        Ok(())
    }

    /// The number of this worker's last write that `run` shows. It fails if the worker does not hold the run.
    fn last_write_in(&self, run: &Run) -> Result<u32> {
        match run.phase() {
            Phase::Running { lease, .. } if lease.is_held_by(self.lease.token) => Ok(lease.writes),
            _ => Err(Error::LeaseLost),
        }
    }

    /// Makes the change exactly once, together with the pending additions, and renews the lease.
    pub async fn report(&self, change: Change) -> Result<()> {
        self.write(&mut *self.writer.lock().await, change).await
    }

    async fn write(&self, writer: &mut Writer, change: Change) -> Result<()> {
        writer.writes_begun += 1;
        let number = writer.writes_begun;
        writer
            .unconfirmed
            .push(Unconfirmed { write: number, additions: std::mem::take(&mut *self.pending.lock()) });
        // The run refuses a report if an earlier one has landed after all. This then builds on that one.
        loop {
            let landed = self.last_write_in(&writer.record)?;
            writer.unconfirmed.retain(|unconfirmed| unconfirmed.write > landed);
            if landed == number {
                return Ok(());
            }
            let mut events = Vec::new();
            let mut usage = Usage::default();
            for Unconfirmed { additions, .. } in &writer.unconfirmed {
                events.extend_from_slice(&additions.events);
                usage += additions.usage;
            }
            let report = Report {
                token: self.lease.token,
                follows: landed,
                number,
                log: self.run_data.extend_log(&writer.record, events, number).await?,
                usage,
                has_parts: self.has_parts.load(Ordering::Relaxed),
                change: change.clone(),
            };
            let asked = Instant::now();
            match self.runs.apply(&mut writer.record, Event::Reported(Box::new(report))).await {
                Ok(true) => {
                    *self.confirmed.lock() = asked;
                    writer.unconfirmed.clear();
                    return Ok(());
                }
                Ok(false) => {}
                Err(Error::NotFound(_)) => return Err(Error::LeaseLost),
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives the run's record. If it was cancelled under this lease, its work has stopped by now, so the
    /// lease can go.
    pub async fn release(self) -> Result<Saved<Run>> {
        let mut record = self.writer.into_inner().record;
        if self.lease.is_cancelled() {
            record = self.runs.read(&record.reference()).await?.unwrap_or(record);
        }
        if record.has_ended() && record.phase().lease().is_some() {
            self.runs.apply(&mut record, Event::LeaseReleased { token: self.lease.token }).await?;
        }
        Ok(record)
    }
}
