//! `/openapi.json`.

use axum::Json;
use axum::http::Method;
use oncue_model::definitions::action::ContextLevel;
use oncue_model::limits;
use oncue_model::values::envelope::{MediaType, RunId};
use oncue_model::values::outcome::Status;
use oncue_model::values::target::AgentEngine;
use oncue_model::values::time::Rfc3339;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use super::caller::Call;
use super::operation::{Operation, json_response};
use crate::problem::{Problem, Reply};

const ENVELOPE: [&str; 5] = ["payload", "idempotencyKey", "concurrencyKey", "thread", "attachments"];

/// A parameter or a field has one type wherever it stands.
fn schema_of(name: &str, schemas: &mut SchemaGenerator) -> Value {
    match name {
        "payload" => json!({}),
        "params" => json!({"type": "object"}),
        "approved" | "fromFailed" | "link" => json!({"type": "boolean"}),
        "force" => json!({
            "type": "boolean",
            "description": "With fromFailed: resume even if that may repeat an effect, or build on one that was undone"
        }),
        "limit" => json!({"type": "integer", "minimum": 1, "maximum": 200}),
        "wait" => {
            json!({"type": "number", "minimum": 0, "maximum": limits::WAIT_SECONDS, "description": "In seconds"})
        }
        "timeoutSeconds" => json!({"type": "integer", "minimum": 1, "maximum": limits::SCRIPT_MAX_SECONDS}),
        "id" | "parent" | "run" => schemas.subschema_for::<RunId>().into(),
        "since" | "until" | "from" | "to" => schemas.subschema_for::<Rfc3339>().into(),
        "status" => schemas.subschema_for::<Status>().into(),
        "engineOverride" => schemas.subschema_for::<AgentEngine>().into(),
        "inheritContextLevel" => schemas.subschema_for::<ContextLevel>().into(),
        "attachments" => {
            let data = json!({"type": "string", "contentEncoding": "base64"});
            let properties = json!({"mediaType": schemas.subschema_for::<MediaType>(), "filename": {"type": "string"}, "data": data});
            let file = json!({"type": "object", "required": ["mediaType", "data"], "properties": properties});
            json!({"type": "array", "maxItems": limits::ATTACHMENTS, "items": file})
        }
        _ => json!({"type": "string"}),
    }
}

fn describe(operation: &Operation, schemas: &mut SchemaGenerator) -> Value {
    let in_path = operation.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
    let parameters: Vec<_> = (in_path.map(|name| (name, "path")))
        .chain(operation.query.iter().map(|name| (*name, "query")))
        .chain(operation.starts.then_some(("Idempotency-Key", "header")))
        .map(|(name, place)| json!({"name": name, "in": place, "required": place == "path", "schema": schema_of(name, schemas)}))
        .collect();
    let mut responses = (operation.responses)(schemas);
    let for_writes: &[u16] = if operation.method == Method::GET { &[] } else { &[408, 409, 413, 422] };
    for status in [400, 401, 403, 404, 503].iter().chain(for_writes) {
        responses[status.to_string()] =
            json_response::<Problem>(schemas, "application/problem+json", "Refused");
    }
    let words = operation.path.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty());
    let id = words.fold(operation.method.as_str().to_lowercase(), |id, word| id + "_" + word);
    let mut described = json!({"operationId": id, "summary": operation.summary, "parameters": parameters, "responses": responses});

    let fields = operation.fields.iter().chain(ENVELOPE.iter().filter(|_| operation.starts));
    let properties: Map<_, _> = fields.map(|name| (name.to_string(), schema_of(name, schemas))).collect();
    if !properties.is_empty() {
        let schema = json!({"type": "object", "properties": properties, "additionalProperties": false});
        described["requestBody"] = json!({"content": {"application/json": {"schema": schema}}});
    }
    described
}

pub async fn get(call: Call) -> Reply<Json<Value>> {
    let settings = SchemaSettings::draft2020_12().for_serialize();
    let mut schemas =
        settings.with(|settings| settings.definitions_path = "/components/schemas".into()).into_generator();
    let mut paths = json!({});
    for operation in super::operations() {
        paths[operation.path][operation.method.as_str().to_lowercase()] = describe(&operation, &mut schemas);
    }
    Ok(Json(json!({
        "openapi": "3.1.0",
        "info": {"title": "oncue", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": call.engine.url(&*call.project().await?, "")}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {"schemas": schemas.take_definitions(true), "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}},
    })))
}
