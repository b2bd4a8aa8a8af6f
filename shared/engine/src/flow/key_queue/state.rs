//! The state of one key queue, and its pure transitions.
//!
//! The waiting tickets are the front, then the chunks, then the back. Chunks are records of their own, so the
//! queue's record stays small and each step costs the same however many wait. A ticket may be in a queue
//! twice, or after its run has ended; it is passed over when it is admitted. A queue that is used as a lock
//! has a short sorted list of waiters instead.

use std::collections::VecDeque;

use oncue_model::Time;
use oncue_model::values::envelope::RunId;
use serde::{Deserialize, Serialize};

use crate::storage::is_default;

/// Keeps the queue's record within one write unit.
const CHUNK_TICKETS: usize = 12;
/// Of those that wait for a lock, the queue keeps this many. The others get in when they next ask.
const LOCK_WAITERS: usize = 64;

/// One run's place in a queue.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(super) enum Ticket {
    /// For the run's own [`QueueSlot`](crate::run::QueueSlot), in this round. So nothing that is done late
    /// for an earlier round touches the present one.
    Slot(RunId, u32),
    /// For a run that takes the queue as a lock while it is executing.
    Lock {
        run: RunId,
        /// Such runs are let in by this time, whichever asked first.
        since: Time,
        /// For a lock that is held only while a worker is at it: the number of the run's lease that last took
        /// it. So a run that takes it again has a new ticket, which a late eviction of the old one leaves
        /// alone.
        lease: Option<u32>,
    },
}

impl Ticket {
    pub fn run(self) -> RunId {
        let (Self::Slot(run, _) | Self::Lock { run, .. }) = self;
        run
    }

    /// Whether both stand for the same place, which a lock keeps from one lease to the next.
    fn is_same_place(self, other: Self) -> bool {
        match (self, other) {
            (Self::Lock { run, .. }, Self::Lock { run: other, .. }) => run == other,
            _ => self == other,
        }
    }

    fn goes_before(self, other: Self) -> bool {
        matches!((self, other), (Self::Lock { since, .. }, Self::Lock { since: other, .. }) if since < other)
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Chunk(pub VecDeque<Ticket>);

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct QueueState {
    pub holders: Vec<Ticket>,
    #[serde(skip_serializing_if = "is_default")]
    locks: VecDeque<Ticket>,
    #[serde(skip_serializing_if = "is_default")]
    front: VecDeque<Ticket>,
    /// The chunks have the numbers `first..next`.
    first: u64,
    /// The number that the back takes when it becomes a chunk. A full back never changes, so racing writers
    /// of a chunk write the same tickets.
    next: u64,
    #[serde(skip_serializing_if = "is_default")]
    back: Vec<Ticket>,
}

impl QueueState {
    fn has_chunks(&self) -> bool {
        self.first < self.next
    }

    pub fn has_waiters(&self) -> bool {
        !self.locks.is_empty() || !self.front.is_empty() || !self.back.is_empty() || self.has_chunks()
    }

    /// Whether the ticket is known to be here. The chunks are not searched.
    pub fn contains(&self, ticket: Ticket) -> bool {
        self.holders
            .iter()
            .chain(&self.locks)
            .chain(&self.front)
            .chain(&self.back)
            .any(|other| other.is_same_place(ticket))
    }

    /// Gives a chunk and its number, if one must be stored before this state is.
    pub fn join(&mut self, ticket: Ticket) -> Option<(u64, Chunk)> {
        if let Some(holder) = self.holders.iter_mut().find(|holder| holder.is_same_place(ticket)) {
            *holder = ticket;
        }
        if self.contains(ticket) {
            return None;
        }
        if let Ticket::Lock { .. } = ticket {
            let index = self.locks.partition_point(|other| !ticket.goes_before(*other));
            self.locks.insert(index, ticket);
            self.locks.truncate(LOCK_WAITERS);
            return None;
        }
        let mut chunk = None;
        if self.back.len() == CHUNK_TICKETS {
            chunk = Some((self.next, Chunk(std::mem::take(&mut self.back).into())));
            self.next += 1;
        }
        self.back.push(ticket);
        chunk
    }

    pub fn leave(&mut self, leaves: impl Fn(Ticket) -> bool) {
        self.holders.retain(|holder| !leaves(*holder));
    }

    /// Lets tickets in while fewer than `limit` hold the key. If it stops at a chunk, it gives that one's
    /// number; the caller then passes the chunk to [`Self::take_in`], and calls this again.
    pub fn admit(&mut self, limit: u32) -> Option<u64> {
        while self.holders.len() < limit as usize {
            match self.locks.pop_front().or_else(|| self.front.pop_front()) {
                Some(ticket) if self.holders.iter().any(|holder| holder.is_same_place(ticket)) => {}
                Some(ticket) => self.holders.push(ticket),
                None if self.has_chunks() => return Some(self.first),
                None if self.back.is_empty() => break,
                None => {
                    // The back's number is used up, as a racing writer may have stored it as a chunk.
                    self.front = std::mem::take(&mut self.back).into();
                    self.next += 1;
                    self.first = self.next;
                }
            }
        }
        None
    }

    pub fn take_in(&mut self, chunk: Chunk) {
        self.front = chunk.0;
        self.first += 1;
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn slot(run: u128) -> Ticket {
        Ticket::Slot(RunId::from_bits(run), 0)
    }

    fn lock(run: u128, since: i64, lease: u32) -> Ticket {
        Ticket::Lock { run: RunId::from_bits(run), since: Time::from_millis(since), lease: Some(lease) }
    }

    /// A queue with its chunks at hand.
    #[derive(Default)]
    struct Whole {
        state: QueueState,
        chunks: BTreeMap<u64, Chunk>,
    }

    #[derive(Clone, Copy, Debug)]
    enum Step {
        Join(Ticket),
        Leave(Ticket),
    }

    impl Whole {
        fn step(&mut self, step: Step, limit: u32) {
            match step {
                Step::Join(ticket) => self.chunks.extend(self.state.join(ticket)),
                Step::Leave(ticket) => self.state.leave(|holder| holder == ticket),
            }
            while let Some(number) = self.state.admit(limit) {
                self.state.take_in(self.chunks.remove(&number).unwrap());
            }
        }

        /// The holders, and then those who wait.
        fn order(&self) -> Vec<Ticket> {
            let QueueState { holders, locks, front, back, .. } = &self.state;
            let middle = self.chunks.values().flat_map(|chunk| &chunk.0);
            holders.iter().chain(locks).chain(front).chain(middle).chain(back).copied().collect()
        }
    }

    #[test]
    fn each_step_in_each_state() {
        use Step::*;
        let next_round = Ticket::Slot(RunId::from_bits(1), 1);
        // With a limit of 1: those who have joined, one more step, and the order afterwards.
        let cases = [
            (vec![], Join(slot(1)), vec![slot(1)]),
            (vec![], Leave(slot(1)), vec![]),
            (vec![slot(1)], Join(slot(1)), vec![slot(1)]),
            (vec![slot(1)], Join(slot(2)), vec![slot(1), slot(2)]),
            (vec![slot(1)], Join(next_round), vec![slot(1), next_round]),
            (vec![slot(1)], Leave(slot(1)), vec![]),
            (vec![slot(1)], Leave(slot(2)), vec![slot(1)]),
            (vec![next_round], Leave(slot(1)), vec![next_round]),
            (vec![slot(1), slot(2)], Join(slot(2)), vec![slot(1), slot(2)]),
            (vec![slot(1), slot(2)], Join(slot(3)), vec![slot(1), slot(2), slot(3)]),
            (vec![slot(1), slot(2)], Leave(slot(1)), vec![slot(2)]),
            (vec![slot(1), slot(2)], Leave(slot(2)), vec![slot(1), slot(2)]),
            (vec![lock(1, 5, 1)], Join(lock(1, 5, 2)), vec![lock(1, 5, 2)]),
            (vec![lock(1, 5, 2)], Leave(lock(1, 5, 1)), vec![lock(1, 5, 2)]),
            (vec![lock(1, 5, 1)], Join(lock(2, 4, 1)), vec![lock(1, 5, 1), lock(2, 4, 1)]),
            (vec![lock(1, 0, 1), lock(2, 5, 1)], Join(lock(2, 5, 2)), vec![lock(1, 0, 1), lock(2, 5, 1)]),
            (
                vec![lock(1, 0, 1), lock(2, 5, 1)],
                Join(lock(3, 4, 1)),
                vec![lock(1, 0, 1), lock(3, 4, 1), lock(2, 5, 1)],
            ),
            (
                vec![lock(1, 0, 1), lock(2, 5, 1)],
                Join(lock(3, 5, 1)),
                vec![lock(1, 0, 1), lock(2, 5, 1), lock(3, 5, 1)],
            ),
        ];
        for (joined, step, expected) in cases {
            let mut queue = Whole::default();
            for ticket in &joined {
                queue.step(Join(*ticket), 1);
            }
            queue.step(step, 1);
            assert_eq!(queue.order(), expected, "{step:?} after {joined:?}");
            assert_eq!(queue.state.holders, expected[..expected.len().min(1)]);
        }
    }

    #[test]
    fn it_keeps_the_order_of_a_plain_list_and_its_record_stays_small() {
        for seed in 0..50 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let limit = rng.u32(1..4);
            let mut queue = Whole::default();
            let mut plain = Vec::new();
            for run in 0..400 {
                // It grows at first, and then drains.
                if plain.is_empty() || rng.u128(..400) > run {
                    plain.push(slot(run));
                    queue.step(Step::Join(slot(run)), limit);
                } else {
                    let holder = plain.remove(rng.usize(..plain.len().min(limit as usize)));
                    queue.step(Step::Leave(holder), limit);
                }
                assert_eq!(queue.order(), plain, "seed {seed}");
                assert_eq!(queue.state.holders.len(), plain.len().min(limit as usize));
                assert!(queue.state.front.len() + queue.state.back.len() <= 2 * CHUNK_TICKETS);
            }
        }
    }
}
