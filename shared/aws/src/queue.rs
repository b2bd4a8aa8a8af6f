//! The queue on SQS.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::SdkConfig;
use aws_sdk_sqs::Client;
use oncue_engine::Result;
use oncue_engine::ports::{Message, Queue};

use crate::client::{Lazy, failed, lazy};

pub struct SqsQueue {
    client: Lazy<Client>,
    url: String,
}

impl SqsQueue {
    pub fn new(config: &Arc<SdkConfig>, url: String) -> Self {
        Self { client: lazy(config, Client::new), url }
    }
}

#[async_trait]
impl Queue for SqsQueue {
    async fn send(&self, message: Message, delay: Duration) -> Result<()> {
        let seconds = delay.as_secs_f64().ceil() as i32;
        // On a standard queue, a group that has many messages in flight gives way to the others.
        let kind = if message.is_wake_up { "woken" } else { "new" };
        let group = match message.lane {
            Some(lane) => format!("{:x}-{:x}-{kind}", lane.project, lane.trigger),
            None => "bookkeeping".to_owned(),
        };
        let request = self
            .client
            .send_message()
            .queue_url(&self.url)
            .message_body(message.body)
            .message_group_id(group)
            .delay_seconds(seconds);
        request.send().await.map(drop).map_err(|error| failed("send a message", error))
    }
}
