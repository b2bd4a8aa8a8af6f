//! The ports of one test: all in memory, on a clock that moves only when it is told to.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use oncue_engine::ports::{Clock, Entropy, Message, Ports, Queue, Secrets, System};
use oncue_engine::{Engine, Error, Result, Tuning};
use oncue_local::memory::{MemoryBlobs, MemoryStore};
use oncue_model::Time;
use oncue_model::definitions::scenario::Scenario;
use oncue_model::values::name::Name;
use oncue_model::values::secret::{Secret, SecretName};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tower_service::Service;

pub const TOKEN: &str = "the-admin-token-of-a-test";
pub const HOST: &str = "oncue.test";

struct Timeline {
    now: Mutex<Time>,
    /// By when each arrives, in the order of sending.
    messages: Mutex<BTreeMap<Time, std::collections::VecDeque<String>>>,
    sent: Notify,
}

impl Clock for Timeline {
    fn now(&self) -> Time {
        *self.now.lock()
    }
}

#[async_trait]
impl Queue for Timeline {
    async fn send(&self, message: Message, delay: Duration) -> Result<()> {
        self.messages.lock().entry(self.now() + delay).or_default().push_back(message.body);
        self.sent.notify_one();
        Ok(())
    }
}

/// So that the jitter of retries makes no test pass only sometimes.
#[derive(Default)]
struct SameEveryTime(AtomicU64);

impl Entropy for SameEveryTime {
    fn bits(&self) -> u128 {
        oncue_engine::digest(&[&self.0.fetch_add(1, Ordering::Relaxed).to_string()])
    }
}

/// Those that the test gives. No real secret is read.
struct MadeUpSecrets(Vec<(String, String)>);

impl MadeUpSecrets {
    /// A made-up one is also valid base64, as some providers need.
    fn value(&self, name: &str) -> String {
        let given = self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        given.unwrap_or_else(|| format!("{:032x}", oncue_engine::digest(&[name])))
    }
}

#[async_trait]
impl Secrets for MadeUpSecrets {
    async fn get(&self, _: &Name, name: &SecretName) -> Result<Option<Secret>> {
        Ok(Some(self.value(name).into()))
    }

    async fn set(&self, _: &Name, _: &SecretName, _: &Secret) -> Result<()> {
        Err(Error::Invalid("a test's secrets are in its file".into()))
    }

    async fn admin_token(&self) -> Result<Option<Secret>> {
        Ok(Some(TOKEN.into()))
    }
}

pub struct Stage {
    pub engine: Arc<Engine>,
    router: axum::Router,
    store: Arc<MemoryStore>,
    timeline: Arc<Timeline>,
    secrets: Arc<MadeUpSecrets>,
}

impl Stage {
    pub fn new(scenario: &Scenario) -> Self {
        let now = Mutex::new(scenario.now.unwrap_or_else(|| System.now()));
        let timeline = Arc::new(Timeline { now, messages: Mutex::default(), sent: Notify::new() });
        let (store, secrets) =
            (Arc::new(MemoryStore::default()), Arc::new(MadeUpSecrets(scenario.secrets.clone())));
        let ports = Ports {
            store: store.clone(),
            queue: timeline.clone(),
            blobs: Arc::new(MemoryBlobs::default()),
            secrets: secrets.clone(),
            rules: None,
            clock: timeline.clone(),
            entropy: Arc::new(SameEveryTime::default()),
        };
        let engine = Arc::new(Engine::new(
            ports,
            Tuning {
                revision_ttl: Duration::MAX,
                secret_ttl: Duration::MAX,
                documents: true,
                patience: Duration::ZERO,
            },
        ));
        engine.base_url.get_or_init(|| format!("https://{HOST}"));
        Self { router: oncue_web::all(engine.clone()), engine, store, timeline, secrets }
    }

    pub fn secret(&self, name: &str) -> String {
        self.secrets.value(name)
    }

    pub async fn serve(&self, request: axum::extract::Request) -> axum::response::Response {
        let Ok(response) = self.router.clone().call(request).await;
        response
    }

    pub async fn message_sent(&self) {
        self.timeline.sent.notified().await
    }

    /// One whose delay has passed.
    pub fn next_message(&self) -> Option<String> {
        let mut messages = self.timeline.messages.lock();
        let mut first = messages.first_entry().filter(|first| *first.key() <= self.timeline.now())?;
        let message = first.get_mut().pop_front();
        if first.get().is_empty() {
            first.remove();
        }
        message
    }

    /// When the next message arrives, or the sweep has something to do.
    pub fn next_time(&self) -> Option<Time> {
        let message = self.timeline.messages.lock().keys().next().copied();
        message.into_iter().chain(self.store.next_due()).min()
    }

    pub fn move_to(&self, time: Time) {
        let mut now = self.timeline.now.lock();
        *now = time.max(*now);
    }
}
