//! Deleting a project: its rules, schedules, runs, workspaces and revisions. Its secrets stay.

use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::Word;
use oncue_model::values::name::Name;

use crate::deadline::Deadline;
use crate::flow::LiveRules;
use crate::lifecycle::Lifecycle;
use crate::messages::{Outbox, Subject};
use crate::project::Pointer;
use crate::run::{Event, Run, RunData, RunFilter, Runs};
use crate::schedules::Schedules;
use crate::storage::{BlobFolder, List, Partition, Saved, Storage};
use crate::{Error, Result};

/// Between two rounds, if the first could not delete all runs.
const PAUSE: Duration = Duration::from_secs(2);
const TIME_FOR_A_PAGE: Duration = Duration::from_secs(30);

pub(crate) struct Teardown {
    pub storage: Arc<Storage>,
    pub outbox: Arc<Outbox>,
    pub runs: Arc<Runs>,
    pub run_data: Arc<RunData>,
    pub lifecycle: Arc<Lifecycle>,
    pub schedules: Arc<Schedules>,
    pub live_rules: Arc<LiveRules>,
}

impl Teardown {
    /// The pointer goes last, so that the sweep has the job finished after a crash.
    pub async fn tear_down(&self, name: &Name, deadline: &Deadline) -> Result<()> {
        self.storage.delete_partition(Partition::Definitions(name.clone()), None).await?;
        self.schedules.rules.reconcile(name, None).await?;
        self.schedules.reconcile_bindings(name, None).await?;
        self.schedules.drop_cursors(name).await?;
        // All are cancelled first, or deleting one would start the next in its key queue.
        let are_all_gone = self.for_each_run(name, deadline, |run| self.discard(run)).await?
            && self.for_each_run(name, deadline, |run| self.purge(run)).await?;
        if !are_all_gone {
            self.outbox.send(Subject::Project(name.clone()), PAUSE).await;
            return Ok(());
        }
        // With their runs gone, key queues and throttles empty themselves.
        self.live_rules.apply(name).await?;
        self.storage
            .for_each_listed(List::Belongings, name, |key| async move { self.storage.delete(&key).await })
            .await?;
        // Runs may have written definitions until they were cancelled.
        for partition in [
            Partition::Workspaces(name.clone()),
            Partition::Documents(name.clone()),
            Partition::Definitions(name.clone()),
        ] {
            self.storage.delete_partition(partition, None).await?;
        }
        self.storage.sync().await?;
        for folder in BlobFolder::ALL {
            self.storage.blobs.delete_folder(&folder.of_project(name)).await?;
        }
        let pointer = Pointer::key(name);
        self.storage.delete_partition(Partition::Project(name.clone()), Some(&pointer)).await?;
        self.storage.delete(&pointer).await
    }

    /// Answers whether there was time for all, and `work` was done with each.
    async fn for_each_run<F: Future<Output = Result<bool>>>(
        &self,
        project: &Name,
        deadline: &Deadline,
        work: impl Fn(Saved<Run>) -> F,
    ) -> Result<bool> {
        let mut cursor = None::<String>;
        let mut all_done = true;
        while deadline.has_time_for(TIME_FOR_A_PAGE, self.storage.now()) {
            let page = self.runs.list(project, &RunFilter::default(), 200, cursor.as_deref()).await?;
            let work: Vec<_> = page.items.into_iter().map(&work).collect();
            let done: Vec<bool> = stream::iter(work).buffer_unordered(16).try_collect().await?;
            all_done &= !done.contains(&false);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(all_done);
            }
        }
        Ok(false)
    }

    async fn discard(&self, mut run: Saved<Run>) -> Result<bool> {
        match self.runs.apply(&mut run, Event::Discarded).await {
            Ok(_) | Err(Error::NotFound(_)) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// A run whose worker has yet to notice the cancellation is left for the next round.
    async fn purge(&self, mut run: Saved<Run>) -> Result<bool> {
        if !run.has_ended() || self.runs.is_at_work(&run) {
            return Ok(false);
        }
        if !run.is_finalized() {
            self.lifecycle.finalize(&mut run).await?;
        }
        self.run_data.purge(&run).await.map(|()| true)
    }
}
