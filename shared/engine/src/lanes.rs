//! Fair shares of a host's places. All the work that goes back to one trigger is in one lane.

use serde::{Deserialize, Serialize};

use crate::digest;
use crate::run::Run;

/// Digests, as a collision only makes two triggers share.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Lane {
    pub project: u32,
    pub trigger: u32,
}

impl Run {
    pub fn lane(&self) -> Lane {
        let own = || digest(&[&self.envelope.trigger, &self.envelope.target]) as u32;
        Lane { project: digest(&[&self.project]) as u32, trigger: self.origin.lane.unwrap_or_else(own) }
    }
}

/// A host's places for work.
#[derive(Clone, Copy, Debug)]
pub struct Places {
    pub total: usize,
    /// Work that has begun keeps its place however long it hangs, so the last places are only for lanes that have few.
    pub reserved: usize,
}

impl Places {
    /// An eighth is reserved.
    pub fn new(total: usize) -> Self {
        Self { total, reserved: total / 8 }
    }

    /// Whether a lane that has `own` of the `taken` places may have another.
    pub fn admit(self, taken: usize, own: usize) -> bool {
        let free = self.total.saturating_sub(taken);
        free > self.reserved || own < free.div_ceil(2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lanes_that_take_all_they_can_leave_room_for_the_next() {
        let places = Places::new(64);
        let mut taken = 0;
        let shares = [(); 6].map(|()| {
            let own = (0..).find(|own| !places.admit(taken + own, *own)).unwrap();
            taken += own;
            own
        });
        assert_eq!(shares, [56, 3, 2, 1, 1, 1]);
        assert!(!places.admit(64, 0));
    }
}
