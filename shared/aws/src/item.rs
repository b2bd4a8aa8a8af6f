//! An item as DynamoDB's attributes. The names are short because they are billed.
//!
//! | Attribute | Holds |
//! |---|---|
//! | `pk`, `sk` | The key: partition and sort |
//! | `v`, `b` | The version and the data |
//! | `x` | When it expires, in seconds |
//! | `dp`, `d` | In the index `due`: the shard, and the due time in milliseconds |
//! | `lp`, `ls`, `lb` | In the index `list`: the list with its shard, the position and the labels |

use std::collections::HashMap;

use aws_sdk_dynamodb::primitives::Blob;
use aws_sdk_dynamodb::types::AttributeValue::{self, B, N, S};
use oncue_engine::ports::{Index, Item, Key, Listing};
use oncue_engine::{Error, Result, digest};
use oncue_model::Time;

pub type Attributes = HashMap<String, AttributeValue>;

/// A partition takes 1,000 write units a second, so indexes that every run writes to are sharded.
/// Stored items depend on these numbers: they may grow, but never shrink.
pub const DUE_SHARDS: u32 = 32;
pub const LIST_SHARDS: u32 = 16;

pub fn list_shard(list: &str, shard: u32) -> String {
    format!("{list}#{shard}")
}

pub fn key_attributes(key: &Key) -> Attributes {
    [("pk".into(), S(key.partition.clone())), ("sk".into(), S(key.sort.clone()))].into()
}

pub fn attributes(item: Item) -> Attributes {
    let shard = digest(&[&item.key.partition, &item.key.sort]) as u32;
    let mut attributes = key_attributes(&item.key);
    let mut set = |name: &str, value| attributes.insert(name.into(), value);
    set("v", N(item.version.to_string()));
    set("b", B(Blob::new(item.data)));
    if let Some(expires) = item.index.expires {
        set("x", N(((expires.millis() + 999) / 1000).to_string()));
    }
    if let Some(due) = item.index.due {
        set("dp", S((shard % DUE_SHARDS).to_string()));
        set("d", N(due.millis().to_string()));
    }
    if let Some(listing) = item.index.listing {
        set("lp", S(list_shard(&listing.list, shard % LIST_SHARDS)));
        set("ls", S(listing.position));
        set("lb", S(listing.labels));
    }
    attributes
}

pub fn text(attributes: &Attributes, name: &str) -> Option<String> {
    attributes.get(name)?.as_s().ok().cloned()
}

fn number<T: std::str::FromStr>(attributes: &Attributes, name: &str) -> Option<T> {
    attributes.get(name)?.as_n().ok()?.parse().ok()
}

fn foreign_item() -> Error {
    Error::unreadable("the table holds an item that oncue did not write")
}

pub fn key(attributes: &Attributes) -> Result<Key> {
    let partition = text(attributes, "pk").ok_or_else(foreign_item)?;
    let sort = text(attributes, "sk").ok_or_else(foreign_item)?;
    Ok(Key { partition, sort })
}

pub fn item(mut attributes: Attributes) -> Result<Item> {
    let Some(B(data)) = attributes.remove("b") else { return Err(foreign_item()) };
    let listing = || {
        let list = text(&attributes, "lp")?.rsplit_once('#')?.0.to_owned();
        Some(Listing { list, position: text(&attributes, "ls")?, labels: text(&attributes, "lb")? })
    };
    let index = Index {
        due: number(&attributes, "d").map(Time::from_millis),
        expires: number(&attributes, "x").map(|seconds: i64| Time::from_millis(seconds.saturating_mul(1000))),
        listing: listing(),
    };
    Ok(Item {
        key: key(&attributes)?,
        version: number(&attributes, "v").ok_or_else(foreign_item)?,
        data: data.into_inner().into(),
        index,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Tables hold items in this layout.
    #[test]
    fn format_1_is_read_and_written() {
        let text =
            [("pk", "run/p/1"), ("sk", "run"), ("dp", "2"), ("lp", "runs/p#2"), ("ls", "00ff"), ("lb", "S-")];
        let numbers = [("v", "7"), ("d", "1500"), ("x", "2")];
        let stored: Attributes = (text.map(|(name, text)| (name.to_owned(), S(text.into()))).into_iter())
            .chain(numbers.map(|(name, number)| (name.to_owned(), N(number.into()))))
            .chain([("b".into(), B(Blob::new(*b"\x01\x00{}")))])
            .collect();
        let read = item(stored.clone()).unwrap();
        assert_eq!((read.version, read.index.due), (7, Some(Time::from_millis(1500))));
        assert_eq!(attributes(read), stored);
    }
}
