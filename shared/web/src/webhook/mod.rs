//! Webhooks: a delivery is verified, read, admitted and answered as its provider expects.

mod admit;
mod delivery;
mod github_app;
mod payload;
mod providers;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use axum::routing::{any, post};
pub use delivery::Delivery;
use oncue_engine::dispatch::Dispatched;
use oncue_engine::refusals::Refusal;
use oncue_engine::subject::RunRef;
use oncue_engine::{Engine, Error};
use oncue_model::definitions::auth::Auth;
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::folder::Folder;
use oncue_model::values::outcome::Status;
use oncue_model::values::secret::{Secret, expose};
use oncue_model::{Json, Word};
pub use providers::provider;
use serde_json::json;

pub(crate) use self::admit::admit_again;
use self::admit::{Admission, Verified};
use crate::Routes;
use crate::problem::{Problem, Reply};
use crate::request::Route;

/// Names the run in every reply to an accepted delivery, whatever its body.
pub const RUN_HEADER: &str = "oncue-run-id";

pub(crate) fn routes() -> Routes {
    let paths =
        ["/events/{name}", "/events/{name}/", "/hooks/{agent}", "/hooks/{agent}/", "/hooks/{agent}/{*path}"];
    paths
        .into_iter()
        .fold(Routes::new(), |routes, path| routes.route(path, any(receive)))
        .route("/webhooks/github", post(github_app::receive))
}

async fn receive(State(engine): State<Arc<Engine>>, route: Route, request: Request) -> Reply {
    let (project, [name, agent, path]) =
        (engine.project(&route.project).await?, ["name", "agent", "path"].map(|name| route.text(name)));
    project.require_readable(Folder::Recipes, agent).map_err(Error::Unreadable)?;
    let of_a_file =
        if name.is_empty() { project.hook_endpoint(agent, path) } else { project.event_endpoint(name) };
    let written = if of_a_file.is_none() {
        engine.run_time_definition(&project, Folder::Events, name).await?
    } else {
        None
    };
    let endpoint = of_a_file.or_else(|| written.as_ref()?.endpoint());
    let endpoint = endpoint
        .filter(|endpoint| endpoint.event.enabled)
        .ok_or_else(|| Error::NotFound(format!("no enabled webhook is at {}", request.uri().path())))?;
    let (event, mut seen) = (endpoint.event, Seen::default());
    let answered = async {
        let delivery = seen.read(&project, &event.auth, request).await?;
        if let Some(answer) = providers::probe(&engine, project.name(), &event.auth, &delivery).await? {
            return Ok(answer);
        } else if !event.methods.iter().any(|method| method.word() == delivery.method) {
            return Err(Problem::method_not_allowed(&delivery.method));
        }
        let verified = verify(&engine, &project, &event.auth, &delivery, &mut seen).await?;
        if let Some(answer) = verified.handshake() {
            return Ok(answer);
        }
        let admission = verified.admit(&engine, &endpoint).await?;
        seen.note_if_skipped(&engine, &project, &endpoint, &admission).await;
        Ok(answer(&engine, &verified, &endpoint, admission).await)
    };
    let problem = match answered.await {
        Ok(response) => return Ok(response),
        Err(problem) => problem,
    };
    seen.note(&engine, &project, &endpoint.name, problem.status, problem.detail.clone()).await;
    let allowed = (problem.status == 405).then(|| {
        [(header::ALLOW, event.methods.iter().map(|method| method.word()).collect::<Vec<_>>().join(", "))]
    });
    Ok((allowed, problem).into_response())
}

/// What has been learnt of a delivery so far, for the record of refusals.
#[derive(Default)]
struct Seen {
    id: Option<String>,
    body_bytes: usize,
    is_authentic: bool,
}

impl Seen {
    async fn read(&mut self, project: &Project, auth: &Auth, request: Request) -> Reply<Delivery> {
        let delivery = Delivery::read(project, request).await?;
        (self.id, self.body_bytes) = (provider(auth).delivery_id(&delivery, None), delivery.body.len());
        Ok(delivery)
    }

    async fn note(&self, engine: &Engine, project: &Project, endpoint: &str, status: u16, reason: String) {
        let refusal =
            Refusal { status, reason, delivery: self.id.clone(), body_bytes: self.body_bytes, unrecorded: 0 };
        engine.note_refusal(project.name(), endpoint, self.is_authentic, refusal).await;
    }

    fn note_if_skipped(
        &self,
        engine: &Engine,
        project: &Project,
        endpoint: &Endpoint,
        admission: &Admission,
    ) -> impl Future<Output = ()> {
        let reason = if let Admission::Skipped(field, why) = admission {
            Some(format!("{field}: {why}"))
        } else {
            None
        };
        async move {
            if let Some(reason) = reason {
                self.note(engine, project, &endpoint.name, 200, reason).await;
            }
        }
    }
}

/// Nothing is parsed before the signature has been checked.
async fn verify<'a>(
    engine: &Engine,
    project: &'a Project,
    auth: &'a Auth,
    delivery: &'a Delivery,
    seen: &mut Seen,
) -> Reply<Verified<'a>> {
    let (provider, secret) = (provider(auth), authenticate(engine, project, auth, delivery).await?);
    seen.is_authentic = true;
    let content = payload::read(delivery, provider.vouches_for_query()).await?;
    let payload = provider.payload(delivery, content.payload).map_err(Problem::unreadable)?;
    seen.id = seen.id.take().or_else(|| provider.delivery_id(delivery, Some(&payload)));
    Ok(Verified { project, provider, delivery, secret, payload, attachments: content.attachments })
}

/// Gives the secret that the sender proved to know.
async fn authenticate(
    engine: &Engine,
    project: &Project,
    auth: &Auth,
    delivery: &Delivery,
) -> Reply<Option<Secret>> {
    if auth.provider == oncue_model::definitions::auth::Provider::None {
        return Ok(None);
    }
    let mut reasons = Vec::new();
    for name in &auth.secrets {
        let Some(secret) = engine.secret(project.name(), name).await? else { continue };
        match provider(auth).verify(delivery, expose(&secret), engine.now()) {
            Ok(()) => return Ok(Some(secret)),
            Err(why) => reasons.push(why),
        }
    }
    reasons.dedup();
    // The secret's name is not for strangers: it may be a value that was pasted in its place.
    let closed =
        || Problem::secret_missing("the event's secret has no value; set it with `oncue secret set`");
    Err(if reasons.is_empty() {
        closed()
    } else {
        Problem::unauthorized(reasons.join("; with another secret, "))
    })
}

impl Verified<'_> {
    fn handshake(&self) -> Option<Response> {
        self.provider.handshake(self.delivery, &self.payload, self.secret.as_ref().map_or("", expose))
    }
}

async fn answer(
    engine: &Engine,
    verified: &Verified<'_>,
    endpoint: &Endpoint<'_>,
    admission: Admission,
) -> Response {
    let usual = |status, body: Json| {
        verified.provider.reply(&verified.payload, (status, axum::Json(body)).into_response())
    };
    let (run, custom) = match admission {
        Admission::Skipped(field, _) => return usual(StatusCode::OK, Json::object([("skipped", field)])),
        Admission::Accepted { run: None, deduplicated, reply } => {
            return reply.unwrap_or_else(|| {
                usual(StatusCode::ACCEPTED, Json::of(&json!({"runId": null, "deduplicated": deduplicated})))
            });
        }
        Admission::Accepted { run: Some(run), reply, .. } => (run, reply),
    };
    let reply = match (awaited_output(engine, verified.project, endpoint, &run).await, custom) {
        (Some(output), None)
            if endpoint.event.auth.provider == oncue_model::definitions::auth::Provider::Twilio =>
        {
            providers::twiml(
                oncue_model::json::at(output.raw(), &["value"]).map(oncue_model::json::plain_text),
            )
        }
        (Some(output), custom) => {
            (custom.map_or(StatusCode::OK, |custom| custom.status()), axum::Json(output)).into_response()
        }
        (None, Some(custom)) => custom,
        (None, None) => usual(StatusCode::ACCEPTED, Json::of(&run)),
    };
    ([(RUN_HEADER, run.run_id.to_string())], reply).into_response()
}

/// The run is accepted whatever happens here, so a failure to wait is no failure of the request.
async fn awaited_output(
    engine: &Engine,
    project: &Project,
    endpoint: &Endpoint<'_>,
    dispatched: &Dispatched,
) -> Option<Json> {
    let (patience, run) =
        (endpoint.event.wait?, RunRef { project: project.name().clone(), id: dispatched.run_id });
    let run = engine.await_run(&run, patience, |run| run.status.has_ended()).await.ok()?;
    engine
        .output(&run)
        .await
        .ok()
        .map(|output| output.into_inner())
        .filter(|_| run.status == Status::Completed)
}
