//! `workflow_task` and `agent_task`: a child run that is waited for.

use oncue_engine::Error;
use oncue_engine::attempt::Attempt;
use oncue_engine::log::Level;
use oncue_engine::start::Start;
use oncue_model::Json;
use oncue_model::definitions::action::{Action, ActionTemplate, ActionType};
use oncue_model::definitions::retry::RetryFrom;
use oncue_model::definitions::workflow::machine::TaskEnd;
use oncue_model::definitions::workflow::resume::refusal_to_retry;
use oncue_model::values::envelope::{RunId, Source};
use oncue_model::values::outcome::{Outcome, Status, Verdict};

use super::{Poll, Turn};
use crate::failure::{Done, Failure};
use crate::scope::Scope;

pub enum Child {
    NotStarted,
    Going,
    Ended(Verdict),
}

pub async fn look(scope: &Scope<'_>, id: RunId) -> Done<Child> {
    let (engine, name) = (&scope.attempt.engine, scope.attempt.run.reference().with_id(id));
    let Some(run) = engine.find_run(&name).await? else { return Ok(Child::NotStarted) };
    let Some(end) = &run.end else { return Ok(Child::Going) };
    let outcome = match (run.status, run.kind, end.outcome) {
        (Status::Completed, ..) => Outcome::Success,
        (Status::Cancelled, ..) => Outcome::Cancelled,
        (_, ActionType::Recipe, Some(outcome)) => outcome,
        _ => Outcome::Failure,
    };
    let output = engine.fetch(&name, end.result()).await?;
    Ok(Child::Ended(Verdict { interrupted: run.was_interrupted(), ..Verdict::new(outcome, output) }))
}

pub async fn stop(scope: &Scope<'_>, id: RunId) -> Done<()> {
    Ok(scope.attempt.engine.stop_if_there(&scope.attempt.run.reference().with_id(id)).await?)
}

/// Answers whether it has stopped.
pub async fn wind_down(scope: &Scope<'_>, id: RunId) -> Done<bool> {
    Ok(scope.attempt.engine.wind_down(&scope.attempt.run.reference().with_id(id)).await?)
}

/// `suffix` tells the children of one task apart.
pub fn id(turn: &Turn, suffix: &str) -> RunId {
    turn.scope.attempt.derived_id(&format!("{}{suffix}", turn.scope.step))
}

/// Answers whether the child had been started before.
pub async fn start(turn: &Turn<'_>, suffix: String, action: Action) -> Done<bool> {
    let (attempt, id) = (turn.scope.attempt, id(turn, &suffix));
    let resumes = super::resume::earlier_child(attempt, turn.progress, &suffix, &action).await?;
    let trigger = format!("workflow:{}:{}", attempt.run.id(), turn.progress.position.state);
    let mut start = Start::new(action, trigger, Source::Workflow, Json::empty_object());
    start.origin.lineage = turn.scope.lineage.clone();
    start.origin.resumes = resumes;
    start.origin.forced = resumes.is_some() && turn.progress.position.tries == 0;
    start.origin.parent_has_acted = attempt.run.origin.parent_has_acted || !turn.progress.acted.is_empty();
    start.recovery.on_crash = turn.scope.on_crash;
    attempt.spawn(id, start, true).await.map(|dispatched| dispatched.deduplicated).map_err(
        |error| match error {
            Error::Invalid(why) | Error::NotFound(why) | Error::TooLarge(why) => Failure::technical(why),
            error => error.into(),
        },
    )
}

/// Whether the task's `retry` would resume a child that cannot go on. If so, the log says why.
async fn is_past_retrying(turn: &Turn<'_>, id: RunId, verdict: &Verdict) -> Done<bool> {
    let Attempt { engine, run, project, .. } = turn.scope.attempt;
    let position = &turn.progress.position;
    let would_resume = turn.state.retry.as_ref().is_some_and(|retry| {
        retry.from == RetryFrom::Failure && retry.pause(position.tries + 1, verdict, 0.0).is_some()
    });
    if !would_resume {
        return Ok(false);
    }
    let child = engine.last_that_began(engine.run(&run.reference().with_id(id)).await?.value).await?;
    let stopped = engine.stopping_point(&child, project).await?;
    let Some(objection) = stopped.and_then(|(point, workflow)| point.objection_to_retrying(workflow)) else {
        return Ok(false);
    };
    let what = format!("the child of `{}`", position.state);
    turn.scope.attempt.log(Level::Warn, &refusal_to_retry(&what, &objection));
    Ok(true)
}

pub async fn poll(turn: &Turn<'_>, task: &ActionTemplate) -> Done<Poll> {
    let id = id(turn, "");
    match look(&turn.scope, id).await? {
        Child::Ended(verdict) if !(turn.expired && verdict.outcome == Outcome::Cancelled) => {
            let is_final = is_past_retrying(turn, id, &verdict).await?;
            return Ok(Poll::Ended(TaskEnd { is_final, ..verdict.into() }));
        }
        _ if turn.expired => stop(&turn.scope, id).await?,
        Child::NotStarted => _ = start(turn, String::new(), turn.action(task).await?).await?,
        _ => {}
    }
    turn.waits()
}
