//! `script_task`.

use oncue_model::definitions::action::{ActionTemplate, Work};

use super::task::{Poll, TaskContext};
use crate::failure::{Failure, WorkResult};

pub async fn poll(context: &TaskContext<'_>, task: &ActionTemplate) -> WorkResult<Poll> {
    let action = context.action(task).await?;
    let Work::Script(script) = &action.work else {
        return Err(Failure::technical("the task's action is no script"));
    };
    Ok(crate::script::run_on_payload(&context.scope, script, action.params.clone()).await?.into())
}
