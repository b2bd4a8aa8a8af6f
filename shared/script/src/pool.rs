//! The child processes: kept warm, and only as many as the current scripts need.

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

use crate::large_heaps::{HeapRequests, LargeHeaps};
use crate::protocol::{CHILD_ARGUMENT, FRAME_BYTES, Report};
use crate::usage::{ScriptUsage, is_shortage};

/// If no child has been returned for this long, all are busy with long scripts, and another is started.
const STALL: Duration = Duration::from_millis(25);
/// A child beyond the pool's core size is stopped after this long without work.
const IDLE_TIMEOUT: Duration = Duration::from_secs(10);

/// How long a script waits for the system to have room for its process.
const SPAWN_TIMEOUT: Duration = Duration::from_secs(600);

/// Dropping it kills the process.
pub struct Child {
    process: tokio::process::Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
    heap_requests: HeapRequests,
    _counted: Arc<()>,
}

impl Child {
    pub async fn send(&mut self, frames: &[u8], usage: &ScriptUsage) -> io::Result<()> {
        tokio::select! {
            biased;
            sent = self.input.write_all(frames) => sent,
            never = self.heap_requests.serve(usage) => never,
        }
    }

    pub async fn receive(&mut self, usage: &ScriptUsage) -> io::Result<Report> {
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
            never = self.heap_requests.serve(usage) => never,
        }
    }

    pub async fn exit(mut self) -> io::Result<ExitStatus> {
        self.process.wait().await
    }
}

struct IdleChild {
    since: Instant,
    child: Child,
}

pub struct Pool {
    large_heaps: LargeHeaps,
    /// How many children it takes to keep the cores busy.
    core_size: usize,
    /// Longest idle first.
    idle: Mutex<VecDeque<IdleChild>>,
    /// Each child that waits for an answer, and so needs no core, holds a clone.
    waiting: Arc<()>,
    /// When a child was last returned or started.
    last_activity: Mutex<Instant>,
    returned: Notify,
    /// Each child holds a clone, so the reference count counts them.
    alive: Arc<()>,
}

impl Pool {
    pub fn new(large_heaps: usize) -> Self {
        Self {
            large_heaps: LargeHeaps::new(large_heaps),
            core_size: 2 * std::thread::available_parallelism().map_or(1, usize::from),
            idle: Mutex::default(),
            last_activity: Mutex::new(Instant::now()),
            returned: Notify::new(),
            alive: Arc::default(),
            waiting: Arc::default(),
        }
    }

    pub async fn take(&self) -> io::Result<Child> {
        let began = Instant::now();
        loop {
            if let Some(child) = self.take_idle() {
                return Ok(child);
            }
            let computing = Arc::strong_count(&self.alive).saturating_sub(Arc::strong_count(&self.waiting));
            if computing < self.core_size || self.last_activity.lock().elapsed() >= STALL {
                match self.spawn() {
                    Err(error) if is_shortage(&error) && began.elapsed() < SPAWN_TIMEOUT => {}
                    spawned => return spawned,
                }
            }
            tokio::time::timeout(STALL, self.returned.notified()).await.ok();
        }
    }

    /// Takes the longest idle of the `core_size` children that were returned last. The very last is still
    /// preparing its next context, and those before them are left to time out.
    fn take_idle(&self) -> Option<Child> {
        let mut idle = self.idle.lock();
        let index = idle.len().saturating_sub(self.core_size);
        idle.remove(index).map(|idle| idle.child)
    }

    /// Counts a child as waiting for as long as the result is held.
    pub fn mark_waiting(&self) -> Arc<()> {
        let waiting = self.waiting.clone();
        self.returned.notify_one();
        waiting
    }

    /// A child whose heap `has_grown` is stopped, to give its memory back to the system.
    pub fn give_back(&self, child: Child, has_grown: bool) {
        let now = Instant::now();
        *self.last_activity.lock() = now;
        let mut idle = self.idle.lock();
        if has_grown {
            drop(child);
        } else {
            idle.push_back(IdleChild { since: now, child });
        }
        while idle.len() > self.core_size
            && idle.front().is_some_and(|oldest| now - oldest.since > IDLE_TIMEOUT)
        {
            idle.pop_front();
        }
        self.returned.notify_one();
    }

    pub fn spawn(&self) -> io::Result<Child> {
        *self.last_activity.lock() = Instant::now();
        // On Linux this is the running program even after an upgrade has replaced its file.
        let program = if cfg!(target_os = "linux") {
            PathBuf::from("/proc/self/exe")
        } else {
            std::env::current_exe()?
        };
        let (parent_socket, child_socket) = std::os::unix::net::UnixStream::pair()?;
        parent_socket.set_nonblocking(true)?;
        let mut command = Command::new(program);
        // In a group of its own, Ctrl-C does not reach it, so a draining server can finish its scripts.
        command
            .arg0("oncue")
            .args([CHILD_ARGUMENT, &std::process::id().to_string()])
            .env_clear()
            .current_dir("/")
            .process_group(0)
            .kill_on_drop(true);
        let mut process = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(OwnedFd::from(child_socket))
            .spawn()?;
        let input = process.stdin.take().ok_or(io::ErrorKind::BrokenPipe)?;
        let output = process.stdout.take().ok_or(io::ErrorKind::BrokenPipe)?;
        Ok(Child {
            process,
            input,
            output: BufReader::new(output),
            heap_requests: HeapRequests::new(UnixStream::from_std(parent_socket)?, self.large_heaps.clone()),
            _counted: self.alive.clone(),
        })
    }
}
