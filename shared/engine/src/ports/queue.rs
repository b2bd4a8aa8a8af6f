//! The queue of messages, and how its lanes share a host's capacity.

use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::Result;

/// The longest delay that a queue must support.
pub const MAX_DELAY: Duration = Duration::from_secs(900);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Message {
    pub body: String,
    /// Lanes take turns. A message without one asks for brief bookkeeping, and should not wait behind them.
    pub lane: Option<Lane>,
    /// It is for work that has waited before. Within a lane, such messages and the others take turns.
    pub is_wake_up: bool,
}

/// A message may be lost, late or doubled.
#[async_trait]
pub trait Queue: Send + Sync {
    async fn send(&self, message: Message, delay: Duration) -> Result<()>;
}

/// All the work that goes back to one trigger. Both parts are digests, as a collision only makes two triggers
/// share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane {
    pub project: u32,
    pub trigger: u32,
}

/// How many pieces of work a host does at once.
#[derive(Clone, Copy, Debug)]
pub struct Capacity {
    pub total: usize,
    /// Work that has begun cannot be displaced however long it hangs, so this much is only for lanes that use
    /// little.
    pub reserved: usize,
}

impl Capacity {
    /// An eighth is reserved.
    pub fn new(total: usize) -> Self {
        Self { total, reserved: total / 8 }
    }

    /// Whether a lane may begin more work, when `taken` is in use and `own` of that is the lane's.
    pub fn admits(self, taken: usize, own: usize) -> bool {
        let free = self.total.saturating_sub(taken);
        free > self.reserved || own < free.div_ceil(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_that_take_all_they_can_leave_room_for_the_next() {
        let capacity = Capacity::new(64);
        let mut taken = 0;
        let shares = [(); 6].map(|()| {
            let own = (0..).find(|own| !capacity.admits(taken + own, *own)).unwrap();
            taken += own;
            own
        });
        assert_eq!(shares, [56, 3, 2, 1, 1, 1]);
        assert!(!capacity.admits(64, 0));
    }
}
