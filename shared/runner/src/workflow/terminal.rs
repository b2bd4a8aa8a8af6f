//! `terminal`.

use oncue_model::definitions::workflow::task::{Ending, Terminal};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, limits};

use super::progress::{Progress, Variables};
use crate::failure::{Done, Failure};

pub async fn verdict(variables: &Variables<'_>, progress: &Progress, task: &Terminal) -> Done<Verdict> {
    let output = match &task.result {
        Some(result) => {
            variables.evaluate(progress, result.expressions(), |scope| result.value(scope)).await?
        }
        None => Json::empty_object(),
    };
    if output.size() > limits::OUTPUT_BYTES {
        return Err(Failure::technical("output-limit: the result is over the limit of 4 MiB"));
    }
    Ok(Verdict::new(
        if task.outcome == Ending::Success { Outcome::Success } else { Outcome::Failure },
        output,
    ))
}
