//! `condition_task`.

use oncue_model::definitions::workflow::task::Condition;

use super::progress::{Progress, Variables};
use crate::failure::Done;

/// The state of the first transition that holds.
pub async fn choose<'a>(
    variables: &Variables<'_>,
    progress: &Progress,
    task: &'a Condition,
) -> Done<&'a str> {
    for (condition, state) in &task.branches {
        if variables.evaluate(progress, vec![condition], |scope| condition.holds(scope)).await? {
            return Ok(state);
        }
    }
    Ok(&task.otherwise)
}
