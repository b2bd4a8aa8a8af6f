//! What the sender of a verified delivery is answered.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use oncue_engine::Engine;
use oncue_engine::run::RunRef;
use oncue_model::definitions::auth::Provider as ProviderName;
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use oncue_model::{Json, json};

use super::admit::Admission;
use super::providers::twiml;
use super::verify::Verified;

/// Names the run in every reply to an accepted delivery, whatever its body.
pub const RUN_HEADER: &str = "oncue-run-id";

pub async fn to_sender(
    engine: &Engine,
    verified: &Verified<'_>,
    endpoint: &Endpoint<'_>,
    admission: Admission,
) -> Response {
    match admission {
        Admission::Skipped { field, .. } => {
            usual(verified, StatusCode::OK, Json::object([("skipped", field)]))
        }
        Admission::Accepted { run: None, custom_reply: Some(reply), .. } => reply,
        Admission::Accepted { run: None, custom_reply: None, deduplicated } => {
            let body = serde_json::json!({"runId": null, "deduplicated": deduplicated});
            usual(verified, StatusCode::ACCEPTED, Json::of(&body))
        }
        Admission::Accepted { run: Some(run), custom_reply, .. } => {
            let reply = match awaited_output(engine, verified.project, endpoint, run.run_id).await {
                Some(output) => with_output(endpoint, output, custom_reply),
                None => custom_reply.unwrap_or_else(|| usual(verified, StatusCode::ACCEPTED, Json::of(&run))),
            };
            ([(RUN_HEADER, run.run_id.to_string())], reply).into_response()
        }
    }
}

/// oncue's own reply, in the form that the provider requires.
fn usual(verified: &Verified<'_>, status: StatusCode, body: Json) -> Response {
    verified.provider.reply(&verified.payload, (status, axum::Json(body)).into_response())
}

/// The run's output takes the place of a custom reply's body, but keeps its status.
fn with_output(endpoint: &Endpoint<'_>, output: Json, custom_reply: Option<Response>) -> Response {
    match custom_reply {
        Some(custom_reply) => (custom_reply.status(), axum::Json(output)).into_response(),
        None if endpoint.event.auth.provider == ProviderName::Twilio => {
            twiml(json::at(output.raw(), &["value"]).map(json::plain_text))
        }
        None => axum::Json(output).into_response(),
    }
}

/// The output of the run, if the event has a `wait` and the run completes within it. The run is accepted
/// whatever happens here, so a failure to wait is no failure of the request.
async fn awaited_output(
    engine: &Engine,
    project: &Project,
    endpoint: &Endpoint<'_>,
    id: RunId,
) -> Option<Json> {
    let timeout = endpoint.event.wait?;
    let reference = RunRef { project: project.name().clone(), id };
    let run = engine.runs.wait_for(&reference, timeout, |run| run.has_ended()).await.ok()?;
    if run.status() != Status::Completed {
        return None;
    }
    Some(engine.views.output(&run).await.ok()?.into_inner())
}
