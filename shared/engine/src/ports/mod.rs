//! What a host provides. The ports know nothing of runs, keys or workflows.

mod queue;
mod rules;
mod store;

use std::sync::Arc;
use std::time::SystemTime;

use async_trait::async_trait;
use bytes::Bytes;
use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::secret::{Secret, SecretName};
pub use queue::*;
pub use rules::*;
pub use store::*;

use crate::Result;

#[derive(Clone)]
pub struct Ports {
    pub store: Arc<dyn Store>,
    pub queue: Arc<dyn Queue>,
    pub blobs: Arc<dyn Blobs>,
    pub secrets: Arc<dyn Secrets>,
    pub rules: Option<Arc<dyn Rules>>,
    pub clock: Arc<dyn Clock>,
    pub entropy: Arc<dyn Entropy>,
}

/// Bytes under names with `/` between their parts. A blob is durable once `put` returns.
#[async_trait]
pub trait Blobs: Send + Sync {
    async fn put(&self, name: &str, data: Bytes) -> Result<()>;

    async fn get(&self, name: &str) -> Result<Option<Bytes>>;

    async fn delete(&self, name: &str) -> Result<()>;

    /// Deletes every blob whose name starts with `folder` and a `/`.
    async fn delete_folder(&self, folder: &str) -> Result<()>;

    /// A short-lived URL that downloads the blob, where the host cannot put it in a reply.
    async fn link(&self, _name: &str, _disposition: &str) -> Result<Option<String>> {
        Ok(None)
    }

    /// A short-lived URL to which the blob can be `PUT`, where the host has such URLs.
    async fn upload_link(&self, _name: &str) -> Result<Option<String>> {
        Ok(None)
    }
}

#[async_trait]
pub trait Secrets: Send + Sync {
    async fn get(&self, project: &Name, name: &SecretName) -> Result<Option<Secret>>;

    async fn set(&self, project: &Name, name: &SecretName, value: &Secret) -> Result<()>;

    /// The token that may do anything, in every project.
    async fn admin_token(&self) -> Result<Option<Secret>>;
}

pub trait Clock: Send + Sync {
    fn now(&self) -> Time;
}

pub trait Entropy: Send + Sync {
    fn bits(&self) -> u128;
}

/// The machine's own clock and randomness.
pub struct System;

impl System {
    /// Text that nobody can guess.
    pub fn token() -> String {
        format!("{:032x}", System.bits())
    }
}

impl Clock for System {
    fn now(&self) -> Time {
        Time::EPOCH + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default()
    }
}

impl Entropy for System {
    fn bits(&self) -> u128 {
        rand::random()
    }
}
