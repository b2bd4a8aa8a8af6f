//! Starting schedules by hand.

use oncue_engine::Error;
use oncue_engine::dispatch::Dispatched;
use oncue_engine::schedules::Backfilled;
use oncue_model::Time;
use oncue_model::parse::reader::Fields;
use oncue_model::values::permission::Permission;
use oncue_model::values::time::Rfc3339;
use schemars::SchemaGenerator;
use serde_json::Value;

use super::start_body::{DefinedAction, StartBody};
use crate::operation::{Accepted, BodyValue, Caller, body_fields, request, schema_of};
use crate::problem::Reply;

request! {
    pub struct FireSchedule {
        path { name: String, }
        body: StartBody<DefinedAction>,
    }
}

pub async fn fire(caller: Caller, request: FireSchedule) -> Reply<Accepted<Dispatched>> {
    let FireSchedule { name, body } = request;
    caller.require(&Permission::RunSchedule(name.clone()))?;
    let project = caller.project().await?;
    let defined = caller.engine.schedules.get(&project, &name).await?;
    let body = body.receive().await?;
    let payload = body.payload.clone().unwrap_or_else(|| defined.schedule.payload.clone());
    let start = body.start(|_| defined.start(caller.engine.now(), payload))?;
    Ok(Accepted(caller.engine.schedules.fire_now(&defined, start.called_by(caller.invoker.clone())).await?))
}

request! {
    pub struct BackfillSchedule {
        path { name: String, }
        body: Period,
    }
}

body_fields! {
    pub struct Period {
        from: TimeText = "from",
        to: TimeText = "to",
    }
}

/// A required time. It is checked with the body, so that one reply lists all the issues. It stays text, as
/// without an offset it is in the schedule's zone, which the body's reader does not know.
struct TimeText(String);

impl BodyValue for TimeText {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        schema_of::<Rfc3339>(schemas)
    }

    fn read(fields: &mut Fields, name: &'static str) -> Option<Self> {
        let check = |text: &str| text.parse::<Time>().map(|_| Self(text.to_owned()));
        fields.require(name, "2027-03-01T00:00:00Z")?.parsed(check, "Write it in RFC 3339")
    }
}

pub async fn backfill(caller: Caller, request: BackfillSchedule) -> Reply<Accepted<Backfilled>> {
    let BackfillSchedule { name, body } = request;
    caller.require(&Permission::RunSchedule(name.clone()))?;
    let project = caller.project().await?;
    let defined = caller.engine.schedules.get(&project, &name).await?;
    let period = body.receive().await?.read()?;
    let from = Time::parse_in(&period.from.0, &defined.schedule.zone).map_err(Error::Invalid)?;
    let to = Time::parse_in(&period.to.0, &defined.schedule.zone).map_err(Error::Invalid)?;
    Ok(Accepted(caller.engine.schedules.backfill(&defined, from, to, &caller.invoker).await?))
}
