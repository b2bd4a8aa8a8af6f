//! Doing a run's next actions, for whoever has come to look at it: a worker or the sweep.

mod dependents;

use std::sync::Arc;
use std::time::Duration;

use oncue_model::definitions::action::ActionType;
use oncue_model::values::outcome::Status;

pub(crate) use self::dependents::Dependent;
pub use self::dependents::Dependents;
use crate::dispatch::Dispatcher;
use crate::flow::{KeyQueues, Lock};
use crate::hooks::Hooks;
use crate::run::{Event, NextAction, Run, RunData, Runs};
use crate::schedules::Schedules;
use crate::storage::{Saved, Storage};
use crate::{Error, Result};

/// How long a caller's cancel spends on the run's descendants. Finalizing the run reaches the rest.
const CANCELLING: Duration = Duration::from_secs(10);

pub struct Lifecycle {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) run_data: Arc<RunData>,
    pub(crate) dispatcher: Arc<Dispatcher>,
    pub(crate) key_queues: Arc<KeyQueues>,
    pub(crate) dependents: Arc<Dependents>,
    pub(crate) hooks: Arc<Hooks>,
    pub(crate) schedules: Arc<Schedules>,
}

impl Lifecycle {
    /// Does all the run's bookkeeping, and gives the action that is left: `Start`, `Purge` or `Wait`.
    pub(crate) async fn advance(&self, run: &mut Saved<Run>) -> Result<NextAction> {
        loop {
            let now = self.storage.now();
            if let Some(token) = self.runs.local_leases.token_of(run).filter(|_| !run.is_leased(now)) {
                // The clock has jumped, or the store was out of reach, but the worker is here and alive.
                self.runs.apply(run, Event::LeaseRenewed { token }).await?;
                continue;
            }
            match run.next_action(now) {
                NextAction::JoinBurst(_)
                | NextAction::EndDebounce(_)
                | NextAction::CheckRateLimit(_)
                | NextAction::JoinKeyQueue => {
                    self.dispatcher.pass_flow_rules(run).await?;
                }
                NextAction::ReleaseKey => {
                    let round = run.slot().map_or(0, |slot| slot.round);
                    self.key_queues.leave(run).await?;
                    self.runs.apply(run, Event::KeyReleased { round }).await?;
                }
                NextAction::RejoinKeyQueue => {
                    self.runs.apply(run, Event::KeyWantedBack).await?;
                }
                NextAction::Interrupt(token) => {
                    self.runs
                        .apply(run, Event::LeaseExpired { token, chance: self.storage.chance() })
                        .await?;
                }
                NextAction::Pin => {
                    self.run_data.pin_body(run).await?;
                    self.runs.apply(run, Event::Pinned).await?;
                }
                // Boxed, as it can dispatch runs, and would make the future of each caller that large.
                NextAction::Finalize => Box::pin(self.finalize(run)).await?,
                left @ (NextAction::Start | NextAction::Purge | NextAction::Wait) => return Ok(left),
            }
        }
    }

    /// Cancels the run for a caller. It fails if the run has ended some other way, or was cancelled before.
    /// A worker that is executing the run notices by itself, and finalizes it.
    pub async fn cancel(&self, run: &mut Saved<Run>) -> Result<()> {
        let had_ended = run.has_ended();
        self.runs.apply(run, Event::Cancelled).await?;
        if had_ended || run.status() != Status::Cancelled {
            return Err(Error::Conflict(format!("run {} has already ended as {}", run.id(), run.status())));
        }
        tokio::time::timeout(CANCELLING, self.dependents.cancel_descendants(run)).await.ok();
        Ok(())
    }

    /// Does what follows from a run's end. Each step is harmless to repeat, and the run stays due until the
    /// last is done.
    pub(crate) async fn finalize(&self, run: &mut Saved<Run>) -> Result<()> {
        let is_completed = run.status() == Status::Completed;
        self.key_queues.leave(run).await?;
        if let Some(lock) = Lock::for_thread_of(run) {
            self.key_queues.unlock(run, &lock).await?;
        }
        if !is_completed || run.retries() > 0 {
            self.dependents.release_all(run).await?;
        }
        if let Some(parent) = run.origin.parent.filter(|_| run.origin.awaited) {
            self.runs.wake(&run.reference().with_id(parent)).await?;
        }
        if let Some(end) = run.end().filter(|_| is_completed && run.origin.scheduled_at.is_some()) {
            self.schedules.note_success(run, end.at).await?;
        }
        if (run.is_watched() || run.kind != ActionType::Script) && !run.origin.silent {
            self.hooks.tell_of_end(run).await?;
        }
        self.runs.apply(run, Event::Finalized).await.map(drop)
    }
}
