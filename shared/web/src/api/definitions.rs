//! What a project defines.

use std::collections::BTreeMap;

use axum::Json;
use oncue_engine::Error;
use oncue_engine::refusals::RefusalView;
use oncue_model::definitions::auth::Provider;
use oncue_model::definitions::event::Method;
use oncue_model::definitions::schedule::{CatchUp, Overlap};
use oncue_model::definitions::workflow::parameters::Parameter;
use oncue_model::definitions::workflow::task::TaskType;
use oncue_model::project::GITHUB_ENDPOINT;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::target::AgentEngine;
use oncue_model::values::time::Rfc3339;
use schemars::JsonSchema;
use serde::Serialize;

use super::caller::Call;
use crate::problem::Reply;

#[derive(Serialize, JsonSchema)]
pub struct Agents {
    agents: Vec<Agent>,
}

#[derive(Serialize, JsonSchema)]
struct Agent {
    name: Name,
    description: Option<String>,
    engine: AgentEngine,
    model: String,
    tools: Vec<String>,
    /// Where callers start it, if it has an `http` trigger.
    url: Option<String>,
    /// Of its payload.
    schema: Option<oncue_model::Json>,
}

pub async fn agents(call: Call) -> Reply<Json<Agents>> {
    let project = call.readable_project().await?;
    let agents = project.recipes.iter().map(|(name, recipe)| Agent {
        name: name.clone(),
        description: recipe.description.clone(),
        engine: recipe.engine,
        model: recipe.tuning.model.clone().unwrap_or_else(|| "default".into()),
        tools: recipe.tools.iter().map(|tool| tool.name().to_owned()).collect(),
        url: recipe.http().map(|_| call.engine.url(&project, &format!("/agents/{name}/runs"))),
        schema: recipe.http().and_then(|http| http.schema.as_ref()).map(|schema| schema.source.clone()),
    });
    Ok(Json(Agents { agents: agents.collect() }))
}

#[derive(Serialize, JsonSchema)]
pub struct Workflows {
    workflows: Vec<Workflow>,
}

#[derive(Serialize, JsonSchema)]
struct Workflow {
    name: Name,
    description: Option<String>,
    url: String,
    #[schemars(with = "BTreeMap<String, Parameter>")]
    parameters: oncue_model::Json,
    start: String,
    states: Vec<State>,
}

#[derive(Serialize, JsonSchema)]
struct State {
    name: String,
    #[serde(rename = "type")]
    kind: TaskType,
    transitions: Vec<Transition>,
}

#[derive(Serialize, JsonSchema)]
struct Transition {
    on: String,
    to: String,
}

pub async fn workflows(call: Call) -> Reply<Json<Workflows>> {
    let mut project = call.readable_project().await?;
    if let Some(revision) = call.query.get::<Name>("revision")? {
        project = call.engine.revision(project.name(), &revision).await?;
    }
    let workflows = project.workflows.iter().map(|(name, workflow)| {
        let states = workflow.states.iter().map(|(name, state)| {
            let edges = state.edges().into_iter().map(|(on, to)| Transition { on: on.into(), to: to.into() });
            State { name: name.clone(), kind: state.task.kind(), transitions: edges.collect() }
        });
        Workflow {
            name: name.clone(),
            description: workflow.description.clone(),
            url: call.engine.url(&project, &format!("/workflows/{name}/start")),
            parameters: oncue_model::Json::object(
                workflow.parameters.0.iter().map(|(name, own)| (name, own)),
            ),
            start: workflow.start.clone(),
            states: states.collect(),
        }
    });
    Ok(Json(Workflows { workflows: workflows.collect() }))
}

#[derive(Serialize, JsonSchema)]
pub struct Schedules {
    schedules: Vec<Schedule>,
    /// Set if more may have been written at run time.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Schedule {
    name: Name,
    trigger: String,
    description: Option<String>,
    enabled: bool,
    /// In words.
    timetable: String,
    overlap: Overlap,
    catch_up: CatchUp,
    target: String,
    next: Option<Rfc3339>,
    last_success: Option<Rfc3339>,
}

pub async fn schedules(call: Call) -> Reply<Json<Schedules>> {
    let (project, now) = (call.readable_project().await?, call.engine.now());
    let after = call.query.get::<Name>("cursor")?;
    let page = call.engine.run_time_definitions(&project, Folder::Schedules, after.as_ref()).await?;
    let written = page.items.iter().filter_map(|own| Some((&own.name, own.definition.schedule()?)));
    let all: BTreeMap<_, _> = project.schedules.iter().filter(|_| after.is_none()).chain(written).collect();
    let successes = call.engine.last_successes(project.name(), all.keys().copied().collect()).await?;
    let schedules = all.into_iter().map(|(name, schedule)| Schedule {
        name: name.clone(),
        trigger: schedule.trigger_name(name),
        description: schedule.trigger.description.clone(),
        enabled: schedule.trigger.enabled,
        timetable: schedule.in_words(),
        overlap: schedule.overlap,
        catch_up: schedule.catch_up,
        target: schedule.trigger.target(),
        next: schedule.next(now).map(Rfc3339),
        last_success: successes.get(&**name).copied().map(Rfc3339),
    });
    Ok(Json(Schedules { schedules: schedules.collect(), cursor: page.next }))
}

#[derive(Serialize, JsonSchema)]
pub struct Triggers {
    triggers: Vec<Trigger>,
    /// Set if more may have been written at run time.
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct Trigger {
    name: String,
    trigger: String,
    description: Option<String>,
    enabled: bool,
    target: String,
    #[serde(flatten)]
    kind: TriggerKind,
}

#[derive(Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "camelCase")]
enum TriggerKind {
    Webhook { url: String, methods: Vec<Method>, provider: Provider },
    Hook { on: Vec<String> },
}

pub async fn triggers(call: Call) -> Reply<Json<Triggers>> {
    let project = call.readable_project().await?;
    let after = call.query.get::<Name>("cursor")?;
    let events = call.engine.run_time_definitions(&project, Folder::Events, after.as_ref()).await?;
    let hooks = call.engine.run_time_definitions(&project, Folder::Hooks, after.as_ref()).await?;
    // One cursor serves both, so the page ends where the shorter reach does.
    let cursor = events.next.iter().chain(&hooks.next).min().cloned();
    let written = || {
        events
            .items
            .iter()
            .chain(&hooks.items)
            .filter(|own| cursor.as_deref().is_none_or(|last| *own.name <= *last))
    };
    let endpoints =
        project.endpoints().filter(|_| after.is_none()).chain(written().filter_map(|own| own.endpoint()));
    let webhooks = endpoints.map(|endpoint| {
        let (event, url) = (endpoint.event, call.engine.url(&project, &endpoint.path));
        Trigger {
            name: endpoint.name,
            trigger: endpoint.trigger,
            description: event.description.clone(),
            enabled: event.enabled,
            target: event.target(),
            kind: TriggerKind::Webhook { url, methods: event.methods.clone(), provider: event.auth.provider },
        }
    });
    let written_hooks = written().filter_map(|own| Some((&own.name, own.definition.hook()?)));
    let hooks =
        project.hooks.iter().filter(|_| after.is_none()).chain(written_hooks).map(|(name, hook)| Trigger {
            name: name.to_string(),
            trigger: format!("hook:{name}"),
            description: hook.trigger.description.clone(),
            enabled: hook.trigger.enabled,
            target: hook.trigger.target(),
            kind: TriggerKind::Hook { on: hook.on.clone() },
        });
    let triggers = webhooks.chain(hooks).collect();
    Ok(Json(Triggers { triggers, cursor }))
}

#[derive(Serialize, JsonSchema)]
pub struct Refusals {
    refusals: Vec<RefusalView>,
}

pub async fn refusals(call: Call) -> Reply<Json<Refusals>> {
    let (project, name) = (call.readable_project().await?, call.route.get::<String>("name")?);
    let is_of_a_file = name == GITHUB_ENDPOINT || project.endpoints().any(|endpoint| endpoint.name == name);
    if !is_of_a_file && call.engine.run_time_definition(&project, Folder::Events, &name).await?.is_none() {
        return Err(Error::NotFound(format!("there is no webhook `{name}`")).into());
    }
    Ok(Json(Refusals { refusals: call.engine.refusals(project.name(), &name).await? }))
}
