//! Recording how an attempt has ended: the run sleeps, is tried again, or is finished.

use std::time::Duration;

use futures_util::future::OptionFuture;
use oncue_model::definitions::action::ActionType;
use oncue_model::definitions::retry::RetryFrom;
use oncue_model::definitions::workflow::resume::refusal_to_retry;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Time};

use super::Attempt;
use crate::Result;
use crate::log::{EventType, Level};
use crate::run::End;
use crate::stored::Stored;
use crate::worker::Step;

impl Attempt {
    pub(crate) async fn conclude(&self, step: Step) -> Result<()> {
        let (verdict, progress, objection) = match step {
            Step::Skip(reason, why) => return self.write(|run, now| run.skip(reason, &why, now)).await,
            Step::Sleep { progress, until, release_key } => {
                let progress = self.keep(&progress).await?;
                return self
                    .write_progress(Some(progress), |run, now| run.sleep(until, release_key, now))
                    .await;
            }
            Step::Done(verdict) => (verdict, self.writer.lock().await.record.progress.clone(), None),
            Step::Stopped { verdict, progress, objection } => {
                (verdict, Some(self.keep(&progress).await?), objection)
            }
        };
        match (self.retry_after(&verdict).await?, objection) {
            (Some((pause, RetryFrom::Start)), _) => self.retry(&verdict, None, pause).await,
            (Some((pause, RetryFrom::Failure)), None) => self.retry(&verdict, progress, pause).await,
            (Some(_), Some(objection)) => {
                self.log(Level::Warn, &refusal_to_retry("the run", &objection));
                self.finish(verdict, progress).await
            }
            (None, _) => self.finish(verdict, progress).await,
        }
    }

    /// The pause before the next try and where that begins, if the trigger asks for one.
    async fn retry_after(&self, verdict: &Verdict) -> Result<Option<(Duration, RetryFrom)>> {
        if verdict.outcome == Outcome::Success {
            return Ok(None);
        }
        let Some(retry) = &self.input().await?.retry else { return Ok(None) };
        let pause = retry.pause(self.run.tally.retries + 1, verdict, self.engine.chance());
        Ok(pause.map(|pause| (pause, retry.from)))
    }

    async fn retry(&self, verdict: &Verdict, progress: Option<Stored>, pause: Duration) -> Result<()> {
        self.note(EventType::Retrying, &retrying(verdict, self.engine.now() + pause));
        if progress.is_some() && progress == self.writer.lock().await.record.progress {
            // The old checkpoint stays, and with it all that it refers to.
            self.superseded.lock().clear();
        }
        self.write_progress(progress, |run, now| run.retry(now + pause, now)).await?;
        if self.run.kind != ActionType::Script {
            // The next try makes sure of this before it begins.
            self.engine.wind_down_dependents(&self.run, self.run.tally.retries + 1).await.ok();
        }
        Ok(())
    }

    async fn finish(&self, verdict: Verdict, progress: Option<Stored>) -> Result<()> {
        // The output is masked as it is stored, so that it stays so when a secret is replaced.
        let shown = self.redactor().json(&verdict.output);
        let output = self.keep(&shown).await?;
        let differs = self.run.origin.awaited && *shown != verdict.output;
        let unmasked = OptionFuture::from(differs.then(|| self.keep(&verdict.output))).await.transpose()?;
        // A hook may have been added since the run was accepted.
        let watched = self.persist(|| self.engine.is_watched(&self.run.project)).await?;

        let run = self.run.id();
        let project = &self.run.project;
        let trigger = &self.run.envelope.trigger;
        match verdict.outcome {
            Outcome::Success => tracing::info!(%run, %project, %trigger, "a run completed"),
            outcome => tracing::warn!(%run, %project, %trigger, %outcome, "a run failed"),
        }
        // A failed workflow can be resumed from where it stood, and an agent's checkpoint leads to its conversation.
        let progress =
            progress.filter(|_| verdict.outcome != Outcome::Success || self.run.kind == ActionType::Recipe);
        self.write(|run, now| {
            run.progress = progress.clone();
            run.watched |= watched;
            run.finish(End {
                unmasked: unmasked.clone(),
                interrupted: verdict.interrupted,
                ..End::new(verdict.outcome, output.clone(), now)
            });
        })
        .await
    }
}

/// The payload of a `RETRYING` event.
pub fn retrying(verdict: &Verdict, at: Time) -> Json {
    Json::of(
        &serde_json::json!({"outcome": verdict.outcome, "error": verdict.message(), "retryAt": at.to_string()}),
    )
}
