//! What a worker does with a message: take the run's lease, execute it, record how it went.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use oncue_model::project::Project;
use oncue_model::values::outcome::{SkipReason, Verdict};
use oncue_model::{Json, Time};

use crate::attempt::{Attempt, Beginning, Input};
use crate::fleet::Seat;
use crate::lifecycle::{Crash, Duty};
use crate::log::Level;
use crate::presence::Presence;
use crate::records::Saved;
use crate::run::Run;

use crate::subject::{RunRef, Subject};
use crate::{Engine, Error, Result};

/// How often a worker looks up from a run: to record its log, renew its lease and notice a cancellation.
const HEARTBEAT: Duration = Duration::from_millis(500);
/// Left over after a task, for recording its result.
const MARGIN: Duration = Duration::from_secs(15);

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
    /// It failed, and a later run may go on from `progress`.
    Stopped {
        verdict: Verdict,
        progress: Json,
        /// Why a retry must not go on from there.
        objection: Option<String>,
    },
    Skip(SkipReason, String),
    /// The worker lets go until then, or until the run is nudged.
    Sleep {
        progress: Json,
        until: Time,
        release_key: bool,
    },
}

/// How long a worker may go on.
#[derive(Clone, Debug, Default)]
pub struct Shift {
    ends: Option<Time>,
    stopped: Arc<AtomicBool>,
    /// If the worker is one of a fleet.
    seat: Option<Seat>,
}

impl Shift {
    pub fn until(ends: Time) -> Self {
        Self { ends: Some(ends), ..Self::default() }
    }

    pub fn on(self, seat: Seat) -> Self {
        Self { seat: Some(seat), ..self }
    }

    pub fn is_stopped(&self) -> bool {
        self.stopped.load(Ordering::Relaxed)
    }

    /// Work in hand is finished, and no more is begun.
    pub fn stop(&self) {
        self.stopped.store(true, Ordering::Relaxed);
    }

    pub fn has_time_for(&self, work: Duration, now: Time) -> bool {
        !self.is_stopped() && self.ends.is_none_or(|ends| now + work + MARGIN <= ends)
    }
}

pub struct Worker {
    pub engine: Arc<Engine>,
    pub executor: Arc<dyn Executor>,
}

impl Worker {
    /// After an error the message may be given again; if it is not, the sweep takes over.
    pub async fn handle(&self, message: &str, shift: &Shift) -> Result<()> {
        let subject = serde_json::from_str(message);
        match subject
            .map_err(|error| Error::Unreadable(format!("a message is not one of oncue's: {error}")))?
        {
            Subject::Run(run) => self.work(&run, shift).await,
            Subject::Project(name) => self.engine.reconcile(&name, shift).await,
            other => self.engine.visit(&other, false).await,
        }
    }

    async fn work(&self, name: &RunRef, shift: &Shift) -> Result<()> {
        let engine = &*self.engine;
        let Some(mut run) = engine.get::<Run>(&name.key()).await? else { return Ok(()) };
        while engine.tend(&mut run).await? == Duty::Start {
            let (project, input) = match self.load(&run).await {
                Err(Error::NotFound(what)) => return self.abandon(run, &what).await,
                loaded => loaded?,
            };
            let needs = input.as_ref().map_or(Duration::ZERO, |input| input.action.work.timeout());
            if !shift.has_time_for(needs, engine.now())
                || !self.may_start(&mut run, input.as_ref(), shift).await?
            {
                break;
            }
            let redactor = engine.redactor_with(&run.project, Some(&project)).await?;
            engine.metrics.note_wait(&run, engine.now());
            if let Some(presence) = self.lease(&mut run).await? {
                let _in_hand = shift.seat.as_ref().map(|seat| seat.take(run.lane()));
                let beginning = Beginning { project, input, redactor, record: run, presence };
                run = self.attend(Attempt::new(self.engine.clone(), shift.clone(), beginning)).await?;
                engine.tend(&mut run).await?;
                break;
            }
        }
        engine.remind(&run).await;
        Ok(())
    }

    /// The run's revision and, unless it has a checkpoint to go on from, what it was started with.
    async fn load(&self, run: &Run) -> Result<(Arc<Project>, Option<Input>)> {
        let engine = &*self.engine;
        let input =
            async { if run.progress.is_some() { Ok(None) } else { engine.input(run).await.map(Some) } };
        let (project, input) = futures_util::try_join!(engine.revision(&run.project, &run.revision), input)?;
        project.require_readable_settings().map_err(Error::NotFound)?;
        Ok((project, input))
    }

    /// If not, the run has been given something to wait for.
    async fn may_start(&self, run: &mut Saved<Run>, input: Option<&Input>, shift: &Shift) -> Result<bool> {
        if let Some(seat) = &shift.seat
            && !self.engine.take_share(seat, run).await?
        {
            return Ok(false);
        }
        match input.filter(|_| run.started_at.is_none()) {
            Some(input) => self.engine.pass_live_rules(run, &input.payload).await,
            None => Ok(true),
        }
    }

    /// `None` if another worker was first. A write that is not confirmed is tried again, since a lease that
    /// nobody used would count as a crash.
    async fn lease(&self, run: &mut Saved<Run>) -> Result<Option<Presence>> {
        let engine = &*self.engine;
        let presence = engine.presences.enter(engine.random());
        let is_steady = engine.now() >= engine.started + STEADY_AFTER;
        let mut backoff = engine.backoff();
        loop {
            match engine.change(run, |run, now| run.start(presence.token, is_steady, now)).await {
                Err(Error::Unavailable(_)) if backoff.wait().await => {}
                result => return result.map(|_| run.is_leased_to(presence.token).then_some(presence)),
            }
        }
    }

    /// Fails a run that can never start, so that it does not hold its key for ever.
    async fn abandon(&self, mut run: Saved<Run>, why: &str) -> Result<()> {
        let fail = |run: &mut Run, now| {
            let would_start = run.duty(now) == Duty::Start;
            run.fail(Verdict::technical(why), now);
            would_start
        };
        self.engine.change(&mut run, fail).await?;
        self.engine.tend(&mut run).await.map(drop)
    }

    /// Executes the run, and gives its record once this worker has let go of it.
    async fn attend(&self, attempt: Attempt) -> Result<Saved<Run>> {
        let execution = async {
            // The start must be durable first, or a crash could hide that the work was begun.
            attempt.sync().await?;
            self.executor.execute(&attempt).await
        };
        let heartbeat = async {
            loop {
                tokio::time::sleep(HEARTBEAT).await;
                attempt.beat().await?;
            }
        };
        let step = tokio::select! {
            biased;
            () = attempt.presence.cancelled() => Err(Error::LeaseLost),
            step = execution => step,
            lost = heartbeat => lost,
        };
        let recorded = match step {
            Ok(step) => attempt.conclude(step).await,
            Err(error @ (Error::LeaseLost | Error::Unavailable(_))) => Err(error),
            Err(Error::Crashed(why)) => {
                attempt.log(Level::Warn, &why);
                attempt.write(|run, now| run.interrupt(Crash::Script, 0.0, now)).await
            }
            Err(error) => attempt.conclude(Step::Done(Verdict::technical(error))).await,
        };
        match recorded {
            Ok(()) | Err(Error::LeaseLost) => attempt.release().await,
            Err(error) => Err(error),
        }
    }
}
