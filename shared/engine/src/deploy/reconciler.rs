//! Bringing rules, cursors and waiting runs in line with a project's pointer.

use std::sync::Arc;
use std::time::Duration;

use oncue_model::values::name::Name;

use super::{DefinitionEditor, Publisher, Teardown};
use crate::Result;
use crate::deadline::Deadline;
use crate::flow::LiveRules;
use crate::messages::{Outbox, Subject};
use crate::project::{Pointer, Projects};
use crate::schedules::Schedules;
use crate::storage::Storage;
use crate::timing::GRACE;

pub struct Reconciler {
    pub(crate) storage: Arc<Storage>,
    pub(crate) outbox: Arc<Outbox>,
    pub(crate) projects: Arc<Projects>,
    pub(crate) publisher: Arc<Publisher>,
    pub(crate) editor: Arc<DefinitionEditor>,
    pub(crate) schedules: Arc<Schedules>,
    pub(crate) live_rules: Arc<LiveRules>,
    pub(crate) teardown: Teardown,
}

impl Reconciler {
    /// Does what the pointer asks for: follows the live revision, rolls back, or goes on destroying the
    /// project.
    pub async fn reconcile(&self, name: &Name, deadline: &Deadline) -> Result<()> {
        while let Some(mut pointer) = self.projects.pointer(name).await? {
            if pointer.destroying {
                return self.teardown.tear_down(name, deadline).await;
            }
            if let Some(to) = &pointer.back_to {
                self.publisher.go_back(name, to).await?;
                continue;
            }
            let project = self.projects.revisions.get(name, &pointer.revision).await?;
            let rules = self.schedules.rules.reconcile(name, Some(&project)).await?;
            if pointer.run_time.has_any {
                self.editor.drop_replaced(&project).await?;
            }
            self.schedules.reconcile_cursors(&project, &rules).await?;
            self.schedules.reconcile_bindings(name, Some(&project)).await?;
            self.live_rules.note_change(name).await?;
            // If another revision has become live meanwhile, this may have undone its work, and does it
            // again.
            let mark_done = |pointer: &Pointer, _| {
                let is_same =
                    pointer.revision == project.revision && !pointer.destroying && pointer.back_to.is_none();
                is_same.then(|| Pointer { due: None, ..pointer.clone() })
            };
            if self.storage.update(&mut pointer, mark_done).await? {
                break;
            }
        }
        Ok(())
    }

    /// For the sweep. Only workers may change rules, so it passes the job on.
    pub(crate) async fn remind_worker(&self, name: &Name) -> Result<()> {
        let postpone = |pointer: Option<&Pointer>, now| {
            let pointer = pointer.filter(|pointer| pointer.due.is_some())?;
            Some(Pointer { due: Some(now + 5 * GRACE), ..pointer.clone() })
        };
        let pointer = self.storage.upsert(&Pointer::key(name), postpone).await?;
        if pointer.is_some_and(|pointer| pointer.due.is_some()) {
            self.outbox.send(Subject::Project(name.clone()), Duration::ZERO).await;
        }
        Ok(())
    }
}
