//! The one way a run starts: files, then the body (which claims the idempotency key), then the
//! run, then its place in its key queue, then a message.
//!
//! A crash after any of them leaves something that the next duplicate or the sweep completes.

mod admission;
mod refusals;
mod replay;
mod resumption;
mod start;

use std::collections::BTreeSet;
use std::sync::Arc;

use futures_util::future::try_join_all;
use oncue_model::Json;
use oncue_model::project::Project;
use oncue_model::values::envelope::{Attachment, RunId};
use oncue_model::values::outcome::Status;
use oncue_model::values::time::DAY;
use serde::Serialize;

pub(crate) use self::admission::check_key;
pub use self::refusals::{Refusal, RefusalView, Refusals};
pub use self::replay::{Replays, refusal_to_resume};
pub use self::resumption::resumed_already;
pub use self::start::{KeyScope, Skip, Start, evaluate_key};
use crate::Result;
use crate::flow::{Debouncer, KeyQueues, RateLimiter};
use crate::ports::Key;
use crate::project::Projects;
use crate::run::{Body, NextAction, Run, RunData, RunRef, Runs, Stored};
use crate::storage::{
    Claim, CleanupNote, Encoded, ITEM_PACKED_BYTES, ITEM_PLAIN_BYTES, Owner, RecordKey, Saved, Storage,
};

pub(crate) const IDEMPOTENCY_DAYS: u32 = 7;

#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dispatched {
    pub run_id: RunId,
    pub deduplicated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub payload_differs: bool,
}

pub struct Dispatcher {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) run_data: Arc<RunData>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) debouncer: Debouncer,
    pub(crate) rate_limiter: RateLimiter,
    pub(crate) key_queues: Arc<KeyQueues>,
}

impl Dispatcher {
    /// Records a run and queues it. It is durable after the next [`Engine::sync`](crate::Engine::sync).
    pub async fn dispatch(&self, project: &Project, mut start: Start) -> Result<Dispatched> {
        admission::check(project, &mut start)?;
        let id = start.id.unwrap_or_else(|| RunId::from_bits(self.storage.random_bits()));
        let is_watched = project.is_watched() || self.projects.is_watched(project.name()).await?;
        let run =
            admission::new_run(project, &start, id, is_watched && !start.origin.silent, self.storage.now());
        let key = Body::first_key(&run);
        let may_be_duplicate = run.envelope.idempotency_key.is_some() || start.id.is_some();
        let scope = start.key_scope;
        let body = Body {
            expires: Some(run.body_expiry()),
            run,
            action: Stored::Inline(Json::of(&start.action)),
            retry: start.recovery.retry,
            payload: Stored::Inline(start.payload.clone()),
            request: start.request,
        };

        let may_fit =
            body.payload.size() + body.action.size() <= ITEM_PLAIN_BYTES && start.attachments.is_empty();
        let whole = may_fit.then(|| self.storage.encode(body.clone())).transpose()?;
        let mut earlier = None;
        let record = match whole.filter(|whole| whole.size() <= ITEM_PACKED_BYTES) {
            Some(whole) => whole,
            None => {
                // Uploading costs more than asking first whether this is a duplicate.
                if may_be_duplicate {
                    earlier = self.storage.get::<Body>(&key).await?;
                }
                if let Some(earlier) = &earlier
                    && self.still_holds(earlier, scope).await?
                {
                    return self.duplicate_of(earlier, &start.payload).await;
                }
                self.upload(body, start.attachments).await?
            }
        };

        let holds_or_moves_aside = |earlier: Saved<Body>| async move {
            let holds = self.still_holds(&earlier, scope).await?;
            if !holds {
                // The earlier run still needs its body.
                self.storage.create(&Body::own_key(earlier.run.reference()), earlier.value).await?;
            }
            Ok(holds)
        };
        match self.storage.claim(&key, record, earlier, holds_or_moves_aside).await? {
            Claim::Held(earlier) => self.duplicate_of(&earlier, &start.payload).await,
            Claim::Won(body) => {
                self.create_run(body.value.run).await?;
                Ok(Dispatched { run_id: id, deduplicated: false, payload_differs: false })
            }
        }
    }

    /// Whether an earlier dispatch still has the idempotency key, or the id.
    async fn still_holds(&self, earlier: &Body, scope: KeyScope) -> Result<bool> {
        let dispatched = &earlier.run;
        Ok(match scope {
            _ if dispatched.envelope.idempotency_key.is_none() => true,
            KeyScope::Tick => true,
            KeyScope::Backfill => {
                let stored = self.runs.read(&dispatched.reference()).await?;
                let run = stored.as_deref().unwrap_or(dispatched);
                run.status() != Status::Skipped && (run.started_at().is_some() || !run.has_ended())
            }
            _ => self.storage.now() < dispatched.envelope.received_at + DAY * IDEMPOTENCY_DAYS,
        })
    }

    /// Completes the earlier dispatch, in case it crashed halfway.
    async fn duplicate_of(&self, earlier: &Body, payload: &Json) -> Result<Dispatched> {
        let name = earlier.run.reference();
        match self.runs.read(&name).await? {
            None => self.create_run(earlier.run.clone()).await?,
            Some(mut run) => {
                if self.pass_flow_rules(&mut run).await? {
                    self.runs.hand_over(&run).await;
                    self.undo_late_join(&run).await?;
                }
            }
        }
        let payload_differs = !self.run_data.fetch(&name, &earlier.payload).await?.means(payload);
        Ok(Dispatched { run_id: name.id, deduplicated: true, payload_differs })
    }

    /// The run may have ended and left its key queue since it was read, and so have just been put in again.
    async fn undo_late_join(&self, run: &Run) -> Result<()> {
        if run.slot().is_some()
            && self.runs.read(&run.reference()).await?.is_some_and(|run| run.is_finalized())
        {
            self.key_queues.leave(run).await?;
        }
        Ok(())
    }

    /// The body with its files, and whatever makes it too large for an item, moved to blobs.
    async fn upload(&self, body: Body, attachments: Vec<Attachment>) -> Result<Encoded<Body>> {
        let name = body.run.reference();
        let owner = Owner::Dispatch { run: name.clone(), body: Body::first_key(&body.run) };
        let note = CleanupNote::for_folder(owner, name.folder(), self.storage.now());
        let cleanup = self.storage.plan_cleanup_at(RecordKey::UploadCleanup(name.clone()), note).await?;
        let files = attachments.into_iter().map(|file| self.run_data.store_file(&name, file, None));
        let files = try_join_all(files.collect::<Vec<_>>()).await?;
        let payload = self.upload_if_large(&name, &body.payload).await?;
        let action = self.upload_if_large(&name, &body.action).await?;
        let body = Body { run: body.run.with_uploads(files), payload, action, ..body };
        Ok(self.storage.encode(body)?.naming(&cleanup))
    }

    async fn upload_if_large(&self, run: &RunRef, part: &Stored) -> Result<Stored> {
        match part {
            Stored::Inline(value) if value.size() > ITEM_PACKED_BYTES => {
                self.run_data.store_as_blob(run, value).await
            }
            _ => Ok(part.clone()),
        }
    }

    /// For the clean-up of a dispatch's uploads. If the dispatch got as far as its `body`, a later duplicate
    /// would be answered with its run. So this creates that run if need be, and gives its folder as one to
    /// keep.
    pub(crate) async fn recover_upload(&self, run: &RunRef, body: &Key) -> Result<BTreeSet<String>> {
        if self.runs.read(run).await?.is_none() {
            let body = self.storage.get::<Body>(body).await?.filter(|body| body.run.id() == run.id);
            let Some(body) = body else { return Ok(BTreeSet::new()) };
            self.create_run(body.value.run).await?;
        }
        Ok(BTreeSet::from([run.folder()]))
    }

    /// Writes the run of a body that has been written, unless someone has, and queues it.
    async fn create_run(&self, run: Run) -> Result<()> {
        let mut run = self.runs.create(run).await?;
        self.pass_flow_rules(&mut run).await?;
        self.runs.hand_over(&run).await;
        Ok(())
    }

    /// Takes the run through its debounce and rate limit and into its key queue, as far as it can go now.
    /// Answers whether it had any of that to do.
    pub(crate) async fn pass_flow_rules(&self, run: &mut Saved<Run>) -> Result<bool> {
        let mut has_moved = false;
        loop {
            match run.next_action(self.storage.now()) {
                NextAction::JoinBurst(debounce) => self.debouncer.join_burst(run, &debounce).await?,
                NextAction::EndDebounce(meter) => self.debouncer.end_debounce(run, &meter).await?,
                NextAction::CheckRateLimit(rate_limit) => self.rate_limiter.check(run, &rate_limit).await?,
                NextAction::JoinKeyQueue => return self.key_queues.join(run).await.map(|()| true),
                _ => return Ok(has_moved),
            }
            has_moved = true;
        }
    }
}
