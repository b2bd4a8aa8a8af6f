//! Deleting the revisions that nothing needs any more.
//!
//! A revision has a hold that says when it last started runs. Once those have had their retention, the
//! sweep deletes it, unless it is live, can be rolled back to, or still has a run.

use std::time::Duration;

use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::time::{DAY, HOUR};
use serde::{Deserialize, Serialize};

use crate::listing::RunFilter;
use crate::ports::{Index, Key};
use crate::records::{Put, Record};
use crate::run::Run;
use crate::{Engine, Error, Result, release};

/// Runs come this much after a hold at most: from a cached revision, or as children of runs that are too young to renew it.
const STRAGGLERS: Duration = DAY;
const YOUNG: Duration = HOUR;
/// Longer than a sweep lasts.
const DELETING: Duration = Duration::from_secs(600);

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Hold {
    first: Time,
    used: Time,
    days: u32,
    due: Option<Time>,
    /// Until `due`, the revision cannot be stored again.
    deleting: bool,
}

impl Record for Hold {
    fn index(&self) -> Index {
        Index { due: self.due, ..Index::default() }
    }
}

fn key(project: &Name, revision: &str) -> Key {
    Key::new(release::partition(project), format!("hold/{revision}"))
}

impl Engine {
    /// Notes that the revision may start runs now, which are kept for `days`.
    pub(crate) async fn hold_revision(&self, project: &Name, revision: &str, days: u32) -> Result<()> {
        let renew = |hold: Option<&Hold>, now| {
            let is_going = hold.is_some_and(|hold| hold.deleting && hold.due > Some(now));
            let is_fresh = hold.is_some_and(|hold| hold.due.is_some() && now < hold.used + YOUNG);
            let due = Some(now + STRAGGLERS + DAY * (days + 1));
            (!is_going && !is_fresh).then_some(Hold {
                first: hold.map_or(now, |hold| hold.first),
                used: now,
                days,
                due,
                deleting: false,
            })
        };
        match self.upsert(&key(project, revision), renew).await? {
            Some(hold) if hold.deleting => {
                Err(Error::Unavailable(format!("revision {revision} is being deleted; try again")))
            }
            _ => Ok(()),
        }
    }

    /// For a run that starts another under its own revision.
    pub(crate) async fn hold_revision_of(&self, run: &Run) -> Result<()> {
        if self.now() < run.envelope.received_at + YOUNG {
            return Ok(());
        }
        self.hold_revision(&run.project, &run.revision, run.storage.days).await
    }

    pub(crate) async fn review_revision(&self, project: &Name, revision: &str) -> Result<()> {
        let (hold, now) = (self.get::<Hold>(&key(project, revision)).await?, self.now());
        let Some(hold) = hold.filter(|hold| hold.due.is_some_and(|due| due <= now)) else { return Ok(()) };
        let pointer = self.pointer(project).await?.map(|pointer| pointer.value).unwrap_or_default();
        let (due, deleting) = if pointer.revision == revision {
            (None, false)
        } else if pointer.earlier.iter().any(|earlier| earlier == revision)
            || self.has_runs(project, revision, hold.first - YOUNG, hold.used + STRAGGLERS).await?
        {
            (Some(now + DAY * hold.days), false)
        } else {
            (Some(now + DELETING), true)
        };
        match self.put(hold.key.clone(), Hold { due, deleting, ..hold.value }, hold.expect()).await? {
            Put::Done(hold) if deleting => {
                self.ports.store.sync().await?;
                self.delete_revision(project, revision).await?;
                self.delete_unchanged(&hold).await.map(drop)
            }
            _ => Ok(()),
        }
    }

    /// Only runs that have outlived their retention's usual end are still listed from so long ago.
    async fn has_runs(&self, project: &Name, revision: &str, since: Time, until: Time) -> Result<bool> {
        let (filter, mut cursor) =
            (RunFilter { since: Some(since), until: Some(until), ..RunFilter::default() }, None::<String>);
        loop {
            let page = self.list_runs(project, &filter, 200, cursor.as_deref()).await?;
            if page.items.iter().any(|run| run.revision == revision) {
                return Ok(true);
            }
            cursor = page.next;
            if cursor.is_none() {
                return Ok(false);
            }
        }
    }
}
