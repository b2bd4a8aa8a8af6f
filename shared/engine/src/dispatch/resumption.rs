//! Which run has resumed a failed one. A child can be resumed by hand and through its parent, and only one of
//! the two may do the work.

use oncue_model::Time;
use oncue_model::values::envelope::RunId;
use serde::{Deserialize, Serialize};

use super::Replays;
use super::replay::has_begun;
use crate::Result;
use crate::ports::{Index, Key};
use crate::run::Run;
use crate::storage::{Claim, List, Record, RecordKey, Saved};

#[derive(Clone, Serialize, Deserialize)]
struct Resumption {
    by: RunId,
    expires: Option<Time>,
}

impl Record for Resumption {
    fn index(&self, key: &Key) -> Index {
        Index { due: None, expires: self.expires, listing: Some(List::Belongings.unordered_entry(key)) }
    }
}

pub fn resumed_already(by: &Run) -> String {
    format!("run {} has resumed this work already", by.id())
}

impl Replays {
    /// The run that has gone on from `run`, or is about to.
    pub async fn resumed_by(&self, run: &Run) -> Result<Option<Run>> {
        let claim = self.storage.get::<Resumption>(&RecordKey::Resumption(run.reference()).into()).await?;
        let Some(claim) = claim else { return Ok(None) };
        self.holder(run, claim.by).await
    }

    /// Notes that `by` goes on from `run`. If another run does already, gives that one instead.
    pub async fn claim_resumption(&self, run: &Run, by: RunId) -> Result<Option<Run>> {
        let key = RecordKey::Resumption(run.reference()).into();
        let record = self.storage.encode(Resumption { by, expires: run.expiry() })?;
        let holds =
            |earlier: Saved<Resumption>| async move { Ok(self.holder(run, earlier.by).await?.is_some()) };
        match self.storage.claim(&key, record, None, holds).await? {
            Claim::Held(earlier) if earlier.by != by => {
                Ok(Some(self.runs.get(&run.reference().with_id(earlier.by)).await?.value))
            }
            _ => Ok(None),
        }
    }

    /// The run `by`, unless it has ended before it began, and so has no claim.
    async fn holder(&self, run: &Run, by: RunId) -> Result<Option<Run>> {
        let holder = self.runs.find(&run.reference().with_id(by)).await?.map(Saved::into_inner);
        Ok(holder.filter(|holder| !holder.has_ended() || has_begun(holder)))
    }
}
