//! `terminal`.

use oncue_model::definitions::workflow::task::{Ending, Terminal};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, limits};

use super::checkpoint::Checkpoint;
use super::variables::Variables;
use crate::failure::{Failure, WorkResult};

pub async fn verdict(
    variables: &Variables<'_>,
    checkpoint: &Checkpoint,
    task: &Terminal,
) -> WorkResult<Verdict> {
    let output = match &task.result {
        Some(result) => {
            variables.evaluate(checkpoint, result.expressions(), |scope| result.value(scope)).await?
        }
        None => Json::empty_object(),
    };
    if output.size() > limits::OUTPUT_BYTES {
        return Err(Failure::technical("output-limit: the result is over the limit of 4 MiB"));
    }
    let outcome = if task.outcome == Ending::Success { Outcome::Success } else { Outcome::Failure };
    Ok(Verdict::new(outcome, output))
}
