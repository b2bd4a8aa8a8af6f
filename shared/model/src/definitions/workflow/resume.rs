//! Where a workflow that has failed would go on, and whether that is safe.

use serde::{Deserialize, Serialize};

use super::Workflow;
use super::machine::Position;
use crate::Time;
use crate::values::envelope::RunId;

/// The last task whose failure was caught, and what has succeeded since.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Setback {
    pub state: String,
    /// The tries of it, whose children may have succeeded. Newest first.
    pub tries: Vec<Try>,
    /// States, and the outcomes that they ended in.
    pub since: Vec<(String, String)>,
    /// The tasks that had acted by then, and which the `catch` route may have undone. Format 1 does not tell.
    #[serde(default)]
    pub earlier: Option<Vec<String>>,
    /// A crash cut the task short under `onCrash: fail`.
    #[serde(default)]
    pub interrupted: bool,
    /// The setback before this one, which counts again once this task has succeeded.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub previous: Option<Box<Setback>>,
}

/// One try of a task. The ids of its children follow from it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Try {
    pub run: RunId,
    pub retries: u32,
    pub step: u32,
    pub began: Time,
}

/// The part of a workflow's checkpoint that tells where it stopped.
#[derive(Clone, Debug, Deserialize)]
pub struct StoppingPoint {
    pub position: Position,
    /// The run came to a terminal state.
    #[serde(default)]
    pub has_ended: bool,
    #[serde(default)]
    pub setback: Option<Setback>,
    /// The task in hand has `onCrash: fail`, and had begun.
    #[serde(default)]
    pub begun: bool,
    /// From the run's record, not its checkpoint.
    #[serde(skip)]
    pub parent_has_acted: bool,
}

fn listed<'a>(states: impl Iterator<Item = &'a String>) -> String {
    states.map(|state| format!("`{state}`")).collect::<Vec<_>>().join(", ")
}

/// Why work that a crash cut short under `onCrash: fail` is not begun again unasked.
pub fn may_have_acted(what: &str) -> String {
    format!("{what} was interrupted under `onCrash: fail`, and may have had its effect")
}

/// For the log of a run in which `what` is not retried.
pub fn refusal_to_retry(what: &str, objection: &str) -> String {
    format!("{what} is not retried: {objection}. `retry: {{from: start}}` would run every task again")
}

impl StoppingPoint {
    /// For a run without a checkpoint.
    pub fn start_of(workflow: &Workflow) -> Self {
        Self {
            position: Position::at(&workflow.start, 0, Time::EPOCH),
            has_ended: false,
            setback: None,
            begun: false,
            parent_has_acted: false,
        }
    }

    /// Why a `retry` must not go on from here.
    pub fn objection_to_retrying(&self, workflow: &Workflow) -> Option<String> {
        if self.has_ended && self.setback.is_none() {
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
        let Some(setback) = self.setback.as_ref().filter(|_| self.has_ended) else {
            return (interrupted || self.begun)
                .then(|| may_have_acted(&format!("`{}`", self.position.state)));
        };
        if setback.interrupted {
            return Some(may_have_acted(&format!("`{}`", setback.state)));
        }
        let acts = |state: &&String| workflow.states.get(*state).is_none_or(|state| state.task.acts());
        let undoing = listed(setback.since.iter().map(|(state, _)| state).filter(acts));
        let earlier = match &setback.earlier {
            None => "earlier tasks".into(),
            Some(states) if states.is_empty() && self.parent_has_acted => "its parent's earlier tasks".into(),
            Some(states) => listed(states.iter()),
        };
        (!undoing.is_empty() && !earlier.is_empty())
            .then(|| format!("{undoing} ran after `{}` failed, and may have undone {earlier}", setback.state))
    }
}
