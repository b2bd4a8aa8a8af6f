//! What a run has set going or is waiting for, noted beforehand so that its end reaches all of it.

use futures_util::future::{BoxFuture, try_join_all};
use oncue_model::definitions::action::ActionType;
use oncue_model::definitions::trigger::OnCrash;
use oncue_model::values::envelope::{RunId, Source};
use oncue_model::values::outcome::Status;
use serde::{Deserialize, Serialize};

use crate::attempt::Attempt;
use crate::cleanup::{Cleanup, Suspects};
use crate::dispatch::Dispatched;
use crate::ports::{Expect, Key};
use crate::records::{Record, Saved};
use crate::run::{Origin, Run};
use crate::start::Start;
use crate::subject::RunRef;
use crate::{Engine, Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Tie {
    Child {
        id: RunId,
        awaited: bool,
    },
    Question(RunId),
    /// The partition in which the run is listed as waiting.
    Waiter(String),
    /// The folder of blobs that a shell function works from. It stops once they are gone.
    Job(String),
}

impl Record for Tie {}

impl Attempt {
    pub fn derived_id(&self, step: &str) -> RunId {
        Run::derived_id(self.run.id(), self.run.tally.retries, step)
    }

    pub(crate) async fn tie(&self, name: &str, tie: Tie) -> Result<()> {
        let sort = match self.run.tally.retries {
            0 => format!("tie/{name}"),
            retries => format!("tie/{name}@{retries}"),
        };
        self.engine.put(self.run.reference().part(sort), tie, Expect::Anything).await.map(drop)
    }

    /// A new folder of blobs for a job elsewhere. It goes when the run is cancelled or fails, or else with its clean-up.
    pub async fn job_folder(&self) -> Result<(String, Cleanup)> {
        let name = self.engine.fresh_name();
        let folder = format!("shell/{}/{name}", self.run.project);
        self.tie(&name, Tie::Job(folder.clone())).await?;
        let cleanup = self.engine.plan_cleanup(&self.run.project, Suspects::Job(folder.clone())).await?;
        Ok((folder, cleanup))
    }

    /// Starts a child under this run's revision and invoker, unless `id` has been started before.
    /// An `awaited` child nudges this run when it ends.
    pub async fn spawn(&self, id: RunId, mut start: Start, awaited: bool) -> Result<Dispatched> {
        let run = &self.run;
        if let Some(invoker) = &run.envelope.invoker {
            invoker.require_to_start(&start.action.work).map_err(Error::Forbidden)?;
        }
        let mut waiter = Some(run.clone()).filter(|_| awaited && start.keys.thread.is_some());
        while let Some(Run { envelope, origin, .. }) = waiter {
            if envelope.thread == start.keys.thread && envelope.target == start.action.work.target() {
                return Err(Error::Invalid(
                    "that thread is held by a run that would wait for this one; use another".into(),
                ));
            }
            waiter = match origin.parent.filter(|_| origin.awaited) {
                Some(parent) => {
                    self.engine.find_run(&run.reference().with_id(parent)).await?.map(|run| run.value)
                }
                None => None,
            };
        }
        start.id = Some(id);
        start.invoker = run.envelope.invoker.clone();
        start.action.run_as = start.action.run_as.or_else(|| run.run_as.clone());
        start.origin = Origin {
            parent: Some(run.id()),
            awaited,
            depth: run.origin.depth + 1,
            // Forcing a resume covers the children that it takes up, and no later failure of theirs.
            forced: run.origin.forced && start.origin.forced,
            key_owner: run.origin.key_owner.clone(),
            lane: Some(run.lane().trigger),
            ..start.origin
        };
        if run.at_most_once {
            start.recovery.on_crash = OnCrash::Fail;
        }
        debug_assert!(matches!(start.source, Source::Workflow | Source::Tool));
        self.engine.hold_revision_of(run).await?;
        self.tie(&id.to_string(), Tie::Child { id, awaited }).await?;
        self.engine.dispatch(&self.project, start).await
    }
}

impl Engine {
    /// Has a waiting run look again at what it waits for. One that is running looks before it next waits.
    pub async fn nudge(&self, name: &RunRef) -> Result<()> {
        let Some(mut run) = self.get::<Run>(&name.key()).await? else { return Ok(()) };
        if self.change(&mut run, |run, _| run.nudge()).await? {
            self.remind(&run).await;
        }
        Ok(())
    }

    /// Cancels the run, if there is one and it has not ended.
    pub async fn stop_if_there(&self, name: &RunRef) -> Result<()> {
        match self.get::<Run>(&name.key()).await? {
            Some(mut run) => self.stop(&mut run).await,
            None => Ok(()),
        }
    }

    /// Has the run finish the task in hand and begin no other. Answers whether it, and all that it waited for, has stopped.
    pub fn wind_down<'a>(&'a self, name: &'a RunRef) -> BoxFuture<'a, Result<bool>> {
        Box::pin(async move {
            let Some(mut run) = self.get::<Run>(&name.key()).await? else { return Ok(true) };
            if self.change(&mut run, Run::wind_down).await? {
                self.remind(&run).await;
            }
            match run.status {
                Status::Completed => Ok(true),
                status if !status.has_ended() || self.is_at_work(&run) => Ok(false),
                _ => self.wind_down_dependents(&run, u32::MAX).await,
            }
        })
    }

    /// Winds down the children that the run's first `tries` tries waited for, and withdraws their questions.
    /// Answers whether all have stopped.
    pub async fn wind_down_dependents(&self, run: &Run, tries: u32) -> Result<bool> {
        let wind_down = async |tie: Saved<Tie>| {
            let retries = tie.key.sort.rsplit_once('@').and_then(|(_, retries)| retries.parse().ok());
            match tie.value {
                _ if retries.unwrap_or(0) >= tries => Ok(true),
                Tie::Child { id, awaited: true } => self.wind_down(&run.reference().with_id(id)).await,
                Tie::Question(id) => self.withdraw(&run.project, id).await.map(|_| true),
                // The next try may wait under the same key. These go when the run ends.
                Tie::Child { .. } | Tie::Waiter(_) | Tie::Job(_) => Ok(true),
            }
        };
        self.for_each_tie(run, wind_down).await
    }

    /// Cancels all that is below a cancelled run, without waiting for workers to settle each level.
    pub(crate) fn cancel_descendants<'a>(&'a self, run: &'a Run) -> BoxFuture<'a, Result<bool>> {
        let cancel = move |tie: Saved<Tie>| async move {
            let Tie::Child { id, .. } = tie.value else { return Ok(true) };
            let Some(mut child) = self.get::<Run>(&run.reference().with_id(id).key()).await? else {
                return Ok(true);
            };
            self.stop(&mut child).await?;
            if child.status == Status::Cancelled { self.cancel_descendants(&child).await } else { Ok(true) }
        };
        Box::pin(self.for_each_tie(run, cancel))
    }

    /// For a run with a try that did not complete. Children that it did not wait for go on, unless it was cancelled.
    pub(crate) async fn cut_ties(&self, run: &Run) -> Result<()> {
        self.for_each_tie(run, |tie| async move { self.cut(run, &tie).await.map(|()| true) }).await.map(drop)
    }

    /// Answers whether `work` answered `true` for all.
    async fn for_each_tie<F: Future<Output = Result<bool>>>(
        &self,
        run: &Run,
        work: impl Fn(Saved<Tie>) -> F,
    ) -> Result<bool> {
        // A trigger's script starts nothing.
        if run.kind == ActionType::Script {
            return Ok(true);
        }
        let partition = run.reference().partition();
        let mut from = String::new();
        let mut all = true;
        loop {
            let ties = self.range::<Tie>(&partition, "tie/", &from, 50).await?;
            let Some(last) = ties.last() else { return Ok(all) };
            from = format!("{} ", last.key.sort);
            all &= !try_join_all(ties.into_iter().map(&work)).await?.contains(&false);
        }
    }

    async fn cut(&self, run: &Run, tie: &Tie) -> Result<()> {
        match tie {
            Tie::Child { id, .. } if run.status == Status::Cancelled && !run.winding_down => {
                self.stop_if_there(&run.reference().with_id(*id)).await
            }
            Tie::Child { id, awaited: true } => self.wind_down(&run.reference().with_id(*id)).await.map(drop),
            Tie::Child { .. } => Ok(()),
            Tie::Job(folder) => self.ports.blobs.delete_folder(folder).await,
            Tie::Question(id) => self.withdraw(&run.project, *id).await.map(drop),
            Tie::Waiter(partition) => {
                self.delete(&Key::new(partition, crate::signals::waiter(run.id()))).await
            }
        }
    }
}
