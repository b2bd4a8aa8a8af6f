//! Records that carry bytes of any size: small ones inside the record, large ones in a blob that it names.

use std::collections::BTreeSet;

use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use bytes::Bytes;
use oncue_model::values::name::Name;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{BlobFolder, Cleanup, CleanupNote, Decision, ITEM_PACKED_BYTES, Owner, Record, Saved, Storage};
use crate::ports::{Index, Key};
use crate::{Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Content {
    Text(String),
    Base64(String),
    Blob(String),
}

impl Content {
    fn blob(&self) -> Option<String> {
        if let Self::Blob(name) = self { Some(name.clone()) } else { None }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct WithContent<T> {
    pub metadata: T,
    pub size: usize,
    content: Content,
}

impl<T: Record> Record for WithContent<T> {
    fn index(&self, key: &Key) -> Index {
        self.metadata.index(key)
    }
}

/// Reads as any metadata.
#[derive(Clone, Serialize, Deserialize)]
struct AnyMetadata {}

impl Record for AnyMetadata {}

impl Storage {
    /// The metadata and the bytes of a record that has been `read`. If a writer has replaced the bytes since,
    /// both are of the newer version.
    pub async fn read_content<T: Record>(&self, read: Saved<WithContent<T>>) -> Result<Option<(T, Bytes)>> {
        let with_bytes = |current: Option<Saved<WithContent<T>>>| async move {
            let Some(current) = current else { return Ok(Some(None)) };
            let WithContent { metadata, content, .. } = current.value;
            let bytes = match content {
                Content::Text(text) => Some(text.into()),
                Content::Base64(text) => {
                    Some(BASE64_STANDARD.decode(text).map_err(Error::unreadable)?.into())
                }
                Content::Blob(name) => self.blobs.get(&name).await?,
            };
            Ok(bytes.map(|bytes| Some((metadata, bytes))))
        };
        let key = read.key.clone();
        self.read_with_blobs(&key, Some(read), with_bytes).await
    }

    /// Stores `bytes` with the metadata that `change` gives, or leaves the record alone if it gives none.
    /// `current` is the record as the caller has read it. Gives what is there afterwards.
    pub async fn write_content<T: Record>(
        &self,
        project: &Name,
        key: &Key,
        current: Option<Saved<WithContent<T>>>,
        bytes: &Bytes,
        mut change: impl FnMut(Option<&T>) -> Result<Option<T>>,
    ) -> Result<Option<Saved<WithContent<T>>>> {
        let cleanups = &Mutex::new(Vec::new());
        let decide = |current: Option<Saved<WithContent<T>>>| {
            let metadata = change(current.as_ref().map(|current| &current.metadata));
            let replaced = current.and_then(|current| current.content.blob());
            async move {
                let Some(metadata) = metadata? else { return Ok(Decision::Keep(())) };
                let content = self.content_of(project, bytes);
                let cleanup = self.upload_content(project, key, &content, bytes, replaced).await?;
                let mut record = self.encode(WithContent { metadata, size: bytes.len(), content })?;
                if let Some(cleanup) = cleanup {
                    record = record.naming(&cleanup);
                    cleanups.lock().push(cleanup);
                }
                Ok(Decision::Put(record, ()))
            }
        };
        let written = self.compare_and_swap(key, current, decide).await?.record;
        let cleanups = std::mem::take(&mut *cleanups.lock());
        self.try_to_clean_up(&cleanups, self.blobs_of_content(key)).await;
        Ok(written)
    }

    fn content_of(&self, project: &Name, bytes: &[u8]) -> Content {
        if bytes.len() > ITEM_PACKED_BYTES {
            return Content::Blob(BlobFolder::Contents.name(project, self.fresh_name()));
        }
        match std::str::from_utf8(bytes) {
            Ok(text) => Content::Text(text.to_owned()),
            Err(_) => Content::Base64(BASE64_STANDARD.encode(bytes)),
        }
    }

    /// Uploads the bytes if `content` names a blob. Gives the clean-up of that blob and the `replaced` one,
    /// if any.
    async fn upload_content(
        &self,
        project: &Name,
        key: &Key,
        content: &Content,
        bytes: &Bytes,
        replaced: Option<String>,
    ) -> Result<Option<Cleanup>> {
        let blobs: Vec<_> = content.blob().into_iter().chain(replaced).collect();
        if blobs.is_empty() {
            return Ok(None);
        }
        let note = CleanupNote::for_blobs(Owner::Content(key.clone()), blobs, self.now());
        let cleanup = self.plan_cleanup(project, note).await?;
        if let Some(blob) = content.blob() {
            self.blobs.put(&blob, bytes.clone()).await?;
        }
        Ok(Some(cleanup))
    }

    /// The blob that the record at `key` names, if any.
    pub async fn blobs_of_content(&self, key: &Key) -> Result<BTreeSet<String>> {
        let record = self.get::<WithContent<AnyMetadata>>(key).await?;
        Ok(record.and_then(|record| record.content.blob()).into_iter().collect())
    }
}
