//! How far a schedule has come, and the pure transitions of that.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::timetable::{Timetable, Written};
use oncue_model::values::envelope::RunId;
use serde::{Deserialize, Serialize};

use super::due_ticks::LATE;
use crate::ports::{Index, Key};
use crate::storage::{Record, is_default};
use crate::timing::{CLOCK_TOLERANCE, GRACE, due_for_timer};
use crate::{Error, Result};

/// How many of a schedule's unfinished runs it keeps in mind.
const OPEN_RUNS: usize = 2000;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Cursor {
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
    /// How far it had come under a clock that was ahead. Ticks up to there may have been skipped before their
    /// time.
    #[serde(skip_serializing_if = "is_default")]
    pub rewound_from: Option<Time>,
}

impl Record for Cursor {
    fn index(&self, _: &Key) -> Index {
        Index { due: self.due, ..Index::default() }
    }
}

/// What a cursor takes from its schedule's definition.
#[derive(Clone, Copy, Debug)]
pub(super) struct Settings<'a> {
    /// A schedule that follows an operator's rule has none.
    pub timetable: Option<&'a Timetable>,
    pub enabled: bool,
    pub rules: &'a [String],
    pub generation: Option<&'a String>,
    pub edition: u64,
}

/// The runs that a series of ticks has started, and those that it has found ended.
#[derive(Debug, Default)]
pub(super) struct RunChanges {
    pub started: Vec<RunId>,
    pub ended: Vec<RunId>,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum CursorEvent<'a> {
    /// The schedule is defined so now.
    Defined(Settings<'a>),
    /// The ticks from `first` up to `through` have been dealt with.
    Ticked {
        timetable: &'a Timetable,
        first: Option<Time>,
        through: Time,
        paused: bool,
        runs: &'a RunChanges,
    },
    /// Runs have been started outside the timetable.
    Fired(&'a RunChanges),
    Succeeded(Time),
    /// The schedule was woken before its next tick. The clock may have gone back.
    ClockChecked(Option<&'a Timetable>),
    Swept,
}

impl Cursor {
    /// `None` if the schedule has no ticks of its own, or is disabled.
    pub fn timetable(&self) -> Result<Option<Timetable>> {
        let written = self.written.clone().filter(|_| self.enabled);
        written.map(Timetable::new).transpose().map_err(Error::unreadable)
    }

    pub fn has_tick_due(&self, now: Time) -> bool {
        self.next.is_some_and(|next| next <= now)
    }

    pub fn follows(&self, settings: Settings) -> bool {
        self.written.as_ref() == settings.timetable.map(|timetable| &timetable.written)
            && self.enabled == settings.enabled
            && self.rules == settings.rules
            && self.generation.as_ref() == settings.generation
    }

    /// Whether nobody else has moved the cursor on, or changed its timetable, since its next tick was
    /// `first`.
    pub fn is_still_at(&self, timetable: &Timetable, first: Option<Time>) -> bool {
        self.written.as_ref() == Some(&timetable.written) && self.enabled && self.next == first
    }

    /// The cursor after `event`. `None` if that changes nothing. A schedule without a cursor has the default.
    pub fn apply(&self, event: CursorEvent, now: Time) -> Option<Self> {
        let mut cursor = self.clone();
        match event {
            CursorEvent::Defined(settings) => cursor = self.defined(settings, now)?,
            CursorEvent::Ticked { timetable, first, through, paused, runs }
                if self.is_still_at(timetable, first) =>
            {
                cursor.note_runs(runs);
                if through > self.through + LATE {
                    cursor.leapt_from = Some(self.through);
                }
                cursor.through = through;
                cursor.paused = paused;
                cursor.plan(Some(timetable), now);
            }
            CursorEvent::Ticked { runs, .. } if runs.started.is_empty() => return None,
            CursorEvent::Ticked { runs, .. } | CursorEvent::Fired(runs) => {
                cursor.note_runs(runs);
                if cursor == *self {
                    return None;
                }
            }
            CursorEvent::Succeeded(at) if self.succeeded < Some(at) => cursor.succeeded = Some(at),
            // An `at` has its cursor just before it from the start, so only a cron's can be too far ahead.
            CursorEvent::ClockChecked(timetable)
                if self.through > now + CLOCK_TOLERANCE
                    && matches!(self.written, Some(Written::Cron { .. })) =>
            {
                cursor.rewound_from = Some(self.through);
                cursor.through = cursor.leapt_from.take().map_or(now, |before| before.min(now));
                cursor.plan(timetable, now);
            }
            CursorEvent::Swept if self.due.is_some_and(|due| due <= now) => cursor.due = self.due_time(now),
            CursorEvent::Succeeded(_) | CursorEvent::ClockChecked(_) | CursorEvent::Swept => return None,
        }
        Some(cursor)
    }

    /// Nothing before `now` has been missed under a new timetable.
    fn defined(&self, settings: Settings, now: Time) -> Option<Self> {
        let Settings { timetable, enabled, rules, generation, edition } = settings;
        // A slow process must not take the cursor back to an earlier edition.
        if generation.is_some() && self.edition > edition {
            return None;
        }
        let is_of_a_deleted_one =
            generation.zip(self.generation.as_ref()).is_some_and(|(new, old)| new != old);
        let mut cursor = if is_of_a_deleted_one { Self::default() } else { self.clone() };
        let written = timetable.map(|timetable| timetable.written.clone());
        let is_new_timetable = written != cursor.written;
        match &written {
            // `at` fires even if it is past, and being enabled again does not repeat it.
            Some(Written::At(at)) if is_new_timetable => cursor.through = *at - Duration::from_millis(1),
            Some(Written::At(_)) => {}
            _ if is_new_timetable || !cursor.enabled => {
                // The cursor of an `at` that has not fired is ahead of the clock.
                let is_ahead = cursor.through > now + CLOCK_TOLERANCE;
                cursor.through = if is_ahead { now } else { cursor.through.max(now) };
                cursor.leapt_from = None;
            }
            _ => {}
        }
        let mut cursor = Self {
            written,
            enabled,
            rules: rules.to_vec(),
            generation: generation.cloned(),
            edition,
            ..cursor
        };
        cursor.plan(timetable.filter(|_| enabled), now);
        Some(cursor)
    }

    /// Sets the next tick, and when the sweep looks for it.
    fn plan(&mut self, timetable: Option<&Timetable>, now: Time) {
        self.next = timetable.and_then(|timetable| timetable.after(self.through));
        self.due = self.due_time(now);
    }

    fn due_time(&self, now: Time) -> Option<Time> {
        let next = self.next?;
        Some(if self.rules.is_empty() { due_for_timer(next, now) } else { next.max(now) + GRACE })
    }

    fn note_runs(&mut self, runs: &RunChanges) {
        self.open.retain(|id| !runs.ended.contains(id) && !runs.started.contains(id));
        self.open.extend(&runs.started);
        self.open.drain(..self.open.len().saturating_sub(OPEN_RUNS));
    }
}

#[cfg(test)]
mod tests {
    use oncue_model::values::time::MINUTE;

    use super::*;

    fn minute(number: u32) -> Time {
        Time::EPOCH + MINUTE * number
    }

    fn cron(expression: &str) -> Timetable {
        Timetable::new(Written::Cron { expression: expression.into(), zone: "UTC".into() }).unwrap()
    }

    fn settings(timetable: &Timetable, enabled: bool) -> Settings<'_> {
        Settings { timetable: Some(timetable), enabled, rules: &[], generation: None, edition: 0 }
    }

    /// `-` for no change, or else the minute of the next tick.
    fn next_tick(cursor: Option<Cursor>) -> String {
        let Some(cursor) = cursor else { return "-".into() };
        assert_eq!(cursor.due.is_some(), cursor.next.is_some(), "the sweep would miss a tick of {cursor:?}");
        cursor.next.map_or("never".into(), |next| (next.millis() / 60_000).to_string())
    }

    #[test]
    fn each_event_in_each_state() {
        let tens = cron("*/10 * * * *");
        let hourly = cron("0 * * * *");
        let once = Timetable::new(Written::At(minute(90))).unwrap();
        let defined_at =
            |at, settings| Cursor::default().apply(CursorEvent::Defined(settings), minute(at)).unwrap();
        let states = [
            ("absent", Cursor::default()),
            ("waiting", defined_at(101, settings(&tens, true))),
            ("due", defined_at(95, settings(&tens, true))),
            ("disabled", defined_at(5, settings(&tens, false))),
            ("ahead", defined_at(905, settings(&tens, true))),
            ("once", defined_at(95, settings(&once, true))),
            ("edited", Cursor { edition: 9, ..defined_at(95, settings(&tens, true)) }),
        ];
        let generation = "g".to_owned();
        let none = RunChanges::default();
        let one = RunChanges { started: vec![RunId::from_bits(1)], ended: Vec::new() };
        let ticked = |runs| CursorEvent::Ticked {
            timetable: &tens,
            first: Some(minute(100)),
            through: minute(105),
            paused: false,
            runs,
        };
        let written_at_run_time =
            Settings { generation: Some(&generation), edition: 8, ..settings(&hourly, true) };
        // It is minute 105. The columns are the states.
        #[rustfmt::skip]
        let table = [
            (CursorEvent::Defined(settings(&tens, true)),   "110   110   100   110   910   110   100"),
            (CursorEvent::Defined(settings(&tens, false)),  "never never never never never never never"),
            (CursorEvent::Defined(settings(&hourly, true)), "120   120   120   120   120   120   120"),
            (CursorEvent::Defined(settings(&once, true)),   "90    90    90    90    90    90    90"),
            (CursorEvent::Defined(written_at_run_time),     "120   120   120   120   120   120   -"),
            (ticked(&none),                                 "-     -     110   -     -     -     110"),
            (ticked(&one),                                  "never 110   110   never 910   90    110"),
            (CursorEvent::Fired(&none),                     "-     -     -     -     -     -     -"),
            (CursorEvent::Fired(&one),                      "never 110   100   never 910   90    100"),
            (CursorEvent::Succeeded(minute(1)),             "never 110   100   never 910   90    100"),
            (CursorEvent::ClockChecked(Some(&tens)),        "-     -     -     -     110   -     -"),
            (CursorEvent::Swept,                            "-     -     100   -     -     90    100"),
        ];
        for (event, row) in table {
            let expected: Vec<_> = row.split_whitespace().collect();
            let found: Vec<_> =
                states.iter().map(|(_, cursor)| next_tick(cursor.apply(event, minute(105)))).collect();
            assert_eq!(found, expected, "{event:?} in {:?}", states.each_ref().map(|(name, _)| name));
        }
    }
}
