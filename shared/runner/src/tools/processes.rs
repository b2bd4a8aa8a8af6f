//! `process_create` and `process_create_delegate`.

use oncue_model::definitions::action::Parsed;
use oncue_model::parse::reader::read_object;
use oncue_model::values::envelope::Keys;
use oncue_model::values::tool::ToolName;
use oncue_model::{Json, Word};
use serde_json::{Value, json};

use super::{Effect, Tool, handler, object, runs, text};
use crate::failure::{Done, Failure, output_of};
use crate::scope::Scope;
use crate::workflow::child::{self, Child};

async fn call(scope: &Scope<'_>, params: Value, tool: ToolName) -> Done {
    let (id, waits) = (scope.attempt.derived_id(&scope.step), tool == ToolName::ProcessCreateDelegate);
    match child::look(scope, id).await? {
        Child::Ended(verdict) if waits => return output_of(verdict),
        Child::NotStarted => {
            let start = read_object(&params, |fields| {
                let (payload, thread) =
                    (fields.get("payload").map(|node| Json::of(node.value)), fields.text("thread"));
                Some(runs::start(
                    scope,
                    tool.word(),
                    Parsed::recipe_only(fields).literal()?,
                    payload,
                    Keys { thread, ..Keys::default() },
                ))
            });
            let start = start.map_err(|issues| {
                Failure::business(issues.iter().map(|issue| &*issue.message).collect::<Vec<_>>().join("; "))
            })?;
            scope.attempt.spawn(id, start, waits).await?;
        }
        _ => {}
    }
    if waits { Err(Failure::Pending) } else { Ok(Json::object([("runId", id)])) }
}

pub fn create(tool: ToolName) -> Tool {
    let properties = json!({
        "recipe": text("The agent to start"),
        "engineOverride": {"enum": ["agent", "single"], "description": "In place of a recipe; params then has instructions"},
        "initialMessage": text("What to tell it"),
        "params": {"type": "object"},
        "payload": {},
        "goal": text("Joins its instructions"),
        "title": text("Labels the run"),
        "processName": text("Labels the run"),
        "thread": text("It also gets the earlier runs of this thread"),
        "inheritContextLevel": {"enum": ["none", "summary", "full"], "description": "How much of your conversation it gets"},
        "connectionProfile": text("One of its recipe's profiles"),
    });
    let description = match tool {
        ToolName::ProcessCreateDelegate => "Starts an agent, waits for it, and gives its output",
        _ => "Starts an agent, which goes on by itself. Gives its runId",
    };
    Tool {
        description: description.into(),
        effect: Effect::Spawns,
        schema: object(&[], properties),
        call: handler!(call, tool),
    }
}
