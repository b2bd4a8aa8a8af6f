//! Adding a connection's credential to a request.

use std::collections::HashMap;
use std::time::Duration;

use base64::prelude::*;
use http::Method;
use jsonwebtoken::{Algorithm, EncodingKey, Header};
use oncue_engine::digest;
use oncue_model::definitions::connection::{AuthStyle, Connection, Scheme, is_private};
use oncue_model::values::envelope::Source;
use oncue_model::values::secret::{Secret, expose};
use oncue_model::values::time::MINUTE;
use oncue_model::{Time, json};
use parking_lot::Mutex;
use serde_json::{Value, json};
use url::{Url, form_urlencoded};

use super::guard::Route;
use super::{Http, Outgoing, aws};
use crate::failure::{Done, Failure};
use crate::scope::Scope;

/// Minted tokens and their expiry, by all that went into them.
#[derive(Default)]
pub struct Tokens(Mutex<HashMap<u128, (Secret, Time)>>);

pub fn is_minted(connection: &Connection) -> bool {
    matches!(connection, Connection::Keyed { scheme: Scheme::OAuth2 { .. } | Scheme::GithubApp { .. }, .. })
}

fn basic(user: &str, password: &str) -> String {
    BASE64_STANDARD.encode(format!("{user}:{password}"))
}

impl Http {
    pub(super) async fn signed(
        &self,
        scope: &Scope<'_>,
        mut request: Outgoing,
        name: &str,
        connection: &Connection,
        renew: bool,
    ) -> Done<Outgoing> {
        if !is_private(&request.url) {
            return Err(Failure::forbidden(format!(
                "connection `{name}` sends its credential only over HTTPS"
            )));
        } else if scope.runner.stand_in.is_some() {
            return Ok(request);
        }
        let (scheme, secret) = match connection {
            Connection::Aws(role) => return aws::signed_for_url(scope, role, request).await,
            Connection::Keyed { scheme, secret, .. } => (scheme, scope.secret(secret).await?),
        };
        let (header, prefix, credential) = match scheme {
            Scheme::Bearer => ("authorization", "Bearer ", secret.clone()),
            Scheme::Basic { username } => {
                ("authorization", "Basic ", basic(username, expose(&secret)).into())
            }
            Scheme::Header { name, prefix } => (name.as_str(), prefix.as_str(), secret.clone()),
            Scheme::OAuth2 { .. } | Scheme::GithubApp { .. } => {
                ("authorization", "Bearer ", self.token(scope, name, scheme, &secret, renew).await?)
            }
        };
        request.set(header, &format!("{prefix}{}", expose(&credential)))?;
        request.carries(scope, expose(&secret));
        request.carries(scope, expose(&credential));
        Ok(request)
    }

    async fn token(
        &self,
        scope: &Scope<'_>,
        name: &str,
        scheme: &Scheme,
        secret: &Secret,
        renew: bool,
    ) -> Done<Secret> {
        let installation = match scheme {
            Scheme::GithubApp { installation_id: None, .. } => installation(scope, name).await?,
            Scheme::GithubApp { installation_id: Some(id), .. } => id.clone(),
            _ => String::new(),
        };
        let (now, key) =
            (scope.attempt.engine.now(), digest(&[&format!("{scheme:?}"), expose(secret), &installation]));
        let cached = self
            .tokens
            .0
            .lock()
            .get(&key)
            .filter(|(_, expires)| !renew && now + MINUTE < *expires)
            .map(|(token, _)| token.clone());
        let token = match cached {
            Some(token) => token,
            None => {
                let reply = self
                    .send(scope, token_request(scope, scheme, secret, &installation, now)?, Route::Anywhere)
                    .await?
                    .checked(scope)?;
                let (token, expires) = minted(&reply.body, now)
                    .ok_or_else(|| Failure::technical(format!("connection `{name}` got no token")))?;
                let mut tokens = self.tokens.0.lock();
                tokens.retain(|_, (_, expires)| now < *expires);
                tokens.insert(key, (token.clone(), expires));
                token
            }
        };

        Ok(token)
    }
}

/// OAuth2 says `access_token` and `expires_in`; GitHub says `token` and `expires_at`.
fn minted(body: &[u8], now: Time) -> Option<(Secret, Time)> {
    let reply: Value = serde_json::from_slice(body).ok()?;
    let seconds = reply["expires_in"].as_u64().or_else(|| reply["expires_in"].as_str()?.parse().ok());
    let expires = reply["expires_at"].as_str().and_then(|time| time.parse().ok());
    let token = reply["access_token"].as_str().or(reply["token"].as_str())?;
    Some((token.into(), expires.unwrap_or(now + seconds.map_or(5 * MINUTE, Duration::from_secs))))
}

fn token_request(
    scope: &Scope,
    scheme: &Scheme,
    secret: &Secret,
    installation: &str,
    now: Time,
) -> Done<Outgoing> {
    let (url, authorization, form) = match scheme {
        Scheme::OAuth2 { token_url, client_id, scope: scopes, audience, style } => {
            let mut form = form_urlencoded::Serializer::new(String::new());
            form.append_pair("grant_type", "client_credentials")
                .extend_pairs(audience.iter().map(|audience| ("audience", audience)));
            form.extend_pairs((!scopes.is_empty()).then(|| ("scope", scopes.join(" "))));
            if *style == AuthStyle::Body {
                form.append_pair("client_id", client_id).append_pair("client_secret", expose(secret));
            }
            let [id, password] = [client_id, expose(secret)]
                .map(|text| form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>());
            (
                token_url.clone(),
                (*style == AuthStyle::Basic).then(|| ("Basic", basic(&id, &password))),
                form.finish(),
            )
        }
        Scheme::GithubApp { api, app_id, .. } => {
            let url = format!(
                "{}/app/installations/{installation}/access_tokens",
                api.as_str().trim_end_matches('/')
            );
            (
                Url::parse(&url).map_err(Failure::business)?,
                Some(("Bearer", app_token(app_id, secret, now)?)),
                String::new(),
            )
        }
        _ => return Err(Failure::technical("this connection has no tokens")),
    };
    let mut request = Outgoing::new(Method::POST, url);
    request.set("accept", "application/json")?;
    request.carries(scope, expose(secret));
    if let Some((kind, credential)) = authorization {
        request.set("authorization", &format!("{kind} {credential}"))?;
        request.carries(scope, &credential);
    }
    if !form.is_empty() {
        request.set("content-type", "application/x-www-form-urlencoded")?;
    }
    Ok(Outgoing { body: form.into(), ..request })
}

/// GitHub takes one that lasts up to ten minutes, and advises backdating it for the sake of clocks.
fn app_token(app_id: &str, key: &Secret, now: Time) -> Done<String> {
    let seconds = now.millis() / 1000;
    let key = EncodingKey::from_rsa_pem(expose(key).replace("\\n", "\n").as_bytes());
    let token = key.and_then(|key| {
        jsonwebtoken::encode(
            &Header::new(Algorithm::RS256),
            &json!({"iat": seconds - 60, "exp": seconds + 480, "iss": app_id}),
            &key,
        )
    });
    token.map_err(|_| {
        Failure::business("a github-app connection's secret must be the app's private key, in PEM")
    })
}

/// The installation in the GitHub delivery that this run, or one above it, came from. Any other
/// payload could name any installation.
async fn installation(scope: &Scope<'_>, connection: &str) -> Done<String> {
    let (engine, mut run) = (&scope.attempt.engine, scope.attempt.run.clone());
    while let Some(parent) = run.origin.parent {
        run = engine.run(&run.reference().with_id(parent)).await?.value;
    }
    let payload =
        if run.envelope.source == Source::Github { Some(engine.input(&run).await?.payload) } else { None };
    let id = payload
        .and_then(|payload| json::at(payload.raw(), &["installation", "id"])?.get().parse::<u64>().ok());
    let missing = || {
        Failure::business(format!(
            "connection `{connection}` needs an `installationId`, as no GitHub delivery names one for this run"
        ))
    };
    id.map(|id| id.to_string()).ok_or_else(missing)
}
