//! What an agent is, once its recipe, profile and action have been put together, and how its conversation
//! opens.

use std::time::Duration;

use oncue_engine::run::Input;
use oncue_model::definitions::action::{Agent, ContextLevel, RecipeCall, Work};
use oncue_model::definitions::recipe::{Profile, Recipe};
use oncue_model::parse::schema::Schema;
use oncue_model::values::anonymous::anonymous;
use oncue_model::values::conversation::Message;
use oncue_model::values::target::AgentEngine;
use oncue_model::{Json, json};

use super::conversation::Conversation;
use crate::failure::{Failure, WorkResult};
use crate::llm::{self, Files, output};
use crate::scope::Scope;

/// The most of a parent's conversation that an agent inherits.
const CONTEXT_BYTES: usize = 200_000;
const DEFAULT_MAX_STEPS: u32 = 20;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(900);

pub struct Setup<'a> {
    pub name: String,
    pub recipe: Option<&'a Recipe>,
    pub model: String,
    pub max_steps: u32,
    pub timeout: Duration,
    instructions: Option<String>,
    call: &'a RecipeCall,
    input: &'a Input,
}

impl<'a> Setup<'a> {
    pub async fn of(scope: &Scope<'a>) -> WorkResult<Self> {
        let project = &scope.attempt.project;
        let input = scope.attempt.input().await?;
        let Work::Recipe(call) = &input.action.work else {
            return Err(Failure::technical("the run's action is no agent"));
        };
        let param = |name: &str| {
            json::at(input.action.params.raw(), &[name])
                .filter(|value| value.get() != "null")
                .map(json::plain_text)
        };
        let (recipe, profile) = match &call.agent {
            Agent::Engine(_) => (None, Profile { instructions: param("instructions"), ..Profile::default() }),
            Agent::Recipe(name) => {
                let (recipe, profile) =
                    project.recipe(name, call.connection_profile.as_deref()).map_err(Failure::technical)?;
                (Some(recipe), profile)
            }
        };
        let name = match &call.agent {
            Agent::Engine(engine) => engine.to_string(),
            Agent::Recipe(name) => name.to_string(),
        };
        let is_single = matches!(call.agent, Agent::Engine(AgentEngine::Single))
            || recipe.is_some_and(|recipe| recipe.engine == AgentEngine::Single);
        Ok(Self {
            name,
            recipe,
            model: param("model").or(profile.model).unwrap_or_else(|| "default".into()),
            max_steps: if is_single { 1 } else { profile.max_steps.unwrap_or(DEFAULT_MAX_STEPS) },
            timeout: profile.timeout.unwrap_or(DEFAULT_TIMEOUT),
            instructions: profile.instructions,
            call,
            input,
        })
    }

    pub fn schema(&self) -> Option<&'a Schema> {
        self.recipe?.output_schema.as_ref()
    }

    /// The instructions, with the goal, the parent's conversation and the form of the output.
    pub async fn system_message(&self, scope: &Scope<'_>) -> WorkResult<Option<Message>> {
        let goal = self.call.goal.as_ref().map(|goal| format!("Your goal: {goal}"));
        let parts = [
            self.instructions.clone(),
            goal,
            self.inherited_context(scope).await?,
            self.schema().map(output::instructions),
        ];
        let text = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        Ok((!text.trim().is_empty()).then_some(Message::System(text)))
    }

    /// The parent's conversation: with `full` all of it, and with `summary` its first request and last reply.
    async fn inherited_context(&self, scope: &Scope<'_>) -> WorkResult<Option<String>> {
        let attempt = scope.attempt;
        let level = self.call.inherit_context_level.unwrap_or(ContextLevel::None);
        let Some(parent) = attempt.run.origin.parent else { return Ok(None) };
        if level == ContextLevel::None {
            return Ok(None);
        }
        let parent = attempt.engine.runs.get(&attempt.run.reference().with_id(parent)).await?;
        let mut messages = Conversation::of(attempt, &parent).await?.messages;
        if level == ContextLevel::Summary {
            let first = messages.iter().find(|message| matches!(message, Message::User { .. }));
            let last = messages.iter().rfind(|message| matches!(message, Message::Assistant { .. }));
            messages = first.into_iter().chain(last).cloned().collect();
        }
        let redactor = attempt.redactor();
        let transcript: String =
            messages.iter().map(|message| redactor.message(message).transcript()).collect();
        let start = transcript.ceil_char_boundary(transcript.len().saturating_sub(CONTEXT_BYTES));
        let newest = &transcript[start..];
        if newest.is_empty() {
            return Ok(None);
        }
        Ok(Some(format!("The agent that started you had this conversation:\n{newest}")))
    }

    /// The action's `initialMessage`, a block of JSON with what started the run, and the run's attachments.
    pub fn first_message(&self, scope: &Scope) -> Message {
        let run = &scope.attempt.run;
        let params = &self.input.action.params;
        let mut members = vec![
            ("source", Json::of(&run.envelope.source)),
            ("trigger", Json::of(&run.envelope.trigger)),
            ("payload", anonymous(&self.input.payload)),
        ];
        if params.text() != "{}" {
            members.push(("params", anonymous(params)));
        }
        // Masking it as JSON, and not as text, keeps it valid.
        let block = scope.attempt.redactor().json(&Json::object(members));
        let mut texts = Vec::new();
        if let Some(text) = &self.call.initial_message
            && !text.trim().is_empty()
        {
            texts.push(text.clone());
        }
        texts.push(format!("```json\n{}\n```", *block));
        Message::User { texts, files: run.attachments().into_iter().map(|file| file.id).collect() }
    }

    /// The run's attachments, in the form that the model takes.
    pub async fn files(&self, scope: &Scope<'_>) -> WorkResult<Files> {
        let attempt = scope.attempt;
        let mut files = Files::new();
        for file in attempt.run.attachments() {
            let bytes = attempt.engine.run_data.artifact_bytes(&attempt.run, &file).await?;
            let label = file.filename.as_deref().unwrap_or(&file.id);
            let part = llm::file_part(scope, &self.model, label, &file.media_type, &bytes)?;
            files.insert(file.id.clone(), part);
        }
        Ok(files)
    }
}
