//! The routes behind a token.

mod agents;
mod artifacts;
mod caller;
mod definitions;
mod inbox;
mod inner;
mod mcp;
mod metrics;
mod oidc;
mod openapi;
mod operation;
mod posted;
mod project;
mod query;
mod runs;
mod schedules;
mod socket;
mod starts;
mod tokens;

use axum::Extension;
use axum::http::Method;
pub use inbox::read_answer;
pub use posted::Posted;
pub use query::Query;
pub use tokens::authenticate;

use self::operation::{Operation, get, plain, post};
use self::query::Known;
use crate::Routes;

/// The router and the OpenAPI document are both made from this.
#[rustfmt::skip]
fn operations() -> Vec<Operation> {
    vec![
        post("/agents/{name}/runs", "Start an agent", agents::run).starting(&[]),
        post("/processes", "Start a recipe action", agents::process).starting(agents::ACTION_FIELDS),
        post("/workflows/{name}/start", "Start a workflow", starts::workflow).starting(&["params"]),
        post("/scripts/run", "Start a script", starts::script).starting(&["path", "dirName", "params", "timeoutSeconds"]),
        post("/schedules/{name}/fire", "Start a schedule now", schedules::fire).starting(&[]),
        post("/schedules/{name}/backfill", "Start the ticks that never ran", schedules::backfill).taking(&["from", "to"]),
        get("/runs", "List runs, newest first", runs::list).asking(runs::FILTERS),
        get("/runs/{id}", "Get a run", runs::get).asking(&["wait"]),
        get("/runs/{id}/events", "Read a run's log", runs::events).asking(&["after", "wait"]),
        get("/runs/{id}/conversation", "Read an agent's messages", agents::conversation),
        get("/runs/{id}/artifacts", "List a run's files", artifacts::list),
        get("/runs/{id}/artifacts/{artifact}", "Download a file", artifacts::download).asking(&["link"]),
        plain(Method::POST, "/runs/{id}/cancel", "Cancel a run", runs::cancel),
        post("/runs/{id}/replay", "Start a run again", starts::replay).taking(&["fromFailed", "force"]),
        get("/inbox", "List the open questions", inbox::list).asking(&["run", "limit", "cursor"]),
        post("/inbox/{id}/answer", "Answer a question", inbox::answer).taking(&["approved", "choice", "text"]),
        get("/agents", "List agents", definitions::agents),
        get("/workflows", "List workflows", definitions::workflows).asking(&["revision"]),
        get("/schedules", "List schedules", definitions::schedules).asking(&["cursor"]),
        get("/triggers", "List webhooks and hooks", definitions::triggers).asking(&["cursor"]),
        get("/triggers/{name}/refusals", "List a webhook's latest refusals", definitions::refusals),
        get("/project", "Get the live revision", project::get),
        plain(Method::POST, "/project/rollback", "Go back to the revision before", project::roll_back),
        plain(Method::DELETE, "/project", "Delete the project and all its data", project::destroy),
        get("/metrics", "Read metrics in Prometheus's format", metrics::get),
        get("/openapi.json", "Get this document", openapi::get),
    ]
}

fn rest() -> Routes {
    operations().into_iter().fold(Routes::new(), |routes, operation| {
        routes.route(operation.path, operation.handler.layer(Extension(Known(operation.query))))
    })
}

/// MCP and the WebSocket have protocols of their own, which OpenAPI does not describe.
pub fn routes() -> Routes {
    rest().route("/mcp", axum::routing::post(mcp::serve)).route("/ws", axum::routing::get(socket::serve))
}
