//! `timer_task`.

use oncue_model::Json;
use oncue_model::definitions::workflow::machine::TaskEnd;
use oncue_model::expression::template::Template;
use oncue_model::values::time::parse_duration;

use super::{Poll, Turn};
use crate::failure::{Done, Failure};

pub async fn poll(turn: &Turn<'_>, duration: &Template) -> Done<Poll> {
    let duration = turn.evaluate(duration.expressions().collect(), |scope| duration.text(scope)).await?;
    let fires = turn.progress.position.since + parse_duration(&duration).map_err(Failure::technical)?;
    if turn.expired && turn.deadline() < Some(fires) {
        Turn::timed_out()
    } else if turn.scope.attempt.engine.now() >= fires {
        Ok(Poll::Ended(TaskEnd::well("fired", Json::empty_object())))
    } else {
        Ok(Poll::Waits(fires))
    }
}
