//! Builds the requests that start runs, for `oncue send`, `oncue start` and a project's tests.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use bytes::Bytes;
use http::{HeaderMap, Method};
use oncue_model::definitions::auth::Auth;
use oncue_model::parse::text::utf8_text;
use oncue_model::project::{Endpoint, Project};
use oncue_model::{Word, limits};
use oncue_web::webhook::Delivery;
use serde_json::Value;

/// The API route that starts `what`. Its name goes into `body` where the route has no place for it.
pub fn start_route(what: &str, body: &mut Value) -> Result<String> {
    let name = what.trim_end_matches(".yaml").trim_end_matches(".yml");
    if name.ends_with(".js") {
        body["path"] = name.into();
        return Ok("/scripts/run".to_owned());
    }
    match name.split_once('/').unwrap_or(("workflows", name)) {
        ("workflows", name) => Ok(format!("/workflows/{name}/start")),
        ("recipes" | "agents", name) if body.get("params").is_some() => {
            body["recipe"] = name.into();
            Ok("/processes".to_owned())
        }
        ("recipes" | "agents", name) => Ok(format!("/agents/{name}/runs")),
        ("schedules", name) => Ok(format!("/schedules/{name}/fire")),
        _ => bail!(
            "`{name}` is not a workflow, a recipe, a schedule or a .js file; for an event, use `oncue send`"
        ),
    }
}

/// The webhook of this name or path, and how its deliveries are signed.
pub fn endpoint<'a>(project: &'a Project, wanted: &str) -> Result<(Endpoint<'a>, &'a Auth)> {
    let name = wanted.trim_start_matches("events/").trim_end_matches(".yaml");
    let found = project.endpoints().find(|endpoint| endpoint.name == name || endpoint.path == wanted);
    let Some(endpoint) = found else {
        let known: Vec<_> = project.endpoints().map(|endpoint| endpoint.name).collect();
        bail!("the project has no event `{name}`; it has: {}", known.join(", "));
    };
    let auth = match &project.config.github {
        Some(auth) if endpoint.path == "/webhooks/github" => auth,
        _ => &endpoint.event.auth,
    };
    Ok((endpoint, auth))
}

/// A delivery that is not signed yet. `file` is where the body is from, and gives the default content type.
pub fn delivery(endpoint: &Endpoint, headers: HeaderMap, mut body: Bytes, file: &Path) -> Result<Delivery> {
    let name = file.display().to_string();
    ensure!(body.len() <= limits::BODY_BYTES, "{name} is over the limit of 4 MiB for a body");
    let mut methods = endpoint.event.methods.iter().map(|method| method.word());
    let method = methods.find(|method| *method != "GET").unwrap_or("GET");
    let kind = match headers.get("content-type") {
        Some(given) => given.to_str()?,
        None => content_type(file),
    };
    match kind {
        "application/x-www-form-urlencoded" => {
            // An editor's byte order mark and final newline would become part of the first name and last
            // value.
            let text = utf8_text(&name, &body).map_err(anyhow::Error::msg)?.trim_end().to_owned();
            body = text.into();
        }
        "text/csv" | "text/plain" => {
            utf8_text(&name, &body).map_err(anyhow::Error::msg)?;
        }
        _ => {}
    }
    let method = Method::from_bytes(method.as_bytes())?;
    let mut delivery = Delivery { method, headers, body, ..Delivery::default() };
    delivery.default_header("content-type", content_type(file));
    Ok(delivery)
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
