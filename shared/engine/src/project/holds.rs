//! Deleting the revisions that nothing needs any more.
//!
//! A revision has a hold that says when it last started runs. Once those have had their retention, the
//! sweep deletes it, unless it is live, can be rolled back to, or still has a run.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::revision::RevisionId;
use oncue_model::values::time::{DAY, HOUR};
use serde::{Deserialize, Serialize};

use super::{Pointer, Revisions};
use crate::ports::{Index, Key};
use crate::run::{Run, RunFilter};
use crate::storage::{Record, RecordKey};
use crate::{Error, Result};

/// To spare writes, a hold that is younger than this is not renewed, and nor is one for the child of a run
/// that is.
const YOUNG: Duration = HOUR;
/// Because of that, and of cached revisions, a run can start after its revision's hold was last renewed. It
/// is never this much later.
const LATEST_START: Duration = DAY;
/// Longer than a sweep lasts.
const DELETING: Duration = Duration::from_secs(600);

#[derive(Clone, Serialize, Deserialize)]
struct Hold {
    /// When the hold was made, and when it was last renewed.
    first: Time,
    used: Time,
    /// The revision's `retentionDays`.
    days: u32,
    due: Option<Time>,
    /// Until `due`, the revision cannot be stored again.
    deleting: bool,
}

impl Record for Hold {
    fn index(&self, _: &Key) -> Index {
        Index { due: self.due, ..Index::default() }
    }
}

fn key(project: &Name, revision: &RevisionId) -> Key {
    RecordKey::RevisionHold(project.clone(), revision.clone()).into()
}

impl Revisions {
    /// Notes that the revision may start runs now, which are kept for `days`.
    pub(crate) async fn hold(&self, project: &Name, revision: &RevisionId, days: u32) -> Result<()> {
        let renew = |hold: Option<&Hold>, now| {
            let is_being_deleted = hold.is_some_and(|hold| hold.deleting && hold.due > Some(now));
            let is_fresh = hold.is_some_and(|hold| hold.due.is_some() && now < hold.used + YOUNG);
            if is_being_deleted || is_fresh {
                return None;
            }
            let first = hold.map_or(now, |hold| hold.first);
            let due = Some(now + LATEST_START + DAY * (days + 1));
            Some(Hold { first, used: now, days, due, deleting: false })
        };
        match self.storage.upsert(&key(project, revision), renew).await? {
            Some(hold) if hold.deleting => {
                Err(Error::Unavailable(format!("revision {revision} is being deleted; try again").into()))
            }
            _ => Ok(()),
        }
    }

    /// For a run that starts another under its own revision.
    pub(crate) async fn hold_for(&self, run: &Run) -> Result<()> {
        if self.storage.now() < run.envelope.received_at + YOUNG {
            return Ok(());
        }
        self.hold(&run.project, &run.revision, run.retention_days()).await
    }

    /// For the sweep: deletes the revision if its hold is due and nothing needs it.
    pub(crate) async fn review_hold(&self, project: &Name, revision: &RevisionId) -> Result<()> {
        let hold = self.storage.get::<Hold>(&key(project, revision)).await?;
        let now = self.storage.now();
        let Some(hold) = hold.filter(|hold| hold.due.is_some_and(|due| due <= now)) else { return Ok(()) };
        let pointer = self.storage.get::<Pointer>(&Pointer::key(project)).await?;
        let is_live = pointer.as_ref().is_some_and(|pointer| pointer.revision == *revision);
        let is_in_history = pointer.is_some_and(|pointer| pointer.earlier.contains(revision));
        let reviewed = if is_live {
            Hold { due: None, deleting: false, ..*hold }
        } else if is_in_history || self.has_runs(project, revision, &hold).await? {
            Hold { due: Some(now + DAY * hold.days), deleting: false, ..*hold }
        } else {
            Hold { due: Some(now + DELETING), deleting: true, ..*hold }
        };
        let written = self.storage.put_if_unchanged(hold.key.clone(), reviewed, Some(&hold)).await?;
        if let Some(hold) = written.filter(|hold| hold.deleting) {
            self.storage.sync().await?;
            self.delete(project, revision).await?;
            self.storage.delete_if_unchanged(&hold).await?;
        }
        Ok(())
    }

    /// It lists the runs of the time in which the revision was used. That is past the retention, so few are
    /// left.
    async fn has_runs(&self, project: &Name, revision: &RevisionId, hold: &Hold) -> Result<bool> {
        let since = Some(hold.first - YOUNG);
        let until = Some(hold.used + LATEST_START);
        let filter = RunFilter { since, until, ..RunFilter::default() };
        let mut cursor = None::<String>;
        loop {
            let page = self.runs.list(project, &filter, 200, cursor.as_deref()).await?;
            if page.items.iter().any(|run| run.revision == *revision) {
                return Ok(true);
            }
            cursor = page.next;
            if cursor.is_none() {
                return Ok(false);
            }
        }
    }
}
