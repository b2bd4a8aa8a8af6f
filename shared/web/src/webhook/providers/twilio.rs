//! Twilio, which signs the public URL and the form's fields.

use std::collections::BTreeSet;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use oncue_model::values::digest::{Algorithm, Encoding};
use subtle::ConstantTimeEq;

use super::{Delivery, required_header};

const SIGNATURE: &str = "x-twilio-signature";
const BODY_HASH: &str = "bodySHA256";

/// The signature covers the URL, then the names and values of a form's fields, sorted.
fn compute(delivery: &Delivery, secret: &str, url: &str) -> Vec<u8> {
    let form: &[u8] = if delivery.is_form() { &delivery.body[..] } else { &[] };
    let fields: BTreeSet<_> = form_urlencoded::parse(form).collect();
    let mut parts = vec![url.as_bytes()];
    for (name, value) in &fields {
        parts.push(name.as_bytes());
        parts.push(value.as_bytes());
    }
    let settings = delivery.header("x-twilio-webhooks-signature-settings").unwrap_or_default();
    let algorithm = if settings.contains("HMAC_SHA256") { Algorithm::Sha256 } else { Algorithm::Sha1 };
    algorithm.hmac(secret.as_bytes(), &parts)
}

fn with_query(delivery: &Delivery, url: &str) -> String {
    if delivery.query.is_empty() { url.to_owned() } else { format!("{url}?{}", delivery.query) }
}

/// Twilio signs the URL with its port or without, unpredictably, so each spelling is tried.
fn spellings(url: &str) -> Option<[String; 3]> {
    let (scheme, rest) = url.split_once("://")?;
    let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
    let host = authority
        .rsplit_once(':')
        .filter(|(_, port)| port.parse::<u16>().is_ok())
        .map_or(authority, |(host, _)| host);
    let default_port = if scheme == "https" { 443 } else { 80 };
    let without_port = format!("{scheme}://{host}{path}");
    let with_default_port = format!("{scheme}://{host}:{default_port}{path}");
    Some([url.to_owned(), without_port, with_default_port])
}

pub fn verify(delivery: &Delivery, secret: &str) -> Result<(), String> {
    let header = required_header(delivery, SIGNATURE)?;
    let given = Encoding::Base64.decode(&header).map_err(|_| format!("{SIGNATURE} is not base64"))?;
    let urls: BTreeSet<_> = delivery.urls.iter().filter_map(|url| spellings(url)).flatten().collect();
    let is_signed = |url: &String| {
        let expected = compute(delivery, secret, &with_query(delivery, url));
        bool::from(expected.ct_eq(&given))
    };
    if !urls.iter().any(is_signed) {
        let url = delivery.urls.first().map_or("", String::as_str);
        return Err(format!(
            "the signature does not match: the secret differs, or Twilio was not given {url}, \
             in which case set `publicUrl` in oncue.yaml"
        ));
    }
    // A body that is not a form is covered by its hash in the URL, or not at all.
    let hash = form_urlencoded::parse(delivery.query.as_bytes()).find(|(name, _)| name == BODY_HASH);
    let is_covered = match hash {
        Some((_, hash)) => hash.eq_ignore_ascii_case(&delivery.body_hash()),
        None => delivery.is_form() || delivery.body.is_empty(),
    };
    if !is_covered {
        return Err(format!("the body does not match the URL's {BODY_HASH}"));
    }
    Ok(())
}

pub fn sign(delivery: &mut Delivery, secret: &str) {
    if !delivery.is_form() && !delivery.body.is_empty() {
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
