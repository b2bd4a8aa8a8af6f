//! Holding a reply until a run has changed.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use oncue_model::values::envelope::RunId;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Run, RunRef, Runs};
use crate::Result;
use crate::storage::Saved;

/// Those in this process who wait for a run. A change made elsewhere is found by polling.
#[derive(Default)]
pub(crate) struct Watchers {
    changes: Mutex<HashMap<RunId, watch::Sender<()>>>,
    closed: AtomicBool,
}

impl Watchers {
    pub fn notify(&self, id: RunId) {
        if let Some(sender) = self.changes.lock().get(&id) {
            sender.send_replace(());
        }
    }
}

struct Watch<'a> {
    watchers: &'a Watchers,
    id: RunId,
    changes: watch::Receiver<()>,
}

impl Drop for Watch<'_> {
    fn drop(&mut self) {
        let mut watchers = self.watchers.changes.lock();
        if watchers.get(&self.id).is_some_and(|sender| sender.receiver_count() == 1) {
            watchers.remove(&self.id);
        }
    }
}

impl Runs {
    /// Ends every [`Self::wait_for`], as this process is about to end.
    pub fn stop_waiting(&self) {
        self.watchers.closed.store(true, Ordering::SeqCst);
        for sender in self.watchers.changes.lock().values() {
            sender.send_replace(());
        }
    }

    /// The run once `is_ready` holds for it, or as it is after `timeout`.
    pub async fn wait_for(
        &self,
        name: &RunRef,
        timeout: Duration,
        is_ready: impl Fn(&Run) -> bool,
    ) -> Result<Saved<Run>> {
        let changes = self.watchers.changes.lock().entry(name.id).or_default().subscribe();
        let mut watch = Watch { watchers: &self.watchers, id: name.id, changes };
        let began = Instant::now();
        loop {
            let run = self.get(name).await?;
            let waited = began.elapsed();
            if is_ready(&run) || waited >= timeout || self.watchers.closed.load(Ordering::SeqCst) {
                return Ok(run);
            }
            let pause = (waited / 4).clamp(Duration::from_millis(25), Duration::from_secs(1));
            tokio::time::timeout(pause.min(timeout - waited), watch.changes.changed()).await.ok();
        }
    }
}
