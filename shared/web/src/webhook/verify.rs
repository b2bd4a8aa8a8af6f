//! Checking that a delivery is from its provider, and only then reading its body.

use axum::response::Response;
use oncue_engine::Engine;
use oncue_model::Json;
use oncue_model::definitions::auth::{Auth, Provider as ProviderName};
use oncue_model::project::Project;
use oncue_model::values::envelope::Attachment;
use oncue_model::values::secret::{Secret, expose};

use super::delivery::Delivery;
use super::payload;
use super::providers::{Provider, provider};
use super::refusal::DeliveryFacts;
use crate::problem::{Problem, Reply};

/// A delivery that has been verified and read.
pub struct Verified<'a> {
    pub project: &'a Project,
    pub provider: Provider<'a>,
    pub delivery: &'a Delivery,
    /// The secret that the sender proved to know.
    pub secret: Option<Secret>,
    pub payload: Json,
    pub attachments: Vec<Attachment>,
}

impl Verified<'_> {
    /// The answer, if the delivery only tests the endpoint.
    pub fn handshake(&self) -> Option<Response> {
        self.provider.handshake(self.delivery, &self.payload, self.secret.as_ref().map_or("", expose))
    }
}

/// Nothing is parsed before the signature has been checked.
pub async fn verify<'a>(
    engine: &Engine,
    project: &'a Project,
    auth: &'a Auth,
    delivery: &'a Delivery,
    facts: &mut DeliveryFacts,
) -> Reply<Verified<'a>> {
    let provider = provider(auth);
    let secret = matching_secret(engine, project, auth, delivery).await?;
    facts.is_authentic = true;
    let content = payload::read(delivery, provider.vouches_for_query()).await?;
    let payload = provider.payload(delivery, content.payload).map_err(Problem::unreadable)?;
    if facts.id.is_none() {
        facts.id = provider.delivery_id(delivery, Some(&payload));
    }
    Ok(Verified { project, provider, delivery, secret, payload, attachments: content.attachments })
}

/// The first of the endpoint's secrets that verifies the delivery. `None` if the endpoint takes no proof.
async fn matching_secret(
    engine: &Engine,
    project: &Project,
    auth: &Auth,
    delivery: &Delivery,
) -> Reply<Option<Secret>> {
    if auth.provider == ProviderName::None {
        return Ok(None);
    }
    let mut reasons = Vec::new();
    for name in &auth.secrets {
        let Some(secret) = engine.secrets.get(project.name(), name).await? else { continue };
        match provider(auth).verify(delivery, expose(&secret), engine.now()) {
            Ok(()) => return Ok(Some(secret)),
            Err(why) => reasons.push(why),
        }
    }
    if reasons.is_empty() {
        // The reply leaves out the secret's name, which may be a value that was pasted in its place.
        return Err(Problem::secret_missing(
            "the event's secret has no value; set it with `oncue secret set`",
        ));
    }
    reasons.dedup();
    Err(Problem::unauthorized(reasons.join("; with another secret, ")))
}
