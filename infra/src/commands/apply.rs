//! `oncue apply`.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use clap::Args;
use oncue_engine::Deadline;
use oncue_engine::ports::{Secrets, System};
use oncue_engine::schedules::rules::Plan;
use oncue_model::definitions::environment::CHOICE;
use oncue_model::definitions::schedule::Clock;
use oncue_model::limits;
use oncue_model::project::Project;
use oncue_model::project::bundle::Bundle;
use oncue_model::values::secret::ADMIN_TOKEN;
use oncue_script::Sandbox;
use serde::Serialize;
use serde_json::json;

use super::{DONE, Exit};
use crate::destination::Deployment;
use crate::folder::Source;
use crate::print::{Out, program, quoted, table};

#[derive(Args)]
pub struct Apply {
    #[command(flatten)]
    source: Source,
    /// The stack that `sam deploy` made
    #[arg(long)]
    stack: String,
    /// Show the plan and change nothing
    #[arg(long)]
    dry_run: bool,
}

#[derive(Serialize)]
struct Change {
    action: &'static str,
    name: String,
}

fn document_changes(live: &Bundle, next: &Bundle) -> Vec<Change> {
    let paths: BTreeSet<_> = live.documents.keys().chain(next.documents.keys()).collect();
    let changes = paths.into_iter().filter_map(|path| {
        let action = match (live.documents.get(path), next.documents.get(path)) {
            (None, _) => "create",
            (_, None) => "delete",
            (Some(live), Some(next)) if live.bytes != next.bytes => "update",
            _ => return None,
        };
        let chosen =
            || format!("environment {}", next.environment().or(live.environment()).unwrap_or_default());
        Some(Change { action, name: if &**path == CHOICE { chosen() } else { path.to_string() } })
    });
    changes.collect()
}

fn rule_changes(plan: &Plan) -> Vec<Change> {
    let mut changes = Vec::new();
    for (action, rules) in [("create", &plan.create), ("update", &plan.update), ("delete", &plan.delete)] {
        for rule in rules {
            changes.push(Change { action, name: format!("rule {} {}", rule.name, rule.expression) });
        }
    }
    changes
}

/// If `--env` were forgotten, a staging stack would be pointed at production's hosts, or the other way round.
fn require_environment(live: &Project, next: &Project) -> Result<()> {
    if let Some(name) = live.bundle.environment()
        && next.bundle.environment().is_none()
        && next.config.environments.contains_key(name)
    {
        bail!(
            "nothing was applied: the stack has the environment `{name}`; pass --env {name}, or name another"
        );
    }
    Ok(())
}

/// Tells of the schedules that no rule of the plan will wake.
async fn explain_rules(out: Out, deployment: &Deployment, project: &Project, rules: &Plan) -> Result<()> {
    for rule in rules.keep.iter().chain(&rules.update).filter(|rule| !rule.enabled) {
        out.say(&format!("Schedule {} stays paused: its rule {} is disabled.", rule.schedule, rule.name));
    }
    if !rules.past_quota.is_empty() {
        out.say(&format!(
            "The event bus has no room for the rules of {} schedules; the sweep wakes those.",
            rules.past_quota.len()
        ));
    }
    for (name, schedule) in project.schedules.iter().filter(|(_, schedule)| schedule.trigger.enabled) {
        if let Clock::Rule(rule) = &schedule.clock
            && deployment.engine.rules.is_enabled(rule).await?.is_none()
        {
            out.say(&format!(
                "Schedule {name} fires once you make the rule {rule}, with the target {}.",
                deployment.stack.cron_arn
            ));
        }
    }
    Ok(())
}

impl Apply {
    pub async fn run(self, out: Out) -> Exit {
        let project = self.source.load_valid(&Sandbox::default()).await?;
        self.source.warn(&project);
        let deployment = Deployment::find(&self.stack).await?;
        let live = deployment.engine.projects.current(project.name()).await?;
        if let Some(live) = &live {
            require_environment(live, &project)?;
        }
        let rules = deployment.engine.rules.plan(project.name(), Some(&project)).await?;
        let live_files = live.as_ref().map_or_else(Bundle::default, |live| live.bundle.files_only());
        let mut changes = document_changes(&live_files, &project.bundle);
        changes.extend(rule_changes(&rules));
        let rows = changes.iter().map(|change| vec![format!("  {}", change.action), change.name.clone()]);
        let plan = if changes.is_empty() { "  no changes".into() } else { table(rows) };
        out.say(&format!("Project `{}` on stack {}:\n{plan}", project.name(), self.stack));
        explain_rules(out, &deployment, &project, &rules).await?;
        self.require_secrets(&deployment, &project).await?;

        let base = format!("{}{}", deployment.stack.url, project.name().url_prefix());
        let urls: BTreeSet<_> =
            project.endpoints().map(|endpoint| format!("{base}{}", endpoint.path)).collect();
        let revision = project.revision.clone();
        if !self.dry_run {
            ensure_admin_token(&deployment).await?;
            let project = deployment.engine.publisher.publish(&project).await?;
            deployment.engine.reconciler.reconcile(project.name(), &Deadline::default()).await?;
            if live.is_some_and(|live| live.revision != revision) {
                // After this, no function still starts runs under the revision before.
                tokio::time::sleep(oncue_aws::REVISION_TTL).await;
            }
        }
        let result =
            json!({"revision": revision, "applied": !self.dry_run, "changes": changes, "urls": urls});
        out.show(&result, || {
            if self.dry_run {
                return "\nThis was a dry run: nothing has changed.".into();
            }
            let mut text = format!("\nRevision {revision} is live.\n");
            for url in &urls {
                text += &format!("  {url}\n");
            }
            text
        });
        DONE
    }

    async fn require_secrets(&self, deployment: &Deployment, project: &Project) -> Result<()> {
        let mut commands = String::new();
        for name in project.secrets() {
            if deployment.engine.secrets.get(project.name(), name).await?.is_none() {
                commands += &format!(
                    "\n  {} secret set {name} --dir {} --stack {}",
                    program(),
                    quoted(&self.source.dir),
                    quoted(&self.stack)
                );
            }
        }
        ensure!(
            commands.is_empty(),
            "nothing was applied, as the stack lacks secrets. Set them first:{commands}"
        );
        Ok(())
    }
}

async fn ensure_admin_token(deployment: &Deployment) -> Result<()> {
    if deployment.secrets.admin_token().await?.is_none() {
        let token =
            std::env::var(ADMIN_TOKEN).ok().filter(|token| !token.is_empty()).unwrap_or_else(System::token);
        ensure!(
            token.len() >= limits::TOKEN_MIN_CHARACTERS,
            "{ADMIN_TOKEN} needs {} characters or more",
            limits::TOKEN_MIN_CHARACTERS
        );
        deployment.secrets.set_admin_token(&token.into()).await?;
    }
    Ok(())
}
