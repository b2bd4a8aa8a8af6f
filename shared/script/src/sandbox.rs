//! Runs and checks scripts in child processes, and says what became of a child that died.

use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::time::Duration;

use async_trait::async_trait;
use oncue_model::limits;
use oncue_model::values::outcome::{Outcome, Verdict};
use rustix::process::Signal;

use crate::ScriptUsage;
use crate::pool::{Child, Pool};
use crate::protocol::{
    Command, Job, OUT_OF_MEMORY_EXIT, Report, Request, SMALL_HEAP_BYTES, STOP_SIGNALS, SyntaxError, frame,
};

const CHECK_TIMEOUT: Duration = Duration::from_secs(20);

/// How many children in a row may turn out to be dead. All the idle ones may have been killed together.
const DEAD_CHILDREN: usize = 1000;

/// The world, as far as a script can reach it.
#[async_trait]
pub trait Host: Send + Sync {
    fn usage(&self) -> &ScriptUsage;

    fn log(&self, level: &str, message: &str);

    /// Anything but a success is thrown in the script. An error ends the script at once.
    async fn answer(&self, request: Request) -> io::Result<Verdict>;
}

#[async_trait]
pub trait Scripts: Send + Sync {
    /// An error is no fault of the script: its process could not start or was killed, or `host` failed.
    /// Dropping the future kills the script.
    async fn run(&self, job: Job, timeout: Duration, host: &dyn Host) -> io::Result<Verdict>;
}

pub struct Sandbox {
    pool: Pool,
}

impl Default for Sandbox {
    fn default() -> Self {
        Self { pool: Pool::new(8) }
    }
}

impl Sandbox {
    /// For `capacity` scripts at a time in this much memory. Those that need a large heap may have to wait.
    pub fn within(memory_bytes: usize, capacity: usize) -> Self {
        let spare = memory_bytes.saturating_sub((capacity + 2) * SMALL_HEAP_BYTES);
        let large_heaps = spare / (limits::SCRIPT_HEAP_BYTES - SMALL_HEAP_BYTES);
        Self { pool: Pool::new(large_heaps.max(1)) }
    }

    /// Starts a child ahead of the first script.
    pub fn warm(&self) -> io::Result<()> {
        let child = self.pool.spawn()?;
        self.pool.give_back(child, false);
        Ok(())
    }

    pub async fn check(&self, source: &str) -> io::Result<Option<SyntaxError>> {
        let usage = ScriptUsage::default();
        let command = Command::Check { source: source.to_owned() }.frames()?;
        let mut child = self.send(&command, &usage).await?;
        let message = match usage.timeout(CHECK_TIMEOUT, child.receive(&usage)).await {
            Some(Ok(Report::Checked { error, has_grown })) => {
                self.pool.give_back(child, has_grown);
                return Ok(error);
            }
            Some(_) => cause_of_death(child.exit().await?)?,
            None => format!("parsing took over {} seconds", CHECK_TIMEOUT.as_secs()),
        };
        Ok(Some(SyntaxError {
            line: 1,
            message,
            remedy: "Make the script smaller or less deeply nested".into(),
        }))
    }

    /// Takes a child from the pool, and sends it the frames of a [`Command`].
    async fn send(&self, command: &[u8], usage: &ScriptUsage) -> io::Result<Child> {
        let mut tries_left = DEAD_CHILDREN;
        loop {
            let mut child = usage.uncharged(self.pool.take()).await?;
            match child.send(command, usage).await {
                // It died while idle, so this script has not started and can go to another.
                Err(_) if tries_left > 0 => tries_left -= 1,
                sent => return sent.map(|()| child),
            }
        }
    }

    /// Answers the child's requests until its script ends. `None` if it was stopped before the script began.
    async fn supervise(&self, mut child: Child, host: &dyn Host) -> io::Result<Option<Verdict>> {
        let usage = host.usage();
        let verdict = loop {
            match child.receive(usage).await {
                Ok(Report::Log { level, message }) => host.log(&level, &message),
                Ok(Report::Request(request)) => {
                    let is_slow = matches!(request, Request::Tool { .. } | Request::Model(_));
                    let _waiting = if is_slow { Some(self.pool.mark_waiting()) } else { None };
                    let answer = frame(&host.answer(request).await?)?;
                    // If the child has died, the next `receive` finds the cause.
                    child.send(&answer, usage).await.ok();
                }
                Ok(Report::Ran { verdict, has_grown }) => {
                    self.pool.give_back(child, has_grown);
                    break verdict;
                }
                Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => {
                    let status = child.exit().await?;
                    // A child ignores these before it reads its first command, so this one has run nothing.
                    if status.signal().is_some_and(|signal| STOP_SIGNALS.contains(&signal)) {
                        return Ok(None);
                    }
                    break Verdict::technical(cause_of_death(status)?);
                }
                Ok(Report::Checked { .. }) | Err(_) => {
                    break Verdict::technical(
                        "message-limit: a call's parameters are over the limit of 32 MiB",
                    );
                }
            }
        };
        Ok(Some(verdict))
    }
}

#[async_trait]
impl Scripts for Sandbox {
    async fn run(&self, job: Job, timeout: Duration, host: &dyn Host) -> io::Result<Verdict> {
        let command = Command::Run(job).frames()?;
        loop {
            let child = self.send(&command, host.usage()).await?;
            let Some(ended) = host.usage().timeout(timeout, self.supervise(child, host)).await else {
                return Ok(Verdict::error(Outcome::Timeout, "timeout"));
            };
            if let Some(verdict) = ended? {
                return Ok(verdict);
            }
        }
    }
}

fn cause_of_death(status: ExitStatus) -> io::Result<String> {
    if status.signal() == Some(Signal::KILL.as_raw()) {
        Err(io::Error::other(format!("the script's process was stopped ({status})")))
    } else if status.code() == Some(OUT_OF_MEMORY_EXIT) {
        Ok(format!("heap-limit: the script needed more than {} MiB", limits::SCRIPT_HEAP_BYTES / limits::MIB))
    } else {
        Ok(format!("engine-crash: the JavaScript engine stopped ({status}), as it does on very deep nesting"))
    }
}
