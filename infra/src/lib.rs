//! The command line. It wires the library crates together and may depend on all of them.

mod client;
mod commands;
mod destination;
mod folder;
mod print;
mod requests;
mod run_text;
mod server;
mod test_runner;
mod watch;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand};
use tokio::runtime::{Builder, Runtime};

use self::commands::{
    apply, check, inbox, init, logs, project, refusals, replay, runs, schedules, secret, send, serve, start,
    test,
};

/// Webhooks, schedules and API calls become ordered, durable runs
#[derive(Parser)]
#[command(name = "oncue", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON
    #[arg(long, global = true)]
    json: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Make a working project
    Init(init::Init),
    /// Validate a project
    Check(check::Check),
    /// Run a project's tests, on a virtual clock and without a network
    Test(test::Test),
    /// Run a project in one process
    Serve(serve::Serve),
    /// Send a delivery, signed as its provider would, and show the result
    Send(send::Send),
    /// Start a workflow, an agent, a script or a schedule
    Start(start::Start),
    /// List the open questions of runs, or answer one
    Inbox(inbox::Inbox),
    /// List runs, newest first
    Runs(runs::List),
    /// Show a run and its log
    Show(runs::Show),
    /// Show why a webhook's latest deliveries were refused or filtered
    Refusals(refusals::Refusals),
    /// Print a run's log
    Logs(logs::Logs),
    /// Run a run again, or all that failed since some time
    Replay(replay::Replay),
    /// Cancel a run
    Cancel(runs::Cancel),
    /// Manage secrets
    #[command(subcommand)]
    Secret(secret::Secret),
    /// Publish a project to a stack
    Apply(apply::Apply),
    /// Go back to the revision before the live one
    Rollback(project::Rollback),
    /// Delete a project's rules, runs and workspaces
    Destroy(project::Destroy),
    /// Show when a schedule fires
    Next(schedules::Next),
    /// Print a project's EventBridge rules as a CloudFormation template
    Rules(schedules::Rules),
    /// Run the past ticks of a schedule that never ran
    Backfill(schedules::Backfill),
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    let result = match runtime() {
        Ok(runtime) => runtime.block_on(run(Cli::parse())),
        Err(error) => Err(error.into()),
    };
    result.unwrap_or_else(|error| {
        eprintln!("oncue: {}", print::escape_controls(&print::error_text(&error)));
        ExitCode::FAILURE
    })
}

/// Takes half of the cores. Scripts run in processes of their own, and get the other half.
fn runtime() -> std::io::Result<Runtime> {
    match std::thread::available_parallelism().map_or(1, usize::from) / 2 {
        0 | 1 => Builder::new_current_thread().enable_all().build(),
        threads => Builder::new_multi_thread().worker_threads(threads).enable_all().build(),
    }
}

async fn run(Cli { command, json }: Cli) -> commands::Exit {
    let out = print::Out { json };
    match command {
        Command::Init(command) => command.run(out),
        Command::Check(command) => command.run(out).await,
        Command::Test(command) => command.run(out).await,
        Command::Serve(command) => command.run(out).await,
        Command::Send(command) => command.run(out).await,
        Command::Start(command) => command.run(out).await,
        Command::Inbox(command) => command.run(out).await,
        Command::Refusals(command) => command.run(out).await,
        Command::Runs(command) => command.run(out).await,
        Command::Show(command) => command.run(out).await,
        Command::Logs(command) => command.run(out).await,
        Command::Replay(command) => command.run(out).await,
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "oncue", &mut script);
            let script = String::from_utf8(script)?;
            out.show(&serde_json::json!({"script": script}), || script.clone());
            Ok(ExitCode::SUCCESS)
        }
        Command::Cancel(command) => command.run(out).await,
        Command::Secret(command) => command.run(out).await,
        Command::Apply(command) => command.run(out).await,
        Command::Rollback(command) => command.run(out).await,
        Command::Destroy(command) => command.run(out).await,
        Command::Next(command) => command.run(out).await,
        Command::Backfill(command) => command.run(out).await,
        Command::Rules(command) => command.run().await,
    }
}
