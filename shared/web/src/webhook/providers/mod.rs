//! How each provider signs, names and expects an answer to its deliveries. Each is a row in [`table`].

mod discord;
mod github;
mod handshakes;
mod signature;
mod table;
mod twilio;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use oncue_model::definitions::auth::Auth;
use oncue_model::values::digest::{Algorithm, Encoding};
use oncue_model::values::envelope::Source;
use oncue_model::{Json, Time, json};

pub use self::handshakes::probe;
use self::signature::Signature;
pub use self::twilio::twiml;
use super::Delivery;
use crate::request::{bearer_token, same_secret};

/// How a delivery proves where it is from.
#[derive(Clone, Copy)]
enum Proof<'a> {
    Nothing,
    Bearer,
    Signature(Signature<'a>),
    /// The secret itself in this header, or else a signature.
    TokenOr(&'static str, Signature<'a>),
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
    /// The first that is there is the default idempotency key.
    ids: &'static [Id],
    /// A form whose field `payload` holds JSON stands for that JSON.
    wraps_payload: bool,
    /// The answer to a delivery that only tests the endpoint, given the secret.
    handshake: fn(&Delivery, &Json, &str) -> Option<Response>,
    /// What the provider must be answered in place of the usual reply, given that.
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
        let token = |given: &str| {
            same_secret(given, secret.trim())
                .then_some(())
                .ok_or_else(|| "the token does not match".to_owned())
        };
        match self.proof {
            Proof::Nothing => Ok(()),
            Proof::Bearer => {
                token(bearer_token(&delivery.headers).ok_or("the header `Authorization: Bearer` is missing")?)
            }
            Proof::Signature(signature) => signature.verify(delivery, secret, now),
            Proof::TokenOr(_, signature)
                if signature.is_present(delivery) && secret.starts_with("whsec_") =>
            {
                signature.verify(delivery, secret, now)
            }
            Proof::TokenOr(header, _) => {
                token(&delivery.header(header).ok_or_else(|| format!("the header {header} is missing"))?)
            }
            Proof::Twilio => twilio::verify(delivery, secret),
            Proof::Discord => discord::verify(delivery, secret, now),
        }
    }

    /// Adds what the provider would. `id` is unique to the delivery.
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
            Proof::TokenOr(header, _) => delivery.default_header(header, secret.trim()),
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

    pub fn payload(&self, delivery: &Delivery, body: Json) -> Result<Json, String> {
        match json::at(body.raw(), &["payload"])
            .filter(|_| self.wraps_payload && delivery.body.starts_with(b"payload="))
        {
            Some(text) => Json::parse(json::plain_text(text).as_bytes())
                .map_err(|error| format!("the form's `payload`: {error}")),
            None => Ok(body),
        }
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

impl Delivery {
    pub fn body_hash(&self) -> String {
        Encoding::Hex.encode(&Algorithm::Sha256.hash(&self.body))
    }
}

/// For providers that take nothing but 200.
fn exactly_200(_: &Json, usual: Response) -> Response {
    (StatusCode::OK, usual).into_response()
}
