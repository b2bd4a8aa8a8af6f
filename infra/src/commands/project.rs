//! `oncue rollback` and `destroy`.

use std::io::{self, IsTerminal};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use clap::Args;
use reqwest::{Method, StatusCode};
use serde_json::{Value, json};

use super::{DONE, Exit};
use crate::client::{ApiError, Client};
use crate::destination::Destination;
use crate::print::{Out, plain};

const TIMEOUT: Duration = Duration::from_secs(600);

/// Polls until a worker has finished changing the project. `None` if the project is gone.
async fn wait_until_reconciled(client: &Client) -> Result<Option<Value>> {
    let began = Instant::now();
    loop {
        match client.get("/project", &[]).await {
            Err(error) if ApiError::status_of(&error) == Some(StatusCode::NOT_FOUND) => return Ok(None),
            Ok(project) if project["status"] != "live" => {
                ensure!(
                    began.elapsed() < TIMEOUT,
                    "the project is still {}; that goes on by itself",
                    plain(&project["status"])
                );
            }
            project => return project.map(Some),
        }
        tokio::time::sleep(Duration::from_millis(250).max(began.elapsed() / 10)).await;
    }
}

#[derive(Args)]
pub struct Rollback {
    #[command(flatten)]
    destination: Destination,
}

impl Rollback {
    pub async fn run(self, out: Out) -> Exit {
        let client = self.destination.client().await?;
        let asked = client.post("/project/rollback", &json!({})).await?;
        let project = wait_until_reconciled(&client).await?.unwrap_or(asked);
        if self.destination.stack.is_some() {
            tokio::time::sleep(oncue_aws::REVISION_TTL).await;
        }
        out.show(&project, || format!("Revision {} is live again.", plain(&project["revision"])));
        DONE
    }
}

#[derive(Args)]
pub struct Destroy {
    /// Do not ask first
    #[arg(long)]
    yes: bool,
    #[command(flatten)]
    destination: Destination,
}

impl Destroy {
    pub async fn run(self, out: Out) -> Exit {
        let name = self.destination.project()?;
        let client = self.destination.client().await?;
        if !self.yes {
            let what = format!("this deletes every rule, run, file and workspace of project `{name}`");
            ensure!(io::stdin().is_terminal(), "{what}; pass --yes to go ahead");
            eprint!("Careful: {what}. Type its name to go ahead: ");
            let typed = io::stdin().lines().next().transpose()?;
            ensure!(typed.is_some_and(|typed| typed.trim() == &*name), "nothing was deleted");
        }
        client.call(client.request(Method::DELETE, "/project")).await?;
        wait_until_reconciled(&client).await?;
        out.show(&json!({"project": name, "status": "destroyed"}), || {
            format!("Project `{name}` is gone. Its secrets were kept.")
        });
        DONE
    }
}
