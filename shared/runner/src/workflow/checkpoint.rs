//! A workflow's checkpoint, and how it changes as tasks end and as a retry or a resume rewinds it.

use std::collections::{BTreeMap, BTreeSet};

use oncue_engine::run::{Run, Stored};
use oncue_engine::{Error, Result};
use oncue_model::definitions::workflow::machine::{Position, TaskEnd};
use oncue_model::definitions::workflow::resume::{CaughtFailure, StoppingPoint, SucceededTask, Try};
use oncue_model::definitions::workflow::task::Task;
use oncue_model::definitions::workflow::{State, Workflow};
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Outcome;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use super::map::MapState;

/// The most tries, or successes after a caught failure, that a checkpoint lists. This bounds its size.
const MAX_LISTED: usize = 200;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Checkpoint {
    #[serde(flatten)]
    pub point: StoppingPoint,
    /// `maxWallclockSeconds` counts from here.
    pub began: Time,
    /// Counts against `maxTaskSpawns`.
    pub tasks: u32,
    /// What `storeAs` has stored.
    pub values: BTreeMap<String, Stored>,
    /// For each event and key, the last delivery that a task has received.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub received: BTreeMap<String, String>,
    /// The log says already that the current task waits.
    #[serde(default, rename = "waiting")]
    pub has_logged_waiting: bool,
    /// How far the current task has come, if it is a map.
    #[serde(default, rename = "mapping", skip_serializing_if = "Option::is_none")]
    pub map: Option<MapState>,
    /// The first of the runs that this one resumes, and when it was accepted.
    #[serde(default, rename = "first", skip_serializing_if = "Option::is_none")]
    pub first_run: Option<(RunId, Time)>,
    /// The earlier tries of the current task, whose children this try resumes.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub earlier_tries: Vec<Try>,
    /// The tasks that succeeded after the one that a retry or a resume went back to. Each is skipped once.
    #[serde(default, rename = "done", skip_serializing_if = "Vec::is_empty")]
    pub earlier_successes: Vec<SucceededTask>,
    /// The tasks that can act outside the run, and have succeeded.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub acted: BTreeSet<String>,
    /// How often the run had been retried when this was written. `None` in a checkpoint of storage format 1.
    #[serde(default)]
    pub retries: Option<u32>,
    /// The run whose children must stop before any task begins: the one that is resumed or, in a retry,
    /// this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub follows: Option<RunId>,
    /// The conditions that have been evaluated since the last task.
    #[serde(skip)]
    pub decisions: usize,
}

impl Checkpoint {
    pub fn new(start: &str, now: Time) -> Self {
        Self {
            point: StoppingPoint::before(start, now),
            began: now,
            tasks: 0,
            values: BTreeMap::new(),
            received: BTreeMap::new(),
            has_logged_waiting: false,
            map: None,
            first_run: None,
            earlier_tries: Vec::new(),
            earlier_successes: Vec::new(),
            acted: BTreeSet::new(),
            retries: None,
            follows: None,
            decisions: 0,
        }
    }

    /// Moves to the next task, or to the next try of the current one.
    pub fn go_to(&mut self, next: Position) {
        if next.tries == 0 {
            self.earlier_tries.clear();
        }
        self.point.position = next;
        self.has_logged_waiting = false;
        self.map = None;
        self.decisions = 0;
        self.tasks += 1;
    }

    /// The current try of the current task and its earlier ones, newest first.
    pub fn tries(&self, run: &Run) -> Vec<Try> {
        let current = Try {
            run: run.id(),
            retries: self.retries.unwrap_or(run.retries()),
            step: self.point.position.step,
            began: self.point.position.since,
        };
        std::iter::once(current).chain(self.earlier_tries.iter().cloned()).take(MAX_LISTED).collect()
    }

    /// Records what a later retry or resume must know about how the current task ended. `has_route` tells
    /// whether `on` or `catch` leads on from `end`.
    pub fn record_end(&mut self, run: &Run, state: &State, end: &TaskEnd, has_route: bool) {
        if end.verdict.outcome != Outcome::Success {
            if has_route {
                self.record_caught_failure(run, state, end.verdict.interrupted);
            }
            return;
        }
        let task = SucceededTask { state: self.point.position.state.clone(), outcome: end.word.clone() };
        if state.task.acts() {
            self.acted.insert(task.state.clone());
        }
        if has_route {
            self.record_success(task);
        } else {
            // The run fails for lack of a route. A resume must not do the task's work again.
            self.earlier_successes.push(task);
        }
    }

    fn record_success(&mut self, task: SucceededTask) {
        let caught = &mut self.point.caught;
        if let Some(recovered) = caught.take_if(|caught| caught.state == task.state) {
            *caught = recovered.previous.map(|previous| *previous);
        }
        // A failure that lies too far back to list all that followed it is forgotten.
        let is_full = |caught: &CaughtFailure| caught.succeeded_since.len() == MAX_LISTED;
        if caught.as_ref().is_some_and(is_full) {
            *caught = None;
        }
        let Some(caught) = caught else { return };
        if caught.previous.as_deref().is_some_and(is_full) {
            caught.previous = None;
        }
        if let Some(previous) = &mut caught.previous {
            previous.succeeded_since.push(task.clone());
        }
        caught.succeeded_since.push(task);
    }

    fn record_caught_failure(&mut self, run: &Run, state: &State, interrupted: bool) {
        let failed = self.point.position.state.clone();
        let mut acted_before: Vec<String> = self.acted.iter().cloned().collect();
        // Some of the task's children may have succeeded, and the `catch` route may undo their work too.
        if matches!(state.task, Task::Map(_) | Task::Child(_)) {
            acted_before.retain(|acted| *acted != failed);
            acted_before.push(failed.clone());
        }
        let previous = match self.point.caught.take() {
            Some(last) if last.state == failed => last.previous,
            Some(last) => Some(Box::new(CaughtFailure { previous: None, ..last })),
            None => None,
        };
        self.point.caught = Some(CaughtFailure {
            state: failed,
            tries: self.tries(run),
            succeeded_since: Vec::new(),
            acted_before: Some(acted_before),
            interrupted,
            previous,
        });
    }

    /// For when `variable` is stored anew: a task that reads it has different work to do, and is not skipped.
    pub fn forget_successes_that_read(&mut self, workflow: &Workflow, variable: &str) {
        self.earlier_successes
            .retain(|task| workflow.states.get(&task.state).is_some_and(|state| !state.reads(variable)));
    }

    /// How the current task ended, if it succeeded before the retry or the resume.
    pub fn take_earlier_success(&mut self) -> Option<TaskEnd> {
        let index = self.earlier_successes.iter().position(|task| task.state == self.point.position.state)?;
        let task = self.earlier_successes.remove(index);
        Some(TaskEnd::well(task.outcome, Json::empty_object()))
    }

    /// This checkpoint of `run`, moved back to the task that failed.
    pub fn rewound(mut self, run: &Run, workflow: &Workflow, now: Time) -> Result<Self> {
        // A run that did not reach a terminal state goes on at the task where it stopped.
        if self.point.reached_terminal
            && let Some(caught) = self.point.caught.take()
        {
            self.point.position.state = caught.state;
            self.point.caught = caught.previous.map(|previous| *previous);
            self.earlier_tries = caught.tries;
            self.earlier_successes = [caught.succeeded_since, self.earlier_successes].concat();
        } else {
            self.earlier_tries = self.tries(run);
        }
        let state = self.point.position.state;
        if !workflow.states.contains_key(&state) {
            return Err(Error::NotFound(format!(
                "the workflow no longer has the state `{state}` to resume at"
            )));
        }
        Ok(Self {
            point: StoppingPoint { caught: self.point.caught, ..StoppingPoint::before(&state, now) },
            values: self.values,
            received: self.received,
            first_run: self.first_run,
            earlier_tries: self.earlier_tries,
            earlier_successes: self.earlier_successes,
            acted: self.acted,
            follows: Some(run.id()),
            ..Self::new(&state, now)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_checkpoint_keeps_its_members_and_can_be_read_as_a_stopping_point() {
        let stored = r#"{
            "position": {"state": "failed", "step": 3, "tries": 0, "since": 9},
            "began": 1, "tasks": 3, "values": {"order": {"inline": {"total": 1.10}}}, "waiting": false,
            "has_ended": true, "begun": true, "done": [["ask", "approved"]], "retries": 0,
            "setback": {
                "state": "ship", "tries": [], "since": [["refund", "success"]], "earlier": ["charge"],
                "interrupted": false
            }
        }"#;
        let stored = Json::parse(stored.as_bytes()).unwrap();
        let written = Json::of(&stored.read::<Checkpoint>().unwrap());
        assert!(written.means(&stored), "{written}");
        assert!(written.text().contains("1.10"), "{written}");
        let point: StoppingPoint = written.read().unwrap();
        assert!(point.reached_terminal && point.task_has_begun);
        assert_eq!(point.caught.unwrap().succeeded_since[0].state, "refund");
    }
}
