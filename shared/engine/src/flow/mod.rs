//! What decides when a run may start: debounce, rate limit, key queue, throttle and fair shares, in that
//! order.
//!
//! Each rule has one small record for a key, a pure state machine that changes it, and a part that stores it
//! and tells the runs. A run meets them after it has been recorded, so a duplicate never does.

mod debounce;
mod fleet;
mod key_queue;
mod live_rules;
mod meter;
mod rate_limit;
mod throttle;
mod webhooks;

pub(crate) use self::debounce::Debouncer;
pub use self::fleet::{Fleet, FleetMember};
pub(crate) use self::key_queue::{KeyQueues, Lock, webhook_queue};
pub(crate) use self::live_rules::LiveRules;
pub(crate) use self::meter::meter_name;
pub(crate) use self::rate_limit::RateLimiter;
pub(crate) use self::throttle::Throttles;
pub(crate) use self::webhooks::LiveWebhooks;
