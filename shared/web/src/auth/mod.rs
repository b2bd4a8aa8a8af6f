//! Finding the caller behind a token: the admin, one of a project's static tokens, or a user of its OIDC
//! issuer.

mod oidc;
mod session;

use oncue_engine::{Engine, Error};
use oncue_model::definitions::access::Oidc;
use oncue_model::values::envelope::{Invoker, InvokerKind};
use oncue_model::values::name::Name;
use oncue_model::values::secret::expose;
use oncue_model::{Time, limits};

pub use self::session::Session;
use crate::problem::{Problem, Reply};
use crate::request::same_secret;

fn digest_of_issuer(oidc: &Oidc) -> String {
    Session::digest_of(&format!("{} {}", oidc.issuer, oidc.audience))
}

fn unknown_token() -> Problem {
    Problem::unauthorized("the token is not known")
}

/// The admin, or the holder of one of the project's static tokens, if `matches` holds for that token.
async fn token_holder(
    engine: &Engine,
    project: &Name,
    matches: impl Fn(&str) -> bool,
) -> Reply<Option<Invoker>> {
    if engine.secrets.admin_token().await?.is_some_and(|admin| matches(expose(&admin))) {
        return Ok(Some(Invoker::admin()));
    }
    let project = match engine.projects.get(project).await {
        Err(Error::NotFound(_)) => return Err(unknown_token()),
        project => project?,
    };
    for known in &project.config.tokens {
        let Some(secret) = engine.secrets.get(project.name(), &known.secret).await? else { continue };
        let token = expose(&secret).trim();
        if !matches(token) {
            continue;
        }
        if token.len() < limits::TOKEN_MIN_CHARACTERS {
            let detail = format!("a token needs {} characters or more", limits::TOKEN_MIN_CHARACTERS);
            return Err(Problem::unauthorized(detail));
        }
        return Ok(Some(Invoker {
            id: known.id.clone(),
            name: known.id.clone(),
            kind: InvokerKind::Token,
            permissions: known.permissions.clone(),
        }));
    }
    Ok(None)
}

/// A project's tokens and its issuer count for that project alone.
pub async fn authenticate(engine: &Engine, project: &Name, token: Option<&str>) -> Reply<Session> {
    let token =
        token.ok_or_else(|| Problem::unauthorized("the header `Authorization: Bearer` is missing"))?;
    let session = |invoker: Invoker, proof: String, expires: Time| Session {
        project: project.clone(),
        invoker,
        proof,
        until: expires.min(engine.now() + Session::LONGEST),
    };
    if let Some(invoker) = token_holder(engine, project, |secret| same_secret(token, secret)).await? {
        return Ok(session(invoker, Session::digest_of(token), Time::NEVER));
    }
    let revision = engine.projects.get(project).await?;
    let looks_like_a_jwt = token.matches('.').count() == 2;
    let issuer = revision.config.oidc.as_ref().filter(|_| looks_like_a_jwt).ok_or_else(unknown_token)?;
    let verified = oidc::verify(issuer, token, engine.now()).await?;
    Ok(session(verified.invoker, digest_of_issuer(issuer), verified.expires))
}

/// The session's caller, unless its token has expired or been changed. A static token gets the permissions
/// that it has now, not those that it had when the session began.
pub async fn revalidate(engine: &Engine, session: &Session) -> Reply<Invoker> {
    let invoker = if session.invoker.kind == InvokerKind::Oidc {
        let project = engine.projects.get(&session.project).await?;
        let issuer = project.config.oidc.as_ref().map(digest_of_issuer);
        let is_same_issuer = issuer.as_ref() == Some(&session.proof);
        is_same_issuer.then(|| session.invoker.clone())
    } else {
        token_holder(engine, &session.project, |secret| Session::digest_of(secret) == session.proof).await?
    };
    invoker
        .filter(|_| engine.now() < session.until)
        .ok_or_else(|| Problem::unauthorized("the token no longer holds; connect again"))
}
