//! Deleting the blobs that no record names.
//!
//! Before a write uploads blobs, or may leave some without a record, it lists them in a note with a due time.
//! When it knows how it has ended, it deletes those that are not named, and then the note. If it never
//! finds out, the sweep does. A blob that its record does not name is never named again, as each try of a
//! write uploads under new names.

use std::collections::BTreeSet;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::time::HOUR;
use serde::{Deserialize, Serialize};

use crate::ports::{Expect, Index, Key};
use crate::records::Record;
use crate::{Engine, Error, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Suspects {
    /// Blobs that the workspace with this key may name.
    Workspace { key: (String, String), blobs: Vec<String> },
    /// The folder of one generation of a workspace, which may have been deleted.
    Generation { key: (String, String), folder: String },
    /// Blobs that the record with this key may have as its content.
    Content { key: (String, String), blobs: Vec<String> },
    /// The folder of a job, which nothing needs for long.
    Job(String),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Note {
    due: Time,
    suspects: Suspects,
}

impl Record for Note {
    fn index(&self) -> Index {
        Index { due: Some(self.due), ..Index::default() }
    }
}

#[derive(Clone, Debug)]
pub struct Cleanup {
    key: Key,
    note: Note,
}

pub(crate) fn pair(key: &Key) -> (String, String) {
    (key.partition.clone(), key.sort.clone())
}

impl Cleanup {
    /// Comes before the write that would name the blobs. Any later, the sweep may be deleting them.
    pub(crate) fn require_in_time(&self, now: Time) -> Result<()> {
        if now + HOUR / 2 < self.note.due {
            Ok(())
        } else {
            Err(Error::Unavailable("storing the files took too long".into()))
        }
    }
}

impl Engine {
    pub(crate) async fn plan_cleanup(&self, project: &Name, suspects: Suspects) -> Result<Cleanup> {
        let key = Key::new(format!("cleanup/{project}/{}", self.fresh_name()), "note");
        let note = Note { due: self.now() + HOUR, suspects };
        self.put(key.clone(), note.clone(), Expect::Anything).await?;
        self.ports.store.sync().await?;
        Ok(Cleanup { key, note })
    }

    /// For a write that can no longer land. What fails here is left to the sweep.
    pub async fn clean_up(&self, cleanup: Cleanup) {
        if let Err(error) = self.delete_unnamed(&cleanup).await {
            tracing::debug!(%error, "the sweep will delete these files");
        }
    }

    pub(crate) async fn review_cleanup(&self, partition: &str) -> Result<()> {
        match self.get::<Note>(&Key::new(partition, "note")).await?.filter(|note| note.due <= self.now()) {
            Some(note) => self.delete_unnamed(&Cleanup { key: note.key, note: note.value }).await,
            None => Ok(()),
        }
    }

    async fn delete_unnamed(&self, cleanup: &Cleanup) -> Result<()> {
        let key_of = |(partition, sort): &(String, String)| Key::new(partition, sort);
        match &cleanup.note.suspects {
            Suspects::Workspace { key, blobs } => {
                self.delete_except(blobs, self.workspace_blobs(&key_of(key)).await?).await?
            }
            Suspects::Content { key, blobs } => {
                self.delete_except(blobs, self.content_blob(&key_of(key)).await?.into_iter().collect())
                    .await?
            }
            Suspects::Generation { key, folder }
                if self.workspace_folder(&key_of(key)).await?.as_ref() == Some(folder) => {}
            Suspects::Generation { folder, .. } | Suspects::Job(folder) => {
                self.ports.store.sync().await?;
                self.ports.blobs.delete_folder(folder).await?;
            }
        }
        self.delete(&cleanup.key).await
    }

    async fn delete_except(&self, blobs: &[String], named: BTreeSet<String>) -> Result<()> {
        // The record that was read must outlast a crash, or an earlier one could come back without its blobs.
        self.ports.store.sync().await?;
        for blob in blobs.iter().filter(|blob| !named.contains(*blob)) {
            self.ports.blobs.delete(blob).await?;
        }
        Ok(())
    }
}
