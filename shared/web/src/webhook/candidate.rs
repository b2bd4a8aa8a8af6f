//! What an endpoint's definition makes of a delivery. Nothing here does I/O.

use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use oncue_engine::Error;
use oncue_engine::dispatch::{KeyScope, Skip, Start, evaluate_key};
use oncue_model::Json;
use oncue_model::definitions::action::{Action, Work};
use oncue_model::definitions::event::Event;
use oncue_model::expression::Scope;
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::envelope::{Attachment, Keys};
use oncue_model::values::outcome::SkipReason;

use super::providers::Provider;
use crate::problem::{Problem, Reply};

/// The provider's id for the delivery, among the [`REQUEST_VARIABLES`].
pub const DELIVERY_ID: &str = "deliveryId";
/// What comes from the HTTP request. It is stored only with a delivery that is kept for a replay.
const REQUEST_VARIABLES: [&str; 4] = ["headers", "query", "bodyHash", DELIVERY_ID];

/// A delivery to an endpoint, whether it has just come or is being replayed.
pub struct Candidate<'a> {
    pub project: &'a Project,
    pub endpoint: &'a Endpoint<'a>,
    pub provider: &'a Provider<'a>,
    pub payload: &'a Json,
    pub attachments: &'a [Attachment],
    /// Gives the [`REQUEST_VARIABLES`].
    pub request: Scope<'a>,
}

pub enum Decision {
    /// The `filter` is false.
    Filtered {
        why: String,
    },
    /// `field` could not be evaluated, and without it nobody knows what to do with the delivery.
    Failed {
        field: &'static str,
        why: String,
    },
    Admitted(Box<Admitted>),
}

pub struct Admitted {
    /// Absent if the delivery is only for workflows that wait.
    pub start: Option<Start>,
    pub correlation: Option<Correlation>,
    /// From the event's `respond`.
    pub custom_reply: Option<Response>,
}

/// Which waiting workflows a delivery is for.
pub struct Correlation {
    pub key: String,
    pub idempotency_key: Option<String>,
}

impl Candidate<'_> {
    fn variable(&self, name: &str) -> Option<Json> {
        self.project.trigger_variable(name, self.payload, None).or_else(|| (self.request)(name))
    }

    pub fn decide(&self) -> Reply<Decision> {
        let event = self.endpoint.event;
        let scope = |name: &str| self.variable(name);
        if let Some(filter) = &event.filter {
            match filter.holds(&scope) {
                Ok(true) => {}
                Ok(false) => {
                    return Ok(Decision::Filtered { why: format!("`{}` is false", filter.source()) });
                }
                Err(error) => return Ok(Decision::Failed { field: "filter", why: error.to_string() }),
            }
        }
        if let Some(schema) = &event.schema {
            schema.check(self.payload).map_err(Problem::invalid)?;
        }
        let mut warnings = Vec::new();
        let idempotency_key = match &event.idempotency_key {
            Some(template) => evaluate_key("idempotencyKey", Some(template), &scope, &mut warnings),
            None => (self.request)(DELIVERY_ID).and_then(|id| id.read().ok()),
        };
        let correlation_key =
            evaluate_key("correlationKey", event.correlation_key.as_ref(), &scope, &mut warnings);
        let custom_reply = custom_reply(event, &scope, &mut warnings);
        if event.trigger.is_none() && correlation_key.is_none() {
            return Ok(Decision::Failed { field: "correlationKey", why: warnings.join("; ") });
        }
        let mut start = self.start_of_action();
        if let Some(start) = &mut start {
            // A recipe's triggers share one scope of keys, yet each one that matches a delivery is to run. So
            // the trigger's id becomes part of the key.
            start.keys.idempotency = match (&self.endpoint.recipes_own, &idempotency_key) {
                (Some(Some(id)), Some(key)) => Some(format!("{key}:{id}")),
                _ => idempotency_key.clone(),
            };
            start.warnings.append(&mut warnings);
            start.control(&event.flow, &self.endpoint.name, &scope);
            if start.skip.is_some() {
                start.request = Some(self.request_to_keep());
            }
        }
        let correlation = correlation_key.map(|key| Correlation { key, idempotency_key });
        Ok(Decision::Admitted(Box::new(Admitted { start, correlation, custom_reply })))
    }

    /// `None` if the event has no action.
    fn start_of_action(&self) -> Option<Start> {
        let trigger = self.endpoint.event.trigger.as_ref()?;
        let trigger_id = self.endpoint.trigger.clone();
        let scope = |name: &str| self.variable(name);
        let mut start = Start::by(trigger, trigger_id, self.provider.source, self.payload.clone(), &scope);
        if self.endpoint.recipes_own.is_some() {
            start.key_scope = KeyScope::Recipe;
        }
        if trigger.concurrency_key.is_none() {
            start.keys.concurrency = self.provider.concurrency_key(self.payload);
        }
        start.attachments = self.attachments.to_vec();
        Some(start)
    }

    /// The run that stands for a delivery to an event without an action.
    pub fn start_without_action(&self) -> Reply<Start> {
        let work = Work::Delivery(self.endpoint.name.parse().map_err(Error::Invalid)?);
        let action = Action { work, params: Json::empty_object(), run_as: None };
        let mut start =
            Start::new(action, self.endpoint.trigger.clone(), self.provider.source, self.payload.clone());
        start.attachments = self.attachments.to_vec();
        start.origin.silent = true;
        Ok(start)
    }

    /// A skipped run from which the delivery can be replayed. It claims no key, and fires no hook.
    pub fn start_to_keep(&self, why: String) -> Reply<Start> {
        let mut start = match self.start_of_action() {
            Some(start) => start,
            None => self.start_without_action()?,
        };
        start.keys = Keys::default();
        start.skip = Some(Skip { reason: SkipReason::Validation, why });
        start.request = Some(self.request_to_keep());
        start.origin.silent = true;
        Ok(start)
    }

    fn request_to_keep(&self) -> Json {
        Json::object(REQUEST_VARIABLES.into_iter().filter_map(|name| Some((name, (self.request)(name)?))))
    }
}

/// A body that cannot be evaluated is left out, and the run's log says why: the delivery is accepted all the
/// same.
fn custom_reply(event: &Event, scope: Scope, warnings: &mut Vec<String>) -> Option<Response> {
    let respond = event.respond.as_ref()?;
    let status = StatusCode::from_u16(respond.status).ok()?;
    let Some(template) = &respond.body else {
        return Some(status.into_response());
    };
    let body = match template.value(scope) {
        Ok(body) => body,
        Err(why) => {
            warnings.push(format!("the reply had no body: {why}"));
            return Some(status.into_response());
        }
    };
    Some(match body.read::<String>() {
        Ok(text) if respond.is_xml => {
            (status, [(header::CONTENT_TYPE, "text/xml; charset=utf-8")], text).into_response()
        }
        Ok(text) => (status, text).into_response(),
        Err(_) => (status, axum::Json(body)).into_response(),
    })
}
