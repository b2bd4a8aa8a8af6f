//! Metrics as lines in CloudWatch's embedded format, which cost no request.

use oncue_engine::Engine;
use oncue_engine::metrics::{Counted, Figures};
use oncue_model::{Time, Word};
use serde_json::{Value, json};

struct Metric<'a> {
    name: &'static str,
    unit: &'static str,
    value: f64,
    /// CloudWatch keeps a series for each set of names and values. `Stack` is added to every set.
    dimension_sets: Vec<Vec<(&'static str, &'a str)>>,
}

impl<'a> Metric<'a> {
    fn count(project: &'a str, what: &'a Counted, value: f64) -> Self {
        let metric = |name, dimension_sets| Self { name, unit: "Count", value, dimension_sets };
        match what {
            Counted::Run(status, outcome) => {
                let mut sets = vec![vec![("Status", status.word())]];
                if let Some(outcome) = outcome {
                    sets.push(vec![("Outcome", outcome.word())]);
                }
                metric("Runs", sets)
            }
            Counted::Refusal(..) => metric("Refusals", vec![Vec::new()]),
            Counted::ScheduleSuccess(name) => {
                metric("ScheduleSuccesses", vec![vec![("Project", project), ("Schedule", &**name)]])
            }
        }
    }

    fn line(&self, stack: &str, now: Time) -> Value {
        let mut dimensions = Vec::new();
        for set in &self.dimension_sets {
            let mut names = vec!["Stack"];
            names.extend(set.iter().map(|(name, _)| *name));
            dimensions.push(names);
        }
        let directive = json!({
            "Namespace": "oncue",
            "Dimensions": dimensions,
            "Metrics": [{"Name": self.name, "Unit": self.unit}],
        });
        let mut line = json!({"_aws": {"Timestamp": now, "CloudWatchMetrics": [directive]}, "Stack": stack});
        line[self.name] = json!(self.value);
        for (name, value) in self.dimension_sets.iter().flatten() {
            line[*name] = json!(value);
        }
        line
    }
}

pub fn lines(stack: &str, now: Time, figures: &Figures) -> Vec<Value> {
    let mut metrics = Vec::new();
    for ((project, what), count) in &figures.counts {
        metrics.push(Metric::count(project, what, *count as f64));
    }
    // A line is billed by its size, and a wait of under a second is of no interest.
    if let Some(wait) = figures.longest_wait.filter(|wait| wait.as_secs() > 0) {
        metrics.push(Metric {
            name: "QueuedSeconds",
            unit: "Seconds",
            value: wait.as_secs_f64(),
            dimension_sets: vec![Vec::new()],
        });
    }
    metrics.iter().map(|metric| metric.line(stack, now)).collect()
}

/// Prints what the engine has counted since the last invocation.
pub fn publish(engine: &Engine) {
    let figures = engine.metrics.take();
    let is_enabled = std::env::var("ONCUE_METRICS").is_ok_and(|value| value == "true");
    if is_enabled && let Ok(stack) = std::env::var("ONCUE_STACK") {
        for line in lines(&stack, engine.now(), &figures) {
            println!("{line}");
        }
    }
}
