//! What an endpoint does with a delivery that has been verified and read, when it comes and when it is replayed.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use oncue_engine::dispatch::Dispatched;
use oncue_engine::flow::Flow;
use oncue_engine::run::{Origin, Run};
use oncue_engine::signals::Signal;
use oncue_engine::start::{Claim, Start, key};
use oncue_engine::{Engine, Error};
use oncue_model::definitions::action::{Action, Work};
use oncue_model::definitions::event::Event;
use oncue_model::expression::Scope;
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::envelope::{Attachment, Keys, RunId};
use oncue_model::values::masking::{Occurrence, SecretValues};
use oncue_model::values::outcome::SkipReason;
use oncue_model::values::secret::{Secret, expose};
use oncue_model::{Json, json};

use super::providers::{Provider, provider};
use super::{Delivery, payload};
use crate::problem::{Problem, Reply};

/// The variables of an event's expressions that come from the request, and are not stored with a run.
const OF_THE_REQUEST: [&str; 3] = ["headers", "query", "bodyHash"];
/// Beside those, a kept request has the provider's id for the delivery.
const DELIVERY_ID: &str = "deliveryId";

pub struct Verified<'a> {
    pub project: &'a Project,
    pub provider: Provider<'a>,
    pub delivery: &'a Delivery,
    pub secret: Option<Secret>,
    pub payload: Json,
    pub attachments: Vec<Attachment>,
}

pub enum Admission {
    /// With the field that ruled it out, and why.
    Skipped(&'static str, String),
    Accepted {
        /// Absent if the delivery is only for workflows that wait.
        run: Option<Dispatched>,
        deduplicated: bool,
        /// From the event's `respond`.
        reply: Option<Response>,
    },
}

/// A delivery, as an endpoint's definition sees it.
struct Candidate<'a> {
    project: &'a Project,
    endpoint: &'a Endpoint<'a>,
    provider: &'a Provider<'a>,
    payload: &'a Json,
    attachments: &'a [Attachment],
    /// Gives those of [`OF_THE_REQUEST`], and [`DELIVERY_ID`].
    request: Scope<'a>,
}

enum Decision {
    RuledOut(String),
    /// This field could not be evaluated, and without it nobody knows what to do with the delivery.
    Failed(&'static str, String),
    Admitted(Box<Admitted>),
}

struct Admitted {
    /// Absent if the delivery is only for workflows that wait.
    start: Option<Start>,
    correlation: Option<Correlation>,
    reply: Option<Response>,
}

struct Correlation {
    key: String,
    idempotency_key: Option<String>,
}

impl Candidate<'_> {
    fn variable(&self, name: &str) -> Option<Json> {
        self.project.trigger_variable(name, self.payload, None).or_else(|| (self.request)(name))
    }

    fn decide(&self) -> Reply<Decision> {
        let event = self.endpoint.event;
        let scope = |name: &str| self.variable(name);
        match event.filter.as_ref().map(|filter| (filter, filter.holds(&scope))) {
            Some((filter, Ok(false))) => {
                return Ok(Decision::RuledOut(format!("`{}` is false", filter.source())));
            }
            Some((_, Err(error))) => return Ok(Decision::Failed("filter", error.to_string())),
            _ => event
                .schema
                .iter()
                .try_for_each(|schema| schema.check(self.payload))
                .map_err(Problem::invalid)?,
        }
        let mut notes = Vec::new();
        let idempotency_key = match &event.idempotency_key {
            Some(template) => key("idempotencyKey", Some(template), &scope, &mut notes),
            None => (self.request)(DELIVERY_ID).and_then(|id| id.read().ok()),
        };
        let correlation_key = key("correlationKey", event.correlation_key.as_ref(), &scope, &mut notes);
        let reply = custom_reply(event, &scope, &mut notes);
        if event.trigger.is_none() && correlation_key.is_none() {
            return Ok(Decision::Failed("correlationKey", notes.join("; ")));
        }
        let start = self.start_of_action().map(|mut start| {
            // A recipe's triggers share one scope of keys, and each that matches a delivery is to run.
            start.keys.idempotency = match (&self.endpoint.recipes_own, &idempotency_key) {
                (Some(Some(id)), Some(key)) => Some(format!("{key}:{id}")),
                _ => idempotency_key.clone(),
            };
            start.notes.append(&mut notes);
            start.control(&event.flow, &self.endpoint.name, &scope);
            start.request = start.skip.is_some().then(|| self.request_to_keep());
            start
        });
        let correlation = correlation_key.map(|key| Correlation { key, idempotency_key });
        Ok(Decision::Admitted(Box::new(Admitted { start, correlation, reply })))
    }

    /// `None` if the event has no action.
    fn start_of_action(&self) -> Option<Start> {
        let trigger = self.endpoint.event.trigger.as_ref()?;
        let scope = |name: &str| self.variable(name);
        let mut start = Start::by(
            trigger,
            self.endpoint.trigger.clone(),
            self.provider.source,
            self.payload.clone(),
            &scope,
        );
        if self.endpoint.recipes_own.is_some() {
            start.claim = Claim::Recipe;
        }
        if trigger.concurrency_key.is_none() {
            start.keys.concurrency = self.provider.concurrency_key(self.payload);
        }
        start.attachments = self.attachments.to_vec();
        Some(start)
    }

    /// The run that stands for a delivery to an event without an action.
    fn start_of_record(&self) -> Reply<Start> {
        let work = Work::Delivery(self.endpoint.name.parse().map_err(Error::Invalid)?);
        let action = Action { work, params: Json::empty_object(), run_as: None };
        let mut start =
            Start::new(action, self.endpoint.trigger.clone(), self.provider.source, self.payload.clone());
        start.attachments = self.attachments.to_vec();
        start.origin.silent = true;
        Ok(start)
    }

    /// A skipped run from which the delivery can be replayed. It claims no key, and no hook hears of it.
    fn start_to_keep(&self, why: String) -> Reply<Start> {
        let mut start = self.start_of_action().map_or_else(|| self.start_of_record(), Ok)?;
        start.keys = Keys::default();
        start.skip = Some((SkipReason::Validation, why));
        start.request = Some(self.request_to_keep());
        start.origin.silent = true;
        Ok(start)
    }

    fn request_to_keep(&self) -> Json {
        Json::object(
            OF_THE_REQUEST
                .into_iter()
                .chain([DELIVERY_ID])
                .filter_map(|name| Some((name, (self.request)(name)?))),
        )
    }

    /// Tells the workflows that wait, and answers whether they had been told before.
    async fn signal(
        &self,
        engine: &Engine,
        correlation: Option<Correlation>,
        started: Option<RunId>,
    ) -> Reply<bool> {
        let Some(Correlation { key, idempotency_key }) = &correlation else { return Ok(false) };
        let idempotency_key = idempotency_key.as_deref();
        let signal =
            Signal { event: &self.endpoint.name, key, idempotency_key, payload: self.payload, started };
        Ok(engine.signal(self.project, signal).await?)
    }
}

impl Verified<'_> {
    fn of_the_request(&self, name: &str) -> Option<Json> {
        match name {
            "headers" => {
                let mut own = SecretValues::default();
                self.secret.iter().for_each(|secret| own.add(expose(secret)));
                Some(own.mask_json(&self.delivery.headers_json(), Occurrence::Unmistakable))
            }
            "query" => payload::form(self.delivery.query.as_bytes()).ok(),
            "bodyHash" => Some(Json::of(&self.delivery.body_hash())),
            DELIVERY_ID => {
                self.provider.delivery_id(self.delivery, Some(&self.payload)).map(|id| Json::of(&id))
            }
            _ => None,
        }
    }

    pub async fn admit(&self, engine: &Engine, endpoint: &Endpoint<'_>) -> Reply<Admission> {
        let candidate = Candidate {
            project: self.project,
            endpoint,
            provider: &self.provider,
            payload: &self.payload,
            attachments: &self.attachments,
            request: &|name| self.of_the_request(name),
        };
        let admitted = match candidate.decide()? {
            Decision::RuledOut(why) => return Ok(Admission::Skipped("filter", why)),
            Decision::Failed(field, why) => {
                engine.dispatch(self.project, candidate.start_to_keep(format!("{field}: {why}"))?).await?;
                return Ok(Admission::Skipped(field, why));
            }
            Decision::Admitted(admitted) => admitted,
        };

        let run = match admitted.start {
            Some(start) => Some(engine.dispatch(self.project, start).await?),
            None => None,
        };
        let deduplicated =
            candidate.signal(engine, admitted.correlation, run.as_ref().map(|run| run.run_id)).await?;
        Ok(Admission::Accepted { run, deduplicated, reply: admitted.reply })
    }
}

/// Admits a delivery that was kept as the skipped `run` again, under today's `endpoint`. `dispatch` starts its run.
pub async fn admit_again<F: Future<Output = Reply<Dispatched>>>(
    engine: &Engine,
    project: &Project,
    endpoint: &Endpoint<'_>,
    run: &Run,
    request: &Json,
    dispatch: impl FnOnce(Start) -> F,
) -> Reply<Dispatched> {
    let candidate = Candidate {
        project,
        endpoint,
        provider: &provider(&endpoint.event.auth),
        payload: &engine.input(run).await?.payload,
        attachments: &engine.read_files(run).await?,
        request: &|name| json::at(request.raw(), &[name]).map(Json::from),
    };
    let refused =
        |why: String| Problem::from(Error::Invalid(format!("the delivery cannot be replayed: {why}")));
    let admitted = match candidate.decide()? {
        Decision::RuledOut(why) => return Err(refused(format!("filter: {why}"))),
        Decision::Failed(field, why) => return Err(refused(format!("{field}: {why}"))),
        Decision::Admitted(admitted) => admitted,
    };
    let mut start = admitted.start.map_or_else(|| candidate.start_of_record(), Ok)?;
    if let Some((_, why)) = start.skip {
        return Err(refused(why));
    }
    // A delivery whose action alone had failed holds its key itself. Any other claims it now, so that it runs once
    // however often it is redelivered and replayed.
    start.keys.idempotency.take_if(|_| run.envelope.idempotency_key.is_some());
    start.flow = Flow { throttle: start.flow.throttle, ..Flow::default() };
    start.origin = Origin { silent: start.origin.silent, ..run.origin_of_replay() };
    let dispatched = dispatch(start).await?;
    // Waiting workflows heard of a delivery whose action alone had failed when it came.
    if run.origin.silent {
        candidate.signal(engine, admitted.correlation, Some(dispatched.run_id)).await?;
    }
    Ok(dispatched)
}

/// A body that cannot be evaluated is left out, and the run's log says why: the delivery is accepted all the same.
fn custom_reply(event: &Event, scope: Scope, notes: &mut Vec<String>) -> Option<Response> {
    let respond = event.respond.as_ref()?;
    let (status, evaluated) =
        (StatusCode::from_u16(respond.status).ok()?, respond.body.as_ref().map(|body| body.value(scope)));
    let body = evaluated
        .and_then(|body| body.map_err(|why| notes.push(format!("the reply had no body: {why}"))).ok());
    Some(match body.map(|body| body.read::<String>().map_err(|_| body)) {
        Some(Ok(text)) if respond.is_xml => {
            (status, [(header::CONTENT_TYPE, "text/xml; charset=utf-8")], text).into_response()
        }
        Some(Ok(text)) => (status, text).into_response(),
        Some(Err(json)) => (status, axum::Json(json)).into_response(),
        None => status.into_response(),
    })
}
