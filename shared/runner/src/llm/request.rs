//! A conversation, with its files and tools, as a request to a model.

use std::collections::BTreeMap;
use std::time::Duration;

use base64::prelude::*;
use genai::chat::{self, ChatMessage, ChatRequest, ChatRole, ContentPart, MessageContent};
use oncue_model::Json;
use oncue_model::definitions::models::FileKind;
use oncue_model::parse::schema::Schema;
use oncue_model::values::conversation::{Message, ToolCall};
use serde_json::Value;

use super::configured_model;
use super::error::agent_error;
use crate::failure::WorkResult;
use crate::scope::Scope;

/// The content of the files that messages name, by id.
pub type Files = BTreeMap<String, ContentPart>;

/// A tool, as it is described to a model.
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    pub schema: Value,
}

pub struct Request<'a> {
    /// A name under `models`.
    pub model: &'a str,
    pub messages: &'a [Message],
    pub files: &'a Files,
    pub tools: &'a [ToolSpec],
    /// The schema of the output.
    pub schema: Option<&'a Schema>,
    pub timeout: Duration,
}

impl Request<'_> {
    pub(super) fn to_chat(&self) -> ChatRequest {
        // Providers want the roles to alternate, so neighbours with the same role are joined.
        let mut messages = Vec::new();
        for neighbours in self.messages.chunk_by(|a, b| self.role(a) == self.role(b)) {
            let parts: Vec<ContentPart> = neighbours.iter().flat_map(|message| self.parts(message)).collect();
            messages.push(ChatMessage::new(self.role(&neighbours[0]), MessageContent::from_parts(parts)));
        }
        let request = ChatRequest::new(messages);
        if self.tools.is_empty() { request } else { request.with_tools(self.tools.iter().map(chat_tool)) }
    }

    /// Providers refuse calls and results in a request that offers no tools, so those are sent as plain text.
    fn sends_calls_as_text(&self) -> bool {
        self.tools.is_empty()
    }

    fn role(&self, message: &Message) -> ChatRole {
        match message {
            Message::System(_) => ChatRole::System,
            Message::User { .. } => ChatRole::User,
            Message::Assistant { .. } => ChatRole::Assistant,
            Message::Tool { .. } if self.sends_calls_as_text() => ChatRole::User,
            Message::Tool { .. } => ChatRole::Tool,
        }
    }

    fn parts(&self, message: &Message) -> Vec<ContentPart> {
        match message {
            Message::System(text) => vec![ContentPart::Text(text.clone())],
            Message::User { texts, files } => {
                let texts = texts.iter().cloned().map(ContentPart::Text);
                texts.chain(files.iter().map(|id| self.file(id))).collect()
            }
            Message::Assistant { calls, .. } if self.sends_calls_as_text() && !calls.is_empty() => {
                vec![ContentPart::Text(message.transcript())]
            }
            Message::Assistant { text, calls } => assistant_parts(text, calls),
            Message::Tool { .. } if self.sends_calls_as_text() => {
                vec![ContentPart::Text(message.transcript())]
            }
            Message::Tool { id, content, .. } => {
                vec![ContentPart::ToolResponse(chat::ToolResponse::new(id, content))]
            }
        }
    }

    /// The files of a thread's earlier runs are not sent again.
    fn file(&self, id: &str) -> ContentPart {
        match self.files.get(id) {
            Some(part) => part.clone(),
            None => ContentPart::Text("[A file was attached here.]".into()),
        }
    }
}

fn assistant_parts(text: &str, calls: &[ToolCall]) -> Vec<ContentPart> {
    let mut parts = Vec::new();
    if !text.trim().is_empty() {
        parts.push(ContentPart::Text(text.into()));
    } else if calls.is_empty() {
        // Providers refuse an empty message.
        parts.push(ContentPart::Text("(nothing)".into()));
    }
    for call in calls {
        parts.push(ContentPart::ToolCall(chat::ToolCall {
            call_id: call.id.clone(),
            fn_name: call.name.clone(),
            fn_arguments: call.arguments.read().unwrap_or_default(),
            thought_signatures: None,
        }));
    }
    parts
}

fn chat_tool(tool: &ToolSpec) -> chat::Tool {
    chat::Tool::new(tool.name.clone()).with_description(&tool.description).with_schema(tool.schema.clone())
}

/// A file as a part of a message. One that the model cannot take is a failure, never left out.
pub fn file_part(
    scope: &Scope,
    model: &str,
    label: &str,
    media_type: &str,
    bytes: &[u8],
) -> WorkResult<ContentPart> {
    let accepts = &configured_model(scope, model)?.accepts;
    let redactor = scope.attempt.redactor();
    let label = &*redactor.text(label);
    let refused = |why: String| {
        agent_error(format!("model `{model}` cannot take the file {label} ({media_type}): {why}"))
    };
    match FileKind::of(media_type).filter(|kind| accepts.contains(kind)) {
        Some(FileKind::Text) => {
            let text = std::str::from_utf8(bytes).map_err(|_| refused("it is not UTF-8".into()))?;
            let text = format!("File {} ({media_type}):\n{}", Json::of(label), *redactor.text(text));
            Ok(ContentPart::Text(text))
        }
        Some(_) => {
            let content = BASE64_STANDARD.encode(bytes);
            Ok(ContentPart::from_binary_base64(media_type, content, Some(label.to_owned())))
        }
        None => {
            let kinds = accepts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ");
            Err(refused(format!("it takes {kinds}; an image is PNG, JPEG, GIF or WebP")))
        }
    }
}

/// Whether the schema keeps its meaning when each of its objects allows only the properties that it lists.
///
/// Providers enforce a schema only in that form, in which an object that lists no properties must be empty.
pub fn can_be_closed(schema: &Value) -> bool {
    if schema.get("type").is_none() && schema.get("enum").is_none() {
        return false;
    }
    let properties = schema["properties"].as_object();
    if schema["type"] == "object" {
        let Some(properties) = properties else { return false };
        let is_listed = |name: &Value| name.as_str().is_some_and(|name| properties.contains_key(name));
        if !schema["required"].as_array().into_iter().flatten().all(is_listed) {
            return false;
        }
    }
    let members = properties.into_iter().flat_map(|properties| properties.values());
    members.chain(schema.get("items")).all(can_be_closed)
}
