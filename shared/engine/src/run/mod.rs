//! A run: its record and state machine, and all that is stored beside the record.
//!
//! [`Run`] and its transitions are pure. [`Runs`] stores them, and [`RunData`] stores the rest.

mod body;
mod data;
mod files;
mod format_1;
mod listing;
mod local_leases;
mod log;
mod origin;
mod phase;
mod record;
mod retention;
mod runs;
mod transitions;
mod watchers;

pub(crate) use self::body::Body;
pub use self::body::Input;
pub(crate) use self::data::blob_name;
pub use self::data::{LinkedPage, RunData, Stored};
pub use self::files::{Artifact, File};
pub use self::listing::RunFilter;
pub(crate) use self::local_leases::{LocalLease, LocalLeases};
pub(crate) use self::log::LogEvent;
pub use self::log::{EventType, Level, Log, LogCursor};
pub use self::origin::{KeyOwner, Origin};
pub(crate) use self::phase::NextAction;
pub use self::phase::{End, Lease, Metered, Phase};
pub(crate) use self::record::NewRun;
pub use self::record::{FlowRules, Labels, QueueName, QueueSlot, Run};
pub use self::runs::Runs;
pub(crate) use self::transitions::{Change, Event, Report};
pub(crate) use self::watchers::Watchers;
pub use crate::storage::RunRef;
