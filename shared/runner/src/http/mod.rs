//! Requests to the outside, within what the project allows.

pub mod aws;
mod aws_signing;
mod connection;
pub mod guard;
mod incoming;
mod outgoing;
mod token;
mod transport;

use http::StatusCode;
use oncue_model::definitions::connection::Connection;

pub use self::incoming::{Incoming, retry_after};
pub use self::outgoing::Outgoing;
use self::token::Reuse;
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

const REDIRECTS: usize = 10;

/// What a runner keeps from one request to the next.
#[derive(Default)]
pub struct Http {
    clients: transport::Clients,
    tokens: token::Tokens,
    aws: aws_signing::Sessions,
}

/// One of the `connections` in oncue.yaml.
#[derive(Clone, Copy)]
pub struct NamedConnection<'a> {
    pub name: &'a str,
    pub connection: &'a Connection,
}

/// Sends a request for a script or task, and follows its redirects.
pub async fn fetch(
    scope: &Scope<'_>,
    request: Outgoing,
    connection: Option<NamedConnection<'_>>,
) -> WorkResult<Incoming> {
    let timeout = request.timeout;
    let label = request.label();
    let reply = scope.usage.timeout(timeout, follow_redirects(scope, request, connection)).await;
    reply.unwrap_or_else(|| Err(Failure::technical(format!("{label} took over {timeout:?}"))))
}

async fn follow_redirects(
    scope: &Scope<'_>,
    mut request: Outgoing,
    connection: Option<NamedConnection<'_>>,
) -> WorkResult<Incoming> {
    let label = request.label();
    for _ in 0..=REDIRECTS {
        let reply = hop(scope, &request, connection).await?;
        let Some(to) = reply.redirect_from(&request.url) else {
            return Ok(reply.without_credentials());
        };
        request = request.redirected(scope, reply.status, to)?;
    }
    Err(Failure::business(format!("{label} redirects more than {REDIRECTS} times")))
}

/// One request of a chain of redirects. Each passes the guard anew, and only the connection's own host
/// gets its credential.
async fn hop(
    scope: &Scope<'_>,
    request: &Outgoing,
    connection: Option<NamedConnection<'_>>,
) -> WorkResult<Incoming> {
    if let Some(named) = connection
        && let Some(route) = guard::route_of(named.connection, &request.url)
    {
        let signed = connection::signed(scope, request.clone(), named, Reuse::Cached).await?;
        let reply = transport::send(scope, signed, route).await?;
        if reply.status != StatusCode::UNAUTHORIZED || !token::is_minted(named.connection) {
            return Ok(reply);
        }
        // A token may be revoked before it expires.
        let signed = connection::signed(scope, request.clone(), named, Reuse::Never).await?;
        return transport::send(scope, signed, route).await;
    }
    let route = guard::route(&scope.attempt.project.config.allow_hosts, &request.url)?;
    transport::send(scope, request.clone(), route).await
}
