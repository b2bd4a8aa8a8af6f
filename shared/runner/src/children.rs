//! Reading and stopping the runs that a task or a tool has started.

use oncue_engine::Saved;
use oncue_engine::run::Run;
use oncue_model::definitions::action::ActionType;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::{Outcome, Status, Verdict};

use crate::failure::WorkResult;
use crate::scope::Scope;

pub enum Child {
    NotStarted,
    Unfinished,
    Ended(Verdict),
}

pub async fn status(scope: &Scope<'_>, id: RunId) -> WorkResult<Child> {
    let Some(child) = find(scope, id).await? else { return Ok(Child::NotStarted) };
    Ok(verdict(scope, &child).await?.map_or(Child::Unfinished, Child::Ended))
}

pub async fn find(scope: &Scope<'_>, id: RunId) -> WorkResult<Option<Run>> {
    let reference = scope.attempt.run.reference().with_id(id);
    Ok(scope.attempt.engine.runs.find(&reference).await?.map(Saved::into_inner))
}

/// How `child` ended, as its parent sees it. `None` if it has not ended.
pub async fn verdict(scope: &Scope<'_>, child: &Run) -> WorkResult<Option<Verdict>> {
    let Some(end) = child.end() else { return Ok(None) };
    let outcome = match (child.status(), child.kind, end.outcome) {
        (Status::Completed, ..) => Outcome::Success,
        (Status::Cancelled, ..) => Outcome::Cancelled,
        (_, ActionType::Recipe, Some(outcome)) => outcome,
        _ => Outcome::Failure,
    };
    let output = scope.attempt.engine.run_data.fetch(&child.reference(), end.result()).await?;
    Ok(Some(Verdict { interrupted: child.was_interrupted(), ..Verdict::new(outcome, output) }))
}

/// Cancels the child at once, if it has been started.
pub async fn stop(scope: &Scope<'_>, id: RunId) -> WorkResult<()> {
    let reference = scope.attempt.run.reference().with_id(id);
    Ok(scope.attempt.engine.runs.cancel_if_unfinished(&reference).await?)
}

/// Has the child stop once its task in flight has ended. Returns whether it has stopped.
pub async fn wind_down(scope: &Scope<'_>, id: RunId) -> WorkResult<bool> {
    let reference = scope.attempt.run.reference().with_id(id);
    Ok(scope.attempt.engine.dependents.wind_down(&reference).await?)
}
