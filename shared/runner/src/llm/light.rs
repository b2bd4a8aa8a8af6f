//! `oncue.lightllm.call`: one question from a script.

use std::time::Duration;

use oncue_model::limits;
use oncue_model::parse::schema::Schema;
use oncue_model::values::conversation::Message;
use serde::Deserialize;
use serde_json::Value;

use super::{Files, MAX_TRIES, ModelError, Reply, Request, agent_error, output, retry_delay};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// A script holds its worker while it waits, so it fails rather than wait longer than this for a retry.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(8);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Params {
    prompt: String,
    model: Option<String>,
    schema: Option<Value>,
}

pub async fn call(scope: &Scope<'_>, Params { prompt, model, schema }: Params) -> WorkResult {
    let schema = schema.as_ref().map(Schema::compile).transpose().map_err(Failure::business)?;
    let mut messages = Vec::new();
    if let Some(schema) = &schema {
        messages.push(Message::System(output::instructions(schema)));
    }
    messages.push(Message::user(prompt));
    let files = Files::new();
    let mut corrected = false;
    loop {
        let request = Request {
            model: model.as_deref().unwrap_or("default"),
            messages: &messages,
            files: &files,
            tools: &[],
            schema: schema.as_ref(),
            timeout: Duration::from_secs(limits::SCRIPT_MAX_SECONDS.into()),
        };
        let reply = call_with_retries(scope, &request).await?;
        let fault = match output::read(&reply.text, schema.as_ref()) {
            Ok(output) => return Ok(output),
            Err(fault) => fault,
        };
        if corrected {
            return Err(agent_error(format!("the model's output stayed invalid: {fault}")));
        }
        corrected = true;
        messages.push(Message::Assistant { text: reply.text, calls: Vec::new() });
        messages.push(output::correction(&fault));
    }
}

async fn call_with_retries(scope: &Scope<'_>, request: &Request<'_>) -> WorkResult<Reply> {
    let mut tries = 0;
    loop {
        tries += 1;
        let error = match super::call(scope, request).await {
            Ok(reply) => return Ok(reply),
            Err(ModelError::Permanent(failure)) => return Err(failure),
            Err(ModelError::Transient(error)) => error,
        };
        let delay = retry_delay(scope, tries, &error);
        if delay > MAX_RETRY_DELAY || tries >= MAX_TRIES {
            return Err(Failure::Work(error));
        }
        tokio::time::sleep(delay).await;
    }
}
