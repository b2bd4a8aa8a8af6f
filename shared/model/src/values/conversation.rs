//! An agent's conversation, as it is stored and shown.

use serde::{Deserialize, Serialize};

use crate::Json;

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
                let calls = calls
                    .iter()
                    .map(|call| format!("Assistant called {} with {}\n", call.name, call.arguments));
                (!text.is_empty()).then(|| format!("Assistant: {text}\n")).into_iter().chain(calls).collect()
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
