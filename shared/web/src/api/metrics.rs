//! `/metrics`, in Prometheus's text format.

use axum::http::header;
use axum::response::{IntoResponse, Response};
use oncue_engine::metrics::Counted;
use oncue_model::Word;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Outcome;
use serde_json::{Value, json};

use crate::operation::{Caller, Described};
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

/// One metric of a project, with the lines that it has so far.
struct Metric {
    name: &'static str,
    project: Name,
    text: String,
}

impl Metric {
    fn new(project: &Name, name: &'static str, kind: &str, help: &str) -> Self {
        let text = format!("# HELP oncue_{name} {help}.\n# TYPE oncue_{name} {kind}\n");
        Self { name, project: project.clone(), text }
    }

    /// Each of `labels` starts with a comma, as they follow the project's label.
    fn add_sample(&mut self, labels: &str, value: f64) {
        let line = format!("oncue_{}{{project=\"{}\"{labels}}} {value}\n", self.name, self.project);
        self.text.push_str(&line);
    }
}

pub async fn get(caller: Caller, _: ()) -> Reply<Exposition> {
    let engine = &caller.engine;
    let revision = caller.readable_project().await?;
    let project = revision.name();

    let help = "Runs that have ended since the process started";
    let mut runs = Metric::new(project, "runs_total", "counter", help);
    let help = "Deliveries that were refused since the process started";
    let mut refusals = Metric::new(project, "refusals_total", "counter", help);
    let mut counts = engine.metrics.so_far().counts;
    // Each outcome starts at 0, because Prometheus sees no increase in a series whose first value is 1.
    for outcome in Outcome::ALL {
        counts.entry((project.clone(), Counted::Run(outcome.status(), Some(*outcome)))).or_default();
    }
    for ((counted_project, counted), count) in counts {
        if counted_project != *project {
            continue;
        }
        match counted {
            Counted::Run(status, outcome) => {
                let outcome = outcome.map_or("", Word::word);
                runs.add_sample(&format!(r#",status="{status}",outcome="{outcome}""#), count as f64);
            }
            Counted::Refusal(webhook, status) => {
                refusals.add_sample(&format!(r#",webhook={webhook:?},status="{status}""#), count as f64);
            }
            Counted::ScheduleSuccess(_) => {}
        }
    }

    let help = "The age of the oldest queued run";
    let mut oldest_queued = Metric::new(project, "oldest_queued_seconds", "gauge", help);
    if let Some(age) = engine.runs.longest_wait(project).await? {
        oldest_queued.add_sample("", age.as_secs_f64());
    }

    let help = "When a run of the schedule last completed";
    let mut successes = Metric::new(project, "schedule_last_success_timestamp_seconds", "gauge", help);
    for (schedule, at) in
        engine.schedules.last_successes(project, revision.schedules.keys().collect()).await?
    {
        successes.add_sample(&format!(r#",schedule="{schedule}""#), at.millis() as f64 / 1000.0);
    }

    Ok(Exposition([runs.text, refusals.text, oldest_queued.text, successes.text].concat()))
}
