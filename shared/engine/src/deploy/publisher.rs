//! Changing a project's pointer: to a new revision, to an earlier one, or to none.

use std::sync::Arc;
use std::time::Duration;

use oncue_model::project::Project;
use oncue_model::values::name::Name;
use oncue_model::values::revision::RevisionId;

use crate::messages::{Outbox, Subject};
use crate::project::{Pointer, Projects, Revisions, no_project};
use crate::schedules::Schedules;
use crate::storage::{Decision, Saved, Storage};
use crate::timing::GRACE;
use crate::{Error, Result};

/// How many earlier revisions a project can be rolled back through.
const HISTORY: usize = 10;
/// How long the sweep leaves the reconciling to whoever has changed a pointer.
const TIME_TO_RECONCILE: Duration = GRACE.saturating_mul(2);

/// Where the files of the next revision come from, and what that does to the history.
#[derive(Clone, Copy)]
pub(super) enum Source<'a> {
    Published(&'a Project),
    RolledBackTo(&'a Project),
    /// The live revision, without the run-time definitions that it holds if it has format 1.
    Live,
}

pub struct Publisher {
    pub(crate) storage: Arc<Storage>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) revisions: Arc<Revisions>,
    pub(crate) schedules: Arc<Schedules>,
}

impl Publisher {
    /// Makes a valid project the live revision. [`Reconciler::reconcile`](super::Reconciler::reconcile) comes
    /// next.
    pub async fn publish(&self, project: &Project) -> Result<Arc<Project>> {
        self.make_live(project.name(), Source::Published(project)).await
    }

    /// Goes back to the files of the revision that was published before the live one.
    pub async fn roll_back(&self, name: &Name) -> Result<Pointer> {
        let mut pointer = self.projects.open_pointer(name).await?.ok_or_else(|| no_project(name))?;
        let Some(to) = pointer.earlier.first().cloned() else {
            return Err(Error::Conflict(format!("project `{name}` has no earlier revision")));
        };
        // Only a worker has whole revisions, so it is told where to go back to.
        let ask = |pointer: &Pointer, now| {
            Some(Pointer { back_to: Some(to.clone()), due: Some(now + TIME_TO_RECONCILE), ..pointer.clone() })
        };
        self.storage.update(&mut pointer, ask).await?;
        self.outbox.send(Subject::Project(name.clone()), Duration::ZERO).await;
        Ok(pointer.value)
    }

    /// The worker's part of a rollback.
    pub(super) async fn go_back(&self, name: &Name, to: &RevisionId) -> Result<()> {
        let earlier = self.revisions.get(name, to).await?;
        self.make_live(name, Source::RolledBackTo(&earlier)).await.map(drop)
    }

    /// Closes the project at once, and leaves the deleting to a worker.
    pub async fn destroy(&self, name: &Name) -> Result<Pointer> {
        let close = |pointer: Option<&Pointer>, now| {
            Some(Pointer { destroying: true, due: Some(now + TIME_TO_RECONCILE), ..pointer?.clone() })
        };
        let pointer =
            self.storage.upsert(&Pointer::key(name), close).await?.ok_or_else(|| no_project(name))?;
        self.storage.sync().await?;
        self.projects.forget(name);
        // By then no process still starts runs under a revision that it has cached.
        self.outbox.send(Subject::Project(name.clone()), self.projects.cache_delay()).await;
        Ok(pointer.value)
    }

    pub(super) async fn make_live(&self, name: &Name, source: Source<'_>) -> Result<Arc<Project>> {
        let key = Pointer::key(name);
        let decide = |pointer: Option<Saved<Pointer>>| async move {
            let (pointer, project) = self.prepare(name, pointer.map(Saved::into_inner), source).await?;
            let due = Some(self.storage.now() + TIME_TO_RECONCILE);
            Ok(Decision::Put(self.storage.encode(Pointer { due, ..pointer })?, project))
        };
        let project =
            self.storage.compare_and_swap(&key, self.storage.get(&key).await?, decide).await?.answer;
        self.storage.sync().await?;
        self.projects.forget(name);
        Ok(self.revisions.compiled.insert(project))
    }

    /// Stores the next revision, and gives it with the pointer to it.
    async fn prepare(
        &self,
        name: &Name,
        pointer: Option<Pointer>,
        source: Source<'_>,
    ) -> Result<(Pointer, Project)> {
        let Some(mut pointer) = pointer else {
            let Source::Published(files) = source else { return Err(no_project(name)) };
            let first = files_of(files);
            self.revisions.store(&first).await?;
            return Ok((Pointer::new(first.revision.clone()), first));
        };
        if pointer.destroying {
            return Err(Error::Conflict(format!(
                "project `{name}` is being destroyed; try again when it is gone"
            )));
        }
        let live = self.revisions.get(name, &pointer.revision).await?;
        self.adopt_definitions(&live).await?;
        let next = match source {
            Source::Published(files) | Source::RolledBackTo(files) => files_of(files),
            Source::Live => files_of(&live),
        };
        if next.revision != live.revision {
            self.revisions.store(&next).await?;
            self.revisions.hold(name, &live.revision, live.config.retention_days).await?;
            pointer.revision = next.revision.clone();
        }
        match source {
            Source::Published(_) if next.revision != live.revision => {
                pointer.earlier.insert(0, live.revision.clone());
                pointer.earlier.truncate(HISTORY);
            }
            Source::RolledBackTo(earlier) if pointer.back_to.as_ref() == Some(&earlier.revision) => {
                pointer.back_to = None;
                if let Some(index) = pointer.earlier.iter().position(|revision| *revision == earlier.revision)
                {
                    pointer.earlier.drain(..=index);
                }
            }
            _ => {}
        }
        Ok((pointer, next))
    }
}

/// A revision of the project's files alone.
fn files_of(project: &Project) -> Project {
    let bundle = project.bundle.files_only();
    Project::stored(project.name(), bundle.id(), bundle)
}
