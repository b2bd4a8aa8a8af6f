//! The tools that an agent is offered, and running its calls to them.

use std::time::Duration;

use oncue_engine::waits::{Answer, Resolution};
use oncue_model::definitions::recipe::AgentTool;
use oncue_model::definitions::workflow::task::{GateKind, Question};
use oncue_model::values::conversation::ToolCall;
use oncue_model::values::permission::Permission;
use oncue_model::{Json, json, limits};

use super::setup::Setup;
use crate::failure::{Failure, WorkResult, output_of};
use crate::llm::ToolSpec;
use crate::scope::Scope;
use crate::{script, tools};

/// A person must see all that they approve, and the inbox cuts off a longer text.
const APPROVAL_BYTES: usize = 30_000;

/// Those of the recipe's tools that the run's invoker, and any workflow above it, allow.
pub fn allowed_tools<'a>(scope: &Scope, setup: &Setup<'a>) -> Vec<&'a AgentTool> {
    let is_allowed = |tool: &&AgentTool| match tool {
        AgentTool::Builtin(name) => tools::permitted(scope, *name).is_ok(),
        AgentTool::Script { name, .. } => tools::invoker_may(scope, name).is_ok(),
    };
    setup.recipe.into_iter().flat_map(|recipe| &recipe.tools).filter(is_allowed).collect()
}

pub fn spec(tool: &AgentTool) -> ToolSpec {
    let name = tool.name().to_owned();
    let mut spec = match tool {
        AgentTool::Builtin(builtin) => {
            let builtin = tools::tool(*builtin);
            ToolSpec { name, description: builtin.description.to_string(), schema: builtin.schema.clone() }
        }
        AgentTool::Script { description, schema, .. } => ToolSpec {
            name,
            description: description.clone(),
            schema: schema.source.read().unwrap_or_default(),
        },
    };
    if spec.description.is_empty() {
        spec.description = spec.name.clone();
    }
    spec
}

/// How long a call may hold a worker.
pub fn time_needed(tool: Option<&AgentTool>) -> Duration {
    match tool {
        Some(AgentTool::Script { script, .. }) => script.timeout(),
        _ => Duration::from_secs(limits::SHELL_DEFAULT_SECONDS.into()),
    }
}

/// `tool` is `None` if the model has called one that it was not offered.
pub async fn run(
    scope: &Scope<'_>,
    setup: &Setup<'_>,
    tool: Option<&AgentTool>,
    call: &ToolCall,
) -> WorkResult {
    let tool = tool.ok_or_else(|| Failure::business(format!("you have no tool `{}`", call.name)))?;
    let schema = match tool {
        AgentTool::Builtin(name) => &tools::tool(*name).validator,
        AgentTool::Script { schema, .. } => schema,
    };
    tools::check(schema, &call.name, &call.arguments)?;
    if setup.recipe.is_some_and(|recipe| recipe.approve.contains(&call.name)) {
        require_approval(scope, &setup.name, call).await?;
    }
    match tool {
        AgentTool::Builtin(name) => {
            let limit = time_needed(Some(tool));
            match scope.usage.timeout(limit, tools::call(scope, *name, &call.arguments)).await {
                Some(result) => result,
                None => Err(Failure::technical(format!("the call passed its limit of {limit:?}"))),
            }
        }
        AgentTool::Script { script, .. } => {
            // The payload is the run's own: a model's argument of that name does not replace it.
            let mut params = json::members(call.arguments.raw()).unwrap_or_default();
            params.retain(|(given, _)| given != scope.attempt.run.envelope.source.payload_name());
            output_of(script::run_on_payload(scope, script, Json::object(params)).await?)
        }
    }
}

/// Asks a person to approve the call, and is [`Failure::Pending`] until they have answered.
async fn require_approval(scope: &Scope<'_>, agent: &str, call: &ToolCall) -> WorkResult<()> {
    let attempt = scope.attempt;
    let id = attempt.derived_id(&format!("{}/approval", scope.step));
    if let Some(item) = attempt.engine.inbox.item(&attempt.run.project, id).await? {
        return match item.resolution() {
            Some(Resolution::Answered { answer: Answer::Approved(true), .. }) => Ok(()),
            Some(_) => Err(Failure::business("a person has rejected this call")),
            None => Err(Failure::Pending),
        };
    }
    if call.arguments.size() > APPROVAL_BYTES {
        return Err(Failure::business("the arguments are too long for a person to approve"));
    }
    let about = attempt.run.labels.title.as_ref().or(attempt.run.envelope.concurrency_key.as_ref());
    let about = about.map(|about| format!(" ({about})")).unwrap_or_default();
    let question = Question {
        kind: GateKind::Approval,
        title: format!("May {agent} call {}?{about}", call.name),
        body: Some(call.arguments.to_string()),
        assigned_to: None,
        options: Vec::new(),
    };
    attempt.ask(id, question, Permission::ApproveAgent(agent.to_owned()), None).await?;
    Err(Failure::Pending)
}
