//! AWS credentials, and signing requests with them.

use std::collections::HashMap;
use std::error::Error;
use std::time::{Duration, SystemTime};

use aws_config::sts::AssumeRoleProvider;
use aws_config::{BehaviorVersion, Region, SdkConfig};
use aws_credential_types::Credentials;
use aws_credential_types::provider::ProvideCredentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings,
    UriPathNormalizationMode, sign,
};
use aws_sigv4::sign::v4::SigningParams;
use oncue_model::definitions::connection::AwsRole;
use parking_lot::Mutex;
use tokio::sync::OnceCell;
use url::Url;

use super::Outgoing;
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// A role is assumed again when its credentials have less than this left.
const RENEW_BEFORE: Duration = Duration::from_secs(300);

#[derive(Clone, Copy)]
pub enum Identity<'a> {
    /// The worker's own. Only oncue itself uses it, to invoke the shell function.
    Own,
    Role(&'a AwsRole),
}

#[derive(Default)]
pub struct Sessions {
    config: OnceCell<SdkConfig>,
    assumed: Mutex<HashMap<SessionKey, Credentials>>,
}

#[derive(PartialEq, Eq, Hash)]
struct SessionKey {
    role_arn: String,
    external_id: Option<String>,
}

/// What the name of one of AWS's own hosts says.
#[derive(Debug, PartialEq)]
pub struct Endpoint<'a> {
    service: &'a str,
    region: Option<&'a str>,
}

/// `None` unless the host is one of AWS's own, and the role may be used for its service.
pub fn endpoint<'a>(role: &AwsRole, url: &'a Url) -> Option<Endpoint<'a>> {
    if url.port().is_some() {
        return None;
    }
    let host = url.domain()?;
    let own_labels = host.strip_suffix(".amazonaws.com").or(host.strip_suffix(".on.aws"))?;
    let last_first: Vec<&str> = own_labels.rsplit('.').collect();
    let mut endpoint = match last_first[..] {
        [region, service, ..] if is_region(region) => Endpoint { service, region: Some(region) },
        [service, ..] => Endpoint { service, region: None },
        [] => return None,
    };
    if endpoint.service == "lambda-url" {
        endpoint.service = "lambda";
    }
    allows(role, endpoint.service).then_some(endpoint)
}

/// Whether it has the shape of `eu-west-1`.
fn is_region(label: &str) -> bool {
    label.ends_with(|c: char| c.is_ascii_digit()) && label.matches('-').count() >= 2
}

/// Whether `service` is among the connection's `services`.
pub fn allows(role: &AwsRole, service: &str) -> bool {
    role.services.iter().any(|allowed| allowed == service)
}

/// The worker's own AWS settings, loaded when they are first needed.
pub async fn config<'a>(scope: &Scope<'a>) -> &'a SdkConfig {
    let is_test = scope.runner.stand_in.is_some();
    scope.runner.http.aws.config.get_or_init(|| load_config(is_test)).await
}

async fn load_config(is_test: bool) -> SdkConfig {
    if is_test {
        return SdkConfig::builder().region(Region::new("us-east-1")).build();
    }
    aws_config::defaults(BehaviorVersion::latest()).load().await
}

async fn credentials(scope: &Scope<'_>, identity: Identity<'_>, region: &str) -> WorkResult<Credentials> {
    let config = config(scope).await;
    let Identity::Role(role) = identity else {
        let Some(provider) = config.credentials_provider() else {
            return Err(Failure::technical("there are no AWS credentials"));
        };
        return provider.provide_credentials().await.map_err(Failure::technical);
    };
    let sessions = &scope.runner.http.aws.assumed;
    let key = SessionKey { role_arn: role.role_arn.clone(), external_id: role.external_id.clone() };
    let cached = sessions.lock().get(&key).cloned();
    if let Some(cached) = cached
        && cached.expiry().is_some_and(|expiry| expiry > SystemTime::now() + RENEW_BEFORE)
    {
        return Ok(cached);
    }
    let assumed = assume(config, role, region).await?;
    sessions.lock().insert(key, assumed.clone());
    Ok(assumed)
}

async fn assume(config: &SdkConfig, role: &AwsRole, region: &str) -> WorkResult<Credentials> {
    let mut builder = AssumeRoleProvider::builder(&role.role_arn)
        .session_name("oncue")
        .configure(config)
        .region(Region::new(region.to_owned()));
    if let Some(id) = &role.external_id {
        builder = builder.external_id(id);
    }
    let provider = builder.build().await;
    provider.provide_credentials().await.map_err(|error| not_assumed(&role.role_arn, &error))
}

fn not_assumed(arn: &str, error: &(dyn Error + 'static)) -> Failure {
    let causes: Vec<String> =
        std::iter::successors(Some(error), |&error| error.source()).map(ToString::to_string).collect();
    if causes.iter().any(|cause| cause.contains("AccessDenied")) {
        return Failure::forbidden(format!(
            "{arn} cannot be assumed: it must trust the worker's role, \
             and be among the stack's AssumableRoles"
        ));
    }
    let root_cause = causes.last().map_or("", String::as_str);
    Failure::technical(format!("{arn} cannot be assumed: {root_cause}"))
}

pub async fn signed(
    scope: &Scope<'_>,
    identity: Identity<'_>,
    service: &str,
    region: &str,
    mut request: Outgoing,
) -> WorkResult<Outgoing> {
    let credentials = credentials(scope, identity, region).await?;
    if let Some(token) = credentials.session_token() {
        request.note_credential(scope, token);
    }
    let mut settings = SigningSettings::default();
    if service == "s3" {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    let headers =
        request.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let body = SignableBody::Bytes(&request.body);
    let signable = SignableRequest::new(request.method.as_str(), request.url.as_str(), headers, body)
        .map_err(Failure::business)?;
    let signer = credentials.into();
    let params = SigningParams::builder()
        .identity(&signer)
        .region(region)
        .name(service)
        .time(SystemTime::now())
        .settings(settings)
        .build()
        .map_err(Failure::technical)?;
    let signature = sign(signable, &params.into()).map_err(Failure::business)?;
    for (name, value) in signature.output().headers() {
        request.set(name, value)?;
    }
    Ok(request)
}

/// Signs for the service and the region that the request's host names.
pub async fn signed_for_url(scope: &Scope<'_>, role: &AwsRole, request: Outgoing) -> WorkResult<Outgoing> {
    let url = request.url.clone();
    let Some(Endpoint { service, region }) = endpoint(role, &url) else {
        return Err(Failure::forbidden("the host is none of the connection's `services`"));
    };
    signed(scope, Identity::Role(role), service, region.unwrap_or("us-east-1"), request).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_role_signs_only_for_the_hosts_of_its_services() {
        let role = AwsRole {
            role_arn: String::new(),
            external_id: None,
            region: None,
            services: vec!["s3".into(), "lambda".into()],
        };
        for (host, expected) in [
            ("my.bucket.s3.eu-west-1.amazonaws.com", Some(("s3", Some("eu-west-1")))),
            ("bucket.s3.amazonaws.com", Some(("s3", None))),
            ("id.lambda-url.us-east-1.on.aws", Some(("lambda", Some("us-east-1")))),
            ("s3.execute-api.us-east-1.amazonaws.com", None),
            ("s3.us-east-1.elb.amazonaws.com", None),
            ("s3.amazonaws.com.example.com", None),
        ] {
            let url: Url = format!("https://{host}/").parse().unwrap();
            let expected = expected.map(|(service, region)| Endpoint { service, region });
            assert_eq!(endpoint(&role, &url), expected, "{host}");
        }
    }
}
