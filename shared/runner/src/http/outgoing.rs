//! A request, and what becomes of it at a redirect.

use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap, HeaderName, HeaderValue};
use http::{Method, StatusCode};
use oncue_model::values::masking::SecretValues;
use url::Url;

use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

#[derive(Clone)]
pub struct Outgoing {
    /// The credentials that a connection has added.
    pub credentials: SecretValues,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub timeout: Duration,
}

impl Outgoing {
    pub fn new(method: Method, url: Url) -> Self {
        Self {
            credentials: SecretValues::default(),
            method,
            url,
            headers: HeaderMap::new(),
            body: Bytes::new(),
            timeout: Duration::from_secs(30),
        }
    }

    /// Notes a credential that the request carries, so that neither its reply nor the run's log shows it.
    pub(super) fn note_credential(&mut self, scope: &Scope, credential: &str) {
        self.credentials.add(credential);
        scope.attempt.conceal(credential);
    }

    /// Sets a header. A value with a line break is refused, as it could add other headers.
    pub fn set(&mut self, name: &str, value: &str) -> WorkResult<()> {
        let name = HeaderName::try_from(name)
            .map_err(|_| Failure::business(format!("`{name}` is not a header's name")))?;
        let value = HeaderValue::from_bytes(value.trim().as_bytes()).map_err(|_| {
            Failure::business(format!("the header `{name}` cannot hold a line break or control character"))
        })?;
        self.headers.insert(name, value);
        Ok(())
    }

    /// The method and the URL, for messages. The query is left out, as it may hold a key.
    pub(super) fn label(&self) -> String {
        format!("{} {}{}", self.method, self.url.origin().ascii_serialization(), self.url.path())
    }

    /// The request that a redirect asks for. Another origin gets nothing that could be a credential.
    pub(super) fn redirected(mut self, scope: &Scope, status: StatusCode, to: Url) -> WorkResult<Self> {
        let keeps_method = matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT);
        if !keeps_method && self.method != Method::HEAD {
            self.method = Method::GET;
            self.body = Bytes::new();
            self.headers.remove(header::CONTENT_TYPE);
        }
        if to.origin() != self.url.origin() {
            self.headers = harmless_headers(&self.headers);
            let redactor = scope.attempt.redactor();
            let body = String::from_utf8_lossy(&self.body);
            if redactor.finds_secret_in(&body) || redactor.finds_secret_in(to.as_str()) {
                return Err(Failure::forbidden(format!(
                    "{} redirects to another host, which would get a secret",
                    self.label()
                )));
            }
        }
        self.url = to;
        Ok(self)
    }
}

/// Those of `headers` that are known to hold no credential.
fn harmless_headers(headers: &HeaderMap) -> HeaderMap {
    let mut harmless = HeaderMap::new();
    for name in [header::ACCEPT, header::CONTENT_TYPE, header::USER_AGENT, header::RANGE] {
        if let Some(value) = headers.get(&name) {
            harmless.insert(name, value.clone());
        }
    }
    harmless
}
