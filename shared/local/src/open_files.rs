//! Sharing out the files that the process may have open, so that no use of them starves another.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A higher limit has no use here, and slows the commands that inherit it and loop over every descriptor.
const WANTED: u64 = 65_536;
/// The listener, the journal, logs, and files that are open for a moment.
const OTHERS: usize = 48;
/// The pipes, socket and handle of a script's process, a request's connection, and one to spare.
const PER_RUN: usize = 6;
const MOST_CONNECTIONS: usize = 4096;

/// How many of the store's tables, of HTTP connections and of executing runs there may be at once.
#[derive(Clone, Copy, Debug)]
pub struct OpenFiles {
    pub tables: usize,
    pub connections: usize,
    pub runs: usize,
}

impl OpenFiles {
    /// Raises the soft limit as far as is allowed and of use.
    pub fn share_out() -> Self {
        let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
        let raised = maximum.map_or(WANTED, |maximum| maximum.min(WANTED));
        if current.is_some_and(|current| current < raised) {
            setrlimit(Resource::Nofile, Rlimit { current: Some(raised), maximum }).ok();
        }
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(WANTED) as usize;
        // fjall takes no fewer than 10.
        let tables = (limit / 16).clamp(10, 900);
        let rest = limit.saturating_sub(tables + OTHERS);
        let connections = (rest / 3).clamp(1, MOST_CONNECTIONS);
        let runs = (rest.saturating_sub(connections) / PER_RUN).max(1);
        Self { tables, connections, runs }
    }
}
