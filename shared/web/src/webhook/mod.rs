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
        .route("/events/{name}", any(receive))
        .route("/events/{name}/", any(receive))
        .route("/hooks/{agent}", any(receive))
        .route("/hooks/{agent}/", any(receive))
        .route("/hooks/{agent}/{*path}", any(receive))
        .route("/webhooks/github", post(github_app::receive))
}

/// Finds the endpoint at the request's path, and records the delivery if the endpoint refuses it.
async fn receive(State(engine): State<Arc<Engine>>, route: Route, request: Request) -> Reply {
    let project = engine.projects.get(&route.project).await?;
    // A path has one of these two, and the other is empty.
    let event_name = route.text("name");
    let agent = route.text("agent");
    project.require_readable(Folder::Recipes, agent).map_err(Error::unreadable)?;
    let event = engine.definitions.event(&project, event_name).await?;
    let endpoint = event
        .endpoint()
        .or_else(|| project.hook_endpoint(agent, route.text("path")))
        .filter(|endpoint| endpoint.event.enabled)
        .ok_or_else(|| Error::NotFound(format!("no enabled webhook is at {}", request.uri().path())))?;

    let mut facts = DeliveryFacts::default();
    let problem = match deliver(&engine, &project, &endpoint, request, &mut facts).await {
        Ok(response) => return Ok(response),
        Err(problem) => problem,
    };
    facts.record_refusal(&engine, &project, &endpoint.name, &problem).await;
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
