//! Leave for a child to grow its heap, so that scripts together fit in memory.

use std::sync::Arc;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::UnixStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::Account;

#[derive(Clone)]
pub struct LargeHeaps {
    usual: Arc<Semaphore>,
    /// If every large heap belonged to a script that waits for another, none would ever end. So one chain
    /// of scripts at a time may overdraw.
    overdraft: Arc<Semaphore>,
}

struct Leave {
    _permit: Option<OwnedSemaphorePermit>,
    _counted: Arc<()>,
}

impl LargeHeaps {
    pub fn new(count: usize) -> Self {
        Self { usual: Arc::new(Semaphore::new(count)), overdraft: Arc::new(Semaphore::new(1)) }
    }

    async fn leave(&self, account: &Account) -> Leave {
        if Arc::strong_count(&account.overdrafts) > 1 {
            return Leave { _permit: None, _counted: account.overdrafts.clone() };
        }
        let is_called_by_a_holder = Arc::strong_count(&account.large_heaps) > 1;
        tokio::select! {
            biased;
            permit = self.usual.clone().acquire_owned() => Leave { _permit: permit.ok(), _counted: account.large_heaps.clone() },
            permit = self.overdraft.clone().acquire_owned(), if is_called_by_a_holder => {
                Leave { _permit: permit.ok(), _counted: account.overdrafts.clone() }
            }
        }
    }
}

/// The parent's end of the socket on which one child asks.
pub struct Growth {
    socket: UnixStream,
    heaps: LargeHeaps,
    has_asked: bool,
    leave: Option<Leave>,
}

impl Growth {
    pub fn new(socket: UnixStream, heaps: LargeHeaps) -> Self {
        Self { socket, heaps, has_asked: false, leave: None }
    }

    /// Lets the child grow when it asks, once there is room. It never ends, and may be dropped at any point.
    pub async fn attend<T>(&mut self, account: &Account) -> T {
        if self.leave.is_none() && !self.has_asked {
            self.has_asked = self.socket.read_u8().await.is_ok();
        }
        if self.has_asked && self.leave.is_none() {
            self.leave = Some(account.uncharged(self.heaps.leave(account)).await);
        }
        if self.has_asked {
            self.socket.write_u8(0).await.ok();
            self.has_asked = false;
        }
        std::future::pending().await
    }
}
