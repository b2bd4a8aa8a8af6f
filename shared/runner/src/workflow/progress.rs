//! A workflow's checkpoint, and the variables that its expressions read.

use std::collections::{BTreeMap, BTreeSet};

use oncue_engine::attempt::Attempt;
use oncue_engine::stored::Stored;
use oncue_model::definitions::action::{Action, ActionTemplate};
use oncue_model::definitions::workflow::Workflow;
use oncue_model::definitions::workflow::machine::Position;
use oncue_model::definitions::workflow::resume::{Setback, Try};
use oncue_model::expression::{EvalError, Expression, Scope};
use oncue_model::values::envelope::RunId;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;

use super::Turn;
use super::map::Mapping;

use crate::failure::{Done, Failure};

/// [`StoppingPoint`](oncue_model::definitions::workflow::resume::StoppingPoint) reads a part of it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Progress {
    pub position: Position,
    pub began: Time,
    /// Counts against `maxTaskSpawns`.
    pub tasks: u32,
    /// What `storeAs` has stored.
    pub values: BTreeMap<String, Stored>,
    /// For each event and key, the last delivery that a task has received.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub received: BTreeMap<String, String>,
    /// The log has been told that the task waits.
    #[serde(default)]
    pub waiting: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapping: Option<Mapping>,
    /// The run has come to a terminal state.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_ended: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub setback: Option<Setback>,
    /// The first of the runs that this one resumes, and when it was accepted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub first: Option<(RunId, Time)>,
    /// Of the task in hand, in the runs that this one resumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_tries: Vec<Try>,
    /// States that succeeded in those runs after that task, with their outcomes. Each is passed once without being run.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub done: Vec<(String, String)>,
    /// The tasks that can act outside the run, and have succeeded.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub acted: BTreeSet<String>,
    /// The task in hand has `onCrash: fail`, and has begun.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub begun: bool,
    /// The try of the run that this belongs to. Format 1 does not tell.
    #[serde(default)]
    pub retries: Option<u32>,
    /// No task begins until all that this run's earlier tries waited for has stopped. It may be the run itself.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<RunId>,
    /// Conditions since the last task.
    #[serde(skip)]
    pub decisions: u32,
}

impl Progress {
    pub fn new(start: &str, now: Time) -> Self {
        let (values, received) = Default::default();
        Self {
            position: Position::at(start, 0, now),
            began: now,
            tasks: 0,
            values,
            received,
            waiting: false,
            mapping: None,
            has_ended: false,
            setback: None,
            first: None,
            earlier_tries: Vec::new(),
            done: Vec::new(),
            acted: BTreeSet::new(),
            begun: false,
            retries: None,
            follows: None,
            decisions: 0,
        }
    }

    pub fn go_to(&mut self, next: Position) {
        self.earlier_tries.retain(|_| next.tries > 0);
        (self.position, self.waiting, self.mapping, self.decisions) = (next, false, None, 0);
        self.tasks += 1;
    }
}

/// Fetches only what expressions read, so that a step's cost does not follow all that the run has stored.
pub struct Variables<'a> {
    attempt: &'a Attempt,
    workflow: &'a Workflow,
    params: OnceCell<Json>,
}

impl<'a> Variables<'a> {
    pub fn new(attempt: &'a Attempt, workflow: &'a Workflow) -> Self {
        Self { attempt, workflow, params: OnceCell::new() }
    }

    async fn params(&self) -> Done<&Json> {
        let load = || async {
            let input = self.attempt.input().await?;
            let given =
                input.action.params_with(self.attempt.run.envelope.source.payload_name(), &input.payload);
            self.workflow.parameters.apply(&given).map_err(Failure::technical)
        };
        self.params.get_or_try_init(load).await
    }

    /// Calls `evaluate` with a scope that has all that `expressions` read.
    pub async fn evaluate<T>(
        &self,
        progress: &Progress,
        expressions: Vec<&Expression>,
        evaluate: impl FnOnce(Scope) -> Result<T, EvalError>,
    ) -> Done<T> {
        let params = if expressions.iter().any(|expression| expression.reads("params")) {
            Some(self.params().await?)
        } else {
            None
        };
        let read =
            expressions.iter().map(|expression| expression.members_read("state")).collect::<Option<Vec<_>>>();
        let (read, mut state) =
            (read.map(|names| names.into_iter().flatten().collect::<BTreeSet<_>>()), Vec::new());
        for (name, stored) in progress
            .values
            .iter()
            .filter(|(name, _)| read.as_ref().is_none_or(|read| read.contains(name.as_str())))
            .collect::<Vec<_>>()
        {
            state.push((name, self.attempt.fetch(stored).await?));
        }
        let state = Json::object(state);
        Ok(evaluate(&|variable| match variable {
            "params" => params.cloned(),
            "state" => Some(state.clone()),
            "settings" => Some(self.attempt.project.config.settings.clone()),
            _ => None,
        })?)
    }

    pub fn max_tasks(&self) -> u32 {
        self.workflow.max_tasks
    }
}

impl Turn<'_> {
    pub async fn evaluate<T>(
        &self,
        expressions: Vec<&Expression>,
        evaluate: impl FnOnce(Scope) -> Result<T, EvalError>,
    ) -> Done<T> {
        self.variables.evaluate(self.progress, expressions, evaluate).await
    }

    pub async fn action(&self, template: &ActionTemplate) -> Done<Action> {
        self.evaluate(template.expressions(), |scope| template.resolve(scope)).await
    }
}
