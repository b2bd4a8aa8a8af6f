//! The child process: takes a command, runs it in a fresh context, answers, and prepares the next.

mod clock;
mod csv;
mod date;
mod evaluate;
mod global;
mod heap;
mod library;
mod modules;
mod parent;
mod source;
mod values;

use std::time::Duration;
use std::{io, process, thread};

use oncue_model::definitions::config::STATEMENT_LIMIT;
use oncue_model::limits::MIB;
use rustix::process::{Pid, Resource, Rlimit, getppid, setrlimit};

use self::evaluate::Prepared;
use self::source::Sources;
use crate::protocol::{CHILD_ARGUMENT, Command, Report, STOP_SIGNALS};

/// boa's parser and many of its built-ins recurse.
const STACK_BYTES: usize = 128 * MIB;

/// Never returns in a process that a [`Sandbox`](crate::Sandbox) has started.
pub fn serve_if_child() {
    let mut arguments = std::env::args_os().skip(1);
    if arguments.next().is_none_or(|argument| argument != CHILD_ARGUMENT) {
        return;
    }
    for signal in STOP_SIGNALS {
        // No library of ours can ignore a signal without `unsafe`.
        // SAFETY: ignoring a signal installs no handler, and no other thread exists yet.
        #[allow(unsafe_code)]
        unsafe {
            libc::signal(signal, libc::SIG_IGN)
        };
    }
    // The parent's id is an argument, as the parent may die before this process could call `getppid`.
    let parent = arguments.next().and_then(|pid| Pid::from_raw(pid.to_str()?.parse().ok()?));
    // The address space is the backstop behind the counted heap; the allocator reserves it by the gigabyte.
    for (resource, limit) in [(Resource::As, 4096 * MIB as u64), (Resource::Core, 0), (Resource::Fsize, 0)] {
        setrlimit(resource, Rlimit { current: Some(limit), maximum: Some(limit) }).ok();
    }
    std::panic::set_hook(Box::new(|_| process::abort()));
    let script_thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(|| {
        heap::cap();
        process::exit(i32::from(serve().is_err()))
    });
    // A runaway script would never notice that its parent has died.
    while script_thread.is_ok() && getppid() == parent {
        thread::sleep(Duration::from_millis(250));
    }
    process::exit(1)
}

fn serve() -> io::Result<()> {
    let mut sources = Sources::default();
    let mut statement_limit = STATEMENT_LIMIT;
    loop {
        let mut prepared = Prepared::new(statement_limit)?;
        match parent::receive()? {
            Command::Check { source } => {
                let error = source::as_function(&source).err();
                parent::send(&Report::Checked { error, has_grown: heap::has_grown() })?;
            }
            Command::Run(job) => {
                if job.statement_limit != statement_limit {
                    statement_limit = job.statement_limit;
                    prepared = Prepared::new(statement_limit)?;
                }
                let payload = parent::receive_text()?;
                let verdict = prepared.run(job, payload, &mut sources);
                parent::send(&Report::Ran { verdict, has_grown: heap::has_grown() })?;
            }
        }
        drop(prepared);
        // The collector does not count the bytes of strings, so it would leave much behind by itself.
        boa_gc::force_collect();
    }
}
