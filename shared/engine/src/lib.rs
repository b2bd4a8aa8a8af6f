//! Dispatch and the life of a run, written once for every host.
//!
//! The engine reaches the world only through its [`ports`], and leaves the work of an action to an
//! [`Executor`](worker::Executor). It depends on `oncue-model` alone.

mod admission;
mod answer_link;
pub mod attempt;
mod body;
pub mod catalog;
mod cleanup;
mod codec;
mod content;
mod conversation;
pub mod definitions;
mod destroy;
pub mod dispatch;
pub mod documents;
mod error;
pub mod files;
pub mod fleet;
pub mod flow;
mod hooks;
pub mod inbox;
pub mod lanes;
pub mod lifecycle;
mod line;
pub mod listing;
mod live_rules;
pub mod log;
pub mod metrics;
pub mod ports;
mod presence;
pub mod records;
pub mod redactor;
pub mod refusals;
pub mod release;
pub mod replay;
pub mod resumption;
mod retention;
mod revisions;
pub mod run;
pub mod schedules;
mod settle;
pub mod signals;
pub mod sockets;
pub mod start;
pub mod stored;
pub mod subject;
pub mod sweep;
mod tend;
mod threads;
mod throttle;
mod ties;
mod uploads;
mod vault;
pub mod view;
mod watch;
pub mod worker;
pub mod workspace;

use std::sync::OnceLock;
use std::time::Duration;

pub use codec::{FORMAT, require_format};
pub use error::{Error, Result};
use oncue_model::Time;
use oncue_model::project::Project;
use ports::Ports;
use sha2::{Digest, Sha256};

/// How a process uses the engine.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// How long a project's current revision is trusted before it is read again.
    pub revision_ttl: Duration,
    pub secret_ttl: Duration,
    /// Without this, revisions are loaded with their definitions only, which is all that intake needs.
    pub documents: bool,
    /// How long a worker keeps trying while the store fails. Once it gives up, finished work may be done again.
    pub patience: Duration,
}

pub struct Engine {
    pub ports: Ports,
    pub tuning: Tuning,
    pub metrics: metrics::Metrics,
    /// Where the host is reached, once it knows.
    pub base_url: OnceLock<String>,
    projects: catalog::Cache,
    secrets: vault::Cache,
    refusals: refusals::Budgets,
    watchers: watch::Watchers,
    definitions: definitions::Cache,
    presences: presence::Presences,
    census: fleet::Census,
    started: Time,
    /// When this process last swept, by which it notices a clock that has gone back.
    swept: parking_lot::Mutex<Time>,
}

impl Engine {
    pub fn new(ports: Ports, tuning: Tuning) -> Self {
        Self {
            started: ports.clock.now(),
            swept: Default::default(),
            definitions: Default::default(),
            presences: Default::default(),
            census: Default::default(),
            ports,
            tuning,
            metrics: Default::default(),
            base_url: OnceLock::new(),
            projects: Default::default(),
            secrets: Default::default(),
            refusals: Default::default(),
            watchers: Default::default(),
        }
    }

    pub fn now(&self) -> Time {
        self.ports.clock.now()
    }

    /// The URL of one of the project's routes: under its `publicUrl`, or else the host's own.
    pub fn url(&self, project: &Project, route: &str) -> String {
        let own = self.base_url.get().filter(|_| project.config.public_url.is_none());
        own.cloned().unwrap_or_default() + &project.url(route)
    }

    pub fn random(&self) -> u64 {
        self.ports.entropy.bits() as u64
    }

    /// From 0 to 1.
    pub fn chance(&self) -> f64 {
        f64::from(self.random() as u32) / f64::from(u32::MAX)
    }
}

/// 128 bits that stand for these parts. Each is hashed with its length, so no choice of characters
/// makes two lists collide.
pub fn digest(parts: &[&str]) -> u128 {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update((part.len() as u64).to_be_bytes());
        hasher.update(part);
    }
    hasher.finalize()[..16].iter().fold(0, |bits, byte| bits << 8 | u128::from(*byte))
}
