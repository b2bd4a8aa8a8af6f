//! The one registry of tools, and the checks that every call passes.
//!
//! A tool is a type for its parameters, an async function that takes it, and a line in [`build`]. The
//! type's doc comments are what a model reads: its own describes the tool, and its fields' the parameters.

mod artifacts;
mod aws;
mod content;
mod definitions;
pub mod documents;
mod http_request;
mod processes;
mod runs;
mod schema;
mod scripts;
mod tool;
mod typescript;
mod workspaces;

use std::sync::OnceLock;

use futures_util::FutureExt;
use oncue_model::parse::problem::Issue;
use oncue_model::parse::schema::Schema;
use oncue_model::values::folder::Folder;
use oncue_model::values::permission::Permission;
use oncue_model::values::tool::ToolName;
use oncue_model::{Json, Word};
use serde::Serialize;
use serde_json::Value;

pub use self::tool::{Effect, Tool, parsed};
pub use self::typescript::script_types;
use crate::failure::{Failure, WorkResult};
use crate::scope::{Scope, ScopeKind};

fn build(name: ToolName) -> Tool {
    use Effect::*;
    use ToolName::*;
    match name {
        HttpRequest => Tool::new(Plain, |scope, args| http_request::send(scope, args).boxed()),
        LambdaInvoke => Tool::new(Plain, |scope, args| aws::lambda_invoke(scope, args).boxed()),
        S3Get => Tool::new(Plain, |scope, args| aws::s3_get(scope, args).boxed()),
        S3Put => Tool::new(Plain, |scope, args| aws::s3_put(scope, args).boxed()),
        SqsSend => Tool::new(Plain, |scope, args| aws::sqs_send(scope, args).boxed()),
        DocRead => Tool::new(Plain, |scope, args| documents::read(scope, args).boxed()),
        DocList => Tool::new(Plain, |scope, args| documents::list(scope, args).boxed()),
        DocWrite => Tool::new(Plain, |scope, args| documents::write(scope, args).boxed()),
        WorkspaceCreate => Tool::new(WritesWorkspace, |scope, args| workspaces::create(scope, args).boxed()),
        WorkspaceList => Tool::new(Plain, |scope, args| workspaces::list(scope, args).boxed()),
        WorkspaceRead => Tool::new(Plain, |scope, args| workspaces::read(scope, args).boxed()),
        WorkspaceWrite => Tool::new(WritesWorkspace, |scope, args| workspaces::write(scope, args).boxed()),
        WorkspaceDelete => Tool::new(WritesWorkspace, |scope, args| workspaces::delete(scope, args).boxed()),
        ArtifactRead => Tool::new(Plain, |scope, args| artifacts::read(scope, args).boxed()),
        ArtifactWrite => Tool::new(Plain, |scope, args| artifacts::write(scope, args).boxed()),
        RunGet => Tool::new(Plain, |scope, args| runs::get(scope, args).boxed()),
        ScriptRunDoc => Tool::new(Spawns, |scope, args| scripts::run_document(scope, args).boxed()),
        ScriptRunWorkspace => Tool::new(Spawns, |scope, args| scripts::run_in_workspace(scope, args).boxed()),
        ProcessCreate => Tool::new(Spawns, |scope, args| processes::create(scope, args).boxed()),
        ProcessCreateDelegate => Tool::new(Spawns, |scope, args| processes::delegate(scope, args).boxed()),
        WorkflowStart => Tool::new(Spawns, |scope, args| runs::start_workflow(scope, args).boxed()),
        SchedulerList => definitions::list_schedules(),
        SchedulerCreate => definitions::create(Folder::Schedules),
        SchedulerUpdate => definitions::update(Folder::Schedules),
        SchedulerDelete => definitions::delete(Folder::Schedules),
        EventList => definitions::list_events(),
        EventCreate => definitions::create(Folder::Events),
        EventUpdate => definitions::update(Folder::Events),
        EventDelete => definitions::delete(Folder::Events),
        HookList => definitions::list_hooks(),
        HookCreate => definitions::create(Folder::Hooks),
        HookUpdate => definitions::update(Folder::Hooks),
        HookDelete => definitions::delete(Folder::Hooks),
    }
}

/// Each is built when it is first used, to keep cold starts short.
pub fn tool(name: ToolName) -> &'static Tool {
    static TOOLS: [OnceLock<Tool>; ToolName::ALL.len()] = [const { OnceLock::new() }; ToolName::ALL.len()];
    TOOLS[name as usize].get_or_init(|| build(name))
}

/// Whether the run's invoker, if it has one, may call a tool of this name.
pub fn invoker_may(scope: &Scope, tool: &str) -> Result<(), String> {
    let envelope = &scope.attempt.run.envelope;
    let Some(invoker) = &envelope.invoker else { return Ok(()) };
    invoker.require(&Permission::CallTool { target: envelope.target.name(), tool: tool.to_owned() })
}

/// Whether the tool may be called from `scope`.
pub fn permitted(scope: &Scope, name: ToolName) -> WorkResult<()> {
    let beyond_a_trigger = match tool(name).effect {
        Effect::Spawns => Some("starts work"),
        Effect::WritesWorkspace => Some("writes to a workspace"),
        Effect::Plain => None,
    };
    if scope.kind == ScopeKind::Trigger
        && let Some(effect) = beyond_a_trigger
    {
        return Err(Failure::business(format!(
            "{name} {effect}, which a trigger-scoped script may not do; use a workflow"
        )));
    }
    if waits(name) && !scope.can_wait {
        return Err(Failure::business(format!(
            "{name} waits, which a script cannot; use process_create, or a tool_task"
        )));
    }
    if !scope.lineage.allows(name) {
        return Err(Failure::forbidden(format!("{name} is not among the workflow's `allowedTools`")));
    }
    invoker_may(scope, name.word()).map_err(Failure::forbidden)
}

/// Whether the tool puts its caller to sleep until it has a result, so that no script can call it.
fn waits(name: ToolName) -> bool {
    name == ToolName::ProcessCreateDelegate
}

pub fn check(schema: &Schema, tool: &str, params: &Json) -> WorkResult<()> {
    schema.check(params).map_err(|issues| Failure::business(format!("{tool}: {}", messages(&issues))))
}

fn messages(issues: &[Issue]) -> String {
    let messages: Vec<&str> = issues.iter().map(|issue| &*issue.message).collect();
    messages.join("; ")
}

pub async fn call(scope: &Scope<'_>, name: ToolName, params: &Json) -> WorkResult<Json> {
    permitted(scope, name)?;
    let tool = tool(name);
    check(&tool.validator, name.word(), params)?;
    scope.attempt.require_lease().await?;
    (tool.handler)(scope, params).await
}

pub async fn call_named(scope: &Scope<'_>, name: &str, params: &Json) -> WorkResult<Json> {
    let name = ToolName::named(name).map_err(Failure::business)?;
    call(scope, name, params).await
}

/// A tool as `oncue.tools.list()` gives it.
#[derive(Serialize)]
struct Listed {
    name: ToolName,
    description: &'static str,
    schema: &'static Value,
    spawns: bool,
}

/// The tools that may be called from `scope`.
pub fn list(scope: &Scope) -> Json {
    let describe = |name: ToolName| {
        let Tool { description, schema, effect, .. } = tool(name);
        Listed { name, description, schema, spawns: *effect == Effect::Spawns }
    };
    let names = ToolName::ALL.iter().copied().filter(|name| permitted(scope, *name).is_ok());
    let listed: Vec<Listed> = names.map(describe).collect();
    Json::of(&listed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_these_tools_spawn() {
        let spawning =
            ToolName::ALL.iter().filter(|name| tool(**name).effect == Effect::Spawns).map(|name| name.word());
        let expected = "script_run_doc script_run_workspace process_create process_create_delegate \
                        workflow_start scheduler_create scheduler_update scheduler_delete \
                        event_create event_update event_delete hook_create hook_update hook_delete";
        assert_eq!(spawning.collect::<Vec<_>>(), expected.split_whitespace().collect::<Vec<_>>());
    }

    #[test]
    fn every_tool_has_a_description_and_a_schema_that_any_model_takes() {
        for name in ToolName::ALL {
            let Tool { description, schema, .. } = tool(*name);
            assert!(!description.is_empty(), "the type of {name}'s parameters needs a doc comment");
            let text = schema.to_string();
            for keyword in ["$schema", "$ref", "$defs", "null", "default", "tsType"] {
                assert!(!text.contains(&format!("\"{keyword}\"")), "{name} has {keyword}: {text}");
            }
        }
    }
}
