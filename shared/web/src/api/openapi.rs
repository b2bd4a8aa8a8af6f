//! `/openapi.json`, made from the types of each route's request and reply.

use axum::http::Method;
use schemars::SchemaGenerator;
use schemars::generate::SchemaSettings;
use serde_json::{Map, Value, json};

use crate::operation::{Caller, Done, Place, RestRoute, json_response};
use crate::problem::{Problem, Reply};

const PROBLEMS_OF_ANY_ROUTE: [u16; 5] = [400, 401, 403, 404, 503];
const PROBLEMS_OF_A_WRITE: [u16; 4] = [408, 409, 413, 422];

pub async fn get(caller: Caller, _: ()) -> Reply<Done<Value>> {
    let project = caller.project().await?;
    Ok(Done(document(&caller.engine.projects.url(&project, ""))))
}

fn document(server_url: &str) -> Value {
    let mut settings = SchemaSettings::draft2020_12().for_serialize();
    settings.definitions_path = "/components/schemas".into();
    let mut schemas = settings.into_generator();
    let mut paths = json!({});
    for route in super::rest_routes() {
        paths[route.path][route.method.as_str().to_lowercase()] = describe(&route, &mut schemas);
    }
    json!({
        "openapi": "3.1.0",
        "info": {"title": "oncue", "version": env!("CARGO_PKG_VERSION")},
        "servers": [{"url": server_url}],
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "schemas": schemas.take_definitions(true),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    })
}

fn describe(route: &RestRoute, schemas: &mut SchemaGenerator) -> Value {
    let mut parameters = Vec::new();
    let mut properties = Map::new();
    for field in route.fields.iter() {
        let schema = field.schema(schemas);
        let place = match field.place {
            Place::Path => "path",
            Place::Query => "query",
            Place::Header => "header",
            Place::Body => {
                properties.insert(field.name.to_owned(), schema);
                continue;
            }
        };
        let required = field.place == Place::Path;
        parameters.push(json!({"name": field.name, "in": place, "required": required, "schema": schema}));
    }
    let mut described = json!({
        "operationId": operation_id(route),
        "summary": route.summary,
        "parameters": parameters,
        "responses": responses(route, schemas),
    });
    if !properties.is_empty() {
        let schema = json!({"type": "object", "properties": properties, "additionalProperties": false});
        described["requestBody"] = json!({"content": {"application/json": {"schema": schema}}});
    }
    described
}

/// Such as `get_runs_id_events`.
fn operation_id(route: &RestRoute) -> String {
    let words: Vec<_> =
        route.path.split(|c: char| !c.is_ascii_alphabetic()).filter(|word| !word.is_empty()).collect();
    format!("{}_{}", route.method.as_str().to_lowercase(), words.join("_"))
}

fn responses(route: &RestRoute, schemas: &mut SchemaGenerator) -> Value {
    let mut responses = (route.responses)(schemas);
    let mut problems = PROBLEMS_OF_ANY_ROUTE.to_vec();
    if route.method != Method::GET {
        problems.extend(PROBLEMS_OF_A_WRITE);
    }
    for status in problems {
        responses[status.to_string()] =
            json_response::<Problem>(schemas, "application/problem+json", "Refused");
    }
    responses
}
