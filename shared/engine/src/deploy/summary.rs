//! Noting in a project's pointer which kinds of run-time definition it has.

use oncue_model::definitions::event::Event;
use oncue_model::values::folder::Folder;
use oncue_model::values::name::Name;

use super::Publisher;
use crate::Result;
use crate::project::Pointer;

impl Publisher {
    /// Comes before a definition is written to `folder`, so that no process can have the one without the
    /// other.
    pub(super) async fn summarise(
        &self,
        project: &Name,
        folder: Folder,
        event: Option<&Event>,
    ) -> Result<()> {
        let mut may_have_changed = false;
        let add = |pointer: Option<&Pointer>, _| {
            let pointer = pointer?;
            let mut run_time = pointer.run_time.clone();
            run_time.has_any = true;
            run_time.has_events |= folder == Folder::Events;
            run_time.has_hooks |= folder == Folder::Hooks;
            run_time.secrets.extend(event.into_iter().flat_map(|event| event.auth.secret_names()).cloned());
            if run_time == pointer.run_time {
                return None;
            }
            may_have_changed = true;
            Some(Pointer { run_time, ..pointer.clone() })
        };
        let written = self.storage.upsert(&Pointer::key(project), add).await;
        // A write that has failed may have landed.
        if may_have_changed {
            self.projects.forget(project);
        }
        written.map(drop)
    }
}
