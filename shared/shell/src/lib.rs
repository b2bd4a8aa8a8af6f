//! Runs a shell command in a copy of a workspace, and tells what it changed.
//!
//! `oncue serve` calls [`execute`] itself. On AWS a function without rights does, and a [`Job`] and
//! its [`Report`] travel through presigned links. Depends on `oncue-model` and `oncue-engine`.

mod archive;
mod folder;
mod process;

use std::io;
use std::time::{Duration, Instant};

use oncue_engine::workspace::Changes;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

pub use self::archive::{pack, unpack};
use self::folder::{Diff, Scratch};
use self::process::Output;

#[derive(Serialize, Deserialize)]
pub struct Job {
    pub run: String,
    pub env: Vec<(String, String)>,
    pub timeout: Duration,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    /// Absent if the command ran out of time.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    pub duration_ms: u64,
    /// Why the changes are not saved.
    pub unsaved: Option<String>,
}

/// Whether a command with this exit code was stopped by SIGKILL or SIGTERM, and so may have left half a file.
pub fn was_killed(exit_code: i32) -> bool {
    [Signal::KILL, Signal::TERM].iter().any(|signal| exit_code == 128 + signal.as_raw())
}

/// What the function is invoked with: where to get the job, and where to put the report.
#[derive(Serialize, Deserialize)]
pub struct Links {
    pub job: String,
    pub report: String,
}

/// Dropping the future kills the command.
pub async fn execute(job: &Job, files: Changes) -> io::Result<(Report, Changes)> {
    let scratch = Scratch::new()?;
    let (scratch, files) =
        tokio::task::spawn_blocking(move || scratch.fill(&files).map(|()| (scratch, files))).await??;
    let began = Instant::now();
    let Output { exit_code, stdout, stderr } = process::run(job, &scratch.work(), &scratch.home()).await?;
    let duration_ms = began.elapsed().as_millis() as u64;
    let mut report = Report { exit_code, stdout, stderr, duration_ms, unsaved: None };

    let has_finished = exit_code.is_some_and(|code| !was_killed(code));
    // The closure owns the folder, so deleting it also happens on the blocking thread.
    let compare = move || if has_finished { scratch.diff(&files) } else { Ok(Diff::default()) };
    let diff = match tokio::task::spawn_blocking(compare).await? {
        Ok(diff) => diff,
        Err(error) => {
            report.unsaved = Some(error.to_string());
            Diff::default()
        }
    };
    for path in &diff.dropped {
        report.stderr += &format!(
            "\noncue: `{path}` was not saved, as it is no file, folder or link within the workspace"
        );
    }
    Ok((report, diff.changes))
}
