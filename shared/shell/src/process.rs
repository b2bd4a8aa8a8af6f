//! The command itself, in a process group of its own.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Command;

use crate::Job;

/// Of each stream, this much of its end is kept.
const OUTPUT_BYTES: usize = 256 * 1024;
/// How long output is waited for from a process that has left the group.
const LAST_OUTPUT: Duration = Duration::from_millis(200);

/// Kills the whole group when dropped.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            kill_process_group(group, Signal::KILL).ok();
        }
    }
}

pub struct Output {
    /// Absent if the command ran out of time.
    pub exit_code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

/// The end of a stream.
#[derive(Default)]
struct Tail {
    bytes: Vec<u8>,
    dropped: usize,
}

impl Tail {
    async fn follow(&mut self, stream: &mut Option<impl AsyncRead + Unpin>) {
        let Some(stream) = stream else { return };
        while stream.take(OUTPUT_BYTES as u64).read_buf(&mut self.bytes).await.is_ok_and(|count| count > 0) {
            if self.bytes.len() > 2 * OUTPUT_BYTES {
                self.trim();
            }
        }
    }

    /// Cuts at the end of a line, as a secret that was cut in two would escape masking.
    fn trim(&mut self) {
        let excess = self.bytes.len().saturating_sub(OUTPUT_BYTES);
        if excess == 0 {
            return;
        }
        let line_end = self.bytes[excess..].iter().take(8192).position(|byte| *byte == b'\n');
        let cut = excess + line_end.map_or(0, |end| end + 1);
        self.dropped += self.bytes.drain(..cut).len();
    }

    fn text(mut self) -> String {
        self.trim();
        let text = String::from_utf8_lossy(&self.bytes);
        if self.dropped == 0 {
            text.into()
        } else {
            format!("[{} earlier bytes were dropped]\n{text}", self.dropped)
        }
    }
}

pub async fn run(job: &Job, folder: &Path, home: &Path) -> io::Result<Output> {
    // The watchdog leads the group, and kills it when its input closes. That happens even if this process
    // is killed.
    let mut watchdog = Command::new("/bin/sh");
    watchdog
        .args(["-c", "trap '' TERM; read _; kill -9 0"])
        .env_clear()
        .process_group(0)
        .stdin(Stdio::piped());
    let watchdog = watchdog.stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let leader = watchdog.id().and_then(|id| id.try_into().ok()).unwrap_or_default();
    let group = Group(Pid::from_raw(leader));
    let mut command = Command::new("/bin/sh");
    command.arg("-c").arg(&job.run).current_dir(folder).process_group(leader).env_clear().env("HOME", home);
    command
        .env("PATH", std::env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into()))
        .envs(job.env.iter().cloned());
    let mut child = command
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .kill_on_drop(true)
        .spawn()?;
    let mut stdout_pipe = child.stdout.take();
    let mut stderr_pipe = child.stderr.take();
    let mut stdout = Tail::default();
    let mut stderr = Tail::default();
    let status = {
        let mut follow = std::pin::pin!(async {
            tokio::join!(stdout.follow(&mut stdout_pipe), stderr.follow(&mut stderr_pipe))
        });
        let mut wait = std::pin::pin!(tokio::time::timeout(job.timeout, child.wait()));
        tokio::select! {
            _ = &mut follow => wait.await,
            status = &mut wait => {
                drop(group);
                tokio::time::timeout(LAST_OUTPUT, follow).await.ok();
                status
            }
        }
    };
    let exit_code = match status {
        Ok(status) => {
            let status = status?;
            status.code().or(status.signal().map(|number| 128 + number))
        }
        Err(_timed_out) => None,
    };
    Ok(Output { exit_code, stdout: stdout.text(), stderr: stderr.text() })
}
