//! Which revision of a project is live, and bringing everything else in line with that.
//!
//! Changing the pointer leaves it due. Whoever changed it reconciles schedules and rules; if they
//! die first, the sweep has a worker do it.

use std::sync::Arc;
use std::time::Duration;

use oncue_model::Time;
use oncue_model::project::Project;
use oncue_model::values::name::Name;
use serde::{Deserialize, Serialize};

use crate::definitions::RunTimeSummary;
use crate::lifecycle::GRACE;
use crate::ports::{Index, Key};
use crate::records::{Contention, Record, Saved};
use crate::subject::Subject;
use crate::worker::Shift;
use crate::{Engine, Error, Result};

const HISTORY: usize = 10;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Pointer {
    pub revision: String,
    /// Those before it, newest first.
    pub earlier: Vec<String>,
    /// Set until the project has been reconciled.
    pub due: Option<Time>,
    /// The earlier revision that a rollback has asked for.
    pub back_to: Option<String>,
    pub destroying: bool,
    pub run_time: RunTimeSummary,
}

impl Record for Pointer {
    fn index(&self) -> Index {
        Index { due: self.due, ..Index::default() }
    }
}

pub(crate) fn partition(project: &Name) -> String {
    format!("project/{project}")
}

pub(crate) fn pointer_key(project: &Name) -> Key {
    Key::new(partition(project), "pointer")
}

/// A revision of the project's files alone.
pub(crate) fn files_of(project: &Project) -> Project {
    let bundle = project.bundle.files_only();
    Project::stored(project.name(), bundle.id(), bundle)
}

pub fn no_project(name: &Name) -> Error {
    Error::NotFound(format!("there is no project `{name}`"))
}

impl Engine {
    pub async fn pointer(&self, project: &Name) -> Result<Option<Saved<Pointer>>> {
        self.get(&pointer_key(project)).await
    }

    /// Changes the pointer, or answers with the refusal that `change` gives.
    pub(crate) async fn point(
        &self,
        project: &Name,
        mut change: impl FnMut(Option<Pointer>) -> Result<Pointer>,
    ) -> Result<Pointer> {
        let mut result = Err(no_project(project));
        let apply = |pointer: Option<&Pointer>, now| {
            result =
                change(pointer.cloned()).map(|pointer| Pointer { due: Some(now + 2 * GRACE), ..pointer });
            result.clone().ok()
        };
        self.upsert(&pointer_key(project), apply).await?;
        self.ports.store.sync().await?;
        self.projects.forget(project);
        result
    }

    /// Makes what `next` builds on the live revision the live one, and has `history` change the list of earlier ones.
    pub(crate) async fn revise(
        &self,
        name: &Name,
        mut next: impl FnMut(Option<&Project>) -> Result<Project>,
        history: impl Fn(&mut Pointer),
    ) -> Result<Arc<Project>> {
        let mut contention = Contention::default();
        loop {
            let live = self.live_project(name).await?;
            if let Some(live) = &live {
                self.adopt_definitions(live).await?;
            }
            let (project, base) = (next(live.as_deref())?, live.as_ref().map_or("", |live| &live.revision));
            if project.revision != base {
                self.store_revision(&project).await?;
                if let Some(live) = &live {
                    self.hold_revision(name, base, live.config.retention_days).await?;
                }
            }
            let point = |pointer: Option<Pointer>| match pointer.unwrap_or_default() {
                pointer if pointer.destroying => Err(Error::Conflict(format!(
                    "project `{name}` is being destroyed; try again when it is gone"
                ))),
                mut pointer if pointer.revision == base && base != project.revision => {
                    history(&mut pointer);
                    Ok(Pointer { revision: project.revision.clone(), ..pointer })
                }
                pointer => Ok(pointer),
            };
            if self.point(name, point).await?.revision == project.revision {
                return Ok(self.projects.remember(Arc::new(project)));
            }
            contention.next::<Pointer>(self, &pointer_key(name), None).await?;
        }
    }

    /// Makes a valid project the live revision. [`Self::reconcile`] comes next.
    pub async fn publish(&self, project: &Project) -> Result<Arc<Project>> {
        let remember = |pointer: &mut Pointer| {
            pointer
                .earlier
                .splice(..0, Some(pointer.revision.clone()).filter(|revision| !revision.is_empty()));
            pointer.earlier.truncate(HISTORY);
        };
        self.revise(project.name(), |_| Ok(files_of(project)), remember).await
    }

    /// Goes back to the files of the revision that was published before the live one.
    pub async fn roll_back(&self, name: &Name) -> Result<Pointer> {
        let mut pointer = self
            .pointer(name)
            .await?
            .filter(|pointer| !pointer.destroying)
            .ok_or_else(|| no_project(name))?;
        let to = pointer
            .earlier
            .first()
            .cloned()
            .ok_or_else(|| Error::Conflict(format!("project `{name}` has no earlier revision")))?;
        // Only a worker has whole revisions, so it is told where to go back to.
        let ask = |pointer: &mut Pointer, now| {
            (pointer.back_to, pointer.due) = (Some(to.clone()), Some(now + 2 * GRACE));
            true
        };
        self.update(&mut pointer, ask).await?;
        self.announce(Subject::Project(name.clone()), Duration::ZERO).await;
        Ok(pointer.value)
    }

    async fn go_back(&self, name: &Name, to: &str) -> Result<()> {
        let earlier = self.revision(name, to).await?;
        let arrive = |pointer: &mut Pointer| {
            if pointer.back_to.take_if(|asked| asked == to).is_some() {
                pointer.earlier.drain(
                    ..pointer.earlier.iter().position(|revision| revision == to).map_or(0, |index| index + 1),
                );
            }
        };
        self.revise(name, |_| Ok(files_of(&earlier)), arrive).await?;
        // The files may have been the same, in which case nothing was written above.
        let done = |pointer: Option<Pointer>| {
            pointer.map(|mut pointer| (arrive(&mut pointer), pointer).1).ok_or_else(|| no_project(name))
        };
        self.point(name, done).await.map(drop)
    }

    /// Makes rules and cursors follow the live revision, or goes on destroying the project.
    pub async fn reconcile(&self, name: &Name, shift: &Shift) -> Result<()> {
        while let Some(mut pointer) = self.pointer(name).await? {
            if pointer.destroying {
                return self.tear_down(name, pointer, shift).await;
            }
            if let Some(to) = &pointer.back_to {
                self.go_back(name, to).await?;
                continue;
            }
            let project = self.revision(name, &pointer.revision).await?;
            let rules = self.reconcile_rules(name, Some(&project)).await?;
            if pointer.run_time.has_any {
                self.drop_replaced_definitions(&project).await?;
            }
            self.reconcile_cursors(&project, &rules).await?;
            self.reconcile_bindings(name, Some(&project)).await?;
            // If another revision has become live meanwhile, this may have undone its work, and does it again.
            let is_same = |pointer: &Pointer| {
                pointer.revision == project.revision && !pointer.destroying && pointer.back_to.is_none()
            };
            let done = |pointer: &mut Pointer, _| {
                pointer.due = None;
                is_same(pointer)
            };
            self.follow_flow_rules(name).await?;
            if self.update(&mut pointer, done).await? {
                break;
            }
        }
        Ok(())
    }

    /// Only workers may change rules, so the sweep passes the job on.
    pub(crate) async fn visit_project(&self, name: &Name) -> Result<()> {
        let Some(mut pointer) = self.pointer(name).await? else { return Ok(()) };
        self.update(&mut pointer, |pointer, now| {
            pointer.due.as_mut().map(|due| *due = now + 5 * GRACE).is_some()
        })
        .await?;
        if pointer.due.is_some() {
            self.announce(Subject::Project(name.clone()), Duration::ZERO).await;
        }
        Ok(())
    }
}
