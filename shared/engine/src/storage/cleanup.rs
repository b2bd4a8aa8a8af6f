//! Deleting the blobs that no record names.
//!
//! Before a write uploads blobs, or may leave some without a record, it lists them in a note with a due time.
//! When it knows how it has ended, it deletes those that their owner does not name, and then the note. If it
//! never finds out, the sweep does. A blob that its owner does not name is never named again, as each try of
//! a write uploads under new names.

use std::collections::BTreeSet;
use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::time::HOUR;
use serde::{Deserialize, Serialize};

use super::{Record, RecordKey, RunRef, Storage, best_effort, is_default};
use crate::Result;
use crate::ports::{Index, Key};

/// A write that would name a note's blobs must land this long before the note is due.
const SAFETY_MARGIN: Duration = Duration::from_mins(30);

/// The record that may name the blobs of a note.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Owner {
    /// No record names the blobs. They are needed only until the note is due.
    Nobody,
    Workspace(Key),
    /// A document or a run-time definition.
    Content(Key),
    /// A run, or else the body with this key that its dispatch wrote first.
    Dispatch {
        run: RunRef,
        body: Key,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CleanupNote {
    pub due: Time,
    pub owner: Owner,
    #[serde(default, skip_serializing_if = "is_default")]
    pub blobs: Vec<String>,
    /// A folder of blobs, which is kept or deleted as a whole.
    #[serde(default, skip_serializing_if = "is_default")]
    pub folder: Option<String>,
}

impl CleanupNote {
    pub fn for_blobs(owner: Owner, blobs: Vec<String>, now: Time) -> Self {
        Self { due: now + HOUR, owner, blobs, folder: None }
    }

    pub fn for_folder(owner: Owner, folder: String, now: Time) -> Self {
        Self { folder: Some(folder), ..Self::for_blobs(owner, Vec::new(), now) }
    }
}

impl Record for CleanupNote {
    fn index(&self, _: &Key) -> Index {
        Index { due: Some(self.due), ..Index::default() }
    }

    /// Format 1 has notes only for the files of a dispatch, and for the payload of a signal.
    fn from_format_1(text: &str, key: &Key) -> serde_json::Result<Self> {
        #[derive(Deserialize)]
        struct Marker {
            due: Time,
            /// The partition of the dispatch's body.
            body: Option<String>,
            blob: Option<String>,
        }
        let Marker { due, body, blob } = serde_json::from_str(text)?;
        let blobs = Vec::from_iter(blob);
        let (Some(RecordKey::UploadCleanup(run)), Some(partition)) = (RecordKey::parse(key), body) else {
            return Ok(Self { due, owner: Owner::Nobody, blobs, folder: None });
        };
        let folder = Some(run.folder());
        Ok(Self { due, owner: Owner::Dispatch { run, body: Key::new(partition, "body") }, blobs, folder })
    }
}

/// A note that has been stored.
#[derive(Clone, Debug)]
pub(crate) struct Cleanup {
    pub key: Key,
    pub note: CleanupNote,
}

impl Cleanup {
    /// Any later, the sweep may be deleting the blobs by the time that a write which names them lands.
    pub(super) fn last_time_to_name(&self) -> Time {
        self.note.due - SAFETY_MARGIN
    }
}

impl Storage {
    /// Stores the note durably. It comes before the upload.
    pub async fn plan_cleanup(&self, project: &Name, note: CleanupNote) -> Result<Cleanup> {
        self.plan_cleanup_at(RecordKey::Cleanup(project.clone(), self.fresh_name()), note).await
    }

    pub async fn plan_cleanup_at(&self, key: RecordKey, note: CleanupNote) -> Result<Cleanup> {
        let key = Key::from(key);
        self.put(key.clone(), note.clone()).await?;
        self.sync().await?;
        Ok(Cleanup { key, note })
    }

    /// Deletes the note's blobs and folder, except those that are `named`, and then the note.
    pub async fn clean_up(&self, cleanup: &Cleanup, named: &BTreeSet<String>) -> Result<()> {
        // The owner as it was read must outlast a crash, or an earlier version could come back without its
        // blobs.
        self.sync().await?;
        for blob in cleanup.note.blobs.iter().filter(|blob| !named.contains(*blob)) {
            self.blobs.delete(blob).await?;
        }
        if let Some(folder) = cleanup.note.folder.as_ref().filter(|folder| !named.contains(*folder)) {
            self.blobs.delete_folder(folder).await?;
        }
        self.delete(&cleanup.key).await
    }

    /// For the writer, once its write can no longer land. `named` reads the owner. What fails is left to the
    /// sweep.
    pub async fn try_to_clean_up(
        &self,
        cleanups: &[Cleanup],
        named: impl Future<Output = Result<BTreeSet<String>>>,
    ) {
        if cleanups.is_empty() {
            return;
        }
        let clean_up_all = async {
            let named = named.await?;
            for cleanup in cleanups {
                self.clean_up(cleanup, &named).await?;
            }
            Result::<()>::Ok(())
        };
        best_effort(clean_up_all).await
    }
}
