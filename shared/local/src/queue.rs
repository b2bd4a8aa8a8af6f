//! A queue in memory, which shares a host's places fairly among lanes.

use std::collections::{BTreeMap, BTreeSet, HashSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use oncue_engine::Result;
use oncue_engine::lanes::{Lane, Places};
use oncue_engine::ports::{Message, Queue};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::time::Instant;

/// Messages without a lane take no place, and this many are handled at once.
const BOOKKEEPERS: usize = 16;

#[derive(Default)]
struct LaneState {
    new: VecDeque<String>,
    wake_ups: VecDeque<String>,
    last_was_a_wake_up: bool,
    in_hand: usize,
    last_turn: u64,
}

impl LaneState {
    fn is_empty(&self) -> bool {
        self.new.is_empty() && self.wake_ups.is_empty()
    }

    fn pop(&mut self) -> Option<String> {
        self.last_was_a_wake_up =
            !self.wake_ups.is_empty() && (!self.last_was_a_wake_up || self.new.is_empty());
        if self.last_was_a_wake_up { self.wake_ups.pop_front() } else { self.new.pop_front() }
    }
}

#[derive(Default)]
struct Messages {
    lanes: BTreeMap<Option<Lane>, LaneState>,
    /// The bodies that wait in a lane. The sweep's reminders of a backlog add nothing to it.
    ready: HashSet<(Option<Lane>, String)>,
    delayed: BTreeSet<(Instant, Message)>,
    places_taken: usize,
    turns: u64,
}

impl Messages {
    fn push(&mut self, Message { body, lane, is_wake_up }: Message) {
        if self.ready.insert((lane, body.clone())) {
            let lane = self.lanes.entry(lane).or_default();
            if is_wake_up { lane.wake_ups.push_back(body) } else { lane.new.push_back(body) }
        }
    }

    /// The turn goes to the lane that has the fewest places and, among those, has waited longest.
    fn pop(&mut self, places: Places) -> Option<(Option<Lane>, String)> {
        let now = Instant::now();
        while self.delayed.first().is_some_and(|(at, _)| *at <= now) {
            let (_, message) = self.delayed.pop_first()?;
            self.push(message);
        }
        let has_room = |lane: &Option<Lane>, state: &LaneState| match lane {
            Some(_) => places.admit(self.places_taken, state.in_hand),
            None => state.in_hand < BOOKKEEPERS,
        };
        let waiting =
            self.lanes.iter_mut().filter(|(lane, state)| !state.is_empty() && has_room(lane, state));
        let (lane, state) = waiting.min_by_key(|(_, state)| (state.in_hand, state.last_turn))?;
        let message = (*lane, state.pop()?);
        self.turns += 1;
        state.last_turn = self.turns;
        state.in_hand += 1;
        self.places_taken += usize::from(lane.is_some());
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

/// A message that is being handled. It keeps its place until it is dropped.
pub struct Received {
    pub body: String,
    lane: Option<Lane>,
    queue: Arc<Shared>,
}

impl Drop for Received {
    fn drop(&mut self) {
        let mut messages = self.queue.messages.lock();
        messages.places_taken -= usize::from(self.lane.is_some());
        if let Some(state) = messages.lanes.get_mut(&self.lane) {
            state.in_hand -= 1;
            if state.in_hand == 0 && state.is_empty() {
                messages.lanes.remove(&self.lane);
            }
        }
        self.queue.changed.notify_one();
    }
}

impl MemoryQueue {
    /// The next message for which there is room.
    pub async fn receive(&self, places: Places) -> Received {
        loop {
            let next_timer = {
                let mut messages = self.0.messages.lock();
                if let Some((lane, body)) = messages.pop(places) {
                    return Received { body, lane, queue: self.0.clone() };
                }
                messages.delayed.first().map(|(at, _)| *at)
            };
            match next_timer {
                Some(at) => drop(tokio::time::timeout_at(at, self.0.changed.notified()).await),
                None => self.0.changed.notified().await,
            }
        }
    }

    /// Returns once no message is being handled.
    pub async fn all_handled(&self) {
        while self.0.messages.lock().lanes.values().any(|lane| lane.in_hand > 0) {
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
