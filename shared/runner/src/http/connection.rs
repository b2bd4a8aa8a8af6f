//! Adding a connection's credential to a request.

use oncue_model::definitions::connection::{Connection, Scheme, is_private};
use oncue_model::values::secret::{Secret, expose};

use super::token::{self, Reuse};
use super::{NamedConnection, Outgoing, aws_signing};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// A credential, and how a request carries it.
struct Credential<'a> {
    header: &'a str,
    prefix: &'a str,
    value: Secret,
}

impl<'a> Credential<'a> {
    fn authorization(prefix: &'a str, value: Secret) -> Self {
        Self { header: "authorization", prefix, value }
    }
}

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
    let Credential { header, prefix, value } = match scheme {
        Scheme::Header { name, prefix } => {
            Credential { header: name.as_str(), prefix, value: secret.clone() }
        }
        Scheme::Bearer => Credential::authorization("Bearer ", secret.clone()),
        Scheme::Basic { username } => {
            Credential::authorization("Basic ", token::basic(username, expose(&secret)).into())
        }
        Scheme::OAuth2 { .. } | Scheme::GithubApp { .. } => {
            let token = token::get(scope, named.name, scheme, &secret, reuse).await?;
            Credential::authorization("Bearer ", token)
        }
    };
    request.set(header, &format!("{prefix}{}", expose(&value)))?;
    request.note_credential(scope, expose(&secret));
    request.note_credential(scope, expose(&value));
    Ok(request)
}
