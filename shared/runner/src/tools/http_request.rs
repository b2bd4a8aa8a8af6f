//! `http_request`.

use std::time::Duration;

use oncue_model::definitions::connection::Connection;
use oncue_model::{Json, json as text_json, limits};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::content::{Content, Encoding};
use super::{Effect, Tool, handler, object, text};
use crate::failure::{Done, Failure};
use crate::http::Outgoing;
use crate::scope::Scope;

pub fn tool() -> Tool {
    let values = |description| json!({"type": "object", "description": description});
    let properties = json!({
        "method": text("GET, or POST if there is a body"),
        "url": text("Its host must be among allowHosts, or be the connection's"),
        "query": values("Added to the URL, escaped"),
        "headers": values("By name"),
        "body": text("Sent as it is"),
        "json": {"description": "Sent as JSON"},
        "form": values("Sent as a form"),
        "connection": text("The name of a connection to sign in with"),
        "timeoutSeconds": {"type": "number", "exclusiveMinimum": 0, "maximum": limits::SCRIPT_MAX_SECONDS},
        "anyStatus": {"type": "boolean", "description": "Give a 4xx or 5xx as a reply, and not as a failure"},
    });
    Tool {
        description: "Sends an HTTP request. Gives status, headers, body and, if the body is JSON, json"
            .into(),
        effect: Effect::Plain,
        schema: object(&["url"], properties),
        call: handler!(call),
    }
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Params {
    method: Option<String>,
    url: String,
    query: Map<String, Value>,
    headers: Map<String, Value>,
    body: Option<String>,
    json: Option<Json>,
    form: Option<Map<String, Value>>,
    connection: Option<String>,
    timeout_seconds: Option<f64>,
    any_status: bool,
}

/// A list repeats its name, and null is left out.
fn pairs(values: &Map<String, Value>) -> impl Iterator<Item = (&String, String)> {
    let each = values.iter().flat_map(|(name, value)| {
        value
            .as_array()
            .map_or(std::slice::from_ref(value), Vec::as_slice)
            .iter()
            .map(move |value| (name, value))
    });
    each.filter(|(_, value)| !value.is_null())
        .map(|(name, value)| (name, text_json::plain_text(Json::of(value).raw())))
}

pub fn connection<'a>(scope: &Scope<'a>, name: &str) -> Done<&'a Connection> {
    scope
        .attempt
        .project
        .config
        .connections
        .get(name)
        .ok_or_else(|| Failure::business(format!("there is no connection `{name}` in oncue.yaml")))
}

fn request(params: &Params) -> Done<Outgoing> {
    let mut url =
        Url::parse(&params.url).map_err(|error| Failure::business(format!("`url` is not a URL: {error}")))?;
    if !params.query.is_empty() {
        url.query_pairs_mut().extend_pairs(pairs(&params.query));
    }
    let form = params
        .form
        .as_ref()
        .map(|form| url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(form)).finish());
    let bodies = [
        ("text/plain; charset=utf-8", params.body.clone()),
        ("application/json", params.json.as_ref().map(Json::to_string)),
        ("application/x-www-form-urlencoded", form),
    ];
    let mut bodies = bodies.into_iter().filter_map(|(kind, body)| Some((kind, body?)));
    let (body, None) = (bodies.next(), bodies.next()) else {
        return Err(Failure::business("give only one of `body`, `json` and `form`"));
    };
    let method =
        params.method.as_deref().unwrap_or(if body.is_some() { "POST" } else { "GET" }).to_uppercase();
    let mut request = Outgoing::new(
        method.parse().map_err(|_| Failure::business(format!("`{method}` is not a method")))?,
        url,
    );
    request.timeout = params.timeout_seconds.map_or(request.timeout, Duration::from_secs_f64);
    if let Some((kind, body)) = body {
        request.set("content-type", kind)?;
        request.body = body.into();
    }
    for (name, value) in pairs(&params.headers) {
        // These could steer the request to another site behind the same address, or split it in two.
        if ["host", "content-length", "transfer-encoding"].iter().any(|own| name.eq_ignore_ascii_case(own)) {
            return Err(Failure::business(format!("the header `{name}` is set by oncue")));
        }
        request.set(name, &value)?;
    }
    Ok(request)
}

async fn call(scope: &Scope<'_>, params: Params) -> Done {
    let connection = params
        .connection
        .as_deref()
        .map(|name| connection(scope, name).map(|connection| (name, connection)))
        .transpose()?;
    let reply = scope.runner.http.request(scope, request(&params)?, connection).await?;
    let reply = if params.any_status { reply } else { reply.checked(scope)? };
    let joined = |name| {
        reply
            .headers
            .get_all(name)
            .iter()
            .map(|value| String::from_utf8_lossy(value.as_bytes()))
            .collect::<Vec<_>>()
            .join(", ")
    };
    let Content { content, encoding } = Content::of(&reply.body)?;
    let mut members = vec![
        ("status", Json::of(&reply.status.as_u16())),
        ("headers", Json::object(reply.headers.keys().map(|name| (name.as_str(), joined(name))))),
        ("body", Json::of(&content)),
    ];
    members.extend((encoding == Encoding::Base64).then(|| ("encoding", Json::of(&encoding))));
    let may_be_json = reply.header("content-type").is_none_or(|kind| kind.contains("json"))
        || content.trim_start().starts_with(['{', '[']);
    members.extend(may_be_json.then(|| Json::parse(&reply.body).ok()).flatten().map(|json| ("json", json)));
    Ok(Json::object(members))
}
