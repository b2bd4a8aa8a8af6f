//! Starting one run of a schedule, under its overlap policy.

use oncue_model::definitions::schedule::Overlap;
use oncue_model::timetable::Written;
use oncue_model::values::envelope::{RunId, Source};
use oncue_model::values::outcome::SkipReason;
use oncue_model::{Json, Time};

use super::Defined;
use super::cursor::Cursor;
use crate::dispatch::Dispatched;
use crate::records::Saved;
use crate::run::Run;
use crate::start::{Claim, Start};
use crate::subject::RunRef;
use crate::{Engine, Result};

/// How a tick meets the schedule's other runs.
#[derive(Clone, Debug, PartialEq)]
pub enum Turn {
    Usual,
    /// As usual, but it is not in the way of the ticks that are due along with it.
    CaughtUp,
    /// Behind the others, whatever `overlap` says.
    InOrder,
    Skipped(SkipReason, String),
}

/// The schedule's runs, over a series of ticks.
pub struct Firing {
    /// Those that may be in the way, oldest first.
    open: Vec<RunId>,
    pub started: Vec<RunId>,
    pub ended: Vec<RunId>,
    pub paused: bool,
}

impl Firing {
    pub fn after(open: &[RunId]) -> Self {
        Self { open: open.to_vec(), started: Vec::new(), ended: Vec::new(), paused: false }
    }
}

impl Defined<'_> {
    /// A start for the time `at`, without an idempotency key.
    pub fn start(&self, at: Time, payload: Json) -> Start {
        let scope = |variable: &str| self.project.trigger_variable(variable, &payload, Some(at));
        let mut start = Start::by(
            &self.schedule.trigger,
            self.schedule.trigger_name(self.name),
            Source::Cron,
            payload.clone(),
            &scope,
        );
        start.origin.scheduled_at = Some(at);
        start
    }

    pub(super) fn tick(&self, at: Time) -> Start {
        let mut start = self.start(at, self.schedule.payload.clone());
        // An `at` that is deleted and created again is meant to fire again.
        let is_once =
            self.schedule.timetable().is_some_and(|timetable| matches!(timetable.written, Written::At(_)));
        let generation =
            self.schedule.trigger.generation.as_ref().filter(|generation| is_once && !generation.is_empty());
        let generation = generation.map(|generation| format!("#{generation}")).unwrap_or_default();
        start.keys.idempotency = Some(format!("{}@{at}{generation}", start.trigger));
        Start { claim: Claim::Tick, ..start }
    }
}

impl Engine {
    /// Starts a run by hand, outside the timetable.
    pub async fn fire_now(&self, defined: Defined<'_>, start: Start) -> Result<Dispatched> {
        self.fire_apart(defined, start, Turn::Usual).await
    }

    pub(super) async fn fire_apart(
        &self,
        defined: Defined<'_>,
        start: Start,
        turn: Turn,
    ) -> Result<Dispatched> {
        let cursor = self.get::<Cursor>(&defined.reference().key()).await?;
        let mut firing = Firing::after(cursor.as_ref().map_or(&[], |cursor| &cursor.open));
        let dispatched = self.fire(defined, start, turn, &mut firing).await?;
        let note = |cursor: Option<&Cursor>, _| {
            let mut noted = cursor?.clone();
            noted.note_runs(&firing.ended, &firing.started);
            Some(noted).filter(|noted| Some(noted) != cursor)
        };
        self.upsert(&defined.reference().key(), note).await?;
        Ok(dispatched)
    }

    pub(super) async fn fire(
        &self,
        defined: Defined<'_>,
        mut start: Start,
        turn: Turn,
        firing: &mut Firing,
    ) -> Result<Dispatched> {
        let overlap = defined.schedule.overlap;
        if overlap != Overlap::Allow || turn == Turn::InOrder {
            start.keys.concurrency.get_or_insert_with(|| start.trigger.clone());
        }
        let tolerated = match (&turn, overlap) {
            (Turn::Skipped(..) | Turn::InOrder, _) | (_, Overlap::Allow | Overlap::CancelPrevious) => None,
            (_, Overlap::Skip) => Some(0),
            (_, Overlap::QueueOne) => Some(1),
        };
        if let Turn::Skipped(reason, why) = &turn {
            start.skip = Some((*reason, why.clone()));
        } else if let Some(tolerated) = tolerated
            && let Some(run) = self.unfinished(defined, firing, tolerated + 1).await?.get(tolerated)
        {
            start.skip = Some((
                SkipReason::Overlap,
                format!("run {} has not ended, and `overlap` is {overlap}", run.id()),
            ));
        }
        let (runs, at) = (start.skip.is_none(), start.origin.scheduled_at);
        // It stands in line behind those that it cancels, and so starts once they have stopped.
        let dispatched = self.dispatch(defined.project, start).await?;
        if runs && overlap == Overlap::CancelPrevious && turn != Turn::InOrder {
            for mut run in self.unfinished(defined, firing, usize::MAX).await? {
                // A double of an earlier tick must not cancel a later one.
                let is_previous = run.id() != dispatched.run_id
                    && !(dispatched.deduplicated && run.origin.scheduled_at > at);
                if is_previous {
                    self.stop(&mut run).await?;
                }
            }
        }
        // Runs that fill a hole are neither cancelled by live ticks nor make them skip.
        if runs && overlap != Overlap::Allow && turn != Turn::InOrder {
            firing.started.push(dispatched.run_id);
            firing.open.extend(
                (turn != Turn::CaughtUp || overlap == Overlap::CancelPrevious).then_some(dispatched.run_id),
            );
        }
        Ok(dispatched)
    }

    /// Up to `enough` of the schedule's unfinished runs, newest first.
    async fn unfinished(
        &self,
        defined: Defined<'_>,
        firing: &mut Firing,
        enough: usize,
    ) -> Result<Vec<Saved<Run>>> {
        let mut found = Vec::new();
        for id in firing.open.clone().into_iter().rev() {
            match self.find_run(&RunRef { project: defined.project.name().clone(), id }).await? {
                Some(run) if !run.status.has_ended() => found.push(run),
                _ => firing.ended.push(id),
            }
            if found.len() == enough {
                break;
            }
        }
        firing.open.retain(|id| !firing.ended.contains(id));
        Ok(found)
    }
}
