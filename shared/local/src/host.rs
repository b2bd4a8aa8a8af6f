//! The local host: the ports on one data folder, and the loops that stand in for Lambda.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use oncue_engine::ports::{Capacity, Ports, System};
use oncue_engine::worker::{Executor, Worker};
use oncue_engine::{Deadline, Engine, Result, Tuning};
use tokio::time::{MissedTickBehavior, interval};

use crate::clock::SteadyClock;
use crate::data_folder::DataFolder;
use crate::{EmbeddedStore, EnvSecrets, FileBlobs, MemoryQueue};

const SWEEP_EVERY: Duration = Duration::from_secs(5);
const EXPIRE_EVERY: Duration = Duration::from_secs(600);

pub struct Host {
    pub engine: Arc<Engine>,
    store: Arc<EmbeddedStore>,
    queue: Arc<MemoryQueue>,
    /// Locked for as long as the host lives.
    _folder: DataFolder,
}

impl Host {
    pub async fn open(project_folder: &Path, data: &Path) -> Result<Self> {
        let folder = DataFolder::open(data)?;
        let store = Arc::new(EmbeddedStore::open(&folder.store())?);
        folder.upgrade_format()?;
        let queue = Arc::new(MemoryQueue::default());
        let secrets = EnvSecrets::new(project_folder, data);
        secrets.default_admin_token(&System::token()).await?;
        let ports = Ports {
            store: store.clone(),
            queue: queue.clone(),
            blobs: Arc::new(FileBlobs::new(folder.blobs())),
            secrets: Arc::new(secrets),
            rules: None,
            clock: Arc::new(SteadyClock::default()),
            entropy: Arc::new(System),
        };
        // Only this process publishes, and that clears the cached revision.
        let tuning = Tuning {
            revision_ttl: Duration::from_secs(60),
            secret_ttl: Duration::from_secs(1),
            documents: true,
            // No other process could take a run over, so its result is kept through a long shortage of disk.
            retry_budget: Duration::from_secs(3600),
        };
        let engine = Arc::new(Engine::new(ports, tuning));
        Ok(Self { engine, store, queue, _folder: folder })
    }

    /// Executes runs, `capacity` at a time, until `stop`. Then it finishes those in flight.
    pub async fn work(
        &self,
        executor: Arc<dyn Executor>,
        capacity: usize,
        stop: impl Future<Output = ()>,
    ) -> Result<()> {
        let worker = Arc::new(Worker { engine: self.engine.clone(), executor });
        let deadline = Deadline::default();
        let take_messages = async {
            loop {
                let message = self.queue.receive(Capacity::new(capacity)).await;
                let worker = worker.clone();
                let deadline = deadline.clone();
                tokio::spawn(async move {
                    if let Err(error) = worker.handle(&message.body, &deadline, None).await {
                        tracing::error!(subject = message.body, %error, "the sweep will try this again");
                    }
                    drop(message);
                });
            }
        };
        let sweep = || self.engine.sweeper.sweep(&deadline);
        let expire = || self.store.expire(self.engine.now());
        tokio::select! {
            () = take_messages => {}
            () = every(SWEEP_EVERY, "sweep", sweep) => {}
            () = every(EXPIRE_EVERY, "delete what has expired", expire) => {}
            () = stop => {}
        }
        deadline.stop();
        self.queue.all_handled().await;
        self.engine.sync().await
    }
}

async fn every<T, F: Future<Output = Result<T>>>(period: Duration, what: &str, job: impl Fn() -> F) {
    let mut ticks = interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        if let Err(error) = job().await {
            tracing::error!(%error, "could not {what}");
        }
    }
}
