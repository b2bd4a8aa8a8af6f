//! Being woken: starting the ticks that are due, and seeing to it that the next is woken for.

use oncue_model::Time;
use oncue_model::project::Project;
use oncue_model::timetable::Timetable;

use super::cursor::{Cursor, CursorEvent};
use super::due_ticks::{DueTick, due_ticks};
use super::fire::Firing;
use super::{ScheduleRef, Schedules};
use crate::dispatch::KeyScope;
use crate::messages::Subject;
use crate::storage::{RecordKey, Saved};
use crate::timing::GRACE;
use crate::{Error, Result};

/// A long catch-up keeps its progress through a failure.
const TICKS_PER_SAVE: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Waker {
    /// One of the schedule's own rules, which shows that it is not paused.
    Rule,
    /// The delayed message for this tick.
    Timer(Time),
    Sweep,
    /// The timetable is about to change.
    Edit,
}

impl Schedules {
    pub(super) async fn cursor(&self, schedule: &ScheduleRef) -> Result<Option<Saved<Cursor>>> {
        self.storage.get(&RecordKey::Cursor(schedule.clone()).into()).await
    }

    /// Answers whether the event has changed the cursor.
    pub(super) async fn apply(&self, cursor: &mut Saved<Cursor>, event: CursorEvent<'_>) -> Result<bool> {
        self.storage.update(cursor, |cursor, now| cursor.apply(event, now)).await
    }

    /// Like [`Self::apply`], for a cursor that has not been read and may not exist.
    pub(super) async fn apply_to(&self, schedule: &ScheduleRef, event: CursorEvent<'_>) -> Result<()> {
        let key = RecordKey::Cursor(schedule.clone()).into();
        self.storage.upsert(&key, |cursor: Option<&Cursor>, now| cursor?.apply(event, now)).await.map(drop)
    }

    pub async fn tick(&self, schedule: &ScheduleRef, waker: Waker) -> Result<()> {
        let Some(cursor) = self.cursor(schedule).await? else { return Ok(()) };
        if !cursor.has_tick_due(self.storage.now()) {
            return self.woken_early(schedule, cursor, waker).await;
        }
        // A cached revision may be older than the cursor.
        match self.projects.current(&schedule.project).await? {
            Some(project) => self.start_due_ticks(&project, schedule, waker).await,
            // A run has written it while its project was being destroyed.
            None if cursor.generation.is_some() => self.storage.delete_if_unchanged(&cursor).await.map(drop),
            None => Ok(()),
        }
    }

    async fn woken_early(
        &self,
        schedule: &ScheduleRef,
        mut cursor: Saved<Cursor>,
        waker: Waker,
    ) -> Result<()> {
        let timetable = cursor.timetable()?;
        let was_rewound = self.apply(&mut cursor, CursorEvent::ClockChecked(timetable.as_ref())).await?;
        // A message for another tick is a double, and must not start a second chain of them.
        if !was_rewound && matches!(waker, Waker::Timer(tick) if Some(tick) != cursor.next) {
            return Ok(());
        }
        self.apply(&mut cursor, CursorEvent::Swept).await?;
        self.set_timer(schedule, &cursor, timetable.as_ref()).await;
        Ok(())
    }

    pub(super) async fn start_due_ticks(
        &self,
        project: &Project,
        schedule: &ScheduleRef,
        waker: Waker,
    ) -> Result<()> {
        let Some(mut cursor) = self.cursor(schedule).await? else { return Ok(()) };
        let now = self.storage.now();
        let Some(timetable) = cursor.timetable()?.filter(|_| cursor.has_tick_due(now)) else { return Ok(()) };
        // The ticks of a schedule that cannot be read stay due.
        project.require_readable_settings().map_err(Error::unreadable)?;
        let defined = self.find(project, &schedule.name).await?;
        if cursor.generation.is_some() {
            // The cursor is of a run-time schedule, which may have been deleted.
            let Some(defined) = &defined else {
                return self.storage.delete_if_unchanged(&cursor).await.map(drop);
            };
            let generation = &defined.schedule.trigger.generation;
            // One that has been created under its name since gets a cursor of its own.
            if generation.is_some() && *generation != cursor.generation {
                return Ok(());
            }
        }

        let paused = self.is_paused(&cursor, waker).await?;
        let mut firing = Firing::after(&cursor.open);
        if let Some(defined) = defined.filter(|defined| defined.schedule.trigger.enabled && !paused) {
            let mut ticks = due_ticks(&timetable, &defined.schedule, cursor.through, now);
            // The cursor trails a paused schedule, so all but the newest tick fell within the pause.
            if cursor.paused {
                ticks.drain(..ticks.len().saturating_sub(1));
            }
            for (number, DueTick { at, treatment }) in (1..).zip(ticks) {
                let mut start = defined.start_of_tick(at);
                if cursor.rewound_from.is_some_and(|ahead| at <= ahead) {
                    start.key_scope = KeyScope::Backfill;
                }
                match self.fire(&defined, start, treatment, &mut firing).await {
                    Ok(_) => {}
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => tracing::error!(?schedule, tick = %at, %error, "a tick was refused"),
                }
                if number % TICKS_PER_SAVE == 0
                    && !self.advance(&mut cursor, &timetable, at, paused, &firing).await?
                {
                    return Ok(());
                }
            }
        }
        // Of those who race here, only the one who moves the cursor sets the timer for the next tick.
        if self.advance(&mut cursor, &timetable, now, paused, &firing).await? && waker != Waker::Edit {
            self.set_timer(schedule, &cursor, Some(&timetable)).await;
        }
        Ok(())
    }

    /// Notes the runs of `firing`, and moves the cursor on unless someone else has. Tells whether it did.
    async fn advance(
        &self,
        cursor: &mut Saved<Cursor>,
        timetable: &Timetable,
        through: Time,
        paused: bool,
        firing: &Firing,
    ) -> Result<bool> {
        let first = cursor.next;
        let event = CursorEvent::Ticked { timetable, first, through, paused, runs: &firing.runs };
        let mut has_moved = false;
        let advance = |cursor: &Cursor, now| {
            has_moved = cursor.is_still_at(timetable, first);
            cursor.apply(event, now)
        };
        self.storage.update(cursor, advance).await?;
        Ok(has_moved)
    }

    /// Sends the delayed message for the next tick, unless a rule will wake for it in time.
    pub(super) async fn set_timer(
        &self,
        schedule: &ScheduleRef,
        cursor: &Cursor,
        timetable: Option<&Timetable>,
    ) {
        let Some(next) = cursor.next else { return };
        let now = self.storage.now();
        let is_between_rules = next <= now + GRACE && timetable.is_some_and(Timetable::needs_timers);
        if cursor.rules.is_empty() || next <= now || is_between_rules {
            self.outbox
                .send_at(Subject::Schedule { schedule: schedule.clone(), tick: Some(next) }, next)
                .await;
        }
    }

    pub(crate) async fn is_paused_by_rule(&self, schedule: &ScheduleRef) -> Result<bool> {
        let Some(cursor) = self.cursor(schedule).await? else { return Ok(false) };
        self.is_paused(&cursor, Waker::Sweep).await
    }

    /// An operator pauses a schedule by disabling a rule of it.
    async fn is_paused(&self, cursor: &Cursor, waker: Waker) -> Result<bool> {
        if waker == Waker::Rule && cursor.rules.len() == 1 {
            return Ok(false);
        }
        for rule in &cursor.rules {
            if self.rules.is_enabled(rule).await? == Some(false) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
