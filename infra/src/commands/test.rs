//! `oncue test`.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, ensure};
use clap::Args;
use maud::{PreEscaped, html};
use oncue_runner::Runner;
use oncue_runner::shell::Shell;
use oncue_script::Sandbox;
use serde::Serialize;
use serde_json::json;

use super::{Exit, exit};
use crate::folder::{self, Source};
use crate::print::{Out, error_text, escape_controls};
use crate::test_runner::{self, TestResult};

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    source: Source,
    /// Only tests whose file or name holds this text
    #[arg(long)]
    only: Option<String>,
    /// Also write the results to this file, for CI
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Let shell tasks run, as this user and with its access to this machine and its network
    #[arg(long)]
    allow_shell: bool,
}

#[derive(Serialize)]
struct TestReport {
    file: String,
    name: String,
    passed: bool,
    seconds: f64,
    differences: Vec<String>,
    log: String,
}

impl TestReport {
    fn details(&self) -> String {
        let log =
            if self.log.is_empty() { String::new() } else { format!("\n\n  The run's log:\n{}", self.log) };
        format!("  {}{log}\n", self.differences.join("\n  "))
    }

    fn text(&self) -> String {
        if self.passed {
            return format!("ok      {}", self.name);
        }
        let file = if self.name == self.file { String::new() } else { format!(" ({})", self.file) };
        format!("FAILED  {}{file}\n{}", self.name, self.details())
    }
}

fn junit(project: &str, results: &[TestReport]) -> String {
    let failures = results.iter().filter(|result| !result.passed).count();
    let document = html! {
        (PreEscaped(r#"<?xml version="1.0" encoding="UTF-8"?>"#))
        testsuites { testsuite name=(project) tests=(results.len()) failures=(failures) {
            @for result in results {
                @let time = format!("{:.3}", result.seconds);
                testcase name=(result.name) classname=(result.file) file=(result.file) time=(time) {
                    @if let Some(first) = result.differences.first() {
                        failure message=(first) { (result.details()) }
                    }
                }
            }
        } }
    };
    // XML cannot hold control characters.
    escape_controls(&document.into_string())
}

impl Test {
    pub async fn run(self, out: Out) -> Exit {
        let sandbox = Arc::new(Sandbox::default());
        let project = self.source.load_valid(&sandbox).await?;
        let (scenarios, problems) = project.scenarios();
        ensure!(
            problems.is_empty(),
            "the tests are not valid\n\n{}",
            folder::report(&self.source.dir, &problems)
        );
        let mut results = Vec::new();
        for (file, scenario) in scenarios {
            let name = scenario.name.clone().unwrap_or_else(|| file.clone());
            let began = Instant::now();
            if self.only.as_ref().is_some_and(|text| !file.contains(text) && !name.contains(text)) {
                continue;
            }
            let shell = if self.allow_shell { Shell::Here } else { Shell::Refused };
            let runner = Runner::new(sandbox.clone(), shell);
            let TestResult { differences, log } = match test_runner::run(&project, &scenario, runner).await {
                Ok(result) => result,
                Err(error) => TestResult { differences: vec![error_text(&error)], log: String::new() },
            };
            let result = TestReport {
                file,
                name,
                passed: differences.is_empty(),
                seconds: began.elapsed().as_secs_f64(),
                differences,
                log,
            };
            out.say(&result.text());
            results.push(result);
        }
        ensure!(!results.is_empty(), "there is no such test in {}", self.source.dir.join("tests").display());
        if let Some(file) = &self.junit {
            std::fs::write(file, junit(project.name(), &results))
                .with_context(|| format!("cannot write {}", file.display()))?;
        }
        let failed = results.iter().filter(|result| !result.passed).count();
        out.show(&json!({"tests": results}), || {
            format!("\n{} passed, {failed} failed", results.len() - failed)
        });
        exit(failed == 0)
    }
}
