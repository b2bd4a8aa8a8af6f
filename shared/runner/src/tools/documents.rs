//! `doc_read`, `doc_list` and `doc_write`.

use std::collections::BTreeMap;

use bytes::Bytes;
use oncue_engine::digest;
use oncue_engine::documents::{Condition, Written};
use oncue_model::project::bundle;
use oncue_model::project::is_config;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::InnerPath;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::{Json, Word};
use serde::Deserialize;
use serde_json::json;

use super::content::{Content, With};
use super::{Effect, Tool, handler, object};
use crate::failure::{Done, Failure};
use crate::scope::Scope;

/// The revision's document, or else one that was written at run time, which has a version.
async fn bytes(scope: &Scope<'_>, path: &InnerPath) -> Done<(Bytes, Option<u64>)> {
    let attempt = scope.attempt;
    if let Some(document) = attempt.project.bundle.documents.get(path).filter(|_| !bundle::is_internal(path))
    {
        return Ok((document.bytes.clone(), None));
    }
    let documents = attempt.engine.documents(&attempt.run.project);
    attempt
        .persist(|| documents.read(path))
        .await?
        .map(|(bytes, version)| (bytes, Some(version)))
        .ok_or_else(|| Failure::business(format!("there is no document `{path}`")))
}

/// For `oncue.doc.read`.
pub async fn text(scope: &Scope<'_>, path: &str) -> Done<String> {
    let (bytes, _) = bytes(scope, &path.parse().map_err(Failure::business)?).await?;
    oncue_model::parse::text::utf8_text(path, &bytes).map(str::to_owned).map_err(Failure::business)
}

pub fn read() -> Tool {
    #[derive(Deserialize)]
    struct Params {
        path: InnerPath,
    }
    async fn call(scope: &Scope<'_>, Params { path }: Params) -> Done {
        let (bytes, version) = bytes(scope, &path).await?;
        let mut fields = json!({"path": path});
        if let Some(version) = version {
            fields["version"] = version.into();
        }
        Ok(Json::of(&With { content: Content::of(&bytes)?, fields }))
    }
    let schema = object(&["path"], json!({"path": super::text("From the project's folder")}));
    Tool {
        description: "Reads one of the project's documents. Gives content, encoding and, for one that doc_write wrote, version".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}

pub fn list() -> Tool {
    #[derive(Deserialize)]
    struct Params {
        #[serde(default)]
        prefix: String,
    }
    async fn call(scope: &Scope<'_>, Params { prefix }: Params) -> Done {
        let (attempt, wanted) =
            (scope.attempt, |path: &InnerPath| path.starts_with(&prefix) && !bundle::is_internal(path));
        let written = attempt.engine.documents(&attempt.run.project).sizes(&prefix).await?;
        let files = attempt
            .project
            .bundle
            .documents
            .iter()
            .filter(|(path, _)| wanted(path))
            .map(|(path, document)| (path.to_string(), document.bytes.len()));
        let sizes: BTreeMap<_, _> = written.into_iter().chain(files).collect();
        Ok(Json::object([(
            "documents",
            sizes.iter().map(|(path, size)| json!({"path": path, "size": size})).collect::<Vec<_>>(),
        )]))
    }
    let schema = object(&[], json!({"prefix": super::text("Only paths that start with this")}));
    Tool {
        description: "Lists the project's documents".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}

pub fn write() -> Tool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        path: InnerPath,
        if_version: Option<u64>,
        #[serde(flatten)]
        content: Content,
    }
    async fn call(scope: &Scope<'_>, Params { path, if_version, content }: Params) -> Done {
        let attempt = scope.attempt;
        if is_config(&path)
            || path.split_once('/').is_some_and(|(folder, _)| Folder::from_word(folder).is_ok())
        {
            return Err(Failure::business(format!(
                "`{path}` is where definitions stand; use scheduler_create, event_create or hook_create"
            )));
        } else if attempt.project.bundle.documents.contains_key(&path) {
            return Err(Failure::business(format!(
                "`{path}` comes from a file, and only that file can change it"
            )));
        }
        let call = attempt.derived_id(&scope.step).to_string();
        let condition = if_version.map(|version| Condition {
            version,
            write: digest(&[&call, &version.to_string(), &content.content]) as u64,
        });
        let bytes = content.bytes()?;
        let size = bytes.len();
        match attempt.engine.documents(&attempt.run.project).write(&path, bytes, condition).await? {
            Written::Done { version } => {
                Ok(Json::of(&json!({"path": path, "size": size, "version": version})))
            }
            Written::Conflict { version } => {
                let error =
                    format!("`{path}` has version {version}, and not the one in `ifVersion`; read it again");
                Err(Failure::Of(Verdict::new(
                    Outcome::BusinessError,
                    Json::of(&json!({"error": error, "version": version})),
                )))
            }
        }
    }
    let if_version = json!({"type": "integer", "minimum": 0, "description": "Write only if the document has this version; 0 if there must be none"});
    let schema = Content::schema(
        &["path"],
        json!({"path": super::text("Not a file's, and not a definition's"), "ifVersion": if_version}),
    );
    Tool {
        description: "Writes a document that later runs can read".into(),
        effect: Effect::Plain,
        schema,
        call: handler!(call),
    }
}
