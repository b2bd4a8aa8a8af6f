//! `condition_task`.

use oncue_model::definitions::workflow::task::Condition;

use super::checkpoint::Checkpoint;
use super::variables::Variables;
use crate::failure::WorkResult;

/// The state of the first transition that holds.
pub async fn choose<'a>(
    variables: &Variables<'_>,
    checkpoint: &Checkpoint,
    task: &'a Condition,
) -> WorkResult<&'a str> {
    for (condition, state) in &task.branches {
        if variables.evaluate(checkpoint, vec![condition], |scope| condition.holds(scope)).await? {
            return Ok(state);
        }
    }
    Ok(&task.otherwise)
}
