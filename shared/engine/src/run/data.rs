//! JSON values of any size that belong to a run, each kept where it costs least.

use std::sync::Arc;

use bytes::Bytes;
use oncue_model::Json;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Run, RunRef};
use crate::storage::{ITEM_PACKED_BYTES, ITEM_PLAIN_BYTES, RecordKey, Storage};
use crate::{Error, Result};

/// Up to this size, a value stays in the record that refers to it.
const INLINE_BYTES: usize = 2048;

/// A value, or where it is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Stored {
    Inline(Json),
    Item { name: String, size: usize },
    Blob { name: String, size: usize },
}

impl Stored {
    pub fn size(&self) -> usize {
        match self {
            Self::Inline(value) => value.size(),
            Self::Item { size, .. } | Self::Blob { size, .. } => *size,
        }
    }

    pub(crate) fn fits_inline(value: &Json) -> bool {
        value.size() <= INLINE_BYTES
    }

    pub fn is_inline(&self) -> bool {
        matches!(self, Self::Inline(_))
    }
}

/// Part of a long list, which leads on to another.
#[derive(Serialize, Deserialize)]
pub struct LinkedPage<Entries> {
    pub entries: Entries,
    pub link: Option<Stored>,
}

/// All that is stored for a run beside its record: its body, values, files and older log events.
pub struct RunData {
    pub(crate) storage: Arc<Storage>,
}

pub(crate) fn blob_name(run: &RunRef, name: &str) -> String {
    format!("{}/{name}", run.folder())
}

fn gone(run: &RunRef) -> Error {
    Error::NotFound(format!("a part of run {} is gone", run.id))
}

impl RunData {
    pub(crate) async fn store(&self, run: &RunRef, value: &Json) -> Result<Stored> {
        let size = value.size();
        if Stored::fits_inline(value) {
            return Ok(Stored::Inline(value.clone()));
        }
        if size <= ITEM_PLAIN_BYTES {
            let record = self.storage.encode(value.clone())?;
            if record.size() <= ITEM_PACKED_BYTES {
                let name = format!("value/{}", self.storage.fresh_name());
                self.storage.put_encoded(RecordKey::Value(run.clone(), name.clone()).into(), record).await?;
                return Ok(Stored::Item { name, size });
            }
        }
        self.store_as_blob(run, value).await
    }

    pub(crate) async fn store_as_blob(&self, run: &RunRef, value: &Json) -> Result<Stored> {
        let name = self.storage.fresh_name();
        self.put_blob(run, &name, Bytes::copy_from_slice(value.text().as_bytes())).await?;
        Ok(Stored::Blob { name, size: value.size() })
    }

    /// For values that the run's record no longer refers to.
    pub(crate) async fn delete_values(&self, run: &RunRef, values: &[Stored]) -> Result<()> {
        if values.iter().any(|value| matches!(value, Stored::Blob { .. })) {
            // After a crash, an earlier record must not come back without its blobs.
            self.storage.sync().await?;
        }
        for value in values {
            match value {
                Stored::Inline(_) => {}
                Stored::Item { name, .. } => {
                    self.storage.delete(&RecordKey::Value(run.clone(), name.clone()).into()).await?
                }
                Stored::Blob { name, .. } => self.storage.blobs.delete(&blob_name(run, name)).await?,
            }
        }
        Ok(())
    }

    pub(crate) async fn put_blob(&self, run: &RunRef, name: &str, data: Bytes) -> Result<()> {
        self.storage.blobs.put(&blob_name(run, name), data).await
    }

    pub(super) async fn blob(&self, run: &RunRef, name: &str) -> Result<Bytes> {
        self.storage.blobs.get(&blob_name(run, name)).await?.ok_or_else(|| gone(run))
    }

    pub async fn fetch(&self, run: &RunRef, stored: &Stored) -> Result<Json> {
        match stored {
            Stored::Inline(value) => Ok(value.clone()),
            Stored::Item { name, .. } => {
                let record = self.storage.get(&RecordKey::Value(run.clone(), name.clone()).into()).await?;
                Ok(record.ok_or_else(|| gone(run))?.value)
            }
            Stored::Blob { name, .. } => {
                serde_json::from_slice(&self.blob(run, name).await?).map_err(Error::unreadable)
            }
        }
    }

    pub async fn fetch_as<T: DeserializeOwned>(&self, run: &RunRef, stored: &Stored) -> Result<T> {
        self.fetch(run, stored).await?.read().map_err(Error::unreadable)
    }

    /// The run's checkpoint, as the type in which its executor wrote it.
    pub async fn checkpoint<T: DeserializeOwned>(&self, run: &Run) -> Result<Option<T>> {
        let Some(stored) = run.checkpoint() else { return Ok(None) };
        self.fetch_as(&run.reference(), stored).await.map(Some)
    }

    /// The entries of the [`LinkedPage`] `newest` and of all that it leads on to, oldest first.
    pub async fn linked_entries<T: DeserializeOwned>(
        &self,
        run: &RunRef,
        newest: Option<Stored>,
    ) -> Result<Vec<T>> {
        let mut pages = Vec::new();
        let mut link = newest;
        while let Some(stored) = link {
            let page: LinkedPage<Vec<T>> = self.fetch_as(run, &stored).await?;
            pages.push(page.entries);
            link = page.link;
        }
        Ok(pages.into_iter().rev().flatten().collect())
    }
}
