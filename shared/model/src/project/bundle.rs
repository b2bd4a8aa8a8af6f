//! The documents of a revision: the project's own files, and those of its kits and tenant folder that they
//! do not hide.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use crate::Json;
use crate::definitions::config;
use crate::definitions::environment::CHOICE;
use crate::parse::problem::Problem;
use crate::parse::text::utf8_text;
use crate::values::folder::Folder;
use crate::values::name::InnerPath;
use crate::values::permission::Author;
use crate::values::revision::RevisionId;

#[derive(Clone, Debug, PartialEq)]
pub struct Document {
    /// The kit or tenant folder that it came from, as oncue.yaml names it. Empty for the project's own.
    pub layer: String,
    pub bytes: Bytes,
    /// Revisions of format 1 also hold the definitions that were written at run time, each with its author.
    pub author: Option<Author>,
}

/// The folder that holds the oncue.yaml of each layer after the first. No user's document can be there.
pub const LAYER_SETTINGS: &str = ".layers/";

/// Whether `path` is the file of a project's settings, however its name is spelled.
pub fn is_config(path: &str) -> bool {
    [config::FILE, "oncue.yml"].iter().any(|name| path.eq_ignore_ascii_case(name))
}

/// Whether oncue itself put the document there.
pub fn is_internal(path: &str) -> bool {
    path.starts_with(LAYER_SETTINGS) || path == CHOICE
}

/// A document's path, layer, size and author in a packed bundle. The fields have no names because it is
/// stored as a JSON array, from which the revision's id is computed.
#[derive(Serialize, Deserialize)]
struct IndexEntry(InnerPath, String, usize, Option<Author>);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Bundle {
    pub documents: BTreeMap<InnerPath, Document>,
}

impl Bundle {
    pub fn add(&mut self, layer: &str, path: InnerPath, bytes: Bytes) {
        self.documents.insert(path, Document { layer: layer.to_owned(), bytes, author: None });
    }

    /// Adds the documents of a later layer that this bundle lacks. A definition is hidden by one of
    /// the same name, however its file is spelled.
    pub fn cascade(&mut self, later: Self) {
        let paths: Vec<_> = self.documents.keys().cloned().collect();
        let defined: BTreeSet<_> = paths.iter().filter_map(|path| Folder::of(path)).collect();
        for (path, document) in later.documents {
            if is_config(&path) {
                let moved = format!("{LAYER_SETTINGS}{}.yaml", self.documents.len());
                if let Ok(moved) = moved.parse() {
                    self.documents.insert(moved, document);
                }
            } else if !Folder::of(&path).is_some_and(|definition| defined.contains(&definition)) {
                self.documents.entry(path).or_insert(document);
            }
        }
    }

    /// Without the definitions that were written at run time.
    pub fn files_only(&self) -> Self {
        let mut files = self.clone();
        files.documents.retain(|_, document| document.author.is_none());
        files
    }

    pub fn environment(&self) -> Option<&str> {
        self.text(CHOICE)?.ok()
    }

    pub fn choose_environment(&mut self, name: &str) {
        if let Ok(path) = CHOICE.parse() {
            self.add("", path, name.to_owned().into());
        }
    }

    pub fn size(&self) -> usize {
        self.documents.values().map(|document| document.bytes.len()).sum()
    }

    /// The same documents, with all but the definitions emptied.
    pub fn outline(&self) -> Self {
        let mut outline = self.clone();
        for (path, document) in &mut outline.documents {
            if !is_config(path) && !is_internal(path) && Folder::of(path).is_none() {
                document.bytes.clear();
            }
        }
        outline
    }

    /// The path of the file that the document came from, relative to the project's folder, for messages.
    pub fn origin(&self, path: &str) -> String {
        match self.documents.get(path) {
            Some(document) if !document.layer.is_empty() => {
                let path = if path.starts_with(LAYER_SETTINGS) { config::FILE } else { path };
                format!("{}/{path}", document.layer.trim_end_matches('/'))
            }
            _ => path.to_owned(),
        }
    }

    /// A document as text. `None` if there is no such document.
    pub fn text(&self, path: &str) -> Option<Result<&str, Problem>> {
        self.documents.get(path).map(|document| utf8_text(&self.origin(path), &document.bytes))
    }

    /// A line of JSON that lists the documents, then their bytes. Equal bundles give equal bytes.
    pub fn pack(&self) -> Vec<u8> {
        let entries = self.documents.iter().map(|(path, document)| {
            IndexEntry(path.clone(), document.layer.clone(), document.bytes.len(), document.author.clone())
        });
        let index: Vec<_> = entries.collect();
        let mut packed = format!("{}\n", Json::of(&index)).into_bytes();
        for document in self.documents.values() {
            packed.extend_from_slice(&document.bytes);
        }
        packed
    }

    pub fn unpack(mut packed: Bytes) -> Option<Self> {
        let first_line = packed.split_to(memchr::memchr(b'\n', &packed)? + 1);
        let index: Vec<IndexEntry> = serde_json::from_slice(&first_line).ok()?;
        let mut bundle = Self::default();
        for IndexEntry(path, layer, size, author) in index {
            if size > packed.len() {
                return None;
            }
            let bytes = packed.split_to(size);
            bundle.documents.insert(path, Document { layer, bytes, author });
        }
        Some(bundle)
    }

    /// The revision's id, which depends on its content alone.
    pub fn id(&self) -> RevisionId {
        RevisionId::of(&self.pack())
    }
}
