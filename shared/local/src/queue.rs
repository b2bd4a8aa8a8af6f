//! A queue in memory, which shares a host's capacity fairly among lanes.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use oncue_engine::Result;
use oncue_engine::ports::{Capacity, Lane, Message, Queue};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Messages without a lane are bookkeeping. They take none of the host's slots, and have this many of their
/// own.
const BOOKKEEPING_CAPACITY: usize = 16;

#[derive(Default)]
struct LaneState {
    new: VecDeque<String>,
    wake_ups: VecDeque<String>,
    last_was_a_wake_up: bool,
    in_flight: usize,
    /// The value of [`Messages::served`] when this lane was last served.
    last_served: u64,
}

impl LaneState {
    fn is_empty(&self) -> bool {
        self.new.is_empty() && self.wake_ups.is_empty()
    }

    /// Alternates between wake-ups and new work, so that neither starves the other.
    fn pop(&mut self) -> Option<String> {
        self.last_was_a_wake_up =
            !self.wake_ups.is_empty() && (!self.last_was_a_wake_up || self.new.is_empty());
        if self.last_was_a_wake_up { self.wake_ups.pop_front() } else { self.new.pop_front() }
    }
}

#[derive(Default)]
struct Messages {
    lanes: BTreeMap<Option<Lane>, LaneState>,
    /// The bodies that wait in each lane. The sweep sends a backlog's messages again, and those are dropped.
    ready: HashSet<(Option<Lane>, String)>,
    delayed: BTreeSet<(Instant, Message)>,
    slots_taken: usize,
    /// How many messages have been received.
    served: u64,
}

impl Messages {
    fn push(&mut self, Message { body, lane, is_wake_up }: Message) {
        if self.ready.insert((lane, body.clone())) {
            let lane = self.lanes.entry(lane).or_default();
            if is_wake_up { lane.wake_ups.push_back(body) } else { lane.new.push_back(body) }
        }
    }

    /// Serves the lane that has the fewest messages in flight and, among those, has waited longest.
    fn pop(&mut self, capacity: Capacity) -> Option<(Option<Lane>, String)> {
        let now = Instant::now();
        while self.delayed.first().is_some_and(|(at, _)| *at <= now) {
            let (_, message) = self.delayed.pop_first()?;
            self.push(message);
        }
        let has_room = |lane: &Option<Lane>, state: &LaneState| match lane {
            Some(_) => capacity.admits(self.slots_taken, state.in_flight),
            None => state.in_flight < BOOKKEEPING_CAPACITY,
        };
        let waiting =
            self.lanes.iter_mut().filter(|(lane, state)| !state.is_empty() && has_room(lane, state));
        let (lane, state) = waiting.min_by_key(|(_, state)| (state.in_flight, state.last_served))?;
        let message = (*lane, state.pop()?);
        self.served += 1;
        state.last_served = self.served;
        state.in_flight += 1;
        self.slots_taken += usize::from(lane.is_some());
        self.ready.remove(&message);
        Some(message)
    }
}

#[derive(Default)]
struct Shared {
    messages: Mutex<Messages>,
    changed: Notify,
}

/// For one receiver.
#[derive(Default)]
pub struct MemoryQueue(Arc<Shared>);

/// A message that is being handled. It keeps its slot until it is dropped.
pub struct Received {
    pub body: String,
    lane: Option<Lane>,
    queue: Arc<Shared>,
}

impl Drop for Received {
    fn drop(&mut self) {
        let mut messages = self.queue.messages.lock();
        messages.slots_taken -= usize::from(self.lane.is_some());
        if let Some(state) = messages.lanes.get_mut(&self.lane) {
            state.in_flight -= 1;
            if state.in_flight == 0 && state.is_empty() {
                messages.lanes.remove(&self.lane);
            }
        }
        self.queue.changed.notify_one();
    }
}

impl MemoryQueue {
    /// The next message for which there is room.
    pub async fn receive(&self, capacity: Capacity) -> Received {
        loop {
            let next_timer = {
                let mut messages = self.0.messages.lock();
                if let Some((lane, body)) = messages.pop(capacity) {
                    return Received { body, lane, queue: self.0.clone() };
                }
                messages.delayed.first().map(|(at, _)| *at)
            };
            match next_timer {
                Some(at) => {
                    tokio::time::timeout_at(at, self.0.changed.notified()).await.ok();
                }
                None => self.0.changed.notified().await,
            }
        }
    }

    /// Returns once no message is being handled.
    pub async fn all_handled(&self) {
        while self.0.messages.lock().lanes.values().any(|lane| lane.in_flight > 0) {
            self.0.changed.notified().await;
        }
    }

    /// Forgets the messages that wait, as the end of the process would.
    pub fn clear(&self) {
        let mut messages = self.0.messages.lock();
        messages.delayed.clear();
        messages.ready.clear();
        for lane in messages.lanes.values_mut() {
            lane.new.clear();
            lane.wake_ups.clear();
        }
    }
}

#[async_trait]
impl Queue for MemoryQueue {
    async fn send(&self, message: Message, delay: Duration) -> Result<()> {
        if delay.is_zero() {
            self.0.messages.lock().push(message);
        } else {
            self.0.messages.lock().delayed.insert((Instant::now() + delay, message));
        }
        self.0.changed.notify_one();
        Ok(())
    }
}
