//! The loop that takes a workflow from state to state, for as long as one attempt lasts.

use std::time::Duration;

use oncue_engine::run::{EventType, Level};
use oncue_engine::worker::{Attempt, Step, retrying};
use oncue_engine::{Error, Result};
use oncue_model::definitions::retry::RetryFrom;
use oncue_model::definitions::trigger::OnCrash;
use oncue_model::definitions::workflow::machine::{Move, Position, TaskEnd};
use oncue_model::definitions::workflow::task::Task;
use oncue_model::definitions::workflow::{State, Workflow};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Time};
use serde_json::json;

use super::checkpoint::Checkpoint;
use super::resume::StartingPoint;
use super::task::{self, Poll, TaskContext, next_recheck};
use super::variables::Variables;
use super::{condition, terminal};
use crate::failure::{Failure, or_verdict};
use crate::scope::{Scope, ScopeKind};
use crate::{Runner, shell};

/// Its methods return `Some(step)` to end the attempt, and `None` to go on.
pub struct Driver<'a> {
    runner: &'a Runner,
    attempt: &'a Attempt,
    workflow: &'a Workflow,
    checkpoint: Checkpoint,
    variables: Variables<'a>,
    /// The checkpoint has moved to another task since it was last saved.
    is_unsaved: bool,
}

/// What a condition or a terminal state comes to.
enum Decision<'a> {
    GoTo(&'a str),
    End(Verdict),
}

impl<'a> Driver<'a> {
    pub fn new(
        runner: &'a Runner,
        attempt: &'a Attempt,
        workflow: &'a Workflow,
        start: StartingPoint,
    ) -> Self {
        let StartingPoint { mut checkpoint, is_unsaved } = start;
        checkpoint.retries = Some(attempt.run.retries());
        let variables = Variables::new(attempt, workflow);
        Self { runner, attempt, workflow, checkpoint, variables, is_unsaved }
    }

    pub async fn run(mut self) -> Result<Step> {
        if !self.stop_earlier_children().await? {
            let until = next_recheck(self.checkpoint.began, self.attempt.engine.now());
            return Ok(Step::Sleep { checkpoint: Json::of(&self.checkpoint), until, release_key: false });
        }
        loop {
            match self.advance().await? {
                Some(Step::Done(verdict)) if verdict.outcome != Outcome::Success => {
                    // A map discards its pages when it ends, so the checkpoint must not refer to them.
                    self.checkpoint.map = None;
                    let objection = self.checkpoint.point.objection_to_retrying(self.workflow);
                    return Ok(Step::Stopped { verdict, checkpoint: Json::of(&self.checkpoint), objection });
                }
                Some(step) => return Ok(step),
                None => {}
            }
        }
    }

    fn position(&self) -> &Position {
        &self.checkpoint.point.position
    }

    /// Winds down the children of the try or the run that this one goes on from, and returns whether they
    /// have all stopped. The workflow's time limits count from that moment.
    async fn stop_earlier_children(&mut self) -> Result<bool> {
        let Some(earlier) = self.checkpoint.follows else { return Ok(true) };
        let Attempt { engine, run, .. } = self.attempt;
        let have_stopped = if earlier == run.id() {
            engine.dependents.wind_down_tries(run, run.retries()).await?
        } else {
            engine.dependents.wind_down(&run.reference().with_id(earlier)).await?
        };
        if have_stopped {
            self.checkpoint.follows = None;
            self.checkpoint.began = engine.now();
            self.checkpoint.point.position.since = engine.now();
        }
        Ok(have_stopped)
    }

    fn fail(&self, outcome: Outcome, error: String) -> Step {
        let output = Json::object([("error", &error), ("state", &self.position().state)]);
        Step::Done(Verdict::new(outcome, output))
    }

    fn sleep(&self, until: Time, release_key: bool) -> Step {
        let limit =
            self.workflow.max_wallclock.map_or(Time::NEVER, |longest| self.checkpoint.began + longest);
        Step::Sleep { checkpoint: Json::of(&self.checkpoint), until: until.min(limit), release_key }
    }

    /// Deals with the current state.
    async fn advance(&mut self) -> Result<Option<Step>> {
        let attempt = self.attempt;
        let workflow = self.workflow;
        let now = attempt.engine.now();
        let name = self.position().state.clone();
        let Some(state) = workflow.states.get(&name) else {
            return Err(Error::NotFound(format!("the workflow has no state `{name}`")));
        };
        if self.checkpoint.point.task_has_begun {
            // Only a crash in the middle of the task leaves this set.
            self.checkpoint.point.task_has_begun = false;
            if matches!(state.task, Task::Shell(_)) {
                self.attempt.unlock_all_workspaces().await?;
            }
            return self.finish_task(&name, state, Verdict::interrupted().into()).await;
        }
        let awaits_retry = self.position().tries > 0 && now < self.position().since;
        // A decision that fails counts as a task, so that a loop of such failures runs into the limits below.
        if state.task.kind().only_decides() && !awaits_retry && self.checkpoint.tasks <= workflow.max_tasks {
            return self.decide(&name, state).await;
        }
        if let Some(end) = self.checkpoint.take_earlier_success() {
            let message =
                format!("`{name}` is passed over, as it succeeded in the run that this one resumes");
            attempt.log(Level::Info, &message);
            return Ok(self.follow_route(&name, state, end));
        }
        if let Some(failed) = self.check_limits(now) {
            return Ok(Some(failed));
        }
        if awaits_retry {
            return Ok(Some(self.sleep(self.position().since, false)));
        }
        if !attempt.deadline.has_time_for(time_needed(state), now) {
            return Ok(Some(self.sleep(now, false)));
        }
        self.save_before_task(state).await?;
        if attempt.is_winding_down().await {
            return Ok(Some(self.sleep(now, false)));
        }
        match self.poll(state).await? {
            Poll::Ended(end) => self.finish_task(&name, state, end).await,
            Poll::Waits(until) => {
                self.log_waiting(&name, state, until);
                Ok(Some(self.sleep(until, state.release_key)))
            }
        }
    }

    /// Fails the run if it has used up its time or its tasks.
    fn check_limits(&self, now: Time) -> Option<Step> {
        if let Some(longest) = self.workflow.max_wallclock
            && now >= self.checkpoint.began + longest
        {
            let error = format!("the workflow has run past its maxWallclockSeconds, {}", longest.as_secs());
            return Some(self.fail(Outcome::Timeout, error));
        }
        if self.checkpoint.tasks >= self.workflow.max_tasks {
            let error = format!("the workflow has reached its maxTaskSpawns, {}", self.workflow.max_tasks);
            return Some(self.fail(Outcome::TechnicalError, error));
        }
        None
    }

    /// Saves the checkpoint, so that a crash in this task repeats no earlier one.
    async fn save_before_task(&mut self, state: &State) -> Result<()> {
        // A task that waits needs no mark: the children that do its work inherit its `onCrash`.
        let is_at_most_once = state.on_crash == OnCrash::Fail && !state.task.waits();
        // A timer changes nothing outside, so the save that comes with going to sleep is early enough.
        let is_timer = matches!(state.task, Task::Timer(_));
        if is_at_most_once || (self.is_unsaved && !is_timer) {
            self.checkpoint.point.task_has_begun = is_at_most_once;
            self.attempt.checkpoint(&Json::of(&self.checkpoint)).await?;
            self.checkpoint.point.task_has_begun = false;
            self.is_unsaved = false;
        }
        Ok(())
    }

    async fn poll(&mut self, state: &'a State) -> Result<Poll> {
        let attempt = self.attempt;
        let step = self.position().step.to_string();
        let lineage = attempt.run.origin.lineage.limited_to(self.workflow.allowed_tools.as_deref());
        let scope = Scope::new(self.runner, attempt, ScopeKind::Process, lineage, step)
            .able_to_wait()
            .with_on_crash(state.on_crash);
        let mut context = TaskContext {
            scope,
            state,
            checkpoint: &mut self.checkpoint,
            variables: &self.variables,
            expired: false,
        };
        let deadline = context.deadline();
        context.expired = deadline.is_some_and(|deadline| deadline <= attempt.engine.now());
        match or_verdict(task::poll(&mut context).await)? {
            Poll::Waits(until) => Ok(Poll::Waits(until.min(deadline.unwrap_or(Time::NEVER)))),
            ended => Ok(ended),
        }
    }

    /// Stores the task's output under its `storeAs`, and leaves its state.
    async fn finish_task(&mut self, name: &str, state: &State, end: TaskEnd) -> Result<Option<Step>> {
        if let Some(variable) = &state.store_as {
            self.checkpoint.forget_successes_that_read(self.workflow, variable);
            let stored = self.attempt.store(&end.verdict.output).await?;
            if let Some(replaced) = self.checkpoint.values.insert(variable.clone(), stored) {
                self.attempt.discard(replaced);
            }
        }
        Ok(self.follow_route(name, state, end))
    }

    /// Goes where the state's `retry`, `on` or `catch` leads after `end`.
    fn follow_route(&mut self, name: &str, state: &State, end: TaskEnd) -> Option<Step> {
        let attempt = self.attempt;
        let next = self.position().after(state, &end, attempt.engine.now(), attempt.engine.chance());
        let next_state = match &next {
            Move::To(position) => Some(position.state.as_str()),
            Move::Retry(_) | Move::Fail(_) => None,
        };
        // A condition that failed would fail again on the same values, so a resume never goes back to one.
        if !matches!(next, Move::Retry(_)) && !state.task.kind().only_decides() {
            self.checkpoint.record_end(&attempt.run, state, &end, next_state.is_some());
        }
        let error = (end.verdict.outcome != Outcome::Success).then(|| end.verdict.message());
        self.log_end(name, state, &end.word, error.as_deref(), next_state);
        match next {
            Move::To(position) => self.checkpoint.go_to(position),
            Move::Retry(position) => {
                attempt.log_event(EventType::Retrying, &retrying(&end.verdict, position.since));
                let resumes = state.retry.as_ref().is_some_and(|retry| retry.from == RetryFrom::Failure);
                let has_children = matches!(state.task, Task::Child(_) | Task::Map(_));
                self.checkpoint.earlier_tries =
                    if resumes && has_children { self.checkpoint.tries(&attempt.run) } else { Vec::new() };
                self.checkpoint.go_to(position);
            }
            Move::Fail(verdict) => return Some(Step::Done(verdict)),
        }
        self.is_unsaved = true;
        None
    }

    /// Evaluates a condition or a terminal state. Neither has an effect, so no checkpoint is saved for them.
    async fn decide(&mut self, name: &str, state: &State) -> Result<Option<Step>> {
        let decision = match &state.task {
            Task::Condition(task) => {
                condition::choose(&self.variables, &self.checkpoint, task).await.map(Decision::GoTo)
            }
            Task::Terminal(task) => {
                terminal::verdict(&self.variables, &self.checkpoint, task).await.map(Decision::End)
            }
            _ => Err(Failure::technical("this state decides nothing")),
        };
        match decision {
            Ok(Decision::GoTo(_)) if self.checkpoint.decisions > self.workflow.states.len() => {
                let error = "conditions lead in a circle, with no task that could change them";
                Ok(Some(self.fail(Outcome::TechnicalError, error.into())))
            }
            Ok(Decision::GoTo(next)) => {
                self.log_end(name, state, "success", None, Some(next));
                self.checkpoint.decisions += 1;
                self.checkpoint.point.position.state = next.to_owned();
                Ok(None)
            }
            Ok(Decision::End(verdict)) => {
                self.log_end(name, state, &verdict.outcome.to_string(), None, None);
                self.checkpoint.point.reached_terminal = true;
                Ok(Some(Step::Done(verdict)))
            }
            Err(failure) => {
                // A loop of failing conditions may await nothing else, and must not starve the lease's
                // renewal.
                tokio::task::yield_now().await;
                self.finish_task(name, state, failure.verdict()?.into()).await
            }
        }
    }

    /// Logs that the task waits, only the first time that it does.
    fn log_waiting(&mut self, name: &str, state: &State, until: Time) {
        if self.checkpoint.has_logged_waiting {
            return;
        }
        self.checkpoint.has_logged_waiting = true;
        let until = (until != Time::NEVER).then(|| until.to_string());
        let event = json!({"state": name, "type": state.task.kind(), "until": until});
        self.attempt.log_event(EventType::TaskWaiting, &Json::of(&event));
    }

    fn log_end(&self, name: &str, state: &State, outcome: &str, error: Option<&str>, next: Option<&str>) {
        let mut event = json!({"state": name, "type": state.task.kind(), "outcome": outcome});
        if let Some(error) = error {
            event["error"] = error.into();
        }
        if let Some(next) = next {
            event["next"] = next.into();
        }
        self.attempt.log_event(EventType::TaskEnded, &Json::of(&event));
    }
}

/// How much time a worker must have left to begin the task.
fn time_needed(state: &State) -> Duration {
    let overhead = if matches!(state.task, Task::Shell(_)) { shell::OVERHEAD } else { Duration::ZERO };
    state.task.holds_for(state.timeout) + overhead
}
