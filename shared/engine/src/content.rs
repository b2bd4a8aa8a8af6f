//! Records that carry bytes of any size: small ones inside the record, large ones in a blob that it names.

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use oncue_model::values::name::Name;
use serde::{Deserialize, Serialize};

use crate::cleanup::{Suspects, pair};
use crate::ports::{Index, Key};
use crate::records::{Contention, Put, Record, Saved, unchanged};
use crate::stored::ITEM_PACKED_BYTES;
use crate::{Engine, Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Content {
    Text(String),
    Base64(String),
    Blob(String),
}

impl Content {
    fn blob(&self) -> Option<&String> {
        if let Self::Blob(name) = self { Some(name) } else { None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WithContent<T> {
    pub about: T,
    pub size: usize,
    content: Content,
}

impl<T: Record> Record for WithContent<T> {
    fn index(&self) -> Index {
        self.about.index()
    }
}

/// Stands for whatever a record says about its content.
#[derive(Clone, Serialize, Deserialize)]
struct Unread {}

impl Record for Unread {}

impl Engine {
    /// The record and its bytes.
    pub(crate) async fn read_content<T: Record>(
        &self,
        key: &Key,
    ) -> Result<Option<(Saved<WithContent<T>>, Bytes)>> {
        self.with_bytes(key, self.get(key).await?).await
    }

    /// Adds the bytes to a record that has been read. If a writer has replaced them, the record is read again.
    pub(crate) async fn with_bytes<T: Record>(
        &self,
        key: &Key,
        mut found: Option<Saved<WithContent<T>>>,
    ) -> Result<Option<(Saved<WithContent<T>>, Bytes)>> {
        let mut contention = Contention::default();
        while let Some(record) = found {
            let bytes = match &record.content {
                Content::Text(text) => Some(text.clone().into()),
                Content::Base64(text) => Some(
                    BASE64_STANDARD
                        .decode(text)
                        .map_err(|error| Error::Unreadable(error.to_string()))?
                        .into(),
                ),
                Content::Blob(name) => self.ports.blobs.get(name).await?,
            };
            if let Some(bytes) = bytes {
                return Ok(Some((record, bytes)));
            }
            found = contention.next(self, key, self.get(key).await?).await?;
        }
        Ok(None)
    }

    /// Stores `bytes` with what `change` says about them, or leaves the record alone if it gives `None`.
    /// The answer is what is there afterwards.
    pub(crate) async fn write_content<T: Record>(
        &self,
        project: &Name,
        key: &Key,
        bytes: &Bytes,
        mut change: impl FnMut(Option<&T>) -> Result<Option<T>>,
    ) -> Result<Option<Saved<WithContent<T>>>> {
        let mut current = self.get::<WithContent<T>>(key).await?;
        let mut contention = Contention::default();
        while let Some(about) = change(current.as_ref().map(|record| &record.about))? {
            let content = match std::str::from_utf8(bytes) {
                _ if bytes.len() > ITEM_PACKED_BYTES => {
                    Content::Blob(format!("contents/{project}/{}", self.fresh_name()))
                }
                Ok(text) => Content::Text(text.to_owned()),
                Err(_) => Content::Base64(BASE64_STANDARD.encode(bytes)),
            };
            let replaced = current.as_ref().and_then(|record| record.content.blob());
            let blobs: Vec<_> = content.blob().into_iter().chain(replaced).cloned().collect();
            let cleanup = match blobs.is_empty() {
                true => None,
                false => Some(self.plan_cleanup(project, Suspects::Content { key: pair(key), blobs }).await?),
            };
            if let Some((blob, cleanup)) = content.blob().zip(cleanup.as_ref()) {
                self.ports.blobs.put(blob, bytes.clone()).await?;
                cleanup.require_in_time(self.now())?;
            }
            let record = WithContent { about, size: bytes.len(), content };
            let put = self.put(key.clone(), record, unchanged(current.as_ref())).await?;
            if let Some(cleanup) = cleanup {
                self.clean_up(cleanup).await;
            }
            match put {
                Put::Done(written) => return Ok(Some(written)),
                Put::Conflict(found) => current = contention.next(self, key, found).await?,
            }
        }
        Ok(current)
    }

    pub(crate) async fn content_blob(&self, key: &Key) -> Result<Option<String>> {
        Ok(self.get::<WithContent<Unread>>(key).await?.and_then(|record| record.content.blob().cloned()))
    }
}
