//! `oncue replay`.

use std::collections::BTreeSet;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use indicatif::ProgressBar;
use oncue_model::Time;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::parse_duration;
use serde_json::{Value, json};

use super::runs::time_or_ago;
use super::{DONE, Exit, exit};
use crate::client::{ApiError, Client};
use crate::destination::Destination;
use crate::print::{Out, plain};

#[derive(Args)]
pub struct Replay {
    /// One run; without it, all top-level runs that match and have not been replayed
    #[arg(required_unless_present = "status")]
    #[arg(conflicts_with_all = ["status", "since", "until", "trigger", "dry_run"])]
    id: Option<RunId>,
    #[arg(long, requires = "since")]
    status: Option<Status>,
    /// A time in UTC, or how long ago, such as 2h
    #[arg(long, value_parser = time_or_ago)]
    since: Option<Time>,
    #[arg(long, value_parser = time_or_ago)]
    until: Option<Time>,
    /// Such as event:github
    #[arg(long)]
    trigger: Option<String>,
    /// At most this many, such as 5/s or 100/m
    #[arg(long, value_parser = spacing)]
    rate: Option<Duration>,
    /// Resume workflows at the task that failed, and agents at their last step
    #[arg(long)]
    from_failed: bool,
    /// Resume even after a `catch` route has acted, or at a task that was interrupted under `onCrash: fail`
    #[arg(long, requires = "from_failed")]
    force: bool,
    /// Also replays that have ended the same way, and have not been replayed in their turn
    #[arg(long, conflicts_with = "id")]
    again: bool,
    /// Only list them
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    destination: Destination,
}

/// The time between two replays at a rate such as `5/s`.
fn spacing(text: &str) -> Result<Duration> {
    let (count, unit) = text.split_once('/').context("write it like 5/s")?;
    let period = parse_duration(&format!("1{unit}")).map_err(anyhow::Error::msg)?;
    period.checked_div(count.trim().parse()?).context("the rate cannot be 0")
}

impl Replay {
    async fn replay(&self, client: &Client, id: &str) -> Result<Value> {
        let mut body = json!({"fromFailed": self.from_failed});
        if self.force {
            body["force"] = true.into();
        }
        client.post(&format!("/runs/{id}/replay"), &body).await
    }

    pub async fn run(self, out: Out) -> Exit {
        let client = self.destination.client().await?;
        if let Some(id) = self.id {
            let started = self.replay(&client, &id.to_string()).await?;
            out.show(&started, || {
                let verb = if started["deduplicated"] == true {
                    "It has been resumed before, as"
                } else {
                    "Started"
                };
                format!("{verb} run {}.", plain(&started["runId"]))
            });
            return DONE;
        }
        let ids = self.unreplayed(&client).await?;
        if self.dry_run {
            out.show(&json!({"runs": ids}), || format!("{}\nWould replay: {}", ids.join("\n"), ids.len()));
            return DONE;
        }
        let bar = ProgressBar::new(ids.len() as u64);
        let mut replayed = Vec::new();
        let mut refused = Vec::new();
        for id in bar.wrap_iter(ids.iter()) {
            let (result, ()) =
                tokio::join!(self.replay(&client, id), tokio::time::sleep(self.rate.unwrap_or_default()));
            match result {
                Ok(started) => replayed.push(json!({"replayOf": id, "runId": started["runId"]})),
                Err(error) if ApiError::status_of(&error).is_some_and(|status| status.is_client_error()) => {
                    refused.push(format!("{id}: {error}"));
                }
                Err(error) => {
                    let context = format!("stopped after {}; run this again to go on", replayed.len());
                    return Err(error.context(context));
                }
            }
        }
        bar.finish_and_clear();
        out.show(&json!({"replayed": replayed, "refused": refused}), || {
            let mut lines = vec![format!("Replayed: {}", replayed.len())];
            lines.extend_from_slice(&refused);
            lines.join("\n")
        });
        exit(refused.is_empty())
    }

    /// Oldest first, so that runs of one key keep their order.
    async fn unreplayed(&self, client: &Client) -> Result<Vec<String>> {
        ensure!(
            self.status.is_some_and(Status::has_ended),
            "only runs that have ended are replayed together"
        );
        let common = [("since", self.since.map(|time| time.to_string())), ("trigger", self.trigger.clone())];
        let own = [
            ("until", self.until.map(|time| time.to_string())),
            ("status", self.status.map(|status| status.to_string())),
        ];
        let (matching, _) =
            client.pages("/runs", "runs", &[common.clone(), own].concat(), usize::MAX).await?;
        let (later, _) = client.pages("/runs", "runs", &common, usize::MAX).await?;
        let done: BTreeSet<_> = later.iter().map(|run| plain(&run["replayOf"])).collect();
        let originals = matching
            .iter()
            .rev()
            .filter(|run| run["parentId"].is_null() && (self.again || run["replayOf"].is_null()));
        Ok(originals.map(|run| plain(&run["id"])).filter(|id| !done.contains(id)).collect())
    }
}
