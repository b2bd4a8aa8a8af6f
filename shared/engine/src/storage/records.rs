//! Reading and writing typed records, one call at a time.

use std::marker::PhantomData;
use std::ops::Deref;

use bytes::Bytes;
use oncue_model::{Json, Time};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::{Collection, Partition, Storage, codec};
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
}

impl<T> Encoded<T> {
    pub fn size(&self) -> usize {
        self.data.len()
    }
}

/// The result of a conditional write.
pub(super) enum Put<T> {
    Done(Saved<T>),
    /// With what is there instead.
    Conflict(Option<Saved<T>>),
}

impl Storage {
    pub fn encode<T: Record>(&self, value: T) -> Result<Encoded<T>> {
        let mut text = Vec::with_capacity(1024);
        serde_json::to_writer(&mut text, &value).map_err(|error| Error::Invalid(error.to_string()))?;
        Ok(Encoded { data: codec::encode(&text, self.store.packs_above())?, value })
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

    /// Writes the record if it is still as it was `read`, or still absent. `None` if it is not: this tries once.
    pub async fn put_if_unchanged<T: Record>(
        &self,
        key: Key,
        value: T,
        read: Option<&Saved<T>>,
    ) -> Result<Option<Saved<T>>> {
        match self.put_if(key, self.encode(value)?, unchanged(read)).await? {
            Put::Done(written) => Ok(Some(written)),
            Put::Conflict(_) => Ok(None),
        }
    }

    pub(super) async fn put_if<T: Record>(
        &self,
        key: Key,
        record: Encoded<T>,
        expect: Expect,
    ) -> Result<Put<T>> {
        let Encoded { value, data } = record;
        if data.len() > ITEM_BYTES {
            let why = format!("{} has outgrown the limit of {ITEM_BYTES} bytes", key.partition);
            return Err(Error::TooLarge(why));
        }
        let version = self.random();
        let item = Item { key: key.clone(), version, data, index: value.index(&key) };
        match self.store.put(item, expect).await? {
            // A write whose reply was lost, and which was then repeated, collides with itself. That is no conflict.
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
        Scan { storage: self, shared: collection.key(""), from: Some(String::new()), record: PhantomData }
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
    /// The lowest sort key of the next page. `None` after the last page.
    from: Option<String>,
    record: PhantomData<T>,
}

impl<T: Record> Scan<'_, T> {
    /// Begins at the member with this name, or the next one.
    pub fn starting_at(self, name: &str) -> Self {
        Self { from: Some(format!("{}{name}", self.shared.sort)), ..self }
    }

    /// Begins after this whole sort key.
    pub fn starting_after(self, sort: &str) -> Self {
        Self { from: Some(just_after(sort)), ..self }
    }

    /// Whether there may be another page.
    pub fn has_more(&self) -> bool {
        self.from.is_some()
    }

    /// Up to `size` records, and never none.
    pub async fn next_page(&mut self, size: usize) -> Result<Option<Vec<Saved<T>>>> {
        let Some(from) = &self.from else { return Ok(None) };
        let items = self.storage.store.range(&self.shared.partition, &self.shared.sort, from, size).await?;
        self.from = items.get(size - 1).map(|last| just_after(&last.key.sort));
        if items.is_empty() {
            return Ok(None);
        }
        items.into_iter().map(Saved::decode).collect::<Result<_>>().map(Some)
    }
}

/// No key holds a control character, so none sorts between `sort` and this.
fn just_after(sort: &str) -> String {
    format!("{sort} ")
}
