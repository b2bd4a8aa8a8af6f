//! What a run has set going, holds or waits for. Each is recorded beforehand, so that the run's end reaches
//! all of it.

use std::sync::Arc;

use futures_util::future::{BoxFuture, try_join_all};
use oncue_model::definitions::action::ActionType;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use serde::{Deserialize, Serialize};

use crate::Result;
use crate::flow::{KeyQueues, Lock};
use crate::run::{Event, Run, RunRef, Runs};
use crate::storage::{Collection, Record, RecordKey, Saved, SignalChannel, Storage};
use crate::waits::{Inbox, Signals};

const PER_READ: usize = 50;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Dependent {
    Child {
        id: RunId,
        awaited: bool,
    },
    Question(RunId),
    /// The run is listed as waiting for a signal there.
    Waiter(SignalChannel),
    /// The folder of blobs that a shell function works from. It stops once they are gone.
    Job(String),
    Lock(Lock),
}

impl Record for Dependent {}

impl Dependent {
    /// Unique among those of one try of a run.
    fn name(&self) -> String {
        match self {
            Self::Child { id, .. } | Self::Question(id) => id.to_string(),
            Self::Waiter(channel) => channel.clone().into(),
            Self::Job(folder) => folder.clone(),
            Self::Lock(Lock::Thread(name)) => format!("thread/{name}"),
            Self::Lock(Lock::Workspace(name)) => format!("workspace/{name}"),
        }
    }
}

pub struct Dependents {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) key_queues: Arc<KeyQueues>,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) signals: Arc<Signals>,
}

impl Dependents {
    /// Comes before the dependent is made.
    pub(crate) async fn record(&self, run: &Run, dependent: Dependent) -> Result<()> {
        let key =
            RecordKey::Dependent { run: run.reference(), name: dependent.name(), retries: run.retries() };
        self.storage.put(key.into(), dependent).await
    }

    /// Has the run finish the task in flight and begin no other. Answers whether it, and all that it waited
    /// for, has stopped.
    pub fn wind_down<'a>(&'a self, name: &'a RunRef) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let Some(run) = self.runs.apply_to(name, Event::WoundDown).await? else { return Ok(true) };
            if run.status() == Status::Completed {
                Ok(true)
            } else if !run.has_ended() || self.runs.is_at_work(&run) {
                Ok(false)
            } else {
                self.wind_down_tries(&run, u32::MAX).await
            }
        })
    }

    /// Winds down the children that the run's first `tries` tries waited for, and withdraws their questions.
    /// Answers whether all have stopped.
    pub async fn wind_down_tries(&self, run: &Run, tries: u32) -> Result<bool> {
        let wind_down = |dependent: Saved<Dependent>| async move {
            let key = RecordKey::parse(&dependent.key);
            if matches!(key, Some(RecordKey::Dependent { retries, .. }) if retries >= tries) {
                return Ok(true);
            }
            match dependent.value {
                Dependent::Child { id, awaited: true } => self.wind_down(&run.reference().with_id(id)).await,
                Dependent::Question(id) => self.inbox.withdraw(&run.project, id).await.map(|_| true),
                // The next try may have a use for these. They go when the run ends.
                Dependent::Child { .. } | Dependent::Waiter(_) | Dependent::Job(_) | Dependent::Lock(_) => {
                    Ok(true)
                }
            }
        };
        self.for_each(run, wind_down).await
    }

    /// Cancels all that is below a cancelled run, without waiting for workers to finalize each level.
    pub(super) fn cancel_descendants<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, Result<bool>> {
        let cancel = move |dependent: Saved<Dependent>| async move {
            let Dependent::Child { id, .. } = dependent.value else { return Ok(true) };
            match self.runs.apply_to(&run.reference().with_id(id), Event::Cancelled).await? {
                Some(child) if child.status() == Status::Cancelled => self.cancel_descendants(&child).await,
                _ => Ok(true),
            }
        };
        Box::pin(self.for_each(run, cancel))
    }

    pub(crate) async fn release_locks(&self, run: &Run) -> Result<()> {
        let release = |dependent: Saved<Dependent>| async move {
            let Dependent::Lock(lock) = dependent.value else { return Ok(true) };
            self.key_queues.unlock(run, &lock).await.map(|()| true)
        };
        self.for_each(run, release).await.map(drop)
    }

    /// For a run that has ended, and had a try that did not complete.
    pub(super) async fn release_all(&self, run: &Run) -> Result<()> {
        let release = |dependent: Saved<Dependent>| async move {
            self.release(run, dependent.value).await.map(|()| true)
        };
        self.for_each(run, release).await.map(drop)
    }

    /// Children that the run did not wait for go on, unless someone has cancelled it.
    async fn release(&self, run: &Run, dependent: Dependent) -> Result<()> {
        match dependent {
            Dependent::Child { id, .. } if run.status() == Status::Cancelled && !run.is_winding_down() => {
                self.runs.cancel_if_unfinished(&run.reference().with_id(id)).await
            }
            Dependent::Child { id, awaited: true } => {
                self.wind_down(&run.reference().with_id(id)).await.map(drop)
            }
            Dependent::Child { .. } => Ok(()),
            Dependent::Question(id) => self.inbox.withdraw(&run.project, id).await.map(drop),
            Dependent::Waiter(channel) => self.signals.stop_receiving(run, channel).await,
            Dependent::Job(folder) => self.storage.blobs.delete_folder(&folder).await,
            Dependent::Lock(lock) => self.key_queues.unlock(run, &lock).await,
        }
    }

    /// Answers whether `work` answered `true` for all.
    async fn for_each<F: Future<Output = Result<bool>>>(
        &self,
        run: &Run,
        work: impl Fn(Saved<Dependent>) -> F,
    ) -> Result<bool> {
        // A trigger's script starts nothing.
        if run.kind == ActionType::Script {
            return Ok(true);
        }
        let mut dependents = self.storage.scan(Collection::Dependents(run.reference()));
        let mut all = true;
        while let Some(page) = dependents.next_page(PER_READ).await? {
            all &= !try_join_all(page.into_iter().map(&work)).await?.contains(&false);
        }
        Ok(all)
    }
}
