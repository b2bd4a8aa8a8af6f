//! A conversation, with its files and tools, as a request to a model.

use super::model::{Ask, Offer, agent_error, configured};
use crate::failure::Done;
use crate::scope::Scope;
use base64::prelude::*;
use genai::chat::{self, ChatMessage, ChatRequest, ChatRole, ContentPart, MessageContent};
use oncue_model::Json;
use oncue_model::definitions::models::FileKind;
use oncue_model::values::conversation::{Message, ToolCall};
use serde_json::Value;

/// A file as a part of a message. One that the model cannot take is a failure, never left out.
pub fn file_part(
    scope: &Scope,
    model: &str,
    label: &str,
    media_type: &str,
    bytes: &[u8],
) -> Done<ContentPart> {
    let accepts = &configured(scope, model)?.accepts;
    let redactor = scope.attempt.redactor();
    let label = &*redactor.text(label);
    let refused = |why: String| {
        agent_error(format!("model `{model}` cannot take the file {label} ({media_type}): {why}"))
    };
    match FileKind::of(media_type).filter(|kind| accepts.contains(kind)) {
        Some(FileKind::Text) => {
            let text = std::str::from_utf8(bytes).map_err(|_| refused("it is not UTF-8".into()))?;
            Ok(ContentPart::Text(format!(
                "File {} ({media_type}):\n{}",
                Json::of(label),
                *redactor.text(text)
            )))
        }
        Some(_) => Ok(ContentPart::from_binary_base64(
            media_type,
            BASE64_STANDARD.encode(bytes),
            Some(label.to_owned()),
        )),
        None => Err(refused(format!(
            "it takes {}; an image is PNG, JPEG, GIF or WebP",
            accepts.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ")
        ))),
    }
}

pub fn request(ask: &Ask) -> ChatRequest {
    let mut messages: Vec<(ChatRole, Vec<ContentPart>)> = Vec::new();
    for message in ask.messages {
        let (role, parts): (_, Vec<_>) = match message {
            Message::System(text) => (ChatRole::System, vec![text.clone().into()]),
            Message::User { texts, files } => {
                let file = |id: &String| {
                    ask.files.iter().find(|(known, _)| known == id).map_or_else(
                        || "[A file was attached here.]".to_owned().into(),
                        |(_, part)| part.clone(),
                    )
                };
                (
                    ChatRole::User,
                    texts.iter().cloned().map(ContentPart::Text).chain(files.iter().map(file)).collect(),
                )
            }
            // Providers refuse calls and results in a request that offers no tools.
            Message::Assistant { calls, .. } if ask.tools.is_empty() && !calls.is_empty() => {
                (ChatRole::Assistant, vec![message.transcript().into()])
            }
            Message::Tool { .. } if ask.tools.is_empty() => {
                (ChatRole::User, vec![message.transcript().into()])
            }
            Message::Assistant { text, calls } => {
                let call = |call: &ToolCall| chat::ToolCall {
                    call_id: call.id.clone(),
                    fn_name: call.name.clone(),
                    fn_arguments: call.arguments.read().unwrap_or_default(),
                    thought_signatures: None,
                };
                let text = if text.trim().is_empty() {
                    calls.is_empty().then(|| "(nothing)".to_owned())
                } else {
                    Some(text.clone())
                };
                (
                    ChatRole::Assistant,
                    text.map(ContentPart::Text)
                        .into_iter()
                        .chain(calls.iter().map(call).map(ContentPart::ToolCall))
                        .collect(),
                )
            }
            Message::Tool { id, content, .. } => {
                (ChatRole::Tool, vec![ContentPart::ToolResponse(chat::ToolResponse::new(id, content))])
            }
        };
        match messages.last_mut().filter(|(last, _)| *last == role) {
            Some((_, earlier)) => earlier.extend(parts),
            None => messages.push((role, parts)),
        }
    }
    let request = ChatRequest::new(
        messages
            .into_iter()
            .map(|(role, parts)| ChatMessage::new(role, MessageContent::from_parts(parts)))
            .collect(),
    );
    let tool = |offer: &Offer| {
        chat::Tool::new(offer.name.clone())
            .with_description(&offer.description)
            .with_schema(offer.schema.clone())
    };
    if ask.tools.is_empty() { request } else { request.with_tools(ask.tools.iter().map(tool)) }
}

/// Providers enforce a schema only by closing its objects, which would empty one that lists no properties.
pub fn can_be_closed(schema: &Value) -> bool {
    let lists = |name: &Value| name.as_str().is_some_and(|name| schema["properties"].get(name).is_some());
    let is_listed = schema["type"] != "object"
        || schema["properties"].is_object() && schema["required"].as_array().into_iter().flatten().all(lists);
    let children = schema["properties"]
        .as_object()
        .into_iter()
        .flat_map(|properties| properties.values())
        .chain(schema.get("items"));
    is_listed
        && (schema.get("type").is_some() || schema.get("enum").is_some())
        && children.into_iter().all(can_be_closed)
}
