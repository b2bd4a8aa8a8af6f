//! Messages to the workers. A message only says what to look at; the store says what there is to do.

use std::sync::Arc;
use std::time::Duration;

use oncue_model::values::name::Name;
use oncue_model::{Json, Time};
use serde::{Deserialize, Serialize};

use crate::ports::{Clock, Lane, MAX_DELAY, Message, Queue};
use crate::storage::{RunRef, ScheduleRef, SignalChannel};

/// What a message is about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Subject {
    Run(RunRef),
    Schedule {
        #[serde(flatten)]
        schedule: ScheduleRef,
        /// The tick that a delayed message was sent for.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        tick: Option<Time>,
    },
    /// A project that has been published, rolled back or destroyed.
    Project(Name),
    /// The runs that have yet to be woken for a delivery.
    SignalWaiters(SignalChannel),
    Throttle {
        project: Name,
        name: String,
        /// The time that a delayed message was sent for.
        wake: Option<Time>,
    },
    /// The runs that wait under the project's flow control, whose rules may have changed.
    FlowRules(Name),
}

/// Sends messages. A failure is only logged: each subject's record has a due time, and the sweep stands in
/// for its message.
pub(crate) struct Outbox {
    pub queue: Arc<dyn Queue>,
    pub clock: Arc<dyn Clock>,
}

impl Outbox {
    /// For brief bookkeeping, which waits behind no run.
    pub async fn send(&self, subject: Subject, delay: Duration) {
        self.send_in_lane(subject, None, false, delay).await
    }

    pub async fn send_at(&self, subject: Subject, at: Time) {
        self.send(subject, at.since(self.clock.now())).await
    }

    /// Sends nothing if `delay` is beyond a queue's reach. The sweep sends the message when it is near
    /// enough.
    pub async fn send_in_lane(
        &self,
        subject: Subject,
        lane: Option<Lane>,
        is_wake_up: bool,
        delay: Duration,
    ) {
        if delay > MAX_DELAY {
            return;
        }
        let message = Message { body: Json::of(&subject).to_string(), lane, is_wake_up };
        if let Err(error) = self.queue.send(message, delay).await {
            tracing::warn!(?subject, %error, "a message was not sent; the sweep will send it");
        }
    }
}
