//! One worker's hold on a run, as its executor uses it: to log, and to store values and checkpoints.

use std::sync::Arc;

use oncue_model::project::Project;
use oncue_model::values::conversation::Usage;
use oncue_model::values::envelope::{Attachment, RunId};
use oncue_model::{Json, limits};
use parking_lot::Mutex;
use serde::de::{DeserializeOwned, IgnoredAny};
use tokio::sync::OnceCell;

use super::Reporter;
use crate::project::Redactor;
use crate::run::{Artifact, Change, EventType, Input, Level, LinkedPage, LocalLease, LogEvent, Run, Stored};
use crate::storage::{Saved, best_effort};
use crate::{Deadline, Engine, Error, Result};

pub struct Attempt {
    /// It tries each call to storage again while that fails, for as long as its retry budget lasts.
    pub engine: Arc<Engine>,
    /// The revision that the run was accepted under.
    pub project: Arc<Project>,
    /// The run as it was when this attempt began.
    pub run: Run,
    pub deadline: Deadline,
    pub(super) reporter: Reporter,
    input: OnceCell<Input>,
    redactor: Mutex<Arc<Redactor>>,
    /// Values that are deleted once the next checkpoint has replaced them.
    pub(super) discarded: Mutex<Vec<Stored>>,
}

impl Attempt {
    pub(super) fn new(
        engine: Arc<Engine>,
        record: Saved<Run>,
        lease: LocalLease,
        project: Arc<Project>,
        input: Option<Input>,
        redactor: Arc<Redactor>,
        deadline: Deadline,
    ) -> Self {
        let run = record.value.clone();
        let reporter = Reporter::new(&engine, record, lease);
        let input = OnceCell::new_with(input);
        Self {
            engine,
            project,
            run,
            deadline,
            reporter,
            input,
            redactor: redactor.into(),
            discarded: Mutex::default(),
        }
    }

    /// It is read when first needed, which a workflow that wakes only to wait again may never.
    pub async fn input(&self) -> Result<&Input> {
        self.input.get_or_try_init(|| self.engine.run_data.input(&self.run)).await
    }

    /// The id of whatever this run makes at `step`. It is the same after a crash, and new after a retry.
    pub fn derived_id(&self, step: &str) -> RunId {
        Run::derived_id(self.run.id(), self.run.retries(), step)
    }

    /// Whether the run is to begin nothing new, and go to sleep instead.
    pub async fn is_winding_down(&self) -> bool {
        self.reporter.read(Run::is_winding_down).await
    }

    /// Comes before each call to the outside, so that none begins for a run that has been cancelled or taken
    /// over.
    pub async fn require_lease(&self) -> Result<()> {
        self.reporter.require_lease().await
    }

    pub fn redactor(&self) -> Arc<Redactor> {
        self.redactor.lock().clone()
    }

    /// Has a value masked from now on, such as a token that was minted for this run.
    pub fn conceal(&self, secret: &str) {
        Arc::make_mut(&mut self.redactor.lock()).add(secret);
    }

    pub fn log(&self, level: Level, message: &str) {
        let event = LogEvent::line(self.engine.now(), level, &self.redactor().text(message));
        self.reporter.pending.lock().events.push(event);
    }

    pub fn log_event(&self, kind: EventType, payload: &Json) {
        let event = LogEvent::new(self.engine.now(), kind, Some(self.redactor().event(payload).into_inner()));
        self.reporter.pending.lock().events.push(event);
    }

    /// Adds to the tokens that the run has used.
    pub fn add_usage(&self, usage: Usage) {
        self.reporter.pending.lock().usage += usage;
    }

    /// Stores a value among the run's data, exactly as it is.
    pub async fn store(&self, value: &Json) -> Result<Stored> {
        if !Stored::fits_inline(value) {
            self.reporter.note_parts();
        }
        self.engine.run_data.store(&self.run.reference(), value).await
    }

    /// Stores `entries` as a page that leads on to `link`. Only the new page is written.
    pub async fn append<T: serde::Serialize + Sync>(
        &self,
        link: Option<Stored>,
        entries: &[T],
    ) -> Result<Stored> {
        self.store(&Json::of(&LinkedPage { entries, link })).await
    }

    pub async fn fetch(&self, stored: &Stored) -> Result<Json> {
        self.engine.run_data.fetch(&self.run.reference(), stored).await
    }

    pub async fn fetch_as<T: DeserializeOwned>(&self, stored: &Stored) -> Result<T> {
        self.engine.run_data.fetch_as(&self.run.reference(), stored).await
    }

    /// Has a value deleted once the next checkpoint, which must not refer to it, is durable.
    pub fn discard(&self, stored: Stored) {
        if !stored.is_inline() {
            self.discarded.lock().push(stored);
        }
    }

    /// Discards the page `first` and all that it leads on to.
    pub async fn discard_pages(&self, first: Option<Stored>) -> Result<()> {
        let mut link = first;
        while let Some(stored) = link {
            link = self.fetch_as::<LinkedPage<IgnoredAny>>(&stored).await?.link;
            self.discard(stored);
        }
        Ok(())
    }

    /// Records durably how far the run has come. After a crash it goes on from here.
    pub async fn checkpoint(&self, checkpoint: &Json) -> Result<()> {
        self.replace_checkpoint(Change::Checkpoint(self.store(checkpoint).await?)).await?;
        self.engine.sync().await
    }

    /// Reports a change that sets the checkpoint, and deletes what only the old one referred to.
    pub(super) async fn replace_checkpoint(&self, change: Change) -> Result<()> {
        let before = self.current_checkpoint().await;
        self.reporter.report(change).await?;
        let after = self.current_checkpoint().await;
        if let Some(before) = before.filter(|before| Some(before) != after.as_ref()) {
            self.discard(before);
        }
        let discarded = std::mem::take(&mut *self.discarded.lock());
        // Whatever is not deleted here goes with the run.
        if !discarded.is_empty() {
            best_effort(self.engine.run_data.delete_values(&self.run.reference(), &discarded)).await;
        }
        Ok(())
    }

    pub(super) async fn current_checkpoint(&self) -> Option<Stored> {
        self.reporter.read(|run| run.checkpoint().cloned()).await
    }

    /// Adds a file to the run's artifacts. Writing again at the same `step` replaces it.
    pub async fn write_artifact(&self, step: &str, attachment: Attachment) -> Result<Artifact> {
        let step = self.derived_id(step);
        if self.reporter.read(|run| run.index_of_file(step)).await >= limits::ARTIFACTS {
            return Err(Error::TooLarge(format!(
                "the run has reached the limit of {} artifacts",
                limits::ARTIFACTS
            )));
        }
        self.reporter.note_parts();
        let file = self.engine.run_data.store_file(&self.run.reference(), attachment, Some(step)).await?;
        self.reporter.report(Change::AddFile { step, file }).await?;
        let artifact = self.reporter.read(|run| run.files_as_artifacts().nth(run.index_of_file(step))).await;
        artifact.ok_or(Error::LeaseLost)
    }
}
