//! `process_create` and `process_create_delegate`.

use oncue_engine::dispatch::Start;
use oncue_model::Json;
use oncue_model::definitions::action::{ContextLevel, Parsed};
use oncue_model::parse::reader::read_object;
use oncue_model::values::envelope::{Keys, RunId};
use oncue_model::values::target::AgentEngine;
use oncue_model::values::tool::ToolName;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{messages, runs};
use crate::children::{self, Child};
use crate::failure::{Failure, WorkResult, output_of};
use crate::scope::Scope;

/// Exactly one of `recipe` and `engineOverride`.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase")]
#[allow(dead_code, reason = "it only gives the schema: calls are read by the parser of all actions")]
struct AgentStart {
    /// The agent to start
    recipe: Option<String>,
    /// In place of a recipe; params then has instructions
    engine_override: Option<AgentEngine>,
    /// What to tell it
    initial_message: Option<String>,
    #[schemars(extend("type" = "object"))]
    params: Option<Json>,
    payload: Option<Json>,
    /// Joins its instructions
    goal: Option<String>,
    /// Labels the run
    title: Option<String>,
    /// Labels the run
    process_name: Option<String>,
    /// It also gets the earlier runs of this thread
    thread: Option<String>,
    /// How much of your conversation it gets
    inherit_context_level: Option<ContextLevel>,
    /// One of its recipe's profiles
    connection_profile: Option<String>,
}

/// Starts an agent, which goes on by itself. Gives its runId
#[derive(Deserialize, JsonSchema)]
pub struct ProcessCreate(#[schemars(with = "AgentStart")] Value);

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct AgentStarted {
    run_id: RunId,
}

pub async fn create(scope: &Scope<'_>, params: ProcessCreate) -> WorkResult<AgentStarted> {
    let run_id = scope.attempt.derived_id(&scope.step);
    let status = children::status(scope, run_id).await?;
    if matches!(status, Child::NotStarted) {
        let start = agent_start(scope, ToolName::ProcessCreate, &params.0)?;
        scope.attempt.spawn(run_id, start, false).await?;
    }
    Ok(AgentStarted { run_id })
}

/// Starts an agent, waits for it, and gives its output
#[derive(Deserialize, JsonSchema)]
pub struct ProcessCreateDelegate(#[schemars(with = "AgentStart")] Value);

/// Gives [`Failure::Pending`] until the agent has ended. The caller is then woken, and calls again.
pub async fn delegate(scope: &Scope<'_>, params: ProcessCreateDelegate) -> WorkResult<Json> {
    let run_id = scope.attempt.derived_id(&scope.step);
    let status = children::status(scope, run_id).await?;
    match status {
        Child::NotStarted => {
            let start = agent_start(scope, ToolName::ProcessCreateDelegate, &params.0)?;
            scope.attempt.spawn(run_id, start, true).await?;
            Err(Failure::Pending)
        }
        Child::Unfinished => Err(Failure::Pending),
        Child::Ended(verdict) => output_of(verdict),
    }
}

fn agent_start(scope: &Scope, tool: ToolName, params: &Value) -> WorkResult<Start> {
    let start = read_object(params, |fields| {
        let payload = fields.get("payload").map(|node| Json::of(node.value));
        let keys = Keys { thread: fields.text("thread"), ..Keys::default() };
        let action = Parsed::recipe_only(fields).literal()?;
        Some(runs::child_start(scope, tool, action, payload, keys))
    });
    start.map_err(|issues| Failure::business(messages(&issues)))
}
