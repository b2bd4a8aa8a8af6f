//! `shell_task`.

use std::time::Duration;

use oncue_engine::Error;
use oncue_engine::lifecycle::LEASE;
use oncue_engine::workspace::{Changes, Content, Workspace};
use oncue_model::Json;
use oncue_model::definitions::workflow::task::{Shell, Variable};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::values::secret::expose;
use oncue_shell::{Job, Report};
use serde_json::json;

use super::{Poll, Turn};
use crate::failure::{Done, Failure};
use crate::shell;

/// The system takes no longer variable.
const VALUE_BYTES: usize = 128 * 1024 - 256;

async fn job(turn: &Turn<'_>, task: &Shell) -> Done<Job> {
    let mut env = Vec::new();
    for (name, variable) in &task.env {
        let value = match variable {
            Variable::Text(text) => {
                turn.evaluate(text.expressions().collect(), |scope| text.text(scope)).await?
            }
            Variable::Secret(secret) => expose(&turn.scope.listed_secret(secret).await?).to_owned(),
        };
        if value.contains('\0') || value.len() > VALUE_BYTES {
            return Err(Failure::technical(format!(
                "the variable {name} holds a NUL or is over the limit of 127 KiB; pass it as a workspace's file"
            )));
        }
        env.push((name.clone(), value));
    }
    Ok(Job { run: task.run.clone(), env, timeout: turn.state.task.holds_for(turn.state.timeout) })
}

fn verdict(Report { exit_code, stdout, stderr, duration_ms, unsaved }: Report) -> Verdict {
    let mut output =
        json!({"exitCode": exit_code, "stdout": stdout, "stderr": stderr, "durationMs": duration_ms});
    let (outcome, error) = match (exit_code, unsaved) {
        (None, _) => (Outcome::Timeout, "the command was killed".into()),
        (_, Some(why)) => (Outcome::TechnicalError, format!("the command's changes were not saved: {why}")),
        (Some(0), _) => return Verdict::success(Json::of(&output)),
        (Some(code), _) => (Outcome::BusinessError, format!("the command exited with {code}")),
    };
    output["error"] = error.into();
    Verdict::new(outcome, Json::of(&output))
}

async fn run_in(turn: &Turn<'_>, workspace: &Workspace<'_>, job: &Job) -> Done<Report> {
    let attempt = turn.scope.attempt;
    let files = attempt.persist(|| workspace.read(|_| true, true)).await?.into_iter();
    let files = files
        .map(|(path, (entry, bytes))| {
            (path, Some(Content { kind: entry.kind, modified: entry.modified, bytes }))
        })
        .collect();
    let (mut report, changes) = shell::run(&turn.scope, job, files).await?;
    if !changes.is_empty() {
        match attempt.persist(|| workspace.write(&changes, Some(attempt.run.id()))).await {
            Err(error) if !error.is_transient() => report.unsaved = Some(error.to_string()),
            saved => saved?,
        }
    }
    Ok(report)
}

pub async fn poll(turn: &Turn<'_>, task: &Shell) -> Done<Poll> {
    let (attempt, job) = (turn.scope.attempt, job(turn, task).await?);
    let Some(name) = &task.dir_name else {
        return Ok(verdict(Report {
            unsaved: None,
            ..shell::run(&turn.scope, &job, Changes::new()).await?.0
        })
        .into());
    };
    let name = turn
        .evaluate(name.expressions().collect(), |scope| name.text(scope))
        .await?
        .parse()
        .map_err(Failure::technical)?;
    let (workspace, now) = (attempt.engine.workspace(&attempt.project, &name), attempt.engine.now());
    let until = now + job.timeout + shell::OVERHEAD + LEASE;
    match attempt.persist(|| workspace.take_turn(&attempt.run, until)).await {
        Err(Error::NotFound(why)) => return Err(Failure::technical(format!("rootdir-missing: {why}"))),
        Ok(false) => {
            let pause = (now.since(turn.progress.position.since) / 4)
                .clamp(Duration::from_millis(200), Duration::from_secs(15));
            return Ok(Poll::Waits(now + pause));
        }
        taken => taken?,
    };
    let report = run_in(turn, &workspace, &job).await;
    attempt.persist(|| workspace.end_turn(attempt.run.id())).await?;
    Ok(verdict(report?).into())
}
