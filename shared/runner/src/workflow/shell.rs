//! `shell_task`.

use oncue_engine::Error;
use oncue_engine::workspace::Changes;
use oncue_model::Json;
use oncue_model::definitions::workflow::task::{Shell, Variable};
use oncue_model::values::name::Name;
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_model::values::secret::expose;
use oncue_shell::{Job, Report};
use serde_json::json;

use super::task::{Poll, TaskContext};
use crate::failure::{Failure, WorkResult};
use crate::shell;

/// Linux limits an environment variable, with its name, to 128 KiB.
const VALUE_BYTES: usize = 128 * 1024 - 256;

async fn job(context: &TaskContext<'_>, task: &Shell) -> WorkResult<Job> {
    let mut env = Vec::new();
    for (name, variable) in &task.env {
        let value = match variable {
            Variable::Text(text) => context.text(text).await?,
            Variable::Secret(secret) => expose(&context.scope.listed_secret(secret).await?).to_owned(),
        };
        if value.contains('\0') || value.len() > VALUE_BYTES {
            return Err(Failure::technical(format!(
                "the variable {name} holds a NUL or is over the limit of 127 KiB; pass it as a \
                 workspace's file"
            )));
        }
        env.push((name.clone(), value));
    }
    Ok(Job { run: task.run.clone(), env, timeout: context.state.task.holds_for(context.state.timeout) })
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

/// Runs the job on a copy of the workspace's files, and saves what it changed.
async fn run_in(context: &TaskContext<'_>, name: &Name, job: &Job) -> WorkResult<Report> {
    let attempt = context.scope.attempt;
    let workspace = attempt.engine.workspaces.open(&attempt.project, name);
    let contents = workspace.contents(|_| true).await?;
    let files: Changes = contents.into_iter().map(|(path, content)| (path, Some(content))).collect();
    let (mut report, changes) = shell::run(&context.scope, job, files).await?;
    if !changes.is_empty() {
        match workspace.write(&changes, Some(attempt.run.id())).await {
            Err(error) if !error.is_transient() => report.unsaved = Some(error.to_string()),
            saved => saved?,
        }
    }
    Ok(report)
}

pub async fn poll(context: &TaskContext<'_>, task: &Shell) -> WorkResult<Poll> {
    let attempt = context.scope.attempt;
    let job = job(context, task).await?;
    let Some(name) = &task.dir_name else {
        // Without a workspace no changes are kept, so it does not matter if they could not be.
        let (report, _changes) = shell::run(&context.scope, &job, Changes::new()).await?;
        return Ok(verdict(Report { unsaved: None, ..report }).into());
    };
    let name: Name = context.text(name).await?.parse().map_err(Failure::technical)?;
    let has_lock = match attempt.lock_workspace(&name).await {
        Err(Error::NotFound(why)) => return Err(Failure::technical(format!("rootdir-missing: {why}"))),
        locked => locked?,
    };
    if !has_lock {
        return Ok(Poll::Waits(attempt.next_lock_try(context.position().since)));
    }
    let report = run_in(context, &name, &job).await;
    attempt.unlock_workspace(&name).await?;
    Ok(verdict(report?).into())
}
