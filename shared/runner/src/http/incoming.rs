//! A reply, and when it counts as a failure.

use bytes::Bytes;
use http::StatusCode;
use http::header::{self, HeaderMap, HeaderValue};
use jiff::fmt::rfc2822::DateTimeParser;
use oncue_model::values::masking::{Occurrence, SecretValues, shorten};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Time};
use serde_json::json;
use url::Url;

use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// How much of a failed reply's body goes into the failure.
const SHOWN_BODY_BYTES: usize = 2000;

pub struct Incoming {
    pub status: StatusCode,
    pub headers: HeaderMap,
    pub body: Bytes,
    /// The label of the request.
    pub(super) label: String,
    /// The credentials that the request carried.
    pub(super) credentials: SecretValues,
}

impl Incoming {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// Where this reply redirects a request for `url` to, if it does.
    pub(super) fn redirect_from(&self, url: &Url) -> Option<Url> {
        if !matches!(self.status.as_u16(), 301..=303 | 307 | 308) {
            return None;
        }
        url.join(self.header("location")?).ok()
    }

    /// Masks the request's credentials and nothing else, so that a server that echoes its request does not
    /// hand them to a script.
    pub(super) fn without_credentials(mut self) -> Self {
        let credentials = std::mem::take(&mut self.credentials);
        for value in self.headers.values_mut() {
            let text = String::from_utf8_lossy(value.as_bytes()).into_owned();
            if credentials.occur_in(&text, Occurrence::Unmistakable) {
                let masked = credentials.mask(&text, Occurrence::Unmistakable);
                *value = masked.parse().unwrap_or(HeaderValue::from_static(""));
            }
        }
        if let Ok(text) = std::str::from_utf8(&self.body)
            && credentials.occur_in(text, Occurrence::Unmistakable)
        {
            let masked = match Json::parse(&self.body) {
                Ok(json) => credentials.mask_json(&json, Occurrence::Unmistakable).to_string(),
                Err(_) => credentials.mask(text, Occurrence::Unmistakable).into_owned(),
            };
            self.body = masked.into();
        }
        self
    }

    /// Fails for a 4xx or 5xx: as a technical error if trying again may help.
    pub fn checked(self, scope: &Scope) -> WorkResult<Self> {
        if !self.status.is_client_error() && !self.status.is_server_error() {
            return Ok(self);
        }
        let is_temporary = self.status.is_server_error() || self.status == StatusCode::TOO_MANY_REQUESTS;
        let outcome = if is_temporary { Outcome::TechnicalError } else { Outcome::BusinessError };
        let body = String::from_utf8_lossy(&self.body);
        let masked = self.credentials.mask(&body, Occurrence::Unmistakable);
        let output = json!({
            "error": format!("{} answered {}", self.label, self.status),
            "status": self.status.as_u16(),
            "body": shorten(&masked, SHOWN_BODY_BYTES),
        });
        let mut verdict = Verdict::new(outcome, Json::of(&output));
        verdict.retry_after_seconds = retry_after(scope, &self.headers);
        Err(Failure::Work(verdict))
    }
}

/// `Retry-After` in seconds, whether it is given so or as a date.
pub fn retry_after(scope: &Scope, headers: &HeaderMap) -> Option<u32> {
    let text = headers.get(header::RETRY_AFTER)?.to_str().ok()?.trim();
    let seconds = match text.parse::<f64>() {
        Ok(seconds) => seconds,
        Err(_) => {
            let until = Time::from(DateTimeParser::new().parse_timestamp(text).ok()?);
            until.since(scope.attempt.engine.now()).as_secs_f64()
        }
    };
    Some(seconds.ceil() as u32)
}
