//! What holds for every reply, over HTTP, MCP or the WebSocket: it tells of nothing that a crash could still
//! undo, and it quotes no secret.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use oncue_engine::Engine;
use oncue_model::values::name::Name;

use crate::problem::{Problem, Reply};
use crate::request::Route;

/// Call this before sending a reply, with the reply's `problem` if it is one. An error is the problem to send
/// in the reply's place.
pub async fn check(engine: &Engine, project: &Name, problem: Option<&Problem>) -> Reply<()> {
    let Some(problem) = problem else {
        return Ok(engine.sync().await?);
    };
    // Only 409 and 422 can quote data. The other problems go to unauthenticated callers too, who could test
    // guesses at a secret by seeing whether they are masked.
    match problem.status_code() {
        StatusCode::CONFLICT => {
            let masked = masked(engine, project, problem).await;
            // A conflict tells of stored state, as a success does.
            engine.sync().await?;
            Err(masked)
        }
        StatusCode::UNPROCESSABLE_ENTITY => Err(masked(engine, project, problem).await),
        _ => Ok(()),
    }
}

async fn masked(engine: &Engine, project: &Name, problem: &Problem) -> Problem {
    match engine.redactors.for_project(project).await {
        Ok(redactor) => problem.clone().redacted(&redactor),
        Err(error) => error.into(),
    }
}

/// Applies [`check`] to the reply of an HTTP route.
pub async fn middleware(
    State(engine): State<Arc<Engine>>,
    route: Route,
    request: Request,
    next: Next,
) -> Response {
    let mut response = next.run(request).await;
    let problem = response.extensions_mut().remove::<Problem>();
    if let Err(replacement) = check(&engine, &route.project, problem.as_ref()).await {
        response = replacement.into_response();
    }
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}
