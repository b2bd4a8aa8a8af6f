//! Cron expressions. The croner crate matches wall-clock times; this module decides what a change of the
//! clocks, such as daylight saving time, does to them.

use croner::parser::CronParser;
use jiff::civil::{Date, DateTime};
use jiff::tz::{AmbiguousOffset, TimeZone};
use jiff::{SignedDuration, Timestamp};

// The positions of the fields, in an expression that has all seven.
const SECOND: usize = 0;
const MINUTE: usize = 1;
const HOUR: usize = 2;
const DAY: usize = 3;
const MONTH: usize = 4;
const WEEKDAY: usize = 5;

const FIELDS: [&str; 7] = ["second", "minute", "hour", "day-of-month", "month", "day-of-week", "year"];
const RANGES: [&str; 7] =
    ["0-59", "0-59", "0-23", "1-31, L or 15W", "1-12 or JAN-DEC", "0-7 or SUN-SAT", "1970-2199"];

const NICKNAMES: [(&str, &str); 7] = [
    ("@yearly", "0 0 1 1 *"),
    ("@annually", "0 0 1 1 *"),
    ("@monthly", "0 0 1 * *"),
    ("@weekly", "0 0 * * 0"),
    ("@daily", "0 0 * * *"),
    ("@midnight", "0 0 * * *"),
    ("@hourly", "0 * * * *"),
];

#[derive(Clone, Debug)]
pub struct Cron {
    cron: croner::Cron,
    /// Neither the minute nor the hour starts with `*`: the job runs once for each time that it names,
    /// also when the clocks skip or repeat that time.
    pub at_fixed_times: bool,
}

/// Splits a range that runs over the end, such as `20-2` or `FRI-MON`, in two.
fn unwrap_ranges(text: &str, field: usize, sunday_is_1: bool) -> String {
    let first_day = usize::from(sunday_is_1);
    let (low, high, names) = match field {
        SECOND | MINUTE => (0, 59, ""),
        HOUR => (0, 23, ""),
        DAY => (1, 31, ""),
        MONTH => (1, 12, "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC"),
        WEEKDAY => (first_day, first_day + 6, "SUN MON TUE WED THU FRI SAT"),
        _ => return text.to_owned(),
    };
    let value = |text: &str| {
        let by_name = names.split_whitespace().position(|name| name.eq_ignore_ascii_case(text));
        text.parse::<usize>().ok().or(by_name.map(|index| low + index))
    };
    let parts = text.split(',').map(|part| {
        match part.split_once('-').and_then(|(from, to)| value(from).zip(value(to))) {
            Some((from, to)) if to < from && from <= high => format!("{from}-{high},{low}-{to}"),
            _ => part.to_owned(),
        }
    });
    parts.collect::<Vec<_>>().join(",")
}

/// Refuses a step such as `*/90` in the minute field, which would not tick every 90 minutes.
fn check_steps(fields: &[&str; 7]) -> Result<(), String> {
    for (field, widest) in [(SECOND, 60), (MINUTE, 60), (HOUR, 24)] {
        let step = fields[field].split('/').nth(1).and_then(|step| step.parse::<u32>().ok());
        if step.is_some_and(|step| step > widest) {
            return Err(format!(
                "the step of the {} field, `{}`, starts again with each round of the clock; \
                 write it like rate(90 minutes)",
                FIELDS[field], fields[field]
            ));
        }
    }
    Ok(())
}

/// croner's errors do not name the field, so this parses each field with `*` in all the others.
fn invalid_field(parser: &CronParser, fields: &[&str; 7]) -> Option<usize> {
    (0..fields.len()).find(|&field| {
        let mut alone = ["*"; 7];
        alone[field] = fields[field];
        parser.parse(&alone.join(" ")).is_err()
    })
}

impl Cron {
    /// Five fields, six with seconds first, or a nickname.
    pub fn unix(expression: &str) -> Result<Self, String> {
        if expression.starts_with('@') {
            let known = NICKNAMES.iter().find(|(name, _)| name.eq_ignore_ascii_case(expression));
            let Some((_, fields)) = known else {
                let names = NICKNAMES.map(|(name, _)| name).join(", ");
                return Err(format!("`{expression}` is not one of: {names}"));
            };
            return Self::unix(fields);
        }
        match expression.split_whitespace().collect::<Vec<_>>()[..] {
            [minute, hour, day, month, weekday] => {
                Self::of(["0", minute, hour, day, month, weekday, "*"], false)
            }
            // Read with seconds first, `0 12 * * ? *` would run every hour and not at noon.
            [_, _, "?", _, _, _] | [_, _, _, _, "?", _] => {
                Err(format!("this is EventBridge's form, with the year last; write it as cron({expression})"))
            }
            [second, minute, hour, day, month, weekday] => {
                Self::of([second, minute, hour, day, month, weekday, "*"], false)
            }
            ref fields => Err(format!(
                "`{expression}` has {} fields; cron takes five, or six with seconds first",
                fields.len()
            )),
        }
    }

    /// What stands inside `cron(…)`.
    pub fn eventbridge(fields: &str) -> Result<Self, String> {
        match fields.split_whitespace().collect::<Vec<_>>()[..] {
            [_, _, day, _, weekday, _] if (day == "?") == (weekday == "?") => {
                Err("in cron(…), exactly one of the day-of-month and day-of-week fields must be `?`".into())
            }
            [minute, hour, day, month, weekday, year] => {
                let weekday = if weekday.eq_ignore_ascii_case("L") { "SAT" } else { weekday };
                Self::of(["0", minute, hour, day, month, weekday, year], true)
            }
            ref fields => {
                Err(format!("cron(…) has {} fields, and takes six, with the year last", fields.len()))
            }
        }
    }

    fn of(written: [&str; 7], sunday_is_1: bool) -> Result<Self, String> {
        check_steps(&written)?;
        let unwrapped: [String; 7] =
            std::array::from_fn(|field| unwrap_ranges(written[field], field, sunday_is_1));
        let fields = unwrapped.each_ref().map(String::as_str);
        let is_open = |field: usize| fields[field].starts_with(['*', '?']);
        // As in Unix cron, either day field may match only if neither starts with `*`.
        let parser = CronParser::builder()
            .alternative_weekdays(sunday_is_1)
            .sloppy_ranges(true)
            .dom_and_dow(is_open(DAY) || is_open(WEEKDAY))
            .build();
        let cron = parser.parse(&fields.join(" ")).map_err(|error| {
            let Some(field) = invalid_field(&parser, &fields) else { return error.to_string() };
            let range = if field == WEEKDAY && sunday_is_1 { "1-7 or SUN-SAT" } else { RANGES[field] };
            format!("the {} field, `{}`, is not valid; it takes {range}", FIELDS[field], written[field])
        })?;
        let cron = Self { cron, at_fixed_times: !is_open(MINUTE) && !is_open(HOUR) };
        if cron.wall_time_after(DateTime::constant(1970, 1, 1, 0, 0, 0, 0)).is_none() {
            return Err("it names a day that never comes".into());
        }
        Ok(cron)
    }

    pub fn wall_time_after(&self, time: DateTime) -> Option<DateTime> {
        let whole_second = time.with().subsec_nanosecond(0).build().ok()?;
        self.cron.find_next_occurrence(&whole_second, false).ok()
    }

    pub fn after(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        if self.at_fixed_times { self.next_fixed(time, zone) } else { self.next_matching(time, zone) }
    }

    /// The next tick of a job at fixed times. A time that the clocks repeat ticks only the first time, and
    /// a time that they skip ticks at the end of the gap.
    fn next_fixed(&self, time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let mut wall = zone.to_datetime(time);
        loop {
            wall = self.wall_time_after(wall)?;
            let instants = zone.to_ambiguous_timestamp(wall);
            let mut tick = instants.earlier().ok()?;
            if matches!(instants.offset(), AmbiguousOffset::Gap { .. }) {
                tick = zone.following(tick).next()?.timestamp();
            }
            if tick > time {
                return Some(tick);
            }
        }
    }

    /// The next instant at which the wall clock matches. The search keeps one UTC offset, and starts again
    /// with the new offset if the clocks change before the tick that it found.
    fn next_matching(&self, mut time: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let mut offset = zone.to_offset(time);
        let mut changes = zone.following(time);
        loop {
            let wall = self.wall_time_after(offset.to_datetime(time))?;
            let tick = offset.to_timestamp(wall).ok()?;
            match changes.next().filter(|change| change.timestamp() <= tick) {
                Some(change) => {
                    offset = change.offset();
                    time = change.timestamp() - SignedDuration::from_secs(1);
                }
                None => return Some(tick),
            }
        }
    }

    pub fn seconds(&self) -> Vec<u16> {
        self.cron.pattern.seconds.values()
    }

    /// The minutes of the day in which it ticks.
    pub fn minutes_of_day(&self) -> Vec<i32> {
        let hours = self.cron.pattern.hours.values();
        let minutes = self.cron.pattern.minutes.values();
        hours
            .iter()
            .flat_map(|hour| minutes.iter().map(move |minute| i32::from(hour * 60 + minute)))
            .collect()
    }

    /// Whether it ticks on such a day, whatever years it is limited to.
    pub fn ticks_on(&self, date: Date) -> bool {
        let pattern = &self.cron.pattern;
        let month = date.month() as u32;
        let weekday = croner::CronDateTime::civil_weekday(&date.at(0, 0, 0, 0));
        pattern.month_match(month) == Ok(true)
            && pattern.day_match(date.year().into(), month, date.day() as u32, weekday) == Ok(true)
    }

    pub fn in_words(&self) -> String {
        self.cron.describe().trim_end_matches('.').to_owned()
    }
}
