//! Errors, as `application/problem+json`.

use axum::http::{HeaderValue, Method, StatusCode, header};
use axum::response::{IntoResponse, Response};
use oncue_engine::project::Redactor;
use oncue_engine::{Error, ErrorCode};
use oncue_model::Word;
use oncue_model::parse::problem::{Issue, Step};
use serde::Serialize;

pub type Reply<T = Response> = Result<T, Problem>;

#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Problem {
    title: &'static str,
    pub status: u16,
    /// Stable, for programs.
    code: &'static str,
    pub detail: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    issues: Vec<Issue>,
}

impl Problem {
    pub fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        let title = status.canonical_reason().unwrap_or_default();
        Self { title, status: status.as_u16(), code, detail: detail.into(), issues: Vec::new() }
    }

    pub fn bad_request(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "BAD_REQUEST", detail)
    }

    pub fn unreadable(cause: impl std::fmt::Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, "UNREADABLE_BODY", format!("the body cannot be read: {cause}"))
    }

    pub fn unauthorized(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "UNAUTHORIZED", detail)
    }

    pub fn method_not_allowed(method: &Method) -> Self {
        Self::new(
            StatusCode::METHOD_NOT_ALLOWED,
            "METHOD_NOT_ALLOWED",
            format!("this route does not take {method}"),
        )
    }

    pub fn secret_missing(detail: impl Into<String>) -> Self {
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "SECRET_MISSING", detail)
    }

    pub fn status_code(&self) -> StatusCode {
        StatusCode::from_u16(self.status).unwrap_or_default()
    }

    pub fn redacted(mut self, redactor: &Redactor) -> Self {
        let mask = |text: &mut String| *text = redactor.text(text).into_inner();
        mask(&mut self.detail);
        for issue in &mut self.issues {
            mask(&mut issue.message);
            for step in &mut issue.path {
                if let Step::Field(name) = step {
                    mask(name);
                }
            }
        }
        self
    }

    pub fn invalid(issues: Vec<Issue>) -> Self {
        let detail = issues.iter().map(|issue| issue.message.as_str()).collect::<Vec<_>>().join("; ");
        Self { issues, ..Self::new(StatusCode::UNPROCESSABLE_ENTITY, "INVALID", detail) }
    }
}

impl From<Error> for Problem {
    fn from(error: Error) -> Self {
        let code = error.code();
        let status = match code {
            ErrorCode::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorCode::Invalid => StatusCode::UNPROCESSABLE_ENTITY,
            ErrorCode::Forbidden => StatusCode::FORBIDDEN,
            ErrorCode::NotFound => StatusCode::NOT_FOUND,
            ErrorCode::Conflict => StatusCode::CONFLICT,
            ErrorCode::Unavailable => {
                // The cause names tables and folders, which callers must not learn.
                tracing::error!(%error, "a request failed");
                let detail = "oncue cannot use its storage, or a stored definition, at the moment; \
                              its log has the cause. Try again";
                return Self::new(StatusCode::SERVICE_UNAVAILABLE, code.word(), detail);
            }
        };
        Self::new(status, code.word(), error.to_string())
    }
}

impl IntoResponse for Problem {
    fn into_response(self) -> Response {
        let status = self.status_code();
        let content_type = [(header::CONTENT_TYPE, "application/problem+json")];
        // The extension lets `outgoing::middleware` tell a problem from any other reply.
        let extension = axum::Extension(self.clone());
        let mut response = (status, content_type, extension, axum::Json(self)).into_response();
        if status == StatusCode::SERVICE_UNAVAILABLE {
            response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("5"));
        } else if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}
