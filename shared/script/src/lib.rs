//! The JavaScript sandbox.
//!
//! boa's own limits do not protect its process, so scripts run in warm child processes: the same
//! binary, started again with an empty environment, capped in memory and killed at the deadline.
//! A binary that uses [`Sandbox`] calls [`serve_if_child`] first. Depends on `oncue-model` alone.

mod child;
mod large_heaps;
mod pool;
mod protocol;
mod sandbox;
mod usage;

pub use child::serve_if_child;
pub use protocol::{Job, Request, SyntaxError};
pub use sandbox::{Host, Sandbox, Scripts};
pub use usage::{ScriptUsage, is_shortage};
