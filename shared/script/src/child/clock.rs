//! A script's `Date` follows the engine's clock, which a project's tests move.

use std::cell::Cell;

use boa_engine::context::time::{Clock, JsInstant, StdClock};
use oncue_model::Time;

#[derive(Default)]
pub struct EngineClock {
    own: StdClock,
    /// The engine's time minus this process's, in milliseconds.
    offset: Cell<i64>,
}

impl EngineClock {
    pub fn set(&self, now: Time) {
        self.offset.set(now.millis() - self.own.now().millis_since_epoch() as i64);
    }
}

impl Clock for EngineClock {
    fn now(&self) -> JsInstant {
        self.own.now()
    }

    fn system_time_millis(&self) -> i64 {
        self.own.now().millis_since_epoch() as i64 + self.offset.get()
    }
}
