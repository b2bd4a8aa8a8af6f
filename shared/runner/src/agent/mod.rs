//! Executes an agent. What to do next follows from the end of its conversation: run a tool call that has
//! no result, check a final answer, or call the model.
//!
//! Each message is recorded before anything is done about it, as one more linked page, so a crash
//! repeats no recorded call and a step's cost does not grow with the conversation.

mod calls;
mod conversation;
mod driver;
mod setup;
mod thread;

use oncue_engine::Result;
use oncue_engine::worker::{Attempt, Step};

use self::driver::Driver;
use crate::Runner;
use crate::failure::WorkResult;
use crate::scope::{Scope, ScopeKind};

pub async fn execute(runner: &Runner, attempt: &Attempt) -> Result<Step> {
    match drive(runner, attempt).await {
        Ok(step) => Ok(step),
        Err(failure) => failure.verdict().map(Step::Done),
    }
}

async fn drive(runner: &Runner, attempt: &Attempt) -> WorkResult<Step> {
    let lineage = attempt.run.origin.lineage.clone();
    let scope = Scope::new(runner, attempt, ScopeKind::Process, lineage, String::new()).able_to_wait();
    let mut driver = Driver::load(scope).await?;
    loop {
        if let Some(step) = driver.advance().await? {
            return Ok(step);
        }
    }
}
