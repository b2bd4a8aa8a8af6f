//! Which run has resumed a failed one. A child can be resumed by hand and through its parent, and only one of
//! the two may do the work.

use oncue_model::Time;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;
use serde::{Deserialize, Serialize};

use crate::listing::belonging;
use crate::ports::{Index, Key};
use crate::records::{Put, Record, Saved, unchanged};
use crate::run::Run;
use crate::{Engine, Result};

#[derive(Clone, Serialize, Deserialize)]
struct Resumption {
    project: Name,
    of: RunId,
    by: RunId,
    expires: Option<Time>,
}

fn key(project: &Name, of: RunId) -> Key {
    Key::new(format!("resumption/{project}/{of}"), "resumption")
}

impl Record for Resumption {
    fn index(&self) -> Index {
        let listing = belonging(&self.project, &key(&self.project, self.of));
        Index { due: None, expires: self.expires, listing: Some(listing) }
    }
}

pub fn resumed_already(by: &Run) -> String {
    format!("run {} has resumed this work already", by.id())
}

impl Engine {
    /// The run that has gone on from `run`, or is about to.
    pub async fn resumed_by(&self, run: &Run) -> Result<Option<Run>> {
        self.holder_of(run, self.get(&key(&run.project, run.id())).await?.as_ref()).await
    }

    /// Notes that `by` goes on from `run`. If another run does already, gives that one instead.
    pub async fn claim_resumption(&self, run: &Run, by: RunId) -> Result<Option<Run>> {
        let key = key(&run.project, run.id());
        let claim = Resumption { project: run.project.clone(), of: run.id(), by, expires: run.expiry() };
        let mut found = self.get(&key).await?;
        loop {
            if let Some(holder) = self.holder_of(run, found.as_ref()).await? {
                return Ok(Some(holder).filter(|holder| holder.id() != by));
            }
            match self.put(key.clone(), claim.clone(), unchanged(found.as_ref())).await? {
                Put::Done(_) => return Ok(None),
                Put::Conflict(other) => found = other,
            }
        }
    }

    /// A run that ended before it began has no claim.
    async fn holder_of(&self, run: &Run, claim: Option<&Saved<Resumption>>) -> Result<Option<Run>> {
        let Some(claim) = claim else { return Ok(None) };
        let holder = self.find_run(&run.reference().with_id(claim.by)).await?.map(|holder| holder.value);
        Ok(holder.filter(|holder| {
            !holder.status.has_ended() || holder.progress.is_some() || holder.status == Status::Completed
        }))
    }
}
