//! `oncue serve`.

use std::io::IsTerminal;
use std::net::{Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use oncue_engine::{Deadline, Engine};
use oncue_local::{Host, OpenFiles};
use oncue_model::definitions::workflow::task::TaskType;
use oncue_model::limits;
use oncue_model::project::{Endpoint, Project};
use oncue_model::values::secret::{ADMIN_TOKEN, expose};
use oncue_runner::Runner;
use oncue_runner::shell::Shell;
use oncue_script::Sandbox;
use serde_json::json;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::watch;
use tracing_subscriber::prelude::*;

use super::check::timing;
use super::{DONE, Exit};
use crate::destination::{URL_FILE, data_folder};
use crate::folder::{self, Source};
use crate::print::{Out, program, quoted, table};

/// How long requests in flight may take once the last run has finished.
const LAST_REQUESTS: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Serve {
    #[command(flatten)]
    source: Source,
    /// 0 takes any free port
    #[arg(long, default_value_t = 8787)]
    port: u16,
    #[arg(long, default_value = "127.0.0.1")]
    host: String,
    /// Where runs are kept [default: DIR/.oncue]
    #[arg(long)]
    data: Option<PathBuf>,
    /// Publish the folder again whenever a file changes
    #[arg(long)]
    watch: bool,
    /// Let shell tasks run, as this user and with its access to this machine
    #[arg(long)]
    allow_shell: bool,
    /// How many runs are executed at once
    #[arg(long, default_value_t = 64, value_parser = clap::value_parser!(u32).range(1..=10_000))]
    max_concurrent_runs: u32,
}

impl Serve {
    pub async fn run(self, out: Out) -> Exit {
        init_logging();

        let open_files = OpenFiles::share_out();
        let capacity = open_files.runs.min(self.max_concurrent_runs as usize);
        if capacity < self.max_concurrent_runs as usize {
            tracing::warn!(
                "the limit on open files leaves room for {capacity} runs at once; raise it with `ulimit -n`"
            );
        }
        let sandbox = Arc::new(Sandbox::default());
        // Taken before the project is loaded, so that a change during the start is not missed.
        let stamps = if self.watch { Some(folder::stamps(&self.source.dir)) } else { None };
        let project = self.source.load_valid(&sandbox).await?;
        self.source.warn(&project);
        if !self.allow_shell {
            refuse_shell_tasks(&project)?;
        }
        let data = data_folder(&self.source.dir, self.data.as_deref());
        let holds_the_project =
            data.canonicalize().is_ok_and(|data| self.source.dir.canonicalize().is_ok_and(|dir| dir == data));
        ensure!(!holds_the_project, "the data folder cannot be the project's folder itself");
        let host = Host::open(&self.source.dir, &data).await?;
        let token_length = host.engine.secrets.admin_token().await?.map_or(0, |token| expose(&token).len());
        ensure!(
            token_length >= limits::TOKEN_MIN_CHARACTERS,
            "{ADMIN_TOKEN} needs {} characters or more",
            limits::TOKEN_MIN_CHARACTERS
        );
        let listener = TcpListener::bind((self.host.as_str(), self.port)).await;
        let listener = listener.with_context(|| {
            format!("cannot listen on {}:{}; choose another --port", self.host, self.port)
        })?;
        let url = url_of(listener.local_addr()?);

        host.engine.projects.set_base_url(url.clone());
        let project = host.engine.publisher.publish(&project).await?;
        host.engine.reconciler.reconcile(project.name(), &Deadline::default()).await?;
        host.engine.sweeper.recover().await?;
        let mut stop = stop_on_signal()?;
        let stopped = async move { drop(stop.wait_for(|stop| *stop).await) };
        std::fs::write(data.join(URL_FILE), &url)?;
        self.print_banner(out, &host.engine, &project, &url).await?;

        if let Some(stamps) = stamps {
            tokio::spawn(crate::watch::follow(
                self.source.clone(),
                stamps,
                host.engine.clone(),
                sandbox.clone(),
            ));
        }
        // Deliveries are accepted and stored while the last runs finish, as a sender may never try again.
        let (close, closing) = watch::channel(false);
        let routes = oncue_web::all(host.engine.clone());
        let server = tokio::spawn(crate::server::serve(listener, routes, open_files.connections, closing));
        let shell = if self.allow_shell { Shell::Here } else { Shell::Refused };
        let drained = host.work(Arc::new(Runner::new(sandbox, shell)), capacity, stopped).await;
        close.send_replace(true);
        host.engine.runs.stop_waiting();
        tokio::time::timeout(LAST_REQUESTS, server).await.ok();
        std::fs::remove_file(data.join(URL_FILE)).ok();
        drained?;
        DONE
    }

    async fn print_banner(&self, out: Out, engine: &Engine, project: &Project, url: &str) -> Result<()> {
        let base = format!("{url}{}", project.name().url_prefix());
        let enabled = project.endpoints().filter(|endpoint| endpoint.event.enabled);
        let routes = enabled.map(|Endpoint { path, event, .. }| {
            let methods: Vec<_> = event.methods.iter().map(ToString::to_string).collect();
            vec![format!("  {}", methods.join(",")), format!("{base}{path}"), event.target()]
        });
        let api = vec!["  GET".into(), format!("{base}/runs"), "the API, behind the admin token".into()];
        let console = vec!["  GET".into(), format!("{base}/console"), "the console".into()];
        let mut text = format!(
            "oncue is serving `{}` at {url}\n\n{}\n",
            project.name(),
            table(routes.chain([api, console]))
        );
        let schedules = project
            .schedules
            .iter()
            .map(|(name, schedule)| vec![format!("  schedules/{name}"), timing(schedule)]);
        if !project.schedules.is_empty() {
            text += &format!("\n{}\n", table(schedules));
        }
        for name in project.secrets() {
            if engine.secrets.get(project.name(), name).await?.is_none() {
                text += &format!(
                    "\nThe secret {name} has no value: {} secret set {name} --dir {}\n",
                    program(),
                    quoted(&self.source.dir)
                );
            }
        }
        if let Some(command) = self.sample_command(project) {
            text += "\nTo send a signed delivery and see its result, run this in another terminal:\n";
            text += &format!("\n  {command}\n");
        }
        out.show(&json!({"url": url, "project": project.name(), "revision": project.revision}), || text);
        Ok(())
    }

    /// An `oncue send` for the first webhook that starts runs and has a file in samples/.
    fn sample_command(&self, project: &Project) -> Option<String> {
        let dir = &self.source.dir;
        for Endpoint { name, event, .. } in project.endpoints() {
            if !event.enabled || event.trigger.is_none() {
                continue;
            }
            let files = ["json", "form"].map(|ending| dir.join(format!("samples/{name}.{ending}")));
            let Some(file) = files.iter().find(|file| file.exists()) else { continue };
            let mut command = format!("{} send {name} {} --dir {}", program(), quoted(file), quoted(dir));
            if let Some(data) = &self.data {
                command += &format!(" --data {}", quoted(data));
            }
            return Some(command);
        }
        None
    }
}

/// A terminal shows the end of every run. A log file gets only warnings and errors.
fn init_logging() {
    let is_terminal = std::io::stderr().is_terminal();
    let level = if is_terminal { tracing::Level::INFO } else { tracing::Level::WARN };
    let filter = tracing_subscriber::filter::Targets::new().with_target("oncue", level);
    let log = tracing_subscriber::fmt::layer()
        .with_writer(std::io::stderr)
        .with_ansi(is_terminal)
        .with_target(false);
    tracing_subscriber::registry().with(log).with(filter).init();
}

fn refuse_shell_tasks(project: &Project) -> Result<()> {
    for (name, workflow) in project.workflows.iter() {
        if workflow.states.values().any(|state| state.task.kind() == TaskType::Shell) {
            bail!(
                "workflow `{name}` has a shell task, which would run as this user; \
                 pass --allow-shell to let it"
            );
        }
    }
    Ok(())
}

fn url_of(mut address: SocketAddr) -> String {
    if address.ip().is_unspecified() {
        address.set_ip(Ipv4Addr::LOCALHOST.into());
    }
    format!("http://{address}")
}

/// The first Ctrl-C or SIGTERM lets the current runs finish. A second ends the process, and the next start
/// resumes them.
fn stop_on_signal() -> Result<watch::Receiver<bool>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    // With a handler for SIGXFSZ, a write over the limit on file size fails and does not end the process.
    drop(signal(SignalKind::from_raw(rustix::process::Signal::XFSZ.as_raw()))?);
    let (stop, stopping) = watch::channel(false);
    tokio::spawn(async move {
        loop {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            let was_stopping = stop.send_replace(true);
            if was_stopping {
                std::process::exit(130);
            }
            eprintln!(
                "Finishing the runs in hand; queued runs are kept. Press Ctrl-C again to stop at once."
            );
        }
    });
    Ok(stopping)
}
