//! The steps of an agent, for as long as one attempt lasts.

use std::time::Duration;

use oncue_engine::run::EventType;
use oncue_engine::worker::{Step, retrying};
use oncue_model::definitions::recipe::AgentTool;
use oncue_model::values::anonymous::anonymous;
use oncue_model::values::conversation::{Message, ToolCall};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Time};
use serde_json::json;

use super::conversation::{Checkpoint, Conversation};
use super::setup::Setup;
use super::{calls, thread};
use crate::failure::{Failure, WorkResult};
use crate::llm::{self, Files, ModelError, Reply, ToolSpec, agent_error, output};
use crate::scope::{Scope, ScopeKind};

const MODEL_CALL_TIMEOUT: Duration = Duration::from_secs(600);
/// The most of a tool's result that the model is shown.
const RESULT_BYTES: usize = 100_000;

/// Its methods return `Some(step)` to end the attempt, and `None` to go on.
pub struct Driver<'a> {
    scope: Scope<'a>,
    setup: Setup<'a>,
    checkpoint: Checkpoint,
    messages: Vec<Message>,
    files: Files,
    tools: Vec<&'a AgentTool>,
    tool_specs: Vec<ToolSpec>,
}

impl<'a> Driver<'a> {
    pub async fn load(scope: Scope<'a>) -> WorkResult<Self> {
        let Conversation { checkpoint, messages } =
            Conversation::restore(scope.attempt).await.map_err(Failure::Engine)?;
        let setup = Setup::of(&scope).await?;
        let files = setup.files(&scope).await?;
        let tools = calls::allowed_tools(&scope, &setup);
        let tool_specs = tools.iter().copied().map(calls::spec).collect();
        Ok(Self { scope, setup, checkpoint, messages, files, tools, tool_specs })
    }

    /// Does what the last message calls for.
    pub async fn advance(&mut self) -> WorkResult<Option<Step>> {
        let is_winding_down = self.scope.attempt.is_winding_down().await;
        let Some(last) = self.messages.last() else { return self.begin().await };
        let pending_call = self.pending_call();
        if let Message::Assistant { text, .. } = last
            && pending_call.is_none()
        {
            let answer = text.clone();
            return self.check_answer(&answer).await;
        }
        if is_winding_down {
            return Ok(Some(self.sleep(self.now())));
        }
        if self.is_out_of_time() {
            return Err(timed_out());
        }
        // This also stops a tool call of the last step, whose result could never be used.
        let max_steps = self.setup.max_steps;
        if self.checkpoint.steps >= max_steps + u32::from(self.checkpoint.corrected) {
            return Err(agent_error(format!("the agent has not finished within its maxSteps, {max_steps}")));
        }
        match pending_call {
            Some(call) => self.call_tool(call).await,
            None => self.call_model().await,
        }
    }

    fn now(&self) -> Time {
        self.scope.attempt.engine.now()
    }

    fn is_out_of_time(&self) -> bool {
        self.checkpoint.spent >= self.setup.timeout
    }

    fn time_left(&self) -> Duration {
        self.setup.timeout - self.checkpoint.spent
    }

    fn sleep(&self, until: Time) -> Step {
        Step::Sleep { checkpoint: Json::of(&self.checkpoint), until, release_key: false }
    }

    /// Adds the messages to the conversation, and saves the checkpoint.
    async fn record(&mut self, mut messages: Vec<Message>) -> WorkResult<Option<Step>> {
        let attempt = self.scope.attempt;
        let redactor = attempt.redactor();
        // The model's own messages are acted on, so they must stay exact. The others are stored masked, as
        // the model sees them, so that they do not reveal a secret once it has been replaced.
        for message in &mut messages {
            if !matches!(message, Message::Assistant { .. }) {
                *message = redactor.message(message).into_inner();
            }
        }
        let page = attempt.append(self.checkpoint.conversation.clone(), &messages).await?;
        self.checkpoint.conversation = Some(page);
        self.messages.extend(messages);
        attempt.checkpoint(&Json::of(&self.checkpoint)).await?;
        Ok(None)
    }

    /// The first call of the model's last message that has no result yet.
    fn pending_call(&self) -> Option<ToolCall> {
        let results =
            self.messages.iter().rev().take_while(|message| matches!(message, Message::Tool { .. })).count();
        match self.messages.iter().rev().nth(results)? {
            Message::Assistant { calls, .. } => calls.get(results).cloned(),
            _ => None,
        }
    }

    /// Opens the conversation with the instructions, the thread's earlier runs and this run's own message.
    async fn begin(&mut self) -> WorkResult<Option<Step>> {
        let attempt = self.scope.attempt;
        if !thread::lock(attempt).await? {
            return Ok(Some(self.sleep(attempt.next_lock_try(attempt.run.envelope.received_at))));
        }
        let history = thread::history(attempt).await?;
        let system = self.setup.system_message(&self.scope).await?;
        let mut messages: Vec<_> = system.into_iter().chain(history).collect();
        self.checkpoint.own_from = messages.len();
        messages.push(self.setup.first_message(&self.scope));
        self.record(messages).await
    }

    async fn call_model(&mut self) -> WorkResult<Option<Step>> {
        let began = self.now();
        let timeout = self.time_left().min(MODEL_CALL_TIMEOUT);
        if began < self.checkpoint.not_before || !self.scope.attempt.deadline.has_time_for(timeout, began) {
            return Ok(Some(self.sleep(self.checkpoint.not_before.max(began))));
        }
        let request = llm::Request {
            model: &self.setup.model,
            messages: &self.messages,
            files: &self.files,
            tools: &self.tool_specs,
            schema: self.setup.schema(),
            timeout,
        };
        let result = llm::call(&self.scope, &request).await;
        self.checkpoint.spent += self.now().since(began);
        match result {
            Ok(Reply { text, calls }) => {
                self.checkpoint.steps += 1;
                self.checkpoint.tries = 0;
                self.record(vec![Message::Assistant { text, calls }]).await
            }
            Err(ModelError::Permanent(failure)) => Err(failure),
            // The next step ends the run with a timeout.
            Err(ModelError::Transient(_)) if self.is_out_of_time() => Ok(None),
            Err(ModelError::Transient(error)) => self.retry_later(error).map(Some),
        }
    }

    /// Sleeps until the model may be called again, or fails if no try or time is left.
    fn retry_later(&mut self, error: Verdict) -> WorkResult<Step> {
        self.checkpoint.tries += 1;
        let delay = llm::retry_delay(&self.scope, self.checkpoint.tries, &error);
        self.checkpoint.spent += delay;
        self.checkpoint.not_before = self.now() + delay;
        if self.is_out_of_time() {
            let why =
                format!("{}; waiting {delay:.0?} would pass the agent's timeoutSeconds", error.message());
            return Err(Failure::Work(Verdict { output: Verdict::technical(why).output, ..error }));
        }
        if self.checkpoint.tries >= llm::MAX_TRIES {
            return Err(Failure::Work(error));
        }
        self.scope.attempt.log_event(EventType::Retrying, &retrying(&error, self.checkpoint.not_before));
        Ok(self.sleep(self.checkpoint.not_before))
    }

    async fn call_tool(&mut self, call: ToolCall) -> WorkResult<Option<Step>> {
        let attempt = self.scope.attempt;
        let began = self.now();
        let tool = self.tools.iter().copied().find(|tool| tool.name() == call.name);
        if !attempt.deadline.has_time_for(calls::time_needed(tool), began) {
            return Ok(Some(self.sleep(began)));
        }
        let step = self.messages.len().to_string();
        let lineage = self.scope.lineage.clone();
        let scope = Scope::new(self.scope.runner, attempt, ScopeKind::Process, lineage, step).able_to_wait();
        let result =
            scope.usage.timeout(self.time_left(), calls::run(&scope, &self.setup, tool, &call)).await;
        let verdict = match result.ok_or_else(timed_out)? {
            Ok(output) => Verdict::success(output),
            Err(Failure::Pending) => return Ok(Some(self.sleep(Time::NEVER))),
            // A model that was told of the interruption might ask for the same again, and repeat its effect.
            Err(Failure::Work(verdict)) if verdict.interrupted => return Err(Failure::Work(verdict)),
            Err(failure) => failure.verdict().map_err(Failure::Engine)?,
        };
        self.checkpoint.spent += self.now().since(began);
        let error = (verdict.outcome != Outcome::Success).then(|| verdict.message());
        let event = json!({"tool": call.name, "outcome": verdict.outcome, "error": error});
        attempt.log_event(EventType::ToolCalled, &Json::of(&event));
        let content = self.result_text(verdict);
        self.record(vec![Message::Tool { id: call.id, name: call.name, content }]).await
    }

    /// A tool's result as the model is shown it.
    fn result_text(&self, verdict: Verdict) -> String {
        let result = if verdict.outcome == Outcome::Success {
            verdict.output
        } else {
            Json::object([("failed", verdict.output)])
        };
        let text = self.scope.attempt.redactor().json(&anonymous(&result)).to_string();
        if text.len() <= RESULT_BYTES {
            return text;
        }
        let start = &text[..text.floor_char_boundary(RESULT_BYTES)];
        format!("{start}… (cut off; it has {} bytes)", text.len())
    }

    /// Ends the run with the model's final answer, or has the model correct it once.
    async fn check_answer(&mut self, answer: &str) -> WorkResult<Option<Step>> {
        match output::read(answer, self.setup.schema()) {
            Ok(output) => {
                thread::append(self.scope.attempt, &self.messages[self.checkpoint.own_from..]).await?;
                Ok(Some(Step::Done(Verdict::success(output))))
            }
            Err(fault) if self.checkpoint.corrected => {
                Err(agent_error(format!("the output stayed invalid after a correction: {fault}")))
            }
            Err(fault) => {
                self.checkpoint.corrected = true;
                self.record(vec![output::correction(&fault)]).await
            }
        }
    }
}

fn timed_out() -> Failure {
    Failure::Work(Verdict::error(Outcome::Timeout, "timeout"))
}
