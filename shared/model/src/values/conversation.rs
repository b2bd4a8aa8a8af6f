//! An agent's conversation, as it is stored and shown.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Json, Time};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Message {
    System(String),
    User {
        texts: Vec<String>,
        /// The ids of the artifacts that follow the texts.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        files: Vec<String>,
    },
    Assistant {
        text: String,
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        calls: Vec<ToolCall>,
    },
    Tool {
        id: String,
        name: String,
        content: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Json,
}

impl Message {
    pub fn user(text: impl Into<String>) -> Self {
        Self::User { texts: vec![text.into()], files: Vec::new() }
    }

    /// The texts that it holds, without the arguments of its calls.
    pub fn texts_mut(&mut self) -> &mut [String] {
        match self {
            Self::User { texts, .. } => texts,
            Self::System(text) | Self::Assistant { text, .. } | Self::Tool { content: text, .. } => {
                std::slice::from_mut(text)
            }
        }
    }

    /// As lines of a transcript.
    pub fn transcript(&self) -> String {
        match self {
            Self::System(_) => String::new(),
            Self::User { texts, .. } => format!("User: {}\n", texts.join("\n")),
            Self::Assistant { text, calls } => {
                let mut lines = if text.is_empty() { String::new() } else { format!("Assistant: {text}\n") };
                for call in calls {
                    lines += &format!("Assistant called {} with {}\n", call.name, call.arguments);
                }
                lines
            }
            Self::Tool { name, content, .. } => format!("{name} gave: {content}\n"),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Usage {
    pub input_tokens: u64,
    pub output_tokens: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, more: Self) {
        self.input_tokens += more.input_tokens;
        self.output_tokens += more.output_tokens;
    }
}

/// How far an agent's run has come. Its messages are stored in linked pages, and `Link` refers to one of
/// them.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentCheckpoint<Link> {
    /// The newest page of messages.
    pub conversation: Option<Link>,
    /// The index of this run's first message. Before it come the instructions and the thread's earlier runs.
    pub own_from: usize,
    /// The model's replies so far, which count against `maxSteps`.
    pub steps: u32,
    /// The model has had its one chance to correct an invalid output.
    pub corrected: bool,
    /// Counts against the timeout. Waiting for a person or a child does not.
    pub spent: Duration,
    /// The failed tries of the next call to the model.
    pub tries: u32,
    /// When the model may be called again.
    pub not_before: Time,
    /// How often the run had been retried when this was written. `None` in a checkpoint of storage format 1.
    pub retries: Option<u32>,
}

// Deriving this would ask for a default `Link`.
impl<Link> Default for AgentCheckpoint<Link> {
    fn default() -> Self {
        Self {
            conversation: None,
            own_from: 0,
            steps: 0,
            corrected: false,
            spent: Duration::ZERO,
            tries: 0,
            not_before: Time::EPOCH,
            retries: None,
        }
    }
}

impl<Link> AgentCheckpoint<Link> {
    /// For a retry or a resume, which keeps the conversation and has all its steps and time again.
    pub fn with_fresh_limits(self) -> Self {
        Self { conversation: self.conversation, own_from: self.own_from, ..Self::default() }
    }
}
