//! Projects and their immutable revisions.

use std::collections::{HashMap, VecDeque};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use bytes::Bytes;
use oncue_model::Time;
use oncue_model::project::Project;
use oncue_model::project::bundle::Bundle;
use oncue_model::values::name::Name;
use parking_lot::Mutex;

use crate::definitions::RunTimeSummary;
use crate::ports::{Expect, ITEM_BYTES, Index, Item, Key};
use crate::redactor::Redactor;
use crate::release::{self, no_project};
use crate::{Engine, Error, Result, codec};

const COMPILED: usize = 64;
const COMPILED_BYTES: usize = 2 * oncue_model::limits::REVISION_BYTES;

/// What holds for a project as long as its pointer stays the same.
pub(crate) struct Live {
    pub project: Arc<Project>,
    pub run_time: RunTimeSummary,
    /// Hooks or the event bus may want to hear of what happens.
    pub is_watched: bool,
    /// By revision, with the time until which each is trusted.
    pub redactors: Mutex<HashMap<String, (Time, Arc<Redactor>)>>,
}

#[derive(Default)]
pub(crate) struct Cache {
    /// How often this process has changed a pointer. What was read before such a change is not cached.
    changes: AtomicU64,
    /// With the time until which each is trusted.
    current: Mutex<HashMap<Name, (Time, Arc<Live>)>>,
    /// Most recently used first.
    compiled: Mutex<VecDeque<Arc<Project>>>,
}

fn revision_key(project: &Name, revision: &str) -> Key {
    Key::new(release::partition(project), format!("revision/{revision}"))
}

fn outline_of(revision: &str) -> String {
    format!("{revision}.outline")
}

fn revision_blob(project: &Name, revision: &str) -> String {
    format!("revisions/{project}/{revision}")
}

impl Engine {
    /// The project's live revision.
    pub async fn project(&self, name: &Name) -> Result<Arc<Project>> {
        let project = self.live(name).await?.ok_or_else(|| no_project(name))?.project.clone();
        project.require_readable_settings().map_err(Error::Unreadable)?;
        Ok(project)
    }

    /// It may be as old as [`Tuning::revision_ttl`](crate::Tuning::revision_ttl).
    pub(crate) async fn live(&self, name: &Name) -> Result<Option<Arc<Live>>> {
        let now = self.now();
        let until = now + self.tuning.revision_ttl;
        let is_fresh = |(trusted, _): &&(Time, Arc<Live>)| now < *trusted && *trusted <= until;
        if let Some((_, live)) = self.projects.current.lock().get(name).filter(is_fresh) {
            return Ok(Some(live.clone()));
        }
        let changes = self.projects.changes.load(Ordering::SeqCst);
        let Some(pointer) = self.pointer(name).await?.filter(|pointer| !pointer.destroying) else {
            return Ok(None);
        };
        let project = self.revision(name, &pointer.revision).await?;
        let run_time = pointer.value.run_time;
        let is_watched = project.is_watched() || run_time.has_hooks;
        let live = Arc::new(Live { project, run_time, is_watched, redactors: Mutex::default() });
        let mut current = self.projects.current.lock();
        if changes == self.projects.changes.load(Ordering::SeqCst) {
            current.insert(name.clone(), (until, live.clone()));
        }
        Ok(Some(live))
    }

    /// After this, no other process goes by a pointer that has just been replaced.
    pub(crate) fn cache_delay(&self) -> Duration {
        self.tuning.revision_ttl.min(Duration::from_secs(2)) + Duration::from_secs(1)
    }

    /// The live revision as the store has it now.
    pub async fn live_project(&self, name: &Name) -> Result<Option<Arc<Project>>> {
        match self.pointer(name).await?.filter(|pointer| !pointer.destroying) {
            Some(pointer) => self.revision(name, &pointer.revision).await.map(Some),
            None => Ok(None),
        }
    }

    pub async fn revision(&self, name: &Name, revision: &str) -> Result<Arc<Project>> {
        if let Some(project) = self.projects.recall(name, revision) {
            return Ok(project);
        }
        let gone = || Error::NotFound(format!("revision {revision} of project `{name}` is gone"));
        let stored = if self.tuning.documents { revision.to_owned() } else { outline_of(revision) };
        let mut data = self.ports.store.get(&revision_key(name, &stored)).await?.ok_or_else(gone)?.data;
        if codec::decode(&data)?.is_empty() {
            data = self.ports.blobs.get(&revision_blob(name, &stored)).await?.ok_or_else(gone)?;
        }
        let bundle = Bundle::unpack(codec::decode(&data)?.into_owned().into());
        let bundle = bundle.ok_or_else(|| Error::Unreadable(format!("revision {revision} is damaged")))?;
        Ok(self.projects.remember(Arc::new(Project::stored(name, revision.to_owned(), bundle))))
    }

    pub(crate) async fn store_revision(&self, project: &Project) -> Result<()> {
        self.hold_revision(project.name(), &project.revision, project.config.retention_days).await?;
        self.store_bundle(project.name(), &project.revision, &project.bundle).await?;
        self.store_bundle(project.name(), &outline_of(&project.revision), &project.bundle.outline()).await
    }

    pub(crate) async fn delete_revision(&self, project: &Name, revision: &str) -> Result<()> {
        for name in [revision, &outline_of(revision)] {
            self.ports.blobs.delete(&revision_blob(project, name)).await?;
            self.delete(&revision_key(project, name)).await?;
        }
        Ok(())
    }

    /// A small bundle is an item, which spares a cold function the connection to the blobs.
    async fn store_bundle(&self, project: &Name, name: &str, bundle: &Bundle) -> Result<()> {
        let mut data: Bytes = codec::encode(&bundle.pack(), 0)?;
        if data.len() > ITEM_BYTES {
            // The revision's hold leads the sweep to this blob, so it is durable first.
            self.ports.store.sync().await?;
            self.ports.blobs.put(&revision_blob(project, name), data).await?;
            data = codec::encode(&[], 0)?;
        }
        let item =
            Item { key: revision_key(project, name), version: self.random(), data, index: Index::default() };
        self.ports.store.put(item, Expect::Anything).await.map(drop)
    }
}

impl Cache {
    fn recall(&self, name: &Name, revision: &str) -> Option<Arc<Project>> {
        let mut compiled = self.compiled.lock();
        let at =
            compiled.iter().position(|project| project.revision == revision && project.name() == name)?;
        let project = compiled.remove(at)?;
        compiled.push_front(project.clone());
        Some(project)
    }

    pub fn forget(&self, name: &Name) {
        self.changes.fetch_add(1, Ordering::SeqCst);
        self.current.lock().remove(name);
    }

    pub fn remember(&self, project: Arc<Project>) -> Arc<Project> {
        let mut compiled = self.compiled.lock();
        compiled.push_front(project.clone());
        let mut size = 0;
        let fitting = compiled.iter().take(COMPILED).take_while(|project| {
            size += project.bundle.size();
            size <= COMPILED_BYTES
        });
        let kept = fitting.count().max(1);
        compiled.truncate(kept);
        project
    }
}
