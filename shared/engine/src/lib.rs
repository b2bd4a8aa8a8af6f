//! Dispatch and the life of a run, written once for every host.
//!
//! The engine reaches the world only through its [`ports`], and leaves the work of an action to an
//! [`Executor`](worker::Executor). It depends on `oncue-model` alone.
//!
//! [`Engine`] holds the parts, such as `engine.inbox` and `engine.dispatcher`. The modules are declared from
//! the bottom up: each uses only those before it. docs/architecture.md says what is where.

mod deadline;
mod digest;
mod error;
pub mod metrics;
pub mod ports;

pub mod timing;

mod storage;

pub mod messages;

pub mod run;

pub mod project;

pub mod flow;
pub mod views;
pub mod workspace;

pub mod dispatch;

mod hooks;
pub mod schedules;

pub mod waits;

pub mod lifecycle;

pub mod deploy;

pub mod sweep;

mod engine;

pub mod worker;

pub use self::deadline::Deadline;
pub use self::digest::{digest, hex_digest};
pub use self::engine::{Engine, Tuning};
pub use self::error::{Error, ErrorCode, Fault, Result};
pub use self::storage::codec::{FORMAT, require_format};
pub use self::storage::{
    Expiring, ExpiringKey, ExpiringRecords, Record, Saved, SignalChannel, checked_cursor,
};
