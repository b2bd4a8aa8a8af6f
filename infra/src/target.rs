//! Where a command acts: on the local server of a project's folder, or on a stack.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use oncue_aws::{SsmSecrets, Stack};
use oncue_engine::Engine;
use oncue_engine::ports::Secrets;
use oncue_local::EnvSecrets;
use oncue_model::values::name::Name;
use oncue_model::values::secret::ADMIN_TOKEN;

use crate::client::Client;
use crate::folder;

/// The file in a data folder that holds the URL of its running server.
pub const URL_FILE: &str = "url";

#[derive(Args)]
pub struct Target {
    /// The project's folder
    #[arg(long, default_value = ".")]
    pub dir: PathBuf,
    /// The local server's data folder [default: DIR/.oncue]
    #[arg(long, conflicts_with = "stack")]
    data: Option<PathBuf>,
    /// Act on this stack, and not on the local server
    #[arg(long)]
    pub stack: Option<String>,
    /// Act on the server at this URL, with the token in ONCUE_ADMIN_TOKEN
    #[arg(long, conflicts_with = "stack")]
    pub url: Option<String>,
    /// The project's name [default: from DIR/oncue.yaml]
    #[arg(long)]
    project: Option<Name>,
}

pub fn data_folder(project_folder: &Path, given: Option<&Path>) -> PathBuf {
    given.map_or_else(|| project_folder.join(".oncue"), Path::to_owned)
}

/// A stack, reached with the operator's own credentials.
pub struct Deployment {
    pub stack: Stack,
    pub engine: Arc<Engine>,
    pub secrets: SsmSecrets,
}

impl Deployment {
    pub async fn find(name: &str) -> Result<Self> {
        let config = Arc::new(oncue_aws::operator_config().await);
        let stack = Stack::find(&config, name).await?;
        Ok(Self {
            engine: stack.engine(&config, true),
            secrets: SsmSecrets::new(&config, name.to_owned()),
            stack,
        })
    }
}

impl Target {
    pub fn project(&self) -> Result<Name> {
        self.project.clone().map_or_else(|| Ok(folder::settings(&self.dir)?.project), Ok)
    }

    fn data(&self) -> PathBuf {
        data_folder(&self.dir, self.data.as_deref())
    }

    pub async fn secrets(&self) -> Result<Box<dyn Secrets>> {
        Ok(match &self.stack {
            Some(name) => Box::new(Deployment::find(name).await?.secrets),
            None => Box::new(EnvSecrets::new(&self.dir, &self.data())),
        })
    }

    pub async fn client(&self) -> Result<Client> {
        let (url, token) = match (&self.stack, &self.url) {
            (Some(name), _) => {
                let deployment = Deployment::find(name).await?;
                (
                    deployment.stack.url,
                    deployment.secrets.admin_token().await?.context("run `oncue apply` first")?,
                )
            }
            (None, url) => {
                let running = || std::fs::read_to_string(self.data().join(URL_FILE)).ok();
                let url = url.clone().or_else(running).with_context(|| {
                    format!(
                        "no server is running on {}; start `oncue serve`, or pass --dir, --data or --stack",
                        self.data().display()
                    )
                })?;
                (
                    url,
                    self.secrets()
                        .await?
                        .admin_token()
                        .await?
                        .with_context(|| format!("set {ADMIN_TOKEN}"))?,
                )
            }
        };
        Client::new(format!("{}{}", url.trim().trim_end_matches('/'), self.project()?.url_prefix()), token)
    }
}
