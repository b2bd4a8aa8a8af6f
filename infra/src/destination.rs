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
use oncue_model::values::secret::{ADMIN_TOKEN, Secret};

use crate::client::Client;
use crate::folder;

/// The file in a data folder that holds the URL of its running server.
pub const URL_FILE: &str = "url";

#[derive(Args)]
pub struct Destination {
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

impl Destination {
    pub fn project(&self) -> Result<Name> {
        match &self.project {
            Some(name) => Ok(name.clone()),
            None => Ok(folder::settings(&self.dir)?.project),
        }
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
        if let Some(name) = &self.stack {
            let deployment = Deployment::find(name).await?;
            let token = deployment.secrets.admin_token().await?.context("run `oncue apply` first")?;
            return self.client_at(&deployment.stack.url, token);
        }
        let url = match &self.url {
            Some(url) => url.clone(),
            None => self.local_url()?,
        };
        let secrets = self.secrets().await?;
        let token = secrets.admin_token().await?.with_context(|| format!("set {ADMIN_TOKEN}"))?;
        self.client_at(&url, token)
    }

    fn local_url(&self) -> Result<String> {
        let data = self.data();
        std::fs::read_to_string(data.join(URL_FILE)).ok().with_context(|| {
            format!(
                "no server is running on {}; start `oncue serve`, or pass --dir, --data or --stack",
                data.display()
            )
        })
    }

    fn client_at(&self, url: &str, token: Secret) -> Result<Client> {
        let base = format!("{}{}", url.trim().trim_end_matches('/'), self.project()?.url_prefix());
        Client::new(base, token)
    }
}
