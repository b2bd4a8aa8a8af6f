//! `oncue check`.

use clap::Args;
use oncue_engine::ports::{Clock, System};
use oncue_model::definitions::schedule::Schedule;
use oncue_model::project::Project;
use oncue_model::timetable::Written;
use oncue_model::values::folder::Folder;
use oncue_script::Sandbox;
use serde::Serialize;
use serde_json::json;

use super::{Exit, exit};
use crate::folder::{self, Source};
use crate::print::{Out, table};

#[derive(Args)]
pub struct Check {
    #[command(flatten)]
    source: Source,
}

#[derive(Serialize)]
struct Definition {
    name: String,
    /// `project`, or the kit's or tenant's folder.
    layer: String,
    summary: String,
}

/// A schedule in words, with its next time.
pub fn timing(schedule: &Schedule) -> String {
    let next = match schedule.next(System.now()) {
        _ if !schedule.trigger.enabled => "; disabled".into(),
        Some(next) => format!("; next {}", schedule.wall_time(next)),
        None if schedule.timetable().is_some_and(|timetable| matches!(timetable.written, Written::At(_))) => {
            "; that is past, so it fires at once unless it has already".into()
        }
        None if schedule.timetable().is_some() => "; it never fires again".into(),
        None => "; on AWS only".to_owned(),
    };
    schedule.in_words() + &next
}

fn definitions(project: &Project) -> Vec<Definition> {
    let described = project.definitions.iter().filter_map(|((folder, name), path)| {
        let layer = &project.bundle.documents.get(path.as_str())?.layer;
        let summary = match folder {
            Folder::Events => {
                let event = project.events.get(name)?;
                format!("auth {} -> {}", event.auth.provider, event.target())
            }
            Folder::Schedules => {
                let schedule = project.schedules.get(name)?;
                format!("{} -> {}", timing(schedule), schedule.trigger.target())
            }
            Folder::Hooks => {
                let hook = project.hooks.get(name)?;
                format!("on {} -> {}", hook.on.join(", "), hook.trigger.target())
            }
            Folder::Workflows => format!("{} states", project.workflows.get(name)?.states.len()),
            Folder::Recipes => {
                let recipe = project.recipes.get(name)?;
                let own = project
                    .endpoints()
                    .map(|endpoint| endpoint.name)
                    .filter(|own| own.starts_with(&format!("{name}:")));
                let crons = recipe.triggers.crons.iter().map(timing);
                let about = format!("{} with {} tools", recipe.engine, recipe.tools.len());
                [about]
                    .into_iter()
                    .chain(recipe.triggers.http.iter().map(|_| "http".into()))
                    .chain(own)
                    .chain(crons)
                    .collect::<Vec<_>>()
                    .join("; ")
            }
        };
        let layer = if layer.is_empty() { "project".into() } else { layer.clone() };
        Some(Definition { name: format!("{folder}/{name}"), layer, summary })
    });
    described.collect()
}

impl Check {
    pub async fn run(self, out: Out) -> Exit {
        let (project, mut problems) = self.source.load(&Sandbox::default()).await?;
        problems.extend(project.scenarios().1);
        let (definitions, warnings) = (definitions(&project), self.source.warn(&project));
        out.show(&json!({"problems": problems, "warnings": warnings, "definitions": definitions}), || {
            if !problems.is_empty() {
                return folder::report(&self.source.dir, &problems);
            }
            let rows = definitions.iter().map(|found| {
                vec![found.name.clone(), format!("from {}", found.layer), found.summary.clone()]
            });
            format!(
                "{}\n\nProject `{}` is valid: revision {}.",
                table(rows),
                project.name(),
                project.revision
            )
            .trim_start()
            .into()
        });
        exit(problems.is_empty())
    }
}
