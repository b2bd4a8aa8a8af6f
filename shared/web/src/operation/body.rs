//! A request's JSON body, and the types that its fields can have.

use std::marker::PhantomData;

use bytes::Bytes;
use oncue_model::parse::reader::{Fields, read_object};
use oncue_model::{Json, json};
use schemars::SchemaGenerator;
use serde_json::{Map, Value};

use super::declaration::{Field, schema_of};
use crate::body_budget::read_body;
use crate::problem::{Problem, Reply};

/// The fields of a body. Declare them with `body_fields!`, unless they depend on each other or
/// come with a header.
pub trait BodyFields: Sized {
    fn fields() -> Vec<Field>;

    /// Notes each issue in `fields`. Any field that this does not ask for is refused as unknown.
    fn read(fields: &mut Fields) -> Option<Self>;
}

/// One field of a body.
pub trait BodyValue: Sized {
    fn schema(schemas: &mut SchemaGenerator) -> Value;

    /// Notes each issue in `fields`, and gives `None` only after it has noted one.
    fn read(fields: &mut Fields, name: &'static str) -> Option<Self>;
}

impl BodyValue for Option<bool> {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<bool>(schemas)
    }

    fn read(fields: &mut Fields, name: &'static str) -> Option<Self> {
        Some(fields.flag(name))
    }
}

impl BodyValue for Option<String> {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<String>(schemas)
    }

    fn read(fields: &mut Fields, name: &'static str) -> Option<Self> {
        Some(fields.get(name).and_then(|node| node.any_text()))
    }
}

/// Text that is not blank, without the white space around it.
pub struct Trimmed(pub String);

impl BodyValue for Option<Trimmed> {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<String>(schemas)
    }

    fn read(fields: &mut Fields, name: &'static str) -> Option<Self> {
        Some(fields.text(name).map(Trimmed))
    }
}

/// A body that has not been read yet. An operation reads it after its own checks, so that a caller who is
/// refused gets the 403 or 404 rather than a 422, and takes nothing of the budget for bodies.
pub struct Body<T> {
    stream: axum::body::Body,
    idempotency_key: Option<String>,
    fields_type: PhantomData<fn() -> T>,
}

impl<T> Body<T> {
    pub(super) fn new(stream: axum::body::Body, idempotency_key: Option<String>) -> Self {
        Self { stream, idempotency_key, fields_type: PhantomData }
    }

    /// Reads the bytes, which must be a JSON object or empty.
    pub async fn receive(self) -> Reply<ReceivedBody<T>> {
        let bytes = read_body(self.stream).await?;
        let object = if bytes.trim_ascii().is_empty() {
            Json::empty_object()
        } else {
            Json::parse(&bytes).map_err(Problem::unreadable)?
        };
        let members =
            json::members(object.raw()).ok_or_else(|| Problem::unreadable("it is not a JSON object"))?;
        let mut fields = Map::new();
        let mut payload = None;
        for (name, raw) in members {
            if name == "payload" {
                payload = Some(Json::from(raw));
            } else {
                let value = serde_json::from_str(raw.get()).map_err(Problem::unreadable)?;
                fields.insert(name.into_owned(), value);
            }
        }
        Ok(ReceivedBody {
            payload,
            idempotency_key: self.idempotency_key,
            fields: Value::Object(fields),
            fields_type: PhantomData,
            _budget: bytes,
        })
    }
}

/// A body that is a JSON object, but whose fields have not been checked yet.
pub struct ReceivedBody<T> {
    /// The field `payload`. It stays text, so that the order of its members and all its digits survive.
    pub payload: Option<Json>,
    /// The header `Idempotency-Key`.
    pub idempotency_key: Option<String>,
    /// All the other fields.
    fields: Value,
    fields_type: PhantomData<fn() -> T>,
    /// Keeps the request's part of the budget for bodies.
    _budget: Bytes,
}

impl<T> ReceivedBody<T> {
    /// Reads what a page's form sends, or JSON.
    pub async fn of_form(stream: axum::body::Body) -> Reply<Self> {
        let bytes = read_body(stream).await?;
        let fields = serde_json::from_slice::<Value>(&bytes).unwrap_or_else(|_| {
            form_urlencoded::parse(&bytes).map(|(name, value)| (name, value.replace("\r\n", "\n"))).collect()
        });
        Ok(Self { payload: None, idempotency_key: None, fields, fields_type: PhantomData, _budget: bytes })
    }

    /// Takes a field out, and gives it if it is text.
    pub fn take_text(&mut self, name: &str) -> Option<String> {
        serde_json::from_value(self.fields.as_object_mut()?.shift_remove(name)?).ok()
    }
}

impl<T: BodyFields> ReceivedBody<T> {
    /// Fails with a 422 that lists every issue.
    pub fn read(&self) -> Reply<T> {
        read_object(&self.fields, T::read).map_err(Problem::invalid)
    }
}
