//! Deliveries that only test an endpoint.

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use oncue_engine::Engine;
use oncue_model::definitions::auth::{Auth, Provider};
use oncue_model::values::digest::{Algorithm, Encoding};
use oncue_model::values::name::Name;
use oncue_model::values::secret::expose;
use oncue_model::{Json, json};

use super::Delivery;
use crate::problem::{Problem, Reply};
use crate::request::same_secret;

pub fn text(payload: &Json, path: &[&str]) -> Option<String> {
    json::at(payload.raw(), path).map(json::plain_text)
}

pub fn github(delivery: &Delivery, _: &Json, _: &str) -> Option<Response> {
    if delivery.header("x-github-event")? != "ping" {
        return None;
    }
    Some(axum::Json(Json::object([("skipped", "ping")])).into_response())
}

pub fn slack(_: &Delivery, payload: &Json, _: &str) -> Option<Response> {
    if text(payload, &["type"])? != "url_verification" {
        return None;
    }
    Some(axum::Json(Json::object([("challenge", text(payload, &["challenge"]))])).into_response())
}

/// It signs the sender's text, which is safe only because the delivery has been verified.
pub fn zoom(_: &Delivery, payload: &Json, secret: &str) -> Option<Response> {
    if text(payload, &["event"])? != "endpoint.url_validation" {
        return None;
    }
    let token = text(payload, &["payload", "plainToken"])?;
    let encrypted = Encoding::Hex.encode(&Algorithm::Sha256.hmac(secret.as_bytes(), &[token.as_bytes()]));
    Some(axum::Json(Json::object([("plainToken", token), ("encryptedToken", encrypted)])).into_response())
}

/// The answer to a test that comes unsigned.
pub async fn probe(
    engine: &Engine,
    project: &Name,
    auth: &Auth,
    delivery: &Delivery,
) -> Reply<Option<Response>> {
    match (auth.provider, &delivery.method, &auth.verify_token) {
        (Provider::Intercom, &Method::HEAD, _) => Ok(Some(StatusCode::OK.into_response())),
        (Provider::Slack, &Method::POST, _) if is_ssl_check(&delivery.body) => {
            Ok(Some(StatusCode::OK.into_response()))
        }
        (Provider::Meta, &Method::GET, Some(name)) => {
            let token = engine
                .secrets
                .get(project, name)
                .await?
                .ok_or_else(|| Problem::secret_missing("the event's verifyToken has no value"))?;
            let mode = query_value(delivery, "hub.mode");
            let given_token = query_value(delivery, "hub.verify_token");
            if mode != "subscribe" || !same_secret(&given_token, expose(&token)) {
                return Err(Problem::unauthorized("hub.verify_token does not match"));
            }
            Ok(Some(query_value(delivery, "hub.challenge").into_response()))
        }
        _ => Ok(None),
    }
}

/// Slack checks a command's certificate with a form that has `ssl_check=1` among its first two fields.
fn is_ssl_check(body: &[u8]) -> bool {
    let mut first_fields = form_urlencoded::parse(body).take(2);
    !body.starts_with(b"{") && first_fields.any(|(name, value)| name == "ssl_check" && value == "1")
}

/// Empty if the query has no such parameter.
fn query_value(delivery: &Delivery, wanted: &str) -> String {
    let found = form_urlencoded::parse(delivery.query.as_bytes()).find(|(name, _)| name == wanted);
    found.map(|(_, value)| value.into_owned()).unwrap_or_default()
}
