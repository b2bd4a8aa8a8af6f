//! Requests to the outside, within what the project allows.

pub mod aws;
mod connection;
pub mod guard;

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{self, HeaderMap};
use http::{Method, StatusCode};
use oncue_model::definitions::connection::Connection;
use oncue_model::values::masking::{Occurrence, SecretValues, shorten};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, limits};
use serde_json::json;
use url::Url;

use self::guard::Route;
use crate::failure::{Done, Failure};
use crate::scope::Scope;
use crate::shortage;

const REDIRECTS: usize = 10;

#[derive(Default)]
pub struct Http {
    /// By [`Route`].
    clients: [OnceLock<reqwest::Client>; 2],
    tokens: connection::Tokens,
    aws: aws::Sessions,
}

#[derive(Clone)]
pub struct Outgoing {
    /// Those that a connection has added.
    pub credentials: SecretValues,
    pub method: Method,
    pub url: Url,
    pub headers: HeaderMap,
    pub body: Bytes,
    pub timeout: Duration,
}

pub struct Incoming {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// Who answered, without the query, which may hold a key.
    from: String,
    /// Of the request.
    credentials: SecretValues,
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
    fn carries(&mut self, scope: &Scope, credential: &str) {
        self.credentials.add(credential);
        scope.attempt.conceal(credential);
    }

    /// The value is one header's value, whatever it holds, or else refused.
    pub fn set(&mut self, name: &str, value: &str) -> Done<()> {
        let name = header::HeaderName::try_from(name)
            .map_err(|_| Failure::business(format!("`{name}` is not a header's name")))?;
        let value = header::HeaderValue::from_bytes(value.trim().as_bytes());
        let value = value.map_err(|_| {
            Failure::business(format!("the header `{name}` cannot hold a line break or control character"))
        })?;
        self.headers.insert(name, value);
        Ok(())
    }

    fn label(&self) -> String {
        format!("{} {}{}", self.method, self.url.origin().ascii_serialization(), self.url.path())
    }

    /// The request that a redirect asks for. Another origin gets nothing that could be a credential.
    fn redirected(mut self, scope: &Scope, status: StatusCode, to: Url) -> Done<Self> {
        if !matches!(status, StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT)
            && self.method != Method::HEAD
        {
            (self.method, self.body) = (Method::GET, Bytes::new());
            self.headers.remove(header::CONTENT_TYPE);
        }
        if to.origin() != self.url.origin() {
            let harmless = [header::ACCEPT, header::CONTENT_TYPE, header::USER_AGENT, header::RANGE];
            self.headers = harmless
                .into_iter()
                .filter_map(|name| Some((name.clone(), self.headers.remove(name)?)))
                .collect();
            let carried = [&*String::from_utf8_lossy(&self.body), to.as_str()]
                .map(|text| scope.attempt.redactor().finds_secret_in(text));
            if carried.contains(&true) {
                return Err(Failure::forbidden(format!(
                    "{} redirects to another host, which would get a secret",
                    self.label()
                )));
            }
        }
        Ok(Self { url: to, ..self })
    }
}

/// `Retry-After` in seconds, whether it is given so or as a date.
pub fn retry_after(scope: &Scope, headers: &HeaderMap) -> Option<u32> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let until =
        || jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok().map(oncue_model::Time::from);
    text.parse()
        .ok()
        .or_else(|| Some(until()?.since(scope.attempt.engine.now()).as_secs_f64()))
        .map(|seconds: f64| seconds.ceil() as u32)
}

impl Incoming {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// A server that echoes its request must not hand the script a connection's credential. Nothing else is masked.
    fn without_credentials(mut self) -> Self {
        let credentials = std::mem::take(&mut self.credentials);
        let shows_one = |text: &&str| credentials.occur_in(text, Occurrence::Unmistakable);
        let masked = |text| credentials.mask(text, Occurrence::Unmistakable).into_owned();
        for value in self.headers.values_mut() {
            let text = String::from_utf8_lossy(value.as_bytes()).into_owned();
            if shows_one(&&*text) {
                *value = credentials
                    .mask(&text, Occurrence::Unmistakable)
                    .parse()
                    .unwrap_or(header::HeaderValue::from_static(""));
            }
        }
        if let Some(text) = std::str::from_utf8(&self.body).ok().filter(shows_one) {
            let as_json = Json::parse(&self.body)
                .map(|json| credentials.mask_json(&json, Occurrence::Unmistakable).to_string());
            self.body = as_json.unwrap_or_else(|_| masked(text)).into();
        }
        self
    }

    /// Fails for a 4xx or 5xx: as a technical error if trying again may help.
    pub fn checked(self, scope: &Scope) -> Done<Self> {
        if !self.status.is_client_error() && !self.status.is_server_error() {
            return Ok(self);
        }
        let may_pass = self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS;
        let body = String::from_utf8_lossy(&self.body);
        let body = shorten(&self.credentials.mask(&body, Occurrence::Unmistakable), 2000);
        let output = json!({"error": format!("{} answered {}", self.from, self.status), "status": self.status.as_u16(), "body": body});
        let retry_after_seconds = retry_after(scope, &self.headers);
        let outcome = if may_pass { Outcome::TechnicalError } else { Outcome::BusinessError };
        Err(Failure::Of(Verdict { retry_after_seconds, ..Verdict::new(outcome, Json::of(&output)) }))
    }
}

impl Http {
    /// Sends a request for a script or task, and follows its redirects. Each hop is checked anew.
    pub async fn request(
        &self,
        scope: &Scope<'_>,
        mut request: Outgoing,
        connection: Option<(&str, &Connection)>,
    ) -> Done<Incoming> {
        let (timeout, label) = (request.timeout, request.label());
        let follow = async {
            for _ in 0..=REDIRECTS {
                let reply = self.hop(scope, &request, connection).await?;
                let location = reply
                    .header("location")
                    .filter(|_| matches!(reply.status.as_u16(), 301..=303 | 307 | 308));
                match location.and_then(|location| request.url.join(location).ok()) {
                    Some(to) => request = request.redirected(scope, reply.status, to)?,
                    None => return Ok(reply.without_credentials()),
                }
            }
            Err(Failure::business(format!("{label} redirects more than {REDIRECTS} times")))
        };
        scope
            .account
            .timeout(timeout, follow)
            .await
            .unwrap_or_else(|| Err(Failure::technical(format!("{label} took over {timeout:?}"))))
    }

    async fn hop(
        &self,
        scope: &Scope<'_>,
        request: &Outgoing,
        connection: Option<(&str, &Connection)>,
    ) -> Done<Incoming> {
        let own = connection.and_then(|(name, connection)| {
            Some((name, connection, guard::route_of(connection, &request.url)?))
        });
        let Some((name, connection, route)) = own else {
            return self
                .send(
                    scope,
                    request.clone(),
                    guard::route(&scope.attempt.project.config.allow_hosts, &request.url)?,
                )
                .await;
        };
        let reply = self
            .send(scope, self.signed(scope, request.clone(), name, connection, false).await?, route)
            .await?;
        // A token may be revoked before it expires.
        if reply.status == StatusCode::UNAUTHORIZED && connection::is_minted(connection) {
            return self
                .send(scope, self.signed(scope, request.clone(), name, connection, true).await?, route)
                .await;
        }
        Ok(reply)
    }

    /// One request, without redirects, to a URL that the caller vouches for.
    async fn send(&self, scope: &Scope<'_>, request: Outgoing, route: Route) -> Done<Incoming> {
        scope.attempt.require_lease().await?;
        if let Some(stand_in) = &scope.runner.stand_in {
            let (from, Outgoing { method, url, headers, body, .. }) = (request.label(), request);
            let mut request = http::Request::builder()
                .method(method)
                .uri(url.as_str())
                .body(body)
                .map_err(Failure::business)?;
            *request.headers_mut() = headers;
            let (reply, body) = stand_in.reply(request).map_err(Failure::business)?.into_parts();
            return Ok(Incoming {
                status: reply.status,
                headers: reply.headers,
                body,
                from,
                credentials: SecretValues::default(),
            });
        }
        let build = || {
            // A proxy would resolve names out of the guard's sight.
            let builder = reqwest::Client::builder()
                .no_proxy()
                .redirect(reqwest::redirect::Policy::none())
                .user_agent("oncue");
            if route == Route::Public { builder.dns_resolver(Arc::new(guard::PublicOnly)) } else { builder }
                .build()
        };
        let client = shortage::client(scope, &self.clients[route as usize], build).await?;
        let from = request.label();
        let Outgoing { method, url, mut headers, body, timeout, credentials } = request;
        let failed = |error: reqwest::Error| {
            let error = error.without_url();
            let cause = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source())
                .last()
                .unwrap_or(&error);
            let message = if error.is_timeout() {
                format!("{from} took over {timeout:?}")
            } else {
                format!("{from} failed: {cause}")
            };
            if cause.is::<guard::NotPublic>() {
                Failure::forbidden(message)
            } else {
                Failure::technical(message)
            }
        };
        if body.is_empty() && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
            headers.insert(header::CONTENT_LENGTH, 0.into());
        }
        let mut response = loop {
            let request =
                client.request(method.clone(), url.clone()).headers(headers.clone()).body(body.clone());
            match request.timeout(timeout).send().await {
                Err(error) if error.is_connect() && shortage::is_cause_of(&error) => {
                    shortage::wait(scope).await
                }
                sent => break sent.map_err(failed)?,
            }
        };
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(failed)? {
            body.extend_from_slice(&chunk);
            if body.len() > limits::REPLY_BYTES {
                return Err(Failure::business(format!("the reply to {from} is over the limit of 16 MiB")));
            }
        }
        Ok(Incoming {
            status: response.status(),
            headers: std::mem::take(response.headers_mut()),
            body: body.into(),
            from,
            credentials,
        })
    }
}
