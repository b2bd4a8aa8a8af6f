//! One call to a language model, for an agent or a script.

mod client;
mod error;
pub mod light;
pub mod output;
mod request;

use genai::chat::{ChatResponse, StopReason};
use oncue_engine::run::EventType;
use oncue_model::Json;
use oncue_model::definitions::models::{Model, ModelProvider};
use oncue_model::values::conversation::{Message, ToolCall, Usage};
use serde_json::{Value, json};

pub use self::error::{MAX_TRIES, ModelError, agent_error, retry_delay};
pub use self::request::{Files, Request, ToolSpec, file_part};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
}

/// Calls the model once, and records the tokens that it used.
///
/// Secrets are masked in what the model is sent. Its reply is not altered.
pub async fn call(scope: &Scope<'_>, request: &Request<'_>) -> Result<Reply, ModelError> {
    let model = configured_model(scope, request.model)?;
    scope.attempt.require_lease().await?;
    let redactor = scope.attempt.redactor();
    let messages: Vec<_> =
        request.messages.iter().map(|message| redactor.message(message).into_inner()).collect();
    let request = &Request { messages: &messages, ..*request };
    if let Some(stand_in) = &scope.runner.stand_in {
        let (text, calls) = stand_in.say(request.messages).map_err(agent_error)?;
        record_usage(scope, request.model, Usage::default());
        return Ok(Reply { text, calls });
    }

    let schema = enforceable_schema(model, request);
    let mut result = client::send(scope, model, request, schema.clone()).await?;
    // Not every model can enforce every schema. The instructions hold the schema too, and the output is
    // checked.
    if schema.is_some() && result.as_ref().is_err_and(error::is_bad_request) {
        result = client::send(scope, model, request, None).await?;
    }
    if let Err(genai::Error::ChatResponseGeneration { response_body, .. }) = &result
        && let Some(reply) = read_malformed_calls(scope, request.model, response_body)
    {
        return Ok(reply);
    }
    let response = result.map_err(|error| error::classify(scope, request.model, model, &error))?;
    read_response(scope, request, &response)
}

fn configured_model<'a>(scope: &Scope<'a>, name: &str) -> WorkResult<&'a Model> {
    let model = scope.attempt.project.config.models.get(name);
    model
        .ok_or_else(|| Failure::technical(format!("there is no model `{name}` under `models` in oncue.yaml")))
}

/// The output's schema, if the provider can be asked to enforce it.
fn enforceable_schema(model: &Model, request: &Request) -> Option<Value> {
    if !request.tools.is_empty() || model.provider == ModelProvider::Bedrock {
        return None;
    }
    let schema: Value = request.schema?.source.read().ok()?;
    (schema["type"] == "object" && request::can_be_closed(&schema)).then_some(schema)
}

fn read_response(scope: &Scope, request: &Request, response: &ChatResponse) -> Result<Reply, ModelError> {
    let name = request.model;
    let tokens = |count: Option<i32>| count.unwrap_or(0).max(0) as u64;
    let usage = Usage {
        input_tokens: tokens(response.usage.prompt_tokens),
        output_tokens: tokens(response.usage.completion_tokens),
    };
    record_usage(scope, name, usage);

    let text = response.content.texts().join("\n");
    let calls = response.content.tool_calls().into_iter().map(|call| ToolCall {
        id: call.call_id.clone(),
        name: call.fn_name.clone(),
        arguments: Json::of(&call.fn_arguments),
    });
    let calls: Vec<_> = calls.collect();
    let is_empty = calls.is_empty() && text.trim().is_empty();
    // After a tool's result, a model may have nothing to add.
    let may_be_empty = matches!(request.messages.last(), Some(Message::Tool { .. }));
    match response.stop_reason {
        None if is_empty => Err(ModelError::transient(format!("model `{name}` sent no answer"))),
        Some(StopReason::MaxTokens(_)) => {
            Err(agent_error(format!("the answer of model `{name}` was cut off; raise its maxTokens")).into())
        }
        Some(StopReason::ContentFilter(_)) => {
            Err(agent_error(format!("the answer of model `{name}` was withheld by its provider")).into())
        }
        _ if is_empty && !may_be_empty => {
            Err(agent_error(format!("model `{name}` refused, or answered with nothing")).into())
        }
        _ => Ok(Reply { text, calls }),
    }
}

/// Reads the calls from a response that genai has rejected.
///
/// In OpenAI's format a call's arguments are text, and genai rejects the whole response if that is not JSON.
/// It is the model's mistake: passed on as a string, it fails the tool's schema and the model is told so.
fn read_malformed_calls(scope: &Scope, model: &str, body: &Value) -> Option<Reply> {
    let mut calls = Vec::new();
    for call in body["choices"][0]["message"]["tool_calls"].as_array()? {
        let text = call["function"]["arguments"].as_str()?.trim();
        let arguments = if text.is_empty() {
            Json::empty_object()
        } else {
            Json::parse(text.as_bytes()).unwrap_or_else(|_| Json::of(text))
        };
        let id = call["id"].as_str()?.to_owned();
        let name = call["function"]["name"].as_str()?.to_owned();
        calls.push(ToolCall { id, name, arguments });
    }
    let tokens = |name: &str| body["usage"][name].as_u64().unwrap_or(0);
    let usage = Usage { input_tokens: tokens("prompt_tokens"), output_tokens: tokens("completion_tokens") };
    record_usage(scope, model, usage);
    Some(Reply { text: String::new(), calls })
}

fn record_usage(scope: &Scope, model: &str, usage: Usage) {
    let event =
        json!({"model": model, "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens});
    scope.attempt.add_usage(usage);
    scope.attempt.log_event(EventType::ModelCalled, &Json::of(&event));
}
