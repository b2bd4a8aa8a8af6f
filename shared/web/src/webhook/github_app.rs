//! `/webhooks/github`: one URL for the `github` triggers of all recipes.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use oncue_engine::{Engine, Error};
use oncue_model::definitions::auth::Auth;
use oncue_model::json;
use oncue_model::project::{GITHUB_ENDPOINT, Project};
use oncue_model::values::folder::Folder;
use serde_json::{Value, json};

use super::admit::{Admission, admit};
use super::delivery::Delivery;
use super::refusal::DeliveryFacts;
use super::verify::{Verified, verify};
use crate::problem::Reply;
use crate::request::Route;

pub async fn receive(State(engine): State<Arc<Engine>>, route: Route, request: Request) -> Reply {
    let project = engine.projects.get(&route.project).await?;
    let auth =
        project.config.github.as_ref().ok_or_else(|| Error::NotFound("oncue.yaml has no `github`".into()))?;
    let mut facts = DeliveryFacts::default();
    let problem = match deliver(&engine, &project, auth, request, &mut facts).await {
        Ok(response) => return Ok(response),
        Err(problem) => problem,
    };
    facts.record_refusal(&engine, &project, GITHUB_ENDPOINT, &problem).await;
    Err(problem)
}

async fn deliver(
    engine: &Engine,
    project: &Project,
    auth: &Auth,
    request: Request,
    facts: &mut DeliveryFacts,
) -> Reply {
    let delivery = Delivery::read(project, request).await?;
    facts.note_arrival(auth, &delivery);
    let verified = verify(engine, project, auth, &delivery, facts).await?;
    if let Some(answer) = verified.handshake() {
        return Ok(answer);
    }
    // A recipe that cannot be read may be one that wants the delivery.
    project.require_all_readable(Folder::Recipes).map_err(Error::unreadable)?;
    let runs = admit_to_listeners(engine, &verified, facts).await?;
    Ok((StatusCode::ACCEPTED, axum::Json(json!({"delivery": facts.id, "runs": runs}))).into_response())
}

/// Offers the delivery to each trigger that listens for its event, and lists the runs that it started.
async fn admit_to_listeners(
    engine: &Engine,
    verified: &Verified<'_>,
    facts: &DeliveryFacts,
) -> Reply<Vec<Value>> {
    let project = verified.project;
    let text_at = |path: &[&str]| json::at(verified.payload.raw(), path).map(json::plain_text);
    let event = verified.delivery.header("x-github-event").unwrap_or_default();
    let action = text_at(&["action"]);
    let is_from_a_bot = text_at(&["sender", "type"]).as_deref() == Some("Bot");
    let listeners: Vec<_> = project
        .github_endpoints()
        .filter(|(_, trigger, _)| trigger.event.enabled && trigger.listens_for(&event, action.as_deref()))
        .collect();

    let mut runs = Vec::new();
    let mut failure = None;
    for (agent, trigger, endpoint) in listeners {
        let admission = if is_from_a_bot && !trigger.bots {
            Ok(Admission::Skipped { field: "bots", why: "the sender is a bot".into() })
        } else {
            admit(engine, &endpoint, verified).await
        };
        match admission {
            Ok(Admission::Accepted { run: Some(run), .. }) => runs.push(json!({
                "agent": agent,
                "trigger": endpoint.trigger,
                "runId": run.run_id,
                "deduplicated": run.deduplicated,
            })),
            Ok(admission) => {
                let skip_reason = admission.skip_reason();
                if let Some(reason) = skip_reason {
                    facts.record_skip(engine, project, &endpoint.name, reason).await;
                }
            }
            // One trigger's refusal does not concern the others, nor the sender.
            Err(problem) if problem.status < 500 => {
                facts.record_refusal(engine, project, &endpoint.name, &problem).await;
            }
            // oncue's own failure is the reply, so that the delivery can be sent again.
            Err(problem) => failure = Some(problem),
        }
    }
    match failure {
        Some(problem) => Err(problem),
        None => Ok(runs),
    }
}
