//! Reading runs, and storing their transitions.

use std::sync::Arc;
use std::time::Duration;

use super::transitions::{Effect, Transition};
use super::{Event, LocalLeases, Run, RunRef, Watchers};
use crate::messages::{Outbox, Subject};
use crate::metrics::{Counted, Metrics};
use crate::storage::{Claim, Saved, Storage};
use crate::{Error, Result};

pub struct Runs {
    pub(crate) storage: Arc<Storage>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) metrics: Arc<Metrics>,
    pub(crate) watchers: Arc<Watchers>,
    pub(crate) local_leases: LocalLeases,
}

impl Runs {
    /// The record, even if the run is past its retention.
    pub(crate) async fn read(&self, name: &RunRef) -> Result<Option<Saved<Run>>> {
        self.storage.get(&name.key()).await
    }

    /// A run that is past its retention is not found, even while the store still has it.
    pub async fn find(&self, name: &RunRef) -> Result<Option<Saved<Run>>> {
        Ok(self.read(name).await?.filter(|run| !run.has_expired(self.storage.now())))
    }

    /// Like [`Self::find`], for a run that must be there.
    pub async fn get(&self, name: &RunRef) -> Result<Saved<Run>> {
        self.find(name).await?.ok_or_else(|| Error::NotFound(format!("there is no run {}", name.id)))
    }

    /// Stores a new run unless someone has, and gives what is there afterwards.
    pub(crate) async fn create(&self, mut run: Run) -> Result<Saved<Run>> {
        run.due = run.next_due(self.storage.now());
        let created = self.storage.create(&run.reference().key(), run).await?;
        if let Claim::Won(run) = &created {
            self.count_end(run);
        }
        Ok(created.into_record())
    }

    /// Applies the event to the newest version of the run, stores the result and carries out its effects.
    /// Answers `false` if the run refuses the event. Either way, `run` is then the newest version that was
    /// seen.
    pub(crate) async fn apply(&self, run: &mut Saved<Run>, event: Event) -> Result<bool> {
        let mut effects = Vec::new();
        let transition = |run: &Run, now| {
            let transition = run.apply(&event, now);
            let Transition { run, effects: own } =
                transition.inspect_err(|refusal| tracing::trace!(run = %run.id(), ?event, ?refusal)).ok()?;
            effects = own;
            Some(run)
        };
        if !self.storage.update(run, transition).await? {
            return Ok(false);
        }
        self.watchers.notify(run.id());
        for effect in effects {
            match effect {
                Effect::SendMessage { delay } => self.send_message(run, delay).await,
                Effect::CountEnd => self.count_end(run),
                Effect::StopWorker { token } => self.local_leases.cancel(token),
            }
        }
        Ok(true)
    }

    /// Like [`Self::apply`], for a run that has not been read. Gives it as it is afterwards, if it exists.
    pub(crate) async fn apply_to(&self, name: &RunRef, event: Event) -> Result<Option<Saved<Run>>> {
        let Some(mut run) = self.read(name).await? else { return Ok(None) };
        self.apply(&mut run, event).await?;
        Ok(Some(run))
    }

    /// Applies an event in memory only, and without its effects. The next write to the run stores it too.
    /// This spares a write where whoever reads the stored run would come to the same event by themselves.
    pub(crate) fn apply_unstored(&self, run: &mut Saved<Run>, event: Event) {
        if let Ok(transition) = run.apply(&event, self.storage.now()) {
            // The sweep goes by the due time that is stored.
            run.value = Run { due: run.due, ..transition.run };
        }
    }

    /// Has a waiting run look again at what it waits for. One that is running looks before it next waits.
    pub(crate) async fn wake(&self, name: &RunRef) -> Result<()> {
        self.apply_to(name, Event::Woken).await.map(drop)
    }

    /// Cancels the run, if there is one and it has not ended. Its descendants follow when it is finalized.
    pub async fn cancel_if_unfinished(&self, name: &RunRef) -> Result<()> {
        self.apply_to(name, Event::Cancelled).await.map(drop)
    }

    /// Sends the message that the run waits for, if any. Whoever has advanced a run calls this when they let
    /// go of it.
    pub(crate) async fn hand_over(&self, run: &Run) {
        if let Some(delay) = run.message_delay(self.storage.now()) {
            self.send_message(run, delay).await;
        }
    }

    async fn send_message(&self, run: &Run, delay: Duration) {
        // What is left to do for a run that has ended is brief, and does not wait in a lane.
        let lane = (!run.has_ended()).then(|| run.lane());
        let is_wake_up = run.started_at.is_some() || !delay.is_zero();
        self.outbox.send_in_lane(Subject::Run(run.reference()), lane, is_wake_up, delay).await
    }

    /// Whether a worker may still be doing the run's work.
    pub(crate) fn is_at_work(&self, run: &Run) -> bool {
        run.is_leased(self.storage.now()) || self.local_leases.token_of(run).is_some()
    }

    /// Adds the run's wait to the metrics, if it is part of a backlog.
    pub(crate) fn note_wait(&self, run: &Run) {
        if run.is_backlog() {
            self.metrics.note_wait(self.storage.now().since(run.envelope.received_at));
        }
    }

    fn count_end(&self, run: &Run) {
        if let Some(end) = run.end() {
            self.metrics.count(&run.project, Counted::Run(end.status(), end.outcome));
        }
    }
}
