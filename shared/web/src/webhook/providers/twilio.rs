//! Twilio, which signs the public URL and the form's fields.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use std::collections::BTreeSet;

use oncue_model::values::digest::{Algorithm, Encoding};
use subtle::ConstantTimeEq;

use super::Delivery;

const SIGNATURE: &str = "x-twilio-signature";
const BODY_HASH: &str = "bodySHA256";

fn is_form(delivery: &Delivery) -> bool {
    delivery.content_type().is_some_and(|kind| kind.subtype() == mime::WWW_FORM_URLENCODED)
}

fn compute(delivery: &Delivery, secret: &str, url: &str) -> Vec<u8> {
    let fields: BTreeSet<_> =
        form_urlencoded::parse(if is_form(delivery) { &delivery.body } else { &[] }).collect();
    let parts =
        [url].into_iter().chain(fields.iter().flat_map(|(name, value)| [&**name, value])).map(str::as_bytes);
    let settings = delivery.header("x-twilio-webhooks-signature-settings").unwrap_or_default();
    if settings.contains("HMAC_SHA256") { Algorithm::Sha256 } else { Algorithm::Sha1 }
        .hmac(secret.as_bytes(), &parts.collect::<Vec<_>>())
}

fn with_query(delivery: &Delivery, url: &str) -> String {
    if delivery.query.is_empty() { url.to_owned() } else { format!("{url}?{}", delivery.query) }
}

/// Twilio signs the URL with its port or without, by no rule that it keeps to.
fn spellings(url: &str) -> Option<[String; 3]> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host);
    Some([
        url.to_owned(),
        format!("{scheme}://{host}{path}"),
        format!("{scheme}://{host}:{}{path}", if scheme == "https" { 443 } else { 80 }),
    ])
}

pub fn verify(delivery: &Delivery, secret: &str) -> Result<(), String> {
    let header = delivery.header(SIGNATURE).ok_or_else(|| format!("the header {SIGNATURE} is missing"))?;
    let given = Encoding::Base64.decode(&header).map_err(|_| format!("{SIGNATURE} is not base64"))?;
    let urls: BTreeSet<_> = delivery.urls.iter().filter_map(|url| spellings(url)).flatten().collect();
    if !urls.iter().any(|url| bool::from(compute(delivery, secret, &with_query(delivery, url)).ct_eq(&given)))
    {
        let url = delivery.urls.first().map_or("", String::as_str);
        return Err(format!(
            "the signature does not match: the secret differs, or Twilio was not given {url}, in which case set `publicUrl` in oncue.yaml"
        ));
    }
    // Any other body is covered by its hash in the URL, or not at all.
    let hash = form_urlencoded::parse(delivery.query.as_bytes())
        .find(|(name, _)| name == BODY_HASH)
        .map(|(_, hash)| hash);
    let is_covered = hash.map_or(is_form(delivery) || delivery.body.is_empty(), |hash| {
        hash.eq_ignore_ascii_case(&delivery.body_hash())
    });
    is_covered.then_some(()).ok_or_else(|| format!("the body does not match the URL's {BODY_HASH}"))
}

pub fn sign(delivery: &mut Delivery, secret: &str) {
    if !is_form(delivery) && !delivery.body.is_empty() {
        delivery.query = format!("{BODY_HASH}={}", delivery.body_hash());
    }
    let url = with_query(delivery, delivery.urls.first().map_or("", String::as_str));
    delivery.default_header(SIGNATURE, &Encoding::Base64.encode(&compute(delivery, secret, &url)));
}

/// `text` if it is XML, and otherwise TwiML that does nothing.
pub fn twiml(text: Option<String>) -> Response {
    let nothing = || r#"<?xml version="1.0" encoding="UTF-8"?><Response></Response>"#.to_owned();
    let text = text.filter(|text| text.trim_start().starts_with('<')).unwrap_or_else(nothing);
    ([(header::CONTENT_TYPE, "text/xml")], text).into_response()
}
