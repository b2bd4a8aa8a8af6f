//! `oncue apply`.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use clap::Args;
use oncue_engine::ports::{Secrets, System};
use oncue_engine::schedules::rules::Plan;
use oncue_engine::worker::Shift;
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
use crate::folder::Source;
use crate::print::{Out, program, quoted, table};
use crate::target::Deployment;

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
            (Some(live), Some(next)) => (live.bytes != next.bytes).then_some("update")?,
        };
        let chosen =
            || format!("environment {}", next.environment().or(live.environment()).unwrap_or_default());
        Some(Change { action, name: if &**path == CHOICE { chosen() } else { path.to_string() } })
    });
    changes.collect()
}

fn rule_changes(plan: &Plan) -> impl Iterator<Item = Change> {
    [("create", &plan.create), ("update", &plan.update), ("delete", &plan.delete)].into_iter().flat_map(
        |(action, rules)| {
            rules
                .iter()
                .map(move |rule| Change { action, name: format!("rule {} {}", rule.name, rule.expression) })
        },
    )
}

impl Apply {
    pub async fn run(self, out: Out) -> Exit {
        let project = self.source.load_valid(&Sandbox::default()).await?;
        self.source.warn(&project);
        let deployment = Deployment::find(&self.stack).await?;
        let live = deployment.engine.live_project(project.name()).await?;
        // Left out by mistake, it would point a staging stack at production's hosts, or the other way.
        if let (Some(name), None) =
            (live.as_ref().and_then(|live| live.bundle.environment()), project.bundle.environment())
        {
            let is_gone = !project.config.environments.contains_key(name);
            ensure!(
                is_gone,
                "nothing was applied: the stack has the environment `{name}`; pass --env {name}, or name another"
            );
        }
        let rules = deployment.engine.plan_rules(project.name(), Some(&project)).await?;
        let mut changes = document_changes(
            &live.as_ref().map_or_else(Bundle::default, |live| live.bundle.files_only()),
            &project.bundle,
        );
        changes.extend(rule_changes(&rules));
        let rows = changes.iter().map(|change| vec![format!("  {}", change.action), change.name.clone()]);
        let plan = if changes.is_empty() { "  no changes".into() } else { table(rows) };
        out.say(&format!("Project `{}` on stack {}:\n{plan}", project.name(), self.stack));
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
            if let (Clock::Rule(rule), Some(bus)) = (&schedule.clock, &deployment.engine.ports.rules)
                && bus.is_enabled(rule).await?.is_none()
            {
                out.say(&format!(
                    "Schedule {name} fires once you make the rule {rule}, with the target {}.",
                    deployment.stack.cron_arn
                ));
            }
        }
        self.require_secrets(&deployment, &project).await?;

        let base = format!("{}{}", deployment.stack.url, project.name().url_prefix());
        let urls: Vec<_> = project
            .endpoints()
            .map(|endpoint| format!("{base}{}", endpoint.path))
            .collect::<BTreeSet<_>>()
            .into_iter()
            .collect();
        let revision = project.revision.clone();
        if !self.dry_run {
            ensure_admin_token(&deployment).await?;
            let project = deployment.engine.publish(&project).await?;
            deployment.engine.reconcile(project.name(), &Shift::default()).await?;
            if live.is_some_and(|live| live.revision != revision) {
                // After this, no function still starts runs under the revision before.
                tokio::time::sleep(deployment.engine.tuning.revision_ttl).await;
            }
        }
        out.show(
            &json!({"revision": revision, "applied": !self.dry_run, "changes": changes, "urls": urls}),
            || match self.dry_run {
                true => "\nThis was a dry run: nothing has changed.".into(),
                false => format!(
                    "\nRevision {revision} is live.\n{}",
                    urls.iter().map(|url| format!("  {url}\n")).collect::<String>()
                ),
            },
        );
        DONE
    }

    async fn require_secrets(&self, deployment: &Deployment, project: &Project) -> Result<()> {
        let mut commands = String::new();
        for name in project.secrets() {
            if deployment.engine.secret(project.name(), name).await?.is_none() {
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
