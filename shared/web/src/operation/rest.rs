//! Calling an operation over REST.

use std::sync::Arc;

use axum::extract::Request as HttpRequest;
use axum::http::Method;
use axum::routing::{MethodFilter, MethodRouter, on};
use oncue_engine::Engine;
use schemars::SchemaGenerator;
use serde_json::Value;

use super::arguments::{Arguments, names_in};
use super::caller::Caller;
use super::declaration::{Field, Place, Request};
use super::reply::Described;
use crate::problem::Reply;
use crate::request::{Query, Route, header_text};

/// An operation at a method and a path. What it takes and answers comes from the operation's types.
pub struct RestRoute {
    pub method: Method,
    pub path: &'static str,
    pub summary: &'static str,
    pub fields: Arc<[Field]>,
    pub responses: fn(&mut SchemaGenerator) -> Value,
    pub handler: MethodRouter<Arc<Engine>>,
}

impl RestRoute {
    pub fn new<R, T, F>(
        method: Method,
        path: &'static str,
        summary: &'static str,
        operation: fn(Caller, R) -> F,
    ) -> Self
    where
        R: Request,
        T: Described,
        F: Future<Output = Reply<T>> + Send + 'static,
    {
        let fields: Arc<[Field]> = R::fields().into();
        let handler_fields = fields.clone();
        let handler = move |caller: Caller, route: Route, http: HttpRequest| async move {
            let request = read_request::<R>(&handler_fields, &route, http)?;
            operation(caller, request).await
        };
        let filter = MethodFilter::try_from(method.clone()).expect("the method is a standard one");
        Self { method, path, summary, fields, responses: T::responses, handler: on(filter, handler) }
    }
}

fn read_request<R: Request>(fields: &[Field], route: &Route, http: HttpRequest) -> Reply<R> {
    let (parts, body) = http.into_parts();
    let path = names_in(fields, Place::Path).into_iter().map(|name| (name, route.text(name).to_owned()));
    let arguments = Arguments {
        path: path.collect(),
        query: Query::of(&parts.uri),
        idempotency_key: parts.headers.get("idempotency-key").map(|value| header_text(value).into_owned()),
        body,
    };
    arguments.into_request(fields)
}
