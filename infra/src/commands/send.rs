//! `oncue send`.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use bytes::Bytes;
use clap::Args;
use http::{HeaderMap, HeaderName, HeaderValue, Method};
use oncue_engine::ports::{Clock, System};
use oncue_model::definitions::auth::Auth;
use oncue_model::project::bundle;
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::secret::{Secret, expose};
use oncue_model::{Word, limits};
use oncue_script::Sandbox;
use oncue_web::webhook::{Delivery, provider};
use serde_json::{Value, json};

use super::{Exit, exit, refusals, runs};
use crate::folder::Environment;
use crate::print::{Out, plain};
use crate::target::Target;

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
    target: Target,
}

fn header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(':').context("write it as 'Name: value'")?;
    Ok((name.trim().parse()?, value.trim().parse()?))
}

fn content_type(file: &Path) -> &'static str {
    match file.extension().and_then(|ending| ending.to_str()).map(str::to_lowercase).as_deref() {
        Some("form") => "application/x-www-form-urlencoded",
        Some("txt") => "text/plain",
        Some("csv") => "text/csv",
        Some("xml") => "application/xml",
        _ => "application/json",
    }
}

/// The webhook of this name or path, and how it is signed for.
pub fn endpoint<'a>(project: &'a Project, wanted: &str) -> Result<(Endpoint<'a>, &'a Auth)> {
    let name = wanted.trim_start_matches("events/").trim_end_matches(".yaml");
    let Some(endpoint) =
        project.endpoints().find(|endpoint| endpoint.name == name || endpoint.path == wanted)
    else {
        let known: Vec<_> = project.endpoints().map(|endpoint| endpoint.name).collect();
        bail!("the project has no event `{name}`; it has: {}", known.join(", "));
    };
    let auth = project
        .config
        .github
        .as_ref()
        .filter(|_| endpoint.path == "/webhooks/github")
        .unwrap_or(&endpoint.event.auth);
    Ok((endpoint, auth))
}

/// Not signed yet. `file` is where the body is from.
pub fn delivery(endpoint: &Endpoint, headers: HeaderMap, body: Bytes, file: &Path) -> Result<Delivery> {
    ensure!(body.len() <= limits::BODY_BYTES, "{} is over the limit of 4 MiB for a body", file.display());
    let method = endpoint
        .event
        .methods
        .iter()
        .map(|method| method.word())
        .find(|method| *method != "GET")
        .unwrap_or("GET");
    let kind = headers.get("content-type").map_or(Ok(content_type(file)), HeaderValue::to_str)?;
    let name = file.display().to_string();
    let body = match kind {
        // What an editor adds to a file would become part of the first name and the last value.
        "application/x-www-form-urlencoded" => oncue_model::parse::text::utf8_text(&name, &body)
            .map_err(anyhow::Error::msg)?
            .trim_end()
            .to_owned()
            .into(),
        "text/csv" | "text/plain" => oncue_model::parse::text::utf8_text(&name, &body)
            .map_err(anyhow::Error::msg)
            .map(|_| body.clone())?,
        _ => body,
    };
    let mut delivery =
        Delivery { method: Method::from_bytes(method.as_bytes())?, headers, body, ..Delivery::default() };
    delivery.default_header("content-type", content_type(file));
    Ok(delivery)
}

impl Send {
    pub async fn run(self, out: Out) -> Exit {
        let project = self.environment.of(&self.target.dir).load_valid(&Sandbox::default()).await?;
        let (endpoint, auth) = endpoint(&project, &self.event)?;
        let body =
            std::fs::read(if self.file == Path::new("-") { Path::new("/dev/stdin") } else { &self.file });
        let body = body.with_context(|| format!("cannot read {}", self.file.display()))?;
        let mut delivery =
            delivery(&endpoint, self.headers.iter().cloned().collect(), body.into(), &self.file)?;
        let Endpoint { name, path, .. } = endpoint;
        let id = self.id.clone().unwrap_or_else(System::token);
        let client = self.target.client().await?;
        delivery.urls =
            vec![if project.config.public_url.is_some() { project.url(&path) } else { client.url(&path) }];
        provider(auth)
            .sign(&mut delivery, expose(&self.secret(auth).await?), &id, System.now())
            .map_err(anyhow::Error::msg)?;
        let request = client
            .request(delivery.method, &format!("{path}?{}", delivery.query))
            .headers(delivery.headers)
            .body(delivery.body);
        let response = client.send(request).await?;
        let (status, run) =
            (response.status(), response.headers().get(oncue_web::webhook::RUN_HEADER).cloned());
        let text = response.text().await?;
        out.say(&format!("{status} {text}\n"));
        let reply = serde_json::from_str(&text).unwrap_or(Value::String(text));
        let run = run.as_ref().and_then(|id| id.to_str().ok()).or(reply["runs"][0]["runId"].as_str());
        let Some(run) = run else {
            let latest = refusals::latest(&client, &name).await?.into_iter().next();
            let why = latest.filter(|refusal| {
                refusal["delivery"] == id || !reply["skipped"].is_null() && reply["skipped"] != "ping"
            });
            let why = why.map_or(".".into(), |refusal| format!(", because of {}", plain(&refusal["reason"])));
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
            format!("\n{}", runs::describe(&run, &events, false))
        });
        exit(run["status"] != "failed")
    }

    async fn secret(&self, auth: &Auth) -> Result<Secret> {
        let (secrets, project) = (self.target.secrets().await?, self.target.project()?);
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
