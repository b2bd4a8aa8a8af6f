//! Starting agents, and reading their conversations.

use axum::extract::Request;
use oncue_engine::Error;
use oncue_engine::redactor::Redacted;
use oncue_engine::start::{Claim, Start};
use oncue_model::Json;
use oncue_model::definitions::action::{Agent, Parsed, Work};
use oncue_model::project::Project;
use oncue_model::values::conversation::Message;
use oncue_model::values::folder::Folder;

use super::caller::Call;
use super::posted::Posted;
use super::starts::{Started, dispatch};
use crate::problem::{Problem, Reply};

#[rustfmt::skip]
pub const ACTION_FIELDS: &[&str] = &[
    "recipe", "engineOverride", "params", "initialMessage", "goal", "title", "processName", "inheritContextLevel", "connectionProfile",
];

/// A start by the trigger that opens the recipe to callers, if the payload fits it.
fn opened(call: &Call, project: &Project, name: &str, payload: Json) -> Reply<Start> {
    project.require_readable(Folder::Recipes, name).map_err(Error::Unreadable)?;
    let http = project.recipes.get(name).and_then(|recipe| recipe.http());
    let http =
        http.ok_or_else(|| Error::NotFound(format!("there is no recipe `{name}` with an `http` trigger")))?;
    http.schema.iter().try_for_each(|schema| schema.check(&payload)).map_err(Problem::invalid)?;
    let scope = |variable: &str| project.trigger_variable(variable, &payload, None);
    Ok(Start {
        claim: Claim::Target,
        ..Start::by(&http.trigger, "http".into(), call.source, payload.clone(), &scope)
    })
}

pub async fn run(call: Call, request: Request) -> Started {
    let (name, project) = (call.route.get::<String>("name")?, call.project().await?);
    call.require(&["agent", &name, "run"])?;
    let posted = Posted::of(request).await?;
    let payload = posted.payload.clone().unwrap_or_else(Json::empty_object);
    let start = opened(&call, &project, &name, payload)?;
    dispatch(&call, posted.start(|_| Some(start))?).await
}

pub async fn process(call: Call, request: Request) -> Started {
    let mut start = Posted::of(request)
        .await?
        .start_of(&call, |fields| Parsed::recipe_only(fields).as_caller().literal())?;
    call.invoker.require_to_start(&start.action.work).map_err(Error::Forbidden)?;
    if let Work::Recipe(recipe) = &start.action.work
        && let Agent::Recipe(name) = &recipe.agent
    {
        let model = oncue_model::json::at(start.action.params.raw(), &["model"])
            .filter(|model| model.get() != "null");
        if recipe.goal.is_some() || model.is_some() {
            let why = |missing| {
                Error::Forbidden(format!(
                    "`goal` and `params.model` change what the recipe is, and {missing}"
                ))
            };
            call.invoker.require(&["engine", "run"]).map_err(why)?;
        }
        let usual = opened(&call, &*call.project().await?, name, start.payload.clone())?;
        start.keys.concurrency = start.keys.concurrency.or(usual.keys.concurrency);
        start.keys.thread = start.keys.thread.or(usual.keys.thread);
        start.recovery = usual.recovery;
    }
    dispatch(&call, start).await
}

#[derive(serde::Serialize, schemars::JsonSchema)]
pub struct Conversation {
    messages: Vec<Redacted<Message>>,
}

pub async fn conversation(call: Call) -> Reply<axum::Json<Conversation>> {
    let run = call.run("read").await?;
    let redactor = call.engine.redactor_for(&run).await?;
    let messages = call.engine.conversation(&run).await?;
    Ok(axum::Json(Conversation {
        messages: messages.iter().map(|message| redactor.message(message)).collect(),
    }))
}
