//! Where a workflow that has failed would go on, and whether that is safe.

use serde::{Deserialize, Serialize};

use super::Workflow;
use super::machine::Position;
use crate::Time;
use crate::values::envelope::RunId;

/// The last task whose failure a route caught, and what has succeeded since.
///
/// If the run then fails at a terminal state, a retry or a resume goes back to this task.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct CaughtFailure {
    pub state: String,
    /// The task's tries, newest first. Some of their children may have succeeded.
    pub tries: Vec<Try>,
    #[serde(rename = "since")]
    pub succeeded_since: Vec<SucceededTask>,
    /// The tasks that had acted outside the run by then, and which the `catch` route may have undone.
    /// `None` in a checkpoint of storage format 1.
    #[serde(default, rename = "earlier")]
    pub acted_before: Option<Vec<String>>,
    /// A crash cut the task short under `onCrash: fail`.
    #[serde(default)]
    pub interrupted: bool,
    /// The caught failure before this one, which counts again once this task has succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Box<CaughtFailure>>,
}

/// A task that has succeeded. It is stored as a pair.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(from = "(String, String)", into = "(String, String)")]
pub struct SucceededTask {
    pub state: String,
    /// As `on` names it, such as `approved`.
    pub outcome: String,
}

impl From<(String, String)> for SucceededTask {
    fn from((state, outcome): (String, String)) -> Self {
        Self { state, outcome }
    }
}

impl From<SucceededTask> for (String, String) {
    fn from(task: SucceededTask) -> Self {
        (task.state, task.outcome)
    }
}

/// One try of a task. The ids of its children are derived from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Try {
    pub run: RunId,
    pub retries: u32,
    pub step: u32,
    pub began: Time,
}

/// The part of a workflow's checkpoint that tells where it stopped.
///
/// Its members are stored among the checkpoint's own, so a whole checkpoint can be read as this type.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StoppingPoint {
    pub position: Position,
    #[serde(default, rename = "has_ended", skip_serializing_if = "std::ops::Not::not")]
    pub reached_terminal: bool,
    #[serde(default, rename = "setback", skip_serializing_if = "Option::is_none")]
    pub caught: Option<CaughtFailure>,
    /// The current task has `onCrash: fail`, and has begun.
    #[serde(default, rename = "begun", skip_serializing_if = "std::ops::Not::not")]
    pub task_has_begun: bool,
    /// From the run's record, not its checkpoint.
    #[serde(skip)]
    pub parent_has_acted: bool,
}

fn quoted_list<'a>(states: impl Iterator<Item = &'a String>) -> String {
    states.map(|state| format!("`{state}`")).collect::<Vec<_>>().join(", ")
}

/// Why work that a crash cut short under `onCrash: fail` is not begun again unless that is forced.
pub fn may_have_acted(what: &str) -> String {
    format!("{what} was interrupted under `onCrash: fail`, and may have had its effect")
}

/// For the log of a run in which `what` is not retried.
pub fn refusal_to_retry(what: &str, objection: &str) -> String {
    format!("{what} is not retried: {objection}. `retry: {{from: start}}` would run every task again")
}

impl StoppingPoint {
    /// Before the task of `state`, with nothing behind it.
    pub fn before(state: &str, now: Time) -> Self {
        Self {
            position: Position::at(state, 0, now),
            reached_terminal: false,
            caught: None,
            task_has_begun: false,
            parent_has_acted: false,
        }
    }

    /// For a run without a checkpoint.
    pub fn start_of(workflow: &Workflow) -> Self {
        Self::before(&workflow.start, Time::EPOCH)
    }

    /// Why a `retry` must not go on from here.
    pub fn objection_to_retrying(&self, workflow: &Workflow) -> Option<String> {
        if self.reached_terminal && self.caught.is_none() {
            let state = &self.position.state;
            return Some(format!(
                "it ended at `{state}` with no task that failed, so there is nothing to try again"
            ));
        }
        self.objection(workflow, false)
    }

    /// Why going on from here could repeat an effect or build on one that was undone. `interrupted` tells
    /// whether the run ended in a crash under `onCrash: fail`.
    pub fn objection(&self, workflow: &Workflow, interrupted: bool) -> Option<String> {
        match &self.caught {
            Some(caught) if self.reached_terminal => self.objection_to_going_back(caught, workflow),
            _ if interrupted || self.task_has_begun => {
                Some(may_have_acted(&format!("`{}`", self.position.state)))
            }
            _ => None,
        }
    }

    fn objection_to_going_back(&self, caught: &CaughtFailure, workflow: &Workflow) -> Option<String> {
        let failed = &caught.state;
        if caught.interrupted {
            return Some(may_have_acted(&format!("`{failed}`")));
        }
        let acts = |state: &&String| workflow.states.get(*state).is_none_or(|state| state.task.acts());
        let undoing = quoted_list(caught.succeeded_since.iter().map(|task| &task.state).filter(acts));
        let undone = match &caught.acted_before {
            None => "earlier tasks".into(),
            Some(states) if states.is_empty() && self.parent_has_acted => "its parent's earlier tasks".into(),
            Some(states) => quoted_list(states.iter()),
        };
        if undoing.is_empty() || undone.is_empty() {
            return None;
        }
        Some(format!("{undoing} ran after `{failed}` failed, and may have undone {undone}"))
    }
}
