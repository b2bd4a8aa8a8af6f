//! What a project defines.

use std::collections::BTreeMap;

use oncue_engine::Error;
use oncue_engine::dispatch::RefusalView;
use oncue_model::Json;
use oncue_model::definitions::auth::Provider;
use oncue_model::definitions::event::Method;
use oncue_model::definitions::schedule::{CatchUp, Overlap};
use oncue_model::definitions::workflow::parameters::Parameter;
use oncue_model::definitions::workflow::task::TaskType;
use oncue_model::project::GITHUB_ENDPOINT;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::revision::RevisionId;
use oncue_model::values::target::{AgentEngine, Target};
use oncue_model::values::time::Rfc3339;
use oncue_model::values::trigger_id::TriggerId;
use schemars::JsonSchema;
use serde::Serialize;

use crate::operation::{Caller, Deferred, Done, request};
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
    schema: Option<Json>,
}

pub async fn agents(caller: Caller, _: ()) -> Reply<Done<Agents>> {
    let project = caller.readable_project().await?;
    let agents = project.recipes.iter().map(|(name, recipe)| Agent {
        name: name.clone(),
        description: recipe.description.clone(),
        engine: recipe.engine,
        model: recipe.tuning.model.clone().unwrap_or_else(|| "default".into()),
        tools: recipe.tools.iter().map(|tool| tool.name().to_owned()).collect(),
        url: recipe.http().map(|_| caller.engine.projects.url(&project, &format!("/agents/{name}/runs"))),
        schema: recipe.http().and_then(|http| http.schema.as_ref()).map(|schema| schema.source.clone()),
    });
    Ok(Done(Agents { agents: agents.collect() }))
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
    parameters: Json,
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

request! {
    pub struct ListWorkflows {
        query { revision: Deferred<Option<RevisionId>>, }
    }
}

pub async fn workflows(caller: Caller, request: ListWorkflows) -> Reply<Done<Workflows>> {
    let mut project = caller.readable_project().await?;
    if let Some(revision) = request.revision? {
        project = caller.engine.revisions.get(project.name(), &revision).await?;
    }
    let workflows = project.workflows.iter().map(|(name, workflow)| {
        let states = workflow.states.iter().map(|(name, state)| {
            let edges = state.edges().into_iter().map(|(on, to)| Transition { on: on.into(), to: to.into() });
            State { name: name.clone(), kind: state.task.kind(), transitions: edges.collect() }
        });
        Workflow {
            name: name.clone(),
            description: workflow.description.clone(),
            url: caller.engine.projects.url(&project, &format!("/workflows/{name}/start")),
            parameters: Json::object(workflow.parameters.0.iter().map(|(name, parameter)| (name, parameter))),
            start: workflow.start.clone(),
            states: states.collect(),
        }
    });
    Ok(Done(Workflows { workflows: workflows.collect() }))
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
    #[schemars(with = "String")]
    trigger: TriggerId,
    description: Option<String>,
    enabled: bool,
    /// In words.
    timetable: String,
    overlap: Overlap,
    catch_up: CatchUp,
    #[schemars(with = "String")]
    target: Target,
    next: Option<Rfc3339>,
    last_success: Option<Rfc3339>,
}

request! {
    pub struct ListDefinitions {
        query { cursor: Deferred<Option<Name>>, }
    }
}

pub async fn schedules(caller: Caller, request: ListDefinitions) -> Reply<Done<Schedules>> {
    let project = caller.readable_project().await?;
    let now = caller.engine.now();
    let after = request.cursor?;
    let page = caller.engine.definitions.page(&project, Folder::Schedules, after.as_ref()).await?;
    // The definitions from files are all on the first page.
    let mut all: BTreeMap<_, _> = project.schedules.iter().filter(|_| after.is_none()).collect();
    for run_time in &page.items {
        if let Some(schedule) = run_time.definition.schedule() {
            all.insert(&run_time.name, schedule);
        }
    }
    let successes =
        caller.engine.schedules.last_successes(project.name(), all.keys().copied().collect()).await?;
    let schedules = all.into_iter().map(|(name, schedule)| Schedule {
        name: name.clone(),
        trigger: schedule.trigger_id(name),
        description: schedule.trigger.description.clone(),
        enabled: schedule.trigger.enabled,
        timetable: schedule.in_words(),
        overlap: schedule.overlap,
        catch_up: schedule.catch_up,
        target: schedule.trigger.target(),
        next: schedule.next(now).map(Rfc3339),
        last_success: successes.get(&**name).copied().map(Rfc3339),
    });
    Ok(Done(Schedules { schedules: schedules.collect(), cursor: page.next }))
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
    #[schemars(with = "String")]
    trigger: TriggerId,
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

pub async fn triggers(caller: Caller, request: ListDefinitions) -> Reply<Done<Triggers>> {
    let project = caller.readable_project().await?;
    let after = request.cursor?;
    let events = caller.engine.definitions.page(&project, Folder::Events, after.as_ref()).await?;
    let hooks = caller.engine.definitions.page(&project, Folder::Hooks, after.as_ref()).await?;
    // One cursor serves both lists, so the page ends at the earlier of their two ends.
    let cursor = events.next.iter().chain(&hooks.next).min().cloned();
    let is_on_page = |name: &str| cursor.as_deref().is_none_or(|last| name <= last);
    // The definitions from files are all on the first page.
    let is_first_page = after.is_none();

    let file_endpoints = project.endpoints().filter(|_| is_first_page);
    let run_time_events = events.items.iter().filter(|event| is_on_page(&event.name));
    let run_time_endpoints = run_time_events.filter_map(|event| event.endpoint());
    let mut triggers = Vec::new();
    for endpoint in file_endpoints.chain(run_time_endpoints) {
        let event = endpoint.event;
        let url = caller.engine.projects.url(&project, &endpoint.path);
        triggers.push(Trigger {
            name: endpoint.name,
            trigger: endpoint.trigger,
            description: event.description.clone(),
            enabled: event.enabled,
            target: event.target(),
            kind: TriggerKind::Webhook { url, methods: event.methods.clone(), provider: event.auth.provider },
        });
    }

    let file_hooks = project.hooks.iter().filter(|_| is_first_page);
    let run_time_hooks = hooks
        .items
        .iter()
        .filter(|hook| is_on_page(&hook.name))
        .filter_map(|hook| Some((&hook.name, hook.definition.hook()?)));
    for (name, hook) in file_hooks.chain(run_time_hooks) {
        triggers.push(Trigger {
            name: name.to_string(),
            trigger: TriggerId::Hook(name.clone()),
            description: hook.trigger.description.clone(),
            enabled: hook.trigger.enabled,
            target: hook.trigger.target().to_string(),
            kind: TriggerKind::Hook { on: hook.on.clone() },
        });
    }
    Ok(Done(Triggers { triggers, cursor }))
}

#[derive(Serialize, JsonSchema)]
pub struct Refusals {
    refusals: Vec<RefusalView>,
}

request! {
    pub struct ListRefusals {
        path { name: String, }
    }
}

pub async fn refusals(caller: Caller, request: ListRefusals) -> Reply<Done<Refusals>> {
    let project = caller.readable_project().await?;
    let name = request.name;
    let is_from_a_file = name == GITHUB_ENDPOINT || project.endpoints().any(|endpoint| endpoint.name == name);
    if !is_from_a_file && caller.engine.definitions.find(&project, Folder::Events, &name).await?.is_none() {
        return Err(Error::NotFound(format!("there is no webhook `{name}`")).into());
    }
    Ok(Done(Refusals { refusals: caller.engine.refusals.list(project.name(), &name).await? }))
}
