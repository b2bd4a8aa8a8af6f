//! Signals: deliveries that workflows wait for, by event and correlation key.
//!
//! A signal is written and then its waiters are read; a waiter is written and then the signals
//! are read. So whichever comes second sees the first.
//!
//! A run reads only past the last signal that it received, so signals must appear in their order. Each first
//! becomes the `Latest` of its channel, after it has finished storing the one that was there. That record
//! stays due until every waiter has been woken.

use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use oncue_model::project::Project;
use oncue_model::values::envelope::RunId;
use oncue_model::values::name::Name;
use oncue_model::values::time::DAY;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use crate::dispatch::{IDEMPOTENCY_DAYS, check_key};
use crate::messages::{Outbox, Subject};
use crate::ports::{Index, Key};
use crate::run::{Run, RunRef, Runs};
use crate::storage::{
    BlobFolder, CleanupNote, Collection, Decision, ITEM_PACKED_BYTES, List, Owner, Record, RecordKey, Saved,
    Scan, SignalChannel, Storage, time_in_key,
};
use crate::timing::GRACE;
use crate::{Error, Result, hex_digest};

/// A sender is kept waiting while this many are woken. A worker sees to the rest.
const WAITERS_PER_READ: usize = 32;
/// A larger payload is a blob.
const INLINE_BYTES: usize = 8 * ITEM_PACKED_BYTES;

pub struct Signal<'a> {
    pub event: &'a str,
    pub key: &'a str,
    pub idempotency_key: Option<&'a str>,
    pub payload: &'a Json,
    /// The run that this same delivery started, which is not told of it.
    pub started: Option<RunId>,
}

/// What a run waits for.
pub struct Awaited<'a> {
    pub event: &'a str,
    pub key: &'a str,
    /// The run itself or, if it resumes others, the first of those. Only signals since it was `accepted`
    /// count.
    pub first_run: RunId,
    pub accepted: Time,
    /// The [`Received::position`] of the last signal that the run has had for this key.
    pub after: Option<&'a str>,
}

pub struct Received {
    pub position: String,
    pub payload: Json,
}

#[derive(Clone, Serialize, Deserialize)]
struct StoredSignal {
    #[serde(rename = "partition")]
    channel: SignalChannel,
    id: String,
    /// When it came, or when the one before it did if that is later.
    at: Time,
    /// Orders the signals of one `at`, from 1. Format 1 has none, and gives each a later `at`.
    #[serde(default)]
    sequence: u32,
    /// When it came, if `at` is later.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    received: Option<Time>,
    /// In a [`Latest`]: set until its waiters have been woken.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    due: Option<Time>,
    /// Names its idempotency claim, which it shares with its redeliveries.
    claim: String,
    until: Time,
    started: Option<RunId>,
    /// Absent if it is in a blob. The tuple tells that from a payload of `null`.
    payload: Option<(Json,)>,
}

impl StoredSignal {
    fn key(&self) -> Key {
        RecordKey::Signal {
            channel: self.channel.clone(),
            at: self.at,
            sequence: self.sequence,
            id: self.id.clone(),
        }
        .into()
    }

    fn blob(&self) -> String {
        BlobFolder::Signals.name(&self.channel.project, format_args!("{}/{}", self.channel.digest, self.id))
    }

    /// This signal, placed after `before` even if its own clock is behind.
    fn placed_after(&self, before: &Self) -> Self {
        let at = self.at.max(before.at);
        let sequence = if at == before.at { before.sequence + 1 } else { 1 };
        Self { at, sequence, received: (at != self.at).then_some(self.at), ..self.clone() }
    }
}

fn expiring(until: Time, key: &Key) -> Index {
    Index { due: None, expires: Some(until), listing: Some(List::Belongings.unordered_entry(key)) }
}

impl Record for StoredSignal {
    fn index(&self, key: &Key) -> Index {
        expiring(self.until, key)
    }
}

/// The newest signal of a channel, which may not have been stored under its own key yet.
#[derive(Clone, Serialize, Deserialize)]
struct Latest(StoredSignal);

impl Record for Latest {
    fn index(&self, key: &Key) -> Index {
        Index { due: self.0.due, ..expiring(self.0.until, key) }
    }
}

/// Names the one signal that counts, among redeliveries.
#[derive(Clone, Serialize, Deserialize)]
struct SignalClaim {
    #[serde(rename = "delivery")]
    signal: String,
    at: Time,
    #[serde(default)]
    sequence: u32,
    until: Time,
}

impl Record for SignalClaim {
    fn index(&self, key: &Key) -> Index {
        expiring(self.until, key)
    }
}

#[derive(Clone, Serialize, Deserialize)]
struct Waiter(RunRef);

impl Record for Waiter {}

impl SignalChannel {
    pub(crate) fn of(project: &Name, event: &str, key: &str) -> Self {
        Self { project: project.clone(), digest: hex_digest(&[event, key]) }
    }
}

pub struct Signals {
    pub(crate) storage: Arc<Storage>,
    pub(crate) runs: Arc<Runs>,
    pub(crate) outbox: Arc<Outbox>,
}

impl Signals {
    /// Keeps the delivery for the runs that wait for it, now or later. Answers whether it was a duplicate.
    pub async fn send(&self, project: &Project, signal: Signal<'_>) -> Result<bool> {
        check_key("correlationKey", Some(signal.key))?;
        let channel = SignalChannel::of(project.name(), signal.event, signal.key);
        let now = self.storage.now();
        let id = self.storage.fresh_name();
        let own = &StoredSignal {
            channel: channel.clone(),
            claim: format!("claim/{}", hex_digest(&[signal.idempotency_key.unwrap_or(&id)])),
            id,
            at: now,
            sequence: 1,
            received: None,
            due: Some(now + GRACE),
            until: now + DAY * project.config.retention_days,
            started: signal.started,
            payload: (signal.payload.size() <= INLINE_BYTES).then(|| (signal.payload.clone(),)),
        };
        if own.payload.is_none() {
            let note = CleanupNote {
                due: own.until + DAY,
                owner: Owner::Nobody,
                blobs: vec![own.blob()],
                folder: None,
            };
            self.storage
                .plan_cleanup_at(RecordKey::SignalCleanup(channel.clone(), own.id.clone()), note)
                .await?;
            self.storage.blobs.put(&own.blob(), signal.payload.text().as_bytes().to_vec().into()).await?;
        }

        let become_latest = |latest: Option<Saved<Latest>>| async move {
            let mut placed = own.clone();
            if let Some(Latest(before)) = latest.as_deref() {
                self.store(before).await?;
                placed = own.placed_after(before);
            }
            Ok(Decision::Put(self.storage.encode(Latest(placed))?, ()))
        };
        let key = RecordKey::LatestSignal(channel.clone()).into();
        let swapped =
            self.storage.compare_and_swap(&key, self.storage.get(&key).await?, become_latest).await?;
        let latest = swapped.record.expect("it has just been written");
        let is_duplicate = !self.store(&latest.0).await?;

        let mut waiters = self.storage.scan(Collection::SignalWaiters(channel.clone()));
        self.wake_page(&mut waiters).await?;
        if waiters.has_more() {
            self.outbox.send(Subject::SignalWaiters(channel), Duration::ZERO).await;
        } else {
            self.note_all_woken(&latest).await?;
        }
        Ok(is_duplicate)
    }

    /// Stores the signal under its own key if it is the first with its idempotency key, and answers whether
    /// it is.
    async fn store(&self, signal: &StoredSignal) -> Result<bool> {
        if signal.until <= self.storage.now() {
            return Ok(false);
        }
        let key = RecordKey::SignalClaim(signal.channel.clone(), signal.claim.clone()).into();
        let until = signal.at + DAY * IDEMPOTENCY_DAYS;
        let own = SignalClaim { signal: signal.id.clone(), at: signal.at, sequence: signal.sequence, until };
        let holds = |earlier: Saved<SignalClaim>| ready(Ok(earlier.until > signal.at));
        let known = self.storage.get(&key).await?;
        let claim = self.storage.claim(&key, self.storage.encode(own)?, known, holds).await?.into_record();
        let is_first = claim.signal == signal.id;
        // After a lost reply, one signal can become the latest twice. It is stored at the place that it had
        // first.
        if is_first && claim.at == signal.at && claim.sequence == signal.sequence {
            self.storage.create(&signal.key(), StoredSignal { due: None, ..signal.clone() }).await?;
        }
        Ok(is_first)
    }

    async fn wake_page(&self, waiters: &mut Scan<'_, Waiter>) -> Result<()> {
        let page = waiters.next_page(WAITERS_PER_READ).await?.unwrap_or_default();
        try_join_all(page.iter().map(|waiter| self.runs.wake(&waiter.value.0))).await.map(drop)
    }

    /// If a newer signal has become the latest, that one stays due.
    async fn note_all_woken(&self, latest: &Saved<Latest>) -> Result<()> {
        let done = Latest(StoredSignal { due: None, ..latest.0.clone() });
        self.storage.put_if_unchanged(latest.key.clone(), done, Some(latest)).await.map(drop)
    }

    /// Finishes storing the channel's latest signal and waking its waiters, if its sender has not.
    pub(crate) async fn finish_sending(&self, channel: &SignalChannel) -> Result<()> {
        let latest = self.storage.get::<Latest>(&RecordKey::LatestSignal(channel.clone()).into()).await?;
        let Some(latest) = latest.filter(|latest| latest.0.due.is_some()) else { return Ok(()) };
        self.store(&latest.0).await?;
        let mut waiters = self.storage.scan(Collection::SignalWaiters(channel.clone()));
        while waiters.has_more() {
            self.wake_page(&mut waiters).await?;
        }
        self.note_all_woken(&latest).await
    }

    /// The first signal that the run waits for. If there is none, the run is woken when one comes.
    pub(crate) async fn receive(&self, run: &Run, awaited: &Awaited<'_>) -> Result<Option<Received>> {
        let channel = SignalChannel::of(&run.project, awaited.event, awaited.key);
        let waiter = RecordKey::SignalWaiter(channel.clone(), run.id());
        self.storage.put(waiter.into(), Waiter(run.reference())).await?;
        let Some(signal) = self.first_for(&channel, awaited).await? else { return Ok(None) };
        let payload = match &signal.payload {
            Some((payload,)) => payload.clone(),
            None => {
                let blob = self.storage.blobs.get(&signal.blob()).await?;
                let blob = blob.ok_or_else(|| Error::NotFound("the delivery is gone".into()))?;
                serde_json::from_slice(&blob).map_err(Error::unreadable)?
            }
        };
        self.stop_receiving(run, channel).await?;
        Ok(Some(Received { position: signal.key.sort, payload }))
    }

    async fn first_for(
        &self,
        channel: &SignalChannel,
        awaited: &Awaited<'_>,
    ) -> Result<Option<Saved<StoredSignal>>> {
        let all = self.storage.scan::<StoredSignal>(Collection::Signals(channel.clone()));
        let mut signals = match awaited.after {
            Some(position) => all.starting_after(position),
            None => all.starting_at(&time_in_key(awaited.accepted)),
        };
        let counts = |signal: &Saved<StoredSignal>| {
            signal.started != Some(awaited.first_run)
                && signal.received.is_none_or(|at| at >= awaited.accepted)
        };
        // Signals carry their payloads, and the first or second is nearly always the one.
        let mut page_size = 2;
        while let Some(page) = signals.next_page(page_size).await? {
            if let Some(signal) = page.into_iter().find(counts) {
                return Ok(Some(signal));
            }
            page_size = (page_size * 4).min(100);
        }
        Ok(None)
    }

    pub(crate) async fn stop_receiving(&self, run: &Run, channel: SignalChannel) -> Result<()> {
        self.storage.delete(&RecordKey::SignalWaiter(channel, run.id()).into()).await
    }
}
