//! `oncue send`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use clap::Args;
use http::{HeaderName, HeaderValue};
use oncue_engine::ports::{Clock, System};
use oncue_model::definitions::auth::Auth;
use oncue_model::project::Endpoint;
use oncue_model::values::secret::{Secret, expose};
use oncue_script::Sandbox;
use oncue_web::webhook::{RUN_HEADER, provider};
use serde_json::{Value, json};

use super::{Exit, exit, refusals, runs};
use crate::destination::Destination;
use crate::folder::Environment;
use crate::print::{Out, plain};
use crate::{requests, run_text};

#[derive(Args)]
pub struct Send {
    /// A name in events/, or the path of a recipe's webhook, such as /webhooks/github
    event: String,
    /// The body; `-` reads standard input
    file: PathBuf,
    /// A header, such as 'X-GitHub-Event: push' or 'Content-Type: text/plain'
    #[arg(short = 'H', long = "header", value_parser = header)]
    headers: Vec<(HeaderName, HeaderValue)>,
    /// The delivery's id, for providers that put it in a header and not in the body [default: a new one]
    #[arg(long)]
    id: Option<String>,
    #[command(flatten)]
    environment: Environment,
    #[command(flatten)]
    destination: Destination,
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("write it as 'Name: value'")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

impl Send {
    pub async fn run(self, out: Out) -> Exit {
        let project = self.environment.of(&self.destination.dir).load_valid(&Sandbox::default()).await?;
        let (endpoint, auth) = requests::endpoint(&project, &self.event)?;
        let input = if self.file == Path::new("-") { Path::new("/dev/stdin") } else { &self.file };
        let body = std::fs::read(input).with_context(|| format!("cannot read {}", self.file.display()))?;
        let headers = self.headers.iter().cloned().collect();
        let mut delivery = requests::delivery(&endpoint, headers, body.into(), &self.file)?;
        let Endpoint { name, path, .. } = endpoint;
        let id = self.id.clone().unwrap_or_else(System::token);
        let client = self.destination.client().await?;
        let url = if project.config.public_url.is_some() { project.url(&path) } else { client.url(&path) };
        delivery.urls = vec![url];
        let secret = self.secret(auth).await?;
        provider(auth).sign(&mut delivery, expose(&secret), &id, System.now()).map_err(anyhow::Error::msg)?;
        let request = client
            .request(delivery.method, &format!("{path}?{}", delivery.query))
            .headers(delivery.headers)
            .body(delivery.body);
        let response = client.send(request).await?;
        let status = response.status();
        let run = response.headers().get(RUN_HEADER).cloned();
        let text = response.text().await?;
        out.say(&format!("{status} {text}\n"));
        let reply = serde_json::from_str(&text).unwrap_or(Value::String(text));
        let run = run.as_ref().and_then(|id| id.to_str().ok()).or(reply["runs"][0]["runId"].as_str());
        let Some(run) = run else {
            let latest = refusals::latest(&client, &name).await?.into_iter().next();
            let was_skipped = !reply["skipped"].is_null() && reply["skipped"] != "ping";
            let why = match latest {
                Some(refusal) if refusal["delivery"] == id || was_skipped => {
                    format!(", because of {}", plain(&refusal["reason"]))
                }
                _ => ".".to_owned(),
            };
            out.show(&json!({"status": status.as_u16(), "reply": reply, "run": null}), || {
                match reply.get("deduplicated") {
                    Some(_) => "It starts no run, and is kept for the workflows that wait for it.".into(),
                    None => format!("No run was started{why}"),
                }
            });
            return exit(status.is_success());
        };
        let (run, events) = runs::fetch(&client, run, true).await?;
        out.show(&json!({"status": status.as_u16(), "reply": reply, "run": run}), || {
            format!("\n{}", run_text::describe(&run, &events, false))
        });
        exit(run["status"] != "failed")
    }

    async fn secret(&self, auth: &Auth) -> Result<Secret> {
        let secrets = self.destination.secrets().await?;
        let project = self.destination.project()?;
        for name in &auth.secrets {
            if let Some(secret) = secrets.get(&project, name).await? {
                return Ok(secret);
            }
        }
        match auth.secrets.first() {
            Some(name) => bail!("the secret {name} has no value; set it with `oncue secret set {name}`"),
            None => Ok(Secret::default()),
        }
    }
}
