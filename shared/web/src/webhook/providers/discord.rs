//! Discord, which signs with Ed25519. The event's secret is the application's public key.

use aws_lc_rs::signature::{ED25519, UnparsedPublicKey};
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use oncue_model::values::digest::Encoding;
use oncue_model::{Json, Time};

use super::Delivery;
use super::handshakes::text;
use super::signature::{check_time, millis, mismatch};

pub fn verify(delivery: &Delivery, public_key: &str, now: Time) -> Result<(), String> {
    let [signature, stamp] = ["x-signature-ed25519", "x-signature-timestamp"]
        .map(|name| delivery.header(name).ok_or_else(|| format!("the header {name} is missing")));
    let (signature, stamp) =
        (Encoding::Hex.decode(&signature?).map_err(|_| "x-signature-ed25519 is not hex")?, stamp?);
    let key = Encoding::Hex
        .decode(public_key.trim())
        .map_err(|_| "the event's secret is not a public key in hex")?;
    UnparsedPublicKey::new(&ED25519, key)
        .verify(&[stamp.as_bytes(), &delivery.body].concat(), &signature)
        .map_err(|_| mismatch(delivery))?;
    check_time(millis(&stamp), now)
}

/// Interactions and webhook events number their types differently.
fn is_interaction(payload: &Json) -> bool {
    text(payload, &["event"]).is_none() && text(payload, &["type"]).as_deref() != Some("0")
}

fn no_content() -> Response {
    (StatusCode::NO_CONTENT, [(header::CONTENT_TYPE, "application/json")]).into_response()
}

fn of_type(number: u8) -> Response {
    axum::Json(Json::object([("type", number)])).into_response()
}

pub fn ping(_: &Delivery, payload: &Json, _: &str) -> Option<Response> {
    match text(payload, &["type"])?.as_str() {
        "0" => Some(no_content()),
        "1" if is_interaction(payload) => Some(of_type(1)),
        _ => None,
    }
}

/// An interaction is deferred, so that the run can follow up: a component's silently, any other as "thinking".
pub fn reply(payload: &Json, _: Response) -> Response {
    match text(payload, &["type"]).as_deref() {
        _ if !is_interaction(payload) => no_content(),
        Some("3") => of_type(6),
        _ => of_type(5),
    }
}
