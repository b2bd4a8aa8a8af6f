//! How long a run's data stays.
//!
//! Most runs end at once, so a body is written with its expiry and never touched again, and the
//! store deletes it for free. A run that is still going after a day is pinned: its body is copied to
//! where it does not expire. Runs with parts that do not expire are purged by the sweep.

use oncue_model::Time;
use oncue_model::values::time::DAY;
use serde::{Deserialize, Serialize};

use super::{Body, Run, RunData};
use crate::Result;
use crate::storage::{Partition, is_default};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Retention {
    pub days: u32,
    /// The idempotency claim that holds the body.
    #[serde(default, skip_serializing_if = "is_default")]
    pub claim: Option<String>,
    /// The body has been copied to where it does not expire.
    #[serde(default, skip_serializing_if = "is_default")]
    pub pinned: bool,
    /// There may be items or blobs that do not expire by themselves, so the sweep purges the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub has_parts: bool,
}

impl Run {
    /// For how many days it is kept after its end.
    pub fn retention_days(&self) -> u32 {
        self.retention.days
    }

    pub(super) fn pin_time(&self) -> Time {
        self.envelope.received_at + DAY
    }

    /// Late enough for any run that ends before it would be pinned.
    pub(crate) fn body_expiry(&self) -> Time {
        self.pin_time() + DAY * self.retention.days
    }

    pub(super) fn needs_pin(&self, now: Time) -> bool {
        !self.retention.pinned && now >= self.pin_time() && !self.is_finalized()
    }

    pub(crate) fn expiry(&self) -> Option<Time> {
        self.end().map(|end| end.at + DAY * self.retention.days)
    }

    pub(super) fn has_expired(&self, now: Time) -> bool {
        self.is_finalized() && self.expiry().is_some_and(|expiry| expiry <= now)
    }
}

impl RunData {
    /// Copies the run's body to where it does not expire.
    pub(crate) async fn pin_body(&self, run: &Run) -> Result<()> {
        let Some(body) = self.find_body(run).await? else { return Ok(()) };
        self.storage.put(Body::own_key(run.reference()), Body { expires: None, ..body }).await
    }

    /// Deletes a run and all its data. The record goes last, so that the sweep finishes the job after a
    /// crash.
    pub(crate) async fn purge(&self, run: &Run) -> Result<()> {
        let name = run.reference();
        let claim = self.storage.get::<Body>(&Body::first_key(run)).await?;
        if let Some(claim) = claim.filter(|body| body.run.id() == run.id()) {
            self.storage.delete_if_unchanged(&claim).await?;
        }
        self.storage.sync().await?;
        self.storage.blobs.delete_folder(&name.folder()).await?;
        self.storage.delete_partition(Partition::Run(name.clone()), Some(&name.key())).await?;
        self.storage.delete(&name.key()).await
    }
}
