//! `oncue secret`.

use std::io::{self, IsTerminal};

use anyhow::{Context, ensure};
use clap::Subcommand;
use oncue_model::values::secret::SecretName;
use serde_json::json;

use super::{DONE, Exit};
use crate::destination::Destination;
use crate::print::Out;

#[derive(Subcommand)]
pub enum Secret {
    /// Store a secret, in the project's .env or in a stack. Its value is read from standard input
    Set {
        name: SecretName,
        #[command(flatten)]
        destination: Destination,
    },
}

impl Secret {
    pub async fn run(self, out: Out) -> Exit {
        let Self::Set { name, destination } = self;
        ensure!(
            destination.url.is_none(),
            "a secret cannot be set through --url; use --dir on that machine, or --stack"
        );
        let project = destination.project()?;
        let secrets = destination.secrets().await?;
        // An argument would show in the shell's history and the list of processes.
        let value = if io::stdin().is_terminal() {
            rpassword::prompt_password(format!("{name}: "))
        } else {
            io::read_to_string(io::stdin())
        };
        let value = value.context("cannot read the value")?;
        let value = value.trim_start_matches('\u{feff}').trim_end_matches(['\r', '\n']);
        ensure!(!value.trim().is_empty(), "the value is empty; pipe it in, or type it at the prompt");
        secrets.set(&project, &name, &value.into()).await?;
        let place = match &destination.stack {
            Some(stack) => format!("stack {stack}"),
            None => destination.dir.join(".env").display().to_string(),
        };
        out.show(&json!({"name": name, "project": project}), || {
            format!("Set {name} for project `{project}` in {place}.")
        });
        DONE
    }
}
