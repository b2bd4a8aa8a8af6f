//! `oncue start`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use oncue_model::Json;
use serde_json::{Value, json};

use super::{DONE, Exit, exit, runs};
use crate::destination::Destination;
use crate::print::{Out, plain};
use crate::{requests, run_text};

#[derive(Args)]
pub struct Start {
    /// A workflow's name, a script's path, recipes/NAME or schedules/NAME
    what: String,
    /// A parameter as text (name=value) or as JSON (name:=value)
    #[arg(short, long = "param", value_parser = parameter)]
    params: Vec<(String, Value)>,
    /// A file of JSON to be the payload
    #[arg(long)]
    payload: Option<PathBuf>,
    #[arg(long)]
    idempotency_key: Option<String>,
    #[arg(long)]
    concurrency_key: Option<String>,
    /// Wait for the run to end, for up to 25 seconds, and show it
    #[arg(long)]
    wait: bool,
    #[command(flatten)]
    destination: Destination,
}

fn parameter(text: &str) -> Result<(String, Value)> {
    let (name, value) = text.split_once('=').context("write it as name=text or name:=json")?;
    Ok(match name.strip_suffix(':') {
        Some(name) => (name.into(), serde_json::from_str(value).context("what follows `:=` is not JSON")?),
        None => (name.into(), value.into()),
    })
}

impl Start {
    pub async fn run(self, out: Out) -> Exit {
        let mut body =
            json!({"idempotencyKey": self.idempotency_key, "concurrencyKey": self.concurrency_key});
        if !self.params.is_empty() {
            body["params"] = self.params.into_iter().collect();
        }
        if let Some(file) = &self.payload {
            let read = || -> Result<Value> { Ok(Json::parse(&std::fs::read(file)?)?.read()?) };
            body["payload"] = read().with_context(|| format!("cannot read {} as JSON", file.display()))?;
        }
        let path = requests::start_route(&self.what, &mut body)?;
        let client = self.destination.client().await?;
        let started = client.post(&path, &body).await?;
        if !self.wait {
            let verb = if started["deduplicated"] == true { "The key already started" } else { "Started" };
            out.show(&started, || format!("{verb} run {}.", plain(&started["runId"])));
            return DONE;
        }
        let (run, events) = runs::fetch(&client, &plain(&started["runId"]), true).await?;
        out.show(&run, || run_text::describe(&run, &events, false));
        exit(run["status"] != "failed")
    }
}
