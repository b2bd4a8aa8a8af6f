//! What an operation answers.

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use oncue_model::Json;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use crate::problem::Problem;

/// A reply that REST can send and OpenAPI can describe.
pub trait Described: IntoResponse + 'static {
    /// OpenAPI's responses, by status.
    fn responses(schemas: &mut SchemaGenerator) -> Value;
}

/// One of OpenAPI's responses.
pub fn json_response<T: JsonSchema>(schemas: &mut SchemaGenerator, media_type: &str, about: &str) -> Value {
    json!({"description": about, "content": {media_type: {"schema": schemas.subschema_for::<T>()}}})
}

/// A reply as MCP and the WebSocket pass it on.
pub struct JsonReply {
    pub status: StatusCode,
    pub body: Json,
}

impl From<Problem> for JsonReply {
    fn from(problem: Problem) -> Self {
        Self { status: problem.status_code(), body: Json::of(&problem) }
    }
}

/// 200, with JSON.
pub struct Done<T>(pub T);

impl<T: Serialize> IntoResponse for Done<T> {
    fn into_response(self) -> Response {
        axum::Json(self.0).into_response()
    }
}

impl<T: Serialize> From<Done<T>> for JsonReply {
    fn from(reply: Done<T>) -> Self {
        Self { status: StatusCode::OK, body: Json::of(&reply.0) }
    }
}

impl<T: JsonSchema + Serialize + 'static> Described for Done<T> {
    fn responses(schemas: &mut SchemaGenerator) -> Value {
        json!({"200": json_response::<T>(schemas, "application/json", "Done")})
    }
}

/// 202, with JSON: the work is recorded, and goes on after the reply.
pub struct Accepted<T>(pub T);

impl<T: Serialize> IntoResponse for Accepted<T> {
    fn into_response(self) -> Response {
        (StatusCode::ACCEPTED, axum::Json(self.0)).into_response()
    }
}

impl<T: Serialize> From<Accepted<T>> for JsonReply {
    fn from(reply: Accepted<T>) -> Self {
        Self { status: StatusCode::ACCEPTED, body: Json::of(&reply.0) }
    }
}

impl<T: JsonSchema + Serialize + 'static> Described for Accepted<T> {
    fn responses(schemas: &mut SchemaGenerator) -> Value {
        json!({"202": json_response::<T>(schemas, "application/json", "Accepted")})
    }
}
