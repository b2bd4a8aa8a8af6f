//! What a script, and the scripts that it calls, have waited for and hold.

use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// How often a limit that is nearly reached is looked at while its work waits.
const RECHECK: Duration = Duration::from_millis(10);

#[derive(Default)]
struct Waits {
    ended: Duration,
    since: Option<Instant>,
}

/// Shared by a script and all that it calls, of which one goes on at a time.
#[derive(Default)]
pub struct Account {
    waits: Mutex<Waits>,
    /// Each of its scripts that has a large heap holds a clone of the first, or of the second if it has overdrawn.
    pub(crate) large_heaps: Arc<()>,
    pub(crate) overdrafts: Arc<()>,
}

struct Waiting<'a>(&'a Account);

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let mut waits = self.0.waits.lock();
        let waited = waits.since.take().map(|since| since.elapsed());
        waits.ended += waited.unwrap_or_default();
    }
}

impl Account {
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
            left = limit.checked_sub(charged).filter(|left| !left.is_zero())?.max(RECHECK);
        }
    }
}

/// Whether the system has run out of open files, processes or memory, which passes.
pub fn is_shortage(error: &std::io::Error) -> bool {
    matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE | libc::EAGAIN | libc::ENOMEM))
}
