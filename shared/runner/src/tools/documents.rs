//! `doc_read`, `doc_list` and `doc_write`.

use bytes::Bytes;
use oncue_engine::digest;
use oncue_engine::workspace::{Condition, Document, Written};
use oncue_model::parse::text::utf8_text;
use oncue_model::project::{bundle, is_config};
use oncue_model::values::folder::Folder;
use oncue_model::values::name::InnerPath;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Word};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;

use super::content::{Content, FileInfo};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

struct Found {
    bytes: Bytes,
    /// Only a document that was written at run time has one.
    version: Option<u64>,
}

/// The revision's document, or else one that was written at run time.
async fn find(scope: &Scope<'_>, path: &InnerPath) -> WorkResult<Found> {
    let attempt = scope.attempt;
    if let Some(document) = attempt.project.bundle.documents.get(path)
        && !bundle::is_internal(path)
    {
        return Ok(Found { bytes: document.bytes.clone(), version: None });
    }
    let written = attempt.engine.documents.read(&attempt.run.project, path).await?;
    match written {
        Some(Document { bytes, version }) => Ok(Found { bytes, version: Some(version) }),
        None => Err(Failure::business(format!("there is no document `{path}`"))),
    }
}

/// For `oncue.doc.read`.
pub async fn text(scope: &Scope<'_>, path: &str) -> WorkResult<String> {
    let inner_path: InnerPath = path.parse().map_err(Failure::business)?;
    let found = find(scope, &inner_path).await?;
    utf8_text(path, &found.bytes).map(str::to_owned).map_err(Failure::business)
}

/// Reads one of the project's documents. Gives content, encoding and, for one that doc_write wrote, version
#[derive(Deserialize, JsonSchema)]
pub struct DocRead {
    /// From the project's folder
    #[schemars(with = "String")]
    path: InnerPath,
}

#[derive(Serialize, JsonSchema)]
pub struct DocContent {
    path: String,
    /// Only a document that `doc_write` wrote has one.
    #[serde(skip_serializing_if = "Option::is_none")]
    version: Option<u64>,
    #[serde(flatten)]
    content: Content,
}

pub async fn read(scope: &Scope<'_>, params: DocRead) -> WorkResult<DocContent> {
    let Found { bytes, version } = find(scope, &params.path).await?;
    Ok(DocContent { path: params.path.to_string(), version, content: Content::of(&bytes)? })
}

/// Lists the project's documents
#[derive(Deserialize, JsonSchema)]
pub struct DocList {
    /// Only paths that start with this
    #[serde(default)]
    prefix: String,
}

#[derive(Serialize, JsonSchema)]
pub struct DocListing {
    documents: Vec<FileInfo>,
}

pub async fn list(scope: &Scope<'_>, params: DocList) -> WorkResult<DocListing> {
    let attempt = scope.attempt;
    let mut sizes = attempt.engine.documents.sizes(&attempt.run.project, &params.prefix).await?;
    for (path, document) in attempt.project.bundle.documents.iter() {
        if path.starts_with(&params.prefix) && !bundle::is_internal(path) {
            sizes.insert(path.to_string(), document.bytes.len());
        }
    }
    let documents = sizes.into_iter().map(|(path, size)| FileInfo { path, size }).collect();
    Ok(DocListing { documents })
}

/// Writes a document that later runs can read
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct DocWrite {
    /// Not a file's, and not a definition's
    #[schemars(with = "String")]
    path: InnerPath,
    /// Write only if the document has this version; 0 if there must be none
    if_version: Option<u64>,
    #[serde(flatten)]
    content: Content,
}

#[derive(Serialize, JsonSchema)]
pub struct DocWritten {
    path: String,
    /// In bytes.
    size: usize,
    version: u64,
}

pub async fn write(scope: &Scope<'_>, params: DocWrite) -> WorkResult<DocWritten> {
    let DocWrite { path, if_version, content } = params;
    let attempt = scope.attempt;
    require_writable(scope, &path)?;
    let call = attempt.derived_id(&scope.step).to_string();
    let condition = if_version.map(|version| Condition {
        version,
        write: digest(&[&call, &version.to_string(), &content.content]) as u64,
    });
    let bytes = content.bytes()?;
    let size = bytes.len();
    let written = attempt.engine.documents.write(&attempt.run.project, &path, bytes, condition).await?;
    match written {
        Written::Done { version } => Ok(DocWritten { path: path.to_string(), size, version }),
        Written::Conflict { version } => {
            let error =
                format!("`{path}` has version {version}, and not the one in `ifVersion`; read it again");
            let output = Json::of(&json!({"error": error, "version": version}));
            Err(Failure::Work(Verdict::new(Outcome::BusinessError, output)))
        }
    }
}

fn require_writable(scope: &Scope, path: &InnerPath) -> WorkResult<()> {
    let is_among_definitions =
        path.split_once('/').is_some_and(|(folder, _)| Folder::from_word(folder).is_ok());
    if is_config(path) || is_among_definitions {
        return Err(Failure::business(format!(
            "`{path}` is where definitions stand; use scheduler_create, event_create or hook_create"
        )));
    }
    if scope.attempt.project.bundle.documents.contains_key(path) {
        return Err(Failure::business(format!(
            "`{path}` comes from a file, and only that file can change it"
        )));
    }
    Ok(())
}
