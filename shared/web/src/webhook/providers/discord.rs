//! Discord, which signs with Ed25519. The event's secret is the application's public key.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use oncue_model::values::digest::Encoding;
use oncue_model::{Json, Time};

use super::handshakes::text;
use super::signature::{check_time, millis, mismatch};
use super::{Delivery, required_header};

pub fn verify(delivery: &Delivery, public_key: &str, now: Time) -> Result<(), String> {
    let signature = required_header(delivery, "x-signature-ed25519")?;
    let signature = Encoding::Hex.decode(&signature).map_err(|_| "x-signature-ed25519 is not hex")?;
    let timestamp = required_header(delivery, "x-signature-timestamp")?;
    let key = Encoding::Hex
        .decode(public_key.trim())
        .map_err(|_| "the event's secret is not a public key in hex")?;
    UnparsedPublicKey::new(&ED25519, key)
        .verify(&[timestamp.as_bytes(), &delivery.body].concat(), &signature)
        .map_err(|_| mismatch(delivery))?;
    check_time(millis(&timestamp), now)
}

// The `type` of what Discord sends.
const EVENT_PING: &str = "0";
const INTERACTION_PING: &str = "1";
const COMPONENT_INTERACTION: &str = "3";

// The `type` of the answer to an interaction.
const PONG: u8 = 1;
const DEFERRED_MESSAGE: u8 = 5;
const DEFERRED_UPDATE: u8 = 6;

/// Interactions and webhook events number their types differently.
fn is_interaction(payload: &Json) -> bool {
    text(payload, &["event"]).is_none() && text(payload, &["type"]).as_deref() != Some(EVENT_PING)
}

fn no_content() -> Response {
    (StatusCode::NO_CONTENT, [(header::CONTENT_TYPE, "application/json")]).into_response()
}

fn of_type(number: u8) -> Response {
    axum::Json(Json::object([("type", number)])).into_response()
}

pub fn ping(_: &Delivery, payload: &Json, _: &str) -> Option<Response> {
    match text(payload, &["type"])?.as_str() {
        EVENT_PING => Some(no_content()),
        INTERACTION_PING if is_interaction(payload) => Some(of_type(PONG)),
        _ => None,
    }
}

/// An interaction is deferred, so that the run can follow up: a component's silently, any other as
/// "thinking".
pub fn reply(payload: &Json, _: Response) -> Response {
    match text(payload, &["type"]).as_deref() {
        _ if !is_interaction(payload) => no_content(),
        Some(COMPONENT_INTERACTION) => of_type(DEFERRED_UPDATE),
        _ => of_type(DEFERRED_MESSAGE),
    }
}
