//! Sends a test's deliveries and API calls to its host.

use std::fmt;
use std::path::Path;

use anyhow::{Context, Result};
use axum::extract::Request;
use bytes::Bytes;
use http::Method;
use oncue_model::Json;
use oncue_model::definitions::scenario::Stimulus;
use oncue_model::project::Project;
use oncue_model::values::envelope::RunId;
use oncue_web::webhook::{RUN_HEADER, provider};
use serde_json::{Value, json};

use super::host::{HOST, TOKEN, TestHost};
use crate::requests;

pub struct Reply {
    pub status: u16,
    pub body: Value,
    /// The run that the request started.
    pub run: Option<RunId>,
}

impl Reply {
    /// As a test's `expect.reply` sees it.
    pub fn to_json(&self) -> Value {
        json!({"status": self.status, "body": self.body})
    }
}

impl fmt::Display for Reply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.to_json())
    }
}

struct PayloadFile {
    path: String,
    bytes: Bytes,
}

pub struct Api<'a> {
    pub host: &'a TestHost,
    pub project: &'a Project,
}

impl Api<'_> {
    pub async fn trigger(&self, stimulus: &Stimulus) -> Result<Reply> {
        if stimulus.is_delivery() { self.deliver(stimulus).await } else { self.start(stimulus).await }
    }

    /// Calls the API with the admin token.
    pub async fn post(&self, route: &str, body: &Value) -> Result<Reply> {
        let request = self.request(Method::POST, route).header("authorization", format!("Bearer {TOKEN}"));
        self.send(request.body(body.to_string().into())?).await
    }

    fn payload_file(&self, stimulus: &Stimulus) -> Option<PayloadFile> {
        let path = stimulus.payload_file.as_ref()?;
        let document = self.project.bundle.documents.get(path)?;
        Some(PayloadFile { path: path.to_string(), bytes: document.bytes.clone() })
    }

    /// Starts a run as `oncue start` does.
    async fn start(&self, stimulus: &Stimulus) -> Result<Reply> {
        let mut body = json!({"params": stimulus.params, "payload": stimulus.payload});
        if let Some(PayloadFile { path, bytes }) = self.payload_file(stimulus) {
            let payload = Json::parse(&bytes).with_context(|| format!("cannot read {path} as JSON"))?;
            body["payload"] = payload.read()?;
        }
        if let Some(fields) = body.as_object_mut() {
            fields.retain(|_, value| !value.is_null());
        }
        let route = requests::start_route(&stimulus.trigger, &mut body)?;
        self.post(&route, &body).await
    }

    /// Sends a signed delivery as `oncue send` does.
    async fn deliver(&self, stimulus: &Stimulus) -> Result<Reply> {
        let engine = &self.host.engine;
        let (endpoint, auth) = requests::endpoint(self.project, &stimulus.trigger)?;
        let headers = stimulus.headers.iter().map(|(name, value)| Ok((name.parse()?, value.parse()?)));
        let headers = headers.collect::<Result<http::HeaderMap>>()?;
        let file = self.payload_file(stimulus).unwrap_or_else(|| {
            let payload = stimulus.payload.clone().unwrap_or_else(Json::empty_object);
            PayloadFile { path: String::new(), bytes: payload.to_string().into() }
        });
        let mut delivery = requests::delivery(&endpoint, headers, file.bytes, Path::new(&file.path))?;
        delivery.urls = vec![engine.projects.url(self.project, &endpoint.path)];

        let secret = auth.secrets.first().map(|name| self.host.secret(name)).unwrap_or_default();
        let id = format!("{:016x}", engine.random());
        provider(auth).sign(&mut delivery, &secret, &id, engine.now()).map_err(anyhow::Error::msg)?;

        let route = format!("{}?{}", endpoint.path, delivery.query);
        let mut request: Request = self.request(delivery.method, &route).body(delivery.body.into())?;
        request.headers_mut().extend(delivery.headers);
        self.send(request).await
    }

    fn request(&self, method: Method, route: &str) -> http::request::Builder {
        let uri = format!("{}{route}", self.project.name().url_prefix());
        http::Request::builder().method(method).uri(uri).header("host", HOST)
    }

    async fn send(&self, request: Request) -> Result<Reply> {
        let (parts, body) = self.host.serve(request).await?.into_parts();
        let body = axum::body::to_bytes(body, usize::MAX).await?;
        let body: Value =
            serde_json::from_slice(&body).unwrap_or_else(|_| json!(String::from_utf8_lossy(&body)));
        let in_header = parts.headers.get(RUN_HEADER).and_then(|id| id.to_str().ok());
        let id = in_header.or(body["runId"].as_str()).or(body["runs"][0]["runId"].as_str());
        let run = id.and_then(|id| id.parse().ok());
        Ok(Reply { status: parts.status.as_u16(), body, run })
    }
}
