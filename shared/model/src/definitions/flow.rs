//! Flow control: `debounce`, `throttle`, `rateLimit` and `concurrencyLimit`.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::expression::template::Template;
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::values::time::DAY;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Debounce {
    pub period: Duration,
    pub max_wait: Option<Duration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rate {
    pub limit: u32,
    pub period: Duration,
}

/// A rule that counts within a key, or within its whole trigger.
#[derive(Clone, Debug)]
pub struct Keyed<T> {
    pub rule: T,
    pub key: Option<Template>,
}

#[derive(Clone, Debug, Default)]
pub struct FlowControl {
    pub debounce: Option<Keyed<Debounce>>,
    pub throttle: Option<Keyed<Rate>>,
    pub rate_limit: Option<Keyed<Rate>>,
    pub concurrency_limit: Option<u32>,
}

fn period(node: Node) -> Option<Duration> {
    let period = node.duration()?;
    let is_sane = (Duration::from_millis(1)..=366 * DAY).contains(&period);
    is_sane.then_some(period).or_else(|| {
        node.reject(Code::BadValue, format!("{} is out of range", node.label()), "Use from 1ms to 366d")
    })
}

impl FlowControl {
    pub fn read(fields: &mut Fields, variables: &[&str]) -> Self {
        let key = |fields: &mut Fields| Template::read_key(fields.get("key")?, variables);
        let rate = |fields: &mut Fields| {
            let limit = fields.require("limit", "10").and_then(|node| node.whole(1..=1_000_000));
            let (period, key) = (fields.require("period", "1m").and_then(period), key(fields));
            Some(Keyed { rule: Rate { limit: limit?, period: period? }, key })
        };
        let debounce = fields.object("debounce", |fields| {
            let (max_wait, key) = (fields.get("maxWait").and_then(period), key(fields));
            Some(Keyed {
                rule: Debounce { period: fields.require("period", "30s").and_then(period)?, max_wait },
                key,
            })
        });
        Self {
            debounce,
            throttle: fields.object("throttle", rate),
            rate_limit: fields.object("rateLimit", rate),
            concurrency_limit: fields.whole("concurrencyLimit", 1..=1000),
        }
    }
}
