//! A run's files.

use axum::Json;
use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use oncue_engine::files::{self, Artifact};
use oncue_engine::redactor::Redacted;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use super::caller::Call;
use super::operation::Described;
use crate::problem::Reply;

#[derive(Serialize, JsonSchema)]
pub struct Artifacts {
    artifacts: Vec<Redacted<Artifact>>,
}

pub async fn list(call: Call) -> Reply<Json<Artifacts>> {
    let run = call.run("read").await?;
    let redactor = call.engine.redactor_for(&run).await?;
    let artifacts =
        call.engine.artifacts(&run).await?.into_iter().map(|artifact| redactor.artifact(artifact));
    Ok(Json(Artifacts { artifacts: artifacts.collect() }))
}

#[derive(Serialize, JsonSchema)]
struct Link {
    /// Null if the route gives the file itself.
    url: Option<String>,
}

pub struct Download(Response);

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        self.0
    }
}

impl Described for Download {
    fn responses(schemas: &mut SchemaGenerator) -> Value {
        let mut responses = Json::<Link>::responses(schemas);
        responses["200"]["content"]["application/octet-stream"] = json!({});
        responses["307"] =
            json!({"description": "The file is too large for a reply, and is at a short-lived link"});
        responses
    }
}

/// The bytes are a stranger's, so whatever their type, no browser may render them.
pub async fn download(call: Call) -> Reply<Download> {
    let run = call.run("read").await?;
    let artifact = call.engine.artifact(&run, &call.route.get::<String>("artifact")?).await?;
    let artifact = call.engine.redactor_for(&run).await?.artifact(artifact);
    let bytes = match (call.engine.download(&run, &artifact).await?, call.query.get("link")?) {
        (files::Download::Link(url), Some(true)) => {
            return Ok(Download(Json(Link { url: Some(url) }).into_response()));
        }
        (files::Download::Link(url), _) => return Ok(Download(Redirect::temporary(&url).into_response())),
        (files::Download::Bytes(_), Some(true)) => {
            return Ok(Download(Json(Link { url: None }).into_response()));
        }
        (files::Download::Bytes(bytes), _) => bytes.into_inner(),
    };
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, artifact.disposition()),
        (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".to_owned()),
    ];
    Ok(Download((headers, bytes).into_response()))
}
