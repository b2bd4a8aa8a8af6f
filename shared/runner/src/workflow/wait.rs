//! `wait_task`.

use oncue_engine::digest;
use oncue_model::definitions::workflow::machine::TaskEnd;
use oncue_model::definitions::workflow::task::Wait;

use super::task::{Poll, TaskContext};
use crate::failure::WorkResult;

pub async fn poll(context: &mut TaskContext<'_>, task: &Wait) -> WorkResult<Poll> {
    let attempt = context.scope.attempt;
    let key = context.evaluate(task.key.expressions().collect(), |scope| task.key.key(scope)).await?;
    // A workflow that waits again for the same event and key gets the delivery after the last that it
    // received.
    let channel = format!("{:x}", digest(&[&task.event, &key]) as u64);
    let last_received = context.checkpoint.received.get(&channel).map(String::as_str);
    let delivery = attempt.receive(&task.event, &key, context.checkpoint.first_run, last_received).await?;
    if let Some((mark, payload)) = delivery {
        context.checkpoint.received.insert(channel, mark);
        return Ok(Poll::Ended(TaskEnd::well("received", payload)));
    }
    if context.expired {
        attempt.stop_receiving(&task.event, &key).await?;
    }
    Ok(context.wait())
}
