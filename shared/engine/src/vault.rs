//! Secrets, cached briefly: their store allows few reads a second.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::secret::{Secret, SecretName, expose};
use parking_lot::Mutex;

use crate::{Engine, Result};

/// A secret that has just been set takes effect within this.
const MISSING_TTL: Duration = Duration::from_secs(1);

/// A project's secret, or else the admin token.
type Slot = Option<(Name, SecretName)>;

/// A value, and the time until which it is trusted. Whoever holds the lock is the only one reading it.
type Entry = Arc<tokio::sync::Mutex<(Time, Option<Secret>)>>;

#[derive(Default)]
pub struct Cache {
    entries: Mutex<HashMap<Slot, Entry>>,
}

impl Engine {
    /// An empty secret counts as missing.
    pub async fn secret(&self, project: &Name, name: &SecretName) -> Result<Option<Secret>> {
        Ok(self.cached_secret(Some((project.clone(), name.clone()))).await?.1)
    }

    pub async fn admin_token(&self) -> Result<Option<Secret>> {
        Ok(self.cached_secret(None).await?.1)
    }

    /// Also gives the time until which the value is trusted.
    pub(crate) async fn cached_secret(&self, slot: Slot) -> Result<(Time, Option<Secret>)> {
        let entry = self.secrets.entries.lock().entry(slot.clone()).or_default().clone();
        let (until, value) = &mut *entry.lock().await;
        if self.now() < *until {
            return Ok((*until, value.clone()));
        }
        let read = match &slot {
            Some((project, name)) => self.ports.secrets.get(project, name).await,
            None => self.ports.secrets.admin_token().await,
        };
        match read {
            Ok(secret) => *value = secret.filter(|secret| !expose(secret).trim().is_empty()),
            Err(error) if value.is_some() => tracing::warn!(%error, "a secret's last value stays in use"),
            Err(error) => return Err(error),
        }
        *until = self.now() + if value.is_some() { self.tuning.secret_ttl } else { MISSING_TTL };
        Ok((*until, value.clone()))
    }
}
