//! Trying a call to storage again while it fails, so that a worker does not lose finished work to an outage.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use oncue_model::values::name::Name;
use oncue_model::{Json, Time};

use crate::ports::{Blobs, Expect, Item, Key, ListQuery, Page, Ports, Rule, Rules, Store, Write};
use crate::{Error, Result};

const SHORTEST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_PAUSE: Duration = Duration::from_secs(1);

const BEST_EFFORT: Duration = Duration::from_secs(15);

/// Does work that someone else makes up for, such as deleting what the sweep would. It is not worth a whole
/// budget.
pub(crate) async fn best_effort<T>(work: impl Future<Output = Result<T>>) {
    if let Ok(Err(error)) = tokio::time::timeout(BEST_EFFORT, work).await {
        tracing::debug!(%error, "this is left for later");
    }
}

/// How long the pauses between the tries of one call may last in all.
#[derive(Clone, Copy, Debug)]
pub(crate) struct RetryBudget(pub Duration);

impl RetryBudget {
    pub const NONE: Self = Self(Duration::ZERO);

    /// The same ports, but a call to the store, the blobs or the rules is retried. Secrets are retried
    /// outside their cache, and a message that is not sent is made up for by the sweep.
    pub fn around(self, ports: &Ports) -> Ports {
        let retrying_rules = |port| Arc::new(Retrying { port, budget: self }) as Arc<dyn Rules>;
        Ports {
            store: Arc::new(Retrying { port: ports.store.clone(), budget: self }),
            blobs: Arc::new(Retrying { port: ports.blobs.clone(), budget: self }),
            rules: ports.rules.clone().map(retrying_rules),
            ..ports.clone()
        }
    }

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

/// A port whose calls are retried. A repeated write keeps its version, by which the writer knows its own
/// work.
struct Retrying<Port: ?Sized> {
    port: Arc<Port>,
    budget: RetryBudget,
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

#[async_trait]
impl Rules for Retrying<dyn Rules> {
    fn name(&self, project: &Name, schedule: &Name, number: usize) -> String {
        self.port.name(project, schedule, number)
    }

    async fn owned(&self, project: &Name) -> Result<Vec<Rule>> {
        self.budget.retry(|| self.port.owned(project)).await
    }

    async fn room(&self) -> Result<usize> {
        self.budget.retry(|| self.port.room()).await
    }

    async fn put(&self, project: &Name, rule: &Rule) -> Result<bool> {
        self.budget.retry(|| self.port.put(project, rule)).await
    }

    async fn delete(&self, name: &str) -> Result<()> {
        self.budget.retry(|| self.port.delete(name)).await
    }

    async fn is_enabled(&self, name: &str) -> Result<Option<bool>> {
        self.budget.retry(|| self.port.is_enabled(name)).await
    }

    async fn matches(&self, name: &str, event: &Json) -> Result<bool> {
        self.budget.retry(|| self.port.matches(name, event)).await
    }

    async fn publish(&self, names: &[String], detail: &Json) -> Result<()> {
        self.budget.retry(|| self.port.publish(names, detail)).await
    }
}
