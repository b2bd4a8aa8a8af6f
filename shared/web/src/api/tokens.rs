//! Whose a token is.

use super::oidc;
use crate::problem::{Problem, Reply};
use crate::request::same_secret;
use oncue_engine::sockets::Session;
use oncue_engine::{Engine, Error};
use oncue_model::definitions::access::Oidc;
use oncue_model::values::envelope::{Invoker, InvokerKind};
use oncue_model::values::name::Name;
use oncue_model::values::secret::expose;
use oncue_model::{Time, limits};

fn digest_of_issuer(oidc: &Oidc) -> String {
    Session::digest_of(&format!("{} {}", oidc.issuer, oidc.audience))
}

fn unknown() -> Problem {
    Problem::unauthorized("the token is not known")
}

/// The admin or the project's static token whose secret `is_it` holds for.
async fn holder(engine: &Engine, project: &Name, is_it: impl Fn(&str) -> bool) -> Reply<Option<Invoker>> {
    if engine.admin_token().await?.is_some_and(|admin| is_it(expose(&admin))) {
        return Ok(Some(Invoker::admin()));
    }
    let project = match engine.project(project).await {
        Err(Error::NotFound(_)) => return Err(unknown()),
        project => project?,
    };
    for known in &project.config.tokens {
        let secret = engine.secret(project.name(), &known.secret).await?;
        let Some(token) = secret.as_ref().map(|secret| expose(secret).trim()).filter(|token| is_it(token))
        else {
            continue;
        };
        if token.len() < limits::TOKEN_MIN_CHARACTERS {
            return Err(Problem::unauthorized(format!(
                "a token needs {} characters or more",
                limits::TOKEN_MIN_CHARACTERS
            )));
        }
        let (id, permissions) = (known.id.clone(), known.permissions.clone());
        return Ok(Some(Invoker { name: id.clone(), id, kind: InvokerKind::Token, permissions }));
    }
    Ok(None)
}

/// A project's tokens and its issuer count for that project alone.
pub async fn authenticate(engine: &Engine, project: &Name, token: Option<&str>) -> Reply<Session> {
    let token =
        token.ok_or_else(|| Problem::unauthorized("the header `Authorization: Bearer` is missing"))?;
    let (invoker, expires, proof) = match holder(engine, project, |secret| same_secret(token, secret)).await?
    {
        Some(invoker) => (invoker, Time::NEVER, Session::digest_of(token)),
        None => {
            let project = engine.project(project).await?;
            let issuer = project
                .config
                .oidc
                .as_ref()
                .filter(|_| token.matches('.').count() == 2)
                .ok_or_else(unknown)?;
            let (invoker, expires) = oidc::verify(issuer, token, engine.now()).await?;
            (invoker, expires, digest_of_issuer(issuer))
        }
    };
    let until = expires.min(engine.now() + Session::LONGEST);
    Ok(Session { project: project.clone(), invoker, proof, until })
}

/// The session's caller, unless its token has expired or been changed. A static token has today's permissions.
pub async fn still(engine: &Engine, session: &Session) -> Reply<Invoker> {
    let invoker = match session.invoker.kind {
        InvokerKind::Oidc => {
            let issuer = engine.project(&session.project).await?.config.oidc.as_ref().map(digest_of_issuer);
            Some(session.invoker.clone()).filter(|_| issuer.as_ref() == Some(&session.proof))
        }
        _ => holder(engine, &session.project, |secret| Session::digest_of(secret) == session.proof).await?,
    };
    invoker
        .filter(|_| engine.now() < session.until)
        .ok_or_else(|| Problem::unauthorized("the token no longer holds; connect again"))
}
