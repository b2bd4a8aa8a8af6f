//! `/webhooks/github`: one URL for the `github` triggers of all recipes.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::IntoResponse;
use oncue_engine::{Engine, Error};
use oncue_model::json;
use oncue_model::project::GITHUB_ENDPOINT;
use oncue_model::values::folder::Folder;
use serde_json::json;

use super::admit::Admission;
use super::{Seen, verify};
use crate::problem::{Problem, Reply};
use crate::request::Route;

pub async fn receive(State(engine): State<Arc<Engine>>, route: Route, request: Request) -> Reply {
    let (project, mut seen) = (engine.project(&route.project).await?, Seen::default());
    let auth =
        project.config.github.as_ref().ok_or_else(|| Error::NotFound("oncue.yaml has no `github`".into()))?;
    let answered = async {
        let delivery = seen.read(&project, auth, request).await?;
        let verified = verify(&engine, &project, auth, &delivery, &mut seen).await?;
        if let Some(answer) = verified.handshake() {
            return Ok(answer);
        }
        // A recipe that cannot be read may be one that wants the delivery.
        project.require_all_readable(Folder::Recipes).map_err(Error::Unreadable)?;
        let text = |path: &[&str]| json::at(verified.payload.raw(), path).map(json::plain_text);
        let (event, action, is_bot) = (
            delivery.header("x-github-event").unwrap_or_default(),
            text(&["action"]),
            text(&["sender", "type"]).as_deref() == Some("Bot"),
        );
        let (mut runs, mut failure) = (Vec::new(), None);
        let listening: Vec<_> = project
            .github_endpoints()
            .filter(|(_, trigger, _)| trigger.event.enabled && trigger.listens_for(&event, action.as_deref()))
            .collect();
        for (agent, trigger, endpoint) in listening {
            let admitted = match is_bot && !trigger.bots {
                true => Ok(Admission::Skipped("bots", "the sender is a bot".into())),
                false => verified.admit(&engine, &endpoint).await,
            };
            match admitted {
                Ok(Admission::Accepted { run: Some(run), .. }) => runs.push(json!({"agent": agent, "trigger": endpoint.trigger, "runId": run.run_id, "deduplicated": run.deduplicated})),
                Ok(other) => seen.note_if_skipped(&engine, &project, &endpoint, &other).await,
                // One trigger's objection is nothing to the others. A failure of ours asks for the delivery again.
                Err(problem) if problem.status < 500 => seen.note(&engine, &project, &endpoint.name, problem.status, problem.detail).await,
                Err(problem) => failure = Some(problem),
            }
        }
        failure.map_or(
            Ok((StatusCode::ACCEPTED, axum::Json(json!({"delivery": seen.id, "runs": runs})))
                .into_response()),
            Err::<_, Problem>,
        )
    };
    let answered = answered.await;
    if let Err(Problem { status, detail, .. }) = &answered {
        seen.note(&engine, &project, GITHUB_ENDPOINT, *status, detail.clone()).await;
    }
    answered
}
