//! How long a run's parts stay.
//!
//! Most runs end at once, so a body is written with its expiry and never touched again, and the
//! store deletes it for free. A run that is still going after a day is pinned: its body is copied to
//! where it does not expire. Runs with parts that do not expire are deleted by the sweep.

use oncue_model::Time;
use oncue_model::values::time::DAY;

use crate::body::Body;
use crate::ports::Expect;
use crate::records::Saved;
use crate::run::Run;
use crate::subject::RunRef;
use crate::{Engine, Result};

impl Run {
    pub(crate) fn pin_time(&self) -> Time {
        self.envelope.received_at + DAY
    }

    /// Late enough for any run that ends before it would be pinned.
    pub(crate) fn body_expiry(&self) -> Time {
        self.pin_time() + DAY * self.storage.days
    }

    pub(crate) fn needs_pin(&self, now: Time) -> bool {
        !self.storage.pinned && now >= self.pin_time() && (self.unsettled || !self.status.has_ended())
    }

    pub fn expiry(&self) -> Option<Time> {
        self.end.as_ref().map(|end| end.at + DAY * self.storage.days)
    }

    pub fn has_expired(&self, now: Time) -> bool {
        !self.unsettled && self.expiry().is_some_and(|expiry| expiry <= now)
    }
}

impl Engine {
    pub(crate) async fn pin(&self, run: &mut Saved<Run>) -> Result<()> {
        if let Some(body) = self.find_body(run).await? {
            self.put(Body::own_key(&run.reference()), Body { expires: None, ..body }, Expect::Anything)
                .await?;
        }
        let pin = |run: &mut Run, _| {
            run.storage.spread = true;
            !std::mem::replace(&mut run.storage.pinned, true)
        };
        self.change(run, pin).await.map(drop)
    }

    /// Deletes a run and all its parts. The record goes last, so that the sweep finishes the job after a crash.
    pub(crate) async fn purge(&self, run: &Run) -> Result<()> {
        if let Some(claim) =
            self.get::<Body>(&Body::first_key(run)).await?.filter(|body| body.run.id() == run.id())
        {
            self.delete_unchanged(&claim).await?;
        }
        self.purge_parts(&run.reference()).await?;
        self.delete(&run.reference().key()).await
    }

    pub(crate) async fn purge_parts(&self, run: &RunRef) -> Result<()> {
        self.ports.store.sync().await?;
        self.ports.blobs.delete_folder(&run.folder()).await?;
        self.delete_partition(&run.partition(), &run.key()).await
    }
}
