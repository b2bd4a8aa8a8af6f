//! `workflow_task` and `agent_task`: a child run that is waited for.

use oncue_engine::Error;
use oncue_engine::dispatch::Start;
use oncue_engine::run::{Level, Run};
use oncue_engine::worker::Attempt;
use oncue_model::Json;
use oncue_model::definitions::action::{Action, ActionTemplate};
use oncue_model::definitions::retry::RetryFrom;
use oncue_model::definitions::workflow::machine::TaskEnd;
use oncue_model::definitions::workflow::resume::refusal_to_retry;
use oncue_model::values::envelope::{RunId, Source};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::values::trigger_id::TriggerId;

use super::resume::earlier_child;
use super::task::{Poll, TaskContext};
use crate::children;
use crate::failure::{Failure, WorkResult};

pub async fn poll(context: &TaskContext<'_>, task: &ActionTemplate) -> WorkResult<Poll> {
    let id = id(context, "");
    let child = children::find(&context.scope, id).await?;
    if let Some(child) = &child
        && let Some(verdict) = children::verdict(&context.scope, child).await?
    {
        // An earlier poll may have cancelled the child for the timeout, and then crashed.
        let has_timed_out = context.expired && verdict.outcome == Outcome::Cancelled;
        if !has_timed_out {
            let is_final = is_past_retrying(context, child, &verdict).await?;
            return Ok(Poll::Ended(TaskEnd { is_final, ..verdict.into() }));
        }
    }
    if context.expired {
        children::stop(&context.scope, id).await?;
    } else if child.is_none() {
        let action = context.action(task).await?;
        start(context, String::new(), action).await?;
    }
    Ok(context.wait())
}

/// `suffix` tells the children of one task apart.
pub fn id(context: &TaskContext, suffix: &str) -> RunId {
    context.scope.attempt.derived_id(&format!("{}{suffix}", context.scope.step))
}

/// Returns whether the child had been started before.
pub async fn start(context: &TaskContext<'_>, suffix: String, action: Action) -> WorkResult<bool> {
    let attempt = context.scope.attempt;
    let parent = &attempt.run;
    let resumes = earlier_child(attempt, context.checkpoint, &suffix, &action).await?;
    let trigger = TriggerId::Task { run: parent.id(), state: context.position().state.clone() };
    let mut start = Start::new(action, trigger, Source::Workflow, Json::empty_object());
    start.origin.lineage = context.scope.lineage.clone();
    start.origin.resumes = resumes;
    // Forcing a resume covers the children that it takes up, but not the retries after they fail again.
    start.origin.forced = parent.origin.forced && resumes.is_some() && context.position().tries == 0;
    start.origin.parent_has_acted = parent.origin.parent_has_acted || !context.checkpoint.acted.is_empty();
    start.recovery.on_crash = context.scope.on_crash;
    match attempt.spawn(id(context, &suffix), start, true).await {
        Ok(dispatched) => Ok(dispatched.deduplicated),
        Err(Error::Invalid(why) | Error::NotFound(why) | Error::TooLarge(why)) => {
            Err(Failure::technical(why))
        }
        Err(error) => Err(error.into()),
    }
}

/// Whether the task's `retry` would resume a child that cannot go on. If so, the log says why.
async fn is_past_retrying(context: &TaskContext<'_>, child: &Run, verdict: &Verdict) -> WorkResult<bool> {
    let Attempt { engine, project, .. } = context.scope.attempt;
    let position = context.position();
    let would_resume = context.state.retry.as_ref().is_some_and(|retry| {
        retry.from == RetryFrom::Failure && retry.pause(position.tries + 1, verdict, 0.0).is_some()
    });
    if !would_resume {
        return Ok(false);
    }
    let stopped = engine.replays.last_that_began(child.clone()).await?;
    let Some((point, workflow)) = engine.replays.stopping_point(&stopped, project).await? else {
        return Ok(false);
    };
    let Some(objection) = point.objection_to_retrying(workflow) else { return Ok(false) };
    let what = format!("the child of `{}`", position.state);
    context.scope.attempt.log(Level::Warn, &refusal_to_retry(&what, &objection));
    Ok(true)
}
