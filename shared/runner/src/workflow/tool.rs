//! `tool_task`.

use oncue_model::definitions::workflow::task::Tool;
use oncue_model::values::outcome::Verdict;

use super::task::{Poll, TaskContext};
use crate::failure::{Failure, WorkResult};
use crate::{children, tools};

pub async fn poll(context: &TaskContext<'_>, task: &Tool) -> WorkResult<Poll> {
    let scope = &context.scope;
    let params = context.value(&task.params).await?;
    let call = tools::call(scope, task.tool, &params);
    let called = if context.state.task.waits() {
        Some(call.await)
    } else {
        scope.usage.timeout(context.state.task.holds_for(context.state.timeout), call).await
    };
    match called {
        Some(Err(Failure::Pending)) if context.expired => {
            children::stop(scope, scope.attempt.derived_id(&scope.step)).await?;
            Ok(Poll::timed_out())
        }
        Some(Err(Failure::Pending)) => Ok(context.wait()),
        Some(output) => Ok(Verdict::success(output?).into()),
        None => Ok(Poll::timed_out()),
    }
}
