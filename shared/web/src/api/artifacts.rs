//! A run's files.

use axum::http::header;
use axum::response::{IntoResponse, Redirect, Response};
use bytes::Bytes;
use oncue_engine::project::Redacted;
use oncue_engine::run::Artifact;
use oncue_engine::views;
use oncue_model::values::envelope::RunId;
use oncue_model::values::permission::Permission;
use schemars::{JsonSchema, SchemaGenerator};
use serde::Serialize;
use serde_json::{Value, json};

use super::runs::OneRun;
use crate::operation::{Caller, Deferred, Described, Done, request};
use crate::problem::Reply;

#[derive(Serialize, JsonSchema)]
pub struct Artifacts {
    artifacts: Vec<Redacted<Artifact>>,
}

pub async fn list(caller: Caller, request: OneRun) -> Reply<Done<Artifacts>> {
    let run = caller.run(request.id, Permission::ReadRuns).await?;
    let redactor = caller.engine.redactors.for_run(&run).await?;
    let artifacts = caller.engine.run_data.artifacts(&run).await?;
    let artifacts = artifacts.into_iter().map(|artifact| redactor.artifact(artifact)).collect();
    Ok(Done(Artifacts { artifacts }))
}

request! {
    pub struct DownloadArtifact {
        path {
            id: RunId,
            artifact: String,
        }
        query { link: Deferred<Option<bool>>, }
    }
}

pub async fn download(caller: Caller, request: DownloadArtifact) -> Reply<Download> {
    let run = caller.run(request.id, Permission::ReadRuns).await?;
    let artifact = caller.engine.run_data.artifact(&run, &request.artifact).await?;
    let artifact = caller.engine.redactors.for_run(&run).await?.artifact(artifact);
    let content = caller.engine.views.download(&run, &artifact).await?;
    let wants_link = request.link?.unwrap_or(false);
    Ok(match content {
        views::Download::Link(url) if wants_link => Download::Link(Link { url: Some(url) }),
        views::Download::Link(url) => Download::Redirect(url),
        views::Download::Bytes(_) if wants_link => Download::Link(Link { url: None }),
        views::Download::Bytes(bytes) => {
            Download::File { bytes: bytes.into_inner(), disposition: artifact.disposition() }
        }
    })
}

#[derive(Serialize, JsonSchema)]
pub struct Link {
    /// Null if the route gives the file itself.
    url: Option<String>,
}

pub enum Download {
    File { bytes: Bytes, disposition: String },
    Redirect(String),
    Link(Link),
}

impl IntoResponse for Download {
    fn into_response(self) -> Response {
        match self {
            Self::File { bytes, disposition } => {
                // Anyone may have sent the bytes, so whatever their type, no browser may render them.
                let headers = [
                    (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
                    (header::CONTENT_DISPOSITION, disposition),
                    (header::CONTENT_SECURITY_POLICY, "sandbox; default-src 'none'".to_owned()),
                ];
                (headers, bytes).into_response()
            }
            Self::Redirect(url) => Redirect::temporary(&url).into_response(),
            Self::Link(link) => Done(link).into_response(),
        }
    }
}

impl Described for Download {
    fn responses(schemas: &mut SchemaGenerator) -> Value {
        let mut responses = Done::<Link>::responses(schemas);
        responses["200"]["content"]["application/octet-stream"] = json!({});
        responses["307"] =
            json!({"description": "The file is too large for a reply, and is at a short-lived link"});
        responses
    }
}
