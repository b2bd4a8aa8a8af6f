//! Drives an agent. What to do next follows from the end of its conversation: answer a call that has
//! no result, judge an answer, or ask the model.
//!
//! Each message is recorded before anything is done about it, as one more linked page, so a crash
//! repeats no recorded call and a step's cost does not grow with the conversation.

mod calls;
pub mod light;
mod model;
mod output;
mod request;
mod setup;

use std::time::Duration;

use genai::chat::ContentPart;
pub use model::Models;
use oncue_engine::Result;
use oncue_engine::attempt::{Attempt, retrying};
use oncue_engine::log::EventType;
use oncue_engine::stored::Stored;
use oncue_engine::worker::Step;
use oncue_model::definitions::recipe::AgentTool;
use oncue_model::values::anonymous::anonymous;
use oncue_model::values::conversation::{Message, ToolCall};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::model::{Ask, Offer, Trouble, agent_error};
use self::setup::Setup;
use crate::Runner;
use crate::failure::{Done, Failure};
use crate::scope::{Reach, Scope};

const CALL_TIMEOUT: Duration = Duration::from_secs(600);
const RESULT_BYTES: usize = 100_000;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Progress {
    /// The newest page of messages.
    conversation: Option<Stored>,
    /// Where this run's own messages begin, after the instructions and the thread's.
    own_from: usize,
    steps: u32,
    corrected: bool,
    /// Counts against the timeout. Waiting for a person or a child does not.
    spent: Duration,
    /// The failed tries of the next call to the model, and when it may be tried again.
    tries: u32,
    not_before: Time,
    /// The try of the run that this belongs to. Format 1 does not tell.
    retries: Option<u32>,
}

impl Progress {
    /// For a retry or a resume, which goes on at the last step with the limits renewed.
    fn renewed(self) -> Self {
        Self { conversation: self.conversation, own_from: self.own_from, ..Self::default() }
    }
}

/// The checkpoint to go on from, and its conversation.
async fn recall(attempt: &Attempt) -> Result<(Progress, Vec<Message>)> {
    let run = &attempt.run;
    let resumed =
        if run.progress.is_none() { crate::workflow::resume::resumable(attempt).await? } else { None };
    let source = resumed.as_ref().unwrap_or(run);
    let name = source.reference();
    let mut progress: Progress = match &source.progress {
        Some(stored) => attempt.persist(|| attempt.engine.fetch_as(&name, stored)).await?,
        None => Progress::default(),
    };
    let mut messages = attempt.persist(|| attempt.engine.conversation(source)).await?;
    if resumed.is_some() || progress.retries.is_some_and(|retries| retries < run.tally.retries) {
        progress = progress.renewed();
    }
    if resumed.is_some() && !messages.is_empty() {
        if let Some(Message::User { files, .. }) = messages.get_mut(progress.own_from) {
            *files = run.attachments().into_iter().map(|file| file.id).collect();
        }
        progress.conversation = Some(attempt.append(None, &messages).await?);
    }
    progress.retries = Some(run.tally.retries);
    Ok((progress, messages))
}

struct Driver<'a> {
    scope: Scope<'a>,
    setup: Setup<'a>,
    progress: Progress,
    messages: Vec<Message>,
    files: Vec<(String, ContentPart)>,
    tools: Vec<&'a AgentTool>,
    offers: Vec<Offer>,
}

pub async fn execute(runner: &Runner, attempt: &Attempt) -> Result<Step> {
    let scope =
        Scope::new(runner, attempt, Reach::Process, attempt.run.origin.lineage.clone(), String::new())
            .able_to_wait();
    match drive(scope).await {
        Ok(step) => Ok(step),
        Err(failure) => failure.verdict().map(Step::Done),
    }
}

async fn drive(scope: Scope<'_>) -> Done<Step> {
    let (progress, messages) = recall(scope.attempt).await.map_err(Failure::Ours)?;
    let setup = Setup::of(&scope).await?;
    let (files, tools) = (setup.files(&scope).await?, calls::offered(&scope, &setup));
    let offers = tools.iter().copied().map(calls::offer).collect();
    let mut driver = Driver { scope, setup, progress, messages, files, tools, offers };
    loop {
        if let Some(step) = driver.advance().await? {
            return Ok(step);
        }
    }
}

impl Driver<'_> {
    fn now(&self) -> Time {
        self.scope.attempt.engine.now()
    }

    fn sleep(&self, until: Time) -> Done<Option<Step>> {
        Ok(Some(Step::Sleep { progress: Json::of(&self.progress), until, release_key: false }))
    }

    async fn record(&mut self, messages: Vec<Message>) -> Done<Option<Step>> {
        let attempt = self.scope.attempt;
        // Only the model's own words are acted on. The rest is stored as the model sees it, and so stays masked when a secret is replaced.
        let redactor = attempt.redactor();
        let as_stored = |message| {
            if matches!(message, Message::Assistant { .. }) {
                message
            } else {
                redactor.message(&message).into_inner()
            }
        };
        let messages: Vec<_> = messages.into_iter().map(as_stored).collect();
        self.progress.conversation =
            Some(attempt.append(self.progress.conversation.clone(), &messages).await?);
        self.messages.extend(messages);
        attempt.checkpoint(&Json::of(&self.progress)).await?;
        Ok(None)
    }

    /// The first call of the model's last message that has no result yet.
    fn open_call(&self) -> Option<ToolCall> {
        let answered =
            self.messages.iter().rev().take_while(|message| matches!(message, Message::Tool { .. })).count();
        match self.messages.iter().rev().nth(answered)? {
            Message::Assistant { calls, .. } => calls.get(answered).cloned(),
            _ => None,
        }
    }

    async fn advance(&mut self) -> Done<Option<Step>> {
        let is_winding_down = self.scope.attempt.is_winding_down().await;
        match (self.messages.last(), self.open_call()) {
            (None, _) => self.open().await,
            (Some(Message::Assistant { text, .. }), None) => self.judge(&text.clone()).await,
            _ if is_winding_down => self.sleep(self.now()),
            _ if self.progress.spent >= self.setup.timeout => {
                Err(Failure::Of(Verdict::error(Outcome::Timeout, "timeout")))
            }
            // The result of a call in the last step could never be used.
            _ if self.progress.steps >= self.setup.max_steps + u32::from(self.progress.corrected) => {
                Err(agent_error(format!(
                    "the agent has not finished within its maxSteps, {}",
                    self.setup.max_steps
                )))
            }
            (_, Some(call)) => self.answer(call).await,
            (_, None) => self.ask().await,
        }
    }

    async fn open(&mut self) -> Done<Option<Step>> {
        let (attempt, now) = (self.scope.attempt, self.now());
        let Some(earlier) = attempt.persist(|| attempt.take_thread()).await? else {
            return self.sleep(
                now + (now.since(attempt.run.envelope.received_at) / 4)
                    .clamp(Duration::from_millis(250), Duration::from_secs(300)),
            );
        };
        let mut messages: Vec<_> = self.setup.system(&self.scope).await?.into_iter().chain(earlier).collect();
        self.progress.own_from = messages.len();
        messages.push(self.setup.first_message(&self.scope));
        self.record(messages).await
    }

    async fn ask(&mut self) -> Done<Option<Step>> {
        let (began, timeout) = (self.now(), (self.setup.timeout - self.progress.spent).min(CALL_TIMEOUT));
        if began < self.progress.not_before || !self.scope.attempt.shift.has_time_for(timeout, began) {
            return self.sleep(self.progress.not_before.max(began));
        }
        let ask = Ask {
            model: &self.setup.model,
            messages: &self.messages,
            files: &self.files,
            tools: &self.offers,
            schema: self.setup.schema(),
            timeout,
        };
        let said = model::call(&self.scope, &ask).await;
        self.progress.spent += self.now().since(began);
        match said {
            Ok(said) => {
                (self.progress.steps, self.progress.tries) = (self.progress.steps + 1, 0);
                self.record(vec![Message::Assistant { text: said.text, calls: said.calls }]).await
            }
            Err(Trouble::Lasting(failure)) => Err(failure),
            Err(Trouble::Passing(_)) if self.progress.spent >= self.setup.timeout => Ok(None),
            Err(Trouble::Passing(trouble)) => {
                self.progress.tries += 1;
                let pause = model::pause(&self.scope, self.progress.tries, &trouble);
                (self.progress.spent, self.progress.not_before) =
                    (self.progress.spent + pause, self.now() + pause);
                if self.progress.spent >= self.setup.timeout {
                    let why = format!(
                        "{}; waiting {pause:.0?} would pass the agent's timeoutSeconds",
                        trouble.message()
                    );
                    return Err(Failure::Of(Verdict { output: Verdict::technical(why).output, ..trouble }));
                } else if self.progress.tries >= model::TRIES {
                    return Err(Failure::Of(trouble));
                }
                self.scope.attempt.note(EventType::Retrying, &retrying(&trouble, self.progress.not_before));
                self.sleep(self.progress.not_before)
            }
        }
    }

    async fn answer(&mut self, call: ToolCall) -> Done<Option<Step>> {
        let (attempt, began, tool) = (
            self.scope.attempt,
            self.now(),
            self.tools.iter().copied().find(|tool| tool.name() == call.name),
        );
        if !attempt.shift.has_time_for(calls::needs(tool), began) {
            return self.sleep(began);
        }
        let scope = Scope::new(
            self.scope.runner,
            attempt,
            Reach::Process,
            self.scope.lineage.clone(),
            self.messages.len().to_string(),
        );
        let (scope, left) = (scope.able_to_wait(), self.setup.timeout - self.progress.spent);
        let answered = scope.account.timeout(left, calls::answer(&scope, &self.setup, tool, &call)).await;
        let verdict =
            match answered.ok_or_else(|| Failure::Of(Verdict::error(Outcome::Timeout, "timeout")))? {
                Ok(output) => Verdict::success(output),
                Err(Failure::Pending) => return self.sleep(Time::NEVER),
                // Told of it, the model might well ask for the same again.
                Err(Failure::Of(verdict)) if verdict.interrupted => return Err(Failure::Of(verdict)),
                Err(failure) => failure.verdict().map_err(Failure::Ours)?,
            };
        self.progress.spent += self.now().since(began);
        attempt
            .note(EventType::ToolCalled, &Json::of(&json!({"tool": call.name, "outcome": verdict.outcome, "error": (verdict.outcome != Outcome::Success).then(|| verdict.message())})));
        let result = if verdict.outcome == Outcome::Success {
            verdict.output
        } else {
            Json::object([("failed", verdict.output)])
        };
        let mut content = attempt.redactor().json(&anonymous(&result)).to_string();
        if content.len() > RESULT_BYTES {
            content = format!(
                "{}… (cut off; it has {} bytes)",
                &content[..content.floor_char_boundary(RESULT_BYTES)],
                content.len()
            );
        }
        self.record(vec![Message::Tool { id: call.id, name: call.name, content }]).await
    }

    async fn judge(&mut self, text: &str) -> Done<Option<Step>> {
        let attempt = self.scope.attempt;
        match output::read(text, self.setup.schema()) {
            Ok(output) => {
                attempt
                    .persist(|| attempt.add_to_thread(self.messages[self.progress.own_from..].to_vec()))
                    .await?;
                Ok(Some(Step::Done(Verdict::success(output))))
            }
            Err(fault) if std::mem::replace(&mut self.progress.corrected, true) => {
                Err(agent_error(format!("the output stayed invalid after a correction: {fault}")))
            }
            Err(fault) => self.record(vec![output::correction(&fault)]).await,
        }
    }
}
