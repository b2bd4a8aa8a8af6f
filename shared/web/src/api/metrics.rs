//! `/metrics`, in Prometheus's text format.

use std::fmt::Write;

use axum::http::header;
use axum::response::{IntoResponse, Response};
use oncue_engine::metrics::Counted;
use oncue_model::Word;
use oncue_model::values::outcome::Outcome;
use serde_json::{Value, json};

use super::caller::Call;
use super::operation::Described;
use crate::problem::Reply;

pub struct Exposition(String);

impl IntoResponse for Exposition {
    fn into_response(self) -> Response {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], self.0).into_response()
    }
}

impl Described for Exposition {
    fn responses(_: &mut schemars::SchemaGenerator) -> Value {
        json!({"200": {"description": "Done", "content": {"text/plain": {"schema": {"type": "string"}}}}})
    }
}

pub async fn get(call: Call) -> Reply<Exposition> {
    let engine = &call.engine;
    let revision = call.readable_project().await?;
    let project = revision.name().clone();
    let (mut runs, mut refusals) = (Vec::new(), Vec::new());
    let mut counts = engine.metrics.so_far().counts;
    // A series that begins at 1 shows no increase.
    for outcome in Outcome::ALL {
        counts.entry((project.clone(), Counted::Run(outcome.status(), Some(*outcome)))).or_default();
    }
    for ((_, what), count) in counts.into_iter().filter(|((of, _), _)| *of == project) {
        match what {
            Counted::Run(status, outcome) => {
                runs.push((
                    format!(r#",status="{status}",outcome="{}""#, outcome.map_or("", Word::word)),
                    count as f64,
                ));
            }
            Counted::Refusal(webhook, status) => {
                refusals.push((format!(r#",webhook={webhook:?},status="{status}""#), count as f64))
            }
            Counted::ScheduleSuccess(_) => {}
        }
    }
    let age = engine.longest_wait(&project).await?.map(|age| (String::new(), age.as_secs_f64()));
    let successes = engine.last_successes(&project, revision.schedules.keys().collect()).await?.into_iter();
    let successes =
        successes.map(|(name, at)| (format!(r#",schedule="{name}""#), at.millis() as f64 / 1000.0)).collect();

    let mut text = String::new();
    for (name, kind, help, samples) in [
        ("runs_total", "counter", "Runs that have ended since the process started", runs),
        ("refusals_total", "counter", "Deliveries that were refused since the process started", refusals),
        ("oldest_queued_seconds", "gauge", "The age of the oldest queued run", Vec::from_iter(age)),
        (
            "schedule_last_success_timestamp_seconds",
            "gauge",
            "When a run of the schedule last completed",
            successes,
        ),
    ] {
        writeln!(text, "# HELP oncue_{name} {help}.\n# TYPE oncue_{name} {kind}").ok();
        for (labels, value) in samples {
            writeln!(text, r#"oncue_{name}{{project="{project}"{labels}}} {value}"#).ok();
        }
    }
    Ok(Exposition(text))
}
