//! Running the past ticks of a schedule that never ran.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::envelope::{Invoker, RunId};
use oncue_model::values::time::{DAY, Rfc3339};
use serde::Serialize;

use super::Defined;
use super::fire::{Firing, Turn};
use super::tick::CATCH_UP_TICKS;
use crate::start::{Claim, Start};
use crate::{Engine, Error, Result};

/// A request has to be answered within API Gateway's limit.
const PATIENCE: Duration = Duration::from_secs(15);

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

impl Engine {
    /// Queues, in order, each tick from `from` to `to`, both included, that never ran or was skipped.
    pub async fn backfill(
        &self,
        defined: Defined<'_>,
        from: Time,
        to: Time,
        invoker: &Invoker,
    ) -> Result<Backfilled> {
        let (now, days) = (self.now(), defined.project.config.retention_days);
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
        let (mut backfilled, mut firing) = (Backfilled { runs: Vec::new(), next: None }, Firing::after(&[]));
        for tick in
            timetable.ticks_after(from - Duration::from_millis(1)).take_while(|tick| *tick <= to.min(now))
        {
            if backfilled.runs.len() == CATCH_UP_TICKS || self.now() > now + PATIENCE {
                backfilled.next = Some(Rfc3339(tick));
                break;
            }
            let mut start = Start { claim: Claim::Backfill, ..defined.tick(tick) };
            // The caller chooses only which ticks run. Each is the schedule's own: it may do what it would have
            // on time, and the caller gains no right to read it.
            start.action.run_as = Some(invoker.id.clone());
            let dispatched = self.fire(defined, start, Turn::InOrder, &mut firing).await?;
            backfilled.runs.push(BackfilledTick {
                scheduled_at: Rfc3339(tick),
                run_id: dispatched.run_id,
                deduplicated: dispatched.deduplicated,
            });
        }
        Ok(backfilled)
    }
}
