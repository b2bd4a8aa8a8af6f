//! The one registry of tools, and the checks that every call passes.

mod artifacts;
mod aws;
mod content;
mod definitions;
pub mod documents;
mod http_request;
mod processes;
mod runs;
mod workspaces;

use std::sync::OnceLock;

use futures_util::future::BoxFuture;
use oncue_model::parse::schema::Schema;
use oncue_model::values::folder::Folder;
use oncue_model::values::tool::ToolName;
use oncue_model::{Json, Word};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::failure::{Done, Failure};
use crate::scope::{Reach, Scope};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Effect {
    /// It starts work, or defines what will.
    Spawns,
    WritesWorkspace,
    /// Neither of those.
    Plain,
}

type Handler = dyn for<'a> Fn(&'a Scope<'a>, &'a Json) -> BoxFuture<'a, Done> + Send + Sync;

pub struct Tool {
    pub description: String,
    pub effect: Effect,
    /// A JSON Schema of its parameters.
    pub schema: Value,
    pub call: Box<Handler>,
}

/// Makes the `call` of a [`Tool`] from an async function of a scope and its parsed parameters.
macro_rules! handler {
    ($function:expr $(, $extra:expr)*) => {
        Box::new(move |scope, params| Box::pin(async move { $function(scope, $crate::tools::parsed(params)? $(, $extra)*).await }))
    };
}
use handler;

pub fn parsed<T: DeserializeOwned>(params: &Json) -> Done<T> {
    params.read().map_err(|error| {
        let error = error.to_string();
        Failure::business(error.rsplit_once(" at line ").map_or(&*error, |(cause, _)| cause))
    })
}

/// The schema of an object with these properties and no others.
fn object(required: &[&str], properties: Value) -> Value {
    json!({"type": "object", "required": required, "properties": properties, "additionalProperties": false})
}

fn text(description: &str) -> Value {
    json!({"type": "string", "description": description})
}

fn build(name: ToolName) -> Tool {
    use ToolName::*;
    match name {
        HttpRequest => http_request::tool(),
        LambdaInvoke => aws::lambda_invoke(),
        S3Get => aws::s3_get(),
        S3Put => aws::s3_put(),
        SqsSend => aws::sqs_send(),
        DocRead => documents::read(),
        DocList => documents::list(),
        DocWrite => documents::write(),
        WorkspaceCreate => workspaces::create(),
        WorkspaceList => workspaces::list(),
        WorkspaceRead => workspaces::read(),
        WorkspaceWrite => workspaces::write(),
        WorkspaceDelete => workspaces::delete(),
        ArtifactRead => artifacts::read(),
        ArtifactWrite => artifacts::write(),
        RunGet => runs::get(),
        ScriptRunDoc => runs::script(false),
        ScriptRunWorkspace => runs::script(true),
        ProcessCreate | ProcessCreateDelegate => processes::create(name),
        WorkflowStart => runs::workflow_start(),
        SchedulerList => definitions::list(Folder::Schedules),
        SchedulerCreate => definitions::create(Folder::Schedules),
        SchedulerUpdate => definitions::update(Folder::Schedules),
        SchedulerDelete => definitions::delete(Folder::Schedules),
        EventList => definitions::list(Folder::Events),
        EventCreate => definitions::create(Folder::Events),
        EventUpdate => definitions::update(Folder::Events),
        EventDelete => definitions::delete(Folder::Events),
        HookList => definitions::list(Folder::Hooks),
        HookCreate => definitions::create(Folder::Hooks),
        HookUpdate => definitions::update(Folder::Hooks),
        HookDelete => definitions::delete(Folder::Hooks),
    }
}

/// Each is built when it is first used, to keep cold starts short.
pub fn tool(name: ToolName) -> &'static (Tool, Schema) {
    static TOOLS: [OnceLock<(Tool, Schema)>; ToolName::ALL.len()] =
        [const { OnceLock::new() }; ToolName::ALL.len()];
    TOOLS[name as usize].get_or_init(|| {
        let tool = build(name);
        let schema = Schema::compile(&tool.schema).expect("a test compiles every tool's schema");
        (tool, schema)
    })
}

/// Whether the run's invoker, if it has one, may call a tool of this name.
pub fn invoker_may(scope: &Scope, tool: &str) -> Result<(), String> {
    let envelope = &scope.attempt.run.envelope;
    let target = envelope.target.split_once(':').map_or("", |(_, name)| name);
    envelope.invoker.as_ref().map_or(Ok(()), |invoker| invoker.require(&["tool", target, tool]))
}

pub fn permitted(scope: &Scope, name: ToolName) -> Done<()> {
    match (scope.reach, tool(name).0.effect) {
        (Reach::Trigger, Effect::Spawns) => Err(Failure::business(format!(
            "{name} starts work, which a trigger-scoped script may not do; use a workflow"
        ))),
        (Reach::Trigger, Effect::WritesWorkspace) => Err(Failure::business(format!(
            "{name} writes to a workspace, which a trigger-scoped script may not do; use a workflow"
        ))),
        _ if name == ToolName::ProcessCreateDelegate && !scope.can_wait => Err(Failure::business(format!(
            "{name} waits, which a script cannot; use process_create, or a tool_task"
        ))),
        _ if !scope.lineage.allows(name) => {
            Err(Failure::forbidden(format!("{name} is not among the workflow's `allowedTools`")))
        }
        _ => invoker_may(scope, name.word()).map_err(Failure::forbidden),
    }
}

pub fn check(schema: &Schema, tool: &str, params: &Json) -> Done<()> {
    schema.check(params).map_err(|issues| {
        Failure::business(format!(
            "{tool}: {}",
            issues.iter().map(|issue| &*issue.message).collect::<Vec<_>>().join("; ")
        ))
    })
}

pub async fn call(scope: &Scope<'_>, name: ToolName, params: &Json) -> Done {
    permitted(scope, name)?;
    let ((tool, schema), attempt) = (tool(name), scope.attempt);
    check(schema, name.word(), params)?;
    attempt.require_lease().await?;
    // Whatever a tool does in the store is harmless to repeat.
    let once = || async {
        (tool.call)(scope, params)
            .await
            .map(Ok)
            .or_else(|failure| if let Failure::Ours(error) = failure { Err(error) } else { Ok(Err(failure)) })
    };
    attempt.persist(once).await.map_err(Failure::Ours)?
}

pub async fn call_named(scope: &Scope<'_>, name: &str, params: &Json) -> Done {
    call(scope, ToolName::named(name).map_err(Failure::business)?, params).await
}

/// The tools that may be called from `scope`.
pub fn list(scope: &Scope) -> Json {
    let described = ToolName::ALL.iter().filter(|name| permitted(scope, **name).is_ok()).map(|name| {
        let (tool, _) = tool(*name);
        json!({"name": name, "description": tool.description, "schema": tool.schema, "spawns": tool.effect == Effect::Spawns})
    });
    Json::of(&described.collect::<Vec<_>>())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exactly_these_tools_spawn() {
        let spawning = ToolName::ALL
            .iter()
            .filter(|name| tool(**name).0.effect == Effect::Spawns)
            .map(|name| name.word());
        let expected = "script_run_doc script_run_workspace process_create process_create_delegate workflow_start scheduler_create scheduler_update scheduler_delete \
                        event_create event_update event_delete hook_create hook_update hook_delete";
        assert_eq!(spawning.collect::<Vec<_>>(), expected.split_whitespace().collect::<Vec<_>>());
    }
}
