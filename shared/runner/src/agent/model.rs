//! One call to a model, through genai, and what its failures mean.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use genai::adapter::AdapterKind;
use genai::chat::{self, ChatOptions, ContentPart, JsonSpec, StopReason};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use oncue_engine::log::EventType;
use oncue_model::Json;
use oncue_model::definitions::models::{Model, ModelProvider};
use oncue_model::parse::schema::Schema;
use oncue_model::values::conversation::{Message, ToolCall, Usage};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::values::secret::expose;
use serde_json::{Value, json};
use tokio::runtime::Runtime;

use super::request::{can_be_closed, request};
use crate::failure::{Done, Failure};
use crate::http::retry_after;
use crate::scope::Scope;

/// The tries of a call, while its provider is limiting or failing.
pub const TRIES: u32 = 8;

#[derive(Default)]
pub struct Models {
    client: OnceLock<Client>,
}

/// genai blocks in place to sign for Bedrock, which only a runtime with several threads allows.
fn signing_runtime() -> Done<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    RUNTIME
        .get_or_init(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build())
        .as_ref()
        .map_err(Failure::technical)
}

pub struct Offer {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

pub struct Ask<'a> {
    /// A name under `models`.
    pub model: &'a str,
    pub messages: &'a [Message],
    /// The parts for the files that the messages name, by id.
    pub files: &'a [(String, ContentPart)],
    pub tools: &'a [Offer],
    pub schema: Option<&'a Schema>,
    pub timeout: Duration,
}

pub struct Said {
    pub text: String,
    pub calls: Vec<ToolCall>,
}

pub enum Trouble {
    /// The provider is limiting or failing, and may have said for how long.
    Passing(Verdict),
    Lasting(Failure),
}

impl<T: Into<Failure>> From<T> for Trouble {
    fn from(failure: T) -> Self {
        Self::Lasting(failure.into())
    }
}

pub fn agent_error(message: impl std::fmt::Display) -> Failure {
    Failure::Of(Verdict::error(Outcome::AgentError, message))
}

pub fn configured<'a>(scope: &Scope<'a>, name: &str) -> Done<&'a Model> {
    scope
        .attempt
        .project
        .config
        .models
        .get(name)
        .ok_or_else(|| Failure::technical(format!("there is no model `{name}` under `models` in oncue.yaml")))
}

/// How long to wait after the `tries`th try met `trouble`.
pub fn pause(scope: &Scope, tries: u32, trouble: &Verdict) -> Duration {
    let ours = Duration::from_secs(1 << tries.min(7)).mul_f64(0.5 + scope.attempt.engine.chance() / 10.0);
    trouble.retry_after_seconds.map_or(ours, |seconds| Duration::from_secs(seconds.into()))
}

async fn target(scope: &Scope<'_>, model: &Model) -> Done<ServiceTarget> {
    let key = match &model.secret {
        Some(name) => Some(expose(&scope.secret(name).await?).trim().to_owned()),
        None => None,
    };
    let bedrock = || {
        format!(
            "https://bedrock-runtime.{}.amazonaws.com",
            std::env::var("AWS_REGION").unwrap_or_else(|_| "us-east-1".into())
        )
    };
    let (adapter, usual) = match model.provider {
        ModelProvider::Anthropic => (AdapterKind::Anthropic, "https://api.anthropic.com/v1".into()),
        ModelProvider::OpenAi => (AdapterKind::OpenAI, "https://api.openai.com/v1".into()),
        ModelProvider::Bedrock => {
            let own = std::env::var("AWS_ENDPOINT_URL").unwrap_or_else(|_| bedrock());
            (if key.is_some() { AdapterKind::BedrockApi } else { AdapterKind::BedrockSigv4 }, own)
        }
    };
    let mut base =
        model.base_url.as_ref().map_or(usual, ToString::to_string).trim_end_matches('/').to_owned();
    // Anthropic's own clients take the URL without the version.
    if adapter == AdapterKind::Anthropic && !base.ends_with("/v1") {
        base += "/v1";
    }
    let auth = if adapter == AdapterKind::BedrockSigv4 {
        AuthData::None
    } else {
        AuthData::Key(key.unwrap_or_else(|| "none".into()))
    };
    Ok(ServiceTarget {
        endpoint: Endpoint::from_owned(Arc::<str>::from(base + "/")),
        auth,
        model: ModelIden::new(adapter, model.model.clone()),
    })
}

async fn send(
    scope: &Scope<'_>,
    model: &Model,
    ask: &Ask<'_>,
    schema: Option<Value>,
) -> Result<genai::Result<chat::ChatResponse>, Trouble> {
    let build = || {
        // A redirect would carry the key along.
        let http = reqwest::Client::builder()
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .build();
        Client::builder()
            .with_reqwest(http.map_err(|error| error.to_string())?)
            .build()
            .map_err(|error| error.to_string())
    };
    let client = crate::shortage::client(scope, &scope.runner.models.client, build).await?.clone();
    let target = target(scope, model).await?;
    let request = request(ask);
    let options = ChatOptions {
        max_tokens: model.max_tokens,
        temperature: model.temperature,
        response_format: schema.map(|schema| JsonSpec::new("output", schema).into()),
        capture_raw_body: Some(true),
        ..ChatOptions::default()
    };
    let signs = target.model.adapter_kind == AdapterKind::BedrockSigv4;
    // Dropping the set stops the call.
    let (mut calls, call) =
        (tokio::task::JoinSet::new(), async move { client.exec_chat(target, request, Some(&options)).await });
    calls.spawn_on(
        call,
        &if signs { signing_runtime()?.handle().clone() } else { tokio::runtime::Handle::current() },
    );
    match tokio::time::timeout(ask.timeout, calls.join_next()).await {
        Ok(Some(Ok(result))) => Ok(result),
        Ok(_) => Err(Failure::technical("the model's client failed").into()),
        Err(_) => Err(Trouble::Passing(Verdict::technical(format!(
            "model `{}` did not answer within {:?}",
            ask.model, ask.timeout
        )))),
    }
}

fn status_of(error: &genai::Error) -> Option<(u16, &str, &http::HeaderMap)> {
    match error {
        genai::Error::WebModelCall {
            webc_error: genai::webc::Error::ResponseFailedStatus { status, body, headers },
            ..
        } => Some((status.as_u16(), body, headers)),
        _ => None,
    }
}

fn trouble(scope: &Scope, name: &str, model: &Model, error: &genai::Error) -> Trouble {
    let Some((status, body, headers)) = status_of(error) else {
        return match error {
            genai::Error::WebModelCall { webc_error, .. } => Trouble::Passing(Verdict::technical(format!(
                "model `{name}` gave no answer: {:.300}",
                webc_error.to_string()
            ))),
            // The error itself quotes the whole request.
            genai::Error::ChatResponseGeneration { cause, .. } => Trouble::Passing(Verdict::technical(
                format!("the answer of model `{name}` cannot be read: {cause:.300}"),
            )),
            error => {
                Failure::technical(format!("model `{name}` cannot be called: {:.300}", error.to_string()))
                    .into()
            }
        };
    };
    let said = format!("model `{name}` answered {status}: {:.500}", *scope.attempt.redactor().text(body));
    match (status, &model.secret) {
        (401 | 403, Some(secret)) => {
            Failure::technical(format!("the secret {secret} was not accepted; {said}")).into()
        }
        (401 | 403, None) => Failure::technical(format!(
            "the model has no `secret`, or the worker's role may not invoke it; {said}"
        ))
        .into(),
        // Waiting does not refill an account.
        (429, _) if body.contains("insufficient_quota") => Failure::technical(said).into(),
        (408 | 409 | 424 | 429 | 500.., _) => Trouble::Passing(Verdict {
            retry_after_seconds: retry_after(scope, headers),
            ..Verdict::technical(said)
        }),
        _ => agent_error(said).into(),
    }
}

fn count(scope: &Scope, model: &str, usage: Usage) {
    let event =
        json!({"model": model, "inputTokens": usage.input_tokens, "outputTokens": usage.output_tokens});
    scope.attempt.count(usage);
    scope.attempt.note(EventType::ModelCalled, &Json::of(&event));
}

/// In OpenAI's format a call's arguments are text, and genai rejects the whole reply if that is not JSON.
/// It is the model's mistake: passed on as a string, it fails the tool's schema and the model is told so.
fn garbled_calls(scope: &Scope, model: &str, reply: &Value) -> Option<Said> {
    let call = |call: &Value| {
        let text = call["function"]["arguments"].as_str()?.trim();
        let arguments = Json::parse(if text.is_empty() { b"{}" } else { text.as_bytes() })
            .unwrap_or_else(|_| Json::of(text));
        let (id, name) = (call["id"].as_str()?.into(), call["function"]["name"].as_str()?.into());
        Some(ToolCall { id, name, arguments })
    };
    let calls =
        reply["choices"][0]["message"]["tool_calls"].as_array()?.iter().map(call).collect::<Option<_>>()?;
    let [input_tokens, output_tokens] =
        ["prompt_tokens", "completion_tokens"].map(|name| reply["usage"][name].as_u64().unwrap_or(0));
    count(scope, model, Usage { input_tokens, output_tokens });
    Some(Said { text: String::new(), calls })
}

/// Calls the model once, and records the tokens that it used. The model sees no secret, and what it says is not altered.
pub async fn call(scope: &Scope<'_>, ask: &Ask<'_>) -> Result<Said, Trouble> {
    let (attempt, model) = (scope.attempt, configured(scope, ask.model)?);
    attempt.require_lease().await?;
    let redactor = attempt.redactor();
    let messages: Vec<_> =
        ask.messages.iter().map(|message| redactor.message(message).into_inner()).collect();
    let ask = &Ask { messages: &messages, ..*ask };
    if let Some(stand_in) = &scope.runner.stand_in {
        let (text, calls) = stand_in.say(ask.messages).map_err(agent_error)?;
        count(scope, ask.model, Usage::default());
        return Ok(Said { text, calls });
    }
    let enforceable = ask
        .schema
        .filter(|_| ask.tools.is_empty() && model.provider != ModelProvider::Bedrock)
        .and_then(|schema| schema.source.read().ok());
    let enforceable =
        enforceable.filter(|schema: &Value| schema["type"] == "object" && can_be_closed(schema));
    let mut result = send(scope, model, ask, enforceable.clone()).await?;
    // Not every model or schema can be enforced. The instructions hold the schema too, and the output is checked.
    if enforceable.is_some()
        && result.as_ref().err().and_then(status_of).is_some_and(|(status, ..)| status == 400)
    {
        result = send(scope, model, ask, None).await?;
    }
    if let Err(genai::Error::ChatResponseGeneration { response_body, .. }) = &result
        && let Some(said) = garbled_calls(scope, ask.model, response_body)
    {
        return Ok(said);
    }
    let reply = result.map_err(|error| trouble(scope, ask.model, model, &error))?;
    let [input_tokens, output_tokens] = [reply.usage.prompt_tokens, reply.usage.completion_tokens]
        .map(|count| count.unwrap_or(0).max(0) as u64);
    count(scope, ask.model, Usage { input_tokens, output_tokens });
    let is_empty = reply.content.tool_calls().is_empty() && reply.content.texts().concat().trim().is_empty();
    match reply.stop_reason {
        None if is_empty => {
            return Err(Trouble::Passing(Verdict::technical(format!(
                "model `{}` sent no answer",
                ask.model
            ))));
        }
        Some(StopReason::MaxTokens(_)) => {
            return Err(agent_error(format!(
                "the answer of model `{}` was cut off; raise its maxTokens",
                ask.model
            ))
            .into());
        }
        Some(StopReason::ContentFilter(_)) => {
            return Err(agent_error(format!(
                "the answer of model `{}` was withheld by its provider",
                ask.model
            ))
            .into());
        }
        // After a tool's result, a model may have nothing to add.
        _ if is_empty && !matches!(ask.messages.last(), Some(Message::Tool { .. })) => {
            return Err(
                agent_error(format!("model `{}` refused, or answered with nothing", ask.model)).into()
            );
        }
        _ => {}
    }

    let calls = reply.content.tool_calls().into_iter().map(|call| ToolCall {
        id: call.call_id.clone(),
        name: call.fn_name.clone(),
        arguments: Json::of(&call.fn_arguments),
    });
    Ok(Said { text: reply.content.texts().join("\n"), calls: calls.collect() })
}
