//! Webhooks. A delivery is read (`delivery`), verified (`verify`), turned into a payload (`payload`),
//! admitted (`admit`) and answered (`reply`), each step as its provider (`providers`) requires.

mod admit;
mod candidate;
mod delivery;
mod github_app;
mod payload;
mod providers;
mod refusal;
mod reply;
mod verify;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use axum::routing::{any, post};
use oncue_engine::{Engine, Error};
use oncue_model::Word;
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::folder::Folder;

use self::admit::admit;
pub(crate) use self::admit::admit_again;
pub use self::delivery::Delivery;
pub use self::providers::provider;
use self::refusal::DeliveryFacts;
pub use self::reply::RUN_HEADER;
use self::verify::verify;
use crate::Routes;
use crate::problem::{Problem, Reply};
use crate::request::Route;

pub(crate) fn routes() -> Routes {
    Routes::new()
        .route("/events/{name}", any(receive_event))
        .route("/events/{name}/", any(receive_event))
        .route("/hooks/{agent}", any(receive_for_agent))
        .route("/hooks/{agent}/", any(receive_for_agent))
        .route("/hooks/{agent}/{*path}", any(receive_for_agent))
        .route("/webhooks/github", post(github_app::receive))
}

async fn receive_event(State(engine): State<Arc<Engine>>, route: Route, request: Request) -> Reply {
    let project = engine.projects.get(&route.project).await?;
    let event = engine.definitions.event(&project, route.text("name")).await?;
    receive(&engine, &project, event.endpoint(), request).await
}

async fn receive_for_agent(State(engine): State<Arc<Engine>>, route: Route, request: Request) -> Reply {
    let project = engine.projects.get(&route.project).await?;
    let agent = route.text("agent");
    project.require_readable(Folder::Recipes, agent).map_err(Error::unreadable)?;
    let endpoint = project.hook_endpoint(agent, route.text("path"));
    receive(&engine, &project, endpoint, request).await
}

/// Delivers to the endpoint at the request's path, if there is one, and records a refusal.
async fn receive(
    engine: &Engine,
    project: &Project,
    endpoint: Option<Endpoint<'_>>,
    request: Request,
) -> Reply {
    let endpoint = endpoint
        .filter(|endpoint| endpoint.event.enabled)
        .ok_or_else(|| Error::NotFound(format!("no enabled webhook is at {}", request.uri().path())))?;

    let mut facts = DeliveryFacts::default();
    let problem = match deliver(engine, project, &endpoint, request, &mut facts).await {
        Ok(response) => return Ok(response),
        Err(problem) => problem,
    };
    facts.record_refusal(engine, project, &endpoint.name, &problem).await;
    if problem.status_code() == StatusCode::METHOD_NOT_ALLOWED {
        let allowed: Vec<_> = endpoint.event.methods.iter().map(|method| method.word()).collect();
        return Ok(([(header::ALLOW, allowed.join(", "))], problem).into_response());
    }
    Err(problem)
}

async fn deliver(
    engine: &Engine,
    project: &Project,
    endpoint: &Endpoint<'_>,
    request: Request,
    facts: &mut DeliveryFacts,
) -> Reply {
    let event = endpoint.event;
    let delivery = Delivery::read(project, request).await?;
    facts.note_arrival(&event.auth, &delivery);
    if let Some(answer) = providers::probe(engine, project.name(), &event.auth, &delivery).await? {
        return Ok(answer);
    }
    if !event.methods.iter().any(|method| method.word() == delivery.method) {
        return Err(Problem::method_not_allowed(&delivery.method));
    }
    let verified = verify(engine, project, &event.auth, &delivery, facts).await?;
    if let Some(answer) = verified.handshake() {
        return Ok(answer);
    }
    let admission = admit(engine, endpoint, &verified).await?;
    let skip_reason = admission.skip_reason();
    if let Some(reason) = skip_reason {
        facts.record_skip(engine, project, &endpoint.name, reason).await;
    }
    Ok(reply::to_sender(engine, &verified, endpoint, admission).await)
}
