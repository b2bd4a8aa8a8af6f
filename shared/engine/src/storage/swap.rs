//! The one compare-and-swap loop, and the common ways to use it.
//!
//! A write may land although its reply is lost. If another writer builds on it before it is repeated, the
//! loop sees a conflict and decides again, on a record that already has its change. So every change must be
//! harmless to make twice.

use std::future::ready;
use std::time::Duration;

use futures_util::TryFutureExt;
use oncue_model::Time;

use super::records::{Put, unchanged};
use super::{Encoded, Record, Saved, Storage};
use crate::ports::Key;
use crate::{Error, Result};

/// A caller gives up after this many conflicts in a row. Each second of retry budget allows as many more.
const CONFLICTS: u64 = 200;
/// After this many conflicts in a row, a writer pauses before each further try.
const CONFLICTS_WITHOUT_PAUSE: u64 = 2;

/// What to do with a record. The last member is what the caller learns if this is the try that wins.
pub(crate) enum Decision<T, Answer> {
    Keep(Answer),
    Put(Encoded<T>, Answer),
    Delete(Answer),
    /// What was read is out of date, as when a blob that it names is gone.
    ReadAgain,
}

pub(crate) struct Swapped<T, Answer> {
    /// As it is afterwards.
    pub record: Option<Saved<T>>,
    pub answer: Answer,
}

/// The record that has a key after an attempt to claim it.
pub(crate) enum Claim<T> {
    /// The caller's.
    Won(Saved<T>),
    /// An earlier one.
    Held(Saved<T>),
}

impl<T> Claim<T> {
    pub fn into_record(self) -> Saved<T> {
        let (Self::Won(record) | Self::Held(record)) = self;
        record
    }
}

impl Storage {
    /// Asks `decide` what to do with the record, and does it on condition that the record has not changed.
    /// If it has, asks again. `current` is what the caller has read, or assumes, to be there.
    ///
    /// The future holds several versions of the record. It is boxed, or that of each caller would be as
    /// large.
    pub fn compare_and_swap<T: Record, Answer, F>(
        &self,
        key: &Key,
        current: Option<Saved<T>>,
        decide: impl FnMut(Option<Saved<T>>) -> F,
    ) -> impl Future<Output = Result<Swapped<T, Answer>>>
    where
        F: Future<Output = Result<Decision<T, Answer>>>,
    {
        Box::pin(self.swap_until_decided(key, current, decide))
    }

    async fn swap_until_decided<T: Record, Answer, F>(
        &self,
        key: &Key,
        mut current: Option<Saved<T>>,
        mut decide: impl FnMut(Option<Saved<T>>) -> F,
    ) -> Result<Swapped<T, Answer>>
    where
        F: Future<Output = Result<Decision<T, Answer>>>,
    {
        for conflicts in 1..CONFLICTS * (1 + self.retry_budget.0.as_secs()) {
            let mut winner = None;
            match decide(current.clone()).await? {
                Decision::Keep(answer) => return Ok(Swapped { record: current, answer }),
                Decision::Put(next, answer) => {
                    match self.put_if(key.clone(), next, unchanged(current.as_ref())).await? {
                        Put::Done(written) => return Ok(Swapped { record: Some(written), answer }),
                        Put::Conflict(found) => winner = found,
                        Put::TooLate => {}
                    }
                }
                Decision::Delete(answer) => match &current {
                    Some(record) if !self.delete_if_unchanged(record).await? => {}
                    _ => return Ok(Swapped { record: None, answer }),
                },
                Decision::ReadAgain => {}
            }
            if conflicts > CONFLICTS_WITHOUT_PAUSE {
                let longest = Duration::from_millis(1 << conflicts.min(7));
                tokio::time::sleep(longest.mul_f64(self.chance())).await;
                winner = None;
            }
            current = if winner.is_some() { winner } else { self.get(key).await? };
        }
        Err(Error::Unavailable(
            format!("too many writers compete for {}, or a blob that it names is gone", key.partition).into(),
        ))
    }

    /// Replaces a record that has been read with what `change` gives, and tells whether it gave anything.
    /// Either way, `record` is then the newest version that was seen.
    pub async fn update<T: Record>(
        &self,
        record: &mut Saved<T>,
        mut change: impl FnMut(&T, Time) -> Option<T>,
    ) -> Result<bool> {
        let decide = |current: Option<Saved<T>>| {
            ready(self.put_or_keep(current.and_then(|current| change(&current, self.now()))))
        };
        let swapped = self.compare_and_swap(&record.key, Some(record.clone()), decide).await?;
        let deleted = || Error::NotFound(format!("{} has been deleted", record.key.partition));
        *record = swapped.record.ok_or_else(deleted)?;
        Ok(swapped.answer)
    }

    /// Like [`Self::update`], for a record that has not been read and may not exist. Gives what is there
    /// afterwards.
    pub async fn upsert<T: Record>(
        &self,
        key: &Key,
        mut change: impl FnMut(Option<&T>, Time) -> Option<T>,
    ) -> Result<Option<Saved<T>>> {
        let decide =
            |current: Option<Saved<T>>| ready(self.put_or_keep(change(current.as_deref(), self.now())));
        Ok(self.compare_and_swap(key, self.get(key).await?, decide).await?.record)
    }

    fn put_or_keep<T: Record>(&self, next: Option<T>) -> Result<Decision<T, bool>> {
        match next {
            Some(next) => Ok(Decision::Put(self.encode(next)?, true)),
            None => Ok(Decision::Keep(false)),
        }
    }

    /// Deletes a record that has been read, for as long as `is_meant` holds for it.
    pub async fn delete_where<T: Record>(
        &self,
        record: Saved<T>,
        is_meant: impl Fn(&T) -> bool,
    ) -> Result<()> {
        let key = record.key.clone();
        let decide = |current: Option<Saved<T>>| {
            let deletes = current.is_some_and(|current| is_meant(&current));
            ready(Ok(if deletes { Decision::Delete(()) } else { Decision::Keep(()) }))
        };
        self.compare_and_swap(&key, Some(record), decide).await.map(drop)
    }

    /// Reads a record and, through `load`, the blobs that it names. `load` gives `None` if one of them is
    /// gone, as when a writer has replaced it, and is then called again with the newer record.
    pub async fn read_with_blobs<T: Record, Loaded, F>(
        &self,
        key: &Key,
        read: Option<Saved<T>>,
        load: impl Fn(Option<Saved<T>>) -> F,
    ) -> Result<Loaded>
    where
        F: Future<Output = Result<Option<Loaded>>>,
    {
        let decide =
            |current| load(current).map_ok(|loaded| loaded.map_or(Decision::ReadAgain, Decision::Keep));
        Ok(self.compare_and_swap(key, read, decide).await?.answer)
    }

    /// The idempotency claim: writes `record`, unless the key has an earlier one that `still_holds`.
    /// Without a `known` record, the write is tried before anything is read.
    pub async fn claim<T: Record, F>(
        &self,
        key: &Key,
        record: Encoded<T>,
        known: Option<Saved<T>>,
        still_holds: impl Fn(Saved<T>) -> F,
    ) -> Result<Claim<T>>
    where
        F: Future<Output = Result<bool>>,
    {
        let record = &record;
        let decide = |current: Option<Saved<T>>| {
            let holds = current.map(&still_holds);
            async move {
                if let Some(holds) = holds
                    && holds.await?
                {
                    return Ok(Decision::Keep(false));
                }
                if record.is_too_late(self.now()) {
                    return Err(Error::Unavailable("storing the files took too long".into()));
                }
                Ok(Decision::Put(record.clone(), true))
            }
        };
        let Swapped { record, answer: has_won } = self.compare_and_swap(key, known, decide).await?;
        let record = record.expect("a claim is either kept or written");
        Ok(if has_won { Claim::Won(record) } else { Claim::Held(record) })
    }

    /// Writes the record unless there is one.
    pub async fn create<T: Record>(&self, key: &Key, value: T) -> Result<Claim<T>> {
        self.claim(key, self.encode(value)?, None, |_| ready(Ok(true))).await
    }
}
