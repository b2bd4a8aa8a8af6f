//! `script_run_doc` and `script_run_workspace`.

use oncue_model::definitions::action::{Script, Work};
use oncue_model::values::name::{InnerPath, Name};
use oncue_model::{Json, limits};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::failure::{Failure, WorkResult, output_of};
use crate::scope::Scope;
use crate::script;

/// Runs one of the project's scripts as part of this run. Gives its output
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ScriptRun {
    /// Of a .js file
    #[schemars(with = "String")]
    path: InnerPath,
    #[schemars(extend("type" = "object"))]
    params: Option<Json>,
    #[schemars(range(min = 1, max = limits::SCRIPT_MAX_SECONDS))]
    timeout_seconds: Option<u32>,
}

pub async fn run_document(scope: &Scope<'_>, params: ScriptRun) -> WorkResult<Json> {
    run(scope, None, params).await
}

// It repeats the fields of `ScriptRun` because serde cannot read `Json` inside a flattened struct.
/// Runs one of a workspace's scripts as part of this run. Gives its output
#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct WorkspaceScriptRun {
    /// The workspace's name
    dir_name: Name,
    /// Of a .js file
    #[schemars(with = "String")]
    path: InnerPath,
    #[schemars(extend("type" = "object"))]
    params: Option<Json>,
    #[schemars(range(min = 1, max = limits::SCRIPT_MAX_SECONDS))]
    timeout_seconds: Option<u32>,
}

pub async fn run_in_workspace(scope: &Scope<'_>, params: WorkspaceScriptRun) -> WorkResult<Json> {
    let WorkspaceScriptRun { dir_name, path, params, timeout_seconds } = params;
    run(scope, Some(dir_name), ScriptRun { path, params, timeout_seconds }).await
}

async fn run(scope: &Scope<'_>, workspace: Option<Name>, call: ScriptRun) -> WorkResult<Json> {
    if scope.depth > limits::SPAWN_DEPTH {
        return Err(Failure::business(format!(
            "scripts are nested deeper than the limit of {}",
            limits::SPAWN_DEPTH
        )));
    }
    let timeout_seconds = call.timeout_seconds.unwrap_or(limits::SCRIPT_DEFAULT_SECONDS);
    let script = Script { path: call.path, workspace, timeout_seconds };
    if let Some(invoker) = &scope.attempt.run.envelope.invoker {
        let target = Work::Script(script.clone()).target();
        invoker.require_to_start(&target).map_err(Failure::forbidden)?;
    }
    let params = call.params.unwrap_or_else(Json::empty_object);
    let verdict = script::run(scope, &script, params, None).await?;
    output_of(verdict)
}
