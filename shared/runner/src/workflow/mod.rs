//! Drives a workflow's state machine: polls the task in hand, records its end, and goes on.
//!
//! A task is polled anew after every wake-up and crash, and finds out from the store how far it has
//! come. Whatever it starts has an id derived from the step, so it starts nothing twice.

pub mod child;
mod condition;
mod gate;
mod map;
mod progress;
pub mod resume;
mod script;
mod shell;
mod terminal;
mod timer;
mod tool;
mod wait;
pub mod warnings;

use std::time::Duration;

use oncue_engine::attempt::{Attempt, retrying};
use oncue_engine::log::{EventType, Level};
use oncue_engine::worker::Step;
use oncue_engine::{Error, Result};
use oncue_model::definitions::retry::RetryFrom;
use oncue_model::definitions::trigger::OnCrash;
use oncue_model::definitions::workflow::machine::{Move, Position, TaskEnd};
use oncue_model::definitions::workflow::task::Task;
use oncue_model::definitions::workflow::{State, Workflow};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Time};
use serde_json::json;

use self::progress::{Progress, Variables};
use crate::Runner;
use crate::failure::{Done, Failure, settled};
use crate::scope::{Reach, Scope};

/// Children nudge their parent when they end, but their own children do not. This is when it next looks whether
/// those have stopped: the longer it has waited, the later.
fn next_recheck(waiting_since: Time, now: Time) -> Time {
    now + (now.since(waiting_since) / 4).clamp(Duration::from_secs(1), Duration::from_secs(30))
}

/// What polling a task comes to.
pub enum Poll {
    Ended(TaskEnd),
    /// Until this time, or a nudge.
    Waits(Time),
}

impl From<Verdict> for Poll {
    fn from(verdict: Verdict) -> Self {
        Self::Ended(verdict.into())
    }
}

/// What a task is polled with.
pub struct Turn<'a> {
    pub scope: Scope<'a>,
    pub state: &'a State,
    pub progress: &'a mut Progress,
    variables: &'a Variables<'a>,
    /// The task's timeout has passed. It stops what it has started, unless that has ended in time.
    pub expired: bool,
}

impl Turn<'_> {
    fn timed_out() -> Done<Poll> {
        Ok(Verdict::error(Outcome::Timeout, "timeout").into())
    }

    /// Waits for a nudge, or for the timeout.
    fn waits(&self) -> Done<Poll> {
        if self.expired { Self::timed_out() } else { Ok(Poll::Waits(Time::NEVER)) }
    }

    fn deadline(&self) -> Option<Time> {
        self.state
            .timeout
            .filter(|_| self.state.task.waits())
            .map(|timeout| self.progress.position.since + timeout)
    }

    async fn poll(&mut self) -> Done<Poll> {
        match &self.state.task {
            Task::Script(task) => script::poll(self, task).await,
            Task::Child(task) => child::poll(self, task).await,
            Task::Shell(task) => shell::poll(self, task).await,
            Task::Tool(task) => tool::poll(self, task).await,
            Task::Gate(task) => gate::poll(self, task).await,
            Task::Timer(task) => timer::poll(self, task).await,
            Task::Wait(task) => wait::poll(self, task).await,
            Task::Map(task) => map::poll(self, task).await,
            Task::Condition(_) | Task::Terminal(_) => Err(Failure::technical("this state is no task")),
        }
    }
}

struct Driver<'a> {
    runner: &'a Runner,
    attempt: &'a Attempt,
    workflow: &'a Workflow,
    progress: Progress,
    variables: Variables<'a>,
    /// A task has ended since the last checkpoint.
    unrecorded: bool,
}

/// Where the attempt goes on, and whether that has yet to be recorded.
async fn starting_point(attempt: &Attempt, workflow: &Workflow) -> Result<(Progress, bool)> {
    let run = &attempt.run;
    let now = attempt.engine.now();
    let Some(stored) = &run.progress else {
        return Ok(match resume::resumable(attempt).await? {
            Some(earlier) => (resume::progress_from(attempt, workflow, &earlier).await?, true),
            None => (
                Progress {
                    follows: (run.tally.retries > 0).then(|| run.id()),
                    ..Progress::new(&workflow.start, now)
                },
                false,
            ),
        });
    };
    let progress: Progress =
        attempt.fetch(stored).await?.read().map_err(|error| Error::Unreadable(error.to_string()))?;
    if progress.retries.is_some_and(|retries| retries < run.tally.retries) {
        Ok((progress.rewound(run, workflow, now)?, true))
    } else {
        Ok((progress, false))
    }
}

pub async fn execute(runner: &Runner, attempt: &Attempt) -> Result<Step> {
    let workflow = attempt
        .project
        .workflow(attempt.run.envelope.target.trim_start_matches("workflow:"))
        .map_err(Error::NotFound)?;
    let (mut progress, unrecorded) = starting_point(attempt, workflow).await?;
    progress.retries = Some(attempt.run.tally.retries);
    let mut driver = Driver {
        runner,
        attempt,
        workflow,
        progress,
        variables: Variables::new(attempt, workflow),
        unrecorded,
    };
    if !driver.has_earlier_work_stopped().await? {
        return Ok(Step::Sleep {
            progress: Json::of(&driver.progress),
            until: next_recheck(driver.progress.began, attempt.engine.now()),
            release_key: false,
        });
    }
    loop {
        match driver.advance().await? {
            Some(Step::Done(verdict)) if verdict.outcome != Outcome::Success => {
                // What a map has stored was discarded when it ended.
                driver.progress.mapping = None;
                let objection = driver.progress.objection_to_retrying(workflow);
                return Ok(Step::Stopped { verdict, progress: Json::of(&driver.progress), objection });
            }
            Some(step) => return Ok(step),
            None => {}
        }
    }
}

impl<'a> Driver<'a> {
    fn position(&self) -> &Position {
        &self.progress.position
    }

    /// Whether the children of the try or the run that this one goes on from have all stopped. Its clock starts then.
    async fn has_earlier_work_stopped(&mut self) -> Result<bool> {
        let Some(earlier) = self.progress.follows else { return Ok(true) };
        let Attempt { engine, run, .. } = self.attempt;
        let name = run.reference().with_id(earlier);
        let stop = || async {
            if earlier == run.id() {
                engine.wind_down_dependents(run, run.tally.retries).await
            } else {
                engine.wind_down(&name).await
            }
        };
        let has_stopped = self.attempt.persist(stop).await?;
        if has_stopped {
            self.progress.follows = None;
            self.progress.began = engine.now();
            self.progress.position.since = engine.now();
        }
        Ok(has_stopped)
    }

    fn fail(&self, outcome: Outcome, error: String) -> Option<Step> {
        Some(Step::Done(Verdict::new(
            outcome,
            Json::object([("error", &error), ("state", &self.position().state)]),
        )))
    }

    fn sleep(&self, until: Time, release_key: bool) -> Option<Step> {
        let bound = self.workflow.max_wallclock.map_or(Time::NEVER, |longest| self.progress.began + longest);
        Some(Step::Sleep { progress: Json::of(&self.progress), until: until.min(bound), release_key })
    }

    /// Takes one step, and tells how the attempt ends if it does.
    async fn advance(&mut self) -> Result<Option<Step>> {
        let (attempt, workflow, now) = (self.attempt, self.workflow, self.attempt.engine.now());
        let name = self.position().state.clone();
        let state = workflow
            .states
            .get(&name)
            .ok_or_else(|| Error::NotFound(format!("the workflow has no state `{name}`")))?;
        if std::mem::take(&mut self.progress.begun) {
            return self.after(&name, state, Verdict::interrupted().into()).await;
        }
        // A decision that fails counts as a task, so that a circle of them meets the bounds.
        let is_paused = self.position().tries > 0 && now < self.position().since;
        if state.task.kind().only_decides() && !is_paused && self.progress.tasks <= workflow.max_tasks {
            return self.decide(&name, state).await;
        } else if let Some(end) = self.progress.take_done() {
            attempt.log(
                Level::Info,
                &format!("`{name}` is passed over, as it succeeded in the run that this one resumes"),
            );
            return Ok(self.move_on(&name, state, end));
        } else if let Some(longest) =
            workflow.max_wallclock.filter(|longest| now >= self.progress.began + *longest)
        {
            return Ok(self.fail(
                Outcome::Timeout,
                format!("the workflow has run past its maxWallclockSeconds, {}", longest.as_secs()),
            ));
        } else if self.progress.tasks >= workflow.max_tasks {
            return Ok(self.fail(
                Outcome::TechnicalError,
                format!("the workflow has reached its maxTaskSpawns, {}", workflow.max_tasks),
            ));
        } else if is_paused {
            return Ok(self.sleep(self.position().since, false));
        } else if !attempt.shift.has_time_for(needs(state), now) {
            return Ok(self.sleep(now, false));
        }
        // The children of a task that waits are at most once themselves.
        self.progress.begun = state.on_crash == OnCrash::Fail && !state.task.waits();
        // A timer changes nothing outside, so what came before it is recorded as the run goes to sleep.
        if self.progress.begun || self.unrecorded && !matches!(state.task, Task::Timer(_)) {
            attempt.checkpoint(&Json::of(&self.progress)).await?;
            self.unrecorded = false;
        }
        self.progress.begun = false;
        if attempt.is_winding_down().await {
            return Ok(self.sleep(now, false));
        }
        match self.poll(state).await? {
            Poll::Ended(end) => self.after(&name, state, end).await,
            Poll::Waits(until) => {
                if !std::mem::replace(&mut self.progress.waiting, true) {
                    let until = (until != Time::NEVER).then(|| until.to_string());
                    attempt.note(
                        EventType::TaskWaiting,
                        &Json::of(&json!({"state": name, "type": state.task.kind(), "until": until})),
                    );
                }
                Ok(self.sleep(until, state.release_key))
            }
        }
    }

    async fn poll(&mut self, state: &'a State) -> Result<Poll> {
        let (attempt, step) = (self.attempt, self.position().step.to_string());
        let lineage = attempt.run.origin.lineage.limited_to(self.workflow.allowed_tools.as_deref());
        let scope = Scope::new(self.runner, attempt, Reach::Process, lineage, step)
            .able_to_wait()
            .under(state.on_crash);
        let mut turn =
            Turn { scope, state, progress: &mut self.progress, variables: &self.variables, expired: false };
        let deadline = turn.deadline();
        let mut backoff = attempt.engine.backoff();
        turn.expired = deadline.is_some_and(|deadline| deadline <= attempt.engine.now());
        loop {
            match settled(turn.poll().await) {
                Err(Error::Unavailable(_)) if state.task.waits() && backoff.wait().await => {}
                Ok(Poll::Waits(until)) => return Ok(Poll::Waits(until.min(deadline.unwrap_or(Time::NEVER)))),
                polled => return polled,
            }
        }
    }

    async fn after(&mut self, name: &str, state: &State, end: TaskEnd) -> Result<Option<Step>> {
        let attempt = self.attempt;
        if let Some(name) = &state.store_as {
            self.progress.outdate(self.workflow, name);
            let stored = attempt.keep(&end.verdict.output).await?;
            if let Some(replaced) = self.progress.values.insert(name.clone(), stored) {
                attempt.discard(replaced);
            }
        }
        Ok(self.move_on(name, state, end))
    }

    fn move_on(&mut self, name: &str, state: &State, end: TaskEnd) -> Option<Step> {
        let (attempt, engine) = (self.attempt, &self.attempt.engine);
        let next = self.position().after(state, &end, engine.now(), engine.chance());
        // Deciding again would come to the same, so a run is never resumed at a condition that was caught.
        if !matches!(next, Move::Retry(_)) && !state.task.kind().only_decides() {
            self.progress.note_end(&attempt.run, state, &end, matches!(next, Move::To(_)));
        }
        let error = (end.verdict.outcome != Outcome::Success).then(|| end.verdict.message());
        self.note_end(
            name,
            state,
            &end.word,
            error,
            if let Move::To(next) = &next { Some(&next.state) } else { None },
        );
        match next {
            Move::To(next) => self.progress.go_to(next),
            Move::Retry(next) => {
                attempt.note(EventType::Retrying, &retrying(&end.verdict, next.since));
                let goes_on = state.retry.as_ref().is_some_and(|retry| retry.from == RetryFrom::Failure);
                let has_children = matches!(state.task, Task::Child(_) | Task::Map(_));
                self.progress.earlier_tries =
                    if goes_on && has_children { self.progress.tries(&attempt.run) } else { Vec::new() };
                self.progress.go_to(next);
            }
            Move::Fail(verdict) => return Some(Step::Done(verdict)),
        }
        self.unrecorded = true;
        None
    }

    fn note_end(&self, name: &str, state: &State, outcome: &str, error: Option<String>, next: Option<&str>) {
        let mut event = json!({"state": name, "type": state.task.kind(), "outcome": outcome});
        for (field, value) in [("error", error.as_deref()), ("next", next)] {
            value.into_iter().for_each(|value| event[field] = value.into());
        }
        self.attempt.note(EventType::TaskEnded, &Json::of(&event));
    }

    /// Conditions and terminals do nothing that would need a checkpoint.
    async fn decide(&mut self, name: &str, state: &State) -> Result<Option<Step>> {
        let decided = match &state.task {
            Task::Condition(condition) => {
                condition::choose(&self.variables, &self.progress, condition).await.map(Ok)
            }
            Task::Terminal(terminal) => {
                terminal::verdict(&self.variables, &self.progress, terminal).await.map(Err)
            }
            _ => Err(Failure::technical("this state decides nothing")),
        };
        match decided {
            Ok(Ok(next)) if self.progress.decisions as usize <= self.workflow.states.len() => {
                self.note_end(name, state, "success", None, Some(next));
                self.progress.decisions += 1;
                self.progress.position.state = next.to_owned();
                Ok(None)
            }
            Ok(Ok(_)) => Ok(self.fail(
                Outcome::TechnicalError,
                "conditions lead in a circle, with no task that could change them".into(),
            )),
            Ok(Err(verdict)) => {
                self.note_end(name, state, &verdict.outcome.to_string(), None, None);
                self.progress.has_ended = true;
                Ok(Some(Step::Done(verdict)))
            }
            Err(failure) => {
                tokio::task::yield_now().await;
                self.after(name, state, failure.verdict()?.into()).await
            }
        }
    }
}

/// How much of a worker's time the task must have.
fn needs(state: &State) -> Duration {
    state.task.holds_for(state.timeout)
        + if matches!(state.task, Task::Shell(_)) { crate::shell::OVERHEAD } else { Duration::ZERO }
}
