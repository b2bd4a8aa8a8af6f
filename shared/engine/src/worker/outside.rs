//! What an attempt sets going, holds or waits for outside its own run. Each is first recorded as a dependent.

use std::sync::Arc;

use bytes::Bytes;
use oncue_model::Time;
use oncue_model::definitions::trigger::OnCrash;
use oncue_model::definitions::workflow::task::Question;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use oncue_model::values::permission::Permission;

use super::Attempt;
use crate::dispatch::{Dispatched, Start};
use crate::flow::Lock;
use crate::lifecycle::Dependent;
use crate::run::Origin;
use crate::storage::{BlobFolder, Cleanup, CleanupNote, Owner, SignalChannel, Storage};
use crate::waits::{Awaited, Received};
use crate::{Error, Result};

impl Attempt {
    async fn record(&self, dependent: Dependent) -> Result<()> {
        self.engine.dependents.record(&self.run, dependent).await
    }

    /// Starts a child under this run's revision and invoker, unless `id` has been started before.
    /// An `awaited` child wakes this run when it ends.
    pub async fn spawn(&self, id: RunId, mut start: Start, awaited: bool) -> Result<Dispatched> {
        let run = &self.run;
        if let Some(invoker) = &run.envelope.invoker {
            invoker.require_to_start(&start.action.work.target()).map_err(Error::Forbidden)?;
        }
        if awaited && start.keys.thread.is_some() {
            self.require_free_thread(&start).await?;
        }
        start.id = Some(id);
        start.invoker = run.envelope.invoker.clone();
        start.action.run_as = start.action.run_as.or_else(|| run.run_as.clone());
        start.origin = Origin {
            parent: Some(run.id()),
            awaited,
            depth: run.origin.depth + 1,
            key_owner: run.origin.key_owner.clone(),
            lane: Some(run.lane().trigger),
            ..start.origin
        };
        if run.at_most_once {
            start.recovery.on_crash = OnCrash::Fail;
        }
        self.engine.revisions.hold_for(run).await?;
        self.record(Dependent::Child { id, awaited }).await?;
        self.engine.dispatcher.dispatch(&self.project, start).await
    }

    /// A child would wait for ever for a thread that is held by one of the runs that wait for it.
    async fn require_free_thread(&self, child: &Start) -> Result<()> {
        let target = child.action.work.target();
        let mut waiting = self.run.clone();
        loop {
            if waiting.envelope.thread == child.keys.thread && waiting.envelope.target == target {
                return Err(Error::Invalid(
                    "that thread is held by a run that would wait for this one; use another".into(),
                ));
            }
            let Some(parent) = waiting.origin.parent.filter(|_| waiting.origin.awaited) else {
                return Ok(());
            };
            let Some(parent) = self.engine.runs.find(&waiting.reference().with_id(parent)).await? else {
                return Ok(());
            };
            waiting = parent.value;
        }
    }

    /// Puts the question in the inbox under `id`, unless it is there already. Its answer wakes the run.
    pub async fn ask(
        &self,
        id: RunId,
        question: Question,
        permission: Permission,
        expires_at: Option<Time>,
    ) -> Result<()> {
        self.record(Dependent::Question(id)).await?;
        self.engine.inbox.ask(&self.run, id, question, permission, expires_at, &self.redactor()).await
    }

    /// The first signal that the run waits for. If there is none, the run is woken when one comes.
    pub async fn receive(&self, awaited: &Awaited<'_>) -> Result<Option<Received>> {
        self.record(Dependent::Waiter(SignalChannel::of(&self.run.project, awaited.event, awaited.key)))
            .await?;
        self.engine.signals.receive(&self.run, awaited).await
    }

    pub async fn stop_receiving(&self, event: &str, key: &str) -> Result<()> {
        self.engine.signals.stop_receiving(&self.run, SignalChannel::of(&self.run.project, event, key)).await
    }

    /// Answers whether the run may use its thread, which it then keeps until it ends. If not, it should sleep
    /// until [`Self::next_lock_try`].
    pub async fn lock_thread(&self) -> Result<bool> {
        let Some(lock) = Lock::for_thread_of(&self.run) else { return Ok(true) };
        self.engine.key_queues.lock(&self.run, &lock).await
    }

    /// Answers whether the run may use a shell in the workspace, until [`Self::unlock_workspace`]. If not, it
    /// should sleep until [`Self::next_lock_try`].
    pub async fn lock_workspace(&self, name: &Name) -> Result<bool> {
        let lock = Lock::Workspace(name.clone());
        self.record(Dependent::Lock(lock.clone())).await?;
        let workspace = self.engine.workspaces.open(&self.project, name);
        workspace.become_writer(self.run.id(), || self.engine.key_queues.lock(&self.run, &lock)).await
    }

    pub async fn unlock_workspace(&self, name: &Name) -> Result<()> {
        self.engine.key_queues.unlock(&self.run, &Lock::Workspace(name.clone())).await
    }

    /// For a run that goes on without the task that a crash has cut short, and does not know which workspace
    /// that had.
    pub async fn unlock_all_workspaces(&self) -> Result<()> {
        self.engine.dependents.release_locks(&self.run).await
    }

    /// A run that waits for a lock is woken when it gets it. This is when it asks again all the same, in case
    /// the holder has crashed.
    pub fn next_lock_try(&self, waiting_since: Time) -> Time {
        Lock::next_try(waiting_since, self.engine.now())
    }

    /// A new folder of blobs for a job that runs elsewhere. It goes at the latest when the run is cancelled
    /// or fails, or after an hour.
    pub async fn job_folder(&self) -> Result<JobFolder> {
        let storage = self.engine.storage.clone();
        let folder = BlobFolder::Shell.name(&self.run.project, storage.fresh_name());
        self.record(Dependent::Job(folder.clone())).await?;
        let note = CleanupNote::for_folder(Owner::Nobody, folder.clone(), storage.now());
        let cleanup = storage.plan_cleanup(&self.run.project, note).await?;
        Ok(JobFolder { storage, folder, cleanup })
    }
}

/// Blobs that pass between a worker and a function that has no rights of its own.
pub struct JobFolder {
    storage: Arc<Storage>,
    folder: String,
    cleanup: Cleanup,
}

impl JobFolder {
    fn blob(&self, name: &str) -> String {
        format!("{}/{name}", self.folder)
    }

    pub async fn write(&self, name: &str, data: Bytes) -> Result<()> {
        self.storage.blobs.put(&self.blob(name), data).await
    }

    pub async fn read(&self, name: &str) -> Result<Option<Bytes>> {
        self.storage.blobs.get(&self.blob(name)).await
    }

    /// `None` if the host has no links to its blobs.
    pub async fn download_link(&self, name: &str) -> Result<Option<String>> {
        self.storage.blobs.link(&self.blob(name), "attachment").await
    }

    pub async fn upload_link(&self, name: &str) -> Result<Option<String>> {
        self.storage.blobs.upload_link(&self.blob(name)).await
    }

    /// What fails here is left to the sweep.
    pub async fn delete(self) {
        self.storage.try_to_clean_up(&[self.cleanup], std::future::ready(Ok(Default::default()))).await
    }
}
