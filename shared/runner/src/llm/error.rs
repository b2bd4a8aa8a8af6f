//! What the failures of a call to a model mean, and which of them are worth another try.

use std::fmt::Display;
use std::time::Duration;

use oncue_model::definitions::models::Model;
use oncue_model::values::outcome::{Outcome, Verdict};

use crate::failure::Failure;
use crate::http::retry_after;
use crate::scope::Scope;

/// The most tries of one call, while its errors are transient.
pub const MAX_TRIES: u32 = 8;

pub enum ModelError {
    /// The provider is rate limiting or failing. The verdict may say when to try again.
    Transient(Verdict),
    Permanent(Failure),
}

impl ModelError {
    pub fn transient(message: impl Display) -> Self {
        Self::Transient(Verdict::technical(message))
    }
}

impl<T: Into<Failure>> From<T> for ModelError {
    fn from(failure: T) -> Self {
        Self::Permanent(failure.into())
    }
}

pub fn agent_error(message: impl Display) -> Failure {
    Failure::Work(Verdict::error(Outcome::AgentError, message))
}

/// How long to wait after `tries` tries, the last of which ended in the transient `error`.
pub fn retry_delay(scope: &Scope, tries: u32, error: &Verdict) -> Duration {
    let jitter = scope.attempt.engine.chance() / 10.0;
    let backoff = Duration::from_secs(1 << tries.min(7)).mul_f64(0.5 + jitter);
    error.retry_after_seconds.map_or(backoff, |seconds| Duration::from_secs(seconds.into()))
}

/// A response whose status is not a success.
struct ErrorResponse<'a> {
    status: u16,
    body: &'a str,
    headers: &'a http::HeaderMap,
}

fn error_response(error: &genai::Error) -> Option<ErrorResponse<'_>> {
    match error {
        genai::Error::WebModelCall {
            webc_error: genai::webc::Error::ResponseFailedStatus { status, body, headers },
            ..
        } => Some(ErrorResponse { status: status.as_u16(), body, headers }),
        _ => None,
    }
}

pub fn is_bad_request(error: &genai::Error) -> bool {
    error_response(error).is_some_and(|response| response.status == 400)
}

/// `name` is the model's name under `models`.
pub fn classify(scope: &Scope, name: &str, model: &Model, error: &genai::Error) -> ModelError {
    if let Some(response) = error_response(error) {
        return classify_response(scope, name, model, response);
    }
    match error {
        genai::Error::WebModelCall { webc_error, .. } => {
            ModelError::transient(format!("model `{name}` gave no answer: {:.300}", webc_error.to_string()))
        }
        // Only the cause is shown, as the error itself quotes the whole request.
        genai::Error::ChatResponseGeneration { cause, .. } => {
            ModelError::transient(format!("the answer of model `{name}` cannot be read: {cause:.300}"))
        }
        error => {
            Failure::technical(format!("model `{name}` cannot be called: {:.300}", error.to_string())).into()
        }
    }
}

fn classify_response(scope: &Scope, name: &str, model: &Model, response: ErrorResponse) -> ModelError {
    let ErrorResponse { status, body, headers } = response;
    let message = format!("model `{name}` answered {status}: {:.500}", *scope.attempt.redactor().text(body));
    match status {
        401 | 403 => {
            let cause = match &model.secret {
                Some(secret) => format!("the secret {secret} was not accepted"),
                None => "the model has no `secret`, or the worker's role may not invoke it".into(),
            };
            Failure::technical(format!("{cause}; {message}")).into()
        }
        // Waiting does not refill an account.
        429 if body.contains("insufficient_quota") => Failure::technical(message).into(),
        408 | 409 | 424 | 429 | 500.. => ModelError::Transient(Verdict {
            retry_after_seconds: retry_after(scope, headers),
            ..Verdict::technical(message)
        }),
        _ => agent_error(message).into(),
    }
}
