//! Schedules. A rule, a delayed message and the sweep are only wake-up calls: whoever is woken works
//! out from the schedule's cursor which ticks are due, and a tick's idempotency key makes it run once.

mod backfill;
mod bindings;
mod cursor;
mod defined;
mod due_ticks;
mod fire;
mod follow;
pub mod rules;
mod tick;

use std::sync::Arc;

pub use self::backfill::Backfilled;
pub use self::defined::DefinedSchedule;
pub use self::rules::ScheduleRules;
pub use self::tick::Waker;
use crate::dispatch::Dispatcher;
use crate::messages::Outbox;
use crate::metrics::Metrics;
use crate::project::{Definitions, Projects};
use crate::run::Runs;
pub use crate::storage::ScheduleRef;
use crate::storage::Storage;

pub struct Schedules {
    pub(crate) storage: Arc<Storage>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) definitions: Arc<Definitions>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) rules: Arc<ScheduleRules>,
}
