//! Listing, creating, updating and deleting schedules, events and hooks at run time.

use oncue_engine::definitions::{Edit, Editor};
use oncue_model::definitions::schedule::Schedule;
use oncue_model::definitions::trigger::Trigger;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;
use oncue_model::values::permission::Author;
use oncue_model::values::time::Rfc3339;
use oncue_model::{Json, json as text_json};
use serde::Deserialize;

use serde_json::json;

use super::{Effect, Tool, handler, object, parsed, text};
use crate::failure::{Done, Failure};
use crate::scope::Scope;

#[derive(Deserialize)]
struct Named {
    name: Name,
}

pub fn list(folder: Folder) -> Tool {
    #[derive(Deserialize)]
    struct Params {
        cursor: Option<Name>,
    }
    async fn call(scope: &Scope<'_>, Params { cursor }: Params, folder: Folder) -> Done {
        let (engine, run) = (&scope.attempt.engine, &scope.attempt.run);
        let project = engine
            .live_project(&run.project)
            .await?
            .ok_or_else(|| oncue_engine::release::no_project(&run.project))?;
        let describe = |name: &Name, trigger: Option<&Trigger>, schedule: Option<&Schedule>| {
            json!({
                "name": name,
                "description": trigger.and_then(|trigger| trigger.description.as_ref()),
                "enabled": trigger.is_none_or(|trigger| trigger.enabled),
                "target": trigger.map(|trigger| trigger.target()),
                "fromFile": project.has_file_for(folder, name),
                "next": schedule.and_then(|schedule| schedule.next(engine.now())).map(Rfc3339),
            })
        };
        let of_the_revision =
            project.definitions.keys().filter(|(of, _)| *of == folder && cursor.is_none()).map(
                |(_, name)| {
                    describe(
                        name,
                        project.trigger_in(folder, name),
                        project.schedules.get(name).filter(|_| folder == Folder::Schedules),
                    )
                },
            );
        let page = engine.run_time_definitions(&project, folder, cursor.as_ref()).await?;
        let written = page
            .items
            .iter()
            .map(|own| describe(&own.name, own.definition.trigger(), own.definition.schedule()));
        let mut described: Vec<_> = of_the_revision.chain(written).collect();
        described.sort_by(|a, b| a["name"].as_str().cmp(&b["name"].as_str()));
        let mut reply = json!({folder.to_string(): described});
        if let Some(next) = page.next {
            reply["cursor"] = next.into();
        }
        Ok(Json::of(&reply))
    }
    Tool {
        description: format!("Lists the project's {folder}. Gives a cursor if there may be more"),
        effect: Effect::Plain,
        schema: object(&[], json!({"cursor": text("From the page before")})),
        call: handler!(call, folder),
    }
}

/// The definition in `params`: under `definition`, or else all but `name`.
fn definition(scope: &Scope, params: &Json) -> Done {
    let mut members =
        text_json::members(text_json::at(params.raw(), &["definition"]).unwrap_or(params.raw()))
            .unwrap_or_default();
    members.retain(|(name, _)| name != "name");
    if text_json::at(Json::object(members.clone()).raw(), &["script", "runAs"]).is_some()
        || members.iter().any(|(name, _)| name == "runAs" || name == "createdBy")
    {
        return Err(Failure::business(
            "`runAs` and `createdBy` cannot be chosen here: the runs are recorded under this run's identity",
        ));
    }
    let definition = Json::object(members);
    if !scope.attempt.redactor().finds_secret_in(definition.text()) {
        Ok(definition)
    } else {
        Err(Failure::business("a definition names secrets, and never holds one"))
    }
}

async fn edit(scope: &Scope<'_>, params: Json, folder: Folder, edit: fn(&Json) -> Edit) -> Done {
    let (Named { name }, run) = (parsed(&params)?, &scope.attempt.run);
    let author = Author { invoker: run.envelope.invoker.clone(), lineage: scope.lineage.clone() };
    let editor = Editor {
        author,
        run_as: run.run_as.clone(),
        call: scope.attempt.derived_id(&scope.step).to_string(),
    };
    let changed = scope
        .attempt
        .engine
        .define(&run.project, folder, &name, edit(&definition(scope, &params)?), &editor)
        .await?;
    Ok(Json::of(&json!({"name": name, "changed": changed})))
}

fn writing(description: String, folder: Folder, how: fn(&Json) -> Edit) -> Tool {
    let fields = json!({"type": "object", "description": format!("The fields of a file in {folder}/. They may also stand beside name")});
    let schema = json!({"type": "object", "required": ["name"], "properties": {"name": text("Its name"), "definition": fields}});
    Tool { description, effect: Effect::Spawns, schema, call: handler!(edit, folder, how) }
}

pub fn create(folder: Folder) -> Tool {
    writing(format!("Adds a definition to the project's {folder}"), folder, |text| Edit::Create(text))
}

pub fn update(folder: Folder) -> Tool {
    writing(format!("Replaces one of the {folder} that were created at run time"), folder, |text| {
        Edit::Update(text)
    })
}

pub fn delete(folder: Folder) -> Tool {
    let tool = writing(format!("Deletes one of the {folder} that were created at run time"), folder, |_| {
        Edit::Delete
    });
    Tool { schema: object(&["name"], json!({"name": text("Its name")})), ..tool }
}
