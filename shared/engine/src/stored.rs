//! A JSON value of any size, kept where it costs least.

use bytes::Bytes;
use oncue_model::Json;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::ports::Expect;
use crate::records::Record;
use crate::subject::RunRef;
use crate::{Engine, Error, Result};

/// Up to this, a value rides in the record that refers to it.
const INLINE_BYTES: usize = 2048;
/// Past this, compressed, a blob is cheaper than the write units of an item.
pub(crate) const ITEM_PACKED_BYTES: usize = 24_000;
/// Past this, compressing a value to find out is not worth the time.
pub(crate) const ITEM_PLAIN_BYTES: usize = 512_000;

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

impl Record for Json {}

/// Part of a long list, which leads on to another.
#[derive(Serialize, Deserialize)]
pub struct Page<Entries> {
    pub entries: Entries,
    pub link: Option<Stored>,
}

impl Engine {
    /// A name that no other writer has, so a worker that lost its lease overwrites nothing.
    pub(crate) fn fresh_name(&self) -> String {
        format!("{:016x}", self.random())
    }

    /// Stores a value among the run's parts, unless it is small.
    pub(crate) async fn keep(&self, run: &RunRef, value: Json) -> Result<Stored> {
        let size = value.size();
        if Stored::fits_inline(&value) {
            return Ok(Stored::Inline(value));
        }
        if size <= ITEM_PLAIN_BYTES {
            let (name, data) = (format!("value/{}", self.fresh_name()), self.encode(&value)?);
            if data.len() <= ITEM_PACKED_BYTES {
                self.put_encoded(run.part(&name), value, data, Expect::Anything).await?;
                return Ok(Stored::Item { name, size });
            }
        }
        self.keep_as_blob(run, &value).await
    }

    pub(crate) async fn keep_as_blob(&self, run: &RunRef, value: &Json) -> Result<Stored> {
        let name = self.fresh_name();
        self.put_blob(run, &name, Bytes::copy_from_slice(value.text().as_bytes())).await?;
        Ok(Stored::Blob { name, size: value.size() })
    }

    /// For values that the run's record no longer refers to.
    pub(crate) async fn delete_values(&self, run: &RunRef, values: &[Stored]) -> Result<()> {
        if values.iter().any(|value| matches!(value, Stored::Blob { .. })) {
            self.ports.store.sync().await?;
        }
        for value in values {
            match value {
                Stored::Inline(_) => {}
                Stored::Item { name, .. } => self.delete(&run.part(name)).await?,
                Stored::Blob { name, .. } => {
                    self.ports.blobs.delete(&format!("{}/{name}", run.folder())).await?
                }
            }
        }
        Ok(())
    }

    pub(crate) async fn put_blob(&self, run: &RunRef, name: &str, data: Bytes) -> Result<()> {
        self.ports.blobs.put(&format!("{}/{name}", run.folder()), data).await
    }

    pub(crate) async fn blob(&self, run: &RunRef, name: &str) -> Result<Bytes> {
        self.ports.blobs.get(&format!("{}/{name}", run.folder())).await?.ok_or_else(|| gone(run))
    }

    pub async fn fetch(&self, run: &RunRef, stored: &Stored) -> Result<Json> {
        match stored {
            Stored::Inline(value) => Ok(value.clone()),
            Stored::Item { name, .. } => Ok(self.get(&run.part(name)).await?.ok_or_else(|| gone(run))?.value),
            Stored::Blob { name, .. } => {
                serde_json::from_slice(&self.blob(run, name).await?).map_err(unreadable)
            }
        }
    }

    /// The entries of the page `newest` and of all before it, oldest first.
    pub async fn chain<T: DeserializeOwned>(&self, run: &RunRef, newest: Option<Stored>) -> Result<Vec<T>> {
        let (mut pages, mut link) = (Vec::new(), newest);
        while let Some(stored) = link {
            let page: Page<Vec<T>> = self.fetch_as(run, &stored).await?;
            pages.push(page.entries);
            link = page.link;
        }
        Ok(pages.into_iter().rev().flatten().collect())
    }

    pub async fn fetch_as<T: DeserializeOwned>(&self, run: &RunRef, stored: &Stored) -> Result<T> {
        self.fetch(run, stored).await?.read().map_err(unreadable)
    }
}

fn gone(run: &RunRef) -> Error {
    Error::NotFound(format!("a part of run {} is gone", run.id))
}

fn unreadable(error: serde_json::Error) -> Error {
    Error::Unreadable(error.to_string())
}
