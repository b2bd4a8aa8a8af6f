//! Reading an agent's checkpoint and messages back from the store.

use oncue_engine::Result;
use oncue_engine::run::{Run, Stored};
use oncue_engine::worker::Attempt;
use oncue_model::definitions::action::ActionType;
use oncue_model::values::conversation::{AgentCheckpoint, Message};

use crate::resume::claim_earlier_run;

pub type Checkpoint = AgentCheckpoint<Stored>;

#[derive(Default)]
pub struct Conversation {
    pub checkpoint: Checkpoint,
    /// Oldest first.
    pub messages: Vec<Message>,
}

impl Conversation {
    /// How far `run` has come. It is empty for a run that is no agent.
    pub async fn of(attempt: &Attempt, run: &Run) -> Result<Self> {
        if run.kind != ActionType::Recipe {
            return Ok(Self::default());
        }
        let run_data = &attempt.engine.run_data;
        let checkpoint = run_data.checkpoint::<Checkpoint>(run).await?.unwrap_or_default();
        let messages = run_data.linked_entries(&run.reference(), checkpoint.conversation.clone()).await?;
        Ok(Self { checkpoint, messages })
    }

    /// Where this attempt goes on: in its run's own conversation, or in a copy of the one that it resumes.
    pub async fn restore(attempt: &Attempt) -> Result<Self> {
        let run = &attempt.run;
        let earlier = if run.checkpoint().is_none() { claim_earlier_run(attempt).await? } else { None };
        let Self { mut checkpoint, mut messages } =
            Self::of(attempt, earlier.as_ref().unwrap_or(run)).await?;
        let is_retry = checkpoint.retries.is_some_and(|retries| retries < run.retries());
        if earlier.is_some() || is_retry {
            checkpoint = checkpoint.with_fresh_limits();
        }
        if earlier.is_some() && !messages.is_empty() {
            // This run has its own copies of the attachments, under other ids.
            if let Some(Message::User { files, .. }) = messages.get_mut(checkpoint.own_from) {
                *files = run.attachments().into_iter().map(|file| file.id).collect();
            }
            checkpoint.conversation = Some(attempt.append(None, &messages).await?);
        }
        checkpoint.retries = Some(run.retries());
        Ok(Self { checkpoint, messages })
    }
}
