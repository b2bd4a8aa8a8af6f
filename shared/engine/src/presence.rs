//! The attempts that are under way in this process.
//!
//! The store cannot tell a dead worker from a clock that has jumped, and tells of a cancellation only
//! when asked. For its own workers, a process knows both at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::Engine;
use crate::run::Run;

#[derive(Default)]
struct Cancellation {
    has_come: AtomicBool,
    wake: Notify,
}

/// By the token of the lease.
#[derive(Clone, Default)]
pub(crate) struct Presences(Arc<Mutex<HashMap<u64, Arc<Cancellation>>>>);

/// Shows that a worker is alive, until it is dropped.
pub(crate) struct Presence {
    pub token: u64,
    all: Presences,
    cancellation: Arc<Cancellation>,
}

impl Presences {
    pub fn enter(&self, token: u64) -> Presence {
        let cancellation = self.0.lock().entry(token).or_default().clone();
        Presence { token, all: self.clone(), cancellation }
    }

    /// Whether a worker of this process has the run's lease, expired or not.
    pub fn attend(&self, run: &Run) -> bool {
        run.lease.as_ref().is_some_and(|lease| self.0.lock().contains_key(&lease.token))
    }

    pub fn cancel(&self, token: u64) {
        if let Some(cancellation) = self.0.lock().get(&token) {
            cancellation.has_come.store(true, Ordering::SeqCst);
            cancellation.wake.notify_one();
        }
    }
}

impl Presence {
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.has_come.load(Ordering::SeqCst)
    }

    pub async fn cancelled(&self) {
        self.cancellation.wake.notified().await
    }
}

impl Drop for Presence {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.token);
    }
}

impl Engine {
    /// Whether a worker may still be doing the run's work.
    pub(crate) fn is_at_work(&self, run: &Run) -> bool {
        run.is_leased(self.now()) || self.presences.attend(run)
    }
}
