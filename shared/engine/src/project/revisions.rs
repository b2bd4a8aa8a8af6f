//! Storing and loading a project's revisions, which never change.

use std::collections::VecDeque;
use std::sync::Arc;

use oncue_model::project::Project;
use oncue_model::project::bundle::Bundle;
use oncue_model::values::name::Name;
use oncue_model::values::revision::RevisionId;
use parking_lot::Mutex;

use crate::ports::{ITEM_BYTES, Key};
use crate::run::Runs;
use crate::storage::{BlobFolder, RecordKey, Storage, codec};
use crate::{Error, Result};

/// How many revisions, of how many bytes together, a process keeps compiled.
const COMPILED: usize = 64;
const COMPILED_BYTES: usize = 2 * oncue_model::limits::REVISION_BYTES;

pub struct Revisions {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) compiled: Arc<CompiledRevisions>,
    /// Without this, only outlines are loaded.
    pub(crate) loads_documents: bool,
}

/// A revision is stored twice: whole, and as an outline that has only its definitions.
struct StoredBundle {
    key: Key,
    /// Where it is if it is too large for its item, which is then empty.
    blob: String,
}

impl StoredBundle {
    fn of(project: &Name, revision: &RevisionId, is_whole: bool) -> Self {
        let name = if is_whole { revision.to_string() } else { format!("{revision}.outline") };
        Self {
            blob: BlobFolder::Revisions.name(project, &name),
            key: RecordKey::Revision(project.clone(), name).into(),
        }
    }
}

impl Revisions {
    pub async fn get(&self, project: &Name, revision: &RevisionId) -> Result<Arc<Project>> {
        if let Some(compiled) = self.compiled.get(project, revision) {
            return Ok(compiled);
        }
        let gone = || Error::NotFound(format!("revision {revision} of project `{project}` is gone"));
        let stored = StoredBundle::of(project, revision, self.loads_documents);
        let mut data = self.storage.get_bytes(&stored.key).await?.ok_or_else(gone)?;
        if codec::decode(&data)?.is_empty() {
            data = self.storage.blobs.get(&stored.blob).await?.ok_or_else(gone)?;
        }
        let bundle = Bundle::unpack(codec::decode(&data)?.into_owned().into());
        let bundle = bundle.ok_or_else(|| Error::unreadable(format!("revision {revision} is damaged")))?;
        Ok(self.compiled.insert(Project::stored(project, revision.clone(), bundle)))
    }

    pub(crate) async fn store(&self, project: &Project) -> Result<()> {
        let name = project.name();
        self.hold(name, &project.revision, project.config.retention_days).await?;
        self.store_bundle(StoredBundle::of(name, &project.revision, true), &project.bundle).await?;
        self.store_bundle(StoredBundle::of(name, &project.revision, false), &project.bundle.outline()).await
    }

    /// A small bundle is an item, which spares a cold function the connection to the blobs.
    async fn store_bundle(&self, stored: StoredBundle, bundle: &Bundle) -> Result<()> {
        let mut data = codec::encode(&bundle.pack(), 0)?;
        if data.len() > ITEM_BYTES {
            // The revision's hold leads the sweep to this blob, so it is durable first.
            self.storage.sync().await?;
            self.storage.blobs.put(&stored.blob, data).await?;
            data = codec::encode(&[], 0)?;
        }
        self.storage.put_bytes(stored.key, data).await
    }

    pub(super) async fn delete(&self, project: &Name, revision: &RevisionId) -> Result<()> {
        for is_whole in [true, false] {
            let stored = StoredBundle::of(project, revision, is_whole);
            self.storage.blobs.delete(&stored.blob).await?;
            self.storage.delete(&stored.key).await?;
        }
        Ok(())
    }
}

/// Most recently used first.
#[derive(Default)]
pub(crate) struct CompiledRevisions(Mutex<VecDeque<Arc<Project>>>);

impl CompiledRevisions {
    fn get(&self, name: &Name, revision: &RevisionId) -> Option<Arc<Project>> {
        let mut compiled = self.0.lock();
        let index =
            compiled.iter().position(|project| project.revision == *revision && project.name() == name)?;
        let project = compiled.remove(index)?;
        compiled.push_front(project.clone());
        Some(project)
    }

    pub fn insert(&self, project: Project) -> Arc<Project> {
        let project = Arc::new(project);
        let mut compiled = self.0.lock();
        compiled.push_front(project.clone());
        compiled.truncate(COMPILED);
        while compiled.len() > 1
            && compiled.iter().map(|own| own.bundle.size()).sum::<usize>() > COMPILED_BYTES
        {
            compiled.pop_back();
        }
        project
    }
}
