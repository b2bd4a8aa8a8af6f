//! Starting agents, and reading their conversations.

use oncue_engine::dispatch::{Dispatched, KeyScope, Start};
use oncue_engine::project::Redacted;
use oncue_engine::run::{Run, Stored};
use oncue_engine::{Engine, Error};
use oncue_model::definitions::action::{ActionType, Agent, Work};
use oncue_model::project::Project;
use oncue_model::values::conversation::{AgentCheckpoint, Message};
use oncue_model::values::folder::Folder;
use oncue_model::values::permission::Permission;
use oncue_model::values::trigger_id::TriggerId;
use oncue_model::{Json, json};

use super::runs::OneRun;
use super::start_body::{DefinedAction, RecipeAction, StartBody};
use super::starts::dispatch;
use crate::operation::{Accepted, Caller, Done, request};
use crate::problem::{Problem, Reply};

/// A start by the recipe's `http` trigger, if it has one and the payload fits that trigger's schema.
fn start_by_http_trigger(caller: &Caller, project: &Project, recipe: &str, payload: Json) -> Reply<Start> {
    project.require_readable(Folder::Recipes, recipe).map_err(Error::unreadable)?;
    let Some(http) = project.recipes.get(recipe).and_then(|recipe| recipe.http()) else {
        return Err(Error::NotFound(format!("there is no recipe `{recipe}` with an `http` trigger")).into());
    };
    if let Some(schema) = &http.schema {
        schema.check(&payload).map_err(Problem::invalid)?;
    }
    let scope = |variable: &str| project.trigger_variable(variable, &payload, None);
    let mut start = Start::by(&http.trigger, TriggerId::Http, caller.source, payload.clone(), &scope);
    start.key_scope = KeyScope::Target;
    Ok(start)
}

request! {
    pub struct StartAgent {
        path { name: String, }
        body: StartBody<DefinedAction>,
    }
}

pub async fn start(caller: Caller, request: StartAgent) -> Reply<Accepted<Dispatched>> {
    let project = caller.project().await?;
    caller.require(&Permission::RunAgent(request.name.clone()))?;
    let body = request.body.receive().await?;
    let by_trigger = start_by_http_trigger(&caller, &project, &request.name, body.payload_or_empty())?;
    let start = body.start(|_| by_trigger)?;
    dispatch(&caller, start).await.map(Accepted)
}

request! {
    pub struct StartProcess {
        body: StartBody<RecipeAction>,
    }
}

pub async fn start_process(caller: Caller, request: StartProcess) -> Reply<Accepted<Dispatched>> {
    let mut start = request.body.receive().await?.start_of_action(caller.source, |action| action.0)?;
    caller.require(&Permission::to_start(&start.action.work.target()))?;
    if let Work::Recipe(call) = &start.action.work
        && let Agent::Recipe(recipe) = &call.agent
    {
        let model = json::at(start.action.params.raw(), &["model"]);
        let sets_model = model.is_some_and(|model| model.get() != "null");
        if call.goal.is_some() || sets_model {
            caller.invoker.require(&Permission::RunEngine).map_err(|why| {
                Error::Forbidden(format!("`goal` and `params.model` change what the recipe is, and {why}"))
            })?;
        }
        // The recipe's `http` trigger still checks the payload, and gives the defaults.
        let project = caller.project().await?;
        let defaults = start_by_http_trigger(&caller, &project, recipe, start.payload.clone())?;
        start.keys.concurrency = start.keys.concurrency.or(defaults.keys.concurrency);
        start.keys.thread = start.keys.thread.or(defaults.keys.thread);
        start.recovery = defaults.recovery;
    }
    dispatch(&caller, start).await.map(Accepted)
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Conversation {
    messages: Vec<Redacted<Message>>,
}

pub async fn conversation(caller: Caller, request: OneRun) -> Reply<Done<Conversation>> {
    let run = caller.run(request.id, Permission::ReadRuns).await?;
    let redactor = caller.engine.redactors.for_run(&run).await?;
    let messages = messages_of(&caller.engine, &run).await?;
    Ok(Done(Conversation { messages: messages.iter().map(|message| redactor.message(message)).collect() }))
}

/// Empty for a run that is not an agent's, or has not begun.
async fn messages_of(engine: &Engine, run: &Run) -> Reply<Vec<Message>> {
    if run.kind != ActionType::Recipe {
        return Ok(Vec::new());
    }
    let checkpoint = engine.run_data.checkpoint::<AgentCheckpoint<Stored>>(run).await?;
    let newest_page = checkpoint.and_then(|checkpoint| checkpoint.conversation);
    Ok(engine.run_data.linked_entries::<Message>(&run.reference(), newest_page).await?)
}
