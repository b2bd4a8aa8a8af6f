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
use crate::destination::Destination;
use crate::print::{Out, plain, table_with_header};
use crate::run_text::describe;

/// A time, or a duration before now.
pub fn time_or_ago(text: &str) -> Result<Time, String> {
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
    #[arg(long, value_parser = time_or_ago)]
    since: Option<Time>,
    #[arg(long, value_parser = time_or_ago)]
    until: Option<Time>,
    #[arg(long, default_value_t = 20, value_parser = clap::value_parser!(u32).range(1..))]
    limit: u32,
    #[command(flatten)]
    destination: Destination,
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
        let client = self.destination.client().await?;
        let (runs, cursor) = client.pages("/runs", "runs", &query, self.limit as usize).await?;
        out.show(&json!({"runs": runs, "cursor": cursor}), || {
            if runs.is_empty() {
                return "No runs.".into();
            }
            let rows = runs.iter().map(|run| {
                vec![
                    plain(&run["id"]),
                    plain(&run["createdAt"]),
                    plain(&run["status"]),
                    plain(&run["envelope"]["trigger"]),
                    plain(&run["envelope"]["target"]),
                    plain(&run["scheduledAt"]),
                ]
            });
            table_with_header(&["ID", "CREATED", "STATUS", "TRIGGER", "TARGET", "SCHEDULED"], rows)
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
    destination: Destination,
}

impl Show {
    pub async fn run(self, out: Out) -> Exit {
        let client = self.destination.client().await?;
        let (mut run, events) = fetch(&client, &self.id.to_string(), self.wait).await?;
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
    destination: Destination,
}

impl Cancel {
    pub async fn run(self, out: Out) -> Exit {
        let client = self.destination.client().await?;
        let run = client.post(&format!("/runs/{}/cancel", self.id), &json!({})).await?;
        out.show(&run, || format!("Run {} is cancelled.", self.id));
        DONE
    }
}

/// A run and all its events. With `wait`, first waits for the run to end, unless it is itself in a long wait.
pub async fn fetch(client: &Client, id: &str, wait: bool) -> Result<(Value, Vec<Value>)> {
    if !wait {
        return fetch_once(client, id, 0).await;
    }
    for _ in 1..limits::WAIT_SECONDS {
        let (run, events) = fetch_once(client, id, 1).await?;
        if !run["finishedAt"].is_null() || events.last().is_some_and(is_long_wait) || run["inbox"].is_object()
        {
            return Ok((run, events));
        }
    }
    fetch_once(client, id, 1).await
}

/// Whether the event starts a wait for a delivery, or for a timer that outlasts the command.
fn is_long_wait(event: &Value) -> bool {
    if event["type"] != "TASK_WAITING" {
        return false;
    }
    let task = &event["payload"];
    let soon = (System.now() + Duration::from_secs(limits::WAIT_SECONDS.into())).to_string();
    task["type"] == "wait_task" || (task["type"] == "timer_task" && plain(&task["until"]) > soon)
}

/// The server waits up to `seconds` for the run to end.
async fn fetch_once(client: &Client, id: &str, seconds: u32) -> Result<(Value, Vec<Value>)> {
    let mut run = client.get(&format!("/runs/{id}"), &[("wait", Some(seconds.to_string()))]).await?;
    if run["status"] == "waiting" {
        run["inbox"] = client.get("/inbox", &[("run", Some(id.into()))]).await?["items"][0].clone();
    }
    let mut events = Vec::new();
    let mut after = None;
    loop {
        let page = client.get(&format!("/runs/{id}/events"), &[("after", after)]).await?;
        match page["events"].as_array().filter(|page| !page.is_empty()) {
            Some(page) => events.extend(page.iter().cloned()),
            None => return Ok((run, events)),
        }
        after = Some(plain(&page["cursor"]));
    }
}
