//! Runs shell tasks. Its role reaches nothing: the job comes and the report goes through presigned links.

use std::fs;
use std::time::Duration;

use lambda_runtime::{Error, LambdaEvent, service_fn};
use oncue_shell::{Job, Links, execute, pack, unpack};
use rustix::process::{Pid, Signal, WaitOptions, getpid, kill_process, set_child_subreaper, waitpid};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    // Whatever a command leaves running becomes this process's child, where it can be found.
    set_child_subreaper(Some(getpid()))?;
    let http = reqwest::Client::new();
    let handle = async |event: LambdaEvent<Links>| -> Result<(), Error> {
        let response = http.get(&event.payload.job).send().await;
        let response = response.and_then(reqwest::Response::error_for_status).map_err(hide_link)?;
        let archive = response.bytes().await.map_err(hide_link)?;
        let (job, files) = unpack::<Job>(archive).ok_or("the job cannot be read")?;
        let done = tokio::select! {
            done = execute(&job, files) => done,
            () = job_deleted(&http, &event.payload.job) => {
                Err(std::io::Error::other("the job was withdrawn"))
            }
        };
        clean_up()?;
        let (report, changes) = done?;
        let sent = http.put(&event.payload.report).body(pack(&report, &changes)).send().await;
        sent.and_then(reqwest::Response::error_for_status).map_err(hide_link)?;
        Ok(())
    };
    lambda_runtime::run(service_fn(&handle)).await
}

/// Ends once the job has been deleted, as it is when its run is cancelled.
async fn job_deleted(http: &reqwest::Client, job: &str) {
    loop {
        tokio::time::sleep(Duration::from_secs(2)).await;
        let reply = http.get(job).header("range", "bytes=0-0").send().await;
        if reply.is_ok_and(|reply| reply.status() == reqwest::StatusCode::NOT_FOUND) {
            return;
        }
    }
}

/// A presigned link is a credential, so it must not reach the log.
fn hide_link(error: reqwest::Error) -> reqwest::Error {
    error.without_url()
}

/// Removes the processes and files that the command has left, as the next task may be another project's.
fn clean_up() -> std::io::Result<()> {
    let is_child = |pid: &Pid| {
        let stat = fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        // After the command's name in parentheses come the state and the parent's id.
        let parent = stat.rsplit_once(')').and_then(|(_, fields)| fields.split(' ').nth(2));
        parent == Some(getpid().to_string().as_str())
    };
    let pid_of = |entry: fs::DirEntry| Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
    while let Some(child) = fs::read_dir("/proc")?.flatten().filter_map(pid_of).find(is_child) {
        kill_process(child, Signal::KILL).ok();
        waitpid(Some(child), WaitOptions::empty()).ok();
    }
    // Only in Lambda itself is /tmp this function's own; an emulator runs it among other programs.
    if std::env::current_exe()?.starts_with("/var/task") {
        std::process::Command::new("/bin/sh")
            .args(["-c", "chmod -R u+rwx /tmp/* /tmp/.[!.]* /tmp/..?*; rm -rf /tmp/* /tmp/.[!.]* /tmp/..?*"])
            .output()?;
    }
    Ok(())
}
