//! Instants and durations, as people write them.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;
use std::time::Duration;

use jiff::tz::TimeZone;
use jiff::{Span, SpanRelativeTo, Timestamp, civil};
use serde::{Deserialize, Serialize};

pub const MINUTE: Duration = Duration::from_secs(60);
pub const HOUR: Duration = Duration::from_secs(3600);
pub const DAY: Duration = Duration::from_secs(86_400);

/// Milliseconds since the Unix epoch. Stored as that number, displayed as RFC 3339 in UTC.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Time(i64);

impl Time {
    pub const EPOCH: Self = Self(0);
    /// The start of the year 9999. Arithmetic stops here and at the epoch.
    pub const NEVER: Self = Self(253_370_764_800_000);

    pub fn from_millis(millis: i64) -> Self {
        Self(millis.clamp(0, Self::NEVER.0))
    }

    pub fn millis(self) -> i64 {
        self.0
    }

    /// The time that has passed since `earlier`. Zero if `earlier` is later.
    pub fn since(self, earlier: Self) -> Duration {
        Duration::from_millis(u64::try_from(self.0 - earlier.0).unwrap_or(0))
    }

    pub fn timestamp(self) -> Timestamp {
        Timestamp::from_millisecond(self.0).unwrap_or(Timestamp::MAX)
    }

    /// Reads an ISO 8601 date or time. Without an offset it is wall-clock time in `zone`.
    pub fn parse_in(text: &str, zone: &TimeZone) -> Result<Self, String> {
        let text = text.trim();
        text.parse::<Timestamp>()
            .or_else(|_| zone.to_timestamp(text.parse::<civil::DateTime>()?))
            .map(Self::from)
            .map_err(|_| format!("`{text}` is not a time such as 2027-03-01T08:00 or 2027-03-01T07:00:00Z"))
    }
}

impl From<Timestamp> for Time {
    fn from(timestamp: Timestamp) -> Self {
        Self::from_millis(timestamp.as_millisecond())
    }
}

impl FromStr for Time {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        Self::parse_in(text, &TimeZone::UTC)
    }
}

impl fmt::Display for Time {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:.3}", self.timestamp())
    }
}

fn whole_millis(duration: Duration) -> i64 {
    i64::try_from(duration.as_millis()).unwrap_or(i64::MAX)
}

impl Add<Duration> for Time {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_add(whole_millis(duration)))
    }
}

impl Sub<Duration> for Time {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self::from_millis(self.0.saturating_sub(whole_millis(duration)))
    }
}

/// A [`Time`] as users see it in JSON.
#[derive(Clone, Copy, Debug, schemars::JsonSchema)]
#[schemars(extend("format" = "date-time"))]
pub struct Rfc3339(#[schemars(with = "String")] pub Time);

impl Serialize for Rfc3339 {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(&self.0)
    }
}

/// A duration as people read it, such as `3d 2h`.
pub fn in_words(duration: Duration) -> String {
    let days = jiff::SpanRound::new().largest(jiff::Unit::Day).days_are_24_hours();
    Span::try_from(duration)
        .and_then(|span| span.round(days))
        .map_or(format!("{duration:?}"), |span| format!("{span:#}"))
}

/// Reads `250ms`, `45s`, `1h 30m`, `7d` or `PT5M`. A day is 24 hours; months and years have no one length.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let span = text.trim().parse::<Span>();
    let exact = span.and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()));
    exact
        .and_then(Duration::try_from)
        .map_err(|_| format!("`{text}` is not a duration such as 250ms, 45s, 7d or PT5M"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_always_shows_milliseconds() {
        assert_eq!(Time::from_millis(1_000).to_string(), "1970-01-01T00:00:01.000Z");
        assert_eq!((Time::EPOCH + Duration::MAX).to_string(), "9999-01-01T00:00:00.000Z");
    }

    #[test]
    fn spellings_of_one_instant_agree() {
        for text in ["2027-03-01", "2027-03-01 00:00", " 2027-03-01t00:00:00z", "2027-03-01T01:00+01:00"] {
            assert_eq!(text.parse::<Time>().unwrap().to_string(), "2027-03-01T00:00:00.000Z", "{text}");
        }
        assert!("01/02/2027".parse::<Time>().unwrap_err().contains("01/02/2027"));
    }

    #[test]
    fn durations_have_an_exact_length_or_are_refused() {
        for (text, millis) in [("250ms", 250), ("45s", 45_000), ("7d", 604_800_000), ("PT5M", 300_000)] {
            assert_eq!(parse_duration(text), Ok(Duration::from_millis(millis)));
        }
        for text in ["5", "1 month", "-5s", ""] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
