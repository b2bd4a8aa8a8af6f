//! Which of a schedule's ticks are due, which of them were missed, and what becomes of each. It is pure.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::definitions::schedule::{CatchUp, Overlap, Schedule};
use oncue_model::timetable::{Timetable, Written};
use oncue_model::values::outcome::SkipReason;

use crate::dispatch::Skip;

/// A tick that is later than this was missed.
pub(super) const LATE: Duration = Duration::from_secs(300);
pub(super) const CATCH_UP_TICKS: usize = 1000;

/// How a tick meets the schedule's other runs.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Treatment {
    /// As `overlap` says.
    Usual,
    /// As usual, but it is not in the way of the ticks that are due along with it.
    CaughtUp,
    /// Behind the others, whatever `overlap` says.
    InOrder,
    Skipped(Skip),
}

pub(super) struct DueTick {
    pub at: Time,
    pub treatment: Treatment,
}

/// The ticks later than `through` that are due at `now`, oldest first.
pub(super) fn due_ticks(
    timetable: &Timetable,
    schedule: &Schedule,
    through: Time,
    now: Time,
) -> Vec<DueTick> {
    let catch_up = schedule.catch_up;
    let is_once = matches!(timetable.written, Written::At(_));
    let last_missed = if is_once { through } else { (now - LATE - Duration::from_millis(1)).max(through) };
    let most_to_catch_up = match catch_up {
        CatchUp::None => 0,
        CatchUp::Latest => 1,
        CatchUp::All => CATCH_UP_TICKS,
    };
    let missed = timetable.last_ticks(through, last_missed, most_to_catch_up + 1);
    let (dropped, caught_up) = missed.split_at(missed.len().saturating_sub(most_to_catch_up));
    let timely: Vec<_> = timetable.ticks_after(last_missed).take_while(|tick| *tick <= now).collect();
    let in_order = catch_up == CatchUp::All && (!caught_up.is_empty() || timely.len() > 1);

    let mut ticks = Vec::new();
    // One skipped run stands for all the ticks that do not run.
    if let Some(&last) = dropped.last() {
        let first = timetable.after(through).unwrap_or(last);
        let why = format!("the ticks from {first} to {last} were missed, and `catchUp` is {catch_up}");
        ticks.push(DueTick {
            at: last,
            treatment: Treatment::Skipped(Skip { reason: SkipReason::Missed, why }),
        });
    }
    for &at in caught_up {
        ticks
            .push(DueTick { at, treatment: if in_order { Treatment::InOrder } else { Treatment::CaughtUp } });
    }
    for &at in &timely {
        let treatment = match timely.last() {
            _ if in_order => Treatment::InOrder,
            // Of ticks that would overlap each other, the newest is the one worth running.
            Some(&newest) if newest != at && schedule.overlap == Overlap::Skip => {
                let why = format!("the tick at {newest} was due along with it, and `overlap` is skip");
                Treatment::Skipped(Skip { reason: SkipReason::Overlap, why })
            }
            _ => Treatment::Usual,
        };
        ticks.push(DueTick { at, treatment });
    }
    ticks
}
