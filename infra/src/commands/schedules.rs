//! `oncue next`, `rules` and `backfill`.

use std::path::PathBuf;

use anyhow::{Context, anyhow, ensure};
use clap::Args;
use oncue_engine::ports::{Clock, System};
use oncue_engine::schedules::{DefinedSchedule, rules};
use oncue_model::values::name::Name;
use oncue_model::values::time::parse_duration;
use oncue_model::{Json, Time};
use oncue_script::Sandbox;
use serde_json::{Map, json};

use super::{DONE, Exit};
use crate::destination::Destination;
use crate::folder::{Environment, Source};
use crate::print::{Out, plain, table};

#[derive(Args)]
pub struct Next {
    /// A name in schedules/
    schedule: Name,
    /// The project's folder
    #[arg(long, default_value = ".")]
    dir: PathBuf,
    #[command(flatten)]
    environment: Environment,
    /// Show the ticks after this time; without an offset it is in the schedule's zone [default: now]
    #[arg(long)]
    from: Option<String>,
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    count: u32,
}

impl Next {
    pub async fn run(self, out: Out) -> Exit {
        let project = self.environment.of(&self.dir).load_valid(&Sandbox::default()).await?;
        let schedule = DefinedSchedule::in_revision(&project, &self.schedule)?.schedule;
        let timetable = schedule
            .timetable()
            .with_context(|| format!("its times are not known here: {}", schedule.in_words()))?;
        let from = match &self.from {
            Some(text) => Time::parse_in(text, &schedule.zone).map_err(|error| anyhow!(error))?,
            None => System.now(),
        };
        let ticks: Vec<_> = timetable.ticks_after(from).take(self.count as usize).collect();
        out.show(&ticks.iter().map(|tick| tick.timestamp()).collect::<Vec<_>>(), || {
            let rows =
                table(ticks.iter().map(|tick| vec![tick.timestamp().to_string(), schedule.wall_time(*tick)]));
            let note = if schedule.trigger.enabled { "" } else { "; it is disabled" };
            format!(
                "{}{note}\n\n{}",
                schedule.in_words(),
                if ticks.is_empty() { "It has no more ticks." } else { &rows }
            )
        });
        DONE
    }
}

#[derive(Args)]
pub struct Rules {
    #[command(flatten)]
    source: Source,
}

impl Rules {
    pub async fn run(self) -> Exit {
        let project = self.source.load_valid(&Sandbox::default()).await?;
        let mut resources = Map::new();
        for wakeups in rules::wakeups(&project, System.now()) {
            let name: String = wakeups.schedule.chars().filter(char::is_ascii_alphanumeric).collect();
            let description = format!("Wakes the oncue schedule {}/{}", project.name(), wakeups.schedule);
            let input = Json::of(&wakeups.subject);
            for (number, expression) in wakeups.expressions.iter().enumerate() {
                let properties = json!({
                    "Description": description,
                    "ScheduleExpression": expression,
                    "State": "ENABLED",
                    "Targets": [{"Id": "oncue", "Arn": {"Ref": "CronArn"}, "Input": input.text()}],
                });
                let id =
                    format!("Wake{name}{:08X}N{number}", oncue_engine::digest(&[wakeups.schedule]) as u32);
                resources.insert(id, json!({"Type": "AWS::Events::Rule", "Properties": properties}));
            }
        }
        ensure!(!resources.is_empty(), "no schedule of this project needs a rule");
        let template = json!({
            "AWSTemplateFormatVersion": "2010-09-09",
            "Description": format!("The EventBridge rules of the oncue project {}", project.name()),
            "Parameters": {
                "CronArn": {"Type": "String", "Description": "The CronArn output of the oncue stack"},
            },
            "Resources": resources,
        });
        Out { json: true }.show(&template, String::new);
        DONE
    }
}

#[derive(Args)]
pub struct Backfill {
    /// A name in schedules/
    schedule: Name,
    /// The first time: in the schedule's zone unless it has an offset, or how long ago, such as 2d
    #[arg(long)]
    from: String,
    /// The last time
    #[arg(long, default_value = "now")]
    to: String,
    #[command(flatten)]
    destination: Destination,
}

/// Turns `now` or a duration into a time. Any other text is left for the server, which knows the schedule's
/// zone.
fn resolve_ago(text: &str) -> String {
    match parse_duration(if text == "now" { "0s" } else { text }) {
        Ok(ago) => (System.now() - ago).to_string(),
        Err(_) => text.to_owned(),
    }
}

impl Backfill {
    pub async fn run(self, out: Out) -> Exit {
        let mut from = resolve_ago(&self.from);
        let to = resolve_ago(&self.to);
        let client = self.destination.client().await?;
        let path = format!("/schedules/{}/backfill", self.schedule);
        let mut runs = Vec::new();
        loop {
            let reply = client.post(&path, &json!({"from": from, "to": to})).await?;
            runs.extend(reply["runs"].as_array().into_iter().flatten().cloned());
            let Some(next) = reply["next"].as_str() else { break };
            from = next.to_owned();
        }
        out.show(&json!({"runs": runs}), || {
            let started: Vec<_> = runs.iter().filter(|run| run["deduplicated"] == false).collect();
            let rows =
                table(started.iter().map(|run| vec![plain(&run["scheduledAt"]), plain(&run["runId"])]));
            let repeated = runs.len() - started.len();
            let text = format!("{rows}\n\nQueued {} ticks; {repeated} had run before.", started.len());
            text.trim_start().into()
        });
        DONE
    }
}
