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
                let mut parts = vec![format!("{} with {} tools", recipe.engine, recipe.tools.len())];
                parts.extend(recipe.triggers.http.iter().map(|_| "http".to_owned()));
                let prefix = format!("{name}:");
                let webhooks = project.endpoints().map(|endpoint| endpoint.name);
                parts.extend(webhooks.filter(|webhook| webhook.starts_with(&prefix)));
                parts.extend(recipe.triggers.crons.iter().map(timing));
                parts.join("; ")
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
        let (_, test_problems) = project.scenarios();
        problems.extend(test_problems);
        let definitions = definitions(&project);
        let warnings = self.source.warn(&project);
        out.show(&json!({"problems": problems, "warnings": warnings, "definitions": definitions}), || {
            if !problems.is_empty() {
                return folder::report(&self.source.dir, &problems);
            }
            let rows = definitions.iter().map(|found| {
                vec![found.name.clone(), format!("from {}", found.layer), found.summary.clone()]
            });
            let verdict = format!("Project `{}` is valid: revision {}.", project.name(), project.revision);
            format!("{}\n\n{verdict}", table(rows)).trim_start().into()
        });
        exit(problems.is_empty())
    }
}
