//! Everything unfinished has a due time. The sweep reads what is due and gets it going again, which
//! covers a lost message, a dead worker, a long timer and orphaned files alike.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use oncue_model::Time;
use parking_lot::Mutex;

use crate::Result;
use crate::deadline::Deadline;
use crate::deploy::{DefinitionEditor, Reconciler};
use crate::dispatch::Dispatcher;
use crate::flow::{KeyQueues, LiveRules, Throttles};
use crate::lifecycle::Lifecycle;
use crate::ports::Key;
use crate::project::Revisions;
use crate::run::{Event, NextAction, Phase, Run, RunData, RunRef, Runs};
use crate::schedules::{Schedules, Waker};
use crate::storage::{Cleanup, CleanupNote, Owner, RecordKey, Storage};
use crate::timing::CLOCK_TOLERANCE;
use crate::waits::{Inbox, Signals};
use crate::workspace::Workspaces;

const AT_ONCE: usize = 32;
const TIME_FOR_A_PAGE: Duration = Duration::from_secs(20);

#[derive(Debug, Default, PartialEq, serde::Serialize)]
pub struct Swept {
    pub visited: usize,
    /// These stay due for the next sweep.
    pub failed: usize,
}

/// It holds each part that has records with a due time.
pub struct Sweeper {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) run_data: Arc<RunData>,
    pub(crate) revisions: Arc<Revisions>,
    pub(crate) key_queues: Arc<KeyQueues>,
    pub(crate) throttles: Arc<Throttles>,
    pub(crate) live_rules: Arc<LiveRules>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) inbox: Arc<Inbox>,
    pub(crate) signals: Arc<Signals>,
    pub(crate) workspaces: Arc<Workspaces>,
    pub(crate) schedules: Arc<Schedules>,
    pub(crate) lifecycle: Arc<Lifecycle>,
    pub(crate) editor: Arc<DefinitionEditor>,
    pub(crate) reconciler: Arc<Reconciler>,
    /// When this process last swept, by which it notices a clock that has gone back.
    pub(crate) last_sweep: Mutex<Time>,
}

impl Sweeper {
    pub async fn sweep(&self, deadline: &Deadline) -> Result<Swept> {
        let now = self.storage.now();
        let last_sweep = std::mem::replace(&mut *self.last_sweep.lock(), now);
        // Due times that were set while the clock was ahead are too late.
        let until = if now + CLOCK_TOLERANCE < last_sweep { Time::NEVER } else { now };
        self.visit_due(until, deadline, false).await
    }

    /// For a host that owns its store alone, before its workers start: every lease is of a dead
    /// process and every message is lost.
    pub async fn recover(&self) -> Result<Swept> {
        self.visit_due(Time::NEVER, &Deadline::default(), true).await
    }

    async fn visit_due(&self, until: Time, deadline: &Deadline, restarted: bool) -> Result<Swept> {
        let mut swept = Swept::default();
        let mut cursor = None;
        loop {
            let page = self.storage.due(until, cursor).await?;
            let mut visits = futures_util::stream::iter(page.items)
                .map(|key| async move { self.visit(&key, restarted).await.map_err(|error| (key, error)) })
                .buffer_unordered(AT_ONCE);
            while let Some(visited) = visits.next().await {
                swept.visited += 1;
                if let Err((key, error)) = visited {
                    swept.failed += 1;
                    tracing::error!(?key, %error, "the sweep could not finish this");
                }
            }
            cursor = page.next;
            if cursor.is_none() || !deadline.has_time_for(TIME_FOR_A_PAGE, self.storage.now()) {
                return Ok(swept);
            }
        }
    }

    /// Each kind of record that can be due has a line here.
    async fn visit(&self, key: &Key, restarted: bool) -> Result<()> {
        let Some(parsed) = RecordKey::parse(key) else { return Ok(()) };
        match parsed {
            RecordKey::Run(run) => self.visit_run(&run, restarted).await,
            RecordKey::Cursor(schedule) => self.schedules.tick(&schedule, Waker::Sweep).await,
            RecordKey::InboxItem(project, id) => self.inbox.review(&project, id).await,
            RecordKey::LatestSignal(channel) => self.signals.finish_sending(&channel).await,
            RecordKey::Throttle(project, name) => self.throttles.give_slots(&project, &name, None).await,
            RecordKey::FlowRuleChange(project) => self.live_rules.apply(&project).await,
            RecordKey::Definition(project, folder, name) => {
                self.editor.follow_up(&project, folder, &name).await
            }
            RecordKey::RevisionHold(project, revision) => {
                self.revisions.review_hold(&project, &revision).await
            }
            RecordKey::Pointer(project) => self.reconciler.remind_worker(&project).await,
            RecordKey::Cleanup(..) | RecordKey::UploadCleanup(_) | RecordKey::SignalCleanup(..) => {
                self.clean_up(key).await
            }
            _ => Ok(()),
        }
    }

    async fn visit_run(&self, name: &RunRef, restarted: bool) -> Result<()> {
        let is_due = |run: &Run| run.due().is_some_and(|due| due <= self.storage.now());
        // The index lags, so the record has the last word.
        let Some(mut run) = self.runs.read(name).await?.filter(|run| restarted || is_due(run)) else {
            return Ok(());
        };
        if restarted {
            self.runs.apply(&mut run, Event::HostRestarted { chance: self.storage.chance() }).await?;
        }
        let next_action = self.lifecycle.advance(&mut run).await?;
        self.runs.note_wait(&run);
        if next_action == NextAction::Purge {
            return self.run_data.purge(&run).await;
        }
        if *run.phase() == Phase::InKeyQueue && is_due(&run) {
            self.key_queues.check_ahead_of(&run).await?;
        }
        self.runs.apply(&mut run, Event::Swept).await?;
        self.runs.hand_over(&run).await;
        Ok(())
    }

    async fn clean_up(&self, key: &Key) -> Result<()> {
        let note = self.storage.get::<CleanupNote>(key).await?;
        let Some(note) = note.filter(|note| note.due <= self.storage.now()) else { return Ok(()) };
        let named = match &note.owner {
            Owner::Nobody => BTreeSet::new(),
            Owner::Workspace(head) => self.workspaces.named_by(head).await?,
            Owner::Content(record) => self.storage.blobs_of_content(record).await?,
            Owner::Dispatch { run, body } => self.dispatcher.recover_upload(run, body).await?,
        };
        self.storage.clean_up(&Cleanup { key: note.key, note: note.value }, &named).await
    }
}
