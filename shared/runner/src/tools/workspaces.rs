//! `workspace_create`, `workspace_list`, `workspace_read`, `workspace_write` and `workspace_delete`.

use std::collections::BTreeSet;

use oncue_engine::workspace::{self, Changes, Kind, Workspace};
use oncue_model::values::name::{InnerPath, Name};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::content::{Content, FileInfo};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

fn open<'a>(scope: &Scope<'a>, name: &Name) -> Workspace<'a> {
    scope.attempt.engine.workspaces.open(&scope.attempt.project, name)
}

/// Whether `path` is `folder` or something inside it.
fn is_within(path: &str, folder: &str) -> bool {
    path.strip_prefix(folder).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Makes a workspace, unless it exists
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceCreate {
    /// The workspace's name
    dir_name: Name,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceCreated {
    dir_name: Name,
    created: bool,
}

pub async fn create(scope: &Scope<'_>, params: WorkspaceCreate) -> WorkResult<WorkspaceCreated> {
    let created = open(scope, &params.dir_name).create().await?;
    Ok(WorkspaceCreated { dir_name: params.dir_name, created })
}

/// Lists a workspace's files, or without dirName the workspaces
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceList {
    /// The workspace's name
    dir_name: Option<Name>,
    /// Inside the workspace
    #[schemars(with = "Option<String>")]
    path: Option<InnerPath>,
}

/// Has `files` for a call with a `dirName`, and `workspaces` for one without.
#[derive(Serialize, JsonSchema)]
pub struct WorkspaceListing {
    #[serde(skip_serializing_if = "Option::is_none")]
    files: Option<Vec<WorkspaceEntry>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    workspaces: Option<BTreeSet<Name>>,
}

#[derive(Serialize, JsonSchema)]
struct WorkspaceEntry {
    path: String,
    /// In bytes.
    size: usize,
    kind: FileKind,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
enum FileKind {
    File,
    Executable,
    Link,
}

pub async fn list(scope: &Scope<'_>, params: WorkspaceList) -> WorkResult<WorkspaceListing> {
    let Some(name) = params.dir_name else {
        let workspaces = scope.attempt.engine.workspaces.names(&scope.attempt.project).await?;
        return Ok(WorkspaceListing { files: None, workspaces: Some(workspaces) });
    };
    let folder = params.path;
    let entries = open(scope, &name)
        .entries(|path| folder.as_ref().is_none_or(|folder| is_within(path, folder)))
        .await?;
    let mut files = Vec::new();
    for (path, entry) in entries {
        let kind = match entry.kind {
            Kind::File => FileKind::File,
            Kind::Executable => FileKind::Executable,
            Kind::Link => FileKind::Link,
            Kind::Folder => continue,
        };
        files.push(WorkspaceEntry { path: path.to_string(), size: entry.size, kind });
    }
    Ok(WorkspaceListing { files: Some(files), workspaces: None })
}

/// Reads a workspace's file. Gives content and encoding
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceRead {
    /// The workspace's name
    dir_name: Name,
    /// Inside the workspace
    #[schemars(with = "String")]
    path: InnerPath,
}

#[derive(Serialize, JsonSchema)]
pub struct WorkspaceContent {
    path: String,
    #[serde(flatten)]
    content: Content,
}

pub async fn read(scope: &Scope<'_>, params: WorkspaceRead) -> WorkResult<WorkspaceContent> {
    let WorkspaceRead { dir_name, path } = params;
    let Some(bytes) = open(scope, &dir_name).file(&path).await? else {
        return Err(Failure::business(format!("workspace `{dir_name}` has no file `{path}`")));
    };
    Ok(WorkspaceContent { path: path.to_string(), content: Content::of(&bytes)? })
}

/// Writes a file to a workspace
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceWrite {
    /// The workspace's name
    dir_name: Name,
    /// Inside the workspace
    #[schemars(with = "String")]
    path: InnerPath,
    #[serde(flatten)]
    content: Content,
}

pub async fn write(scope: &Scope<'_>, params: WorkspaceWrite) -> WorkResult<FileInfo> {
    let WorkspaceWrite { dir_name, path, content } = params;
    let workspace = open(scope, &dir_name);
    let bytes = content.bytes()?;
    let modified = scope.attempt.engine.now().millis() as u64 / 1000;
    let written = FileInfo { path: path.to_string(), size: bytes.len() };

    let existing = workspace.entries(|other| *other == path).await?;
    let was_executable = existing.get(&path).is_some_and(|entry| entry.kind == Kind::Executable);
    let kind = if was_executable { Kind::Executable } else { Kind::File };
    let changes = Changes::from([(path, Some(workspace::Content { kind, modified, bytes }))]);
    workspace.write(&changes, None).await?;
    Ok(written)
}

/// Deletes a file or folder of a workspace, or with all the whole workspace
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(extend("tsType" = "{ path: string; all?: never } | { all: true; path?: never }"))]
pub struct WorkspaceDelete {
    /// The workspace's name
    dir_name: Name,
    /// Inside the workspace
    #[schemars(with = "Option<String>")]
    path: Option<InnerPath>,
    /// In place of path
    #[serde(default)]
    all: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct WorkspaceDeleted {
    /// Whether there was anything to delete.
    deleted: bool,
}

pub async fn delete(scope: &Scope<'_>, params: WorkspaceDelete) -> WorkResult<WorkspaceDeleted> {
    // A path that is undefined by mistake must not mean everything.
    if params.path.is_some() == params.all {
        return Err(Failure::business("give either `path`, or `all: true` to delete the whole workspace"));
    }
    let workspace = open(scope, &params.dir_name);
    let Some(folder) = params.path else {
        let existed = workspace.exists().await?;
        workspace.delete().await?;
        return Ok(WorkspaceDeleted { deleted: existed });
    };
    let found = workspace.entries(|path| is_within(path, &folder)).await?;
    let deletions: Changes = found.into_keys().map(|path| (path, None)).collect();
    workspace.write(&deletions, None).await?;
    Ok(WorkspaceDeleted { deleted: !deletions.is_empty() })
}
