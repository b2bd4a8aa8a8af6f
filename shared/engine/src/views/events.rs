//! A run's log as users see it.

use oncue_model::Json;
use oncue_model::definitions::action::ActionType;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::Rfc3339;
use serde::Serialize;

use super::Views;
use crate::Result;
use crate::project::Redacted;
use crate::run::{EventType, LogCursor, LogEvent, Run};

#[derive(Debug, Serialize, schemars::JsonSchema)]
pub struct EventView {
    pub at: Rfc3339,
    #[serde(rename = "type")]
    pub kind: EventType,
    pub source: String,
    pub payload: Redacted<Json>,
}

pub struct Events {
    /// There are none only at the end of the log.
    pub events: Vec<EventView>,
    pub next: LogCursor,
}

impl Views {
    pub async fn events(&self, run: &Run, after: LogCursor) -> Result<Events> {
        let redactor = self.redactors.for_run(run).await?;
        let mut next = after;
        let mut events = self.run_data.read_log(run, &mut next).await?;
        if next.position == run.log().end() {
            let last = self.last_event(run).await?;
            events.extend_from_slice(next.pass(run.log().end(), last.as_slice()));
        }
        let view = |event: LogEvent| {
            let payload = event.payload.unwrap_or_else(|| Json::object([("actionType", run.kind)]));
            EventView {
                at: Rfc3339(event.at),
                kind: event.kind,
                source: run.envelope.trigger.to_string(),
                payload: redactor.event(&payload),
            }
        };
        Ok(Events { events: events.into_iter().map(view).collect(), next })
    }

    /// The event that tells how the run has ended.
    async fn last_event(&self, run: &Run) -> Result<Option<LogEvent>> {
        let Some(end) = run.end() else { return Ok(None) };
        let (kind, payload) = match end.status() {
            Status::Completed => (EventType::Completed, self.result(run).await?),
            Status::Failed => (EventType::Failed, self.result(run).await?),
            Status::Skipped => {
                (EventType::Skipped, self.run_data.fetch(&run.reference(), &end.output).await?)
            }
            _ => (EventType::Cancelled, Json::empty_object()),
        };
        Ok(Some(LogEvent { at: end.at, kind, payload: Some(payload) }))
    }

    async fn result(&self, run: &Run) -> Result<Json> {
        Ok(match run.kind {
            ActionType::Script => {
                let output = self.output(run).await?.into_inner();
                Json::object([("spawnedId", Json::null()), ("scriptOutput", output)])
            }
            ActionType::Recipe | ActionType::Workflow => Json::object([("spawnedId", run.id())]),
        })
    }
}
