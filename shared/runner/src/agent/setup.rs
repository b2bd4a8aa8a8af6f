//! What an agent is, once its recipe, profile and action have been put together, and how its conversation opens.

use std::time::Duration;

use genai::chat::ContentPart;
use oncue_engine::attempt::Input;
use oncue_model::definitions::action::{Agent, ContextLevel, RecipeCall, Work};
use oncue_model::definitions::recipe::{Profile, Recipe};
use oncue_model::parse::schema::Schema;
use oncue_model::values::anonymous::anonymous;
use oncue_model::values::conversation::Message;
use oncue_model::values::target::AgentEngine;
use oncue_model::{Json, json};

use super::{output, request};
use crate::failure::{Done, Failure};
use crate::scope::Scope;

const CONTEXT_BYTES: usize = 200_000;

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
    pub async fn of(scope: &Scope<'a>) -> Done<Self> {
        let (project, input) = (&scope.attempt.project, scope.attempt.input().await?);
        let Work::Recipe(call) = &input.action.work else {
            return Err(Failure::technical("the run's action is no agent"));
        };
        let param = |name: &str| {
            json::at(input.action.params.raw(), &[name])
                .filter(|value| value.get() != "null")
                .map(json::plain_text)
        };
        let (name, recipe, engine, tuning) = match &call.agent {
            Agent::Engine(engine) => (
                engine.to_string(),
                None,
                *engine,
                Profile { instructions: param("instructions"), ..Profile::default() },
            ),
            Agent::Recipe(name) => {
                let (recipe, profile) =
                    project.recipe(name, call.connection_profile.as_deref()).map_err(Failure::technical)?;
                (name.to_string(), Some(recipe), recipe.engine, profile)
            }
        };
        Ok(Self {
            name,
            recipe,
            model: param("model").or(tuning.model).unwrap_or_else(|| "default".into()),
            max_steps: if engine == AgentEngine::Single { 1 } else { tuning.max_steps.unwrap_or(20) },
            timeout: tuning.timeout.unwrap_or(Duration::from_secs(900)),
            instructions: tuning.instructions,
            call,
            input,
        })
    }

    pub fn schema(&self) -> Option<&'a Schema> {
        self.recipe?.output_schema.as_ref()
    }

    /// The instructions, with the goal, the parent's conversation and the form of the output.
    pub async fn system(&self, scope: &Scope<'_>) -> Done<Option<Message>> {
        let goal = self.call.goal.as_ref().map(|goal| format!("Your goal: {goal}"));
        let parts = [
            self.instructions.clone(),
            goal,
            self.inherited(scope).await?,
            self.schema().map(output::instructions),
        ];
        let text = parts.into_iter().flatten().collect::<Vec<_>>().join("\n\n");
        Ok((!text.trim().is_empty()).then_some(Message::System(text)))
    }

    /// `full` is all of it, and `summary` how it began and what the parent last said.
    async fn inherited(&self, scope: &Scope<'_>) -> Done<Option<String>> {
        let (engine, run, level) = (
            &scope.attempt.engine,
            &scope.attempt.run,
            self.call.inherit_context_level.unwrap_or(ContextLevel::None),
        );
        let Some(parent) = run.origin.parent.filter(|_| level != ContextLevel::None) else { return Ok(None) };
        let mut messages = engine.conversation(&*engine.run(&run.reference().with_id(parent)).await?).await?;
        if level == ContextLevel::Summary {
            let first = messages.iter().find(|message| matches!(message, Message::User { .. }));
            let last = messages.iter().rfind(|message| matches!(message, Message::Assistant { .. }));
            messages = first.into_iter().chain(last).cloned().collect();
        }
        let redactor = scope.attempt.redactor();
        let transcript: String =
            messages.iter().map(|message| redactor.message(message).transcript()).collect();
        let newest =
            &transcript[transcript.ceil_char_boundary(transcript.len().saturating_sub(CONTEXT_BYTES))..];
        Ok((!newest.is_empty())
            .then(|| format!("The agent that started you had this conversation:\n{newest}")))
    }

    pub fn first_message(&self, scope: &Scope) -> Message {
        let (run, params) = (&scope.attempt.run, &self.input.action.params);
        let block = [
            ("source", Json::of(&run.envelope.source)),
            ("trigger", Json::of(&run.envelope.trigger)),
            ("payload", anonymous(&self.input.payload)),
        ];
        let block = Json::object(
            block.into_iter().chain((params.text() != "{}").then(|| ("params", anonymous(params)))),
        );
        // Masked as JSON, it stays JSON.
        let block = scope.attempt.redactor().json(&block);
        let texts = self.call.initial_message.iter().filter(|text| !text.trim().is_empty()).cloned();
        Message::User {
            texts: texts.chain([format!("```json\n{}\n```", *block)]).collect(),
            files: run.attachments().into_iter().map(|file| file.id).collect(),
        }
    }

    pub async fn files(&self, scope: &Scope<'_>) -> Done<Vec<(String, ContentPart)>> {
        let (attempt, mut parts) = (scope.attempt, Vec::new());
        for file in attempt.run.attachments() {
            let bytes = attempt.persist(|| attempt.engine.artifact_bytes(&attempt.run, &file)).await?;
            parts.push((
                file.id.clone(),
                request::file_part(
                    scope,
                    &self.model,
                    file.filename.as_deref().unwrap_or(&file.id),
                    &file.media_type,
                    &bytes,
                )?,
            ));
        }
        Ok(parts)
    }
}
