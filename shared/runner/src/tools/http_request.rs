//! `http_request`.

use std::collections::BTreeMap;
use std::time::Duration;

use http::{HeaderMap, Method};
use oncue_model::definitions::connection::Connection;
use oncue_model::{Json, json, limits};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use url::{Url, form_urlencoded};

use super::content::{Content, Encoding};
use crate::failure::{Failure, WorkResult};
use crate::http::{Incoming, NamedConnection, Outgoing, fetch};
use crate::scope::Scope;

/// A caller could use these to reach another site behind the same address, or to split a request in two.
const RESERVED_HEADERS: [&str; 3] = ["host", "content-length", "transfer-encoding"];

/// Sends an HTTP request. Gives status, headers, body and, if the body is JSON, json
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct HttpRequest {
    /// GET, or POST if there is a body
    method: Option<String>,
    /// Its host must be among allowHosts, or be the connection's
    url: String,
    /// Added to the URL, escaped
    #[serde(default)]
    query: Map<String, Value>,
    /// By name
    #[serde(default)]
    headers: Map<String, Value>,
    /// Sent as it is
    body: Option<String>,
    /// Sent as JSON
    json: Option<Json>,
    /// Sent as a form
    form: Option<Map<String, Value>>,
    /// The name of a connection to sign in with
    connection: Option<String>,
    #[schemars(range(max = limits::SCRIPT_MAX_SECONDS), extend("exclusiveMinimum" = 0))]
    timeout_seconds: Option<f64>,
    /// Give a 4xx or 5xx as a reply, and not as a failure
    #[serde(default)]
    any_status: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct HttpReply {
    status: u16,
    /// By lower-case name.
    #[schemars(with = "BTreeMap<String, String>")]
    headers: Map<String, Value>,
    body: String,
    /// Set if the body is not UTF-8 text.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schemars(with = "Option<String>", extend("const" = "base64"))]
    encoding: Option<Encoding>,
    /// Set if the body is JSON.
    #[serde(skip_serializing_if = "Option::is_none")]
    json: Option<Json>,
}

pub async fn send(scope: &Scope<'_>, params: HttpRequest) -> WorkResult<HttpReply> {
    let named = match params.connection.as_deref() {
        Some(name) => Some(NamedConnection { name, connection: connection(scope, name)? }),
        None => None,
    };
    let request = params.outgoing()?;
    let mut reply = fetch(scope, request, named).await?;
    if !params.any_status {
        reply = reply.checked(scope)?;
    }
    HttpReply::of(&reply)
}

pub fn connection<'a>(scope: &Scope<'a>, name: &str) -> WorkResult<&'a Connection> {
    let found = scope.attempt.project.config.connections.get(name);
    found.ok_or_else(|| Failure::business(format!("there is no connection `{name}` in oncue.yaml")))
}

struct Body {
    content_type: &'static str,
    text: String,
}

impl HttpRequest {
    fn outgoing(&self) -> WorkResult<Outgoing> {
        let mut url = Url::parse(&self.url)
            .map_err(|error| Failure::business(format!("`url` is not a URL: {error}")))?;
        if !self.query.is_empty() {
            url.query_pairs_mut().extend_pairs(pairs(&self.query));
        }
        let body = self.encoded_body()?;
        let usual_method = if body.is_some() { "POST" } else { "GET" };
        let method = self.method.as_deref().unwrap_or(usual_method).to_uppercase();
        let method: Method =
            method.parse().map_err(|_| Failure::business(format!("`{method}` is not a method")))?;

        let mut request = Outgoing::new(method, url);
        if let Some(seconds) = self.timeout_seconds {
            request.timeout = Duration::from_secs_f64(seconds);
        }
        if let Some(body) = body {
            request.set("content-type", body.content_type)?;
            request.body = body.text.into();
        }
        for (name, value) in pairs(&self.headers) {
            if RESERVED_HEADERS.iter().any(|reserved| name.eq_ignore_ascii_case(reserved)) {
                return Err(Failure::business(format!("the header `{name}` is set by oncue")));
            }
            request.set(name, &value)?;
        }
        Ok(request)
    }

    fn encoded_body(&self) -> WorkResult<Option<Body>> {
        let body = match (&self.body, &self.json, &self.form) {
            (None, None, None) => return Ok(None),
            (Some(text), None, None) => {
                Body { content_type: "text/plain; charset=utf-8", text: text.clone() }
            }
            (None, Some(json), None) => Body { content_type: "application/json", text: json.to_string() },
            (None, None, Some(form)) => Body {
                content_type: "application/x-www-form-urlencoded",
                text: form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs(form)).finish(),
            },
            _ => return Err(Failure::business("give only one of `body`, `json` and `form`")),
        };
        Ok(Some(body))
    }
}

/// The names and values of a query, a form or headers. A list repeats its name, and null is left out.
fn pairs(members: &Map<String, Value>) -> Vec<(&str, String)> {
    let mut pairs = Vec::new();
    for (name, member) in members {
        let values = member.as_array().map_or(std::slice::from_ref(member), Vec::as_slice);
        for value in values.iter().filter(|value| !value.is_null()) {
            pairs.push((name.as_str(), json::plain_text(Json::of(value).raw())));
        }
    }
    pairs
}

impl HttpReply {
    fn of(reply: &Incoming) -> WorkResult<Self> {
        let Content { content, encoding } = Content::of(&reply.body)?;
        let may_be_json = reply.header("content-type").is_none_or(|kind| kind.contains("json"))
            || content.trim_start().starts_with(['{', '[']);
        Ok(Self {
            status: reply.status.as_u16(),
            headers: joined_headers(&reply.headers),
            body: content,
            encoding: (encoding == Encoding::Base64).then_some(encoding),
            json: if may_be_json { Json::parse(&reply.body).ok() } else { None },
        })
    }
}

/// The values of a repeated header are joined by commas.
fn joined_headers(headers: &HeaderMap) -> Map<String, Value> {
    let mut joined = Map::new();
    for name in headers.keys() {
        let values: Vec<_> =
            headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes())).collect();
        joined.insert(name.to_string(), Value::String(values.join(", ")));
    }
    joined
}
