//! Requests that MCP and the WebSocket make of the API for their caller, so that no rule is written twice.

use std::sync::Arc;

use axum::Router;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{Method, StatusCode};
use oncue_engine::Engine;
use oncue_model::values::envelope::{Invoker, Source};
use oncue_model::values::name::Name;
use oncue_model::{Json, json};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tower_service::Service;

use crate::problem::{Problem, Reply};

/// A caller who has been authenticated already. Only this process can put one in a request.
#[derive(Clone)]
pub struct Vouched {
    pub invoker: Invoker,
    pub source: Source,
}

#[derive(Clone)]
pub struct Inner {
    router: Router,
    project: Name,
    caller: Vouched,
}

/// The members of a body or a query, as text.
pub struct Fields(pub Vec<(String, Json)>);

impl Fields {
    pub fn of(object: &Json) -> Reply<Self> {
        let members =
            json::members(object.raw()).ok_or_else(|| Problem::bad_request("`data` is not an object"))?;
        // A start answers with `runId`, so that is what callers pass on.
        let named = |name: &str| if name == "runId" { "id" } else { name }.to_owned();
        Ok(Self(members.into_iter().map(|(name, value)| (named(&name), value.into())).collect()))
    }

    /// Takes a member out, as text.
    pub fn take(&mut self, name: &str) -> Reply<String> {
        let value = self
            .0
            .extract_if(.., |(member, _)| member == name)
            .last()
            .map(|(_, value)| json::plain_text(value.raw()));
        value
            .filter(|text| !text.is_empty())
            .ok_or_else(|| Problem::bad_request(format!("`{name}` is missing")))
    }

    /// Takes a member out, as a segment of a path.
    pub fn segment(&mut self, name: &str) -> Reply<String> {
        self.take(name).map(|text| segment(&text))
    }
}

pub fn segment(text: &str) -> String {
    utf8_percent_encode(text, NON_ALPHANUMERIC).to_string()
}

impl Inner {
    pub fn new(engine: Arc<Engine>, project: Name, caller: Vouched) -> Self {
        Self { router: crate::of_projects(super::rest(), engine), project, caller }
    }

    /// The fields are the body of a POST, or the query of a GET.
    pub async fn ask(&self, method: Method, path: &str, Fields(fields): Fields) -> Reply<(StatusCode, Json)> {
        let (query, body) = if method == Method::GET {
            let given = fields.iter().filter(|(_, value)| value.text() != "null");
            let pairs = given.map(|(name, value)| (name, json::plain_text(value.raw())));
            (form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish(), Body::empty())
        } else {
            (String::new(), Json::object(fields).to_string().into())
        };
        let request =
            Request::builder().method(method).uri(format!("/projects/{}{path}?{query}", self.project));
        let request = request.extension(self.caller.clone()).body(body).map_err(Problem::unreadable)?;
        let Ok(response) = self.router.clone().call(request).await;
        let status = response.status();
        let body =
            axum::body::to_bytes(response.into_body(), usize::MAX).await.map_err(Problem::unreadable)?;
        Ok((status, serde_json::from_slice(&body).map_err(Problem::unreadable)?))
    }
}
