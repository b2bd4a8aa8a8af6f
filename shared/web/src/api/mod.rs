//! The operations behind a token, and their REST routes.
//!
//! To add one:
//!
//! 1. In the file of its subject, declare what it takes with `request!`, and write an
//!    `async fn(Caller, TheRequest) -> Reply<Done<TheReply>>`. It checks the caller's permission itself.
//! 2. Add a line to [`rest_routes`]. The router and the OpenAPI document are both made from that list.
//! 3. To offer it over MCP or the WebSocket too, add it to `mcp.rs` or `socket.rs`.

pub mod agents;
mod artifacts;
mod definitions;
pub mod inbox;
mod metrics;
mod openapi;
mod project;
mod replay;
pub mod runs;
mod schedules;
mod start_body;
pub mod starts;

use axum::http::Method;

use crate::Routes;
use crate::operation::RestRoute;

#[rustfmt::skip]
fn rest_routes() -> Vec<RestRoute> {
    vec![
        RestRoute::new(Method::POST, "/agents/{name}/runs", "Start an agent", agents::start),
        RestRoute::new(Method::POST, "/processes", "Start a recipe action", agents::start_process),
        RestRoute::new(Method::POST, "/workflows/{name}/start", "Start a workflow", starts::workflow),
        RestRoute::new(Method::POST, "/scripts/run", "Start a script", starts::script),
        RestRoute::new(Method::POST, "/schedules/{name}/fire", "Start a schedule now", schedules::fire),
        RestRoute::new(Method::POST, "/schedules/{name}/backfill", "Start the ticks that never ran",
            schedules::backfill),
        RestRoute::new(Method::GET, "/runs", "List runs, newest first", runs::list),
        RestRoute::new(Method::GET, "/runs/{id}", "Get a run", runs::get),
        RestRoute::new(Method::GET, "/runs/{id}/events", "Read a run's log", runs::events),
        RestRoute::new(Method::GET, "/runs/{id}/conversation", "Read an agent's messages",
            agents::conversation),
        RestRoute::new(Method::GET, "/runs/{id}/artifacts", "List a run's files", artifacts::list),
        RestRoute::new(Method::GET, "/runs/{id}/artifacts/{artifact}", "Download a file",
            artifacts::download),
        RestRoute::new(Method::POST, "/runs/{id}/cancel", "Cancel a run", runs::cancel),
        RestRoute::new(Method::POST, "/runs/{id}/replay", "Start a run again", replay::replay),
        RestRoute::new(Method::GET, "/inbox", "List the open questions", inbox::list),
        RestRoute::new(Method::POST, "/inbox/{id}/answer", "Answer a question", inbox::answer),
        RestRoute::new(Method::GET, "/agents", "List agents", definitions::agents),
        RestRoute::new(Method::GET, "/workflows", "List workflows", definitions::workflows),
        RestRoute::new(Method::GET, "/schedules", "List schedules", definitions::schedules),
        RestRoute::new(Method::GET, "/triggers", "List webhooks and hooks", definitions::triggers),
        RestRoute::new(Method::GET, "/triggers/{name}/refusals", "List a webhook's latest refusals",
            definitions::refusals),
        RestRoute::new(Method::GET, "/project", "Get the live revision", project::get),
        RestRoute::new(Method::POST, "/project/rollback", "Go back to the revision before",
            project::roll_back),
        RestRoute::new(Method::DELETE, "/project", "Delete the project and all its data", project::destroy),
        RestRoute::new(Method::GET, "/metrics", "Read metrics in Prometheus's format", metrics::get),
        RestRoute::new(Method::GET, "/openapi.json", "Get this document", openapi::get),
    ]
}

pub fn routes() -> Routes {
    rest_routes().into_iter().fold(Routes::new(), |routes, route| routes.route(route.path, route.handler))
}

#[cfg(test)]
mod tests {
    use super::rest_routes;
    use crate::operation::Place;

    #[test]
    fn each_path_has_the_parameters_that_its_request_declares() {
        for route in rest_routes() {
            let segments = route.path.split('/');
            let in_path: Vec<_> =
                segments.filter_map(|part| part.strip_prefix('{')?.strip_suffix('}')).collect();
            let fields = route.fields.iter().filter(|field| field.place == Place::Path);
            let declared: Vec<_> = fields.map(|field| field.name).collect();
            assert_eq!(in_path, declared, "{}", route.path);
        }
    }
}
