//! The leases that workers in this process hold.
//!
//! The store cannot tell a dead worker from a clock that has jumped, and tells of a cancellation only
//! when asked. For its own workers, a process knows both at once.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use parking_lot::Mutex;
use tokio::sync::Notify;

use super::Run;

#[derive(Default)]
struct Cancellation {
    has_come: AtomicBool,
    wake: Notify,
}

/// By token.
#[derive(Clone, Default)]
pub(crate) struct LocalLeases(Arc<Mutex<HashMap<u64, Arc<Cancellation>>>>);

/// Shows that the worker with this token is alive, until it is dropped.
pub(crate) struct LocalLease {
    pub token: u64,
    all: LocalLeases,
    cancellation: Arc<Cancellation>,
}

impl LocalLeases {
    pub fn register(&self, token: u64) -> LocalLease {
        let cancellation = self.0.lock().entry(token).or_default().clone();
        LocalLease { token, all: self.clone(), cancellation }
    }

    /// The token of the run's lease, expired or not, if a worker in this process holds it.
    pub fn token_of(&self, run: &Run) -> Option<u64> {
        run.phase().lease().map(|lease| lease.token).filter(|token| self.0.lock().contains_key(token))
    }

    pub fn cancel(&self, token: u64) {
        if let Some(cancellation) = self.0.lock().get(&token) {
            cancellation.has_come.store(true, Ordering::SeqCst);
            cancellation.wake.notify_one();
        }
    }
}

impl LocalLease {
    pub fn is_cancelled(&self) -> bool {
        self.cancellation.has_come.load(Ordering::SeqCst)
    }

    pub async fn cancelled(&self) {
        self.cancellation.wake.notified().await
    }
}

impl Drop for LocalLease {
    fn drop(&mut self) {
        self.all.0.lock().remove(&self.token);
    }
}
