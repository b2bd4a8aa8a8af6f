//! What a worker does with a message: take the run's lease, execute it, record how it went.

mod attempt;
mod ending;
mod outside;
mod reporter;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use oncue_model::project::Project;
use oncue_model::values::outcome::{SkipReason, Verdict};
use oncue_model::{Json, Time};

pub use self::attempt::Attempt;
pub use self::ending::retrying;
pub use self::outside::JobFolder;
use self::reporter::Reporter;
use crate::flow::FleetMember;
use crate::messages::Subject;
use crate::run::{Change, Event, Input, Level, LocalLease, NextAction, Run, RunRef};
use crate::schedules::Waker;
use crate::storage::Saved;
use crate::{Deadline, Engine, Error, Result};

/// How often a worker looks up from a run: to record its log, renew its lease and notice a cancellation.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// A process that dies younger than this is taken to be in a crash loop that none of its runs has caused.
const STEADY_AFTER: Duration = Duration::from_secs(20);

/// Does the work of an action.
#[async_trait]
pub trait Executor: Send + Sync {
    /// The future is dropped, and must stop its work, when the run is cancelled or its lease is lost.
    async fn execute(&self, attempt: &Attempt) -> Result<Step>;
}

/// How an attempt ends.
#[derive(Debug)]
pub enum Step {
    Done(Verdict),
    /// It failed, and a later run may go on from `checkpoint`.
    Stopped {
        verdict: Verdict,
        checkpoint: Json,
        /// Why a retry must not go on from there.
        objection: Option<String>,
    },
    Skip(SkipReason, String),
    /// The worker lets go until then, or until the run is woken.
    Sleep {
        checkpoint: Json,
        until: Time,
        release_key: bool,
    },
}

pub struct Worker {
    pub engine: Arc<Engine>,
    pub executor: Arc<dyn Executor>,
}

/// What a run needs before it can start.
struct Loaded {
    project: Arc<Project>,
    /// It is not read for a run that has a checkpoint to go on from.
    input: Option<Input>,
}

impl Worker {
    /// `member` is this worker, if it is one of a fleet.
    /// After an error the message may be given again; if it is not, the sweep takes over.
    pub async fn handle(
        &self,
        message: &str,
        deadline: &Deadline,
        member: Option<&FleetMember>,
    ) -> Result<()> {
        let engine = &*self.engine;
        let subject = serde_json::from_str(message)
            .map_err(|error| Error::unreadable_at("a message is not one of oncue's", error))?;
        match subject {
            Subject::Run(run) => self.work_on(&run, deadline, member).await,
            Subject::Schedule { schedule, tick } => {
                engine.schedules.tick(&schedule, tick.map_or(Waker::Sweep, Waker::Timer)).await
            }
            Subject::Project(name) => engine.reconciler.reconcile(&name, deadline).await,
            Subject::SignalWaiters(channel) => engine.signals.finish_sending(&channel).await,
            Subject::Throttle { project, name, wake } => {
                engine.throttles.give_slots(&project, &name, wake).await
            }
            Subject::FlowRules(project) => engine.live_rules.apply(&project).await,
        }
    }

    async fn work_on(&self, name: &RunRef, deadline: &Deadline, member: Option<&FleetMember>) -> Result<()> {
        let engine = &*self.engine;
        let Some(mut run) = engine.runs.read(name).await? else { return Ok(()) };
        while engine.lifecycle.advance(&mut run).await? == NextAction::Start {
            let Loaded { project, input } = match self.load(&run).await {
                // It fails, so that it does not hold its key for ever.
                Err(Error::NotFound(what)) => {
                    engine.runs.apply(&mut run, Event::Abandoned(what)).await?;
                    continue;
                }
                loaded => loaded?,
            };
            let needs = input.as_ref().map_or(Duration::ZERO, |input| input.action.work.timeout());
            if !deadline.has_time_for(needs, engine.now())
                || !self.may_start(&mut run, input.as_ref(), member).await?
            {
                break;
            }
            let redactor = engine.redactors.for_revision(&project).await?;
            engine.runs.note_wait(&run);
            let Some(lease) = self.take_lease(&mut run).await? else { continue };
            let _in_flight = member.map(|member| member.begin(run.lane()));
            let attempt = Attempt::new(
                engine.retrying().clone(),
                run,
                lease,
                project,
                input,
                redactor,
                deadline.clone(),
            );
            run = self.execute(attempt).await?;
            engine.lifecycle.advance(&mut run).await?;
            break;
        }
        engine.runs.hand_over(&run).await;
        Ok(())
    }

    async fn load(&self, run: &Run) -> Result<Loaded> {
        let engine = &*self.engine;
        let input = async {
            if run.checkpoint().is_some() { Ok(None) } else { engine.run_data.input(run).await.map(Some) }
        };
        let (project, input) =
            futures_util::try_join!(engine.revisions.get(&run.project, &run.revision), input)?;
        project.require_readable_settings().map_err(Error::NotFound)?;
        Ok(Loaded { project, input })
    }

    /// If not, the run has been given something to wait for.
    async fn may_start(
        &self,
        run: &mut Saved<Run>,
        input: Option<&Input>,
        member: Option<&FleetMember>,
    ) -> Result<bool> {
        if let Some(member) = member
            && !self.engine.fleet.pass(member, run).await?
        {
            return Ok(false);
        }
        match input.filter(|_| run.started_at().is_none()) {
            Some(input) => self.engine.live_rules.pass(run, &input.payload).await,
            None => Ok(true),
        }
    }

    /// `None` if another worker was first.
    async fn take_lease(&self, run: &mut Saved<Run>) -> Result<Option<LocalLease>> {
        // A write that is not confirmed is tried again, since a lease that nobody used would count as a
        // crash.
        let engine = self.engine.retrying();
        let lease = engine.runs.local_leases.register(engine.random());
        let steady_host = engine.now() >= engine.started + STEADY_AFTER;
        engine.runs.apply(run, Event::Leased { token: lease.token, steady_host }).await?;
        let is_ours = run.phase().lease().is_some_and(|stored| stored.token == lease.token);
        Ok(is_ours.then_some(lease))
    }

    /// Executes the run, and gives its record once this worker has let go of it.
    async fn execute(&self, attempt: Attempt) -> Result<Saved<Run>> {
        let execution = async {
            // The start must be durable first, or a crash could hide that the work was begun.
            attempt.engine.sync().await?;
            self.executor.execute(&attempt).await
        };
        let heartbeat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                attempt.reporter.heartbeat().await?;
            }
        };
        let step = tokio::select! {
            biased;
            () = attempt.reporter.cancelled() => Err(Error::LeaseLost),
            step = execution => step,
            lost = heartbeat => lost,
        };
        let recorded = match step {
            Ok(step) => attempt.conclude(step).await,
            Err(error @ (Error::LeaseLost | Error::Unavailable(_))) => Err(error),
            Err(Error::Crashed(why)) => {
                attempt.log(Level::Warn, &why);
                attempt.reporter.report(Change::ScriptCrashed).await
            }
            Err(error) => attempt.conclude(Step::Done(Verdict::technical(error))).await,
        };
        match recorded {
            Ok(()) | Err(Error::LeaseLost) => attempt.reporter.release().await,
            Err(error) => Err(error),
        }
    }
}
