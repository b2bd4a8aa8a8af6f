//! `wait_task`.

use oncue_engine::digest;
use oncue_engine::waits::{Awaited, Received};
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
    let after = context.checkpoint.received.get(&channel).map(String::as_str);
    let (first_run, accepted) =
        context.checkpoint.first_run.unwrap_or((attempt.run.id(), attempt.run.envelope.received_at));
    let awaited = Awaited { event: &task.event, key: &key, first_run, accepted, after };
    let received = attempt.receive(&awaited).await?;
    if let Some(Received { position, payload }) = received {
        context.checkpoint.received.insert(channel, position);
        return Ok(Poll::Ended(TaskEnd::well("received", payload)));
    }
    if context.expired {
        attempt.stop_receiving(&task.event, &key).await?;
    }
    Ok(context.wait())
}
