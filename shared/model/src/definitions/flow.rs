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

fn read_period(node: Node) -> Option<Duration> {
    let period = node.duration()?;
    if !(Duration::from_millis(1)..=366 * DAY).contains(&period) {
        let message = format!("{} is out of range", node.label());
        return node.reject(Code::BadValue, message, "Use from 1ms to 366d");
    }
    Some(period)
}

fn read_debounce(fields: &mut Fields, variables: &[&str]) -> Option<Keyed<Debounce>> {
    let max_wait = fields.get("maxWait").and_then(read_period);
    let key = fields.get("key").and_then(|node| Template::read_key(node, variables));
    let period = fields.require("period", "30s").and_then(read_period)?;
    Some(Keyed { rule: Debounce { period, max_wait }, key })
}

fn read_rate(fields: &mut Fields, variables: &[&str]) -> Option<Keyed<Rate>> {
    let limit = fields.require("limit", "10").and_then(|node| node.whole(1..=1_000_000));
    let period = fields.require("period", "1m").and_then(read_period);
    let key = fields.get("key").and_then(|node| Template::read_key(node, variables));
    Some(Keyed { rule: Rate { limit: limit?, period: period? }, key })
}

impl FlowControl {
    pub fn read(fields: &mut Fields, variables: &[&str]) -> Self {
        Self {
            debounce: fields.object("debounce", |fields| read_debounce(fields, variables)),
            throttle: fields.object("throttle", |fields| read_rate(fields, variables)),
            rate_limit: fields.object("rateLimit", |fields| read_rate(fields, variables)),
            concurrency_limit: fields.whole("concurrencyLimit", 1..=1000),
        }
    }
}
