//! Starting runs.

use axum::extract::Request;
use oncue_engine::Error;
use oncue_engine::dispatch::Dispatched;
use oncue_engine::run::Run;
use oncue_engine::start::Start;
use oncue_model::definitions::action::{Parsed, Work};
use oncue_model::values::folder::Folder;

use super::caller::Call;
use super::operation::Accepted;
use super::posted::Posted;
use crate::problem::Reply;
use crate::webhook::admit_again;

pub type Started = Reply<Accepted<Dispatched>>;

pub async fn dispatch(call: &Call, start: Start) -> Started {
    call.invoker.require_to_start(&start.action.work).map_err(Error::Forbidden)?;
    let dispatched =
        call.engine.dispatch(&*call.project().await?, start.called_by(call.invoker.clone())).await?;
    Ok(Accepted(dispatched))
}

pub async fn script(call: Call, request: Request) -> Started {
    call.require(&["script", "run"])?;
    let start = Posted::of(request)
        .await?
        .start_of(&call, |fields| Parsed::script_only(fields).as_caller().literal())?;
    dispatch(&call, start).await
}

pub async fn workflow(call: Call, request: Request) -> Started {
    let work = Work::Workflow(call.route.get("name")?);
    let start = Posted::of(request)
        .await?
        .start_of(&call, |fields| Parsed::beside(fields, Some(work)).as_caller().literal())?;
    dispatch(&call, start).await
}

pub async fn replay(call: Call, request: Request) -> Started {
    let posted = Posted::of(request).await?;
    let [from_failed, force] =
        posted.read(|fields| Some(["fromFailed", "force"].map(|name| fields.flag(name).unwrap_or(false))))?;
    let run = call.run("replay").await?;
    // The new run shows its caller the old one's payload.
    if !run.is_open_to(&call.invoker, "read") {
        call.require(&["run", "read"])?;
    }
    let engine = &call.engine;
    let project = call.project().await?;
    let id = posted
        .idempotency_key
        .map(|key| Run::derived_id(run.id(), 0, &format!("replay/{}/{key}", call.invoker.id)));
    if let Some(request) = engine.kept_request(&run).await? {
        let event = run.envelope.trigger.strip_prefix("event:").unwrap_or_default();
        let written = engine.run_time_definition(&project, Folder::Events, event).await?;
        let of_a_file = project.endpoint_behind(&run.envelope.trigger, &run.envelope.target);
        let gone = || {
            Error::Invalid(format!(
                "the delivery cannot be replayed: there is no longer a webhook {}",
                run.envelope.trigger
            ))
        };
        let endpoint = of_a_file.or_else(|| written.as_ref()?.endpoint()).ok_or_else(gone)?;
        // Like a resume, it is made once.
        let id = Some(Run::derived_id(run.id(), 0, "resume"));
        let call = &call;
        let start =
            |start| async move { dispatch(call, Start { id, ..start }).await.map(|accepted| accepted.0) };
        return admit_again(engine, &project, &endpoint, &run, &request, start).await.map(Accepted);
    }
    let mut start = Start { id, ..engine.replay_of(&run, &project, &call.invoker).await? };
    if matches!(start.action.work, Work::Delivery(_)) {
        return Err(Error::Conflict("waiting workflows have been given this delivery already".into()).into());
    } else if from_failed {
        engine.resume(&mut start, &run, &project, force).await?;
    }
    dispatch(&call, start).await
}
