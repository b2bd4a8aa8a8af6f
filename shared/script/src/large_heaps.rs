//! Limits how many children have a large heap at once, so that scripts together fit in memory.
//!
//! A child asks for a permit by writing a byte to its socket, and blocks until the parent writes one back.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::ScriptUsage;

#[derive(Clone)]
pub struct LargeHeaps {
    regular: Arc<Semaphore>,
    /// If every large heap belonged to a script that waits for one that it has called, they would deadlock.
    /// So one chain of calls at a time may go over the limit.
    overflow: Arc<Semaphore>,
}

/// The right of one child to a large heap, until it is dropped.
struct HeapPermit {
    _permit: Option<OwnedSemaphorePermit>,
    /// Counts the permit in the script's [`ScriptUsage`].
    _counted: Arc<()>,
}

impl LargeHeaps {
    pub fn new(count: usize) -> Self {
        Self { regular: Arc::new(Semaphore::new(count)), overflow: Arc::new(Semaphore::new(1)) }
    }

    async fn acquire(&self, usage: &ScriptUsage) -> HeapPermit {
        let caller_has_overflow_permit = Arc::strong_count(&usage.overflow_heaps) > 1;
        if caller_has_overflow_permit {
            return HeapPermit { _permit: None, _counted: usage.overflow_heaps.clone() };
        }
        let caller_has_large_heap = Arc::strong_count(&usage.large_heaps) > 1;
        tokio::select! {
            biased;
            permit = self.regular.clone().acquire_owned() => {
                HeapPermit { _permit: permit.ok(), _counted: usage.large_heaps.clone() }
            }
            permit = self.overflow.clone().acquire_owned(), if caller_has_large_heap => {
                HeapPermit { _permit: permit.ok(), _counted: usage.overflow_heaps.clone() }
            }
        }
    }
}

/// The parent's end of the socket on which one child asks for a large heap.
pub struct HeapRequests {
    socket: UnixStream,
    heaps: LargeHeaps,
    has_asked: bool,
    permit: Option<HeapPermit>,
}

impl HeapRequests {
    pub fn new(socket: UnixStream, heaps: LargeHeaps) -> Self {
        Self { socket, heaps, has_asked: false, permit: None }
    }

    /// Grants the child's request once a permit is free. It never returns, and is safe to cancel:
    /// the next call goes on where this one stopped.
    pub async fn serve<T>(&mut self, usage: &ScriptUsage) -> T {
        if self.permit.is_none() && !self.has_asked {
            self.has_asked = self.socket.read_u8().await.is_ok();
        }
        if self.has_asked && self.permit.is_none() {
            self.permit = Some(usage.uncharged(self.heaps.acquire(usage)).await);
        }
        if self.has_asked {
            self.socket.write_u8(0).await.ok();
            self.has_asked = false;
        }
        std::future::pending().await
    }
}
