//! oncue's HTTP routes, as axum routers that both hosts serve: [`intake`] takes webhooks, and
//! [`api()`] serves operators.
//!
//! Depends on `oncue-model` and `oncue-engine`, and executes nothing.
//!
//! | Module | Holds |
//! |---|---|
//! | `auth` | Finding the caller behind a token |
//! | `operation` | What an operation is: a caller, a typed request and a typed reply |
//! | `api` | The operations, their REST routes and the OpenAPI document. It says how to add one |
//! | `mcp`, [`socket`] | The same operations over MCP and the WebSocket |
//! | [`webhook`] | Verifying, admitting and answering deliveries |
//! | `console`, `answer_page` | The pages for browsers |
//! | `outgoing` | What holds for every reply, whichever way it leaves |

mod answer_page;
mod api;
mod auth;
mod body_budget;
mod console;
mod mcp;
mod operation;
mod outgoing;
mod problem;
mod request;
pub mod socket;
pub mod webhook;

use std::sync::Arc;

use axum::http::{Method, StatusCode, Uri};
use axum::response::IntoResponse;
use axum::routing::{get, post};
use axum::{Router, middleware};
use oncue_engine::Engine;

use self::problem::Problem;

type Routes = Router<Arc<Engine>>;

pub fn intake(engine: Arc<Engine>) -> Router {
    router(webhook::routes(), engine)
}

pub fn api(engine: Arc<Engine>) -> Router {
    router(operator_routes(), engine)
}

/// Both, for a host with one address.
pub fn all(engine: Arc<Engine>) -> Router {
    router(webhook::routes().merge(operator_routes()), engine)
}

fn operator_routes() -> Routes {
    api::routes()
        .route("/mcp", post(mcp::serve))
        .route("/ws", get(socket::serve))
        .merge(console::routes())
        .merge(answer_page::routes())
}

/// Serves `routes` under each project's prefix, and at the root for the default project.
fn router(routes: Routes, engine: Arc<Engine>) -> Router {
    Router::new()
        .nest("/projects/{project}", routes.clone())
        .merge(routes)
        .route_layer(middleware::from_fn_with_state(engine.clone(), outgoing::middleware))
        .route("/healthz", get(health))
        .route("/projects/{project}/healthz", get(health))
        .fallback(no_route)
        .method_not_allowed_fallback(async |method: Method| Problem::method_not_allowed(&method))
        .with_state(engine)
}

async fn health() -> impl IntoResponse {
    axum::Json(serde_json::json!({"status": "ok"}))
}

async fn no_route(uri: Uri) -> Problem {
    let hint = if uri.path().ends_with("/action") { "; start a script with POST /scripts/run" } else { "" };
    Problem::new(StatusCode::NOT_FOUND, "NOT_FOUND", format!("there is no route {}{hint}", uri.path()))
}
