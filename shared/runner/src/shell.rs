//! Where shell commands run.

use std::time::Duration;

use oncue_engine::Error;
use oncue_engine::worker::JobFolder;
use oncue_engine::workspace::Changes;
use oncue_model::Json;
use oncue_model::definitions::scenario::CannedCommand;
use oncue_shell::{Job, Links, Report, pack, unpack};

use crate::failure::{Failure, WorkResult};
use crate::http::aws::{self, Identity};
use crate::scope::Scope;
use crate::shortage;

/// For starting the function, and moving the workspace there and back.
pub const OVERHEAD: Duration = Duration::from_secs(35);

pub enum Shell {
    /// Nowhere: a shell task fails.
    Refused,
    /// As the server's own user.
    Here,
    /// In the Lambda function of this name, whose role reaches nothing.
    Function(String),
}

const JOB_BLOB: &str = "job";
const REPORT_BLOB: &str = "report";

/// The server may get a signal a moment after its commands do.
const TIME_TO_NOTICE_A_STOP: Duration = Duration::from_millis(250);

pub(crate) async fn run(scope: &Scope<'_>, job: &Job, files: Changes) -> WorkResult<(Report, Changes)> {
    scope.attempt.require_lease().await?;
    if let Some(stand_in) = &scope.runner.stand_in
        && let Some(CannedCommand { exit_code, stdout, stderr }) = stand_in.command()
    {
        let report =
            Report { exit_code: Some(exit_code as i32), stdout, stderr, duration_ms: 0, unsaved: None };
        return Ok((report, Changes::new()));
    }
    match &scope.runner.shell {
        Shell::Refused => {
            Err(Failure::forbidden("a shell task would run as this user; pass --allow-shell to let it"))
        }
        Shell::Here => here(scope, job, files).await,
        Shell::Function(function) => {
            let folder = scope.attempt.job_folder().await?;
            folder.write(JOB_BLOB, pack(job, &files)).await?;
            // The workspace may be large, and the function's report brings its changes back as well.
            drop(files);
            let result = in_function(scope, function, &folder, job.timeout).await;
            // The job holds secrets, so it is deleted as soon as the function has returned.
            folder.delete().await;
            result
        }
    }
}

async fn here(scope: &Scope<'_>, job: &Job, files: Changes) -> WorkResult<(Report, Changes)> {
    let (report, changes) = loop {
        match oncue_shell::execute(job, files.clone()).await {
            // Files run out only while the command is being set up, so trying again does not run it twice.
            Err(error) if oncue_script::is_shortage(&error) => shortage::wait(scope).await,
            Err(error) => return Err(Failure::technical(format!("the shell could not run: {error}"))),
            Ok(ran) => break ran,
        }
    };
    // A service manager may send SIGTERM to all of a server's processes. A command cannot be shielded from it
    // without also making it deaf to its own `kill`.
    if report.exit_code.is_some_and(oncue_shell::was_killed) {
        tokio::time::sleep(TIME_TO_NOTICE_A_STOP).await;
        if scope.attempt.deadline.is_stopped() {
            let why = "the command was stopped along with the server";
            return Err(Failure::Engine(Error::Crashed(why.into())));
        }
    }
    Ok((report, changes))
}

async fn in_function(
    scope: &Scope<'_>,
    function: &str,
    folder: &JobFolder,
    timeout: Duration,
) -> WorkResult<(Report, Changes)> {
    let job_link = folder.download_link(JOB_BLOB).await?;
    let report_link = folder.upload_link(REPORT_BLOB).await?;
    let Some((job, report)) = job_link.zip(report_link) else {
        return Err(Error::Invalid("this host has no links to its blobs".into()).into());
    };
    let links = Links { job, report };
    let invoked =
        aws::invoke(scope, Identity::Own, function, &Json::of(&links), true, timeout + OVERHEAD).await;
    invoked.map_err(|failure| match failure {
        Failure::Work(verdict) => {
            Failure::technical(format!("the shell function failed: {}", verdict.message()))
        }
        other => other,
    })?;
    let archive = folder.read(REPORT_BLOB).await?;
    archive.and_then(unpack).ok_or_else(|| Failure::technical("the shell function left no report"))
}
