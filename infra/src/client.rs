//! The API of a server or stack.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use oncue_model::values::secret::{Secret, expose};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;

use crate::print::plain;

/// An error that oncue answered with.
#[derive(Debug, thiserror::Error)]
#[error("{status}: {detail}")]
pub struct ApiError {
    status: StatusCode,
    detail: String,
}

impl ApiError {
    /// The status that oncue answered with, if that is what `error` is.
    pub fn status_of(error: &anyhow::Error) -> Option<StatusCode> {
        error.downcast_ref::<Self>().map(|error| error.status)
    }
}

pub struct Client {
    http: reqwest::Client,
    /// With the project's prefix.
    base: String,
    token: Secret,
}

impl Client {
    pub fn new(base: String, token: Secret) -> Result<Self> {
        let http = reqwest::Client::builder().timeout(Duration::from_secs(60)).build()?;
        Ok(Self { http, base, token })
    }

    /// A request without the admin token.
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.http.request(method, self.url(path))
    }

    pub fn url(&self, path: &str) -> String {
        format!("{}{}", self.base, path.trim_end_matches('?'))
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let response = request.send().await.with_context(|| format!("no answer from {}", self.base))?;
        let status = response.status();
        if response.headers().get("content-type").is_some_and(|kind| kind == "application/problem+json") {
            bail!(ApiError { status, detail: plain(&response.json::<Value>().await?["detail"]) });
        }
        Ok(response)
    }

    /// Sends the request with the admin token, and reads the reply's JSON.
    pub async fn call(&self, request: RequestBuilder) -> Result<Value> {
        let response = self.send(request.bearer_auth(expose(&self.token))).await?;
        Ok(response.error_for_status()?.json().await?)
    }

    /// Parameters without a value are left out.
    pub async fn get(&self, path: &str, query: &[(&str, Option<String>)]) -> Result<Value> {
        let mut encoded = form_urlencoded::Serializer::new(String::new());
        let query = encoded
            .extend_pairs(query.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))))
            .finish();
        self.call(self.request(Method::GET, &format!("{path}?{query}"))).await
    }

    /// Up to `limit` of the entries under `field`, over as many pages as it takes, and the cursor after them.
    pub async fn pages(
        &self,
        path: &str,
        field: &str,
        query: &[(&str, Option<String>)],
        limit: usize,
    ) -> Result<(Vec<Value>, Option<String>)> {
        let mut entries = Vec::new();
        let mut cursor = None;
        loop {
            let paging = [("limit", Some((limit - entries.len()).min(200).to_string())), ("cursor", cursor)];
            let page = self.get(path, &[query, &paging].concat()).await?;
            entries.extend(page[field].as_array().into_iter().flatten().cloned());
            cursor = page["cursor"].as_str().map(String::from);
            if cursor.is_none() || entries.len() >= limit {
                return Ok((entries, cursor));
            }
        }
    }

    pub async fn post(&self, path: &str, body: &Value) -> Result<Value> {
        self.call(self.request(Method::POST, path).json(body)).await
    }
}
