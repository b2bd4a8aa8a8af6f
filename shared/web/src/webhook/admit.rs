//! Carrying out an endpoint's decision on a delivery, when it comes and when it is replayed.

use axum::response::Response;
use oncue_engine::dispatch::{Dispatched, Start};
use oncue_engine::run::{FlowRules, Origin, Run};
use oncue_engine::waits::Signal;
use oncue_engine::{Engine, Error};
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::envelope::RunId;
use oncue_model::values::masking::{Occurrence, SecretValues};
use oncue_model::values::secret::expose;
use oncue_model::{Json, json};

use super::candidate::{Candidate, Correlation, DELIVERY_ID, Decision};
use super::payload;
use super::providers::provider;
use super::verify::Verified;
use crate::problem::{Problem, Reply};

pub enum Admission {
    Skipped {
        /// The field of the definition that ruled the delivery out.
        field: &'static str,
        why: String,
    },
    Accepted {
        /// Absent if the delivery is only for workflows that wait.
        run: Option<Dispatched>,
        /// Whether the workflows that wait had been given the delivery before.
        deduplicated: bool,
        /// From the event's `respond`.
        custom_reply: Option<Response>,
    },
}

impl Admission {
    pub fn skip_reason(&self) -> Option<String> {
        match self {
            Self::Skipped { field, why } => Some(format!("{field}: {why}")),
            Self::Accepted { .. } => None,
        }
    }
}

pub async fn admit(engine: &Engine, endpoint: &Endpoint<'_>, verified: &Verified<'_>) -> Reply<Admission> {
    let candidate = Candidate {
        project: verified.project,
        endpoint,
        provider: &verified.provider,
        payload: &verified.payload,
        attachments: &verified.attachments,
        request: &|name| request_variable(verified, name),
    };
    let admitted = match candidate.decide()? {
        Decision::Filtered { why } => return Ok(Admission::Skipped { field: "filter", why }),
        Decision::Failed { field, why } => {
            engine
                .dispatcher
                .dispatch(verified.project, candidate.start_to_keep(format!("{field}: {why}"))?)
                .await?;
            return Ok(Admission::Skipped { field, why });
        }
        Decision::Admitted(admitted) => admitted,
    };
    let run = match admitted.start {
        Some(start) => Some(engine.dispatcher.dispatch(verified.project, start).await?),
        None => None,
    };
    let started = run.as_ref().map(|run| run.run_id);
    let deduplicated = signal(engine, &candidate, admitted.correlation, started).await?;
    Ok(Admission::Accepted { run, deduplicated, custom_reply: admitted.custom_reply })
}

fn request_variable(verified: &Verified<'_>, name: &str) -> Option<Json> {
    let delivery = verified.delivery;
    match name {
        "headers" => {
            // Some providers send the secret itself in a header.
            let mut secrets = SecretValues::default();
            if let Some(secret) = &verified.secret {
                secrets.add(expose(secret));
            }
            Some(secrets.mask_json(&delivery.headers_json(), Occurrence::Unmistakable))
        }
        "query" => payload::form(delivery.query.as_bytes()).ok(),
        "bodyHash" => Some(Json::of(&delivery.body_hash())),
        DELIVERY_ID => {
            verified.provider.delivery_id(delivery, Some(&verified.payload)).map(|id| Json::of(&id))
        }
        _ => None,
    }
}

/// Admits a delivery that was kept as the skipped `run` again, under the `endpoint` as it is now. `dispatch`
/// starts its new run.
pub async fn admit_again<F: Future<Output = Reply<Dispatched>>>(
    engine: &Engine,
    project: &Project,
    endpoint: &Endpoint<'_>,
    run: &Run,
    kept_request: &Json,
    dispatch: impl FnOnce(Start) -> F,
) -> Reply<Dispatched> {
    let input = engine.run_data.input(run).await?;
    let attachments = engine.run_data.attachments(run).await?;
    let candidate = Candidate {
        project,
        endpoint,
        provider: &provider(&endpoint.event.auth),
        payload: &input.payload,
        attachments: &attachments,
        request: &|name| json::at(kept_request.raw(), &[name]).map(Json::from),
    };
    let admitted = match candidate.decide()? {
        Decision::Filtered { why } => return Err(not_replayable(&format!("filter: {why}"))),
        Decision::Failed { field, why } => return Err(not_replayable(&format!("{field}: {why}"))),
        Decision::Admitted(admitted) => admitted,
    };
    let mut start = match admitted.start {
        Some(start) => start,
        None => candidate.start_without_action()?,
    };
    if let Some(skip) = &start.skip {
        return Err(not_replayable(&skip.why));
    }
    // If only the action failed when the delivery came, the skipped run has claimed the idempotency key
    // already. Otherwise the replay claims it, so that the delivery runs once however often it is redelivered
    // and replayed.
    if run.envelope.idempotency_key.is_some() {
        start.keys.idempotency = None;
    }
    start.flow = FlowRules { throttle: start.flow.throttle, ..FlowRules::default() };
    start.origin = Origin { silent: start.origin.silent, ..Origin::replay_of(run) };
    let dispatched = dispatch(start).await?;
    // A kept run is silent unless only its action failed, and in that case the waiting workflows have been
    // told.
    if run.origin.silent {
        signal(engine, &candidate, admitted.correlation, Some(dispatched.run_id)).await?;
    }
    Ok(dispatched)
}

fn not_replayable(why: &str) -> Problem {
    Error::Invalid(format!("the delivery cannot be replayed: {why}")).into()
}

/// Gives the delivery to the workflows that wait for it, and answers whether they had been given it before.
async fn signal(
    engine: &Engine,
    candidate: &Candidate<'_>,
    correlation: Option<Correlation>,
    started: Option<RunId>,
) -> Reply<bool> {
    let Some(correlation) = correlation else { return Ok(false) };
    let signal = Signal {
        event: &candidate.endpoint.name,
        key: &correlation.key,
        idempotency_key: correlation.idempotency_key.as_deref(),
        payload: candidate.payload,
        started,
    };
    Ok(engine.signals.send(candidate.project, signal).await?)
}
