//! Executes a workflow: polls the current task, records how it ended, and goes to the next state.
//!
//! A task is polled anew after every wake-up and crash, and finds out from the store how far it has
//! come. Whatever it starts has an id derived from the step, so it starts nothing twice.
//!
//! `driver` has the loop. `task` lists the types of task, each of which has a file of its own.

mod checkpoint;
mod child;
mod condition;
mod driver;
mod gate;
mod map;
mod resume;
mod script;
mod shell;
mod task;
mod terminal;
mod timer;
mod tool;
mod variables;
mod wait;
pub mod warnings;

use oncue_engine::worker::{Attempt, Step};
use oncue_engine::{Error, Result};

use self::driver::Driver;
use crate::Runner;

pub async fn execute(runner: &Runner, attempt: &Attempt) -> Result<Step> {
    let workflow = attempt.project.workflow(&attempt.run.envelope.target.name()).map_err(Error::NotFound)?;
    let start = resume::starting_point(attempt, workflow).await?;
    Driver::new(runner, attempt, workflow, start).run().await
}
