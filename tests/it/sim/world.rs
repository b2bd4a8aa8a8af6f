//! The real engine and executor on ports in memory, with a virtual clock, seeded randomness and faults.

use std::panic::AssertUnwindSafe;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures_util::FutureExt;
use oncue_engine::Deadline;
use oncue_engine::ports::Capacity;
use oncue_engine::ports::Ports;
use oncue_engine::timing::LEASE;
use oncue_engine::worker::{Executor, Worker};
use oncue_engine::{Engine, Error, Result, Tuning};
use oncue_model::project::Project;
use oncue_model::project::bundle::Bundle;
use oncue_model::values::time::{DAY, MINUTE};
use oncue_runner::Runner;
use oncue_runner::shell::Shell;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::OnceCell;
use tokio::time::{sleep, timeout};

use super::invariants;
use super::process::Process;
use super::rights::Role;
use super::scripts::Pretend;
use super::shared::{Host, Shared};
use crate::site::Files;

/// On AWS, of each role.
const PROCESSES: usize = 2;
/// API Gateway gives up on a request after this.
const REQUEST_LIMIT: Duration = Duration::from_secs(30);
const UNLIMITED: Capacity = Capacity { total: usize::MAX, reserved: 0 };

struct Running {
    process: Arc<Process>,
    engine: Arc<Engine>,
    router: OnceLock<axum::Router>,
    /// The local host takes back its runs before it does anything else.
    recovered: OnceCell<()>,
}

#[derive(Clone)]
pub struct World {
    pub shared: Arc<Shared>,
    pub scripts: Arc<Pretend>,
    bundle: Arc<Mutex<Bundle>>,
    processes: Arc<Mutex<Vec<Arc<Running>>>>,
    /// In place of the real runner.
    executor: Arc<OnceLock<Arc<dyn Executor>>>,
}

impl World {
    pub fn new(seed: u64, files: Files) -> Self {
        Self::on(Host::Aws, seed, files)
    }

    pub fn on(host: Host, seed: u64, files: Files) -> Self {
        let world = Self {
            shared: Arc::new(Shared::new(seed, host)),
            scripts: Arc::default(),
            bundle: Arc::default(),
            processes: Arc::default(),
            executor: Arc::default(),
        };
        world.write(files);
        world
    }

    /// A published project, with its workers and its sweep going.
    pub async fn running(seed: u64, files: Files<'_>) -> Self {
        Self::running_on(Host::Aws, seed, files).await
    }

    pub async fn running_on(host: Host, seed: u64, files: Files<'_>) -> Self {
        let world = Self::on(host, seed, files).swept().await;
        tokio::spawn(world.clone().take_messages());
        world
    }

    /// Like [`Self::running`], with no more than this many workers, each of which takes one batch at a time.
    pub async fn with_fleet(workers: usize, files: Files<'_>) -> Self {
        let world = Self::new(0, files).swept().await;
        tokio::spawn(world.clone().take_batches(workers));
        world
    }

    async fn swept(self) -> Self {
        self.publish().await;
        self.shared.sync();
        self.shared.plan.lock().writes = 0;
        tokio::spawn(self.clone().sweep_every_minute());
        self
    }

    /// From now on, this share of calls meets a fault, and the clocks differ.
    pub fn disturb(&self, rate: f64) {
        self.shared.plan.lock().rate = rate;
        if self.shared.host() == Host::Aws {
            self.processes.lock().clear();
        }
    }

    /// Does `work` on the side. A panic, or an error that no injected fault explains, is a breach.
    fn in_background<F: Future<Output = Result<()>> + Send>(
        &self,
        role: Role,
        work: impl FnOnce(Self, Arc<Engine>) -> F + Send + 'static,
    ) {
        let world = self.clone();
        tokio::spawn(async move {
            match AssertUnwindSafe(world.as_role(role, |running| work(world.clone(), running.engine.clone())))
                .catch_unwind()
                .await
            {
                Ok(None | Some(Ok(()) | Err(Error::Unavailable(_)))) => {}
                Ok(Some(Err(error))) => invariants::breach(format!("a worker failed: {error}")),
                Err(_) => invariants::breach("a worker panicked".into()),
            }
        });
    }

    pub fn write(&self, files: Files) {
        for (path, text) in files {
            self.bundle.lock().add("", path.parse().unwrap(), text.as_bytes().to_vec().into());
        }
    }

    pub fn set_secret(&self, value: &str) {
        *self.shared.secret.lock() = value.into();
    }

    pub async fn publish(&self) -> Arc<Engine> {
        let bundle = self.bundle.lock().clone();
        let (project, problems) = Project::compile(bundle.id(), bundle);
        assert_eq!(problems, []);
        self.publish_unchecked(&project).await
    }

    /// Publishes a project that has problems, as an earlier version that accepted it would have.
    pub async fn publish_unchecked(&self, project: &Project) -> Arc<Engine> {
        let publish = |engine: Arc<Engine>| async move {
            engine.publisher.publish(project).await?;
            engine.reconciler.reconcile(project.name(), &Deadline::default()).await.map(|()| engine)
        };
        self.insist_as(Role::Unlimited, |running| publish(running.engine.clone())).await
    }

    fn spawn(&self, role: Role) -> Arc<Running> {
        let skew = if self.shared.plan.lock().rate > 0.0 && self.shared.host() == Host::Aws {
            self.pick(3000)
        } else {
            0
        };
        let process = Arc::new(Process {
            shared: self.shared.clone(),
            role,
            skew: Duration::from_millis(skew),
            is_dead: Default::default(),
            died: Default::default(),
        });
        let ports = Ports {
            store: process.clone(),
            queue: process.clone(),
            blobs: process.clone(),
            secrets: process.clone(),
            rules: None,
            clock: process.clone(),
            entropy: process.clone(),
        };
        let tuning = Tuning {
            revision_ttl: Duration::from_secs(2),
            secret_ttl: Duration::from_secs(30),
            documents: role.has_documents(),
            retry_budget: LEASE,
        };
        Arc::new(Running {
            process,
            engine: Arc::new(Engine::new(ports, tuning)),
            router: OnceLock::new(),
            recovered: OnceCell::new(),
        })
    }

    /// One of the living processes that have this role.
    fn process(&self, role: Role) -> Arc<Running> {
        let (role, count) =
            if self.shared.host() == Host::Local { (Role::Unlimited, 1) } else { (role, PROCESSES) };
        let mut processes = self.processes.lock();
        processes.retain(|running| !running.process.is_dead.load(Ordering::Relaxed));
        let number = self.shared.rng.lock().usize(..count);
        let found = processes.iter().filter(|running| running.process.role == role).nth(number).cloned();
        found.unwrap_or_else(|| processes.push_mut(self.spawn(role)).clone())
    }

    /// Does `work` in a process of this role. `None` if that process dies first.
    async fn as_role<T, F: Future<Output = T>>(
        &self,
        role: Role,
        work: impl FnOnce(Arc<Running>) -> F,
    ) -> Option<T> {
        let running = self.process(role);
        let is_local = self.shared.host() == Host::Local;
        let recover = || async { while is_local && running.engine.sweeper.recover().await.is_err() {} };
        let recover_and_work = async {
            running.recovered.get_or_init(recover).await;
            Box::pin(work(running.clone())).await
        };
        let done = tokio::select! {
            biased;
            () = running.process.died.notified() => None,
            done = Box::pin(recover_and_work) => Some(done),
        };
        if done.is_none() && is_local {
            self.restart();
        }
        done
    }

    fn restart(&self) {
        let is_up =
            self.processes.lock().iter().any(|running| !running.process.is_dead.load(Ordering::Relaxed));
        if !is_up {
            self.process(Role::Unlimited);
            self.in_background(Role::Unlimited, async |_, _| Ok(()));
        }
    }

    /// Tries `work` until it succeeds, as a sender does.
    pub async fn insist<T, F: Future<Output = Result<T>>>(&self, work: impl Fn(Arc<Engine>) -> F) -> T {
        self.insist_as(Role::Worker, |running| work(running.engine.clone())).await
    }

    async fn insist_as<T, F: Future<Output = Result<T>>>(
        &self,
        role: Role,
        work: impl Fn(Arc<Running>) -> F,
    ) -> T {
        for _ in 0..1000 {
            match self.as_role(role, &work).await {
                Some(Ok(done)) => return done,
                Some(Err(error)) if !matches!(error, oncue_engine::Error::Unavailable(_)) => {
                    panic!("{error}")
                }
                _ => sleep(Duration::from_secs(1)).await,
            }
        }
        panic!("it never succeeded")
    }

    /// Sends a request to the real routes until it is answered with less than 500.
    pub async fn request(&self, path: &str, kind: &str, body: Vec<u8>) -> (u16, Value) {
        let request =
            http::Request::post(path).header("authorization", "Bearer secret").header("content-type", kind);
        self.send(request.body(body).unwrap()).await
    }

    pub async fn send(&self, request: http::Request<Vec<u8>>) -> (u16, Value) {
        self.insist_as(role_for(&request), |running| async {
            let reply = self.serve(running, request.clone()).await;
            reply.filter(|(status, _)| *status < 500).ok_or_else(|| Error::Unavailable("no reply".into()))
        })
        .await
    }

    /// Sends it once. `None` if there is no reply.
    pub async fn send_once(&self, path: &str, body: &Value) -> Option<(u16, Value)> {
        let request = http::Request::post(path).header("authorization", "Bearer secret");
        let request = request.body(body.to_string().into_bytes()).unwrap();
        self.as_role(role_for(&request), |running| self.serve(running, request)).await.flatten()
    }

    /// Half of the senders hang up on a slow request, which drops it wherever it is.
    async fn serve(&self, running: Arc<Running>, request: http::Request<Vec<u8>>) -> Option<(u16, Value)> {
        let routes = match running.process.role {
            Role::Intake => oncue_web::intake,
            Role::Api => oncue_web::api,
            _ => oncue_web::all,
        };
        let mut router = running.router.get_or_init(|| routes(running.engine.clone())).clone();
        let hang_up_after = if self.pick(2) == 0 { REQUEST_LIMIT } else { DAY };
        let reply = lambda_http::Service::call(&mut router, request.map(axum::body::Body::from));
        let Ok(response) = timeout(hang_up_after, reply).await.ok()?;
        let status = response.status().as_u16();
        let body = axum::body::to_bytes(response.into_body(), usize::MAX).await.unwrap();
        Some((status, serde_json::from_slice(&body).unwrap_or_default()))
    }

    pub async fn post(&self, path: &str, body: &Value) -> (u16, Value) {
        self.request(path, "application/json", body.to_string().into()).await
    }

    /// The run that the request starts.
    pub async fn start(&self, path: &str, body: &Value) -> String {
        let (status, reply) = self.post(path, body).await;
        assert_eq!(status, 202, "{reply}");
        reply["runId"].as_str().unwrap().to_owned()
    }

    pub fn execute_with(&self, executor: Arc<dyn Executor>) {
        self.executor.get_or_init(|| executor);
    }

    pub fn worker(&self, engine: Arc<Engine>) -> Worker {
        if let Some(executor) = self.executor.get() {
            return Worker { engine, executor: executor.clone() };
        }
        let runner = Runner::new(self.scripts.clone(), Shell::Refused);
        let is_online = self.shared.plan.lock().online;
        Worker {
            engine,
            executor: Arc::new(if is_online { runner } else { runner.against(self.scripts.clone()) }),
        }
    }

    fn deadline(&self) -> Deadline {
        Deadline::at(self.shared.now() + 15 * MINUTE)
    }

    async fn take_messages(self) {
        loop {
            let message = self.shared.queue.receive(UNLIMITED).await.body.clone();
            if !self.shared.plan.lock().down {
                self.in_background(Role::Worker, async move |world, engine| {
                    world.worker(engine).handle(&message, &world.deadline(), None).await
                });
            }
        }
    }

    async fn take_batches(self, workers: usize) {
        let free = Arc::new(tokio::sync::Semaphore::new(workers));
        loop {
            let worker = free.clone().acquire_owned().await.unwrap();
            let mut batch = vec![self.shared.queue.receive(UNLIMITED).await.body.clone()];
            let more = std::iter::from_fn(|| self.shared.queue.receive(UNLIMITED).now_or_never());
            batch.extend(more.take(9).map(|message| message.body.clone()));
            self.in_background(Role::Worker, async move |world, engine| {
                let _busy = worker;
                let member = engine.fleet.member(workers);
                let deadline = world.deadline();
                let worker = world.worker(engine.clone());
                let handled = futures_util::future::try_join_all(
                    batch.iter().map(|message| worker.handle(message, &deadline, Some(&member))),
                );
                engine.fleet.occupy(&member, handled).await.map(drop)
            });
        }
    }

    /// Sweeps now, without waiting for the next periodic sweep.
    pub fn sweep(&self) {
        self.in_background(Role::Cron, async |world, engine| {
            engine.sweeper.sweep(&world.deadline()).await.map(drop)
        });
    }

    /// The store lets items outlive their expiry by a day.
    async fn sweep_every_minute(self) {
        for minute in 1u64.. {
            let is_quiet = self.shared.plan.lock().quiet;
            sleep(if is_quiet { DAY } else { MINUTE }).await;
            if is_quiet || minute % 360 == 0 {
                self.shared.store.expire(self.shared.now() - DAY);
            }
            if !self.shared.plan.lock().down
                && self.shared.store.next_due().is_some_and(|due| due <= self.shared.now() + MINUTE)
            {
                self.sweep();
            }
        }
    }
}

fn role_for(request: &http::Request<Vec<u8>>) -> Role {
    let is_webhook = ["/events/", "/webhooks/"].iter().any(|start| request.uri().path().starts_with(start));
    if is_webhook { Role::Intake } else { Role::Api }
}
