//! A deployed stack, and the engine on top of it.

use std::sync::Arc;
use std::time::Duration;

use aws_config::SdkConfig;
use oncue_engine::ports::{Ports, System};
use oncue_engine::{Engine, Error, Result, Tuning};
use oncue_model::values::secret::expose;
use serde::Deserialize;

use crate::{DynamoStore, EventBridgeRules, S3Blobs, SqsQueue, SsmSecrets};

/// How long a function may go on with a revision that is no longer live.
pub const REVISION_TTL: Duration = Duration::from_secs(2);
const SECRET_TTL: Duration = Duration::from_secs(30);

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stack {
    #[serde(skip)]
    pub name: String,
    table: String,
    pub bucket: String,
    queue_url: String,
    /// Of the HTTP API.
    pub url: String,
    pub cron_arn: String,
}

impl Stack {
    /// The stack that this function belongs to.
    pub(crate) fn from_environment() -> Result<Self> {
        let variable =
            |name| std::env::var(name).map_err(|_| Error::Invalid(format!("the variable {name} is not set")));
        Ok(Self {
            name: variable("ONCUE_STACK")?,
            table: variable("ONCUE_TABLE")?,
            bucket: variable("ONCUE_BUCKET")?,
            queue_url: variable("ONCUE_QUEUE_URL")?,
            // Only workers make rules, so only they have this variable.
            cron_arn: variable("ONCUE_CRON_ARN").unwrap_or_default(),
            url: variable("ONCUE_URL").unwrap_or_default(),
        })
    }

    /// Reads the parameter in which the template describes the stack.
    pub async fn find(config: &Arc<SdkConfig>, name: &str) -> Result<Self> {
        let region =
            config.region().ok_or_else(|| Error::Invalid("no AWS region is set; set AWS_REGION".into()))?;
        let described = SsmSecrets::new(config, name.to_owned()).read("stack").await?.ok_or_else(|| {
            Error::NotFound(format!(
                "there is no oncue stack `{name}` in {region}; deploy it with `sam deploy`"
            ))
        })?;
        let stack: Self = serde_json::from_str(expose(&described)).map_err(Error::unreadable)?;
        Ok(Self { name: name.to_owned(), ..stack })
    }

    pub fn engine(&self, config: &Arc<SdkConfig>, documents: bool) -> Arc<Engine> {
        let ports = Ports {
            store: Arc::new(DynamoStore::new(config, self.table.clone())),
            queue: Arc::new(SqsQueue::new(config, self.queue_url.clone())),
            blobs: Arc::new(S3Blobs::new(config, self.bucket.clone())),
            secrets: Arc::new(SsmSecrets::new(config, self.name.clone())),
            rules: Some(Arc::new(EventBridgeRules::new(config, self.name.clone(), self.cron_arn.clone()))),
            clock: Arc::new(System),
            entropy: Arc::new(System),
        };
        let tuning = Tuning {
            revision_ttl: REVISION_TTL,
            secret_ttl: SECRET_TTL,
            documents,
            retry_budget: oncue_engine::timing::LEASE,
        };
        let engine = Engine::new(ports, tuning);
        engine.projects.set_base_url(self.url.clone());
        Arc::new(engine)
    }
}
