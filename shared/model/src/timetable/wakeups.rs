//! EventBridge expressions that wake in the minute of every tick.
//!
//! Rules know only UTC, so they cover each offset that the zone has, and wake more often than the
//! schedule ticks. On each wake-up, the engine works out which ticks are due.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use jiff::civil::Date;
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ToSpan};

use super::cron::Cron;
use super::{Form, Timetable};
use crate::Time;

const MINUTES_A_DAY: i32 = 1440;
/// After this many years, every date has fallen on every day of the week.
const CYCLE_YEARS: i16 = 28;
/// The longest expression that EventBridge takes.
const EXPRESSION_LENGTH: usize = 256;
/// The last year that an EventBridge expression can name.
const LAST_YEAR: i16 = 2199;

/// Minutes of the day, in UTC, on some days.
#[derive(Default)]
struct Wakeups {
    minutes: BTreeSet<i32>,
    days: BTreeSet<i32>,
    months: BTreeSet<i32>,
    /// Sunday is 1.
    weekdays: BTreeSet<i32>,
}

/// The times of day of one rule, which wakes at each of its minutes in each of its hours.
#[derive(Default)]
struct Rule {
    minutes: BTreeSet<i32>,
    hours: BTreeSet<i32>,
}

impl Timetable {
    /// The expressions of the rules. They hold from `now` on, until the time zone's own rules change.
    pub fn wakeups(&self, now: Time) -> Vec<String> {
        if self.after(now).is_none() {
            return Vec::new();
        }
        match &self.form {
            Form::At(at) => of_instant(*at),
            Form::Rate(period) => of_rate(*period),
            Form::Cron(cron, zone) => of_cron(cron, zone, now.timestamp()),
        }
    }
}

fn of_instant(at: Time) -> Vec<String> {
    let at = Offset::UTC.to_datetime(at.timestamp());
    if at.year() > LAST_YEAR {
        return Vec::new();
    }
    vec![format!("cron({} {} {} {} ? {})", at.minute(), at.hour(), at.day(), at.month(), at.year())]
}

/// Wakes daily in each minute of the day that a multiple of `period` can fall in.
fn of_rate(period: Duration) -> Vec<String> {
    let day = MINUTES_A_DAY as u64;
    let period_minutes = period.as_secs() / 60;
    let minutes = (0..day).map(|tick| (tick * period_minutes % day) as i32).collect();
    Wakeups { minutes, ..Wakeups::default() }.expressions(false)
}

fn of_cron(cron: &Cron, zone: &TimeZone, now: Timestamp) -> Vec<String> {
    let first_day = Offset::UTC.to_datetime(now).date().first_of_year();
    let horizon = now + SignedDuration::from_hours(24 * 366 * i64::from(CYCLE_YEARS));
    let changes: Vec<_> = zone.following(now).take_while(|change| change.timestamp() < horizon).collect();
    let offsets: BTreeSet<_> =
        changes.iter().map(|change| change.offset()).chain([zone.to_offset(now)]).collect();

    let local_minutes = cron.minutes_of_day();
    let mut usual = Wakeups::default();
    // By how many days a tick's date in UTC can differ from its local date.
    let mut day_shifts = BTreeSet::new();
    for offset in &offsets {
        for local_minute in &local_minutes {
            let minute = local_minute - offset.seconds() / 60;
            usual.minutes.insert(minute.rem_euclid(MINUTES_A_DAY));
            day_shifts.insert(minute.div_euclid(MINUTES_A_DAY));
        }
    }
    let dates = first_day.series(1.day()).take_while(|date| date.year() <= first_day.year() + CYCLE_YEARS);
    for date in dates.filter(|date| cron.ticks_on(*date)) {
        for shift in &day_shifts {
            usual.add_day(date.saturating_add(shift.days()));
        }
        if usual.covers_every_day() {
            break;
        }
    }

    // A fixed time that the clocks skip ticks at the end of the gap, which may need a rule of its own.
    let mut gaps = Wakeups::default();
    if cron.at_fixed_times {
        for change in changes.iter().map(|change| change.timestamp()) {
            let at = Offset::UTC.to_datetime(change);
            let minute = i32::from(at.hour()) * 60 + i32::from(at.minute());
            let just_before = change - SignedDuration::from_secs(1);
            if !usual.covers(minute, at.date()) && cron.after(just_before, zone) == Some(change) {
                gaps.minutes.insert(minute);
                gaps.add_day(at.date());
            }
        }
    }
    [usual.expressions(local_minutes.len() == 1), gaps.expressions(true)].concat()
}

impl Wakeups {
    fn covers_every_day(&self) -> bool {
        self.days.len() == 31 && self.months.len() == 12 && self.weekdays.len() == 7
    }

    fn add_day(&mut self, date: Date) {
        self.days.insert(date.day().into());
        self.months.insert(date.month().into());
        self.weekdays.insert(date.weekday().to_sunday_one_offset().into());
    }

    fn covers(&self, minute: i32, date: Date) -> bool {
        self.minutes.contains(&minute)
            && self.days.contains(&date.day().into())
            && self.months.contains(&date.month().into())
            && self.weekdays.contains(&date.weekday().to_sunday_one_offset().into())
    }

    /// One rule covers all the minutes, but also wakes at other pairs of their hours and minutes.
    /// With `exact`, each minute of the hour gets a rule of its own, so that there are no such pairs.
    fn expressions(&self, exact: bool) -> Vec<String> {
        let mut rules = BTreeMap::<Option<i32>, Rule>::new();
        for minute in &self.minutes {
            let rule = rules.entry(exact.then_some(minute % 60)).or_default();
            rule.minutes.insert(minute % 60);
            rule.hours.insert(minute / 60);
        }
        let months = list(&self.months, 12);
        // A rule restricts the day of the month or of the week, never both. Take the one that wakes less.
        let days = if self.weekdays.len() * 31 < self.days.len() * 7 {
            format!("? {months} {}", list(&self.weekdays, 7))
        } else {
            format!("{} {months} ?", list(&self.days, 31))
        };
        let expression = |rule: &Rule| {
            let times = format!("{} {}", list(&rule.minutes, 60), list(&rule.hours, 24));
            let on_those_days = format!("cron({times} {days} *)");
            let fits = on_those_days.len() <= EXPRESSION_LENGTH;
            if fits { on_those_days } else { format!("cron({times} * * ? *)") }
        };
        rules.values().map(expression).collect()
    }
}

/// Writes `values` as a cron field, such as `1-3,7`. The field has `all` possible values; none means any.
fn list(values: &BTreeSet<i32>, all: usize) -> String {
    if values.is_empty() || values.len() == all {
        return "*".into();
    }
    let values: Vec<_> = values.iter().collect();
    let stretches = values.chunk_by(|a, b| **a + 1 == **b).map(|stretch| match stretch {
        [first, .., last] => format!("{first}-{last}"),
        _ => stretch[0].to_string(),
    });
    stretches.collect::<Vec<_>>().join(",")
}
