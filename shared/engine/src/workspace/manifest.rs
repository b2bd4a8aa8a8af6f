//! The list of a workspace's files, and the pure changes to it.
//!
//! Files lie in *packs*: immutable blobs that each hold the bytes of several files, one after the other.

use std::collections::BTreeMap;

use bytes::Bytes;
use oncue_model::limits;
use oncue_model::values::name::InnerPath;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// With more packs than this, the smaller half become one.
const PACKS: usize = 32;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Kind {
    File,
    Executable,
    Folder,
    /// Its content is where it leads.
    Link,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Content {
    pub kind: Kind,
    /// In seconds since the epoch.
    pub modified: u64,
    pub bytes: Bytes,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub modified: u64,
    pub size: usize,
    pack: String,
    pack_size: usize,
    offset: usize,
}

impl Entry {
    /// `packs` has the bytes of its pack, unless it is empty.
    pub(super) fn content(&self, packs: &BTreeMap<String, Bytes>) -> Content {
        let bytes = packs.get(&self.pack).map(|pack| pack.slice(self.offset..self.offset + self.size));
        Content { kind: self.kind, modified: self.modified, bytes: bytes.unwrap_or_default() }
    }
}

pub type Manifest = BTreeMap<InnerPath, Entry>;
/// `None` deletes.
pub type Changes = BTreeMap<InnerPath, Option<Content>>;

/// The packs that a manifest needs, with how many of their bytes.
pub(super) fn packs(manifest: &Manifest) -> BTreeMap<String, usize> {
    let mut packs = BTreeMap::new();
    for entry in manifest.values().filter(|entry| entry.size > 0) {
        *packs.entry(entry.pack.clone()).or_default() += entry.size;
    }
    packs
}

/// The pack for these changes.
pub(super) fn pack_of(changes: &Changes) -> Bytes {
    changes.values().flatten().map(|content| &content.bytes[..]).collect::<Vec<_>>().concat().into()
}

/// The manifest after `changes`, whose bytes are in the pack named `pack`.
pub(super) fn changed(mut manifest: Manifest, changes: &Changes, pack: &str) -> Result<Manifest> {
    let pack_size = changes.values().flatten().map(|content| content.bytes.len()).sum();
    let mut offset = 0;
    for (path, content) in changes {
        let Some(Content { kind, modified, bytes }) = content else {
            manifest.remove(path);
            continue;
        };
        let entry = Entry {
            kind: *kind,
            modified: *modified,
            size: bytes.len(),
            pack: pack.into(),
            pack_size,
            offset,
        };
        manifest.insert(path.clone(), entry);
        offset += bytes.len();
    }
    check(&manifest)?;
    Ok(manifest)
}

fn check(manifest: &Manifest) -> Result<()> {
    let is_not_a_folder = |path: &&str| manifest.get(*path).is_some_and(|entry| entry.kind != Kind::Folder);
    for path in manifest.keys() {
        let mut parents = path.match_indices('/').map(|(end, _)| &path[..end]);
        if let Some(parent) = parents.find(is_not_a_folder) {
            return Err(Error::Invalid(format!(
                "`{path}` cannot be inside `{parent}`, which is not a folder"
            )));
        }
    }
    let size: usize = manifest.values().map(|entry| entry.size).sum();
    if size > limits::WORKSPACE_BYTES || manifest.len() > limits::WORKSPACE_FILES {
        let why =
            format!("the workspace would be over its limit of 256 MiB and {} files", limits::WORKSPACE_FILES);
        return Err(Error::TooLarge(why));
    }
    Ok(())
}

/// The files of packs that are mostly dead or too many, other than the `newest`. They move to a new pack, so
/// that a workspace takes at most twice its size and a few requests to read.
pub(super) fn to_repack(manifest: &Manifest, newest: &str) -> Manifest {
    let mut live_bytes = packs(manifest);
    live_bytes.remove(newest);
    let mut smallest: Vec<_> = live_bytes.keys().collect();
    smallest.sort_by_key(|pack| live_bytes[*pack]);
    smallest.truncate(if smallest.len() > PACKS { PACKS / 2 } else { 0 });
    let mut moving = manifest.clone();
    moving.retain(|_, entry| {
        let is_mostly_dead = live_bytes.get(&entry.pack).is_some_and(|live| 2 * live < entry.pack_size);
        is_mostly_dead || smallest.contains(&&entry.pack)
    });
    moving
}
