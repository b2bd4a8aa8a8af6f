//! How each provider signs, names and expects an answer to its deliveries. Each is a row in [`table`].

mod discord;
mod github;
mod handshakes;
mod signature;
mod table;
mod twilio;

use std::borrow::Cow;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use oncue_model::definitions::auth::Auth;
use oncue_model::values::envelope::Source;
use oncue_model::{Json, Time, json};

pub use self::handshakes::probe;
use self::signature::Signature;
pub use self::twilio::twiml;
use super::delivery::Delivery;
use crate::request::{bearer_token, same_secret};

/// How a delivery proves where it is from.
#[derive(Clone, Copy)]
enum Proof<'a> {
    Nothing,
    Bearer,
    Signature(Signature<'a>),
    /// The secret itself in a header, or a signature if the delivery has one and the secret is a key for it.
    TokenOrSignature {
        token_header: &'static str,
        signature: Signature<'a>,
    },
    Twilio,
    Discord,
}

/// Where a delivery's own id is.
#[derive(Clone, Copy)]
enum Id {
    Header(&'static str),
    Field(&'static [&'static str]),
    BodyHash,
}

#[derive(Clone, Copy)]
pub struct Provider<'a> {
    proof: Proof<'a>,
    /// The first of these that a delivery has is its default idempotency key.
    ids: &'static [Id],
    /// A form whose field `payload` holds JSON stands for that JSON.
    wraps_payload: bool,
    /// The answer to a delivery that only tests the endpoint, given the secret.
    handshake: fn(&Delivery, &Json, &str) -> Option<Response>,
    /// Turns oncue's usual reply into the one that the provider requires, given the payload.
    reply: fn(&Json, Response) -> Response,
    concurrency_key: fn(&Json) -> Option<String>,
    pub source: Source,
}

pub fn provider(auth: &Auth) -> Provider<'_> {
    table::row(auth)
}

impl Provider<'_> {
    /// Checks the raw bytes, in constant time. The error says what was wrong, and shows no secret.
    pub fn verify(&self, delivery: &Delivery, secret: &str, now: Time) -> Result<(), String> {
        match self.proof {
            Proof::Nothing => Ok(()),
            Proof::Bearer => {
                let token = bearer_token(&delivery.headers);
                check_token(token.ok_or("the header `Authorization: Bearer` is missing")?, secret)
            }
            Proof::Signature(signature) => signature.verify(delivery, secret, now),
            Proof::TokenOrSignature { signature, .. }
                if signature.is_present(delivery) && secret.starts_with("whsec_") =>
            {
                signature.verify(delivery, secret, now)
            }
            Proof::TokenOrSignature { token_header, .. } => {
                check_token(&required_header(delivery, token_header)?, secret)
            }
            Proof::Twilio => twilio::verify(delivery, secret),
            Proof::Discord => discord::verify(delivery, secret, now),
        }
    }

    /// Adds the headers that the provider would send, for a test delivery. `id` is unique to the delivery.
    pub fn sign(&self, delivery: &mut Delivery, secret: &str, id: &str, now: Time) -> Result<(), String> {
        if let Some(Id::Header(name)) = self.ids.first() {
            delivery.default_header(name, id);
        }
        if self.source == Source::Github {
            delivery.default_header("x-github-event", github::likely_event(delivery));
        }
        match self.proof {
            Proof::Nothing => {}
            Proof::Bearer => delivery.default_header("authorization", &format!("Bearer {}", secret.trim())),
            Proof::TokenOrSignature { token_header, .. } => {
                delivery.default_header(token_header, secret.trim())
            }
            Proof::Signature(signature) => signature.sign(delivery, secret, now)?,
            Proof::Twilio => twilio::sign(delivery, secret),
            Proof::Discord => return Err("only Discord has the private key that signs its deliveries".into()),
        }
        Ok(())
    }

    /// A signature of the body alone says nothing of the query.
    pub fn vouches_for_query(&self) -> bool {
        matches!(self.proof, Proof::Nothing | Proof::Bearer | Proof::Twilio)
    }

    /// The payload of a delivery whose body reads as `body`.
    pub fn payload(&self, delivery: &Delivery, body: Json) -> Result<Json, String> {
        if self.wraps_payload
            && delivery.body.starts_with(b"payload=")
            && let Some(text) = json::at(body.raw(), &["payload"])
        {
            let unwrapped = Json::parse(json::plain_text(text).as_bytes());
            return unwrapped.map_err(|error| format!("the form's `payload`: {error}"));
        }
        Ok(body)
    }

    pub fn handshake(&self, delivery: &Delivery, payload: &Json, secret: &str) -> Option<Response> {
        (self.handshake)(delivery, payload, secret)
    }

    /// Without the payload, only a header can tell.
    pub fn delivery_id(&self, delivery: &Delivery, payload: Option<&Json>) -> Option<String> {
        self.ids.iter().find_map(|id| match id {
            Id::Header(name) => delivery.header(name).map(String::from),
            Id::Field(path) => json::at(payload?.raw(), path)
                .filter(|id| !matches!(id.get(), "null" | "\"\""))
                .map(json::plain_text),
            Id::BodyHash => payload.map(|_| delivery.body_hash()),
        })
    }

    pub fn concurrency_key(&self, payload: &Json) -> Option<String> {
        (self.concurrency_key)(payload)
    }

    pub fn reply(&self, payload: &Json, usual: Response) -> Response {
        (self.reply)(payload, usual)
    }
}

fn required_header<'a>(delivery: &'a Delivery, name: &str) -> Result<Cow<'a, str>, String> {
    delivery.header(name).ok_or_else(|| format!("the header {name} is missing"))
}

fn check_token(given: &str, secret: &str) -> Result<(), String> {
    if same_secret(given, secret.trim()) { Ok(()) } else { Err("the token does not match".to_owned()) }
}

/// For providers that take nothing but 200.
fn exactly_200(_: &Json, usual: Response) -> Response {
    (StatusCode::OK, usual).into_response()
}
