//! Requests to AWS, signed as a role that a connection names.

use std::collections::HashMap;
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
use http::Method;
use oncue_model::Json;
use oncue_model::definitions::connection::AwsRole;
use oncue_model::expression::template::ESCAPED;
use oncue_model::values::outcome::{Outcome, Verdict};
use parking_lot::Mutex;
use percent_encoding::utf8_percent_encode;
use tokio::sync::OnceCell;
use url::Url;

use super::guard::Route;
use super::{Incoming, Outgoing};
use crate::failure::{Done, Failure};
use crate::scope::Scope;

#[derive(Default)]
pub struct Sessions {
    config: OnceCell<SdkConfig>,
    /// By role and external id.
    assumed: Mutex<HashMap<(String, Option<String>), Credentials>>,
}

#[derive(Clone, Copy)]
pub enum Identity<'a> {
    /// The worker's own. Only oncue itself uses it, to invoke the shell function.
    Own,
    Role(&'a AwsRole),
}

/// The service and the region of one of AWS's own hosts, if the role may be used for that service.
pub fn service_at(role: &AwsRole, url: &Url) -> Option<(String, Option<String>)> {
    let host = url.domain().filter(|_| url.port().is_none())?;
    let labels: Vec<_> = [".amazonaws.com", ".on.aws"]
        .iter()
        .find_map(|suffix| host.strip_suffix(suffix))?
        .rsplit('.')
        .collect();
    let (service, region) = match labels[..] {
        [region, service, ..]
            if region.ends_with(|c: char| c.is_ascii_digit()) && region.matches('-').count() >= 2 =>
        {
            (service, Some(region))
        }
        [service, ..] => (service, None),
        [] => return None,
    };
    let service = if service == "lambda-url" { "lambda" } else { service };
    role.services
        .iter()
        .any(|allowed| allowed == service)
        .then(|| (service.to_owned(), region.map(String::from)))
}

async fn config<'a>(scope: &Scope<'a>) -> &'a SdkConfig {
    let load = async || match scope.runner.stand_in {
        Some(_) => SdkConfig::builder().region(Region::new("us-east-1")).build(),
        None => aws_config::defaults(BehaviorVersion::latest()).load().await,
    };
    scope.runner.http.aws.config.get_or_init(load).await
}

async fn credentials(scope: &Scope<'_>, identity: Identity<'_>, region: &str) -> Done<Credentials> {
    let (config, sessions) = (config(scope).await, &scope.runner.http.aws.assumed);
    let credentials = match identity {
        Identity::Own => {
            let provider = config
                .credentials_provider()
                .ok_or_else(|| Failure::technical("there are no AWS credentials"))?;
            provider.provide_credentials().await.map_err(Failure::technical)?
        }
        Identity::Role(role) => {
            let (key, soon) = (
                (role.role_arn.clone(), role.external_id.clone()),
                SystemTime::now() + Duration::from_secs(300),
            );
            let cached = sessions
                .lock()
                .get(&key)
                .filter(|credentials| credentials.expiry().is_some_and(|expiry| expiry > soon))
                .cloned();
            match cached {
                Some(credentials) => credentials,
                None => assume(config, role, region)
                    .await
                    .inspect(|credentials| drop(sessions.lock().insert(key, credentials.clone())))?,
            }
        }
    };

    Ok(credentials)
}

async fn assume(config: &SdkConfig, role: &AwsRole, region: &str) -> Done<Credentials> {
    let builder = AssumeRoleProvider::builder(&role.role_arn)
        .session_name("oncue")
        .configure(config)
        .region(Region::new(region.to_owned()));
    let provider = role.external_id.iter().fold(builder, |builder, id| builder.external_id(id)).build().await;
    provider.provide_credentials().await.map_err(|error| {
        let causes: Vec<_> = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source()).map(ToString::to_string).collect();
        match causes.iter().any(|cause| cause.contains("AccessDenied")) {
            true => Failure::forbidden(format!("{} cannot be assumed: it must trust the worker's role, and be among the stack's AssumableRoles", role.role_arn)),
            false => Failure::technical(format!("{} cannot be assumed: {}", role.role_arn, causes.last().map_or("", String::as_str))),
        }
    })
}

async fn region(scope: &Scope<'_>, identity: Identity<'_>, given: Option<&str>) -> Done<String> {
    let of_the_role = if let Identity::Role(role) = identity { role.region.as_deref() } else { None };
    let region = given.or(of_the_role).or(config(scope).await.region().map(AsRef::as_ref));
    let region = region.filter(|region| region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'));
    region
        .map(String::from)
        .ok_or_else(|| Failure::business("no AWS region is known; give the connection a `region`"))
}

async fn signed(
    scope: &Scope<'_>,
    identity: Identity<'_>,
    service: &str,
    region: &str,
    mut request: Outgoing,
) -> Done<Outgoing> {
    let credentials = credentials(scope, identity, region).await?;
    if let Some(token) = credentials.session_token() {
        request.carries(scope, token);
    }
    let identity = credentials.into();
    let mut settings = SigningSettings::default();
    if service == "s3" {
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
    }
    let params = SigningParams::builder()
        .identity(&identity)
        .region(region)
        .name(service)
        .time(SystemTime::now())
        .settings(settings);
    let headers =
        request.headers.iter().filter_map(|(name, value)| Some((name.as_str(), value.to_str().ok()?)));
    let signable = SignableRequest::new(
        request.method.as_str(),
        request.url.as_str(),
        headers,
        SignableBody::Bytes(&request.body),
    );
    let signature =
        sign(signable.map_err(Failure::business)?, &params.build().map_err(Failure::technical)?.into())
            .map_err(Failure::business)?;
    signature.output().headers().try_for_each(|(name, value)| request.set(name, value))?;
    Ok(request)
}

pub(super) async fn signed_for_url(scope: &Scope<'_>, role: &AwsRole, request: Outgoing) -> Done<Outgoing> {
    let (service, region) = service_at(role, &request.url)
        .ok_or_else(|| Failure::forbidden("the host is none of the connection's `services`"))?;
    signed(scope, Identity::Role(role), &service, region.as_deref().unwrap_or("us-east-1"), request).await
}

/// A call to one of AWS's APIs.
pub struct Call<'a> {
    pub service: &'static str,
    pub region: Option<&'a str>,
    pub method: Method,
    /// Not escaped yet.
    pub path: Vec<&'a str>,
    pub headers: Vec<(&'static str, &'a str)>,
    pub body: bytes::Bytes,
    pub timeout: Duration,
}

pub async fn call(scope: &Scope<'_>, identity: Identity<'_>, call: Call<'_>) -> Done<Incoming> {
    let Call { service, method, path, headers, body, timeout, .. } = call;
    if matches!(identity, Identity::Role(role) if !role.services.iter().any(|allowed| allowed == service)) {
        return Err(Failure::forbidden(format!("`{service}` is not among the connection's `services`")));
    } else if path.iter().any(|segment| matches!(*segment, "." | "..")) {
        return Err(Failure::business("a name cannot have `.` or `..` between its slashes"));
    }
    let region = region(scope, identity, call.region).await?;
    let usual = format!(
        "https://{service}.{region}.amazonaws.com{}",
        if region.starts_with("cn-") { ".cn" } else { "" }
    );
    let path: Vec<_> = path.iter().map(|segment| utf8_percent_encode(segment, ESCAPED).to_string()).collect();
    let url = format!(
        "{}/{}",
        config(scope).await.endpoint_url().unwrap_or(&usual).trim_end_matches('/'),
        path.join("/")
    );
    let mut request =
        Outgoing { body, timeout, ..Outgoing::new(method, url.parse().map_err(Failure::business)?) };
    headers.iter().try_for_each(|(name, value)| request.set(name, value))?;
    let reply = scope
        .runner
        .http
        .send(
            scope,
            if scope.runner.stand_in.is_some() {
                request
            } else {
                signed(scope, identity, service, &region, request).await?
            },
            Route::Anywhere,
        )
        .await?
        .checked(scope)?;
    if reply.status.is_redirection() {
        let there = reply.header("x-amz-bucket-region").unwrap_or("another region");
        return Err(Failure::business(format!("this is not in {region} but in {there}; pass `region`")));
    }
    Ok(reply)
}

/// Invokes a function, and gives its result if it `waits`.
pub async fn invoke(
    scope: &Scope<'_>,
    identity: Identity<'_>,
    function: &str,
    payload: &Json,
    waits: bool,
    timeout: Duration,
) -> Done {
    let invocation = Call {
        service: "lambda",
        region: function.strip_prefix("arn:").and_then(|arn| arn.split(':').nth(2)),
        method: Method::POST,
        path: vec!["2015-03-31", "functions", function, "invocations"],
        headers: vec![
            ("content-type", "application/json"),
            ("x-amz-invocation-type", if waits { "RequestResponse" } else { "Event" }),
        ],
        body: payload.text().to_owned().into(),
        timeout,
    };
    let reply = call(scope, identity, invocation).await?;
    let result = Json::parse(&reply.body).unwrap_or_else(|_| Json::null());
    if reply.header("x-amz-function-error").is_none() {
        return Ok(result);
    }
    let message = oncue_model::json::at(result.raw(), &["errorMessage"])
        .map_or("the function failed".into(), oncue_model::json::plain_text);
    Err(Failure::Of(Verdict::new(
        Outcome::BusinessError,
        Json::object([("error", Json::of(&message)), ("payload", result)]),
    )))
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
            let found = service_at(&role, &format!("https://{host}/").parse().unwrap());
            assert_eq!(
                found.as_ref().map(|(service, region)| (service.as_str(), region.as_deref())),
                expected,
                "{host}"
            );
        }
    }
}
