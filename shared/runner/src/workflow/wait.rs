//! `wait_task`.

use oncue_engine::digest;
use oncue_model::definitions::workflow::machine::TaskEnd;
use oncue_model::definitions::workflow::task::Wait;

use super::{Poll, Turn};
use crate::failure::Done;

pub async fn poll(turn: &mut Turn<'_>, task: &Wait) -> Done<Poll> {
    let (attempt, key) = (
        turn.scope.attempt,
        turn.evaluate(task.key.expressions().collect(), |scope| task.key.key(scope)).await?,
    );
    // A workflow that waits again for the same key gets the next delivery.
    let channel = format!("{:x}", digest(&[&task.event, &key]) as u64);
    if let Some((mark, payload)) = attempt
        .receive(
            &task.event,
            &key,
            turn.progress.first,
            turn.progress.received.get(&channel).map(String::as_str),
        )
        .await?
    {
        turn.progress.received.insert(channel, mark);
        return Ok(Poll::Ended(TaskEnd::well("received", payload)));
    } else if turn.expired {
        attempt.stop_receiving(&task.event, &key).await?;
    }
    turn.waits()
}
