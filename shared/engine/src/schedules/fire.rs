//! Starting one run of a schedule, under its overlap policy.

use oncue_model::definitions::schedule::Overlap;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::SkipReason;

use super::cursor::{CursorEvent, RunChanges};
use super::due_ticks::Treatment;
use super::{DefinedSchedule, Schedules};
use crate::Result;
use crate::dispatch::{Dispatched, Skip, Start};
use crate::run::{Event, Run, RunRef};
use crate::storage::Saved;

/// The schedule's runs, over a series of ticks.
pub(super) struct Firing {
    /// Those that may be in the way, oldest first.
    open: Vec<RunId>,
    pub runs: RunChanges,
}

impl Firing {
    pub fn after(open: &[RunId]) -> Self {
        Self { open: open.to_vec(), runs: RunChanges::default() }
    }
}

impl Schedules {
    /// Starts a run by hand, outside the timetable.
    pub async fn fire_now(&self, defined: &DefinedSchedule<'_>, start: Start) -> Result<Dispatched> {
        self.fire_outside_timetable(defined, start, Treatment::Usual).await
    }

    pub(super) async fn fire_outside_timetable(
        &self,
        defined: &DefinedSchedule<'_>,
        start: Start,
        treatment: Treatment,
    ) -> Result<Dispatched> {
        let schedule = defined.reference();
        let cursor = self.cursor(&schedule).await?;
        let mut firing = Firing::after(cursor.as_ref().map_or(&[], |cursor| &cursor.open));
        let dispatched = self.fire(defined, start, treatment, &mut firing).await?;
        self.apply_to(&schedule, CursorEvent::Fired(&firing.runs)).await?;
        Ok(dispatched)
    }

    pub(super) async fn fire(
        &self,
        defined: &DefinedSchedule<'_>,
        mut start: Start,
        treatment: Treatment,
        firing: &mut Firing,
    ) -> Result<Dispatched> {
        let overlap = defined.schedule.overlap;
        if overlap != Overlap::Allow || treatment == Treatment::InOrder {
            start.keys.concurrency.get_or_insert_with(|| start.trigger.to_string());
        }
        let skip = match &treatment {
            Treatment::Skipped(skip) => Some(skip.clone()),
            Treatment::InOrder => None,
            Treatment::Usual | Treatment::CaughtUp => self.skip_for_overlap(defined, firing).await?,
        };
        start.skip = skip.or(start.skip);
        // The runs of a backfill or a full catch-up are neither cancelled by later ticks nor make them skip.
        let is_tracked = start.skip.is_none() && overlap != Overlap::Allow && treatment != Treatment::InOrder;
        let scheduled_at = start.origin.scheduled_at;
        let dispatched = self.dispatcher.dispatch(defined.project, start).await?;
        if !is_tracked {
            return Ok(dispatched);
        }
        // The new run is in the key queue behind those that it cancels, and so starts once they have stopped.
        if overlap == Overlap::CancelPrevious {
            for mut run in self.unfinished(defined, firing, usize::MAX).await? {
                // A double of an earlier tick must not cancel a later one.
                let is_later = dispatched.deduplicated && run.origin.scheduled_at > scheduled_at;
                if run.id() != dispatched.run_id && !is_later {
                    self.runs.apply(&mut run, Event::Cancelled).await?;
                }
            }
        }
        firing.runs.started.push(dispatched.run_id);
        if treatment != Treatment::CaughtUp || overlap == Overlap::CancelPrevious {
            firing.open.push(dispatched.run_id);
        }
        Ok(dispatched)
    }

    async fn skip_for_overlap(
        &self,
        defined: &DefinedSchedule<'_>,
        firing: &mut Firing,
    ) -> Result<Option<Skip>> {
        let overlap = defined.schedule.overlap;
        let tolerated = match overlap {
            Overlap::Allow | Overlap::CancelPrevious => return Ok(None),
            Overlap::Skip => 0,
            Overlap::QueueOne => 1,
        };
        let unfinished = self.unfinished(defined, firing, tolerated + 1).await?;
        Ok(unfinished.get(tolerated).map(|run| Skip {
            reason: SkipReason::Overlap,
            why: format!("run {} has not ended, and `overlap` is {overlap}", run.id()),
        }))
    }

    /// Up to `enough` of the schedule's unfinished runs, newest first.
    async fn unfinished(
        &self,
        defined: &DefinedSchedule<'_>,
        firing: &mut Firing,
        enough: usize,
    ) -> Result<Vec<Saved<Run>>> {
        let mut found = Vec::new();
        for id in firing.open.clone().into_iter().rev() {
            match self.runs.find(&RunRef { project: defined.project.name().clone(), id }).await? {
                Some(run) if !run.has_ended() => found.push(run),
                _ => firing.runs.ended.push(id),
            }
            if found.len() == enough {
                break;
            }
        }
        firing.open.retain(|id| !firing.runs.ended.contains(id));
        Ok(found)
    }
}
