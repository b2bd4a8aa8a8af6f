//! How far a schedule has come, and keeping that in step with its definition.

use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt, stream};
use oncue_model::Time;
use oncue_model::project::Project;
use oncue_model::timetable::{Timetable, Written};
use oncue_model::values::envelope::RunId;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use serde::{Deserialize, Serialize};

use super::{Defined, ScheduleRef, Waker};
use crate::lifecycle::{CLOCK_TOLERANCE, GRACE, due_for_timer};
use crate::metrics::Counted;
use crate::ports::{Index, Key};
use crate::records::{Record, Saved};
use crate::run::{Run, is_default};
use crate::subject::Subject;
use crate::{Engine, Error, Result};

/// How many of a schedule's unfinished runs it keeps in mind.
const OPEN_RUNS: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Cursor {
    /// The timetable that is being followed. It changes only after its own ticks have been dealt with.
    pub written: Option<Written>,
    pub enabled: bool,
    /// A rule of it was disabled when it last had a tick.
    pub paused: bool,
    /// Every tick up to here has been dealt with.
    pub through: Time,
    pub next: Option<Time>,
    pub due: Option<Time>,
    /// The rules that wake the schedule. Without any, the sweep and delayed messages do.
    pub rules: Vec<String>,
    /// Its runs that may be unfinished, oldest first.
    pub open: Vec<RunId>,
    /// When a run of it last completed.
    pub succeeded: Option<Time>,
    /// Of the definition, if that was written at run time.
    #[serde(skip_serializing_if = "is_default")]
    pub generation: Option<String>,
    #[serde(skip_serializing_if = "is_default")]
    pub edition: u64,
    /// Where `through` stood before it last moved a long way, as it does when the clock jumps.
    #[serde(skip_serializing_if = "is_default")]
    pub leapt_from: Option<Time>,
    /// How far it had come under a clock that was ahead. Ticks up to there may have been skipped before their time.
    #[serde(skip_serializing_if = "is_default")]
    pub rewound_from: Option<Time>,
}

impl Record for Cursor {
    fn index(&self) -> Index {
        Index { due: self.due, ..Index::default() }
    }
}

impl ScheduleRef {
    pub(crate) fn key(&self) -> Key {
        Key::new(partition(&self.project), &*self.name)
    }
}

fn partition(project: &Name) -> String {
    format!("schedules/{project}")
}

impl Cursor {
    pub fn timetable(&self) -> Result<Option<Timetable>> {
        self.written
            .clone()
            .filter(|_| self.enabled)
            .map(Timetable::new)
            .transpose()
            .map_err(Error::Unreadable)
    }

    /// Sets the next tick and when the sweep looks for it.
    pub fn plan(&mut self, timetable: Option<&Timetable>, now: Time) {
        self.next = timetable.and_then(|timetable| timetable.after(self.through));
        self.due = self.due_time(now);
    }

    pub fn due_time(&self, now: Time) -> Option<Time> {
        self.next
            .map(|next| if self.rules.is_empty() { due_for_timer(next, now) } else { next.max(now) + GRACE })
    }

    /// Goes back to before the clock jumped, if the cursor is in the future. Tells whether it was.
    pub fn rewind(&mut self, timetable: Option<&Timetable>, now: Time) -> bool {
        // An `at` has its cursor just before it from the start.
        let is_ahead =
            self.through > now + CLOCK_TOLERANCE && matches!(self.written, Some(Written::Cron { .. }));
        if is_ahead {
            self.rewound_from = Some(self.through);
            self.through = self.leapt_from.take().map_or(now, |before| before.min(now));
            self.plan(timetable, now);
        }
        is_ahead
    }

    pub fn note_runs(&mut self, ended: &[RunId], started: &[RunId]) {
        self.open.retain(|id| !ended.contains(id) && !started.contains(id));
        self.open.extend(started);
        self.open.drain(..self.open.len().saturating_sub(OPEN_RUNS));
    }

    /// The cursor for `defined` and these rules. Nothing before `now` has been missed under a new timetable.
    fn following(before: Option<&Self>, defined: Defined, rules: &[String], now: Time) -> Self {
        let (timetable, enabled) = (defined.schedule.timetable(), defined.schedule.trigger.enabled);
        let generation = &defined.schedule.trigger.generation;
        let is_of_a_deleted_one = |before: &&Self| {
            generation.is_some() && before.generation.is_some() && before.generation != *generation
        };
        let mut cursor = before.filter(|before| !is_of_a_deleted_one(before)).cloned().unwrap_or_default();
        cursor.generation = generation.clone();
        cursor.edition = defined.edition;
        let written = timetable.map(|timetable| timetable.written.clone());
        match &written {
            // `at` fires even if it is past, and being enabled again does not repeat it.
            Some(Written::At(at)) if written != cursor.written => {
                cursor.through = *at - Duration::from_millis(1)
            }
            Some(Written::At(_)) => {}
            _ if written != cursor.written || !cursor.enabled => {
                // The cursor of an `at` that has not fired is ahead of the clock.
                cursor.through =
                    if cursor.through > now + CLOCK_TOLERANCE { now } else { cursor.through.max(now) };
                cursor.leapt_from = None;
            }
            _ => {}
        }
        (cursor.written, cursor.enabled, cursor.rules) = (written, enabled, rules.to_vec());
        cursor.plan(timetable.filter(|_| enabled), now);
        cursor
    }

    fn follows(&self, defined: Defined, rules: &[String]) -> bool {
        let written = defined.schedule.timetable().map(|timetable| &timetable.written);
        self.written.as_ref() == written
            && self.enabled == defined.schedule.trigger.enabled
            && self.rules == rules
            && self.generation == defined.schedule.trigger.generation
    }
}

impl Engine {
    /// Sends the delayed message for the next tick, unless a rule will wake for it in time.
    pub(super) async fn arm(&self, schedule: &ScheduleRef, cursor: &Cursor, timetable: Option<&Timetable>) {
        let Some(next) = cursor.next else { return };
        let is_near = next <= self.now() + GRACE;
        if cursor.rules.is_empty()
            || next <= self.now()
            || is_near && timetable.is_some_and(Timetable::needs_timers)
        {
            self.announce_at(Subject::Schedule { schedule: schedule.clone(), tick: Some(next) }, next).await;
        }
    }

    pub(crate) async fn cursors(&self, project: &Name) -> Result<Vec<Saved<Cursor>>> {
        self.range(&partition(project), "", "", usize::MAX).await
    }

    /// No schedule of the project fires by itself after this, until the project is next reconciled.
    pub async fn drop_cursors(&self, project: &Name) -> Result<()> {
        for cursor in self.cursors(project).await? {
            self.delete(&cursor.key).await?;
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
                let cursor = self.get::<Cursor>(&schedule.key()).await?;
                Ok::<_, Error>(cursor.and_then(|cursor| Some((schedule.name, cursor.succeeded?))))
            }
        };
        let reads: Vec<_> = schedules.into_iter().map(read).collect();
        let found: Vec<_> = stream::iter(reads).buffer_unordered(32).try_collect().await?;
        Ok(found.into_iter().flatten().collect())
    }

    pub(crate) async fn note_success(&self, run: &Run) -> Result<()> {
        let (project, ended) =
            (self.revision(&run.project, &run.revision).await, run.end.as_ref().map(|end| end.at));
        let project = match project {
            Err(Error::NotFound(_)) => return Ok(()),
            project => project?,
        };
        let of_a_file = project.schedule_behind(&run.envelope.trigger, &run.envelope.target);
        let named = || run.envelope.trigger.strip_prefix("scheduler:")?.parse().ok();
        let Some(name) = &of_a_file.cloned().or_else(named) else {
            return Ok(());
        };
        let note = |cursor: Option<&Cursor>, _| {
            cursor
                .filter(|cursor| cursor.succeeded < ended)
                .map(|cursor| Cursor { succeeded: ended, ..cursor.clone() })
        };
        self.upsert(&ScheduleRef { project: run.project.clone(), name: name.clone() }.key(), note).await?;
        // A metric for each run-time schedule would be billed without bound.
        if of_a_file.is_some() {
            self.metrics.count(&run.project, Counted::ScheduleSuccess(name.clone()));
        }
        Ok(())
    }

    /// Gives each of the revision's schedules a cursor that follows it, and deletes those that no schedule has.
    pub(crate) async fn reconcile_cursors(
        &self,
        project: &Project,
        rules: &BTreeMap<Name, Vec<String>>,
    ) -> Result<()> {
        let mut stored: BTreeMap<_, _> = self
            .cursors(project.name())
            .await?
            .into_iter()
            .map(|cursor| (cursor.key.sort.clone(), cursor))
            .collect();
        let mut changed = Vec::new();
        for (name, schedule) in &project.schedules {
            let (defined, rules) = (
                Defined { project, name, schedule, edition: 0 },
                rules.get(name).map_or(&[][..], Vec::as_slice),
            );
            let cursor = stored.remove(&**name);
            if !cursor.as_ref().is_some_and(|cursor| cursor.follows(defined, rules)) {
                changed.push(self.follow(defined, rules, cursor.is_some()));
            }
        }
        stream::iter(changed).buffer_unordered(16).try_collect::<()>().await?;
        for (name, cursor) in stored.iter().filter(|(_, cursor)| cursor.generation.is_none()) {
            if project.require_readable(Folder::Schedules, name).is_err() {
                continue;
            }
            // It may have just been moved out of a revision of format 1.
            let written = self.run_time_definition(project, Folder::Schedules, name).await?;
            match Defined::find(project, name, written.as_deref()) {
                Ok(defined) => {
                    self.follow_run_time_schedule(
                        project.name(),
                        defined.name,
                        Some(defined),
                        defined.edition,
                    )
                    .await?
                }
                Err(_) => self.delete_cursor(cursor.clone(), |cursor| cursor.generation.is_none()).await?,
            }
        }
        Ok(())
    }

    /// Such a schedule has no rule: there is room for only a few hundred. Without `defined`, it has been deleted in `edition`.
    pub(crate) async fn follow_run_time_schedule(
        &self,
        project: &Name,
        name: &Name,
        defined: Option<Defined<'_>>,
        edition: u64,
    ) -> Result<()> {
        let schedule = ScheduleRef { project: project.clone(), name: name.clone() };
        self.bind_run_time_schedule(&schedule, defined.map(|defined| defined.schedule)).await?;
        match (defined, self.get::<Cursor>(&schedule.key()).await?) {
            (Some(defined), cursor) => self.follow(defined, &[], cursor.is_some()).await,
            (None, Some(cursor)) => self.delete_cursor(cursor, |cursor| cursor.edition <= edition).await,
            (None, None) => Ok(()),
        }
    }

    async fn delete_cursor(&self, cursor: Saved<Cursor>, is_meant: impl Fn(&Cursor) -> bool) -> Result<()> {
        let mut found = Some(cursor);
        while let Some(cursor) = found.filter(|cursor| is_meant(cursor)) {
            found = if self.delete_unchanged(&cursor).await? { None } else { self.get(&cursor.key).await? };
        }
        Ok(())
    }

    async fn follow(&self, defined: Defined<'_>, rules: &[String], exists: bool) -> Result<()> {
        let (schedule, switched) = (defined.reference(), self.now());
        if exists {
            self.tick_in(defined.project, &schedule, Waker::Edit).await?;
        }
        let is_outdated = |before: &Cursor| {
            defined.schedule.trigger.generation.is_some() && before.edition > defined.edition
        };
        let follow = |before: Option<&Cursor>, _| {
            (!before.is_some_and(is_outdated)).then(|| Cursor::following(before, defined, rules, switched))
        };
        if let Some(cursor) = self.upsert(&schedule.key(), follow).await? {
            self.arm(&schedule, &cursor, defined.schedule.timetable()).await;
        }
        Ok(())
    }
}
