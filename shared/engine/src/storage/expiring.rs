//! Small records that other crates keep for a while. The engine stores them, and does not know what they
//! hold.

use std::sync::Arc;

use oncue_model::Time;
use oncue_model::values::name::Name;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{List, Record, RecordKey, Storage};
use crate::ports::{Index, Key};
use crate::{Result, hex_digest};

#[derive(Clone, Debug)]
pub enum ExpiringKey {
    /// An agent's memory of a thread, by [`Run::thread_name`](crate::run::Run::thread_name).
    Thread { project: Name, name: String },
    /// Who is at the other end of a WebSocket, by the host's id for the connection.
    Socket { connection: String },
}

impl ExpiringKey {
    fn stored(&self) -> Key {
        match self {
            Self::Thread { project, name } => RecordKey::Thread(project.clone(), name.clone()).into(),
            Self::Socket { connection } => RecordKey::Socket(hex_digest(&[connection])).into(),
        }
    }

    fn record<T>(&self, value: T) -> ExpiringRecord<T> {
        ExpiringRecord { value, belongs_to_project: matches!(self, Self::Thread { .. }) }
    }
}

pub trait Expiring: Clone + Serialize + DeserializeOwned + Send + Sync {
    /// The store deletes it some time after this. Until then it is read like any other.
    fn expires(&self) -> Time;
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(transparent)]
struct ExpiringRecord<T> {
    value: T,
    #[serde(skip)]
    belongs_to_project: bool,
}

impl<T: Expiring> Record for ExpiringRecord<T> {
    fn index(&self, key: &Key) -> Index {
        let listing = self.belongs_to_project.then(|| List::Belongings.unordered_entry(key));
        Index { due: None, expires: Some(self.value.expires()), listing }
    }
}

pub struct ExpiringRecords {
    pub(crate) storage: Arc<Storage>,
}

impl ExpiringRecords {
    pub async fn get<T: Expiring>(&self, key: &ExpiringKey) -> Result<Option<T>> {
        let record = self.storage.get::<ExpiringRecord<T>>(&key.stored()).await?;
        Ok(record.map(|record| record.value.value))
    }

    pub async fn put<T: Expiring>(&self, key: &ExpiringKey, value: T) -> Result<()> {
        self.storage.put(key.stored(), key.record(value)).await
    }

    /// Replaces the value with what `change` gives. It may be called again, on a value that already has its
    /// change.
    pub async fn update<T: Expiring>(
        &self,
        key: &ExpiringKey,
        change: impl Fn(Option<&T>, Time) -> T,
    ) -> Result<()> {
        let replace = |current: Option<&ExpiringRecord<T>>, now| {
            Some(key.record(change(current.map(|record| &record.value), now)))
        };
        self.storage.upsert(&key.stored(), replace).await.map(drop)
    }

    pub async fn delete(&self, key: &ExpiringKey) -> Result<()> {
        self.storage.delete(&key.stored()).await
    }
}
