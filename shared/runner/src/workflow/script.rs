//! `script_task`.

use oncue_model::definitions::action::{ActionTemplate, Work};

use super::{Poll, Turn};
use crate::failure::{Done, Failure};

pub async fn poll(turn: &Turn<'_>, task: &ActionTemplate) -> Done<Poll> {
    let action = turn.action(task).await?;
    let Work::Script(script) = &action.work else {
        return Err(Failure::technical("the task's action is no script"));
    };
    Ok(crate::script::run_on_payload(&turn.scope, script, action.params.clone()).await?.into())
}
