//! Runs, their logs and their files, with secrets masked.
//!
//! The API replies with these views. They are here, and not with it, because a worker sends the same ones: to
//! hooks, to the event bus, and as the result of `run_get`.

mod download;
mod events;
mod run;

use std::sync::Arc;

pub use self::download::Download;
pub use self::events::{EventView, Events};
pub use self::run::{EnvelopeView, RunView};
use crate::ports::Blobs;
use crate::project::Redactors;
use crate::run::RunData;

pub struct Views {
    pub(crate) run_data: Arc<RunData>,
    pub(crate) redactors: Arc<Redactors>,
    pub(crate) blobs: Arc<dyn Blobs>,
}
