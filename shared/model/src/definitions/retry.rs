//! When a failure is tried again.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::parse::problem::Code;
use crate::parse::reader::Fields;
use crate::values::outcome::{Outcome, Verdict};

/// The longest pause between tries, whoever asks for it.
const LONGEST_SECONDS: f64 = 30.0 * 86_400.0;

crate::words! {
    /// Where a workflow or an agent begins when it is tried again.
    #[derive(Default)]
    pub enum RetryFrom {
        #[default]
        Failure = "failure",
        Start = "start",
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Retry {
    /// Counts the first try.
    max_attempts: u32,
    on: Vec<Outcome>,
    backoff_seconds: f64,
    multiplier: f64,
    max_backoff_seconds: f64,
    #[serde(default)]
    pub from: RetryFrom,
}

impl Retry {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let mut number = |name, range| fields.get(name).and_then(|node| node.number(range));
        let backoff_seconds = number("backoffSeconds", 0.0..=LONGEST_SECONDS).unwrap_or(1.0);
        let multiplier = number("multiplier", 1.0..=100.0).unwrap_or(2.0);
        let max_backoff_seconds =
            number("maxBackoffSeconds", 0.0..=LONGEST_SECONDS).unwrap_or(backoff_seconds.max(3600.0));
        let on = fields.get("on").map_or(vec![Outcome::TechnicalError, Outcome::Timeout], |node| {
            node.list(|item| match item.word()? {
                Outcome::Success => {
                    item.reject(Code::BadValue, "a success is never retried", "Remove it from `on`")
                }
                outcome => Some(outcome),
            })
        });
        let max_attempts = fields.whole("maxAttempts", 1..=1000).unwrap_or(3);
        let from = fields.word("from").unwrap_or_default();
        Some(Self { max_attempts, on, backoff_seconds, multiplier, max_backoff_seconds, from })
    }

    /// The pause before another try, if there is one after `tries` that ended in `verdict`.
    /// `chance`, from 0 to 1, adds up to a fifth, so that runs that failed together do not return together.
    pub fn pause(&self, tries: u32, verdict: &Verdict, chance: f64) -> Option<Duration> {
        if tries >= self.max_attempts || !self.on.contains(&verdict.outcome) || verdict.interrupted {
            return None;
        }
        // Kept finite, as a backoff of zero times infinity would not be a number.
        let growth = self.multiplier.powf(f64::from(tries.saturating_sub(1))).min(f64::MAX);
        let jitter = 1.0 + chance / 5.0;
        let backoff = (self.backoff_seconds * growth * jitter).min(self.max_backoff_seconds);
        let retry_after = f64::from(verdict.retry_after_seconds.unwrap_or(0)).min(LONGEST_SECONDS);
        Some(Duration::from_secs_f64(backoff.max(retry_after)))
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::parse::reader::read_object;

    #[test]
    fn pauses_grow_to_their_cap_and_honour_the_service() {
        let fields = json!({"maxAttempts": 5, "backoffSeconds": 5, "multiplier": 3, "maxBackoffSeconds": 60});
        let retry = read_object(&fields, Retry::read).unwrap();
        let fault = Verdict::technical("down");
        let seconds: Vec<_> =
            (1..=5).map(|tries| retry.pause(tries, &fault, 0.0).map(|pause| pause.as_secs())).collect();
        assert_eq!(seconds, [Some(5), Some(15), Some(45), Some(60), None]);
        assert_eq!(retry.pause(1, &fault, 1.0), Some(Duration::from_secs(6)));
        assert_eq!(retry.pause(1, &Verdict::error(Outcome::BusinessError, "no"), 0.0), None);
        let limited = Verdict { retry_after_seconds: Some(90), ..fault };
        assert_eq!(retry.pause(1, &limited, 0.0), Some(Duration::from_secs(90)));
    }
}
