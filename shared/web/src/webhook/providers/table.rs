//! The providers.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use oncue_model::definitions::auth::{Auth, Provider as Name};
use oncue_model::json;
use oncue_model::values::digest::Algorithm::{Sha1, Sha256};
use oncue_model::values::digest::Encoding::{Base64, Hex};
use oncue_model::values::envelope::Source;

use super::Id::{BodyHash, Field, Header};
use super::signature::{Alias, Signature, Signed, Timestamp};
use super::{Id, Proof, Provider, discord, exactly_200, github, handshakes};

const PLAIN: Provider = Provider {
    proof: Proof::Nothing,
    ids: &[Header("idempotency-key")],
    wraps_payload: false,
    handshake: |_, _, _| None,
    reply: |_, usual| usual,
    concurrency_key: |_| None,
    source: Source::Webhook,
};

/// HMAC-SHA256 of the body, in hex, after `prefix`.
const fn body<'a>(header: &'a str, prefix: &'a str) -> Signature<'a> {
    Signature {
        header,
        alias: None,
        prefix,
        separator: None,
        algorithm: Sha256,
        encoding: Hex,
        signed: Signed::Body,
        timestamp: Timestamp::None,
        key_in_base64: false,
    }
}

/// Slack's scheme, which Zoom has too.
const fn v0(header: &'static str, timestamp_header: &'static str) -> Signature<'static> {
    Signature {
        signed: Signed::Timestamp { before: "v0:", after: ":" },
        timestamp: Timestamp::Header(timestamp_header),
        ..body(header, "v0=")
    }
}

const STANDARD: Signature = Signature {
    alias: Some(Alias { usual: "webhook-", other: "svix-" }),
    separator: Some(' '),
    encoding: Base64,
    signed: Signed::IdAndTimestamp("webhook-id"),
    timestamp: Timestamp::Header("webhook-timestamp"),
    key_in_base64: true,
    ..body("webhook-signature", "v1,")
};

/// Answered with 200, which every provider takes.
fn signed<'a>(signature: Signature<'a>, ids: &'static [Id]) -> Provider<'a> {
    Provider { proof: Proof::Signature(signature), ids, reply: exactly_200, ..PLAIN }
}

pub fn row(auth: &Auth) -> Provider<'_> {
    // For the providers that take any 2xx, which get the usual reply as it is.
    let any_2xx = |provider| Provider { reply: PLAIN.reply, ..provider };
    match auth.provider {
        Name::None => PLAIN,
        Name::Token => Provider { proof: Proof::Bearer, ..PLAIN },
        Name::Hmac => {
            let settings = auth.hmac.as_ref();
            let signature = settings.map_or(body("x-signature", ""), |hmac| Signature {
                algorithm: hmac.algorithm,
                encoding: hmac.encoding,
                ..body(&hmac.header, &hmac.prefix)
            });
            any_2xx(signed(signature, PLAIN.ids))
        }
        Name::Github => Provider {
            wraps_payload: true,
            handshake: handshakes::github,
            concurrency_key: github::issue,
            source: Source::Github,
            ..any_2xx(signed(body("x-hub-signature-256", "sha256="), &[Header("x-github-delivery")]))
        },
        Name::Stripe => {
            let signature = Signature {
                separator: Some(','),
                signed: Signed::Timestamp { before: "", after: "." },
                timestamp: Timestamp::Item("t="),
                ..body("stripe-signature", "v1=")
            };
            any_2xx(signed(signature, &[Field(&["id"])]))
        }
        Name::Slack => Provider {
            wraps_payload: true,
            handshake: handshakes::slack,
            // Slack shows a command's or interaction's reply to the user.
            reply: |payload, usual| {
                if json::at(payload.raw(), &["event_id"]).is_some() {
                    exactly_200(payload, usual)
                } else {
                    StatusCode::OK.into_response()
                }
            },
            ..signed(
                v0("x-slack-signature", "x-slack-request-timestamp"),
                &[Field(&["event_id"]), Field(&["trigger_id"])],
            )
        },
        Name::Standard => any_2xx(signed(STANDARD, &[Header("webhook-id"), Header("svix-id")])),
        Name::Shopify => {
            let signature = Signature {
                alias: Some(Alias { usual: "x-", other: "" }),
                encoding: Base64,
                ..body("x-shopify-hmac-sha256", "")
            };
            any_2xx(signed(signature, &[Header("x-shopify-webhook-id"), Header("shopify-webhook-id")]))
        }
        Name::Gitlab => Provider {
            proof: Proof::TokenOrSignature { token_header: "x-gitlab-token", signature: STANDARD },
            ids: &[Header("idempotency-key"), Header("webhook-id")],
            ..PLAIN
        },
        Name::Linear => signed(
            Signature {
                timestamp: Timestamp::MillisInBody("webhookTimestamp"),
                ..body("linear-signature", "")
            },
            &[Header("linear-delivery")],
        ),
        Name::Twilio => Provider {
            proof: Proof::Twilio,
            ids: &[Header("i-twilio-idempotency-token")],
            reply: |_, _| super::twiml(None),
            ..PLAIN
        },
        Name::Zoom => Provider {
            handshake: handshakes::zoom,
            ..signed(v0("x-zm-signature", "x-zm-request-timestamp"), &[BodyHash])
        },
        Name::Discord => Provider {
            proof: Proof::Discord,
            ids: &[Field(&["id"]), BodyHash],
            handshake: discord::ping,
            reply: discord::reply,
            ..PLAIN
        },
        Name::Sentry => signed(body("sentry-hook-signature", ""), &[Header("request-id"), BodyHash]),
        Name::Pagerduty => any_2xx(signed(
            Signature { separator: Some(','), ..body("x-pagerduty-signature", "v1=") },
            &[Field(&["event", "id"]), Header("x-webhook-id")],
        )),
        Name::Paddle => {
            let signature = Signature {
                separator: Some(';'),
                signed: Signed::Timestamp { before: "", after: ":" },
                timestamp: Timestamp::Item("ts="),
                ..body("paddle-signature", "h1=")
            };
            signed(signature, &[Field(&["event_id"])])
        }
        Name::Intercom => {
            signed(Signature { algorithm: Sha1, ..body("x-hub-signature", "sha1=") }, &[Field(&["id"])])
        }
        Name::Bitbucket => {
            signed(body("x-hub-signature", "sha256="), &[Header("x-request-uuid"), Header("x-request-id")])
        }
        Name::Jira => signed(body("x-hub-signature", "sha256="), &[Header("x-atlassian-webhook-identifier")]),
        Name::Typeform => signed(
            Signature { encoding: Base64, ..body("typeform-signature", "sha256=") },
            &[Field(&["event_id"])],
        ),
        Name::Meta => signed(body("x-hub-signature-256", "sha256="), &[BodyHash]),
    }
}
