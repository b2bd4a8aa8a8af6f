//! Keeping cursors in step with their schedules' definitions, and with their runs' successes.

use std::collections::BTreeMap;

use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::Time;
use oncue_model::project::Project;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::trigger_id::TriggerId;

use super::cursor::{Cursor, CursorEvent, Settings};
use super::{DefinedSchedule, ScheduleRef, Schedules, Waker};
use crate::metrics::Counted;
use crate::run::Run;
use crate::storage::{Collection, Partition, RecordKey, Saved};
use crate::{Error, Result};

fn settings<'a>(defined: &'a DefinedSchedule, rules: &'a [String]) -> Settings<'a> {
    let trigger = &defined.schedule.trigger;
    Settings {
        timetable: defined.schedule.timetable(),
        enabled: trigger.enabled,
        rules,
        generation: trigger.generation.as_ref(),
        edition: defined.edition,
    }
}

impl Schedules {
    /// No schedule of the project fires by itself after this, until the project is next reconciled.
    pub async fn drop_cursors(&self, project: &Name) -> Result<()> {
        self.storage.delete_partition(Partition::Cursors(project.clone()), None).await
    }

    /// Gives each of the revision's schedules a cursor that follows it, and deletes those that no schedule
    /// has. `rules` has the names of each schedule's rules.
    pub(crate) async fn reconcile_cursors(
        &self,
        project: &Project,
        rules: &BTreeMap<Name, Vec<String>>,
    ) -> Result<()> {
        let cursors =
            self.storage.all::<Cursor>(Collection::All(Partition::Cursors(project.name().clone()))).await?;
        let mut unclaimed: BTreeMap<_, _> =
            cursors.into_iter().map(|cursor| (cursor.key.sort.clone(), cursor)).collect();
        let mut changes = Vec::new();
        for name in project.schedules.keys() {
            let defined = DefinedSchedule::in_revision(project, name)?;
            let rules = rules.get(name).map_or(&[][..], Vec::as_slice);
            let cursor = unclaimed.remove(&**name);
            if !cursor.as_ref().is_some_and(|cursor| cursor.follows(settings(&defined, rules))) {
                changes.push(async move { self.follow(&defined, rules, cursor.is_some()).await });
            }
        }
        stream::iter(changes).buffer_unordered(16).try_collect::<()>().await?;
        for (name, cursor) in unclaimed {
            if cursor.generation.is_none() && project.require_readable(Folder::Schedules, &name).is_ok() {
                self.adopt_or_delete(project, &name, cursor).await?;
            }
        }
        Ok(())
    }

    /// For the cursor of a schedule that was in an earlier revision. If that had format 1, the schedule may
    /// have just become a run-time definition.
    async fn adopt_or_delete(&self, project: &Project, name: &str, cursor: Saved<Cursor>) -> Result<()> {
        match self.find(project, name).await? {
            Some(defined) => self.follow_run_time(&defined).await,
            None => self.storage.delete_where(cursor, |cursor| cursor.generation.is_none()).await,
        }
    }

    /// For a schedule that a run has written. It gets no rule: there is room for only a few hundred.
    pub(crate) async fn follow_run_time(&self, defined: &DefinedSchedule<'_>) -> Result<()> {
        let schedule = defined.reference();
        self.bind_run_time(&schedule, Some(&defined.schedule)).await?;
        self.follow(defined, &[], self.cursor(&schedule).await?.is_some()).await
    }

    /// For a schedule that a run had written, and that was deleted in `edition`.
    pub(crate) async fn forget_run_time(&self, schedule: &ScheduleRef, edition: u64) -> Result<()> {
        self.bind_run_time(schedule, None).await?;
        let Some(cursor) = self.cursor(schedule).await? else { return Ok(()) };
        self.storage.delete_where(cursor, |cursor| cursor.edition <= edition).await
    }

    async fn follow(&self, defined: &DefinedSchedule<'_>, rules: &[String], has_cursor: bool) -> Result<()> {
        let schedule = defined.reference();
        let changed_at = self.storage.now();
        if has_cursor {
            // What is due under the old timetable comes first.
            self.start_due_ticks(defined.project, &schedule, Waker::Edit).await?;
        }
        let event = CursorEvent::Defined(settings(defined, rules));
        let follow =
            |cursor: Option<&Cursor>, _| cursor.unwrap_or(&Cursor::default()).apply(event, changed_at);
        if let Some(cursor) = self.storage.upsert(&RecordKey::Cursor(schedule.clone()).into(), follow).await?
        {
            self.set_timer(&schedule, &cursor, defined.schedule.timetable()).await;
        }
        Ok(())
    }

    /// For a run of a schedule that has completed.
    pub(crate) async fn note_success(&self, run: &Run, ended: Time) -> Result<()> {
        let project = match self.projects.revisions.get(&run.project, &run.revision).await {
            Err(Error::NotFound(_)) => return Ok(()),
            project => project?,
        };
        let of_a_file = project.schedule_behind(&run.envelope.trigger, &run.envelope.target);
        let name = match (of_a_file, &run.envelope.trigger) {
            (Some(name), _) | (None, TriggerId::Schedule(name)) => name,
            (None, _) => return Ok(()),
        };
        let schedule = ScheduleRef { project: run.project.clone(), name: name.clone() };
        self.apply_to(&schedule, CursorEvent::Succeeded(ended)).await?;
        // A metric for each run-time schedule would be billed without bound.
        if of_a_file.is_some() {
            self.metrics.count(&run.project, Counted::ScheduleSuccess(name.clone()));
        }
        Ok(())
    }

    /// When a run of each of these schedules last completed.
    pub async fn last_successes(
        &self,
        project: &Name,
        schedules: Vec<&Name>,
    ) -> Result<BTreeMap<Name, Time>> {
        let read = |name: &Name| {
            let schedule = ScheduleRef { project: project.clone(), name: name.clone() };
            async move {
                let succeeded = self.cursor(&schedule).await?.and_then(|cursor| cursor.succeeded);
                Result::<_>::Ok(succeeded.map(|at| (schedule.name, at)))
            }
        };
        let reads: Vec<_> = schedules.into_iter().map(read).collect();
        let found: Vec<_> = stream::iter(reads).buffer_unordered(32).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }
}
