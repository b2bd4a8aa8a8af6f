//! The tools that an agent is offered, and answering its calls to them.

use std::time::Duration;

use oncue_engine::inbox::{Answer, Resolution};
use oncue_model::definitions::recipe::AgentTool;
use oncue_model::definitions::workflow::task::{GateKind, Question};
use oncue_model::limits;
use oncue_model::values::conversation::ToolCall;

use super::model::Offer;
use super::setup::Setup;
use crate::failure::{Done, Failure, output_of};
use crate::scope::Scope;
use crate::tools;

/// Only those that the run's invoker, and any workflow above it, allow.
pub fn offered<'a>(scope: &Scope, setup: &Setup<'a>) -> Vec<&'a AgentTool> {
    let is_allowed = |tool: &&AgentTool| match tool {
        AgentTool::Builtin(name) => tools::permitted(scope, *name).is_ok(),
        AgentTool::Script { name, .. } => tools::invoker_may(scope, name).is_ok(),
    };
    setup.recipe.into_iter().flat_map(|recipe| &recipe.tools).filter(is_allowed).collect()
}

pub fn offer(tool: &AgentTool) -> Offer {
    let (description, schema) = match tool {
        AgentTool::Builtin(name) => {
            (tools::tool(*name).0.description.clone(), tools::tool(*name).0.schema.clone())
        }
        AgentTool::Script { description, schema, .. } => {
            (description.clone(), schema.source.read().unwrap_or_default())
        }
    };
    Offer {
        name: tool.name().to_owned(),
        description: if description.is_empty() { tool.name().to_owned() } else { description },
        schema,
    }
}

/// How long a call may hold a worker.
pub fn needs(tool: Option<&AgentTool>) -> Duration {
    match tool {
        Some(AgentTool::Script { script, .. }) => script.timeout(),
        _ => Duration::from_secs(limits::SHELL_DEFAULT_SECONDS.into()),
    }
}

async fn require_approval(scope: &Scope<'_>, agent: &str, call: &ToolCall) -> Done<()> {
    let (attempt, id) = (scope.attempt, scope.attempt.derived_id(&format!("{}/approval", scope.step)));
    match attempt
        .persist(|| attempt.engine.inbox_item(&attempt.run.project, id))
        .await?
        .map(|item| item.value.resolution)
    {
        Some(Some((_, Resolution::Answered { answer: Answer::Approved(true), .. }))) => return Ok(()),
        Some(Some(_)) => return Err(Failure::business("a person has rejected this call")),
        Some(None) => {}
        // An approval must be of all that will be done, and an item's text is cut.
        None if call.arguments.size() > 30_000 => {
            return Err(Failure::business("the arguments are too long for a person to approve"));
        }
        None => {
            let about = attempt.run.labels.1.as_ref().or(attempt.run.envelope.concurrency_key.as_ref());
            let about = about.map(|about| format!(" ({about})")).unwrap_or_default();
            let (title, body) =
                (format!("May {agent} call {}?{about}", call.name), Some(call.arguments.to_string()));
            let (question, permission) = (
                Question { kind: GateKind::Approval, title, body, assigned_to: None, options: Vec::new() },
                ["agent", agent, "approve"],
            );
            attempt.persist(|| attempt.ask(id, question.clone(), &permission, None)).await?;
        }
    }
    Err(Failure::Pending)
}

pub async fn answer(scope: &Scope<'_>, setup: &Setup<'_>, tool: Option<&AgentTool>, call: &ToolCall) -> Done {
    let tool = tool.ok_or_else(|| Failure::business(format!("you have no tool `{}`", call.name)))?;
    let schema = match tool {
        AgentTool::Builtin(name) => &tools::tool(*name).1,
        AgentTool::Script { schema, .. } => schema,
    };
    tools::check(schema, &call.name, &call.arguments)?;
    if setup.recipe.is_some_and(|recipe| recipe.approve.contains(&call.name)) {
        require_approval(scope, &setup.name, call).await?;
    }
    match tool {
        AgentTool::Builtin(name) => {
            let called =
                scope.account.timeout(needs(Some(tool)), tools::call(scope, *name, &call.arguments)).await;
            called.unwrap_or_else(|| {
                Err(Failure::technical(format!("the call passed its limit of {:?}", needs(Some(tool)))))
            })
        }
        AgentTool::Script { script, .. } => {
            // The payload is the run's own: a model's argument of that name does not replace it.
            let mut params = oncue_model::json::members(call.arguments.raw()).unwrap_or_default();
            params.retain(|(given, _)| given != scope.attempt.run.envelope.source.payload_name());
            output_of(crate::script::run_on_payload(scope, script, oncue_model::Json::object(params)).await?)
        }
    }
}
