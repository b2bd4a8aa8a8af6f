//! Trying a call to storage again while it fails, so that a worker does not lose finished work to an outage.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use oncue_model::Time;

use crate::ports::{Blobs, Expect, Item, Key, ListQuery, Page, Store, Write};
use crate::{Error, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

/// How long the pauses between the tries of one call may last in all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryBudget(pub Duration);

impl RetryBudget {
    pub const NONE: Self = Self(Duration::ZERO);

    pub async fn retry<T, F: Future<Output = Result<T>>>(self, call: impl Fn() -> F) -> Result<T> {
        let mut paused = Duration::ZERO;
        loop {
            match call().await {
                Err(Error::Unavailable(_)) if paused < self.0 => {}
                result => return result,
            }
            let pause = paused.clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
            tokio::time::sleep(pause).await;
            paused += pause;
        }
    }
}

/// A port whose calls are retried. A repeated write keeps its version, by which the writer knows its own work.
pub(super) struct Retrying<Port: ?Sized> {
    pub port: Arc<Port>,
    pub budget: RetryBudget,
}

#[async_trait]
impl Store for Retrying<dyn Store> {
    async fn get(&self, key: &Key) -> Result<Option<Item>> {
        self.budget.retry(|| self.port.get(key)).await
    }

    async fn put(&self, item: Item, expect: Expect) -> Result<Write> {
        self.budget.retry(|| self.port.put(item.clone(), expect)).await
    }

    async fn delete(&self, key: &Key, expect: Expect) -> Result<Write> {
        self.budget.retry(|| self.port.delete(key, expect)).await
    }

    async fn range(&self, partition: &str, prefix: &str, from: &str, limit: usize) -> Result<Vec<Item>> {
        self.budget.retry(|| self.port.range(partition, prefix, from, limit)).await
    }

    async fn due(&self, until: Time, cursor: Option<String>) -> Result<Page<Key>> {
        self.budget.retry(|| self.port.due(until, cursor.clone())).await
    }

    async fn list(&self, query: &ListQuery) -> Result<Page<Item>> {
        self.budget.retry(|| self.port.list(query)).await
    }

    fn packs_above(&self) -> usize {
        self.port.packs_above()
    }

    async fn sync(&self) -> Result<()> {
        self.budget.retry(|| self.port.sync()).await
    }
}

#[async_trait]
impl Blobs for Retrying<dyn Blobs> {
    async fn put(&self, name: &str, data: Bytes) -> Result<()> {
        self.budget.retry(|| self.port.put(name, data.clone())).await
    }

    async fn get(&self, name: &str) -> Result<Option<Bytes>> {
        self.budget.retry(|| self.port.get(name)).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.budget.retry(|| self.port.delete(name)).await
    }

    async fn delete_folder(&self, folder: &str) -> Result<()> {
        self.budget.retry(|| self.port.delete_folder(folder)).await
    }

    async fn link(&self, name: &str, disposition: &str) -> Result<Option<String>> {
        self.budget.retry(|| self.port.link(name, disposition)).await
    }

    async fn upload_link(&self, name: &str) -> Result<Option<String>> {
        self.budget.retry(|| self.port.upload_link(name)).await
    }
}
