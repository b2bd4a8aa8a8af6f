//! Sending one request: over the network, or to the stand-in while a project is being tested.

use std::error::Error;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::{HeaderValue, Method, header};
use oncue_model::limits;
use oncue_model::values::masking::SecretValues;
use reqwest::Client;
use reqwest::redirect::Policy;

use super::guard::{NotPublic, PublicOnly, Route};
use super::{Incoming, Outgoing};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;
use crate::{StandIn, shortage};

/// A client for each [`Route`], built when it is first needed.
#[derive(Default)]
pub struct Clients {
    anywhere: OnceLock<Client>,
    public: OnceLock<Client>,
}

/// Follows no redirect. The caller must have checked that the URL may be reached.
pub async fn send(scope: &Scope<'_>, request: Outgoing, route: Route) -> WorkResult<Incoming> {
    scope.attempt.require_lease().await?;
    match &scope.runner.stand_in {
        Some(stand_in) => send_to_stand_in(stand_in.as_ref(), request),
        None => send_over_network(scope, request, route).await,
    }
}

fn send_to_stand_in(stand_in: &dyn StandIn, request: Outgoing) -> WorkResult<Incoming> {
    let label = request.label();
    let Outgoing { method, url, headers, body, .. } = request;
    let mut request =
        http::Request::builder().method(method).uri(url.as_str()).body(body).map_err(Failure::business)?;
    *request.headers_mut() = headers;
    let (head, body) = stand_in.reply(request).map_err(Failure::business)?.into_parts();
    Ok(Incoming {
        status: head.status,
        headers: head.headers,
        body,
        label,
        credentials: SecretValues::default(),
    })
}

async fn send_over_network(scope: &Scope<'_>, request: Outgoing, route: Route) -> WorkResult<Incoming> {
    let clients = &scope.runner.http.clients;
    let cell = match route {
        Route::Anywhere => &clients.anywhere,
        Route::Public => &clients.public,
    };
    let client = shortage::client(scope, cell, || build_client(route)).await?;
    let label = request.label();
    let Outgoing { method, url, mut headers, body, timeout, credentials } = request;
    if body.is_empty() && matches!(method, Method::POST | Method::PUT | Method::PATCH) {
        headers.insert(header::CONTENT_LENGTH, HeaderValue::from_static("0"));
    }

    let mut response = loop {
        let request = client.request(method.clone(), url.clone()).headers(headers.clone()).body(body.clone());
        match request.timeout(timeout).send().await {
            Ok(response) => break response,
            // Nothing has been sent yet, so it is safe to try again.
            Err(error) if error.is_connect() && shortage::is_cause_of(&error) => shortage::wait(scope).await,
            Err(error) => return Err(failure(error, &label, timeout)),
        }
    };
    let mut received = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(|error| failure(error, &label, timeout))? {
        received.extend_from_slice(&chunk);
        if received.len() > limits::REPLY_BYTES {
            return Err(Failure::business(format!("the reply to {label} is over the limit of 16 MiB")));
        }
    }
    Ok(Incoming {
        status: response.status(),
        headers: std::mem::take(response.headers_mut()),
        body: received.into(),
        label,
        credentials,
    })
}

fn build_client(route: Route) -> reqwest::Result<Client> {
    // A proxy would resolve names itself, where the guard cannot check the addresses.
    let mut builder = Client::builder().no_proxy().redirect(Policy::none()).user_agent("oncue");
    if route == Route::Public {
        builder = builder.dns_resolver(Arc::new(PublicOnly));
    }
    builder.build()
}

fn failure(error: reqwest::Error, label: &str, timeout: Duration) -> Failure {
    let error = error.without_url();
    let mut cause: &(dyn Error + 'static) = &error;
    while let Some(source) = cause.source() {
        cause = source;
    }
    let message = if error.is_timeout() {
        format!("{label} took over {timeout:?}")
    } else {
        format!("{label} failed: {cause}")
    };
    if cause.is::<NotPublic>() { Failure::forbidden(message) } else { Failure::technical(message) }
}
