//! `workspace_create`, `workspace_list`, `workspace_read`, `workspace_write` and `workspace_delete`.

use oncue_engine::workspace::{self, Kind, Workspace};
use oncue_model::Json;
use oncue_model::values::name::{InnerPath, Name};
use serde::Deserialize;
use serde_json::{Value, json};

use super::content::{Content, With};
use super::{Effect, Tool, handler, object, text};
use crate::failure::{Done, Failure};
use crate::scope::Scope;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct At<Path, Folder = Name> {
    dir_name: Folder,
    path: Path,
}

fn properties() -> Value {
    json!({"dirName": text("The workspace's name"), "path": text("Inside the workspace")})
}

fn open<'a>(scope: &Scope<'a>, name: &Name) -> Workspace<'a> {
    scope.attempt.engine.workspace(&scope.attempt.project, name)
}

fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

async fn write_file(scope: &Scope<'_>, workspace: Workspace<'_>, path: InnerPath, content: Content) -> Done {
    let (bytes, modified) = (content.bytes()?, scope.attempt.engine.now().millis() as u64 / 1000);
    let reply = Json::of(&json!({"path": path, "size": bytes.len()}));
    let before =
        workspace.read(|other| *other == path, false).await?.remove(&path).map(|(entry, _)| entry.kind);
    let kind = before.filter(|kind| *kind == Kind::Executable).unwrap_or(Kind::File);
    workspace.write(&[(path, Some(workspace::Content { kind, modified, bytes }))].into(), None).await?;
    Ok(reply)
}

pub fn create() -> Tool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        dir_name: Name,
    }
    async fn call(scope: &Scope<'_>, Params { dir_name }: Params) -> Done {
        Ok(Json::of(&json!({"dirName": dir_name, "created": open(scope, &dir_name).create().await?})))
    }
    let schema = object(&["dirName"], json!({"dirName": properties()["dirName"]}));
    Tool {
        description: "Makes a workspace, unless it exists".into(),
        effect: Effect::WritesWorkspace,
        schema,
        call: handler!(call),
    }
}

pub fn list() -> Tool {
    async fn call(scope: &Scope<'_>, At { dir_name, path }: At<Option<InnerPath>, Option<Name>>) -> Done {
        let Some(name) = dir_name else {
            return Ok(Json::object([(
                "workspaces",
                scope.attempt.engine.workspaces(&scope.attempt.project).await?,
            )]));
        };
        let entries = open(scope, &name)
            .read(|other| path.as_ref().is_none_or(|folder| is_within(other, folder)), false)
            .await?;
        let files = entries.iter().filter(|(_, (entry, _))| entry.kind != Kind::Folder);
        Ok(Json::object([(
            "files",
            files
                .map(|(path, (entry, _))| json!({"path": path, "size": entry.size, "kind": entry.kind}))
                .collect::<Vec<_>>(),
        )]))
    }
    let description = "Lists a workspace's files, or without dirName the workspaces".into();
    Tool { description, effect: Effect::Plain, schema: object(&[], properties()), call: handler!(call) }
}

pub fn read() -> Tool {
    async fn call(scope: &Scope<'_>, At { dir_name, path }: At<InnerPath>) -> Done {
        let bytes = open(scope, &dir_name)
            .file(&path)
            .await?
            .ok_or_else(|| Failure::business(format!("workspace `{dir_name}` has no file `{path}`")))?;
        Ok(Json::of(&With { fields: json!({"path": path}), content: Content::of(&bytes)? }))
    }
    let description = "Reads a workspace's file. Gives content and encoding".into();
    Tool {
        description,
        effect: Effect::Plain,
        schema: object(&["dirName", "path"], properties()),
        call: handler!(call),
    }
}

pub fn write() -> Tool {
    #[derive(Deserialize)]
    struct Params {
        #[serde(flatten)]
        at: At<InnerPath>,
        #[serde(flatten)]
        content: Content,
    }
    async fn call(scope: &Scope<'_>, Params { at, content }: Params) -> Done {
        write_file(scope, open(scope, &at.dir_name), at.path, content).await
    }
    let schema = Content::schema(&["dirName", "path"], properties());
    Tool {
        description: "Writes a file to a workspace".into(),
        effect: Effect::WritesWorkspace,
        schema,
        call: handler!(call),
    }
}

pub fn delete() -> Tool {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Params {
        dir_name: Name,
        path: Option<InnerPath>,
        #[serde(default)]
        all: bool,
    }
    async fn call(scope: &Scope<'_>, Params { dir_name, path, all }: Params) -> Done {
        // A path that is undefined by mistake must not mean everything.
        if path.is_some() == all {
            return Err(Failure::business(
                "give either `path`, or `all: true` to delete the whole workspace",
            ));
        }
        let workspace = open(scope, &dir_name);
        let Some(folder) = path else {
            let existed = workspace.exists().await?;
            workspace.delete().await?;
            return Ok(Json::object([("deleted", existed)]));
        };
        let found = workspace.read(|path| is_within(path, &folder), false).await?;
        workspace.write(&found.keys().map(|path| (path.clone(), None)).collect(), None).await?;
        Ok(Json::object([("deleted", !found.is_empty())]))
    }
    let description = "Deletes a file or folder of a workspace, or with all the whole workspace".into();
    let mut properties = properties();
    properties["all"] = json!({"type": "boolean", "description": "In place of path"});
    Tool {
        description,
        effect: Effect::WritesWorkspace,
        schema: object(&["dirName"], properties),
        call: handler!(call),
    }
}
