//! Adding a connection's credential to a request.

use oncue_model::definitions::connection::{Connection, Scheme, is_private};
use oncue_model::values::secret::{Secret, expose};

use super::token::{self, Reuse};
use super::{NamedConnection, Outgoing, aws_signing};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

pub async fn signed(
    scope: &Scope<'_>,
    mut request: Outgoing,
    named: NamedConnection<'_>,
    reuse: Reuse,
) -> WorkResult<Outgoing> {
    if !is_private(&request.url) {
        return Err(Failure::forbidden(format!(
            "connection `{}` sends its credential only over HTTPS",
            named.name
        )));
    }
    // A project's tests run without its secrets.
    if scope.runner.stand_in.is_some() {
        return Ok(request);
    }
    let (scheme, secret_name) = match named.connection {
        Connection::Aws(role) => return aws_signing::signed_for_url(scope, role, request).await,
        Connection::Keyed { scheme, secret, .. } => (scheme, secret),
    };
    let secret = scope.secret(secret_name).await?;
    let credential: Secret = match scheme {
        Scheme::Bearer | Scheme::Header { .. } => secret.clone(),
        Scheme::Basic { username } => token::basic(username, expose(&secret)).into(),
        Scheme::OAuth2 { .. } | Scheme::GithubApp { .. } => {
            token::get(scope, named.name, scheme, &secret, reuse).await?
        }
    };
    let credential = expose(&credential);
    match scheme {
        Scheme::Header { name, prefix } => request.set(name.as_str(), &format!("{prefix}{credential}"))?,
        Scheme::Basic { .. } => request.set("authorization", &format!("Basic {credential}"))?,
        Scheme::Bearer | Scheme::OAuth2 { .. } | Scheme::GithubApp { .. } => {
            request.set("authorization", &format!("Bearer {credential}"))?
        }
    }
    request.note_credential(scope, expose(&secret));
    request.note_credential(scope, credential);
    Ok(request)
}
