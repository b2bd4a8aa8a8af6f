//! `timer_task`.

use oncue_model::Json;
use oncue_model::definitions::workflow::machine::TaskEnd;
use oncue_model::expression::template::Template;
use oncue_model::values::time::parse_duration;

use super::task::{Poll, TaskContext};
use crate::failure::{Failure, WorkResult};

pub async fn poll(context: &TaskContext<'_>, duration: &Template) -> WorkResult<Poll> {
    let duration = context.text(duration).await?;
    let fires = context.position().since + parse_duration(&duration).map_err(Failure::technical)?;
    if context.expired && context.deadline() < Some(fires) {
        Ok(Poll::timed_out())
    } else if context.scope.attempt.engine.now() >= fires {
        Ok(Poll::Ended(TaskEnd::well("fired", Json::empty_object())))
    } else {
        Ok(Poll::Waits(fires))
    }
}
