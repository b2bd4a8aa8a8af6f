//! When a schedule ticks.

mod cron;
mod wakeups;

use std::collections::VecDeque;
use std::time::Duration;

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use self::cron::Cron;
use crate::Time;
use crate::parse::problem::nearest;
use crate::values::time::{DAY, HOUR, MINUTE};

/// A timetable as it was written, which is how it is stored.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Written {
    Cron { expression: String, zone: String },
    At(Time),
}

#[derive(Clone, Debug)]
pub struct Timetable {
    pub written: Written,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Cron(Box<Cron>, TimeZone),
    /// Counted from the Unix epoch.
    Rate(Duration),
    At(Time),
}

/// The time zone of this IANA name. The error suggests the nearest name.
pub fn zone(name: &str) -> Result<TimeZone, String> {
    if let Ok(zone) = TimeZone::get(name)
        && !zone.is_unknown()
    {
        return Ok(zone);
    }
    Err(match nearest_zone(name) {
        Some(near) => format!("`{name}` is not a time zone; the nearest is {near}"),
        None => format!("`{name}` is not a time zone"),
    })
}

/// The zone of the city `name`, or else the zone that an `Area/City` is a typo for.
fn nearest_zone(name: &str) -> Option<String> {
    let names: Vec<_> = jiff::tz::db().available().map(|name| name.to_string()).collect();
    let city = format!("/{}", name.replace(' ', "_").to_lowercase());
    if let Some(known) = names.iter().find(|known| known.to_lowercase().ends_with(&city)) {
        return Some(known.clone());
    }
    if !name.contains('/') {
        return None;
    }
    nearest(name, names.iter().map(String::as_str)).map(String::from)
}

/// What stands between `name(` and `)`.
fn arguments<'a>(expression: &'a str, name: &str) -> Option<&'a str> {
    let (called, rest) = expression.split_once('(')?;
    called.trim().eq_ignore_ascii_case(name).then_some(rest.strip_suffix(')')?)
}

fn rate(text: &str) -> Result<Duration, String> {
    let invalid = || format!("`{text}` is not a whole number of minutes, hours or days");
    let (count, unit) = text.trim().split_once(' ').ok_or_else(invalid)?;
    let unit = match unit.trim().to_lowercase().trim_end_matches('s') {
        "minute" => MINUTE,
        "hour" => HOUR,
        "day" => DAY,
        _ => return Err(invalid()),
    };
    match count.parse::<u32>() {
        Ok(count @ 1..=1_000_000) => Ok(unit * count),
        _ => Err(invalid()),
    }
}

impl Timetable {
    pub fn new(written: Written) -> Result<Self, String> {
        let form = match &written {
            Written::At(time) => Form::At(*time),
            Written::Cron { expression, zone: name } => {
                if let Some(text) = arguments(expression, "rate") {
                    Form::Rate(rate(text)?)
                } else if let Some(fields) = arguments(expression, "cron") {
                    Form::Cron(Box::new(Cron::eventbridge(fields)?), zone(name)?)
                } else {
                    Form::Cron(Box::new(Cron::unix(expression)?), zone(name)?)
                }
            }
        };
        Ok(Self { written, form })
    }

    /// The first tick later than `time`.
    pub fn after(&self, time: Time) -> Option<Time> {
        let tick = match &self.form {
            Form::Cron(cron, zone) => cron.after(time.timestamp(), zone)?.into(),
            Form::Rate(period) => {
                let period = period.as_millis() as i64;
                Time::from_millis((time.millis() / period + 1) * period)
            }
            Form::At(at) => *at,
        };
        (time < tick && tick < Time::NEVER).then_some(tick)
    }

    pub fn ticks_after(&self, time: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(self.after(time), |tick| self.after(*tick))
    }

    /// The last `count` ticks later than `after` and up to `until`. The cost follows `count`, not the span.
    pub fn last_ticks(&self, after: Time, until: Time, count: usize) -> Vec<Time> {
        // Looks back from `until` over a span that doubles until it holds enough ticks.
        let mut span = MINUTE;
        loop {
            let from = (until - span).max(after);
            let mut ticks = VecDeque::new();
            for tick in self.ticks_after(from).take_while(|tick| *tick <= until) {
                ticks.push_back(tick);
                if ticks.len() > count {
                    ticks.pop_front();
                }
            }
            if ticks.len() == count || from == after {
                return ticks.into();
            }
            span *= 2;
        }
    }

    /// Whether it has ticks other than on the minute, which no EventBridge rule can wake for.
    pub fn needs_timers(&self) -> bool {
        match &self.form {
            Form::Cron(cron, _) => cron.seconds() != [0],
            Form::Rate(_) => false,
            Form::At(at) => at.millis() % 60_000 != 0,
        }
    }

    pub fn in_words(&self) -> String {
        match &self.form {
            Form::Cron(cron, zone) => format!("{} ({})", cron.in_words(), zone.iana_name().unwrap_or("UTC")),
            Form::Rate(period) => {
                format!("Every {:#}", jiff::SignedDuration::from_secs(period.as_secs() as i64))
            }
            Form::At(at) => format!("Once, at {at}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    pub fn timetable(expression: &str, zone: &str) -> Result<Timetable, String> {
        Timetable::new(Written::Cron { expression: expression.into(), zone: zone.into() })
    }

    fn ticks(expression: &str, zone: &str, after: &str, count: usize) -> Vec<String> {
        let timetable = timetable(expression, zone).unwrap();
        timetable
            .ticks_after(after.parse().unwrap())
            .take(count)
            .map(|tick| tick.timestamp().to_string())
            .collect()
    }

    #[test]
    fn each_case_gives_its_times() {
        let cases: Vec<Value> =
            serde_json::from_str(include_str!("../../../../tests/cases/cron.json")).unwrap();
        assert!(cases.len() >= 10);
        for case in cases {
            let cron = case["cron"].as_str().unwrap();
            let zone = case["timezone"].as_str().unwrap();
            let after = case["after"].as_str().unwrap();
            assert_eq!(
                Value::from(ticks(cron, zone, after, case["expect"].as_array().unwrap().len())),
                case["expect"],
                "{case}"
            );
        }
    }

    #[test]
    fn every_form_has_its_meaning() {
        for (expression, expected) in [
            ("@Daily", "2027-01-02T00:00:00Z"),
            ("rate(7 days)", "2027-01-07T00:00:00Z"),
            ("rate(1 minute)", "2027-01-01T00:01:00Z"),
            ("cron(0/15 * * * ? *)", "2027-01-01T00:15:00Z"),
            ("cron(0 9 ? * 1 2028)", "2028-01-02T09:00:00Z"),
            ("cron(0 9 ? * 6L *)", "2027-01-29T09:00:00Z"),
            ("cron(0 9 ? * L *)", "2027-01-02T09:00:00Z"),
            ("cron(0 9 ? * 2#1 *)", "2027-01-04T09:00:00Z"),
            ("0 9 2W feb,may ?", "2027-02-02T09:00:00Z"),
            ("cron(0/30 20-2 ? * SAT-MON *)", "2027-01-02T00:00:00Z"),
            ("0 9 * NOV-FEB SAT-MON", "2027-01-02T09:00:00Z"),
            ("0 9 16W * *", "2027-01-15T09:00:00Z"),
            ("0 9 ? * fri#2", "2027-01-08T09:00:00Z"),
            ("*/20  * * * *\t*", "2027-01-01T00:00:20Z"),
        ] {
            assert_eq!(ticks(expression, "utc", "2027-01-01T00:00:00.5Z", 1), [expected], "{expression}");
        }
    }

    #[test]
    fn a_bad_expression_names_its_field() {
        for (expression, cause) in [
            ("60 * * * *", "minute field"),
            ("61 0 * * * *", "second field"),
            ("0 24 * * *", "hour field"),
            ("0 0 32 * *", "day-of-month field"),
            ("0 0 * FOO *", "month field"),
            ("0 0 * * 8", "day-of-week field"),
            ("cron(0 0 ? * 0 *)", "day-of-week field"),
            ("cron(0 0 * * ? 19x)", "year field"),
            ("cron(0 0 * * MON *)", "`?`"),
            ("0 12 ? * MON *", "cron(0 12 ? * MON *)"),
            ("0 0 * *", "4 fields"),
            ("0 0 30 2 *", "never"),
            ("*/90 * * * *", "rate(90 minutes)"),
            ("@reboot", "@daily"),
            ("rate(30 seconds)", "minutes"),
        ] {
            let error = timetable(expression, "UTC").unwrap_err();
            assert!(error.contains(cause), "{expression}: {error}");
        }
        assert!(timetable("@daily", "New York").unwrap_err().contains("America/New_York"));
    }

    #[test]
    fn the_last_ticks_of_a_long_span_are_found_quickly() {
        let until = "2027-01-01T00:00:00Z".parse().unwrap();
        let every_second = timetable("* * * * * *", "UTC").unwrap();
        assert_eq!(every_second.last_ticks(Time::EPOCH, until, 2), [until - Duration::from_secs(1), until]);
        assert_eq!(timetable("@yearly", "UTC").unwrap().last_ticks(until - 800 * DAY, until, 9).len(), 3);
    }
}
