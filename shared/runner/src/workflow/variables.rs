//! The variables that a workflow's expressions read: `params`, `state` and `settings`.

use std::collections::BTreeSet;

use oncue_engine::worker::Attempt;
use oncue_model::Json;
use oncue_model::definitions::workflow::Workflow;
use oncue_model::expression::{EvalError, Expression, Scope};
use tokio::sync::OnceCell;

use super::checkpoint::Checkpoint;
use crate::failure::{Failure, WorkResult};

/// Fetches only what expressions read, so that a step's cost does not grow with all that the run has stored.
pub struct Variables<'a> {
    attempt: &'a Attempt,
    workflow: &'a Workflow,
    params: OnceCell<Json>,
}

impl<'a> Variables<'a> {
    pub fn new(attempt: &'a Attempt, workflow: &'a Workflow) -> Self {
        Self { attempt, workflow, params: OnceCell::new() }
    }

    /// Calls `evaluate` with a scope that has all that `expressions` read.
    pub async fn evaluate<T>(
        &self,
        checkpoint: &Checkpoint,
        expressions: Vec<&Expression>,
        evaluate: impl FnOnce(Scope) -> Result<T, EvalError>,
    ) -> WorkResult<T> {
        let reads_params = expressions.iter().any(|expression| expression.reads("params"));
        let params = if reads_params { Some(self.params().await?) } else { None };
        let state = self.state(checkpoint, state_members_read(&expressions)).await?;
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

    async fn params(&self) -> WorkResult<&Json> {
        let load = || async {
            let input = self.attempt.input().await?;
            let payload_name = self.attempt.run.envelope.source.payload_name();
            let given = input.action.params_with(payload_name, &input.payload);
            self.workflow.parameters.apply(&given).map_err(Failure::technical)
        };
        self.params.get_or_try_init(load).await
    }

    /// The object of the stored values that are `wanted`, or with `None` of them all.
    async fn state(&self, checkpoint: &Checkpoint, wanted: Option<BTreeSet<&str>>) -> WorkResult {
        let mut members = Vec::new();
        for (name, stored) in &checkpoint.values {
            if wanted.as_ref().is_none_or(|wanted| wanted.contains(name.as_str())) {
                members.push((name, self.attempt.fetch(stored).await?));
            }
        }
        Ok(Json::object(members))
    }
}

/// `None` if an expression may read any member of `state`.
fn state_members_read<'e>(expressions: &[&'e Expression]) -> Option<BTreeSet<&'e str>> {
    let mut names = BTreeSet::new();
    for &expression in expressions {
        names.extend(expression.members_read("state")?);
    }
    Some(names)
}
