//! `tool_task`.

use oncue_model::definitions::workflow::task::Tool;
use oncue_model::values::outcome::Verdict;

use super::{Poll, Turn, child};
use crate::failure::{Done, Failure};
use crate::tools;

pub async fn poll(turn: &Turn<'_>, task: &Tool) -> Done<Poll> {
    let params = turn.evaluate(task.params.expressions(), |scope| task.params.value(scope)).await?;
    let (scope, call) = (&turn.scope, tools::call(&turn.scope, task.tool, &params));
    let called = if turn.state.task.waits() {
        Some(call.await)
    } else {
        scope.account.timeout(turn.state.task.holds_for(turn.state.timeout), call).await
    };
    match called {
        Some(Err(Failure::Pending)) if turn.expired => {
            child::stop(scope, scope.attempt.derived_id(&scope.step)).await.and(Turn::timed_out())
        }
        Some(Err(Failure::Pending)) => turn.waits(),
        Some(output) => Ok(Verdict::success(output?).into()),
        None => Turn::timed_out(),
    }
}
