//! The store of versioned items.

use async_trait::async_trait;
use bytes::Bytes;
use oncue_model::Time;

use crate::Result;

/// Neither part is empty or holds a control character.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
pub struct Key {
    pub partition: String,
    pub sort: String,
}

impl Key {
    pub fn new(partition: impl Into<String>, sort: impl Into<String>) -> Self {
        Self { partition: partition.into(), sort: sort.into() }
    }
}

/// The most that an item's `data` may hold.
pub const ITEM_BYTES: usize = 380_000;

#[derive(Clone, Debug, PartialEq)]
pub struct Item {
    pub key: Key,
    /// Random and chosen by the writer, who can so recognise a write whose reply was lost.
    pub version: u64,
    pub data: Bytes,
    pub index: Index,
}

/// How an item is found other than by its key, and when it may go.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Index {
    pub due: Option<Time>,
    /// The store deletes the item some time after this. Until then it is read like any other.
    pub expires: Option<Time>,
    pub listing: Option<Listing>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Listing {
    pub list: String,
    /// Unique within the list, which is ordered by it.
    pub position: String,
    /// Text that queries look for their labels in.
    pub labels: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expect {
    Absent,
    Version(u64),
    Anything,
}

impl Expect {
    pub fn is_met_by(self, current: Option<&Item>) -> bool {
        match self {
            Self::Absent => current.is_none(),
            Self::Version(version) => current.is_some_and(|item| item.version == version),
            Self::Anything => true,
        }
    }
}

#[derive(Debug, PartialEq)]
pub enum Write<T = Item> {
    Done,
    /// With what is there instead.
    Conflict(Option<T>),
}

/// A page may be short or empty and still have a `next`.
#[derive(Debug)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next: Option<String>,
}

#[derive(Clone, Debug)]
pub struct ListQuery {
    pub list: String,
    /// The lowest position wanted.
    pub from: String,
    /// Positions below this are wanted. A page's `next` goes here.
    pub before: String,
    /// Each must stand in an item's labels.
    pub labels: Vec<String>,
    pub only_due: bool,
    pub limit: usize,
}

/// Versioned items with conditional writes.
///
/// Writes are visible at once and become durable in order, at the latest with [`Store::sync`].
/// `get` and `range` see every earlier write; `due` and `list` may lag.
#[async_trait]
pub trait Store: Send + Sync {
    async fn get(&self, key: &Key) -> Result<Option<Item>>;

    async fn put(&self, item: Item, expect: Expect) -> Result<Write>;

    async fn delete(&self, key: &Key, expect: Expect) -> Result<Write>;

    /// The first `limit` items of a partition whose sort key starts with `prefix` and is at least `from`.
    async fn range(&self, partition: &str, prefix: &str, from: &str, limit: usize) -> Result<Vec<Item>>;

    /// The keys of items due at `until` or before.
    async fn due(&self, until: Time, cursor: Option<String>) -> Result<Page<Key>>;

    /// Highest position first.
    async fn list(&self, query: &ListQuery) -> Result<Page<Item>>;

    /// An item's content is compressed above this size.
    fn packs_above(&self) -> usize {
        // With its keys, that is still one of DynamoDB's write units.
        780
    }

    /// Returns once every write seen so far is durable. It precedes whatever the outside can observe:
    /// a reply, the start of a script, the deletion of a blob.
    async fn sync(&self) -> Result<()>;
}
