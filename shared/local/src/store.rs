//! The embedded store: writes land in memory, and one thread commits them to disk in groups.
//!
//! A group is committed when someone waits for it, so the writes of many runs share one fsync and
//! a key that is written twice in a group reaches the disk once.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use async_trait::async_trait;
use oncue_engine::ports::{Expect, Item, Key, ListQuery, Page, Store, Write};
use oncue_engine::{Error, Result};
use oncue_model::Time;
use parking_lot::{Condvar, Mutex, RwLock};
use tokio::sync::watch;

use crate::disk::{self, Change, Disk, TimedKey};

/// Writes that nobody waits for are committed after this.
const LINGER: Duration = Duration::from_millis(20);
const RETRY: Duration = Duration::from_millis(500);

type Changes = HashMap<Key, Change>;

#[derive(Default)]
struct Memory {
    /// The group that takes writes.
    open: Changes,
    /// The group before it, while it is being committed.
    closed: Arc<Changes>,
    /// How many writes there have been.
    writes: u64,
    /// The highest value of `writes` that a call of `sync` waits for.
    awaited: u64,
    stopping: bool,
}

#[derive(Clone, Default)]
struct Durable {
    /// How many writes are on disk.
    writes: u64,
    /// While commits fail, as on a full disk, writes are refused and those in memory are kept.
    failure: Option<Error>,
}

struct Shared {
    folder: PathBuf,
    /// Absent between a failed commit and a successful reopening.
    disk: RwLock<Option<Disk>>,
    memory: Mutex<Memory>,
    work: Condvar,
    durable: watch::Sender<Durable>,
}

pub struct EmbeddedStore {
    shared: Arc<Shared>,
    committer: Option<JoinHandle<()>>,
}

impl EmbeddedStore {
    pub fn open(folder: &Path) -> Result<Self> {
        let shared = Arc::new(Shared {
            folder: folder.to_owned(),
            disk: RwLock::new(Some(Disk::open(folder)?)),
            memory: Mutex::default(),
            work: Condvar::new(),
            durable: watch::Sender::default(),
        });
        let committer = std::thread::Builder::new().name("commit".into()).spawn({
            let shared = shared.clone();
            move || while shared.commit_next() {}
        });
        let committer = committer.map_err(|error| Error::unavailable("start a thread", error))?;
        Ok(Self { shared, committer: Some(committer) })
    }

    /// Deletes the items that have expired, and returns their number.
    ///
    /// Items that expired after the oldest due time are kept. After a long stop, overdue runs must first get
    /// the chance to extend the life of their records.
    pub async fn expire(&self, now: Time) -> Result<usize> {
        let overdue = self.scan(move |disk| disk.timed(disk::DUE, now, None)).await?;
        let until = overdue.items.first().map_or(now, |oldest| oldest.at);
        let mut deleted = 0;
        let mut cursor: Option<String> = None;
        loop {
            let page = self.scan(move |disk| disk.timed(disk::EXPIRES, until, cursor.as_deref())).await?;
            for TimedKey { at, key } in page.items {
                let expired = self.get(&key).await?.filter(|item| item.index.expires == Some(at));
                let Some(item) = expired else { continue };
                if self.delete(&key, Expect::Version(item.version)).await? == Write::Done {
                    deleted += 1;
                }
            }
            cursor = page.next;
            if cursor.is_none() {
                return Ok(deleted);
            }
        }
    }

    /// Scans read the disk alone, so everything in memory is committed first.
    async fn scan<T: Send + 'static>(
        &self,
        read: impl FnOnce(&Disk) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        self.sync().await?;
        let shared = self.shared.clone();
        let scanned = tokio::task::spawn_blocking(move || shared.on_disk(read)).await;
        scanned.map_err(|error| Error::unavailable("read the data folder", error))?
    }

    fn write(&self, key: Key, after: Option<Item>, expect: Expect) -> Result<Write> {
        let shared = &self.shared;
        let failure = shared.durable.borrow().failure.clone();
        if let Some(error) = failure {
            return Err(error);
        }
        let mut memory = shared.memory.lock();
        let current = match memory.get(&key) {
            Some(current) => current,
            None => shared.on_disk(|disk| disk.get(&key))?,
        };
        if !expect.is_met_by(current.as_ref()) {
            return Ok(Write::Conflict(current));
        }
        let before = || current.map(|item| item.index).unwrap_or_default();
        let change = memory.open.entry(key).or_insert_with(|| Change { before: before(), after: None });
        change.after = after;
        memory.writes += 1;
        Ok(Write::Done)
    }
}

impl Memory {
    /// `None` if no uncommitted write has the key, and `Some(None)` if one has deleted it.
    fn get(&self, key: &Key) -> Option<Option<Item>> {
        self.open.get(key).or_else(|| self.closed.get(key)).map(|change| change.after.clone())
    }
}

impl Shared {
    fn on_disk<T>(&self, read: impl FnOnce(&Disk) -> Result<T>) -> Result<T> {
        let disk = self.disk.read();
        match disk.as_ref() {
            Some(disk) => read(disk),
            None => Err(Error::Unavailable("the data folder cannot be opened".into())),
        }
    }

    /// Commits one group, and tells whether there will be more.
    fn commit_next(&self) -> bool {
        let mut memory = self.memory.lock();
        if memory.awaited <= self.durable.borrow().writes && !memory.stopping {
            self.work.wait_for(&mut memory, LINGER);
        }
        if memory.open.is_empty() {
            return !memory.stopping;
        }
        let group = Arc::new(std::mem::take(&mut memory.open));
        let writes = memory.writes;
        memory.closed = group.clone();
        drop(memory);

        while let Err(error) = self.on_disk(|disk| disk.commit(group.iter())) {
            if self.durable.borrow().failure.is_none() {
                tracing::error!(%error, "nothing is accepted until the data folder can be written again");
            }
            self.durable.send_modify(|durable| durable.failure = Some(error));
            if self.memory.lock().stopping {
                return false;
            }
            std::thread::sleep(RETRY);
            // fjall refuses all writes after a failed one, until it has been opened again.
            drop(self.disk.write().take());
            let reopened = Disk::open(&self.folder).ok();
            *self.disk.write() = reopened;
        }
        self.memory.lock().closed = Arc::default();
        self.durable.send_replace(Durable { writes, failure: None });
        true
    }
}

impl Drop for EmbeddedStore {
    fn drop(&mut self) {
        self.shared.memory.lock().stopping = true;
        self.shared.work.notify_one();
        if let Some(committer) = self.committer.take() {
            committer.join().ok();
        }
    }
}

#[async_trait]
impl Store for EmbeddedStore {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        let in_memory = self.shared.memory.lock().get(key);
        match in_memory {
            Some(item) => Ok(item),
            None => self.shared.on_disk(|disk| disk.get(key)),
        }
    }

    async fn put(&self, item: Item, expect: Expect) -> Result<Write> {
        self.write(item.key.clone(), Some(item), expect)
    }

    async fn delete(&self, key: &Key, expect: Expect) -> Result<Write> {
        self.write(key.clone(), None, expect)
    }

    async fn range(&self, partition: &str, prefix: &str, from: &str, limit: usize) -> Result<Vec<Item>> {
        let partition = partition.to_owned();
        let prefix = prefix.to_owned();
        let from = from.to_owned();
        self.scan(move |disk| disk.range(&partition, &prefix, &from, limit)).await
    }

    async fn due(&self, until: Time, cursor: Option<String>) -> Result<Page<Key>> {
        let page = self.scan(move |disk| disk.timed(disk::DUE, until, cursor.as_deref())).await?;
        Ok(Page { items: page.items.into_iter().map(|timed| timed.key).collect(), next: page.next })
    }

    async fn list(&self, query: &ListQuery) -> Result<Page<Item>> {
        let query = query.clone();
        self.scan(move |disk| disk.list(&query)).await
    }

    /// Compressing a run at each of its writes would cost more time than the bytes do.
    fn packs_above(&self) -> usize {
        4096
    }

    async fn sync(&self) -> Result<()> {
        let writes = self.shared.memory.lock().writes;
        if self.shared.durable.borrow().writes >= writes {
            return Ok(());
        }
        // Yielding lets other tasks add their writes to this group, so that they share its fsync.
        tokio::task::yield_now().await;
        {
            let mut memory = self.shared.memory.lock();
            memory.awaited = memory.awaited.max(writes);
        }
        self.shared.work.notify_one();
        let mut durable = self.shared.durable.subscribe();
        let reached = durable.wait_for(|durable| durable.writes >= writes || durable.failure.is_some()).await;
        let reached = reached.map_err(|error| Error::unavailable("commit", error))?;
        match &reached.failure {
            Some(error) if reached.writes < writes => Err(error.clone()),
            _ => Ok(()),
        }
    }
}
