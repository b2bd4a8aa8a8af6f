//! Verifying an issuer's tokens with the keys that it publishes.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use jsonwebtoken::jwk::Jwk;
use jsonwebtoken::{Algorithm, DecodingKey, Validation};
use oncue_engine::Error;
use oncue_model::Time;
use oncue_model::definitions::access::Oidc;
use oncue_model::definitions::connection::private_url;
use oncue_model::values::envelope::{Invoker, InvokerKind};
use parking_lot::Mutex;
use serde_json::Value;

use crate::problem::{Problem, Reply};

/// A key that the issuer withdraws stops working within this.
const MAX_AGE: Duration = Duration::from_secs(600);
/// An unknown key may be a new one, but anyone can name one, so the keys are fetched at most
/// this often.
const MIN_FETCH_INTERVAL: Duration = Duration::from_secs(2);
/// While the issuer cannot be reached, its last keys serve for this long.
const MAX_AGE_IN_OUTAGE: Duration = Duration::from_secs(6 * 3600);

#[derive(Default)]
struct Keys {
    keys: Vec<Jwk>,
    fetched: Time,
    tried: Time,
}

impl Keys {
    /// A token that names no key can only mean an issuer's single key.
    fn find(&self, id: Option<&String>) -> Option<Jwk> {
        let takes_any = id.is_none() && self.keys.len() == 1;
        self.keys.iter().find(|key| takes_any || key.common.key_id.as_ref() == id).cloned()
    }
}

/// The caller behind a token that has been verified.
pub struct Verified {
    pub invoker: Invoker,
    pub expires: Time,
}

/// By issuer.
static KEYS: LazyLock<Mutex<HashMap<String, Arc<tokio::sync::Mutex<Keys>>>>> = LazyLock::new(Mutex::default);

async fn fetch(oidc: &Oidc) -> Result<Vec<Jwk>, String> {
    let client = reqwest::Client::builder()
        .timeout(Duration::from_secs(5))
        .redirect(reqwest::redirect::Policy::none())
        .build();
    let client = client.map_err(|error| error.to_string())?;
    let get =
        |url: url::Url| async { client.get(url).send().await?.error_for_status()?.json::<Value>().await };
    let discovery = get(oidc.discovery.clone()).await.map_err(|error| error.to_string())?;
    if discovery["issuer"] != *oidc.issuer {
        return Err(format!(
            "it calls itself {}, and `issuer` must be spelled the same",
            discovery["issuer"]
        ));
    }
    let keys_url = private_url(discovery["jwks_uri"].as_str().unwrap_or_default())?;
    let set = get(keys_url).await.map_err(|error| error.to_string())?;
    let signing_keys = set["keys"].as_array().into_iter().flatten().filter(|key| key["use"] != "enc");
    // A key of a kind that is not known here must not spoil the others.
    Ok(signing_keys.filter_map(|key| serde_json::from_value(key.clone()).ok()).collect())
}

async fn key(oidc: &Oidc, id: Option<&String>, now: Time) -> Reply<Option<Jwk>> {
    let keys = KEYS.lock().entry(oidc.issuer.clone()).or_default().clone();
    let mut keys = keys.lock().await;
    let needs_fetch = keys.find(id).is_none() || now > keys.fetched + MAX_AGE;
    if needs_fetch && now > keys.tried + MIN_FETCH_INTERVAL {
        keys.tried = now;
        match fetch(oidc).await {
            Ok(fetched) => {
                keys.keys = fetched;
                keys.fetched = now;
            }
            Err(error) => {
                tracing::warn!(issuer = oidc.issuer, error, "the issuer's keys could not be fetched")
            }
        }
    }
    if now > keys.fetched + MAX_AGE_IN_OUTAGE {
        return Err(Error::Unavailable(format!("there are no keys of {}", oidc.issuer).into()).into());
    }
    Ok(keys.find(id))
}

/// `claim` is a claim's name, or a path with dots. Its value is a list, or text with spaces between the
/// items.
fn permissions(claims: &Value, claim: &str) -> Vec<String> {
    let nested = || claim.split('.').fold(claims, |parent, name| &parent[name]);
    match claims.get(claim).unwrap_or_else(nested) {
        Value::String(text) => text.split_whitespace().map(String::from).collect(),
        Value::Array(items) => items.iter().filter_map(Value::as_str).map(String::from).collect(),
        _ => Vec::new(),
    }
}

pub async fn verify(oidc: &Oidc, token: &str, now: Time) -> Reply<Verified> {
    let refused =
        |why: &dyn std::fmt::Display| Problem::unauthorized(format!("the token is not valid: {why}"));
    let header = jsonwebtoken::decode_header(token).map_err(|error| refused(&error))?;
    if matches!(header.alg, Algorithm::HS256 | Algorithm::HS384 | Algorithm::HS512) {
        return Err(refused(&"it is not signed with a public key"));
    }
    let key =
        key(oidc, header.kid.as_ref(), now).await?.ok_or_else(|| refused(&"the issuer has no such key"))?;
    let mut checks = Validation::new(header.alg);
    checks.set_issuer(&[&oidc.issuer]);
    checks.set_audience(&[&oidc.audience]);
    checks.set_required_spec_claims(&["exp", "iss", "aud", "sub"]);
    checks.validate_nbf = true;
    checks.leeway = 30;
    let decoded =
        DecodingKey::from_jwk(&key).and_then(|key| jsonwebtoken::decode::<Value>(token, &key, &checks));
    let claims = decoded.map_err(|error| refused(&error))?.claims;

    let text = |name: &str| claims[name].as_str().filter(|text| !text.is_empty()).map(String::from);
    let id = text("sub").ok_or_else(|| refused(&"it has no subject"))?;
    let name = text("name").or(text("email")).unwrap_or_else(|| id.clone());
    let permissions = permissions(&claims, &oidc.permissions_claim);
    let expires_seconds = claims["exp"].as_f64().unwrap_or(0.0);
    Ok(Verified {
        invoker: Invoker { name, id, kind: InvokerKind::Oidc, permissions },
        expires: Time::from_millis((expires_seconds * 1000.0) as i64),
    })
}
