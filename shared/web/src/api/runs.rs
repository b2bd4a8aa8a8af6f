//! Reading and cancelling runs.

use axum::Json;
use oncue_engine::listing::RunFilter;
use oncue_engine::log::{Cursor, EventView};
use oncue_engine::run::Run;
use oncue_engine::view::RunView;
use serde::Serialize;

use super::caller::Call;
use crate::problem::Reply;

pub const FILTERS: &[&str] =
    &["status", "target", "trigger", "parent", "key", "since", "until", "limit", "cursor"];

#[derive(Serialize, schemars::JsonSchema)]
pub struct Runs {
    runs: Vec<RunView>,
    cursor: Option<String>,
}

pub async fn list(call: Call) -> Reply<Json<Runs>> {
    let query = &call.query;
    let filter = RunFilter {
        status: query.get("status")?,
        target: query.get("target")?,
        trigger: query.get("trigger")?,
        parent: query.get("parent")?,
        key: query.get("key")?,
        invoker: Some(call.invoker.clone()).filter(|invoker| !invoker.may(&["run", "read"])),
        only_backlog: false,
        since: query.get("since")?,
        until: query.get("until")?,
    };
    let (limit, cursor) = query.page()?;
    let page = call.engine.list_runs(call.project().await?.name(), &filter, limit, cursor.as_deref()).await?;
    let redactor = call.redactor().await?;
    Ok(Json(Runs { runs: page.items.iter().map(|run| run.summary(&redactor)).collect(), cursor: page.next }))
}

/// The run that the path names, once `ready` holds or the request's `wait` is over.
async fn awaited(call: &Call, ready: impl Fn(&Run) -> bool) -> Reply<Run> {
    let (wait, run) = (call.query.wait()?, call.run("read").await?);
    if wait.is_zero() || ready(&run) {
        return Ok(run.value);
    }
    Ok(call.engine.await_run(&run.reference(), wait, ready).await?.value)
}

pub async fn get(call: Call) -> Reply<Json<RunView>> {
    let run = awaited(&call, |run| run.status.has_ended()).await?;
    Ok(Json(call.engine.view(&run).await?))
}

#[derive(Serialize, schemars::JsonSchema)]
pub struct Events {
    events: Vec<EventView>,
    cursor: String,
}

pub async fn events(call: Call) -> Reply<Json<Events>> {
    let after = call.query.get::<Cursor>("after")?.unwrap_or_default();
    let run = awaited(&call, |run| run.status.has_ended() || run.log.end() > after.position).await?;
    let (events, cursor) = call.engine.events(&run, after).await?;
    Ok(Json(Events { events, cursor: cursor.to_string() }))
}

pub async fn cancel(call: Call) -> Reply<Json<RunView>> {
    let mut run = call.run("cancel").await?;
    call.engine.cancel(&mut run).await?;
    // The run was still going, so there is no output to show; the rest may be more than this caller can read.
    let mut view = run.summary(&*call.engine.redactor_for(&run).await?);
    view.envelope.invoker.take_if(|_| !run.is_open_to(&call.invoker, "read"));
    Ok(Json(view))
}
