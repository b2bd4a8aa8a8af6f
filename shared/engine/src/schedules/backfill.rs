//! Running the past ticks of a schedule that never ran.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::envelope::{Invoker, RunId};
use oncue_model::values::time::{DAY, Rfc3339};
use serde::Serialize;

use super::due_ticks::{CATCH_UP_TICKS, Treatment};
use super::fire::Firing;
use super::{DefinedSchedule, Schedules};
use crate::dispatch::{KeyScope, Start};
use crate::{Error, Result};

/// A request has to be answered within API Gateway's limit.
const TIME_LIMIT: Duration = Duration::from_secs(15);

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Backfilled {
    pub runs: Vec<BackfilledTick>,
    /// Where to go on, if one request could not do it all.
    pub next: Option<Rfc3339>,
}

#[derive(Debug, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct BackfilledTick {
    pub scheduled_at: Rfc3339,
    pub run_id: RunId,
    /// The tick had run already.
    pub deduplicated: bool,
}

impl Schedules {
    /// Queues, in order, each tick from `from` to `to`, both included, that never ran or was skipped.
    pub async fn backfill(
        &self,
        defined: &DefinedSchedule<'_>,
        from: Time,
        to: Time,
        invoker: &Invoker,
    ) -> Result<Backfilled> {
        let now = self.storage.now();
        let days = defined.project.config.retention_days;
        let no_timetable =
            || Error::Invalid("a schedule that follows a `rule` has no ticks of its own to fill in".into());
        let timetable = defined.schedule.timetable().ok_or_else(no_timetable)?;
        if from > to || from > now {
            return Err(Error::Invalid("`from` must be in the past, and not after `to`".into()));
        } else if from <= now - DAY * days {
            return Err(Error::Invalid(format!(
                "`from` is over {days} days ago, and `retentionDays` keeps no record of what ran then"
            )));
        }
        let mut backfilled = Backfilled { runs: Vec::new(), next: None };
        let mut firing = Firing::after(&[]);
        let ticks = timetable.ticks_after(from - Duration::from_millis(1));
        for tick in ticks.take_while(|tick| *tick <= to.min(now)) {
            if backfilled.runs.len() == CATCH_UP_TICKS || self.storage.now() > now + TIME_LIMIT {
                backfilled.next = Some(Rfc3339(tick));
                break;
            }
            let mut start = Start { key_scope: KeyScope::Backfill, ..defined.start_of_tick(tick) };
            // The caller chooses only which ticks run. Each is the schedule's own: it may do what it would
            // have on time, and the caller gains no right to read it.
            start.action.run_as = Some(invoker.id.clone());
            let dispatched = self.fire(defined, start, Treatment::InOrder, &mut firing).await?;
            backfilled.runs.push(BackfilledTick {
                scheduled_at: Rfc3339(tick),
                run_id: dispatched.run_id,
                deduplicated: dispatched.deduplicated,
            });
        }
        Ok(backfilled)
    }
}
