//! The record that counts for a debounce or a rate limit.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::time::DAY;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::hex_digest;
use crate::ports::{Index, Key};
use crate::run::Run;
use crate::storage::{List, Record, RecordKey};
use crate::timing::CLOCK_TOLERANCE;

/// How long a meter is kept after it has ceased to matter.
pub(super) const KEPT_FOR: Duration = DAY.saturating_mul(7);

/// The name of the record for one rule of a webhook, and one value of its key.
pub(crate) fn meter_name(rule: &str, webhook: &str, key: &str) -> String {
    hex_digest(&[rule, webhook, key])
}

pub(super) fn meter_key(run: &Run, name: &str) -> Key {
    RecordKey::Meter(run.project.clone(), name.to_owned()).into()
}

/// Whether something that lasts `period` at most, and until `ends`, is going on at `now`. An end that is
/// further ahead than that was noted under a wrong clock.
pub(super) fn is_going_on(ends: Time, period: Duration, now: Time) -> bool {
    now < ends && ends <= now + period + CLOCK_TOLERANCE
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Meter<State> {
    pub matters_until: Time,
    pub state: State,
}

impl<State: Clone + Serialize + DeserializeOwned + Send + Sync> Record for Meter<State> {
    fn index(&self, key: &Key) -> Index {
        let listing = Some(List::Belongings.unordered_entry(key));
        Index { due: None, expires: Some(self.matters_until + KEPT_FOR), listing }
    }
}
