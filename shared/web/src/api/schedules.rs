//! Starting schedules by hand.

use axum::extract::Request;
use oncue_engine::schedules::{Backfilled, Defined};
use oncue_model::Time;
use oncue_model::values::folder::Folder;

use super::caller::Call;
use super::operation::Accepted;
use super::posted::Posted;
use super::starts::Started;
use crate::problem::Reply;

pub async fn fire(call: Call, request: Request) -> Started {
    call.require(&["schedule", call.route.text("name"), "run"])?;
    let project = call.project().await?;
    let written =
        call.engine.run_time_definition(&project, Folder::Schedules, call.route.text("name")).await?;
    let defined = Defined::find(&project, call.route.text("name"), written.as_deref())?;
    let posted = Posted::of(request).await?;
    let payload = posted.payload.clone().unwrap_or_else(|| defined.schedule.payload.clone());
    let start = posted.start(|_| Some(defined.start(call.engine.now(), payload)))?;
    Ok(Accepted(call.engine.fire_now(defined, start.called_by(call.invoker.clone())).await?))
}

pub async fn backfill(call: Call, request: Request) -> Reply<Accepted<Backfilled>> {
    call.require(&["schedule", call.route.text("name"), "run"])?;
    let project = call.project().await?;
    let written =
        call.engine.run_time_definition(&project, Folder::Schedules, call.route.text("name")).await?;
    let defined = Defined::find(&project, call.route.text("name"), written.as_deref())?;
    let (from, to) = Posted::of(request).await?.read(|fields| {
        let [from, to] = ["from", "to"].map(|name| {
            let in_its_zone = |text: &str| Time::parse_in(text, &defined.schedule.zone);
            fields.require(name, "2027-03-01T00:00:00Z")?.parsed(in_its_zone, "Write it in RFC 3339")
        });
        from.zip(to)
    })?;
    Ok(Accepted(call.engine.backfill(defined, from, to, &call.invoker).await?))
}
