//! What a task is polled with, what it answers, and the list of the types of task.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::definitions::action::{Action, ActionTemplate};
use oncue_model::definitions::workflow::State;
use oncue_model::definitions::workflow::machine::{Position, TaskEnd};
use oncue_model::definitions::workflow::task::Task;
use oncue_model::expression::template::{Template, ValueTemplate};
use oncue_model::expression::{self, EvalError, Expression};
use oncue_model::values::outcome::{Outcome, Verdict};

use super::checkpoint::Checkpoint;
use super::variables::Variables;
use super::{child, gate, map, script, shell, timer, tool, wait};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

pub async fn poll(context: &mut TaskContext<'_>) -> WorkResult<Poll> {
    let state = context.state;
    match &state.task {
        Task::Script(task) => script::poll(context, task).await,
        Task::Child(task) => child::poll(context, task).await,
        Task::Shell(task) => shell::poll(context, task).await,
        Task::Tool(task) => tool::poll(context, task).await,
        Task::Gate(task) => gate::poll(context, task).await,
        Task::Timer(task) => timer::poll(context, task).await,
        Task::Wait(task) => wait::poll(context, task).await,
        Task::Map(task) => map::poll(context, task).await,
        Task::Condition(_) | Task::Terminal(_) => Err(Failure::technical("this state is no task")),
    }
}

pub enum Poll {
    Ended(TaskEnd),
    /// The run sleeps until this time, or until it is woken.
    Waits(Time),
}

impl Poll {
    pub fn timed_out() -> Self {
        Verdict::error(Outcome::Timeout, "timeout").into()
    }
}

impl From<Verdict> for Poll {
    fn from(verdict: Verdict) -> Self {
        Self::Ended(verdict.into())
    }
}

pub struct TaskContext<'a> {
    pub scope: Scope<'a>,
    pub state: &'a State,
    pub checkpoint: &'a mut Checkpoint,
    pub variables: &'a Variables<'a>,
    /// The task's timeout has passed. It stops what it has started, unless that has ended in time.
    pub expired: bool,
}

impl TaskContext<'_> {
    pub fn position(&self) -> &Position {
        &self.checkpoint.point.position
    }

    /// Waits until the run is woken, or the task times out.
    pub fn wait(&self) -> Poll {
        if self.expired { Poll::timed_out() } else { Poll::Waits(Time::NEVER) }
    }

    /// When a task that waits times out. A task that holds its worker enforces its timeout itself.
    pub fn deadline(&self) -> Option<Time> {
        match self.state.timeout {
            Some(timeout) if self.state.task.waits() => Some(self.position().since + timeout),
            _ => None,
        }
    }

    /// Calls `evaluate` with the variables that `expressions` read.
    pub async fn evaluate<T>(
        &self,
        expressions: Vec<&Expression>,
        evaluate: impl FnOnce(expression::Scope) -> Result<T, EvalError>,
    ) -> WorkResult<T> {
        self.variables.evaluate(self.checkpoint, expressions, evaluate).await
    }

    pub async fn text(&self, template: &Template) -> WorkResult<String> {
        self.evaluate(template.expressions().collect(), |scope| template.text(scope)).await
    }

    pub async fn value(&self, template: &ValueTemplate) -> WorkResult {
        self.evaluate(template.expressions(), |scope| template.value(scope)).await
    }

    pub async fn action(&self, template: &ActionTemplate) -> WorkResult<Action> {
        self.evaluate(template.expressions(), |scope| template.resolve(scope)).await
    }
}

/// When to check again whether children that are winding down have stopped. The pause grows with the wait.
///
/// A child wakes its parent when it ends, but the child's own children do not, so the parent has to poll.
pub fn next_recheck(waiting_since: Time, now: Time) -> Time {
    now + (now.since(waiting_since) / 4).clamp(Duration::from_secs(1), Duration::from_secs(30))
}
