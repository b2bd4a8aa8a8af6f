//! The child processes: kept warm, and only as many as the scripts in hand need.

use std::collections::VecDeque;
use std::io;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::process::{ExitStatus, Stdio};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::UnixStream;
use tokio::process::{ChildStdin, ChildStdout, Command};
use tokio::sync::Notify;
use tokio::time::Instant;

use crate::account::{Account, is_shortage};
use crate::heaps::{Growth, LargeHeaps};
use crate::protocol::{CHILD_ARGUMENT, FRAME_BYTES, Report};

/// When no child has come back for this long, they are busy with long scripts, and another is started.
const STALL: Duration = Duration::from_millis(25);
/// A child beyond the eager ones goes after this long without work.
const UNNEEDED: Duration = Duration::from_secs(10);

/// How long a script waits for the system to have room for its process.
const LONGEST_SHORTAGE: Duration = Duration::from_secs(600);

/// Dropping it kills the process.
pub struct Child {
    process: tokio::process::Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    growth: Growth,
    _counted: Arc<()>,
}

impl Child {
    pub async fn send(&mut self, frames: &[u8], account: &Account) -> io::Result<()> {
        tokio::select! {
            biased;
            sent = self.input.write_all(frames) => sent,
            never = self.growth.attend(account) => never,
        }
    }

    pub async fn receive(&mut self, account: &Account) -> io::Result<Report> {
        let read = async {
            let length = self.output.read_u32().await? as usize;
            if length > FRAME_BYTES {
                return Err(io::ErrorKind::InvalidData.into());
            }
            let mut frame = vec![0; length];
            self.output.read_exact(&mut frame).await?;
            Ok(serde_json::from_slice(&frame)?)
        };
        tokio::select! {
            biased;
            report = read => report,
            never = self.growth.attend(account) => never,
        }
    }

    pub async fn exit(mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }
}

pub struct Pool {
    large_heaps: LargeHeaps,
    /// How many children it takes to keep the cores busy.
    eager: usize,
    /// With the time since when, longest idle first.
    idle: Mutex<VecDeque<(Instant, Child)>>,
    /// Each child that waits for an answer, and so needs no core, holds a clone.
    waiting: Arc<()>,
    /// When a child last came back or was started.
    moved: Mutex<Instant>,
    returned: Notify,
    /// Each child holds a clone.
    census: Arc<()>,
}

impl Pool {
    pub fn new(large_heaps: usize) -> Self {
        Self {
            large_heaps: LargeHeaps::new(large_heaps),
            eager: 2 * std::thread::available_parallelism().map_or(1, usize::from),
            idle: Mutex::default(),
            moved: Mutex::new(Instant::now()),
            returned: Notify::new(),
            census: Arc::default(),
            waiting: Arc::default(),
        }
    }

    pub async fn take(&self) -> io::Result<Child> {
        let began = Instant::now();
        loop {
            if let Some(child) = self.rested() {
                return Ok(child);
            }
            let computing = Arc::strong_count(&self.census).saturating_sub(Arc::strong_count(&self.waiting));
            if computing < self.eager || self.moved.lock().elapsed() >= STALL {
                match self.spawn() {
                    Err(error) if is_shortage(&error) && began.elapsed() < LONGEST_SHORTAGE => {}
                    spawned => return spawned,
                }
            }
            tokio::time::timeout(STALL, self.returned.notified()).await.ok();
        }
    }

    /// Not the last to come back, which is still preparing its next context, nor one that could go.
    fn rested(&self) -> Option<Child> {
        let mut idle = self.idle.lock();
        let index = idle.len().saturating_sub(self.eager);
        idle.remove(index).map(|(_, child)| child)
    }

    /// Counts a child as waiting for as long as the result is held.
    pub fn waits(&self) -> Arc<()> {
        let waiting = self.waiting.clone();
        self.returned.notify_one();
        waiting
    }

    pub fn give_back(&self, child: Child, spent: bool) {
        let now = Instant::now();
        *self.moved.lock() = now;
        let mut idle = self.idle.lock();
        idle.extend((!spent).then_some((now, child)));
        while idle.len() > self.eager && idle.front().is_some_and(|(since, _)| now - *since > UNNEEDED) {
            idle.pop_front();
        }
        self.returned.notify_one();
    }

    pub fn spawn(&self) -> io::Result<Child> {
        *self.moved.lock() = Instant::now();
        // On Linux this is the running program even after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") {
            PathBuf::from("/proc/self/exe")
        } else {
            std::env::current_exe()?
        };
        let (growth, theirs) = std::os::unix::net::UnixStream::pair()?;
        growth.set_nonblocking(true)?;
        let mut command = Command::new(program);
        // In a group of its own, Ctrl-C does not reach it, so a draining server can finish its scripts.
        command
            .arg0("oncue")
            .args([CHILD_ARGUMENT, &std::process::id().to_string()])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .kill_on_drop(true);
        let mut process =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(OwnedFd::from(theirs)).spawn()?;
        let (input, output) =
            process.stdin.take().zip(process.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Child {
            process,
            input,
            output: BufReader::new(output),
            growth: Growth::new(UnixStream::from_std(growth)?, self.large_heaps.clone()),
            _counted: self.census.clone(),
        })
    }
}
