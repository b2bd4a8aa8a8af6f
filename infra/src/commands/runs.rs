//! `oncue runs`, `show` and `cancel`.

use std::time::Duration;

use anyhow::Result;
use clap::Args;
use oncue_engine::ports::{Clock, System};
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::parse_duration;
use oncue_model::{Time, limits};
use serde_json::{Value, json};

use super::{DONE, Exit};
use crate::client::Client;
use crate::print::{Out, plain, program, table};
use crate::target::Target;

/// A time, or a duration before now.
pub fn moment(text: &str) -> Result<Time, String> {
    parse_duration(text).map(|ago| System.now() - ago).or_else(|_| text.parse())
}

#[derive(Args)]
pub struct List {
    #[arg(long)]
    status: Option<Status>,
    /// Such as script:scripts/triage.js
    #[arg(long = "target", value_name = "TARGET")]
    run_target: Option<String>,
    /// Such as event:github
    #[arg(long)]
    trigger: Option<String>,
    /// An idempotency or concurrency key
    #[arg(long)]
    key: Option<String>,
    #[arg(long)]
    parent: Option<RunId>,
    /// A time in UTC, or how long ago, such as 2h
    #[arg(long, value_parser = moment)]
    since: Option<Time>,
    #[arg(long, value_parser = moment)]
    until: Option<Time>,
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    target: Target,
}

impl List {
    pub async fn run(self, out: Out) -> Exit {
        let query = [
            ("status", self.status.map(|status| status.to_string())),
            ("target", self.run_target),
            ("trigger", self.trigger),
            ("key", self.key),
            ("parent", self.parent.map(|id| id.to_string())),
            ("since", self.since.map(|time| time.to_string())),
            ("until", self.until.map(|time| time.to_string())),
        ];
        let (runs, cursor) =
            self.target.client().await?.pages("/runs", "runs", &query, self.limit as usize).await?;
        out.show(&json!({"runs": runs, "cursor": cursor}), || {
            let header =
                ["ID", "CREATED", "STATUS", "TRIGGER", "TARGET", "SCHEDULED"].map(String::from).into();
            let row = |run: &Value| {
                [
                    &run["id"],
                    &run["createdAt"],
                    &run["status"],
                    &run["envelope"]["trigger"],
                    &run["envelope"]["target"],
                    &run["scheduledAt"],
                ]
                .map(plain)
                .into()
            };
            if runs.is_empty() {
                "No runs.".into()
            } else {
                table([header].into_iter().chain(runs.iter().map(row)))
            }
        });
        DONE
    }
}

#[derive(Args)]
pub struct Show {
    id: RunId,
    /// Wait for the run to end, for up to 25 seconds
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    target: Target,
}

impl Show {
    pub async fn run(self, out: Out) -> Exit {
        let (mut run, events) = fetch(&self.target.client().await?, &self.id.to_string(), self.wait).await?;
        let text = describe(&run, &events, true);
        run["events"] = events.into();
        out.show(&run, || text);
        DONE
    }
}

#[derive(Args)]
pub struct Cancel {
    id: RunId,
    #[command(flatten)]
    target: Target,
}

impl Cancel {
    pub async fn run(self, out: Out) -> Exit {
        let run = self.target.client().await?.post(&format!("/runs/{}/cancel", self.id), &json!({})).await?;
        out.show(&run, || format!("Run {} is cancelled.", self.id));
        DONE
    }
}

/// A run and all its events. With `wait`, once it has ended, or has stood still for a while as it waits for the outside.
pub async fn fetch(client: &Client, id: &str, wait: bool) -> Result<(Value, Vec<Value>)> {
    for _ in 1..if wait { limits::WAIT_SECONDS } else { 0 } {
        let (run, events) = fetch_after(client, id, 1).await?;
        let soon = (System.now() + Duration::from_secs(limits::WAIT_SECONDS.into())).to_string();
        let waits_long = events.last().filter(|event| event["type"] == "TASK_WAITING").is_some_and(|event| {
            let task = &event["payload"];
            task["type"] == "wait_task" || task["type"] == "timer_task" && plain(&task["until"]) > soon
        });
        if !run["finishedAt"].is_null() || waits_long || run["inbox"].is_object() {
            return Ok((run, events));
        }
    }
    fetch_after(client, id, wait.into()).await
}

async fn fetch_after(client: &Client, id: &str, seconds: u32) -> Result<(Value, Vec<Value>)> {
    let mut run = client.get(&format!("/runs/{id}"), &[("wait", Some(seconds.to_string()))]).await?;
    if run["status"] == "waiting" {
        run["inbox"] = client.get("/inbox", &[("run", Some(id.into()))]).await?["items"][0].clone();
    }
    let (mut events, mut after) = (Vec::new(), None);
    loop {
        let page = client.get(&format!("/runs/{id}/events"), &[("after", after)]).await?;
        match page["events"].as_array().filter(|page| !page.is_empty()) {
            Some(page) => events.extend(page.iter().cloned()),
            None => return Ok((run, events)),
        }
        after = Some(plain(&page["cursor"]));
    }
}

pub fn event_line(event: &Value) -> Vec<String> {
    let payload = &event["payload"];
    let (kind, text) = match event["type"].as_str() {
        Some("LOG") => (plain(&payload["level"]), plain(&payload["message"])),
        Some("COMPLETED" | "FAILED" | "CANCELLED") => (plain(&event["type"]), String::new()),
        Some("TASK_WAITING") => {
            let until = payload["until"].as_str().map(|until| format!(" until {until}"));
            (plain(&event["type"]), plain(&payload["state"]) + &until.unwrap_or_default())
        }
        Some("TASK_ENDED") => {
            let [error, next] = [(": ", "error"), (" -> ", "next")].map(|(before, field)| {
                payload[field]
                    .as_str()
                    .filter(|text| payload["outcome"] != *text || field == "next")
                    .map(|text| format!("{before}{text}"))
            });
            (
                plain(&event["type"]),
                format!(
                    "{}: {}{}{}",
                    plain(&payload["state"]),
                    plain(&payload["outcome"]),
                    error.unwrap_or_default(),
                    next.unwrap_or_default()
                ),
            )
        }
        _ => (plain(&event["type"]), payload.to_string()),
    };
    vec![format!("  {}", plain(&event["at"])), kind, text]
}

pub fn describe(run: &Value, events: &[Value], with_payload: bool) -> String {
    let envelope = &run["envelope"];
    let ending = [&run["outcome"], &run["reason"]].map(plain).concat();
    let facts = [
        ("run", plain(&run["id"])),
        ("status", plain(&run["status"]) + &if ending.is_empty() { ending } else { format!(" ({ending})") }),
        ("trigger", plain(&envelope["trigger"])),
        ("target", plain(&envelope["target"])),
        ("attempt", plain(&run["attempt"])),
        ("parent", plain(&run["parentId"])),
        ("replay of", plain(&run["replayOf"])),
        ("idempotency key", plain(&envelope["idempotencyKey"])),
        ("concurrency key", plain(&envelope["concurrencyKey"])),
    ];
    let facts = facts
        .into_iter()
        .filter(|(_, value)| !value.is_empty())
        .map(|(name, value)| vec![name.into(), value]);
    let files = envelope["attachments"].as_array().into_iter().flatten().map(|file| {
        vec![
            "file".into(),
            format!(
                "{} {} ({}, {} bytes)",
                plain(&file["id"]),
                plain(&file["filename"]),
                plain(&file["mediaType"]),
                file["size"]
            ),
        ]
    });
    let mut text = table(facts.chain(files));
    if with_payload {
        text += &format!("\n\npayload {:#}", envelope["payload"]);
    }
    if !events.is_empty() {
        text += &format!("\n\n{}", table(events.iter().map(event_line)));
    }
    if let Some(item) = run["inbox"].as_object() {
        text += &format!(
            "\n\nIt asks: {}\nSee the question with: {} inbox {}",
            plain(&item["title"]),
            program(),
            plain(&item["id"])
        );
    }
    if !run["output"].is_null() {
        text += &format!("\n\noutput {:#}", run["output"]);
    }
    text
}
