//! The path, the query and the headers of an HTTP request, as every route reads them.

use std::borrow::Cow;
use std::fmt::Display;
use std::str::FromStr;

use axum::extract::{FromRequestParts, RawPathParams};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderValue, Uri, header};
use oncue_engine::Error;
use oncue_model::values::name::Name;
use sha2::{Digest, Sha256};
use subtle::ConstantTimeEq;

use crate::problem::{Problem, Reply};

/// The parameters in a route's path.
pub struct Route {
    pub project: Name,
    parameters: RawPathParams,
}

impl Route {
    /// Empty if the route has no such parameter.
    pub fn text(&self, name: &str) -> &str {
        self.parameters.iter().find(|(key, _)| *key == name).map_or("", |(_, value)| value)
    }

    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Reply<T> {
        parse_path_parameter(self.text(name))
    }
}

impl<S: Send + Sync> FromRequestParts<S> for Route {
    type Rejection = Problem;

    async fn from_request_parts(parts: &mut Parts, state: &S) -> Reply<Self> {
        let parameters = RawPathParams::from_request_parts(parts, state).await;
        let parameters = parameters.map_err(|_| Error::NotFound("the path is not UTF-8".into()))?;
        let mut route = Self { project: Name::default_project(), parameters };
        if route.parameters.iter().any(|(key, _)| key == "project") {
            route.project = route.get("project")?;
        }
        Ok(route)
    }
}

/// A parameter that cannot be parsed names nothing that exists, so the problem is a 404.
pub fn parse_path_parameter<T: FromStr<Err: Display>>(text: &str) -> Reply<T> {
    text.parse().map_err(|error: T::Err| Error::NotFound(error.to_string()).into())
}

/// The names and values of a query, in order.
#[derive(Default)]
pub struct Query(pub Vec<(String, String)>);

impl Query {
    pub fn of(uri: &Uri) -> Self {
        Self(form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect())
    }

    /// A misspelt filter must not pass for no filter.
    pub fn refuse_unknown(&self, known: &[&str]) -> Reply<()> {
        match self.0.iter().find(|(name, _)| !known.contains(&name.as_str())) {
            Some((name, _)) => {
                let known = known.join(", ");
                Err(Problem::bad_request(format!("`{name}` is not among this route's parameters: [{known}]")))
            }
            None => Ok(()),
        }
    }

    /// An empty parameter counts as absent, and of repeated ones the last counts.
    pub fn get<T: FromStr<Err: Display>>(&self, name: &str) -> Reply<Option<T>> {
        let Some((_, text)) = self.0.iter().rfind(|(key, value)| key == name && !value.is_empty()) else {
            return Ok(None);
        };
        text.parse::<T>().map(Some).map_err(|error| Problem::bad_request(format!("`{name}`: {error}")))
    }
}

/// Bytes that are not UTF-8 are escaped, so that different values stay different.
pub fn header_text(value: &HeaderValue) -> Cow<'_, str> {
    std::str::from_utf8(value.as_bytes())
        .map_or_else(|_| value.as_bytes().escape_ascii().to_string().into(), Cow::Borrowed)
}

pub fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let value = std::str::from_utf8(headers.get(header::AUTHORIZATION)?.as_bytes()).ok()?;
    let (scheme, token) = value.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token.trim())
}

/// In constant time, whatever the lengths.
pub fn same_secret(a: &str, b: &str) -> bool {
    ConstantTimeEq::ct_eq(&Sha256::digest(a)[..], &Sha256::digest(b)[..]).into()
}
