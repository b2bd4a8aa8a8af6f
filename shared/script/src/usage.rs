//! What one chain of scripts has used: the time that it has been kept waiting, and its large heaps.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// The shortest pause between two checks of a timeout. Without it, one that is nearly used up would spin
/// while its script waits.
const RECHECK: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Waits {
    /// The sum of the waits that have ended.
    ended: Duration,
    /// When the current wait began.
    since: Option<Instant>,
}

/// Shared by a script and all the scripts that it calls. Only one of them runs at a time.
#[derive(Default)]
pub struct ScriptUsage {
    waits: Mutex<Waits>,
    /// Each script that has a large heap within the limit holds a clone, so the reference count counts them.
    pub(crate) large_heaps: Arc<()>,
    /// The same, for large heaps over the limit.
    pub(crate) overflow_heaps: Arc<()>,
}

/// Ends the current wait when dropped.
struct Waiting<'a>(&'a ScriptUsage);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.waits.lock();
        if let Some(since) = waits.since.take() {
            waits.ended += since.elapsed();
        }
    }
}

impl ScriptUsage {
    /// Waits for something that the host is short of. The time counts towards no [`Self::timeout`].
    pub async fn uncharged<T>(&self, wait: impl Future<Output = T>) -> T {
        self.waits.lock().since.get_or_insert_with(Instant::now);
        let _waiting = Waiting(self);
        wait.await
    }

    fn waited(&self) -> Duration {
        let waits = self.waits.lock();
        waits.ended + waits.since.map(|since| since.elapsed()).unwrap_or_default()
    }

    /// `None` if `work` takes longer than `limit`.
    pub async fn timeout<T>(&self, limit: Duration, work: impl Future<Output = T>) -> Option<T> {
        let began = Instant::now();
        let waited_before = self.waited();
        let mut work = std::pin::pin!(work);
        let mut left = limit;
        loop {
            if let Ok(done) = tokio::time::timeout(left, &mut work).await {
                return Some(done);
            }
            let charged = began.elapsed().saturating_sub(self.waited() - waited_before);
            if charged >= limit {
                return None;
            }
            left = (limit - charged).max(RECHECK);
        }
    }
}

/// Whether the system has run out of open files, processes or memory. Such an error is temporary.
pub fn is_shortage(error: &std::io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM))
}
