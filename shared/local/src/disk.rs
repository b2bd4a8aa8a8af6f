//! Items and their indexes in fjall.
//!
//! One keyspace holds them all, so that a batch is one append to one journal. A key's first byte
//! tells what it is, and a zero byte separates the parts of the rest.

use std::ops::Bound;
use std::path::Path;

use bytes::{Buf, BufMut, Bytes};
use fjall::config::{CompressionPolicy, PartitioningPolicy, PinningPolicy};
use fjall::{CompressionType, Database, Keyspace, KeyspaceCreateOptions, PersistMode};
use oncue_engine::ports::{Index, Item, Key, ListQuery, Listing, Page};
use oncue_engine::{Error, Result};
use oncue_model::Time;
use oncue_model::limits::MIB;

use crate::{OpenFiles, journal};

const ITEM: u8 = b'i';
pub const DUE: u8 = b'd';
pub const EXPIRES: u8 = b'x';
const LISTED: u8 = b'l';

const TIMED_PAGE: usize = 1000;

/// What a batch does to one key.
#[derive(Clone)]
pub struct Change {
    /// The item's index as it is on disk, which tells the entries to remove.
    pub before: Index,
    /// `None` deletes the item.
    pub after: Option<Item>,
}

/// An item in the index of due times or in that of expiry times.
pub struct TimedKey {
    pub at: Time,
    pub key: Key,
}

#[derive(PartialEq)]
struct IndexEntry {
    key: Vec<u8>,
    value: Vec<u8>,
}

pub struct Disk {
    database: Database,
    items: Keyspace,
}

fn failed(error: fjall::Error) -> Error {
    match error {
        fjall::Error::Locked => Error::Conflict("another oncue is using this data folder".into()),
        fjall::Error::Io(error) => Error::unavailable("use the data folder", error),
        error => Error::unavailable("use the data folder", error),
    }
}

fn joined(kind: u8, first: &str, second: &str) -> Vec<u8> {
    [&[kind], first.as_bytes(), &[0], second.as_bytes()].concat()
}

fn item_key(key: &Key) -> Vec<u8> {
    joined(ITEM, &key.partition, &key.sort)
}

fn timed_key(kind: u8, at: Time, key: &Key) -> Vec<u8> {
    [&[kind][..], &at.millis().to_be_bytes(), &item_key(key)].concat()
}

fn parse_key(bytes: &[u8]) -> Option<Key> {
    let (partition, sort) = std::str::from_utf8(bytes.get(1..)?).ok()?.split_once('\0')?;
    Some(Key::new(partition, sort))
}

fn damaged() -> Error {
    Error::unreadable("the data folder is damaged")
}

fn index_entries(key: &Key, index: &Index) -> Vec<IndexEntry> {
    let mut entries = Vec::new();
    for (kind, at) in [(DUE, index.due), (EXPIRES, index.expires)] {
        if let Some(at) = at {
            entries.push(IndexEntry { key: timed_key(kind, at, key), value: Vec::new() });
        }
    }
    if let Some(listing) = &index.listing {
        // The value holds all that a query filters on, so that only matching items are read.
        let is_due = u8::from(index.due.is_some());
        let value = [&[is_due], listing.labels.as_bytes(), &[0], &item_key(key)].concat();
        entries.push(IndexEntry { key: joined(LISTED, &listing.list, &listing.position), value });
    }
    entries
}

fn encode(item: &Item) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(item.data.len() + 160);
    bytes.put_u64(item.version);
    for time in [item.index.due, item.index.expires] {
        bytes.put_i64(time.map_or(-1, Time::millis));
    }
    let listing = match &item.index.listing {
        Some(listing) => [&*listing.list, &listing.position, &listing.labels].join("\0"),
        None => String::new(),
    };
    bytes.put_u32(listing.len() as u32);
    bytes.put(listing.as_bytes());
    bytes.put(&item.data[..]);
    bytes
}

/// An absent time is stored as -1.
fn read_time(bytes: &mut Bytes) -> Option<Time> {
    bytes.try_get_i64().ok().filter(|millis| *millis >= 0).map(Time::from_millis)
}

fn decode(key: Key, value: fjall::Slice) -> Result<Item> {
    let read = move |mut bytes: Bytes| {
        let version = bytes.try_get_u64().ok()?;
        let due = read_time(&mut bytes);
        let expires = read_time(&mut bytes);
        let length = bytes.try_get_u32().ok()? as usize;
        let mut parts = std::str::from_utf8(bytes.get(..length)?).ok()?.split('\0').map(str::to_owned);
        let listing = match (parts.next(), parts.next(), parts.next()) {
            (Some(list), Some(position), Some(labels)) => Some(Listing { list, position, labels }),
            _ => None,
        };
        Some(Item { key, version, data: bytes.slice(length..), index: Index { due, expires, listing } })
    };
    read(Bytes::from_owner(value)).ok_or_else(damaged)
}

impl Disk {
    pub fn open(folder: &Path) -> Result<Self> {
        journal::check(folder)?;
        // Items are compressed already where that pays.
        // With more than one worker thread, fjall's workers spin.
        let builder = Database::builder(folder).journal_compression(CompressionType::None);
        let database = builder
            .worker_threads(1)
            .max_cached_files(Some(OpenFiles::share_out().tables))
            .cache_size(4 * MIB as u64)
            .max_journaling_size(64 * MIB as u64)
            .open()
            .map_err(failed)?;
        let options = || {
            let options = KeyspaceCreateOptions::default().max_memtable_size(8 * MIB as u64);
            // Unpartitioned, the index of a large table outgrows the cache, and is read again for every item.
            options
                .data_block_compression_policy(CompressionPolicy::disabled())
                .index_block_partitioning_policy(PartitioningPolicy::new([false, true]))
                .filter_block_pinning_policy(PinningPolicy::all(true))
                .filter_block_partitioning_policy(PartitioningPolicy::all(false))
        };
        let items = database.keyspace("items", options).map_err(failed)?;
        Ok(Self { database, items })
    }

    /// Writes all of the changes or none, and syncs them.
    pub fn commit<'a>(&self, changes: impl Iterator<Item = (&'a Key, &'a Change)>) -> Result<()> {
        let mut batch = self.database.batch().durability(Some(PersistMode::SyncData));
        for (key, change) in changes {
            let before = index_entries(key, &change.before);
            let after = change.after.as_ref().map(|item| index_entries(key, &item.index)).unwrap_or_default();
            for entry in &before {
                if after.iter().all(|kept| kept.key != entry.key) {
                    batch.remove(&self.items, entry.key.as_slice());
                }
            }
            for entry in after {
                if !before.contains(&entry) {
                    batch.insert(&self.items, entry.key, entry.value);
                }
            }
            match &change.after {
                Some(item) => batch.insert(&self.items, item_key(key), encode(item)),
                None => batch.remove(&self.items, item_key(key)),
            }
        }
        batch.commit().map_err(failed)
    }

    pub fn get(&self, key: &Key) -> Result<Option<Item>> {
        self.items.get(item_key(key)).map_err(failed)?.map(|value| decode(key.clone(), value)).transpose()
    }

    pub fn range(&self, partition: &str, prefix: &str, from: &str, limit: usize) -> Result<Vec<Item>> {
        let start = joined(ITEM, partition, prefix.max(from));
        // No UTF-8 text has the byte 0xFF, so this follows every key with the prefix.
        let end = [joined(ITEM, partition, prefix), vec![0xFF]].concat();
        if start >= end {
            return Ok(Vec::new());
        }
        let items = self.items.range(start..end).take(limit).map(|entry| {
            let (key, value) = entry.into_inner().map_err(failed)?;
            decode(parse_key(&key).ok_or_else(damaged)?, value)
        });
        items.collect()
    }

    /// The times and keys in the index `kind` up to `until`, earliest first.
    pub fn timed(&self, kind: u8, until: Time, cursor: Option<&str>) -> Result<Page<TimedKey>> {
        let start = cursor.and_then(|cursor| hex::decode(cursor).ok()).unwrap_or_else(|| vec![kind]);
        let end = [&[kind][..], &(until.millis() + 1).to_be_bytes()].concat();
        let mut page = Page { items: Vec::new(), next: None };
        for entry in self.items.range((Bound::Excluded(start), Bound::Excluded(end))).take(TIMED_PAGE) {
            let entry = entry.key().map_err(failed)?;
            let at = Time::from_millis((&entry[1..]).try_get_i64().map_err(|_| damaged())?);
            let key = parse_key(&entry[9..]).ok_or_else(damaged)?;
            page.items.push(TimedKey { at, key });
            page.next = (page.items.len() == TIMED_PAGE).then(|| hex::encode(&entry));
        }
        Ok(page)
    }

    pub fn list(&self, query: &ListQuery) -> Result<Page<Item>> {
        let positions = joined(LISTED, &query.list, &query.from)..joined(LISTED, &query.list, &query.before);
        let mut items: Vec<Item> = Vec::new();
        for entry in self.items.range(positions).rev() {
            let value = entry.value().map_err(failed)?;
            let (labels, key) = std::str::from_utf8(&value[1..])
                .ok()
                .and_then(|text| text.split_once('\0'))
                .ok_or_else(damaged)?;
            let is_due = value[0] != 0;
            let has_labels = query.labels.iter().all(|label| labels.contains(label));
            if (query.only_due && !is_due) || !has_labels {
                continue;
            }
            if items.len() == query.limit {
                let next = items
                    .last()
                    .and_then(|item| item.index.listing.as_ref())
                    .map(|listing| listing.position.clone());
                return Ok(Page { items, next });
            }
            let key = parse_key(key.as_bytes()).ok_or_else(damaged)?;
            items.extend(self.get(&key)?);
        }
        Ok(Page { items, next: None })
    }
}
