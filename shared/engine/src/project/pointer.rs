//! Which revision of a project is live.

use std::collections::{BTreeSet, HashMap};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use oncue_model::Time;
use oncue_model::project::Project;
use oncue_model::values::name::Name;
use oncue_model::values::revision::RevisionId;
use oncue_model::values::secret::SecretName;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::Revisions;
use super::redactor::CachedRedactor;
use crate::ports::{Index, Key};
use crate::storage::{Record, RecordKey, Saved, Storage};
use crate::{Error, Result};

/// The one record that says what a project is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pointer {
    pub revision: RevisionId,
    /// Those before it, newest first.
    #[serde(default)]
    pub earlier: Vec<RevisionId>,
    /// Set until the project has been reconciled.
    pub due: Option<Time>,
    /// The earlier revision that a rollback has asked for.
    pub back_to: Option<RevisionId>,
    #[serde(default)]
    pub destroying: bool,
    #[serde(default)]
    pub run_time: RunTimeSummary,
}

impl Pointer {
    pub(crate) fn key(project: &Name) -> Key {
        RecordKey::Pointer(project.clone()).into()
    }

    /// For a project's first revision.
    pub(crate) fn new(revision: RevisionId) -> Self {
        let run_time = RunTimeSummary::default();
        Self { revision, earlier: Vec::new(), due: None, back_to: None, destroying: false, run_time }
    }
}

impl Record for Pointer {
    fn index(&self, _: &Key) -> Index {
        Index { due: self.due, ..Index::default() }
    }

    /// In format 1, publishing at the moment when a project is destroyed can leave a pointer to no revision.
    /// It is read as one whose destruction is unfinished.
    fn from_format_1(text: &str, _: &Key) -> serde_json::Result<Self> {
        let stored: serde_json::Value = serde_json::from_str(text)?;
        if stored["revision"] == "" {
            return Ok(Self { destroying: true, ..Self::new(RevisionId::of(b"")) });
        }
        serde_json::from_value(stored)
    }
}

/// What a project's pointer tells of its run-time definitions, to spare reading them. It only grows.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct RunTimeSummary {
    pub has_any: bool,
    pub has_events: bool,
    pub has_hooks: bool,
    /// Those that events name.
    pub secrets: BTreeSet<SecretName>,
}

/// What holds for a project as long as its pointer stays the same.
pub(crate) struct LiveProject {
    pub project: Arc<Project>,
    pub run_time: RunTimeSummary,
    /// Hooks or the event bus may want to hear of what happens.
    pub is_watched: bool,
    pub(super) redactors: Mutex<HashMap<RevisionId, CachedRedactor>>,
}

struct CachedProject {
    live: Arc<LiveProject>,
    trusted_until: Time,
}

#[derive(Default)]
pub(crate) struct LiveCache {
    /// How often this process has changed a pointer. What was read before such a change is not cached.
    changes: AtomicU64,
    projects: Mutex<HashMap<Name, CachedProject>>,
}

pub fn no_project(name: &Name) -> Error {
    Error::NotFound(format!("there is no project `{name}`"))
}

pub struct Projects {
    pub(crate) storage: Arc<Storage>,
    pub(crate) revisions: Arc<Revisions>,
    pub(crate) cache: Arc<LiveCache>,
    /// How long a pointer is trusted before it is read again.
    pub(crate) ttl: Duration,
    pub(crate) base_url: Arc<OnceLock<String>>,
}

impl Projects {
    /// The project's live revision. It may be as old as
    /// [`Tuning::revision_ttl`](crate::Tuning::revision_ttl).
    pub async fn get(&self, name: &Name) -> Result<Arc<Project>> {
        let project = self.cached(name).await?.ok_or_else(|| no_project(name))?.project.clone();
        project.require_readable_settings().map_err(Error::unreadable)?;
        Ok(project)
    }

    /// The live revision as the store has it now.
    pub async fn current(&self, name: &Name) -> Result<Option<Arc<Project>>> {
        let Some(pointer) = self.open_pointer(name).await? else { return Ok(None) };
        self.revisions.get(name, &pointer.revision).await.map(Some)
    }

    pub async fn pointer(&self, name: &Name) -> Result<Option<Saved<Pointer>>> {
        self.storage.get(&Pointer::key(name)).await
    }

    /// `None` also if the project is being destroyed.
    pub(crate) async fn open_pointer(&self, name: &Name) -> Result<Option<Saved<Pointer>>> {
        Ok(self.pointer(name).await?.filter(|pointer| !pointer.destroying))
    }

    pub(crate) async fn cached(&self, name: &Name) -> Result<Option<Arc<LiveProject>>> {
        let now = self.storage.now();
        let trusted_until = now + self.ttl;
        // An entry that is trusted for longer than a new one was made under a clock that has since gone back.
        let is_fresh =
            |cached: &&CachedProject| now < cached.trusted_until && cached.trusted_until <= trusted_until;
        if let Some(cached) = self.cache.projects.lock().get(name).filter(is_fresh) {
            return Ok(Some(cached.live.clone()));
        }
        let changes = self.cache.changes.load(Ordering::SeqCst);
        let Some(pointer) = self.open_pointer(name).await? else { return Ok(None) };
        let project = self.revisions.get(name, &pointer.revision).await?;
        let run_time = pointer.value.run_time;
        let is_watched = project.is_watched() || run_time.has_hooks;
        let live = Arc::new(LiveProject { project, run_time, is_watched, redactors: Mutex::default() });
        let mut projects = self.cache.projects.lock();
        if changes == self.cache.changes.load(Ordering::SeqCst) {
            projects.insert(name.clone(), CachedProject { live: live.clone(), trusted_until });
        }
        Ok(Some(live))
    }

    /// Whether the end of a run is of interest to anything.
    pub(crate) async fn is_watched(&self, name: &Name) -> Result<bool> {
        Ok(self.cached(name).await?.is_some_and(|live| live.is_watched))
    }

    /// For when this process has changed the pointer, or knows that another has.
    pub(crate) fn forget(&self, name: &Name) {
        self.cache.changes.fetch_add(1, Ordering::SeqCst);
        self.cache.projects.lock().remove(name);
    }

    /// After this, no other process goes by a pointer that has just been replaced.
    pub(crate) fn cache_delay(&self) -> Duration {
        self.ttl.min(Duration::from_secs(2)) + Duration::from_secs(1)
    }

    /// Where the host is reached. Only the first call counts.
    pub fn set_base_url(&self, url: String) {
        self.base_url.get_or_init(|| url);
    }

    /// The URL of one of the project's routes: under its `publicUrl`, or else the host's own.
    pub fn url(&self, project: &Project, route: &str) -> String {
        let own = self.base_url.get().filter(|_| project.config.public_url.is_none());
        own.cloned().unwrap_or_default() + &project.url(route)
    }
}
