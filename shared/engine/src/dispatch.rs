//! The one way a run starts: files, then the body (which claims the idempotency key), then the
//! run, then its place in line, then a message.
//!
//! A crash after any of them leaves something that the next duplicate or the sweep completes.

use futures_util::future::try_join_all;
use oncue_model::Json;
use oncue_model::project::Project;
use oncue_model::values::envelope::{Attachment, RunId};
use oncue_model::values::outcome::Status;
use oncue_model::values::time::DAY;
use serde::Serialize;

use crate::admission::{check, new_run};
use crate::body::Body;
use crate::lifecycle::Duty;
use crate::ports::Expect;
use crate::records::{Put, Saved, unchanged};
use crate::run::Run;
use crate::start::{Claim, Start};
use crate::stored::{ITEM_PACKED_BYTES, ITEM_PLAIN_BYTES, Stored};
use crate::{Engine, Error, Result};

pub(crate) const IDEMPOTENCY_DAYS: u32 = 7;

#[derive(Clone, Debug, PartialEq, Serialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Dispatched {
    pub run_id: RunId,
    pub deduplicated: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub payload_differs: bool,
}

impl Engine {
    /// Records a run and queues it. It is durable after the next [`sync`](crate::ports::Store::sync).
    pub async fn dispatch(&self, project: &Project, mut start: Start) -> Result<Dispatched> {
        check(project, &mut start)?;
        let id = start.id.unwrap_or_else(|| RunId::from_bits(self.ports.entropy.bits()));
        let watched = project.is_watched() || self.is_watched(project.name()).await?;
        let run = new_run(project, &start, id, watched && !start.origin.silent, self.now());
        let key = Body::first_key(&run);
        let payload = start.payload.clone();
        let mut body = Body {
            expires: Some(run.body_expiry()),
            run,
            action: Stored::Inline(Json::of(&start.action)),
            retry: start.recovery.retry,
            payload: Stored::Inline(start.payload),
            request: start.request,
        };
        let fits =
            body.payload.size() + body.action.size() <= ITEM_PLAIN_BYTES && start.attachments.is_empty();
        let packed =
            fits.then(|| self.encode(&body)).transpose()?.filter(|data| data.len() <= ITEM_PACKED_BYTES);

        // Uploading costs more than asking first whether this is a duplicate.
        let mut holder = if packed.is_none() && (body.run.storage.claim.is_some() || start.id.is_some()) {
            self.get(&key).await?
        } else {
            None
        };
        if let Some(first) = &holder
            && self.still_holds(first, start.claim).await?
        {
            return self.duplicate_of(first, &payload).await;
        }
        let data = match packed {
            Some(data) => data,
            None => {
                self.upload(&mut body, start.attachments).await?;
                self.encode(&body)?
            }
        };
        loop {
            if let Some(lapsed) = &holder {
                self.create(Body::own_key(&lapsed.run.reference()), lapsed.value.clone()).await?;
            }
            match self
                .put_encoded(key.clone(), body.clone(), data.clone(), unchanged(holder.as_ref()))
                .await?
            {
                Put::Done(_) => break,
                Put::Conflict(Some(first)) if self.still_holds(&first, start.claim).await? => {
                    return self.duplicate_of(&first, &payload).await;
                }
                Put::Conflict(lapsed) => holder = lapsed,
            }
        }
        self.complete(&body.run).await?;
        Ok(Dispatched { run_id: id, deduplicated: false, payload_differs: false })
    }

    async fn still_holds(&self, first: &Body, claim: Claim) -> Result<bool> {
        Ok(match claim {
            _ if first.run.storage.claim.is_none() => true,
            Claim::Tick => true,
            Claim::Backfill => {
                let run = self.get::<Run>(&first.run.reference().key()).await?;
                let run = run.as_deref().unwrap_or(&first.run);
                run.status != Status::Skipped && (run.started_at.is_some() || !run.status.has_ended())
            }
            _ => self.now() < first.run.envelope.received_at + DAY * IDEMPOTENCY_DAYS,
        })
    }

    async fn duplicate_of(&self, first: &Body, payload: &Json) -> Result<Dispatched> {
        let name = first.run.reference();
        match self.get::<Run>(&name.key()).await? {
            None => self.complete(&first.run).await?,
            Some(mut run) if matches!(run.duty(self.now()), Duty::Pace | Duty::Join) => {
                self.queue(&mut run).await?;
                // It may have run, ended and left its line since it was read, and so have just joined again.
                if run.place.is_some()
                    && self
                        .get::<Run>(&name.key())
                        .await?
                        .is_some_and(|run| run.status.has_ended() && !run.unsettled)
                {
                    self.leave_line(&run).await?;
                }
            }
            Some(_) => {}
        }
        let payload_differs = !self.fetch(&name, &first.payload).await?.means(payload);
        Ok(Dispatched { run_id: name.id, deduplicated: true, payload_differs })
    }

    /// Moves the files, and whatever makes the body too large for an item, to blobs.
    async fn upload(&self, body: &mut Body, attachments: Vec<Attachment>) -> Result<()> {
        let (name, deadline) = (body.run.reference(), self.begin_upload(&body.run).await?);
        body.run.storage.spread = true;
        body.run.files =
            try_join_all(attachments.into_iter().map(|file| self.write_file(&name, file))).await?;
        for part in [&mut body.payload, &mut body.action] {
            if let Stored::Inline(value) = part
                && value.size() > ITEM_PACKED_BYTES
            {
                *part = self.keep_as_blob(&name, value).await?;
            }
        }
        if self.now() > deadline {
            Err(Error::Unavailable("storing the files took too long".into()))
        } else {
            Ok(())
        }
    }

    /// Writes the run of a body that has been written, unless someone has, and queues it.
    pub(crate) async fn complete(&self, run: &Run) -> Result<()> {
        let mut run = run.clone();
        run.plan(self.now());
        match self.put(run.reference().key(), run, Expect::Absent).await? {
            Put::Done(mut run) if run.status.has_ended() => {
                self.metrics.count_end(&run);
                self.queue(&mut run).await
            }
            Put::Done(mut run) | Put::Conflict(Some(mut run)) => self.queue(&mut run).await,
            Put::Conflict(None) => {
                Err(Error::Unavailable("the run was deleted while it was being written".into()))
            }
        }
    }

    /// Gives the run its place in line, and tells a worker if it has anything to do now.
    async fn queue(&self, run: &mut Saved<Run>) -> Result<()> {
        while run.duty(self.now()) == Duty::Pace {
            self.pace(run).await?;
        }
        if run.duty(self.now()) == Duty::Join {
            self.join_line(run).await?;
        }
        self.remind(run).await;
        Ok(())
    }
}
