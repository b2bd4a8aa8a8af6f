//! Typed records and blobs over the ports. No other crate reaches storage except through the engine's parts.

mod cleanup;
pub(crate) mod codec;
mod content;
mod expiring;
mod keys;
mod lists;
mod records;
mod retry;
mod swap;

use std::sync::Arc;

use oncue_model::Time;

pub(crate) use self::cleanup::{Cleanup, CleanupNote, Owner};
pub(crate) use self::content::WithContent;
pub use self::expiring::{Expiring, ExpiringKey, ExpiringRecords};
pub(crate) use self::keys::{BlobFolder, Collection, KeyQueueId, Partition, RecordKey, time_in_key};
pub use self::keys::{RunRef, ScheduleRef, SignalChannel};
pub(crate) use self::lists::List;
pub use self::lists::checked_cursor;
pub(crate) use self::records::{Encoded, Scan};
pub use self::records::{Record, Saved};
pub(crate) use self::retry::{RetryBudget, best_effort};
pub(crate) use self::swap::{Claim, Decision};
use crate::Result;
use crate::ports::{Blobs, Clock, Entropy, Ports, Store};

/// Past this size, compressed, a blob is cheaper than the write units of an item.
pub(crate) const ITEM_PACKED_BYTES: usize = 24_000;
/// Past this size, compressing a value to see whether it fits an item is not worth the time.
pub(crate) const ITEM_PLAIN_BYTES: usize = 512_000;

/// Stored records leave out the members that have their default.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

pub(crate) struct Storage {
    store: Arc<dyn Store>,
    pub blobs: Arc<dyn Blobs>,
    clock: Arc<dyn Clock>,
    entropy: Arc<dyn Entropy>,
    retry_budget: RetryBudget,
}

impl Storage {
    /// `retry_budget` is that of the `ports`. Conflicts are borne for as long.
    pub fn new(ports: &Ports, retry_budget: RetryBudget) -> Self {
        let Ports { store, blobs, clock, entropy, .. } = ports.clone();
        Self { store, blobs, clock, entropy, retry_budget }
    }

    /// Returns once every write so far is durable.
    pub async fn sync(&self) -> Result<()> {
        self.store.sync().await
    }

    pub fn now(&self) -> Time {
        self.clock.now()
    }

    pub fn random_bits(&self) -> u128 {
        self.entropy.bits()
    }

    pub fn random(&self) -> u64 {
        self.random_bits() as u64
    }

    /// From 0 to 1.
    pub fn chance(&self) -> f64 {
        f64::from(self.random() as u32) / f64::from(u32::MAX)
    }

    /// A name that no other writer has, so that a worker which has lost its lease overwrites nothing.
    pub fn fresh_name(&self) -> String {
        format!("{:016x}", self.random())
    }
}
