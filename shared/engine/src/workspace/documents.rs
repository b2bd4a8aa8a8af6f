//! The documents that runs write. Each is a record of its own, so a write costs the same however many there
//! are.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use oncue_model::limits;
use oncue_model::values::name::{InnerPath, Name};
use serde::{Deserialize, Serialize};

use super::{Workspace, Workspaces};
use crate::ports::Key;
use crate::storage::{Collection, Record, RecordKey, Storage, WithContent};
use crate::{Error, Result};

/// How many conditional writes a document remembers.
const REMEMBERED: usize = 16;
const PER_READ: usize = 500;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Versions {
    version: u64,
    /// The latest conditional writes, so that one which is repeated is not taken for a conflict with itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    writes: Vec<PastWrite>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct PastWrite {
    write: u64,
    /// The version that it made.
    made: u64,
}

impl Record for Versions {}

impl Versions {
    /// Counts a write in. The error is the answer to a write that changes nothing.
    fn after_write(mut self, condition: Option<Condition>) -> Result<Self, Written> {
        if let Some(condition) = condition.filter(|condition| condition.version != self.version) {
            return Err(match self.writes.iter().find(|past| past.write == condition.write) {
                Some(past) => Written::Done { version: past.made },
                None => Written::Conflict { version: self.version },
            });
        }
        self.version += 1;
        self.writes
            .extend(condition.map(|condition| PastWrite { write: condition.write, made: self.version }));
        self.writes.drain(..self.writes.len().saturating_sub(REMEMBERED));
        Ok(self)
    }
}

/// A write that holds only if the document is as its writer read it.
#[derive(Clone, Copy, Debug)]
pub struct Condition {
    /// 0 if there must be no document.
    pub version: u64,
    /// The same each time that this write is tried.
    pub write: u64,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Written {
    Done { version: u64 },
    Conflict { version: u64 },
}

pub struct Document {
    pub bytes: Bytes,
    pub version: u64,
}

pub struct Documents {
    pub(crate) storage: Arc<Storage>,
    pub(crate) workspaces: Arc<Workspaces>,
}

fn key(project: &Name, path: &InnerPath) -> Key {
    RecordKey::Document(project.clone(), path.clone()).into()
}

impl Documents {
    /// Format 1 has all documents in one workspace. Each counts as version 1 until it is written again.
    fn of_format_1(&self, project: &Name) -> Workspace<'_> {
        self.workspaces.open_internal(project, "_documents")
    }

    pub async fn read(&self, project: &Name, path: &InnerPath) -> Result<Option<Document>> {
        let Some(record) = self.storage.get::<WithContent<Versions>>(&key(project, path)).await? else {
            return Ok(self
                .of_format_1(project)
                .file(path)
                .await?
                .map(|bytes| Document { bytes, version: 1 }));
        };
        let found = self.storage.read_content(record).await?;
        Ok(found.map(|(versions, bytes)| Document { bytes, version: versions.version }))
    }

    pub async fn write(
        &self,
        project: &Name,
        path: &InnerPath,
        bytes: Bytes,
        condition: Option<Condition>,
    ) -> Result<Written> {
        if bytes.len() > limits::REPLY_BYTES {
            return Err(Error::TooLarge("the document is over the limit of 16 MiB".into()));
        }
        let key = key(project, path);
        let current = self.storage.get(&key).await?;
        let is_of_format_1 =
            current.is_none() && !self.of_format_1(project).entries(|other| other == path).await?.is_empty();
        let mut written = Written::Conflict { version: 0 };
        let change = |before: Option<&Versions>| {
            let before =
                before.cloned().unwrap_or(Versions { version: is_of_format_1.into(), writes: Vec::new() });
            let after = before.after_write(condition);
            written = after
                .as_ref()
                .map_or_else(|answer| *answer, |after| Written::Done { version: after.version });
            Ok(after.ok())
        };
        self.storage.write_content(project, &key, current, &bytes, change).await?;
        Ok(written)
    }

    /// The sizes of those whose path starts with `prefix`.
    pub async fn sizes(&self, project: &Name, prefix: &str) -> Result<BTreeMap<String, usize>> {
        // No path is like this, and no key may be.
        if prefix.len() > limits::KEY_BYTES || prefix.contains(char::is_control) {
            return Ok(BTreeMap::new());
        }
        let earlier = self.of_format_1(project).entries(|path| path.starts_with(prefix)).await?;
        let mut sizes: BTreeMap<_, _> =
            earlier.into_iter().map(|(path, entry)| (path.to_string(), entry.size)).collect();
        let mut records = self
            .storage
            .scan::<WithContent<Versions>>(Collection::Documents(project.clone(), prefix.to_owned()));
        while let Some(page) = records.next_page(PER_READ).await? {
            sizes.extend(page.into_iter().map(|record| (record.key.sort, record.value.size)));
        }
        Ok(sizes)
    }
}
