//! Schedules. A rule, a delayed message and the sweep are only wake-up calls: whoever is woken works
//! out from the schedule's cursor which ticks are due, and a tick's key makes it run once.

mod backfill;
mod cursor;
mod fire;
mod own_rules;
pub mod rules;
mod tick;

pub use backfill::Backfilled;
use oncue_model::definitions::schedule::Schedule;
use oncue_model::project::Project;
use oncue_model::values::name::Name;
use serde::{Deserialize, Serialize};
pub use tick::Waker;

use crate::definitions::RunTimeDefinition;
use crate::{Error, Result};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ScheduleRef {
    pub project: Name,
    pub name: Name,
}

/// A schedule in one revision of its project.
#[derive(Clone, Copy)]
pub struct Defined<'a> {
    pub project: &'a Project,
    pub name: &'a Name,
    pub schedule: &'a Schedule,
    /// Of a definition that was written at run time.
    edition: u64,
}

impl<'a> Defined<'a> {
    /// `written` is what [`Engine::run_time_definition`](crate::Engine::run_time_definition) gives for the name.
    pub fn find(project: &'a Project, name: &str, written: Option<&'a RunTimeDefinition>) -> Result<Self> {
        let found = match written {
            Some(RunTimeDefinition { name, definition, edition }) => {
                definition.schedule().map(|schedule| Self { project, name, schedule, edition: *edition })
            }
            None => project.schedules.get_key_value(name).map(|(name, schedule)| Self {
                project,
                name,
                schedule,
                edition: 0,
            }),
        };
        found.ok_or_else(|| Error::NotFound(format!("there is no schedule `{name}`")))
    }

    fn reference(&self) -> ScheduleRef {
        ScheduleRef { project: self.project.name().clone(), name: self.name.clone() }
    }
}
