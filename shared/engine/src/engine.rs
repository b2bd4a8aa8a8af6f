//! Builds the engine's parts, and gives each the others that it needs. It has no logic of its own.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use oncue_model::Time;

use crate::Result;
use crate::deploy::{DefinitionEditor, Publisher, Reconciler, Teardown};
use crate::dispatch::{Dispatcher, Refusals, Replays};
use crate::flow::{Debouncer, Fleet, KeyQueues, LiveRules, LiveWebhooks, RateLimiter, Throttles};
use crate::hooks::Hooks;
use crate::lifecycle::{Dependents, Lifecycle};
use crate::messages::Outbox;
use crate::metrics::Metrics;
use crate::ports::Ports;
use crate::project::{
    CompiledDefinitions, CompiledRevisions, Definitions, LiveCache, Projects, Redactors, Revisions,
    SecretCache, SecretReader,
};
use crate::run::{LocalLeases, RunData, Runs, Watchers};
use crate::schedules::{ScheduleRules, Schedules};
use crate::storage::{ExpiringRecords, RetryBudget, Storage};
use crate::sweep::Sweeper;
use crate::views::Views;
use crate::waits::{Inbox, Signals};
use crate::workspace::{Documents, Workspaces};

/// How a process uses the engine.
#[derive(Clone, Copy, Debug)]
pub struct Tuning {
    /// How long a project's live revision is trusted before it is read again.
    pub revision_ttl: Duration,
    pub secret_ttl: Duration,
    /// Without this, revisions are loaded with their definitions only, which is all that intake needs.
    pub documents: bool,
    /// How long an attempt keeps trying a call while storage fails. Once it gives up, finished work may be
    /// done again.
    pub retry_budget: Duration,
}

/// What a process keeps in memory, and all its engines share.
#[derive(Clone, Default)]
struct Memory {
    metrics: Arc<Metrics>,
    watchers: Arc<Watchers>,
    local_leases: LocalLeases,
    revisions: Arc<CompiledRevisions>,
    live_projects: Arc<LiveCache>,
    definitions: Arc<CompiledDefinitions>,
    secrets: Arc<SecretCache>,
    base_url: Arc<OnceLock<String>>,
}

pub struct Engine {
    pub runs: Arc<Runs>,
    pub run_data: Arc<RunData>,
    pub revisions: Arc<Revisions>,
    pub projects: Arc<Projects>,
    pub definitions: Arc<Definitions>,
    pub secrets: Arc<SecretReader>,
    pub redactors: Arc<Redactors>,
    pub fleet: Fleet,
    pub dispatcher: Arc<Dispatcher>,
    pub replays: Replays,
    pub refusals: Refusals,
    pub views: Arc<Views>,
    pub inbox: Arc<Inbox>,
    pub signals: Arc<Signals>,
    pub workspaces: Arc<Workspaces>,
    pub documents: Documents,
    pub expiring: ExpiringRecords,
    pub rules: Arc<ScheduleRules>,
    pub schedules: Arc<Schedules>,
    pub dependents: Arc<Dependents>,
    pub lifecycle: Arc<Lifecycle>,
    pub publisher: Arc<Publisher>,
    pub editor: Arc<DefinitionEditor>,
    pub reconciler: Arc<Reconciler>,
    pub sweeper: Sweeper,
    pub metrics: Arc<Metrics>,
    pub tuning: Tuning,

    pub(crate) storage: Arc<Storage>,
    pub(crate) key_queues: Arc<KeyQueues>,
    pub(crate) throttles: Arc<Throttles>,
    pub(crate) live_rules: Arc<LiveRules>,
    /// When the process made its first engine.
    pub(crate) started: Time,
    ports: Ports,
    memory: Memory,
    retrying: OnceLock<Arc<Engine>>,
}

impl Engine {
    /// Its calls to storage fail at once, as a sender or the queue tries again.
    pub fn new(ports: Ports, tuning: Tuning) -> Self {
        let started = ports.clock.now();
        Self::build(ports, tuning, Memory::default(), started, RetryBudget::NONE)
    }

    /// The same engine, except that it tries a failing call to storage again. Attempts use it.
    pub(crate) fn retrying(&self) -> &Arc<Self> {
        self.retrying.get_or_init(|| {
            let budget = RetryBudget(self.tuning.retry_budget);
            Arc::new(Self::build(
                budget.around(&self.ports),
                self.tuning,
                self.memory.clone(),
                self.started,
                budget,
            ))
        })
    }

    pub fn now(&self) -> Time {
        self.storage.now()
    }

    pub fn random(&self) -> u64 {
        self.storage.random()
    }

    /// From 0 to 1.
    pub fn chance(&self) -> f64 {
        self.storage.chance()
    }

    /// Returns once every write so far is durable. It comes before any reply that tells of one.
    pub async fn sync(&self) -> Result<()> {
        self.storage.sync().await
    }

    fn build(ports: Ports, tuning: Tuning, memory: Memory, started: Time, retry_budget: RetryBudget) -> Self {
        /// `part!(Type { a, b; c: value })` is a `Type` with clones of the variables `a` and `b`.
        macro_rules! part {
            ($kind:ident { $($shared:ident),* $(; $($field:ident: $value:expr),+)? }) => {
                $kind { $($shared: $shared.clone(),)* $($($field: $value),+)? }
            };
        }
        let Memory { metrics, watchers, local_leases, base_url, .. } = memory.clone();
        let Ports { queue, clock, .. } = ports.clone();
        let storage = Arc::new(Storage::new(&ports, retry_budget));
        let outbox = Arc::new(part!(Outbox { queue, clock }));

        let runs = Arc::new(part!(Runs { storage, outbox, metrics, watchers, local_leases }));
        let run_data = Arc::new(part!(RunData { storage }));

        let revisions = Arc::new(part!(Revisions {
            storage, runs; compiled: memory.revisions.clone(), loads_documents: tuning.documents
        }));
        let projects = Arc::new(part!(Projects {
            storage, revisions, base_url; cache: memory.live_projects.clone(), ttl: tuning.revision_ttl
        }));
        let definitions =
            Arc::new(part!(Definitions { storage, projects; compiled: memory.definitions.clone() }));
        let secrets = Arc::new(part!(SecretReader {
            clock, retry_budget;
            port: ports.secrets.clone(), cache: memory.secrets.clone(), ttl: tuning.secret_ttl
        }));
        let redactors = Arc::new(part!(Redactors { projects, revisions, secrets }));

        let webhooks = Arc::new(part!(LiveWebhooks { projects, definitions }));
        let key_queues = Arc::new(part!(KeyQueues { storage, runs, webhooks }));
        let throttles = Arc::new(part!(Throttles { storage, runs, outbox, webhooks }));
        let live_rules =
            Arc::new(part!(LiveRules { storage, runs, outbox, webhooks, key_queues, throttles }));
        let fleet = part!(Fleet { storage, runs; view: Default::default() });

        let dispatcher = Arc::new(part!(Dispatcher {
            storage, runs, run_data, projects, key_queues;
            debouncer: part!(Debouncer { storage, runs }),
            rate_limiter: part!(RateLimiter { storage, runs })
        }));
        let replays = part!(Replays { storage, runs, run_data, definitions });
        let refusals = part!(Refusals { storage, redactors, metrics; budgets: Default::default() });

        let views = Arc::new(part!(Views { run_data, redactors; blobs: storage.blobs.clone() }));
        let hooks =
            Arc::new(part!(Hooks { projects, definitions, dispatcher, views; bus: ports.rules.clone() }));
        let inbox = Arc::new(part!(Inbox { storage, runs, projects, redactors, hooks }));
        let signals = Arc::new(part!(Signals { storage, runs, outbox }));

        let workspaces = Arc::new(part!(Workspaces { storage }));
        let documents = part!(Documents { storage, workspaces });
        let expiring = part!(ExpiringRecords { storage });

        let rules = Arc::new(part!(ScheduleRules { clock; port: ports.rules.clone() }));
        let schedules = Arc::new(part!(Schedules {
            storage,
            outbox,
            metrics,
            runs,
            projects,
            definitions,
            dispatcher,
            rules
        }));

        let dependents = Arc::new(part!(Dependents { storage, runs, key_queues, inbox, signals }));
        let lifecycle = Arc::new(part!(Lifecycle {
            storage,
            runs,
            run_data,
            dispatcher,
            key_queues,
            dependents,
            hooks,
            schedules
        }));

        let publisher = Arc::new(part!(Publisher { storage, outbox, projects, revisions, schedules }));
        let editor = Arc::new(part!(DefinitionEditor {
            storage,
            outbox,
            projects,
            definitions,
            publisher,
            schedules,
            live_rules
        }));
        let reconciler = Arc::new(part!(Reconciler {
            storage, outbox, projects, publisher, editor, schedules, live_rules;
            teardown: part!(Teardown { storage, outbox, runs, run_data, lifecycle, schedules, live_rules })
        }));

        let sweeper = part!(Sweeper {
            storage, runs, run_data, revisions, key_queues, throttles, live_rules, dispatcher, inbox, signals,
            workspaces, schedules, lifecycle, editor, reconciler; last_sweep: Default::default()
        });
        Self {
            runs,
            run_data,
            revisions,
            projects,
            definitions,
            secrets,
            redactors,
            fleet,
            dispatcher,
            replays,
            refusals,
            views,
            inbox,
            signals,
            workspaces,
            documents,
            expiring,
            rules,
            schedules,
            dependents,
            lifecycle,
            publisher,
            editor,
            reconciler,
            sweeper,
            metrics,
            tuning,
            storage,
            key_queues,
            throttles,
            live_rules,
            started,
            ports,
            memory,
            retrying: OnceLock::new(),
        }
    }
}
