//! The short-lived tokens that OAuth2 and GitHub App connections get in exchange for their secret.

use std::collections::HashMap;
use std::time::Duration;

use base64::prelude::*;
use http::Method;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use oncue_engine::digest;
use oncue_model::definitions::connection::{AuthStyle, Connection, Scheme};
use oncue_model::values::envelope::Source;
use oncue_model::values::secret::{Secret, expose};
use oncue_model::values::time::MINUTE;
use oncue_model::{Time, json};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::guard::Route;
use super::{Outgoing, transport};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// Whether a token that was minted earlier will do.
#[derive(Clone, Copy, PartialEq)]
pub enum Reuse {
    Cached,
    Never,
}

struct Token {
    value: Secret,
    expires: Time,
}

/// Minted tokens, by a digest of the scheme, the secret and the installation.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<u128, Token>>);

impl Tokens {
    /// A token that is good for another minute.
    fn find(&self, key: u128, now: Time) -> Option<Secret> {
        let tokens = self.0.lock();
        let token = tokens.get(&key)?;
        (now + MINUTE < token.expires).then(|| token.value.clone())
    }

    fn insert(&self, key: u128, token: Token, now: Time) {
        let mut tokens = self.0.lock();
        tokens.retain(|_, kept| now < kept.expires);
        tokens.insert(key, token);
    }
}

/// Whether the connection's credential is such a token.
pub fn is_minted(connection: &Connection) -> bool {
    matches!(connection, Connection::Keyed { scheme: Scheme::OAuth2 { .. } | Scheme::GithubApp { .. }, .. })
}

/// The credential of HTTP's basic authentication.
pub fn basic(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}

/// A token for the connection with this name.
pub async fn get(
    scope: &Scope<'_>,
    name: &str,
    scheme: &Scheme,
    secret: &Secret,
    reuse: Reuse,
) -> WorkResult<Secret> {
    let installation = match scheme {
        Scheme::GithubApp { installation_id: None, .. } => installation_of_delivery(scope, name).await?,
        Scheme::GithubApp { installation_id: Some(id), .. } => id.clone(),
        _ => String::new(),
    };
    let tokens = &scope.runner.http.tokens;
    let now = scope.attempt.engine.now();
    let key = digest(&[&format!("{scheme:?}"), expose(secret), &installation]);
    if reuse == Reuse::Cached
        && let Some(cached) = tokens.find(key, now)
    {
        return Ok(cached);
    }
    let request = token_request(scope, scheme, secret, &installation, now)?;
    let reply = transport::send(scope, request, Route::Anywhere).await?.checked(scope)?;
    let Some(token) = read_token(&reply.body, now) else {
        return Err(Failure::technical(format!("connection `{name}` got no token")));
    };
    let value = token.value.clone();
    tokens.insert(key, token, now);
    Ok(value)
}

/// OAuth2 says `access_token` and `expires_in`; GitHub says `token` and `expires_at`.
fn read_token(body: &[u8], now: Time) -> Option<Token> {
    let reply: Value = serde_json::from_slice(body).ok()?;
    let value = reply["access_token"].as_str().or(reply["token"].as_str())?;
    let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
    let lifetime = seconds.map_or(5 * MINUTE, Duration::from_secs);
    let expires_at: Option<Time> = reply["expires_at"].as_str().and_then(|time| time.parse().ok());
    Some(Token { value: value.into(), expires: expires_at.unwrap_or(now + lifetime) })
}

fn token_request(
    scope: &Scope,
    scheme: &Scheme,
    secret: &Secret,
    installation: &str,
    now: Time,
) -> WorkResult<Outgoing> {
    match scheme {
        Scheme::OAuth2 { token_url, client_id, scope: scopes, audience, style } => {
            let mut request = post(scope, token_url.clone(), secret)?;
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.append_pair("grant_type", "client_credentials");
            if let Some(audience) = audience {
                form.append_pair("audience", audience);
            }
            if !scopes.is_empty() {
                form.append_pair("scope", &scopes.join(" "));
            }
            match style {
                AuthStyle::Body => {
                    form.append_pair("client_id", client_id);
                    form.append_pair("client_secret", expose(secret));
                }
                AuthStyle::Basic => {
                    let credential = basic(&form_encoded(client_id), &form_encoded(expose(secret)));
                    request.set("authorization", &format!("Basic {credential}"))?;
                    request.note_credential(scope, &credential);
                }
            }
            request.set("content-type", "application/x-www-form-urlencoded")?;
            request.body = form.finish().into();
            Ok(request)
        }
        Scheme::GithubApp { api, app_id, .. } => {
            let api = api.as_str().trim_end_matches('/');
            let url = Url::parse(&format!("{api}/app/installations/{installation}/access_tokens"))
                .map_err(Failure::business)?;
            let credential = app_token(app_id, secret, now)?;
            let mut request = post(scope, url, secret)?;
            request.set("authorization", &format!("Bearer {credential}"))?;
            request.note_credential(scope, &credential);
            Ok(request)
        }
        _ => Err(Failure::technical("this connection has no tokens")),
    }
}

/// A POST that asks for JSON, and in whose reply `secret` is masked.
fn post(scope: &Scope, url: Url, secret: &Secret) -> WorkResult<Outgoing> {
    let mut request = Outgoing::new(Method::POST, url);
    request.set("accept", "application/json")?;
    request.note_credential(scope, expose(secret));
    Ok(request)
}

fn form_encoded(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// The JWT by which a GitHub App proves who it is. GitHub takes one that lasts up to ten minutes, and
/// advises backdating it in case the clocks differ.
fn app_token(app_id: &str, private_key: &Secret, now: Time) -> WorkResult<String> {
    let seconds = now.millis() / 1000;
    let claims = json!({"iat": seconds - 60, "exp": seconds + 480, "iss": app_id});
    let pem = expose(private_key).replace("\\n", "\n");
    EncodingKey::from_rsa_pem(pem.as_bytes())
        .and_then(|key| jsonwebtoken::encode(&Header::new(Algorithm::RS256), &claims, &key))
        .map_err(|_| {
            Failure::business("a github-app connection's secret must be the app's private key, in PEM")
        })
}

/// The installation in the GitHub delivery that this run, or the run at the top of its parents, came from.
/// No other payload is trusted, as it could name any installation.
async fn installation_of_delivery(scope: &Scope<'_>, connection: &str) -> WorkResult<String> {
    let engine = &scope.attempt.engine;
    let mut run = scope.attempt.run.clone();
    while let Some(parent) = run.origin.parent {
        run = engine.runs.get(&run.reference().with_id(parent)).await?.into_inner();
    }
    if run.envelope.source == Source::Github {
        let payload = engine.run_data.input(&run).await?.payload;
        if let Some(id) = json::at(payload.raw(), &["installation", "id"])
            && let Ok(id) = id.get().parse::<u64>()
        {
            return Ok(id.to_string());
        }
    }
    Err(Failure::business(format!(
        "connection `{connection}` needs an `installationId`, as no GitHub delivery names one for this run"
    )))
}
