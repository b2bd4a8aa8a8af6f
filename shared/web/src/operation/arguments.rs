//! What a caller sent, before it is read as a typed request.

use std::collections::BTreeMap;

use super::body::Body;
use super::declaration::{Field, Place, Request};
use super::parameters::{QueryValue, TextValue};
use crate::problem::Reply;
use crate::request::{Query, parse_path_parameter};

#[derive(Default)]
pub struct Arguments {
    pub(super) path: BTreeMap<&'static str, String>,
    pub(super) query: Query,
    pub(super) idempotency_key: Option<String>,
    pub(super) body: axum::body::Body,
}

impl Arguments {
    /// `fields` are those of `R`.
    pub(super) fn into_request<R: Request>(self, fields: &[Field]) -> Reply<R> {
        self.query.refuse_unknown(&names_in(fields, Place::Query))?;
        R::read(self)
    }

    pub fn path<T: TextValue>(&self, name: &str) -> Reply<T> {
        parse_path_parameter(self.path.get(name).map_or("", String::as_str))
    }

    pub fn query<T: QueryValue>(&self, name: &str) -> Reply<T> {
        T::read(&self.query, name)
    }

    pub fn into_body<T>(self) -> Body<T> {
        Body::new(self.body, self.idempotency_key)
    }
}

/// The names of those `fields` that stand in `place`.
pub(super) fn names_in(fields: &[Field], place: Place) -> Vec<&'static str> {
    fields.iter().filter(|field| field.place == place).map(|field| field.name).collect()
}
