//! A store and blobs in memory, for a project's tests and for the simulation.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use async_trait::async_trait;
use bytes::Bytes;
use oncue_engine::Result;
use oncue_engine::ports::{Blobs, Expect, Item, Key, ListQuery, Page, Store, Write};
use oncue_model::Time;
use parking_lot::Mutex;

/// Called at each write, with the item as it was before and as it is after.
pub type Observer = Box<dyn Fn(Option<&Item>, Option<&Item>) + Send + Sync>;

#[derive(Default)]
pub struct MemoryStore {
    pub items: Mutex<BTreeMap<Key, Item>>,
    due: Mutex<BTreeSet<(Time, Key)>>,
    pub observer: Mutex<Option<Observer>>,
}

impl MemoryStore {
    fn write(&self, key: &Key, after: Option<Item>, expect: Expect) -> Write {
        let mut items = self.items.lock();
        let mut due = self.due.lock();
        if !expect.is_met_by(items.get(key)) {
            return Write::Conflict(items.get(key).cloned());
        }
        let before = items.remove(key);
        if let Some(observe) = &*self.observer.lock() {
            observe(before.as_ref(), after.as_ref());
        }
        if let Some(at) = before.and_then(|item| item.index.due) {
            due.remove(&(at, key.clone()));
        }
        if let Some(item) = after {
            if let Some(at) = item.index.due {
                due.insert((at, key.clone()));
            }
            items.insert(key.clone(), item);
        }
        Write::Done
    }

    pub fn next_due(&self) -> Option<Time> {
        self.due.lock().first().map(|(at, _)| *at)
    }

    /// Deletes what expired by `time`.
    pub fn expire(&self, time: Time) {
        let has_expired = |item: &&Item| item.index.expires.is_some_and(|expires| expires <= time);
        let expired: Vec<_> =
            self.items.lock().values().filter(has_expired).map(|item| item.key.clone()).collect();
        for key in &expired {
            self.write(key, None, Expect::Anything);
        }
    }
}

#[async_trait]
impl Store for MemoryStore {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        Ok(self.items.lock().get(key).cloned())
    }

    async fn put(&self, item: Item, expect: Expect) -> Result<Write> {
        Ok(self.write(&item.key.clone(), Some(item), expect))
    }

    async fn delete(&self, key: &Key, expect: Expect) -> Result<Write> {
        Ok(self.write(key, None, expect))
    }

    async fn range(&self, partition: &str, prefix: &str, from: &str, limit: usize) -> Result<Vec<Item>> {
        let items = self.items.lock();
        let from = items.range((Bound::Included(Key::new(partition, prefix.max(from))), Bound::Unbounded));
        let within = from.take_while(|(key, _)| key.partition == partition && key.sort.starts_with(prefix));
        Ok(within.take(limit).map(|(_, item)| item.clone()).collect())
    }

    async fn due(&self, until: Time, _: Option<String>) -> Result<Page<Key>> {
        let items =
            self.due.lock().iter().take_while(|(at, _)| *at <= until).map(|(_, key)| key.clone()).collect();
        Ok(Page { items, next: None })
    }

    async fn list(&self, query: &ListQuery) -> Result<Page<Item>> {
        let items = self.items.lock();
        let mut by_position = BTreeMap::new();
        for item in items.values() {
            let Some(listing) = &item.index.listing else { continue };
            let is_match = listing.list == query.list
                && (!query.only_due || item.index.due.is_some())
                && (&query.from..&query.before).contains(&&listing.position)
                && query.labels.iter().all(|label| listing.labels.contains(label));
            if is_match {
                by_position.insert(&listing.position, item);
            }
        }
        let page: Vec<_> = by_position.into_iter().rev().take(query.limit).collect();
        let next = page.get(query.limit - 1).map(|(position, _)| position.to_string());
        Ok(Page { items: page.into_iter().map(|(_, item)| item.clone()).collect(), next })
    }

    async fn sync(&self) -> Result<()> {
        Ok(())
    }
}

#[derive(Default)]
pub struct MemoryBlobs(pub Mutex<BTreeMap<String, Bytes>>);

#[async_trait]
impl Blobs for MemoryBlobs {
    async fn put(&self, name: &str, data: Bytes) -> Result<()> {
        self.0.lock().insert(name.into(), data);
        Ok(())
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        Ok(self.0.lock().get(name).cloned())
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.0.lock().remove(name);
        Ok(())
    }

    async fn delete_folder(&self, folder: &str) -> Result<()> {
        self.0.lock().retain(|name, _| !name.starts_with(&format!("{folder}/")));
        Ok(())
    }
}
