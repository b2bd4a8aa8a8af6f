//! One worker's hold on a run. Every write goes through its lease, so a worker that has lost it
//! records nothing.

mod ending;

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oncue_model::project::Project;
use oncue_model::values::conversation::Usage;
use oncue_model::values::outcome::Status;
use oncue_model::{Json, Time};
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use tokio::time::Instant;

pub use self::ending::retrying;
pub use crate::body::Input;
use crate::lifecycle::LEASE;
use crate::log::{Event, EventType, Level};
use crate::presence::Presence;
use crate::records::Saved;
use crate::redactor::Redactor;
use crate::run::Run;
use crate::stored::{Page, Stored};
use crate::worker::Shift;
use crate::{Engine, Error, Result};

/// A call to the outside begins only if the store has shown the lease this recently.
const CONFIRMED_FOR: Duration = Duration::from_secs(1);

pub struct Attempt {
    pub engine: Arc<Engine>,
    /// The revision that the run was accepted under.
    pub project: Arc<Project>,
    input: OnceCell<Input>,
    /// The run as it was when this attempt began.
    pub run: Run,
    pub shift: Shift,
    redactor: Mutex<Arc<Redactor>>,
    pub(crate) presence: Presence,
    writer: tokio::sync::Mutex<Writer>,
    /// What goes with the next write.
    pending: Mutex<Additions>,
    /// When the store last showed that the lease is held.
    confirmed: Mutex<Instant>,
    /// Something may have been stored beside the run's record.
    has_parts: AtomicBool,
    /// Values that are deleted once the next checkpoint has replaced them.
    superseded: Mutex<Vec<Stored>>,
}

/// What an attempt begins with.
pub(crate) struct Beginning {
    pub project: Arc<Project>,
    pub input: Option<Input>,
    pub redactor: Arc<Redactor>,
    pub record: Saved<Run>,
    pub presence: Presence,
}

#[derive(Default)]
struct Additions {
    events: Vec<Event>,
    usage: Usage,
}

/// A timeout can drop a write at any point, so each has a number of its own, and the lease tells the
/// last that has landed. The additions of one that did not land go with the next.
struct Writer {
    record: Saved<Run>,
    writes_begun: u32,
    unconfirmed: Vec<(u32, Additions)>,
}

impl Attempt {
    pub(crate) fn new(engine: Arc<Engine>, shift: Shift, beginning: Beginning) -> Self {
        let Beginning { project, input, redactor, record, presence } = beginning;
        Self {
            engine,
            project,
            input: OnceCell::new_with(input),
            run: record.value.clone(),
            shift,
            redactor: Mutex::new(redactor),
            presence,
            writer: Writer { record, writes_begun: 0, unconfirmed: Vec::new() }.into(),
            pending: Mutex::default(),
            confirmed: Mutex::new(Instant::now()),
            has_parts: AtomicBool::new(false),
            superseded: Mutex::default(),
        }
    }

    /// It is read when first needed, which a workflow that wakes only to wait again may never.
    pub async fn input(&self) -> Result<&Input> {
        self.input.get_or_try_init(|| self.persist(|| self.engine.input(&self.run))).await
    }

    /// The run as this attempt last wrote or read it.
    pub async fn current(&self) -> Run {
        self.writer.lock().await.record.value.clone()
    }

    /// Whether the run is to begin nothing new, and go to sleep instead.
    pub async fn is_winding_down(&self) -> bool {
        self.writer.lock().await.record.winding_down
    }

    pub fn redactor(&self) -> Arc<Redactor> {
        self.redactor.lock().clone()
    }

    /// Has a value masked from now on, such as a token that was minted for this run.
    pub fn conceal(&self, secret: &str) {
        Arc::make_mut(&mut self.redactor.lock()).add(secret);
    }

    pub(crate) fn note_parts(&self) {
        self.has_parts.store(true, Ordering::Relaxed);
    }

    /// Stores a value among the run's parts, exactly as it is.
    pub async fn keep(&self, value: &Json) -> Result<Stored> {
        let name = self.run.reference();
        if !Stored::fits_inline(value) {
            self.note_parts();
        }
        self.persist(|| self.engine.keep(&name, value.clone())).await
    }

    /// Stores `entries` as a page after `link`. Only the new page is written.
    pub async fn append<T: serde::Serialize + Sync>(
        &self,
        link: Option<Stored>,
        entries: &[T],
    ) -> Result<Stored> {
        self.keep(&Json::of(&Page { entries, link })).await
    }

    pub async fn fetch(&self, stored: &Stored) -> Result<Json> {
        let name = self.run.reference();
        self.persist(|| self.engine.fetch(&name, stored)).await
    }

    /// Has a value deleted once the next checkpoint, which must not refer to it, is durable.
    pub fn discard(&self, stored: Stored) {
        if !stored.is_inline() {
            self.superseded.lock().push(stored);
        }
    }

    /// Discards the page `first` and all that it leads on to.
    pub async fn discard_pages(&self, first: Option<Stored>) -> Result<()> {
        let name = self.run.reference();
        let mut link = first;
        while let Some(stored) = link {
            let page: Page<serde::de::IgnoredAny> =
                self.persist(|| self.engine.fetch_as(&name, &stored)).await?;
            link = page.link;
            self.discard(stored);
        }
        Ok(())
    }

    /// Records durably how far the run has come. After a crash it goes on from here.
    pub async fn checkpoint(&self, progress: &Json) -> Result<()> {
        let progress = self.keep(progress).await?;
        self.write_progress(Some(progress), |_, _| {}).await?;
        self.sync().await
    }

    /// Replaces the checkpoint, and deletes what only the old one referred to.
    async fn write_progress(&self, progress: Option<Stored>, then: impl Fn(&mut Run, Time)) -> Result<()> {
        let before = self.writer.lock().await.record.progress.clone();
        self.write(|run, now| {
            run.progress = progress.clone();
            run.tally.note_progress();
            then(run, now);
        })
        .await?;
        before
            .filter(|before| Some(before) != progress.as_ref())
            .into_iter()
            .for_each(|before| self.discard(before));
        let superseded = std::mem::take(&mut *self.superseded.lock());
        // Whatever is not deleted here goes with the run.
        self.engine.delete_values(&self.run.reference(), &superseded).await.ok();
        Ok(())
    }

    pub fn log(&self, level: Level, message: &str) {
        let event = Event::line(self.engine.now(), level, &self.redactor().text(message));
        self.pending.lock().events.push(event);
    }

    /// Adds to the tokens that the run has used.
    pub fn count(&self, usage: Usage) {
        self.pending.lock().usage += usage;
    }

    pub fn note(&self, kind: EventType, payload: &Json) {
        let event = Event::new(self.engine.now(), kind, Some(self.redactor().event(payload).into_inner()));
        self.pending.lock().events.push(event);
    }

    /// Tries `call` again while the store is failing.
    pub async fn persist<T, F: Future<Output = Result<T>>>(&self, mut call: impl FnMut() -> F) -> Result<T> {
        let mut backoff = self.engine.backoff();
        loop {
            match call().await {
                Err(Error::Unavailable(_)) if backoff.wait().await => {}
                result => return result,
            }
        }
    }

    pub async fn sync(&self) -> Result<()> {
        self.persist(|| self.engine.ports.store.sync()).await
    }

    /// Comes before each call to the outside, so that none begins for a run that has been cancelled or taken over.
    pub async fn require_lease(&self) -> Result<()> {
        if self.confirmed.lock().elapsed() > CONFIRMED_FOR {
            self.persist(|| async { self.read_lease(&mut *self.writer.lock().await).await }).await?;
        }
        if self.presence.is_cancelled() { Err(Error::LeaseLost) } else { Ok(()) }
    }

    /// Records the log, renews the lease if it is time, and fails if the lease is lost.
    pub(crate) async fn beat(&self) -> Result<()> {
        // The executor is in the middle of a write, which does all this too.
        let Ok(mut writer) = self.writer.try_lock() else { return Ok(()) };
        let has_news = !self.pending.lock().events.is_empty();
        if has_news || !writer.record.is_leased(self.engine.now() + LEASE * 2 / 3) {
            return self.write_with(&mut writer, |_, _| {}).await;
        }
        match self.read_lease(&mut writer).await {
            Err(Error::Unavailable(_)) => Ok(()),
            result => result,
        }
    }

    async fn read_lease(&self, writer: &mut Writer) -> Result<()> {
        let asked = Instant::now();
        writer.record = self.engine.get(&writer.record.key).await?.ok_or(Error::LeaseLost)?;
        self.last_write_in(&writer.record).ok_or(Error::LeaseLost)?;
        *self.confirmed.lock() = asked;
        Ok(())
    }

    /// The number of this attempt's last write that `run` shows. `None` if the attempt does not hold it.
    fn last_write_in(&self, run: &Run) -> Option<u32> {
        let lease = run.lease.as_ref().filter(|lease| lease.token == self.presence.token)?;
        (run.status == Status::Running).then_some(lease.writes)
    }

    /// Applies `transition` exactly once, together with the pending events, and renews the lease.
    pub async fn write(&self, transition: impl Fn(&mut Run, Time)) -> Result<()> {
        self.write_with(&mut *self.writer.lock().await, transition).await
    }

    async fn write_with(&self, writer: &mut Writer, transition: impl Fn(&mut Run, Time)) -> Result<()> {
        writer.writes_begun += 1;
        let number = writer.writes_begun;
        writer.unconfirmed.push((number, std::mem::take(&mut *self.pending.lock())));
        let mut backoff = self.engine.backoff();
        loop {
            let landed = self.last_write_in(&writer.record).ok_or(Error::LeaseLost)?;
            writer.unconfirmed.retain(|(number, _)| *number > landed);
            if landed == number {
                return Ok(());
            }
            let additions = || writer.unconfirmed.iter().map(|(_, additions)| additions);
            let events: Vec<_> = additions().flat_map(|additions| &additions.events).cloned().collect();
            let log = self.persist(|| self.engine.extend_log(&writer.record, &events, number)).await?;
            let apply = |run: &mut Run, now| {
                let is_as_read = self.last_write_in(run) == Some(landed);
                let Some(lease) = run.lease.as_mut().filter(|_| is_as_read) else { return false };
                lease.writes = number;
                lease.until = now + LEASE;
                run.storage.spread |= log.has_pages() || self.has_parts.load(Ordering::Relaxed);
                run.log = log.clone();
                additions().for_each(|additions| run.usage += additions.usage);
                transition(run, now);
                true
            };
            let asked = Instant::now();
            match self.engine.change(&mut writer.record, apply).await {
                Ok(true) => {
                    *self.confirmed.lock() = asked;
                    writer.unconfirmed.clear();
                    return Ok(());
                }
                Ok(false) => {}
                Err(Error::Unavailable(_)) if backoff.wait().await => {}
                Err(Error::NotFound(_)) => return Err(Error::LeaseLost),
                Err(error) => return Err(error),
            }
        }
    }

    /// Gives the run's record. If it was cancelled under this lease, its work has stopped by now, so the lease can go.
    pub(crate) async fn release(self) -> Result<Saved<Run>> {
        let mut record = self.writer.into_inner().record;
        if self.presence.is_cancelled() {
            record = self.engine.get(&record.key).await?.unwrap_or(record);
        }
        let release = |run: &mut Run, _| {
            run.status.has_ended() && run.lease.take_if(|lease| lease.token == self.presence.token).is_some()
        };
        self.engine.change(&mut record, release).await?;
        Ok(record)
    }
}

/// Spaces out the tries of a call while the store is failing.
pub struct Backoff {
    waited: Duration,
    limit: Duration,
}

impl Engine {
    pub fn backoff(&self) -> Backoff {
        Backoff { waited: Duration::ZERO, limit: self.tuning.patience }
    }
}

impl Backoff {
    /// Answers whether to try again.
    pub async fn wait(&mut self) -> bool {
        let pause = self.waited.clamp(Duration::from_millis(20), Duration::from_secs(1));
        tokio::time::sleep(pause).await;
        self.waited += pause;
        self.waited < self.limit
    }
}
