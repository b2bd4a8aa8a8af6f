//! Deliveries that workflows wait for, by event and correlation key.
//!
//! A delivery is written and then its waiters are read; a waiter is written and then the deliveries
//! are read. So whichever comes second sees the first.
//!
//! A reader only looks after its last mark, so deliveries must appear in their order. Each takes its
//! place in one record of its key, after it has finished storing the one that was there. That record stays due
//! until every waiter has been woken.

use std::time::Duration;

use futures_util::future::try_join_all;

use oncue_model::project::Project;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use oncue_model::values::time::DAY;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use crate::admission::check_key;
use crate::attempt::Attempt;
use crate::dispatch::IDEMPOTENCY_DAYS;
use crate::lifecycle::GRACE;
use crate::listing::{belonging, position};
use crate::ports::{Expect, Index, Key};
use crate::records::{Contention, Put, Record, Saved};
use crate::stored::ITEM_PACKED_BYTES;
use crate::subject::{RunRef, Subject};
use crate::ties::Tie;
use crate::{Engine, Error, Result, digest};

/// A sender is kept waiting while this many are woken. A worker sees to the rest.
const WAITERS_PER_READ: usize = 32;

pub struct Signal<'a> {
    pub event: &'a str,
    pub key: &'a str,
    pub idempotency_key: Option<&'a str>,
    pub payload: &'a Json,
    /// The run that this same delivery started, which is not told of it.
    pub started: Option<RunId>,
}

#[derive(Clone, Serialize, Deserialize)]
struct Delivered {
    project: Name,
    partition: String,
    id: String,
    /// When it came, or when the one before it did if that is later.
    at: Time,
    /// Orders the deliveries of one `at`, from 1. Format 1 has none, and gives each a later `at`.
    #[serde(default)]
    sequence: u32,
    /// When it came, if `at` is later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    received: Option<Time>,
    /// In the record of the newest delivery: set until its waiters have been woken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    due: Option<Time>,
    /// Shared with its redeliveries.
    claim: String,
    until: Time,
    started: Option<RunId>,
    /// Absent if it is in a blob.
    payload: Option<(Json,)>,
}

impl Delivered {
    fn key(&self) -> Key {
        // The letter sorts after the digits of an id.
        let sequence = if self.sequence == 0 { String::new() } else { format!("n{:08x}", self.sequence) };
        Key::new(&self.partition, format!("delivery/{}{sequence}{}", position(self.at), self.id))
    }

    fn blob(&self) -> String {
        format!("{}/{}", self.partition.replacen("signal/", "signals/", 1), self.id)
    }
}

impl Record for Delivered {
    fn index(&self) -> Index {
        Index { due: None, expires: Some(self.until), listing: Some(belonging(&self.project, &self.key())) }
    }
}

/// Written before a delivery's blob, so that the sweep deletes that whatever becomes of the delivery.
#[derive(Clone, Serialize, Deserialize)]
struct Parcel {
    blob: String,
    due: Time,
}

impl Record for Parcel {
    fn index(&self) -> Index {
        Index { due: Some(self.due), ..Index::default() }
    }
}

/// The newest delivery of a key, which may not have been stored yet.
#[derive(Clone, Serialize, Deserialize)]
struct Latest(Delivered);

impl Record for Latest {
    fn index(&self) -> Index {
        let listing = Some(belonging(&self.0.project, &Key::new(&self.0.partition, "latest")));
        Index { due: self.0.due, expires: Some(self.0.until), listing }
    }
}

/// Names the one delivery that counts, among redeliveries.
#[derive(Clone, Serialize, Deserialize)]
struct Claim {
    project: Name,
    delivery: String,
    at: Time,
    #[serde(default)]
    sequence: u32,
    until: Time,
}

impl Record for Claim {
    fn index(&self) -> Index {
        Index {
            due: None,
            expires: Some(self.until),
            listing: Some(belonging(&self.project, &Key::new("claim", &self.delivery))),
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Waiter(RunRef);

impl Record for Waiter {}

pub(crate) fn waiter(run: RunId) -> String {
    format!("waiter/{run}")
}

fn partition(project: &Name, event: &str, key: &str) -> String {
    format!("signal/{project}/{:032x}", digest(&[event, key]))
}

impl Engine {
    /// Keeps the delivery for the runs that wait for it, now or later. Answers whether it was a duplicate.
    pub async fn signal(&self, project: &Project, signal: Signal<'_>) -> Result<bool> {
        check_key("correlationKey", Some(signal.key))?;
        let (partition, now, id) =
            (partition(project.name(), signal.event, signal.key), self.now(), self.fresh_name());
        let mut own = Delivered {
            project: project.name().clone(),
            partition: partition.clone(),
            claim: format!("claim/{:032x}", digest(&[signal.idempotency_key.unwrap_or(&id)])),
            id,
            at: now,
            sequence: 1,
            received: None,
            due: Some(now + GRACE),
            until: now + DAY * project.config.retention_days,
            started: signal.started,
            payload: (signal.payload.size() <= 8 * ITEM_PACKED_BYTES).then(|| (signal.payload.clone(),)),
        };
        if own.payload.is_none() {
            let parcel = Parcel { blob: own.blob(), due: own.until + DAY };
            self.put(Key::new(&partition, format!("parcel/{}", own.id)), parcel, Expect::Anything).await?;
            self.ports.store.sync().await?;
            self.ports.blobs.put(&own.blob(), signal.payload.text().as_bytes().to_vec().into()).await?;
        }
        let (key, mut contention) = (Key::new(&partition, "latest"), Contention::default());
        let latest = loop {
            let latest = self.get::<Latest>(&key).await?;
            if let Some(Latest(before)) = latest.as_deref() {
                self.store_delivery(before).await?;
                own.at = now.max(before.at);
                own.sequence = if own.at == before.at { before.sequence + 1 } else { 1 };
                own.received = (own.at != now).then_some(now);
            }
            let expect = latest.map_or(Expect::Absent, |latest| latest.expect());
            if let Put::Done(latest) = self.put(key.clone(), Latest(own.clone()), expect).await? {
                break latest;
            }
            contention.next::<Latest>(self, &key, None).await?;
        };
        let is_duplicate = !self.store_delivery(&own).await?;
        match self.wake_waiters(&partition, "").await? {
            Some(_) => self.announce(Subject::Signal(key.partition, key.sort), Duration::ZERO).await,
            None => self.note_all_woken(latest).await?,
        }
        Ok(is_duplicate)
    }

    /// Wakes one page of waiters, and tells where the next begins.
    async fn wake_waiters(&self, partition: &str, from: &str) -> Result<Option<String>> {
        let waiters = self.range::<Waiter>(partition, "waiter/", from, WAITERS_PER_READ).await?;
        try_join_all(waiters.iter().map(|waiter| self.nudge(&waiter.value.0))).await?;
        Ok(waiters.get(WAITERS_PER_READ - 1).map(|last| format!("{} ", last.key.sort)))
    }

    /// If a newer delivery has taken its place, that one stays due.
    async fn note_all_woken(&self, latest: Saved<Latest>) -> Result<()> {
        let expect = latest.expect();
        self.put(latest.key, Latest(Delivered { due: None, ..latest.value.0 }), expect).await.map(drop)
    }

    /// Answers whether it is the first with its claim. Any other is dropped.
    async fn store_delivery(&self, delivered: &Delivered) -> Result<bool> {
        let Delivered { project, partition, id, at, sequence, .. } = delivered;
        if delivered.until <= self.now() {
            return Ok(false);
        }
        let claim = |claim: Option<&Claim>, _| {
            claim.is_none_or(|claim| claim.until <= *at).then(|| Claim {
                project: project.clone(),
                delivery: id.clone(),
                sequence: *sequence,
                at: *at,
                until: *at + DAY * IDEMPOTENCY_DAYS,
            })
        };
        let claim = self.upsert(&Key::new(partition, &delivered.claim), claim).await?;
        let is_first = claim.as_ref().is_some_and(|claim| claim.delivery == *id);
        if claim.is_some_and(|claim| is_first && claim.at == *at && claim.sequence == *sequence) {
            self.create(delivered.key(), Delivered { due: None, ..delivered.clone() }).await?;
        }
        Ok(is_first)
    }

    pub(crate) async fn visit_signal(&self, key: &Key) -> Result<()> {
        if key.sort.starts_with("parcel/") {
            return self.expire_parcel(key).await;
        }
        let Some(latest) = self.get::<Latest>(key).await?.filter(|latest| latest.0.due.is_some()) else {
            return Ok(());
        };
        self.store_delivery(&latest.0).await?;
        let mut from = Some(String::new());
        while let Some(page) = from {
            from = self.wake_waiters(&key.partition, &page).await?;
        }
        self.note_all_woken(latest).await
    }

    async fn expire_parcel(&self, key: &Key) -> Result<()> {
        if let Some(parcel) = self.get::<Parcel>(key).await?.filter(|parcel| parcel.due <= self.now()) {
            self.ports.blobs.delete(&parcel.blob).await?;
            self.delete(key).await?;
        }
        Ok(())
    }
}

impl Attempt {
    /// The first delivery for this key that came after the run, or the one that it has `resumed`, was accepted and after the delivery
    /// `after`, with its own mark. If there is none, the run is nudged when one comes.
    pub async fn receive(
        &self,
        event: &str,
        key: &str,
        resumed: Option<(RunId, Time)>,
        after: Option<&str>,
    ) -> Result<Option<(String, Json)>> {
        let (engine, run, partition) = (&self.engine, &self.run, partition(&self.run.project, event, key));
        self.tie(&partition, Tie::Waiter(partition.clone())).await?;
        engine.put(Key::new(&partition, waiter(run.id())), Waiter(run.reference()), Expect::Anything).await?;
        let (first, accepted) = resumed.unwrap_or((run.id(), run.envelope.received_at));
        let mut from =
            after.map_or_else(|| format!("delivery/{}", position(accepted)), |mark| format!("{mark} "));
        let counts = |delivered: &&Saved<Delivered>| {
            delivered.started != Some(first) && delivered.received.is_none_or(|at| at >= accepted)
        };
        let mut limit = 2;
        let delivered = loop {
            let found = engine.range::<Delivered>(&partition, "delivery/", &from, limit).await?;
            match (found.iter().find(counts), found.get(limit - 1)) {
                (Some(delivered), _) => break delivered.clone(),
                (None, Some(last)) => from = format!("{} ", last.key.sort),
                (None, None) => return Ok(None),
            }
            limit = (limit * 4).min(100);
        };
        let payload = match &delivered.payload {
            Some((payload,)) => payload.clone(),
            None => {
                let blob = engine
                    .ports
                    .blobs
                    .get(&delivered.blob())
                    .await?
                    .ok_or_else(|| Error::NotFound("the delivery is gone".into()))?;
                serde_json::from_slice(&blob).map_err(|error| Error::Unreadable(error.to_string()))?
            }
        };
        self.stop_receiving(event, key).await?;
        Ok(Some((delivered.key().sort, payload)))
    }

    pub async fn stop_receiving(&self, event: &str, key: &str) -> Result<()> {
        self.engine.delete(&Key::new(partition(&self.run.project, event, key), waiter(self.run.id()))).await
    }
}
