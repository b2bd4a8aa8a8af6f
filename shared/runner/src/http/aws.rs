//! Calls to AWS's APIs, as the worker or as a role that a connection names.

use std::time::Duration;

use bytes::Bytes;
use http::Method;
use oncue_model::expression::template::ESCAPED;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, json};
use percent_encoding::utf8_percent_encode;
use url::Url;

pub use super::aws_signing::Identity;
use super::guard::Route;
use super::{Incoming, Outgoing, aws_signing, transport};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

/// A call to one of AWS's APIs.
pub struct Call<'a> {
    pub service: &'static str,
    pub region: Option<&'a str>,
    pub method: Method,
    /// Its segments, not escaped yet.
    pub path: Vec<&'a str>,
    pub headers: Vec<(&'static str, &'a str)>,
    pub body: Bytes,
    pub timeout: Duration,
}

pub async fn call(scope: &Scope<'_>, identity: Identity<'_>, call: Call<'_>) -> WorkResult<Incoming> {
    let service = call.service;
    if let Identity::Role(role) = identity
        && !aws_signing::allows(role, service)
    {
        return Err(Failure::forbidden(format!("`{service}` is not among the connection's `services`")));
    }
    if call.path.iter().any(|segment| matches!(*segment, "." | "..")) {
        return Err(Failure::business("a name cannot have `.` or `..` between its slashes"));
    }
    let config = aws_signing::config(scope).await;
    let own_region: Option<&str> = config.region().map(AsRef::as_ref);
    let region = region(&call, identity, own_region)?;
    let url = url(&call, &region, config.endpoint_url())?;

    let mut request = Outgoing::new(call.method, url);
    request.body = call.body;
    request.timeout = call.timeout;
    for (name, value) in call.headers {
        request.set(name, value)?;
    }
    if scope.runner.stand_in.is_none() {
        request = aws_signing::signed(scope, identity, service, &region, request).await?;
    }
    let reply = transport::send(scope, request, Route::Anywhere).await?.checked(scope)?;
    if reply.status.is_redirection() {
        let there = reply.header("x-amz-bucket-region").unwrap_or("another region");
        return Err(Failure::business(format!("this is not in {region} but in {there}; pass `region`")));
    }
    Ok(reply)
}

/// The call's region, or else the role's, or else the worker's own.
fn region(call: &Call, identity: Identity, own_region: Option<&str>) -> WorkResult<String> {
    let of_the_role = match identity {
        Identity::Role(role) => role.region.as_deref(),
        Identity::Own => None,
    };
    match call.region.or(of_the_role).or(own_region) {
        // It becomes part of the host's name, so any other character could lead the request elsewhere.
        Some(region) if region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => {
            Ok(region.to_owned())
        }
        _ => Err(Failure::business("no AWS region is known; give the connection a `region`")),
    }
}

/// The worker's settings may give an `endpoint` to use in place of AWS's own.
fn url(call: &Call, region: &str, endpoint: Option<&str>) -> WorkResult<Url> {
    let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
    let usual = format!("https://{}.{region}.{domain}", call.service);
    let endpoint = endpoint.unwrap_or(&usual).trim_end_matches('/');
    let segments: Vec<String> =
        call.path.iter().map(|segment| utf8_percent_encode(segment, ESCAPED).to_string()).collect();
    Url::parse(&format!("{endpoint}/{}", segments.join("/"))).map_err(Failure::business)
}

/// Invokes a Lambda function, and gives its result if it `waits`.
pub async fn invoke(
    scope: &Scope<'_>,
    identity: Identity<'_>,
    function: &str,
    payload: &Json,
    waits: bool,
    timeout: Duration,
) -> WorkResult<Json> {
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
    let message =
        json::at(result.raw(), &["errorMessage"]).map_or("the function failed".into(), json::plain_text);
    let output = Json::object([("error", Json::of(&message)), ("payload", result)]);
    Err(Failure::Work(Verdict::new(Outcome::BusinessError, output)))
}
