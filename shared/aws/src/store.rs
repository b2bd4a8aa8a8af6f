//! The store on DynamoDB.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_config::timeout::TimeoutConfig;
use aws_sdk_dynamodb::Client;
use aws_sdk_dynamodb::operation::delete_item::DeleteItemError;
use aws_sdk_dynamodb::operation::put_item::PutItemError;
use aws_sdk_dynamodb::types::AttributeValue::{N, S};
use aws_sdk_dynamodb::types::{KeysAndAttributes, ReturnValuesOnConditionCheckFailure};
use futures_util::future::try_join_all;
use oncue_engine::ports::{Expect, Item, Key, ListQuery, Page, Store, Write};
use oncue_engine::{Error, Result};
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use crate::client::{Lazy, failed, lazy};
use crate::item::{self, Attributes, DUE_SHARDS, LIST_SHARDS};

/// How many index entries of one shard a query reads.
const DUE_PAGE: i32 = 50;
const FILTERED_LIST_PAGE: usize = 2000;

pub struct DynamoStore {
    client: Lazy<Client>,
    table: String,
}

#[derive(Default)]
struct Condition {
    expression: Option<String>,
    values: Option<Attributes>,
}

fn condition(expect: Expect) -> Condition {
    match expect {
        Expect::Absent => Condition { expression: Some("attribute_not_exists(pk)".into()), values: None },
        Expect::Version(version) => Condition {
            expression: Some("v = :v".into()),
            values: Some([(":v".into(), N(version.to_string()))].into()),
        },
        Expect::Anything => Condition::default(),
    }
}

fn conflict(current: Option<Attributes>) -> Result<Write> {
    Ok(Write::Conflict(current.filter(|attributes| !attributes.is_empty()).map(item::item).transpose()?))
}

/// Where the scan of one shard of the index `due` goes on. A page's cursor has one for each shard with more.
#[derive(Serialize, Deserialize)]
struct DueCursor {
    shard: u32,
    after: Option<DueEntry>,
}

/// An entry of the index `due`.
#[derive(Serialize, Deserialize)]
struct DueEntry {
    due: String,
    partition: String,
    sort: String,
}

struct DuePage {
    keys: Vec<Key>,
    next: Option<DueCursor>,
}

/// An entry of the index `list`.
struct ListEntry {
    position: String,
    key: Key,
}

struct ListPage {
    entries: Vec<ListEntry>,
    /// The position at which the query stopped, if the shard may have more.
    stopped_at: Option<String>,
}

impl DynamoStore {
    pub fn new(config: &Arc<SdkConfig>, table: String) -> Self {
        let build = |config: &SdkConfig| {
            // A request that hangs is better sent again than waited for.
            let timeouts = TimeoutConfig::builder().operation_attempt_timeout(Duration::from_secs(3));
            Client::from_conf(
                aws_sdk_dynamodb::config::Builder::from(config).timeout_config(timeouts.build()).build(),
            )
        };
        Self { client: lazy(config, build), table }
    }

    async fn due_in(&self, cursor: DueCursor, until: Time) -> Result<DuePage> {
        let DueCursor { shard, after } = cursor;
        let start = after.map(|DueEntry { due, partition, sort }| {
            let mut start = item::key_attributes(&Key { partition, sort });
            start.extend([("dp".into(), S(shard.to_string())), ("d".into(), N(due))]);
            start
        });
        let page = self
            .client
            .query()
            .table_name(&self.table)
            .index_name("due")
            .key_condition_expression("dp = :shard AND d <= :until")
            .expression_attribute_values(":shard", S(shard.to_string()))
            .expression_attribute_values(":until", N(until.millis().to_string()))
            .set_exclusive_start_key(start)
            .limit(DUE_PAGE)
            .send()
            .await
            .map_err(|error| failed("query what is due", error))?;
        let next = page.last_evaluated_key().and_then(|last| {
            let after = DueEntry {
                due: last.get("d")?.as_n().ok()?.clone(),
                partition: item::text(last, "pk")?,
                sort: item::text(last, "sk")?,
            };
            Some(DueCursor { shard, after: Some(after) })
        });
        let keys = page.items().iter().map(item::key).collect::<Result<_>>()?;
        Ok(DuePage { keys, next })
    }

    async fn list_in(&self, shard: u32, query: &ListQuery) -> Result<ListPage> {
        let limit = if query.labels.is_empty() { query.limit + 1 } else { FILTERED_LIST_PAGE };
        let page = self
            .client
            .query()
            .table_name(&self.table)
            .index_name("list")
            .key_condition_expression("lp = :list AND ls BETWEEN :from AND :before")
            .expression_attribute_values(":list", S(item::list_shard(&query.list, shard)))
            .expression_attribute_values(":from", S(query.from.clone()))
            .expression_attribute_values(":before", S(query.before.clone()))
            .scan_index_forward(false)
            .limit(limit as i32)
            .send()
            .await
            .map_err(|error| failed("query a list", error))?;
        let mut entries = Vec::new();
        for entry in page.items() {
            let position = item::text(entry, "ls").unwrap_or_default();
            let labels = item::text(entry, "lb").unwrap_or_default();
            // BETWEEN includes its upper bound, and the query does not.
            if position != query.before && query.labels.iter().all(|label| labels.contains(label)) {
                entries.push(ListEntry { position, key: item::key(entry)? });
            }
        }
        let stopped_at = page.last_evaluated_key().and_then(|last| item::text(last, "ls"));
        Ok(ListPage { entries, stopped_at })
    }

    /// Reads the items of up to 100 entries. Keys that DynamoDB leaves unprocessed are tried again.
    async fn get_all(&self, entries: &[ListEntry]) -> Result<Vec<Item>> {
        let mut wanted: Vec<_> = entries.iter().map(|entry| item::key_attributes(&entry.key)).collect();
        let mut items = Vec::new();
        for pause in [0, 25, 50, 100, 200, 400] {
            tokio::time::sleep(Duration::from_millis(pause)).await;
            let keys = KeysAndAttributes::builder().set_keys(Some(wanted)).consistent_read(true).build();
            let request = self
                .client
                .batch_get_item()
                .request_items(&self.table, keys.map_err(|error| failed("read items", error))?);
            let reply = request.send().await.map_err(|error| failed("read items", error))?;
            items.extend(reply.responses.into_iter().flat_map(HashMap::into_values).flatten());
            wanted = reply
                .unprocessed_keys
                .into_iter()
                .flat_map(HashMap::into_values)
                .flat_map(|left| left.keys)
                .collect();
            if wanted.is_empty() {
                return items.into_iter().map(item::item).collect();
            }
        }
        Err(Error::Unavailable("the table is throttling reads".into()))
    }
}

#[async_trait]
impl Store for DynamoStore {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        let request = self.client.get_item().table_name(&self.table).set_key(Some(item::key_attributes(key)));
        let reply =
            request.consistent_read(true).send().await.map_err(|error| failed("read an item", error))?;
        reply.item.map(item::item).transpose()
    }

    async fn put(&self, item: Item, expect: Expect) -> Result<Write> {
        let Condition { expression, values } = condition(expect);
        let request = self
            .client
            .put_item()
            .table_name(&self.table)
            .set_item(Some(item::attributes(item)))
            .set_condition_expression(expression)
            .set_expression_attribute_values(values)
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        match request.send().await {
            Ok(_) => Ok(Write::Done),
            Err(error) => match error.as_service_error() {
                Some(PutItemError::ConditionalCheckFailedException(check)) => conflict(check.item.clone()),
                _ => Err(failed("write an item", error)),
            },
        }
    }

    async fn delete(&self, key: &Key, expect: Expect) -> Result<Write> {
        let Condition { expression, values } = condition(expect);
        let request = self
            .client
            .delete_item()
            .table_name(&self.table)
            .set_key(Some(item::key_attributes(key)))
            .set_condition_expression(expression)
            .set_expression_attribute_values(values)
            .return_values_on_condition_check_failure(ReturnValuesOnConditionCheckFailure::AllOld);
        match request.send().await {
            Ok(_) => Ok(Write::Done),
            Err(error) => match error.as_service_error() {
                Some(DeleteItemError::ConditionalCheckFailedException(check)) => conflict(check.item.clone()),
                _ => Err(failed("delete an item", error)),
            },
        }
    }

    async fn range(&self, partition: &str, prefix: &str, from: &str, limit: usize) -> Result<Vec<Item>> {
        // A key is never empty and holds no control character.
        let low = prefix.max(from).max(" ");
        let high = format!("{prefix}{}", char::MAX);
        let mut items = Vec::new();
        let mut start = None;
        while items.len() < limit && *low <= *high {
            let page = self
                .client
                .query()
                .table_name(&self.table)
                .consistent_read(true)
                .key_condition_expression("pk = :partition AND sk BETWEEN :low AND :high")
                .expression_attribute_values(":partition", S(partition.into()))
                .expression_attribute_values(":low", S(low.into()))
                .expression_attribute_values(":high", S(high.clone()))
                .set_exclusive_start_key(start)
                .limit((limit - items.len()).min(1000) as i32)
                .send()
                .await
                .map_err(|error| failed("query a partition", error))?;
            items.extend(page.items.unwrap_or_default());
            start = page.last_evaluated_key;
            if start.is_none() {
                break;
            }
        }
        items.into_iter().map(item::item).collect()
    }

    async fn due(&self, until: Time, cursor: Option<String>) -> Result<Page<Key>> {
        let cursors = cursor.and_then(|cursor| serde_json::from_str::<Vec<DueCursor>>(&cursor).ok());
        let cursors = cursors
            .unwrap_or_else(|| (0..DUE_SHARDS).map(|shard| DueCursor { shard, after: None }).collect());
        let pages = try_join_all(cursors.into_iter().map(|cursor| self.due_in(cursor, until))).await?;
        let mut items = Vec::new();
        let mut next = Vec::new();
        for page in pages {
            items.extend(page.keys);
            next.extend(page.next);
        }
        let next = if next.is_empty() { None } else { Some(Json::of(&next).to_string()) };
        Ok(Page { items, next })
    }

    async fn list(&self, query: &ListQuery) -> Result<Page<Item>> {
        let pages = try_join_all((0..LIST_SHARDS).map(|shard| self.list_in(shard, query))).await?;
        // Below the highest position at which a shard stopped, that shard may have more, so the page ends
        // there.
        let mut next = pages.iter().filter_map(|page| page.stopped_at.clone()).max();
        let mut found: Vec<ListEntry> = pages.into_iter().flat_map(|page| page.entries).collect();
        if let Some(next) = &next {
            found.retain(|entry| entry.position >= *next);
        }
        found.sort_by(|a, b| b.position.cmp(&a.position));
        if found.len() > query.limit {
            found.truncate(query.limit);
            next = found.last().map(|entry| entry.position.clone());
        }
        let mut items = try_join_all(found.chunks(100).map(|entries| self.get_all(entries))).await?.concat();
        items.retain(|item| !query.only_due || item.index.due.is_some());
        items.sort_by_cached_key(|item| {
            Reverse(item.index.listing.as_ref().map(|listing| listing.position.clone()))
        });
        Ok(Page { items, next })
    }

    /// DynamoDB answers a write only once it is durable.
    async fn sync(&self) -> Result<()> {
        Ok(())
    }
}
