//! A schedule's definition, whether a file or a run has given it, and the starts that it makes.

use std::borrow::Cow;

use oncue_model::definitions::schedule::Schedule;
use oncue_model::project::Project;
use oncue_model::timetable::Written;
use oncue_model::values::envelope::Source;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::{Json, Time};

use super::{ScheduleRef, Schedules};
use crate::dispatch::{KeyScope, Start};
use crate::project::RunTimeDefinition;
use crate::{Error, Result};

/// A schedule under one revision of its project.
pub struct DefinedSchedule<'a> {
    pub project: &'a Project,
    pub name: Name,
    pub schedule: Cow<'a, Schedule>,
    /// Of a definition that was written at run time. A file's is 0.
    pub(super) edition: u64,
}

fn no_schedule(name: &str) -> Error {
    Error::NotFound(format!("there is no schedule `{name}`"))
}

impl<'a> DefinedSchedule<'a> {
    pub fn in_revision(project: &'a Project, name: &str) -> Result<Self> {
        let (name, schedule) = project.schedules.get_key_value(name).ok_or_else(|| no_schedule(name))?;
        Ok(Self { project, name: name.clone(), schedule: Cow::Borrowed(schedule), edition: 0 })
    }

    pub(crate) fn of_run_time(project: &'a Project, written: &RunTimeDefinition) -> Option<Self> {
        let schedule = Cow::Owned(written.definition.schedule()?.clone());
        Some(Self { project, name: written.name.clone(), schedule, edition: written.edition })
    }

    pub(super) fn reference(&self) -> ScheduleRef {
        ScheduleRef { project: self.project.name().clone(), name: self.name.clone() }
    }

    /// A start for the time `at`, without an idempotency key.
    pub fn start(&self, at: Time, payload: Json) -> Start {
        let scope = |variable: &str| self.project.trigger_variable(variable, &payload, Some(at));
        let trigger = self.schedule.trigger_id(&self.name);
        let mut start = Start::by(&self.schedule.trigger, trigger, Source::Cron, payload.clone(), &scope);
        start.origin.scheduled_at = Some(at);
        start
    }

    /// The start for the tick at `at`, which runs once however often it is dispatched.
    pub(super) fn start_of_tick(&self, at: Time) -> Start {
        let mut start = self.start(at, self.schedule.payload.clone());
        let mut key = format!("{}@{at}", start.trigger);
        // An `at` that is deleted and created again is meant to fire again.
        let is_once =
            self.schedule.timetable().is_some_and(|timetable| matches!(timetable.written, Written::At(_)));
        if let Some(generation) = &self.schedule.trigger.generation
            && is_once
            && !generation.is_empty()
        {
            key = format!("{key}#{generation}");
        }
        start.keys.idempotency = Some(key);
        Start { key_scope: KeyScope::Tick, ..start }
    }
}

impl Schedules {
    /// The revision's schedule of this name, or else one that a run has written.
    pub async fn get<'a>(&self, project: &'a Project, name: &str) -> Result<DefinedSchedule<'a>> {
        self.find(project, name).await?.ok_or_else(|| no_schedule(name))
    }

    pub(super) async fn find<'a>(
        &self,
        project: &'a Project,
        name: &str,
    ) -> Result<Option<DefinedSchedule<'a>>> {
        Ok(match self.definitions.find(project, Folder::Schedules, name).await? {
            Some(written) => DefinedSchedule::of_run_time(project, &written),
            None => DefinedSchedule::in_revision(project, name).ok(),
        })
    }
}
