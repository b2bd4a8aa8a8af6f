//! Deleting a project: its rules, schedules, runs, workspaces and revisions. Its secrets stay.

use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::values::name::Name;

use crate::listing::{RunFilter, belongings};

use crate::records::Saved;
use crate::release::{self, Pointer, no_project};
use crate::run::Run;
use crate::subject::Subject;
use crate::worker::Shift;
use crate::{Engine, Error, Result, definitions, documents, workspace};

/// The folders that hold a project's blobs.
const FOLDERS: [&str; 6] = ["contents", "runs", "revisions", "shell", "signals", "workspaces"];
const PAUSE: Duration = Duration::from_secs(2);

impl Engine {
    /// Closes the project at once, and leaves the deleting to a worker.
    pub async fn destroy(&self, project: &Name) -> Result<Pointer> {
        let pointer = self
            .point(project, |pointer| {
                Ok(Pointer { destroying: true, ..pointer.ok_or_else(|| no_project(project))? })
            })
            .await?;
        // By then no process still starts runs under a revision that it has cached.
        self.announce(Subject::Project(project.clone()), self.cache_delay()).await;
        Ok(pointer)
    }

    pub(crate) async fn tear_down(&self, name: &Name, pointer: Saved<Pointer>, shift: &Shift) -> Result<()> {
        self.delete_partition(&definitions::partition(name), &pointer.key).await?;
        self.reconcile_rules(name, None).await?;
        self.reconcile_bindings(name, None).await?;
        self.drop_cursors(name).await?;
        // All are cancelled first, or deleting one would start the next in its line.
        let all_gone = self.for_each_run(name, shift, |run| self.close(run)).await?
            && self.for_each_run(name, shift, |run| self.remove(run)).await?;
        if !all_gone {
            self.announce(Subject::Project(name.clone()), PAUSE).await;
            return Ok(());
        }
        // With their runs gone, lines and throttles empty themselves.
        self.apply_flow_rules(name).await?;
        self.for_each_listed(belongings(name), |key| async move { self.delete(&key).await }).await?;
        for partition in
            [workspace::partition(name), documents::partition(name), definitions::partition(name)]
        {
            self.delete_partition(&partition, &pointer.key).await?;
        }
        self.ports.store.sync().await?;
        for folder in FOLDERS {
            self.ports.blobs.delete_folder(&format!("{folder}/{name}")).await?;
        }
        self.delete_partition(&release::partition(name), &pointer.key).await?;
        self.delete(&pointer.key).await
    }

    /// Answers whether there was time for all, and `work` was done with each.
    async fn for_each_run<F: Future<Output = Result<bool>>>(
        &self,
        project: &Name,
        shift: &Shift,
        work: impl Fn(Saved<Run>) -> F,
    ) -> Result<bool> {
        let (mut cursor, mut done) = (None::<String>, true);
        while shift.has_time_for(Duration::from_secs(30), self.now()) {
            let page = self.list_runs(project, &RunFilter::default(), 200, cursor.as_deref()).await?;
            let work: Vec<_> = page.items.into_iter().map(&work).collect();
            done &= !stream::iter(work).buffer_unordered(16).try_collect::<Vec<_>>().await?.contains(&false);
            cursor = page.next;
            if cursor.is_none() {
                return Ok(done);
            }
        }
        Ok(false)
    }

    async fn close(&self, mut run: Saved<Run>) -> Result<bool> {
        match self.change(&mut run, Run::cancel).await {
            Ok(_) | Err(Error::NotFound(_)) => Ok(true),
            Err(error) => Err(error),
        }
    }

    /// A run whose worker has yet to notice the cancellation is left for the next round.
    async fn remove(&self, mut run: Saved<Run>) -> Result<bool> {
        if !run.status.has_ended() || self.is_at_work(&run) {
            return Ok(false);
        } else if run.unsettled {
            self.settle(&mut run).await?;
        }
        self.purge(&run).await.map(|()| true)
    }
}
