//! Going on at the task that failed: in a retry of the run, or in a new run that resumes it.

use oncue_engine::attempt::Attempt;
use oncue_engine::replay::refusal_to_resume;
use oncue_engine::resumption::resumed_already;
use oncue_engine::run::Run;
use oncue_engine::{Error, Result};
use oncue_model::definitions::action::Action;
use oncue_model::definitions::workflow::machine::TaskEnd;
use oncue_model::definitions::workflow::resume::{Setback, StoppingPoint, Try};
use oncue_model::definitions::workflow::task::Task;
use oncue_model::definitions::workflow::{State, Workflow};
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::{Outcome, Status};
use oncue_model::values::time::DAY;
use oncue_model::{Json, Time};

use super::progress::Progress;

/// The checkpoint holds these, so it cannot hold any number.
const REMEMBERED: usize = 200;

impl Progress {
    /// This try, and those of earlier runs that it stands for.
    pub fn tries(&self, run: &Run) -> Vec<Try> {
        let own = Try {
            run: run.id(),
            retries: self.retries.unwrap_or(run.tally.retries),
            step: self.position.step,
            began: self.position.since,
        };
        [own].into_iter().chain(self.earlier_tries.iter().cloned()).take(REMEMBERED).collect()
    }

    /// `moves` tells whether a route leads on from `end`.
    pub fn note_end(&mut self, run: &Run, state: &State, end: &TaskEnd, moves: bool) {
        let passed = (self.position.state.clone(), end.word.clone());
        let succeeded = end.verdict.outcome == Outcome::Success;
        if succeeded && state.task.acts() {
            self.acted.insert(passed.0.clone());
        }
        match (succeeded, moves) {
            (true, true) => {
                if let Some(overcome) = self.setback.take_if(|setback| setback.state == passed.0) {
                    self.setback = overcome.previous.map(|previous| *previous);
                }
                self.setback.take_if(|setback| setback.since.len() == REMEMBERED);
                if let Some(setback) = &mut self.setback {
                    setback.previous.take_if(|previous| previous.since.len() == REMEMBERED);
                    setback.previous.iter_mut().for_each(|previous| previous.since.push(passed.clone()));
                    setback.since.push(passed);
                }
            }
            (true, false) => self.done.push(passed),
            (false, true) => {
                // The children that succeeded may be what the route undoes.
                let own = matches!(state.task, Task::Map(_) | Task::Child(_)).then_some(&passed.0);
                let earlier =
                    self.acted.iter().filter(|acted| Some(*acted) != own).chain(own).cloned().collect();
                let previous = self.setback.take().and_then(|last| match last.state == passed.0 {
                    true => last.previous,
                    false => Some(Box::new(Setback { previous: None, ..last })),
                });
                self.setback = Some(Setback {
                    previous,
                    state: passed.0,
                    tries: self.tries(run),
                    since: Vec::new(),
                    earlier: Some(earlier),
                    interrupted: end.verdict.interrupted,
                })
            }
            (false, false) => {}
        }
    }

    /// A task that reads what has just been stored anew has other work to do than it did then.
    pub fn outdate(&mut self, workflow: &Workflow, stored: &str) {
        self.done.retain(|(state, _)| workflow.states.get(state).is_some_and(|state| !state.reads(stored)));
    }

    /// Why the trigger's `retry` must not go on from here.
    pub fn objection_to_retrying(&self, workflow: &Workflow) -> Option<String> {
        let point = StoppingPoint {
            position: self.position.clone(),
            has_ended: self.has_ended,
            setback: self.setback.clone(),
            begun: self.begun,
            parent_has_acted: false,
        };
        point.objection_to_retrying(workflow)
    }

    /// This checkpoint of `run`, moved back to the task that failed.
    pub fn rewound(mut self, run: &Run, workflow: &Workflow, now: Time) -> Result<Self> {
        // A run that did not come to a terminal state goes on at the task where it stood.
        let (state, tries, since) = match self.setback.take_if(|_| self.has_ended) {
            Some(Setback { state, tries, since, previous, .. }) => {
                self.setback = previous.map(|previous| *previous);
                (state, tries, since)
            }
            None => (self.position.state.clone(), self.tries(run), Vec::new()),
        };
        if !workflow.states.contains_key(&state) {
            return Err(Error::NotFound(format!(
                "the workflow no longer has the state `{state}` to resume at"
            )));
        }
        Ok(Self {
            values: self.values,
            first: self.first,
            received: self.received,
            setback: self.setback,
            acted: self.acted,
            earlier_tries: tries,
            done: [since, self.done].concat(),
            follows: Some(run.id()),
            ..Self::new(&state, now)
        })
    }

    /// How the task in hand ended, if it has succeeded in the run that this one resumes.
    pub fn take_done(&mut self) -> Option<TaskEnd> {
        let index = self.done.iter().position(|(state, _)| *state == self.position.state)?;
        Some(TaskEnd::well(self.done.remove(index).1, Json::empty_object()))
    }
}

/// The run that this one resumes, if it resumes one.
pub async fn resumed(attempt: &Attempt) -> Result<Option<Run>> {
    if attempt.run.origin.resumes.is_none() {
        return Ok(None);
    }
    attempt.persist(|| attempt.engine.last_that_began(attempt.run.clone())).await.map(Some)
}

/// Like [`resumed`], but fails if going on from that run is not safe, and has not been forced.
pub async fn resumable(attempt: &Attempt) -> Result<Option<Run>> {
    let Some(earlier) = resumed(attempt).await? else { return Ok(None) };
    let Attempt { engine, run, project, .. } = attempt;
    let refuse = |objection: Option<String>| match objection {
        Some(objection) if !run.origin.forced => Err(Error::Conflict(refusal_to_resume(&objection))),
        _ => Ok(()),
    };
    // A resume by hand is not among the children that the parent has waited for.
    if earlier.origin.parent.is_none() && !earlier.status.has_ended() {
        return Err(Error::Conflict(format!("{}. Try again when it has ended", resumed_already(&earlier))));
    }
    refuse(attempt.persist(|| engine.objection_to_resuming(&earlier, project)).await?)?;
    let other = attempt.persist(|| engine.claim_resumption(&earlier, run.id())).await?;
    refuse(other.as_ref().map(resumed_already))?;
    Ok(Some(earlier))
}

/// The checkpoint of `earlier`, moved back to the task that failed, with its values copied to this run.
pub async fn progress_from(attempt: &Attempt, workflow: &Workflow, earlier: &Run) -> Result<Progress> {
    let engine = &attempt.engine;
    let name = earlier.reference();
    let before: Progress = match &earlier.progress {
        Some(stored) => attempt.persist(|| engine.fetch_as(&name, stored)).await?,
        None => Progress::new(&workflow.start, engine.now()),
    };
    let mut progress = before.rewound(earlier, workflow, engine.now())?;
    progress.first.get_or_insert((earlier.id(), earlier.envelope.received_at));
    for stored in progress.values.values_mut() {
        let value = attempt.persist(|| engine.fetch(&name, stored)).await?;
        *stored = attempt.keep(&value).await?;
    }
    Ok(progress)
}

/// The child that an earlier try of this task started with the same action. `suffix` tells a map's children apart.
pub async fn earlier_child(
    attempt: &Attempt,
    progress: &Progress,
    suffix: &str,
    action: &Action,
) -> Result<Option<RunId>> {
    for Try { run, retries, step, began } in &progress.earlier_tries {
        let name =
            attempt.run.reference().with_id(Run::derived_id(*run, *retries, &format!("{step}{suffix}")));
        if let Some(child) =
            attempt.engine.find_run(&name).await?.filter(|child| child.status != Status::Skipped)
        {
            let its = attempt.engine.input(&child).await?.action;
            if its.work != action.work || !its.params.means(&action.params) {
                return Ok(None);
            }
            // It may have been resumed by hand since.
            let mut latest = child.value;
            while let Some(next) =
                attempt.engine.resumed_by(&latest).await?.filter(|next| next.origin.parent.is_none())
            {
                latest = next;
            }
            return Ok(Some(latest.id()));
        } else if *began + DAY * attempt.run.storage.days <= attempt.engine.now() {
            return Err(Error::NotFound("the task began before `retentionDays` ago, so which of its children succeeded is no longer known".into()));
        }
    }
    Ok(None)
}
