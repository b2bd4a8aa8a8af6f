//! Secrets, cached briefly: their store allows few reads a second.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::secret::{Secret, SecretName, expose};
use parking_lot::Mutex;

use crate::Result;
use crate::ports::{Clock, Secrets};
use crate::storage::RetryBudget;

/// A secret that has just been set takes effect within this.
const MISSING_TTL: Duration = Duration::from_secs(1);

#[derive(Clone, PartialEq, Eq, Hash)]
enum SecretId {
    AdminToken,
    OfProject(Name, SecretName),
}

#[derive(Clone, Default)]
pub(super) struct CachedSecret {
    pub value: Option<Secret>,
    pub trusted_until: Time,
}

/// Whoever holds an entry's lock is the only one who reads that secret from its store.
#[derive(Default)]
pub(crate) struct SecretCache(Mutex<HashMap<SecretId, Arc<tokio::sync::Mutex<CachedSecret>>>>);

pub struct SecretReader {
    pub(crate) port: Arc<dyn Secrets>,
    pub(crate) clock: Arc<dyn Clock>,
    pub(crate) cache: Arc<SecretCache>,
    pub(crate) ttl: Duration,
    pub(crate) retry_budget: RetryBudget,
}

impl SecretReader {
    /// An empty secret counts as missing.
    pub async fn get(&self, project: &Name, name: &SecretName) -> Result<Option<Secret>> {
        Ok(self.cached(project, name).await?.value)
    }

    pub async fn admin_token(&self) -> Result<Option<Secret>> {
        Ok(self.read_through_cache(&SecretId::AdminToken).await?.value)
    }

    pub(super) async fn cached(&self, project: &Name, name: &SecretName) -> Result<CachedSecret> {
        let id = SecretId::OfProject(project.clone(), name.clone());
        // The retries are outside the cache, so that its lock is not held during their pauses.
        self.retry_budget.retry(|| self.read_through_cache(&id)).await
    }

    async fn read_through_cache(&self, id: &SecretId) -> Result<CachedSecret> {
        let entry = self.cache.0.lock().entry(id.clone()).or_default().clone();
        let mut cached = entry.lock().await;
        if self.clock.now() < cached.trusted_until {
            return Ok(cached.clone());
        }
        let read = match id {
            SecretId::OfProject(project, name) => self.port.get(project, name).await,
            SecretId::AdminToken => self.port.admin_token().await,
        };
        match read {
            Ok(secret) => cached.value = secret.filter(|secret| !expose(secret).trim().is_empty()),
            Err(error) if cached.value.is_some() => {
                tracing::warn!(%error, "a secret's last value stays in use")
            }
            Err(error) => return Err(error),
        }
        cached.trusted_until = self.clock.now() + if cached.value.is_some() { self.ttl } else { MISSING_TTL };
        Ok(cached.clone())
    }
}
