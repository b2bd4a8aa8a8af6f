//! Sends a request to a model's provider, through genai.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use genai::adapter::AdapterKind;
use genai::chat::{ChatOptions, ChatResponse, JsonSpec};
use genai::resolver::{AuthData, Endpoint};
use genai::{Client, ModelIden, ServiceTarget};
use oncue_model::definitions::models::{Model, ModelProvider};
use oncue_model::values::secret::expose;
use serde_json::Value;
use tokio::runtime::{Handle, Runtime};
use tokio::task::JoinSet;

use super::error::ModelError;
use super::request::Request;
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;
use crate::shortage;

/// The provider is asked to enforce `schema`, if there is one. Its own errors are in the inner result.
pub async fn send(
    scope: &Scope<'_>,
    model: &Model,
    request: &Request<'_>,
    schema: Option<Value>,
) -> Result<genai::Result<ChatResponse>, ModelError> {
    let client = shortage::client(scope, &scope.runner.llm, build_client).await?.clone();
    let target = service_target(scope, model).await?;
    let chat = request.to_chat();
    let options = ChatOptions {
        max_tokens: model.max_tokens,
        temperature: model.temperature,
        response_format: schema.map(|schema| JsonSpec::new("output", schema).into()),
        capture_raw_body: Some(true),
        ..ChatOptions::default()
    };
    let runtime = if target.model.adapter_kind == AdapterKind::BedrockSigv4 {
        signing_runtime()?.handle().clone()
    } else {
        Handle::current()
    };
    // Unlike a bare task, a set stops the call when it is dropped.
    let mut call = JoinSet::new();
    call.spawn_on(async move { client.exec_chat(target, chat, Some(&options)).await }, &runtime);
    match tokio::time::timeout(request.timeout, call.join_next()).await {
        Ok(Some(Ok(result))) => Ok(result),
        Ok(_) => Err(Failure::technical("the model's client failed").into()),
        Err(_) => {
            let why = format!("model `{}` did not answer within {:?}", request.model, request.timeout);
            Err(ModelError::transient(why))
        }
    }
}

fn build_client() -> Result<Client, String> {
    let http = reqwest::Client::builder()
        // A redirect would carry the key along.
        .redirect(reqwest::redirect::Policy::none())
        .connect_timeout(Duration::from_secs(10))
        .build()
        .map_err(|error| error.to_string())?;
    Client::builder().with_reqwest(http).build().map_err(|error| error.to_string())
}

/// genai blocks in place to sign for Bedrock, which only a runtime with several threads allows.
fn signing_runtime() -> WorkResult<&'static Runtime> {
    static RUNTIME: OnceLock<std::io::Result<Runtime>> = OnceLock::new();
    RUNTIME
        .get_or_init(|| tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build())
        .as_ref()
        .map_err(Failure::technical)
}

async fn service_target(scope: &Scope<'_>, model: &Model) -> WorkResult<ServiceTarget> {
    let key = match &model.secret {
        Some(name) => Some(expose(&scope.secret(name).await?).trim().to_owned()),
        None => None,
    };
    let adapter = match model.provider {
        ModelProvider::Anthropic => AdapterKind::Anthropic,
        ModelProvider::OpenAi => AdapterKind::OpenAI,
        ModelProvider::Bedrock if key.is_some() => AdapterKind::BedrockApi,
        ModelProvider::Bedrock => AdapterKind::BedrockSigv4,
    };
    let auth = if adapter == AdapterKind::BedrockSigv4 {
        AuthData::None
    } else {
        AuthData::Key(key.unwrap_or_else(|| "none".into()))
    };
    Ok(ServiceTarget {
        endpoint: Endpoint::from_owned(Arc::<str>::from(base_url(model))),
        auth,
        model: ModelIden::new(adapter, model.model.clone()),
    })
}

/// It ends in a slash.
fn base_url(model: &Model) -> String {
    let url = match (&model.base_url, model.provider) {
        (Some(url), _) => url.to_string(),
        (None, ModelProvider::Anthropic) => "https://api.anthropic.com/v1".into(),
        (None, ModelProvider::OpenAi) => "https://api.openai.com/v1".into(),
        (None, ModelProvider::Bedrock) => std::env::var("AWS_ENDPOINT_URL").unwrap_or_else(|_| {
            let region = std::env::var("AWS_REGION").unwrap_or_else(|_| "us-east-1".into());
            format!("https://bedrock-runtime.{region}.amazonaws.com")
        }),
    };
    let url = url.trim_end_matches('/');
    // Anthropic's own clients take the URL without the version.
    if model.provider == ModelProvider::Anthropic && !url.ends_with("/v1") {
        format!("{url}/v1/")
    } else {
        format!("{url}/")
    }
}
