//! Listing, creating, updating and deleting schedules, events and hooks at run time.
//!
//! The tools of the three folders differ only in the folder, so each function here makes a tool for one.

use futures_util::FutureExt;
use oncue_engine::deploy::{Edit, EditedBy};
use oncue_engine::project::no_project;
use oncue_model::definitions::schedule::Schedule;
use oncue_model::definitions::trigger::Trigger;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::permission::Author;
use oncue_model::values::target::Target;
use oncue_model::values::time::Rfc3339;
use oncue_model::{Json, json};
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};

use super::{Effect, Tool};
use crate::failure::{Failure, WorkResult};
use crate::scope::Scope;

#[derive(Deserialize, JsonSchema)]
struct Page {
    /// From the page before
    cursor: Option<Name>,
}

#[derive(Serialize, JsonSchema)]
struct NextPage {
    /// Set if there may be more. Pass it back for the next page.
    #[serde(skip_serializing_if = "Option::is_none")]
    cursor: Option<String>,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Definition {
    name: Name,
    description: Option<String>,
    enabled: bool,
    #[schemars(with = "Option<String>")]
    target: Option<Target>,
    /// Tools change only the definitions that are not from a file.
    from_file: bool,
    /// A schedule's next tick.
    next: Option<Rfc3339>,
}

// Each folder's listing is a struct of its own, as scripts know it by that name in oncue.d.ts.

#[derive(Serialize, JsonSchema)]
struct ScheduleListing {
    schedules: Vec<Definition>,
    #[serde(flatten)]
    next: NextPage,
}

#[derive(Serialize, JsonSchema)]
struct EventListing {
    events: Vec<Definition>,
    #[serde(flatten)]
    next: NextPage,
}

#[derive(Serialize, JsonSchema)]
struct HookListing {
    hooks: Vec<Definition>,
    #[serde(flatten)]
    next: NextPage,
}

pub fn list_schedules() -> Tool {
    list(Folder::Schedules, |schedules, next| ScheduleListing { schedules, next })
}

pub fn list_events() -> Tool {
    list(Folder::Events, |events, next| EventListing { events, next })
}

pub fn list_hooks() -> Tool {
    list(Folder::Hooks, |hooks, next| HookListing { hooks, next })
}

fn list<Listing>(folder: Folder, listing: fn(Vec<Definition>, NextPage) -> Listing) -> Tool
where
    Listing: Serialize + JsonSchema + Send + 'static,
{
    Tool::new(Effect::Plain, move |scope, page| read_page(scope, page, folder, listing).boxed())
        .described_as(format!("Lists the project's {folder}. Gives a cursor if there may be more"))
}

/// A page of the definitions that were written at run time. The first also has all those from files.
async fn read_page<Listing>(
    scope: &Scope<'_>,
    page: Page,
    folder: Folder,
    listing: fn(Vec<Definition>, NextPage) -> Listing,
) -> WorkResult<Listing> {
    let engine = &scope.attempt.engine;
    let project_name = &scope.attempt.run.project;
    let project = engine.projects.current(project_name).await?.ok_or_else(|| no_project(project_name))?;
    let written = engine.definitions.page(&project, folder, page.cursor.as_ref()).await?;

    let describe = |name: &Name, trigger: Option<&Trigger>, schedule: Option<&Schedule>| Definition {
        name: name.clone(),
        description: trigger.and_then(|trigger| trigger.description.clone()),
        enabled: trigger.is_none_or(|trigger| trigger.enabled),
        target: trigger.map(Trigger::target),
        from_file: project.has_file_for(folder, name),
        next: schedule.and_then(|schedule| schedule.next(engine.now())).map(Rfc3339),
    };
    let mut definitions = Vec::new();
    if page.cursor.is_none() {
        for (_, name) in project.definitions.keys().filter(|(other, _)| *other == folder) {
            let schedule = if folder == Folder::Schedules { project.schedules.get(name) } else { None };
            definitions.push(describe(name, project.trigger_in(folder, name), schedule));
        }
    }
    for item in &written.items {
        definitions.push(describe(&item.name, item.definition.trigger(), item.definition.schedule()));
    }
    definitions.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(listing(definitions, NextPage { cursor: written.next }))
}

#[derive(Deserialize, JsonSchema)]
struct Named {
    /// Its name
    name: Name,
}

/// The fields of a definition's file stand under `definition`, or beside `name`.
#[derive(JsonSchema)]
#[schemars(extend("additionalProperties" = true))]
struct Define {
    /// Its name
    name: Name,
    #[schemars(with = "Option<Json>", extend("type" = "object"))]
    definition: Json,
}

// Not derived, as `serde(flatten)` cannot keep the fields beside `name` as the caller wrote them.
impl<'de> Deserialize<'de> for Define {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let params = Json::deserialize(deserializer)?;
        let named: Named = params.read().map_err(<D::Error as serde::de::Error>::custom)?;
        let fields = json::at(params.raw(), &["definition"]).unwrap_or(params.raw());
        let mut members = json::members(fields).unwrap_or_default();
        members.retain(|(name, _)| name != "name");
        Ok(Self { name: named.name, definition: Json::object(members) })
    }
}

#[derive(Serialize, JsonSchema)]
struct Changed {
    name: Name,
    changed: bool,
}

#[derive(Clone, Copy)]
enum Write {
    Create,
    Update,
}

pub fn create(folder: Folder) -> Tool {
    writing_tool(folder, Write::Create).described_as(format!("Adds a definition to the project's {folder}"))
}

pub fn update(folder: Folder) -> Tool {
    writing_tool(folder, Write::Update)
        .described_as(format!("Replaces one of the {folder} that were created at run time"))
}

pub fn delete(folder: Folder) -> Tool {
    Tool::new(Effect::Spawns, move |scope, named: Named| {
        apply(scope, named.name, folder, Edit::Delete).boxed()
    })
    .described_as(format!("Deletes one of the {folder} that were created at run time"))
}

fn writing_tool(folder: Folder, how: Write) -> Tool {
    let about = format!("The fields of a file in {folder}/. They may also stand beside name");
    Tool::new(Effect::Spawns, move |scope, params| write(scope, params, folder, how).boxed())
        .parameter_described_as("definition", about)
}

async fn write(scope: &Scope<'_>, params: Define, folder: Folder, how: Write) -> WorkResult<Changed> {
    let Define { name, definition } = params;
    refuse_identities_and_secrets(scope, &definition)?;
    let edit = match how {
        Write::Create => Edit::Create(&definition),
        Write::Update => Edit::Update(&definition),
    };
    apply(scope, name, folder, edit).await
}

fn refuse_identities_and_secrets(scope: &Scope, definition: &Json) -> WorkResult<()> {
    let identities: [&[&str]; 3] = [&["runAs"], &["createdBy"], &["script", "runAs"]];
    if identities.into_iter().any(|path| json::at(definition.raw(), path).is_some()) {
        return Err(Failure::business(
            "`runAs` and `createdBy` cannot be chosen here: the runs are recorded under this run's identity",
        ));
    }
    if scope.attempt.redactor().finds_secret_in(definition.text()) {
        return Err(Failure::business("a definition names secrets, and never holds one"));
    }
    Ok(())
}

async fn apply(scope: &Scope<'_>, name: Name, folder: Folder, edit: Edit<'_>) -> WorkResult<Changed> {
    let attempt = scope.attempt;
    let by = EditedBy {
        author: Author { invoker: attempt.run.envelope.invoker.clone(), lineage: scope.lineage.clone() },
        run_as: attempt.run.run_as.clone(),
        call: attempt.derived_id(&scope.step).to_string(),
    };
    let changed = attempt.engine.editor.edit(&attempt.run.project, folder, &name, edit, &by).await?;
    Ok(Changed { name, changed })
}
