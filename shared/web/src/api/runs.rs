//! Reading and cancelling runs.

use oncue_engine::run::{LogCursor, Run, RunFilter};
use oncue_engine::views::{EventView, RunView};
use oncue_model::Time;
use oncue_model::values::envelope::RunId;
use oncue_model::values::outcome::Status;
use oncue_model::values::permission::Permission;
use schemars::JsonSchema;
use serde::Serialize;

use crate::operation::{Caller, Done, PageCursor, PageSize, Wait, request};
use crate::problem::Reply;

request! {
    pub struct ListRuns {
        query {
            status: Option<Status>,
            target: Option<String>,
            trigger: Option<String>,
            parent: Option<RunId>,
            key: Option<String>,
            since: Option<Time>,
            until: Option<Time>,
            limit: PageSize,
            cursor: PageCursor,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Runs {
    runs: Vec<RunView>,
    cursor: Option<String>,
}

pub async fn list(caller: Caller, request: ListRuns) -> Reply<Done<Runs>> {
    let sees_only_own_runs = !caller.invoker.may(&Permission::ReadRuns);
    let filter = RunFilter {
        status: request.status,
        target: request.target,
        trigger: request.trigger,
        parent: request.parent,
        key: request.key,
        invoker: sees_only_own_runs.then(|| caller.invoker.clone()),
        only_backlog: false,
        since: request.since,
        until: request.until,
    };
    let project = caller.project().await?;
    let cursor = request.cursor.0.as_deref();
    let page = caller.engine.runs.list(project.name(), &filter, request.limit.0, cursor).await?;
    let redactor = caller.redactor().await?;
    let runs = page.items.iter().map(|run| RunView::summary(run, &redactor)).collect();
    Ok(Done(Runs { runs, cursor: page.next }))
}

/// The run, once `is_ready` holds for it or the wait is over.
async fn await_run(caller: &Caller, id: RunId, wait: Wait, is_ready: impl Fn(&Run) -> bool) -> Reply<Run> {
    let run = caller.run(id, Permission::ReadRuns).await?;
    if wait.0.is_zero() || is_ready(&run) {
        return Ok(run.into_inner());
    }
    Ok(caller.engine.runs.wait_for(&run.reference(), wait.0, is_ready).await?.into_inner())
}

request! {
    pub struct GetRun {
        path { id: RunId, }
        query { wait: Wait, }
    }
}

pub async fn get(caller: Caller, request: GetRun) -> Reply<Done<RunView>> {
    let run = await_run(&caller, request.id, request.wait, |run| run.has_ended()).await?;
    Ok(Done(caller.engine.views.run(&run).await?))
}

request! {
    pub struct ReadEvents {
        path { id: RunId, }
        query {
            after: Option<LogCursor>,
            wait: Wait,
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub struct Events {
    events: Vec<EventView>,
    cursor: String,
}

pub async fn events(caller: Caller, request: ReadEvents) -> Reply<Done<Events>> {
    let after = request.after.unwrap_or_default();
    let has_news = |run: &Run| run.has_ended() || run.log().end() > after.position;
    let run = await_run(&caller, request.id, request.wait, has_news).await?;
    let page = caller.engine.views.events(&run, after).await?;
    Ok(Done(Events { events: page.events, cursor: page.next.to_string() }))
}

request! {
    pub struct OneRun {
        path { id: RunId, }
    }
}

pub async fn cancel(caller: Caller, request: OneRun) -> Reply<Done<RunView>> {
    let mut run = caller.run(request.id, Permission::CancelRuns).await?;
    caller.engine.lifecycle.cancel(&mut run).await?;
    // Only a summary, as a caller who may cancel a run need not be allowed to read its payload or its
    // invoker.
    let redactor = caller.engine.redactors.for_run(&run).await?;
    let mut view = RunView::summary(&run, &redactor);
    if !run.is_open_to(&caller.invoker, &Permission::ReadRuns) {
        view.envelope.invoker = None;
    }
    Ok(Done(view))
}
