//! The ports of one test: all in memory, on a clock that moves only when it is told to.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_trait::async_trait;
use axum::extract::Request;
use axum::response::Response;
use oncue_engine::ports::{Clock, Entropy, Message, Ports, Queue, Secrets, System};
use oncue_engine::worker::{Executor, Worker};
use oncue_engine::{Deadline, Engine, Error, Result, Tuning};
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

/// The clock and the queue of a test.
struct Timeline {
    now: Mutex<Time>,
    /// By the time at which each arrives, and then in the order of sending.
    messages: Mutex<BTreeMap<Time, VecDeque<String>>>,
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

/// The same sequence in every test, so that the jitter of retries cannot make one flaky.
#[derive(Default)]
struct FixedEntropy(AtomicU64);

impl Entropy for FixedEntropy {
    fn bits(&self) -> u128 {
        oncue_engine::digest(&[&self.0.fetch_add(1, Ordering::Relaxed).to_string()])
    }
}

/// The secrets that the test gives, and a made-up value for any other. No real secret is read.
struct TestSecrets(Vec<(String, String)>);

impl TestSecrets {
    /// A made-up one is also valid base64, as some providers need.
    fn value(&self, name: &str) -> String {
        let given = self.0.iter().find(|(known, _)| known == name).map(|(_, value)| value.clone());
        given.unwrap_or_else(|| format!("{:032x}", oncue_engine::digest(&[name])))
    }
}

#[async_trait]
impl Secrets for TestSecrets {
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

pub struct TestHost {
    pub engine: Arc<Engine>,
    worker: Worker,
    router: axum::Router,
    store: Arc<MemoryStore>,
    timeline: Arc<Timeline>,
    secrets: Arc<TestSecrets>,
}

impl TestHost {
    pub fn new(scenario: &Scenario, executor: Arc<dyn Executor>) -> Self {
        let now = Mutex::new(scenario.now.unwrap_or_else(|| System.now()));
        let timeline = Arc::new(Timeline { now, messages: Mutex::default(), sent: Notify::new() });
        let store = Arc::new(MemoryStore::default());
        let secrets = Arc::new(TestSecrets(scenario.secrets.clone()));
        let ports = Ports {
            store: store.clone(),
            queue: timeline.clone(),
            blobs: Arc::new(MemoryBlobs::default()),
            secrets: secrets.clone(),
            rules: None,
            clock: timeline.clone(),
            entropy: Arc::new(FixedEntropy::default()),
        };
        let tuning = Tuning {
            revision_ttl: Duration::MAX,
            secret_ttl: Duration::MAX,
            documents: true,
            retry_budget: Duration::ZERO,
        };
        let engine = Arc::new(Engine::new(ports, tuning));
        engine.projects.set_base_url(format!("https://{HOST}"));
        let worker = Worker { engine: engine.clone(), executor };
        let router = oncue_web::all(engine.clone());
        Self { engine, worker, router, store, timeline, secrets }
    }

    pub fn secret(&self, name: &str) -> String {
        self.secrets.value(name)
    }

    /// Answers a request. Runs go on meanwhile, as the response may wait for one to end.
    pub async fn serve(&self, request: Request) -> Result<Response> {
        let mut response = std::pin::pin!(self.router.clone().call(request));
        loop {
            tokio::select! {
                biased;
                response = &mut response => {
                    let Ok(response) = response;
                    return Ok(response);
                }
                () = self.timeline.sent.notified() => self.work().await?,
            }
        }
    }

    /// Handles messages until none is ready.
    pub async fn work(&self) -> Result<()> {
        while let Some(message) = self.next_message() {
            self.worker.handle(&message, &Deadline::default(), None).await?;
        }
        Ok(())
    }

    /// The first message whose delay has passed.
    fn next_message(&self) -> Option<String> {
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
