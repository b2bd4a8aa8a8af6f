//! oncue's HTTP routes, as axum routers that both hosts serve: [`intake`] takes webhooks, and
//! [`api`] serves operators.
//!
//! Depends on `oncue-model` and `oncue-engine`, and executes nothing.

mod answer_page;
mod api;
mod console;
mod problem;
mod request;
pub mod webhook;

use std::sync::Arc;

use axum::Router;
use axum::extract::{Request, State};
use axum::http::{HeaderValue, Method, StatusCode, Uri, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use oncue_engine::Engine;

use self::problem::Problem;
use self::request::Route;

type Routes = Router<Arc<Engine>>;

pub fn intake(engine: Arc<Engine>) -> Router {
    finish(webhook::routes(), engine)
}

pub fn api(engine: Arc<Engine>) -> Router {
    finish(for_operators(), engine)
}

/// Both, for a host with one address.
pub fn all(engine: Arc<Engine>) -> Router {
    finish(webhook::routes().merge(for_operators()), engine)
}

fn for_operators() -> Routes {
    api::routes().merge(console::routes()).merge(answer_page::routes())
}

fn finish(routes: Routes, engine: Arc<Engine>) -> Router {
    serve(Router::new().nest("/projects/{project}", routes.clone()).merge(routes), engine)
}

/// Without the default project's short paths.
fn of_projects(routes: Routes, engine: Arc<Engine>) -> Router {
    serve(Router::new().nest("/projects/{project}", routes), engine)
}

fn serve(routes: Routes, engine: Arc<Engine>) -> Router {
    routes
        .route_layer(middleware::from_fn_with_state(engine.clone(), reply_when_durable))
        .route("/healthz", get(health))
        .route("/projects/{project}/healthz", get(health))
        .fallback(no_route)
        .method_not_allowed_fallback(async |method: Method| Problem::method_not_allowed(&method))
        .with_state(engine)
}

/// No reply tells of anything that a crash could still undo, and no error quotes a secret.
async fn reply_when_durable(
    State(engine): State<Arc<Engine>>,
    route: Route,
    request: Request,
    next: Next,
) -> Response {
    let mut response = next.run(request).await;
    let refused = response.extensions_mut().remove::<problem::Refused>();
    let is_refusal = refused.is_some() && response.status() != StatusCode::CONFLICT;
    // These can quote data. Strangers get the others too, and must not be able to test guesses by them.
    let may_quote = [StatusCode::CONFLICT, StatusCode::UNPROCESSABLE_ENTITY].contains(&response.status());
    if let Some(problem::Refused(problem)) = refused.filter(|_| may_quote) {
        response = engine
            .redactor(&route.project)
            .await
            .map_or_else(Problem::from, |redactor| problem.redacted(&redactor))
            .into_response();
    }
    if !is_refusal && let Err(error) = engine.ports.store.sync().await {
        return Problem::from(error).into_response();
    }
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    response
}

async fn health() -> impl IntoResponse {
    axum::Json(serde_json::json!({"status": "ok"}))
}

async fn no_route(uri: Uri) -> Problem {
    let hint = if uri.path().ends_with("/action") { "; start a script with POST /scripts/run" } else { "" };
    Problem::new(StatusCode::NOT_FOUND, "NOT_FOUND", format!("there is no route {}{hint}", uri.path()))
}
