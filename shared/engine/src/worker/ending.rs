//! Recording how an attempt has ended: the run sleeps, is tried again, or is finished.

use std::time::Duration;

use oncue_model::definitions::action::ActionType;
use oncue_model::definitions::retry::RetryFrom;
use oncue_model::definitions::workflow::resume::refusal_to_retry;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Time};
use serde_json::json;

use super::{Attempt, Step};
use crate::Result;
use crate::run::{Change, End, EventType, Level, Stored};
use crate::storage::best_effort;

impl Attempt {
    pub(super) async fn conclude(&self, step: Step) -> Result<()> {
        match step {
            Step::Skip(reason, why) => self.reporter.report(Change::Skip { reason, why }).await,
            Step::Sleep { checkpoint, until, release_key } => {
                let checkpoint = self.store(&checkpoint).await?;
                self.replace_checkpoint(Change::Sleep { checkpoint, until, release_key }).await
            }
            Step::Done(verdict) => self.retry_or_finish(verdict, self.current_checkpoint().await, None).await,
            Step::Stopped { verdict, checkpoint, objection } => {
                self.retry_or_finish(verdict, Some(self.store(&checkpoint).await?), objection).await
            }
        }
    }

    async fn retry_or_finish(
        &self,
        verdict: Verdict,
        checkpoint: Option<Stored>,
        objection: Option<String>,
    ) -> Result<()> {
        if verdict.outcome != Outcome::Success
            && let Some(retry) = &self.input().await?.retry
            && let Some(pause) = retry.pause(self.run.retries() + 1, &verdict, self.engine.chance())
        {
            match (retry.from, objection) {
                (RetryFrom::Start, _) => return self.retry(&verdict, None, pause).await,
                (RetryFrom::Failure, None) => return self.retry(&verdict, checkpoint, pause).await,
                (RetryFrom::Failure, Some(objection)) => {
                    self.log(Level::Warn, &refusal_to_retry("the run", &objection))
                }
            }
        }
        self.finish(verdict, checkpoint).await
    }

    async fn retry(&self, verdict: &Verdict, checkpoint: Option<Stored>, pause: Duration) -> Result<()> {
        self.log_event(EventType::Retrying, &retrying(verdict, self.engine.now() + pause));
        if checkpoint.is_some() && checkpoint == self.current_checkpoint().await {
            // The old checkpoint stays, and with it all that it refers to.
            self.discarded.lock().clear();
        }
        self.replace_checkpoint(Change::Retry { checkpoint, pause }).await?;
        // The next try makes sure of this before it begins.
        best_effort(self.engine.dependents.wind_down_tries(&self.run, self.run.retries() + 1)).await;
        Ok(())
    }

    async fn finish(&self, verdict: Verdict, checkpoint: Option<Stored>) -> Result<()> {
        // The output is masked as it is stored, so that it stays so when a secret is replaced.
        let shown = self.redactor().json(&verdict.output);
        let mut end = End::new(verdict.outcome, self.store(&shown).await?, self.engine.now());
        end.interrupted = verdict.interrupted;
        if self.run.origin.awaited && *shown != verdict.output {
            end.unmasked = Some(self.store(&verdict.output).await?);
        }
        // A hook may have been added since the run was accepted.
        let watched = self.engine.projects.is_watched(&self.run.project).await?;

        let run = self.run.id();
        let project = &self.run.project;
        let trigger = &self.run.envelope.trigger;
        match verdict.outcome {
            Outcome::Success => tracing::info!(%run, %project, %trigger, "a run completed"),
            outcome => tracing::warn!(%run, %project, %trigger, %outcome, "a run failed"),
        }
        // A failed workflow can be resumed from where it stood, and an agent's checkpoint leads to its
        // conversation.
        let is_needed = verdict.outcome != Outcome::Success || self.run.kind == ActionType::Recipe;
        let checkpoint = checkpoint.filter(|_| is_needed);
        self.reporter.report(Change::Finish { end, checkpoint, watched }).await
    }
}

/// The payload of a `RETRYING` event.
pub fn retrying(verdict: &Verdict, at: Time) -> Json {
    Json::of(&json!({"outcome": verdict.outcome, "error": verdict.message(), "retryAt": at.to_string()}))
}
