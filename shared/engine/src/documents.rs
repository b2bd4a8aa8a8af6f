//! The documents that runs write. Each is a record of its own, so a write costs the same however many there are.

use std::collections::BTreeMap;

use bytes::Bytes;
use oncue_model::limits;
use oncue_model::values::name::{InnerPath, Name};
use serde::{Deserialize, Serialize};

use crate::content::WithContent;
use crate::ports::Key;
use crate::records::Record;
use crate::workspace::Workspace;
use crate::{Engine, Error, Result};

/// How many conditional writes a document remembers.
const REMEMBERED: usize = 16;
const PER_READ: usize = 500;

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Versions {
    version: u64,
    /// The latest conditional writes with the versions that they made, so that one which is repeated is
    /// not taken for a conflict with itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    writes: Vec<(u64, u64)>,
}

impl Record for Versions {}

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

pub struct Documents<'a> {
    engine: &'a Engine,
    project: &'a Name,
}

pub(crate) fn partition(project: &Name) -> String {
    format!("documents/{project}")
}

impl Engine {
    pub fn documents<'a>(&'a self, project: &'a Name) -> Documents<'a> {
        Documents { engine: self, project }
    }
}

impl Documents<'_> {
    fn key(&self, path: &InnerPath) -> Key {
        Key::new(partition(self.project), &**path)
    }

    /// Format 1 has all documents in one workspace. Each counts as version 1 until it is written again.
    fn of_format_1(&self) -> Workspace<'_> {
        self.engine.internal_workspace(self.project, "_documents")
    }

    /// The bytes and their version.
    pub async fn read(&self, path: &InnerPath) -> Result<Option<(Bytes, u64)>> {
        match self.engine.read_content::<Versions>(&self.key(path)).await? {
            Some((record, bytes)) => Ok(Some((bytes, record.about.version))),
            None => Ok(self.of_format_1().file(path).await?.map(|bytes| (bytes, 1))),
        }
    }

    pub async fn write(
        &self,
        path: &InnerPath,
        bytes: Bytes,
        condition: Option<Condition>,
    ) -> Result<Written> {
        if bytes.len() > limits::REPLY_BYTES {
            return Err(Error::TooLarge("the document is over the limit of 16 MiB".into()));
        }
        let key = self.key(path);
        let has_record = self.engine.get::<WithContent<Versions>>(&key).await?.is_some();
        let is_of_format_1 =
            !has_record && !self.of_format_1().read(|other| other == path, false).await?.is_empty();
        let mut written = Written::Conflict { version: 0 };
        let change = |before: Option<&Versions>| {
            let mut versions =
                before.cloned().unwrap_or(Versions { version: is_of_format_1.into(), writes: Vec::new() });
            if let Some(condition) = condition.filter(|condition| condition.version != versions.version) {
                written = match versions.writes.iter().find(|(write, _)| *write == condition.write) {
                    Some((_, version)) => Written::Done { version: *version },
                    None => Written::Conflict { version: versions.version },
                };
                return Ok(None);
            }
            versions.version += 1;
            versions.writes.extend(condition.map(|condition| (condition.write, versions.version)));
            versions.writes.drain(..versions.writes.len().saturating_sub(REMEMBERED));
            written = Written::Done { version: versions.version };
            Ok(Some(versions))
        };
        self.engine.write_content(self.project, &key, &bytes, change).await?;
        Ok(written)
    }

    /// The sizes of those whose path starts with `prefix`.
    pub async fn sizes(&self, prefix: &str) -> Result<BTreeMap<String, usize>> {
        // No path is like this, and no key may be.
        if prefix.len() > limits::KEY_BYTES || prefix.contains(char::is_control) {
            return Ok(BTreeMap::new());
        }
        let earlier = self.of_format_1().read(|path| path.starts_with(prefix), false).await?;
        let mut sizes: BTreeMap<_, _> =
            earlier.into_iter().map(|(path, (entry, _))| (path.to_string(), entry.size)).collect();
        let mut from = String::new();
        loop {
            let page = self
                .engine
                .range::<WithContent<Versions>>(&partition(self.project), prefix, &from, PER_READ)
                .await?;
            sizes.extend(page.iter().map(|record| (record.key.sort.clone(), record.size)));
            let Some(last) = page.get(PER_READ - 1) else { return Ok(sizes) };
            from = last.key.sort.clone();
        }
    }
}
