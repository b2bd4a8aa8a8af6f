//! Being woken: which ticks are due, which of them were missed, and what becomes of each.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::definitions::schedule::{CatchUp, Overlap, Schedule};
use oncue_model::project::Project;
use oncue_model::timetable::{Timetable, Written};
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::SkipReason;

use super::cursor::Cursor;
use super::fire::{Firing, Turn};
use super::{Defined, ScheduleRef};
use crate::records::Saved;
use crate::start::Claim;
use crate::{Engine, Error, Result};

/// A tick that is later than this was missed.
const LATE: Duration = Duration::from_secs(300);
pub const CATCH_UP_TICKS: usize = 1000;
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

/// The ticks later than `through` that are due at `now`, oldest first.
fn due_ticks(timetable: &Timetable, schedule: &Schedule, through: Time, now: Time) -> Vec<(Time, Turn)> {
    let catch_up = schedule.catch_up;
    let is_once = matches!(timetable.written, Written::At(_));
    let last_missed = if is_once { through } else { (now - LATE - Duration::from_millis(1)).max(through) };
    let caught_up = match catch_up {
        CatchUp::None => 0,
        CatchUp::Latest => 1,
        CatchUp::All => CATCH_UP_TICKS,
    };
    let missed = timetable.last_ticks(through, last_missed, caught_up + 1);
    let (logged, run) = missed.split_at(missed.len().saturating_sub(caught_up));
    // One skipped run stands for all the ticks that do not run.
    let logged = logged.iter().map(|last| {
        let first = timetable.after(through).unwrap_or(*last);
        (
            *last,
            Turn::Skipped(
                SkipReason::Missed,
                format!("the ticks from {first} to {last} were missed, and `catchUp` is {catch_up}"),
            ),
        )
    });
    let timely: Vec<_> = timetable.ticks_after(last_missed).take_while(|tick| *tick <= now).collect();
    let in_order = catch_up == CatchUp::All && run.len() + timely.len() > usize::from(run.is_empty());
    let run = run.iter().map(|tick| (*tick, if in_order { Turn::InOrder } else { Turn::CaughtUp }));
    let turn = |tick: &Time| match timely.last() {
        _ if in_order => Turn::InOrder,
        // Of ticks that would overlap each other, the newest is the one worth running.
        Some(newest) if newest != tick && schedule.overlap == Overlap::Skip => Turn::Skipped(
            SkipReason::Overlap,
            format!("the tick at {newest} was due along with it, and `overlap` is skip"),
        ),
        _ => Turn::Usual,
    };
    logged.chain(run).chain(timely.iter().map(|tick| (*tick, turn(tick)))).collect()
}

impl Engine {
    /// Starts the schedule's due ticks, and sees to it that the next is woken for.
    pub async fn tick(&self, schedule: &ScheduleRef, waker: Waker) -> Result<()> {
        let Some(cursor) = self.get::<Cursor>(&schedule.key()).await? else { return Ok(()) };
        if cursor.next.is_none_or(|next| next > self.now()) {
            return self.woken_early(schedule, cursor, waker).await;
        }
        // A cached revision may be older than the cursor.
        match self.live_project(&schedule.project).await? {
            Some(project) => self.tick_in(&project, schedule, waker).await,
            // A run has written it while its project was being destroyed.
            None if cursor.generation.is_some() => self.delete_unchanged(&cursor).await.map(drop),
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
        let was_ahead =
            self.update(&mut cursor, |cursor, now| cursor.rewind(timetable.as_ref(), now)).await?;
        // Any other message is a double, and must not start a second chain of them.
        if !was_ahead && matches!(waker, Waker::Timer(tick) if Some(tick) != cursor.next) {
            return Ok(());
        }
        let postpone = |cursor: &mut Cursor, now| {
            let is_due = cursor.due.is_some_and(|due| due <= now);
            cursor.due = cursor.due_time(now);
            is_due
        };
        self.update(&mut cursor, postpone).await?;
        self.arm(schedule, &cursor, timetable.as_ref()).await;
        Ok(())
    }

    pub(super) async fn tick_in(
        &self,
        project: &Project,
        schedule: &ScheduleRef,
        waker: Waker,
    ) -> Result<()> {
        let Some(mut cursor) = self.get::<Cursor>(&schedule.key()).await? else { return Ok(()) };
        let (Some(timetable), now) = (cursor.timetable()?, self.now()) else { return Ok(()) };
        if cursor.next.is_none_or(|next| next > now) {
            return Ok(());
        }
        let mut firing = Firing::after(&cursor.open);
        // The ticks of a schedule that cannot be read stay due.
        project.require_readable_settings().map_err(Error::Unreadable)?;
        let written = self.run_time_definition(project, Folder::Schedules, &schedule.name).await?;
        let defined = Defined::find(project, &schedule.name, written.as_deref()).ok();
        if cursor.generation.is_some()
            && defined.is_none_or(|defined| {
                written.is_some() && defined.schedule.trigger.generation != cursor.generation
            })
        {
            // Its schedule has been deleted. One that has the name now gets a cursor of its own.
            return if defined.is_none() { self.delete_unchanged(&cursor).await.map(drop) } else { Ok(()) };
        }
        let defined = defined.filter(|defined| defined.schedule.trigger.enabled);
        firing.paused = self.is_paused(&cursor, waker).await?;
        if let Some(defined) = defined.filter(|_| !firing.paused) {
            let mut ticks = due_ticks(&timetable, defined.schedule, cursor.through, now);
            // The cursor trails a paused schedule, so all but the newest tick fell within the pause.
            if cursor.paused {
                ticks.drain(..ticks.len().saturating_sub(1));
            }
            for (number, (tick, turn)) in (1..).zip(ticks) {
                let mut start = defined.tick(tick);
                if cursor.rewound_from.is_some_and(|ahead| tick <= ahead) {
                    start.claim = Claim::Backfill;
                }
                match self.fire(defined, start, turn, &mut firing).await {
                    Err(error) if error.is_transient() => return Err(error),
                    Err(error) => tracing::error!(?schedule, %tick, %error, "a tick was refused"),
                    Ok(_) => {}
                }
                if number % TICKS_PER_SAVE == 0
                    && !self.advance(&mut cursor, &timetable, tick, &firing).await?
                {
                    return Ok(());
                }
            }
        }
        // Of those who race here, only the one who moves the cursor arms the next tick.
        if self.advance(&mut cursor, &timetable, now, &firing).await? && waker != Waker::Edit {
            self.arm(schedule, &cursor, Some(&timetable)).await;
        }
        Ok(())
    }

    /// Notes the runs of `firing`, and moves the cursor on unless someone else has. Tells whether it did.
    async fn advance(
        &self,
        cursor: &mut Saved<Cursor>,
        timetable: &Timetable,
        through: Time,
        firing: &Firing,
    ) -> Result<bool> {
        let (next, mut moved) = (cursor.next, false);
        let advance = |cursor: &mut Cursor, now| {
            moved =
                cursor.written.as_ref() == Some(&timetable.written) && cursor.enabled && cursor.next == next;
            cursor.note_runs(&firing.ended, &firing.started);
            if moved {
                if through > cursor.through + LATE {
                    cursor.leapt_from = Some(cursor.through);
                }
                (cursor.through, cursor.paused) = (through, firing.paused);
                cursor.plan(Some(timetable), now);
            }
            moved || !firing.started.is_empty()
        };
        self.update(cursor, advance).await?;
        Ok(moved)
    }

    pub(crate) async fn is_paused_by_rule(&self, project: &Name, name: &Name) -> Result<bool> {
        let schedule = ScheduleRef { project: project.clone(), name: name.clone() };
        match self.get::<Cursor>(&schedule.key()).await? {
            Some(cursor) => self.is_paused(&cursor, Waker::Sweep).await,
            None => Ok(false),
        }
    }

    /// An operator pauses a schedule by disabling a rule of it.
    async fn is_paused(&self, cursor: &Cursor, waker: Waker) -> Result<bool> {
        let Some(rules) = &self.ports.rules else { return Ok(false) };
        if waker == Waker::Rule && cursor.rules.len() == 1 {
            return Ok(false);
        }
        for name in &cursor.rules {
            if rules.is_enabled(name).await? == Some(false) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
