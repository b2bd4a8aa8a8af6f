//! Reading and writing typed records, one call at a time.

use std::marker::PhantomData;
use std::ops::{Bound, Deref};

use bytes::Bytes;
use oncue_model::{Json, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Cleanup, Collection, Partition, Storage, codec};
use crate::ports::{Expect, ITEM_BYTES, Index, Item, Key, Page, Write};
use crate::{Error, Result};

/// A value that is stored as one item.
pub trait Record: Clone + Serialize + DeserializeOwned + Send + Sync {
    /// When the record at `key` is due, when it expires, and in which list it stands.
    fn index(&self, _key: &Key) -> Index {
        Index::default()
    }

    /// For a kind whose form has changed since format 1.
    fn from_format_1(text: &str, _key: &Key) -> serde_json::Result<Self> {
        serde_json::from_str(text)
    }
}

impl Record for Json {}

/// A record as it was last read or written.
#[derive(Clone, Debug)]
pub struct Saved<T> {
    pub(crate) key: Key,
    pub(crate) version: u64,
    pub(crate) value: T,
}

impl<T> Deref for Saved<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T: Record> Saved<T> {
    pub fn decode(item: Item) -> Result<Self> {
        let data = codec::decode(&item.data)?;
        let place = &item.key.partition;
        // Checked as a whole, text is read faster than string by string.
        let text = std::str::from_utf8(&data).map_err(|error| Error::unreadable_at(place, error))?;
        let value = match codec::format_of(&item.data) {
            1 => T::from_format_1(text, &item.key),
            _ => serde_json::from_str(text),
        };
        let value = value.map_err(|error| Error::unreadable_at(place, error))?;
        Ok(Self { key: item.key, version: item.version, value })
    }

    pub fn into_inner(self) -> T {
        self.value
    }
}

/// A record with its stored bytes, so that one whose size had to be known is not encoded twice.
#[derive(Clone)]
pub(crate) struct Encoded<T> {
    pub value: T,
    data: Bytes,
    /// A write that is still being tried at this time is given up.
    deadline: Option<Time>,
}

impl<T> Encoded<T> {
    /// For a record that names the blobs of `cleanup`, and so must not be written once the sweep may be
    /// deleting them.
    pub fn naming(self, cleanup: &Cleanup) -> Self {
        Self { deadline: Some(cleanup.last_time_to_name()), ..self }
    }

    pub(super) fn is_too_late(&self, now: Time) -> bool {
        self.deadline.is_some_and(|deadline| deadline <= now)
    }

    pub fn size(&self) -> usize {
        self.data.len()
    }
}

/// The result of a conditional write.
pub(super) enum Put<T> {
    Done(Saved<T>),
    /// With what is there instead.
    Conflict(Option<Saved<T>>),
    /// Its deadline has passed. It may have landed before that.
    TooLate,
}

impl Storage {
    pub fn encode<T: Record>(&self, value: T) -> Result<Encoded<T>> {
        let mut text = Vec::with_capacity(1024);
        serde_json::to_writer(&mut text, &value).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Encoded { data: codec::encode(&text, self.store.packs_above())?, value, deadline: None })
    }

    pub async fn get<T: Record>(&self, key: &Key) -> Result<Option<Saved<T>>> {
        self.store.get(key).await?.map(Saved::decode).transpose()
    }

    /// Writes the record whatever is there.
    pub async fn put<T: Record>(&self, key: Key, value: T) -> Result<()> {
        self.put_encoded(key, self.encode(value)?).await
    }

    pub async fn put_encoded<T: Record>(&self, key: Key, record: Encoded<T>) -> Result<()> {
        self.put_if(key, record, Expect::Anything).await.map(drop)
    }

    /// Writes the record if it is still as it was `read`, or still absent. `None` if it is not: this tries
    /// once.
    pub async fn put_if_unchanged<T: Record>(
        &self,
        key: Key,
        value: T,
        read: Option<&Saved<T>>,
    ) -> Result<Option<Saved<T>>> {
        match self.put_if(key, self.encode(value)?, unchanged(read)).await? {
            Put::Done(written) => Ok(Some(written)),
            Put::Conflict(_) | Put::TooLate => Ok(None),
        }
    }

    pub(super) async fn put_if<T: Record>(
        &self,
        key: Key,
        record: Encoded<T>,
        expect: Expect,
    ) -> Result<Put<T>> {
        if record.is_too_late(self.now()) {
            return Ok(Put::TooLate);
        }
        let Encoded { value, data, deadline } = record;
        if data.len() > ITEM_BYTES {
            let why = format!("{} has outgrown the limit of {ITEM_BYTES} bytes", key.partition);
            return Err(Error::TooLarge(why));
        }
        let version = self.random();
        let item = Item { key: key.clone(), version, data, index: value.index(&key) };
        let put = self.store.put(item, expect);
        let written = match deadline {
            Some(deadline) => tokio::time::timeout(deadline.since(self.now()), put).await,
            None => Ok(put.await),
        };
        let Ok(written) = written else { return Ok(Put::TooLate) };
        match written? {
            // A write whose reply was lost, and which was then repeated, collides with itself. That is no
            // conflict.
            Write::Conflict(current) if current.as_ref().is_none_or(|item| item.version != version) => {
                Ok(Put::Conflict(current.map(Saved::decode).transpose()?))
            }
            _ => Ok(Put::Done(Saved { key, version, value })),
        }
    }

    /// For an item that holds bytes, not a record.
    pub async fn get_bytes(&self, key: &Key) -> Result<Option<Bytes>> {
        Ok(self.store.get(key).await?.map(|item| item.data))
    }

    pub async fn put_bytes(&self, key: Key, data: Bytes) -> Result<()> {
        let item = Item { key, version: self.random(), data, index: Index::default() };
        self.store.put(item, Expect::Anything).await.map(drop)
    }

    pub async fn delete(&self, key: &Key) -> Result<()> {
        self.store.delete(key, Expect::Anything).await.map(drop)
    }

    /// Deletes the record if it has not changed since it was read, and tells whether it is gone.
    pub async fn delete_if_unchanged<T: Record>(&self, read: &Saved<T>) -> Result<bool> {
        let deleted = self.store.delete(&read.key, unchanged(Some(read))).await?;
        Ok(!matches!(deleted, Write::Conflict(Some(_))))
    }

    pub async fn delete_partition(&self, partition: Partition, except: Option<&Key>) -> Result<()> {
        let partition = partition.to_string();
        loop {
            let mut items = self.store.range(&partition, "", "", 100).await?;
            items.retain(|item| Some(&item.key) != except);
            if items.is_empty() {
                return Ok(());
            }
            for item in items {
                self.delete(&item.key).await?;
            }
        }
    }

    /// The keys of the records that are due at `until` or before. The index may lag.
    pub async fn due(&self, until: Time, cursor: Option<String>) -> Result<Page<Key>> {
        self.store.due(until, cursor).await
    }

    pub fn scan<T: Record>(&self, collection: Collection) -> Scan<'_, T> {
        Scan { storage: self, shared: collection.key(""), from: Some(Bound::Unbounded), record: PhantomData }
    }

    /// For a collection that is known to be small.
    pub async fn all<T: Record>(&self, collection: Collection) -> Result<Vec<Saved<T>>> {
        Ok(self.scan(collection).next_page(usize::MAX).await?.unwrap_or_default())
    }
}

pub(super) fn unchanged<T>(read: Option<&Saved<T>>) -> Expect {
    read.map_or(Expect::Absent, |read| Expect::Version(read.version))
}

/// Reads a collection page by page, in the order of its keys.
pub(crate) struct Scan<'a, T> {
    storage: &'a Storage,
    /// The partition, and the start of the sort key, that all members have.
    shared: Key,
    /// The sort key at or after which the next page begins. `None` after the last page.
    from: Option<Bound<String>>,
    record: PhantomData<T>,
}

impl<T: Record> Scan<'_, T> {
    /// Begins at the member with this name, or the next one.
    pub fn starting_at(self, name: &str) -> Self {
        Self { from: Some(Bound::Included(format!("{}{name}", self.shared.sort))), ..self }
    }

    /// Begins after this whole sort key.
    pub fn starting_after(self, sort: &str) -> Self {
        Self { from: Some(Bound::Excluded(sort.to_owned())), ..self }
    }

    /// Whether there may be another page.
    pub fn has_more(&self) -> bool {
        self.from.is_some()
    }

    /// Up to `size` records, and never none.
    pub async fn next_page(&mut self, size: usize) -> Result<Option<Vec<Saved<T>>>> {
        let (from, excludes_it) = match &self.from {
            None => return Ok(None),
            Some(Bound::Unbounded) => ("", false),
            Some(Bound::Included(from)) => (from.as_str(), false),
            Some(Bound::Excluded(from)) => (from.as_str(), true),
        };
        // The store begins at `from`, and a key may be too long to make the next one by adding to it.
        let Key { partition, sort: prefix } = &self.shared;
        let mut items =
            self.storage.store.range(partition, prefix, from, size + usize::from(excludes_it)).await?;
        items.retain(|item| !excludes_it || item.key.sort != from);
        items.truncate(size);
        self.from = items.get(size - 1).map(|last| Bound::Excluded(last.key.sort.clone()));
        if items.is_empty() {
            return Ok(None);
        }
        items.into_iter().map(Saved::decode).collect::<Result<_>>().map(Some)
    }
}
