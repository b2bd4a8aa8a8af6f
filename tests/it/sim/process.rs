//! One process of the simulation: the shared ports as it sees them, through its faults.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use oncue_engine::ports::{
    Blobs, Clock, Entropy, Expect, Item, Key, ListQuery, Message, Page, Queue, Secrets, Store, Write,
};
use oncue_engine::{Error, Result};
use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::secret::{Secret, SecretName};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::invariants;
use super::rights::Role;
use super::shared::Shared;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    CrashBefore,
    CrashAfter,
    /// Throttled: nothing happens, and the call says so.
    Refused,
    /// It happens, and the call reports a timeout.
    Unconfirmed,
    /// It happens, the reply is lost, and the client sends it again a little later.
    Repeated,
    /// The call takes longer than a lease lasts.
    Frozen,
    /// It happens at once, and the reply takes longer than a lease lasts, so a timeout may drop
    /// whatever waits for it.
    SlowReply,
}

impl Fault {
    pub const ALL: [Self; 7] = [
        Self::CrashBefore,
        Self::CrashAfter,
        Self::Refused,
        Self::Unconfirmed,
        Self::Repeated,
        Self::Frozen,
        Self::SlowReply,
    ];
    /// A store on the process's own disk has no network.
    pub const LOCAL: [Self; 4] = [Self::CrashBefore, Self::CrashAfter, Self::Refused, Self::Unconfirmed];
}

pub struct Process {
    pub shared: Arc<Shared>,
    pub role: Role,
    /// How far its clock is ahead.
    pub skew: Duration,
    pub is_dead: AtomicBool,
    /// Not a `watch` channel, which wakes its receivers in a random order.
    pub died: Notify,
}

impl Process {
    async fn die<T>(&self) -> T {
        if !self.is_dead.swap(true, Ordering::Relaxed) {
            self.shared.note_crash();
        }
        self.died.notify_waiters();
        std::future::pending().await
    }

    fn require(&self, is_granted: bool, what: &str) {
        if !is_granted {
            invariants::breach(format!("the role of {:?} does not allow {what}", self.role));
        }
    }

    fn require_for_blob(&self, action: &str, name: &str) {
        self.require(self.role.may_use_blob(action, name), &format!("{action} on {name}"));
    }

    async fn call<T, F: Future<Output = Result<T>>>(&self, writes: bool, call: impl Fn() -> F) -> Result<T> {
        let (latency, fault) = self.shared.next_call(writes);
        if let Some(latency) = latency {
            sleep(latency).await;
        }
        if self.is_dead.load(Ordering::Relaxed) {
            return self.die().await;
        }
        let failure = || Err(Error::Unavailable("an injected fault".into()));
        match fault {
            None => call().await,
            Some(Fault::CrashBefore) => self.die().await,
            Some(Fault::Refused) => failure(),
            Some(Fault::Frozen) => {
                self.shared.plan.lock().frozen += 1;
                sleep(Duration::from_secs(200)).await;
                call().await
            }
            Some(Fault::SlowReply) => {
                self.shared.plan.lock().frozen += 1;
                let reply = call().await;
                sleep(Duration::from_secs(200)).await;
                reply
            }
            Some(fault) => {
                drop(call().await);
                match fault {
                    Fault::CrashAfter => return self.die().await,
                    Fault::Unconfirmed => return failure(),
                    _ => sleep(Duration::from_millis(40)).await,
                }
                call().await
            }
        }
    }
}

#[async_trait]
impl Store for Process {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        let item = self.call(false, || self.shared.store.get(key)).await?;
        self.shared.plan.lock().bytes += item.as_ref().map_or(0, |item| item.data.len());
        Ok(item)
    }

    async fn put(&self, item: Item, expect: Expect) -> Result<Write> {
        self.shared.note_write(&item);
        self.call(true, || self.shared.write(&item.key, self.shared.store.put(item.clone(), expect))).await
    }

    async fn delete(&self, key: &Key, expect: Expect) -> Result<Write> {
        self.call(true, || self.shared.write(key, self.shared.store.delete(key, expect))).await
    }

    async fn range(&self, partition: &str, prefix: &str, from: &str, limit: usize) -> Result<Vec<Item>> {
        self.call(false, || self.shared.store.range(partition, prefix, from, limit)).await
    }

    /// An index that lags lacks entries, and has some that are no longer due.
    async fn due(&self, until: Time, cursor: Option<String>) -> Result<Page<Key>> {
        self.require(self.role.may("dynamodb:Query", &["/index/*"]), "reading what is due");
        let until = if self.shared.network_mishap() { Time::NEVER } else { until };
        let mut page = self.call(false, || self.shared.store.due(until, cursor.clone())).await?;
        page.items.retain(|_| !self.shared.network_mishap());
        Ok(page)
    }

    async fn list(&self, query: &ListQuery) -> Result<Page<Item>> {
        self.require(self.role.may("dynamodb:Query", &["/index/*"]), "reading a list");
        let mut page = self.call(false, || self.shared.store.list(query)).await?;
        // The positions of runs and inbox items start with their time.
        let lately = format!("{:012x}", (self.now() - Duration::from_secs(60)).millis());
        page.items.retain(|item| {
            item.index.listing.as_ref().is_some_and(|listing| listing.position < lately)
                || !self.shared.network_mishap()
        });
        Ok(page)
    }

    async fn sync(&self) -> Result<()> {
        if self.shared.unsynced.is_none() {
            return Ok(());
        }
        self.call(false, || async {
            self.shared.sync();
            Ok(())
        })
        .await
    }
}

#[async_trait]
impl Queue for Process {
    async fn send(&self, message: Message, delay: Duration) -> Result<()> {
        assert!(delay <= oncue_engine::ports::MAX_DELAY);
        let lost = self.shared.network_mishap();
        let late = self.shared.network_mishap();
        if self.shared.network_mishap() {
            self.shared.queue.send(message.clone(), delay + Duration::from_secs(400)).await?;
        }
        let delay = delay + Duration::from_secs(if late { 150 } else { 0 });
        self.call(true, || async {
            if lost { Ok(()) } else { self.shared.queue.send(message.clone(), delay).await }
        })
        .await
    }
}

#[async_trait]
impl Blobs for Process {
    async fn put(&self, name: &str, data: Bytes) -> Result<()> {
        self.require_for_blob("s3:PutObject", name);
        self.call(true, || self.shared.blobs.put(name, data.clone())).await
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.require_for_blob("s3:GetObject", name);
        self.call(false, || self.shared.blobs.get(name)).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.require_for_blob("s3:DeleteObject", name);
        self.call(true, || self.shared.blobs.delete(name)).await
    }

    async fn delete_folder(&self, folder: &str) -> Result<()> {
        self.require_for_blob("s3:DeleteObject", folder);
        self.call(true, || self.shared.blobs.delete_folder(folder)).await
    }
}

/// Every secret has the same value.
#[async_trait]
impl Secrets for Process {
    async fn get(&self, _: &Name, _: &SecretName) -> Result<Option<Secret>> {
        self.require(self.role.may("ssm:GetParameter", &["/projects/*"]), "reading a secret");
        self.admin_token().await
    }

    async fn set(&self, _: &Name, _: &SecretName, value: &Secret) -> Result<()> {
        *self.shared.secret.lock() = value.clone();
        Ok(())
    }

    async fn admin_token(&self) -> Result<Option<Secret>> {
        Ok(Some(self.shared.secret.lock().clone()))
    }
}

impl Clock for Process {
    fn now(&self) -> Time {
        self.shared.now() + self.skew
    }
}

impl Entropy for Process {
    fn bits(&self) -> u128 {
        self.shared.rng.lock().u128(..)
    }
}
