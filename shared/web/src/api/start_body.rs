//! The body of a request that starts a run: the fields that every start takes, and those of its action.

use base64::prelude::*;
use oncue_engine::dispatch::Start;
use oncue_model::definitions::action::{Action, ContextLevel, Parsed};
use oncue_model::parse::problem::Code;
use oncue_model::parse::reader::{Fields, Node};
use oncue_model::values::envelope::{Attachment, Keys, MediaType, Source};
use oncue_model::values::target::AgentEngine;
use oncue_model::values::trigger_id::TriggerId;
use oncue_model::{Json, limits};
use schemars::SchemaGenerator;
use serde_json::{Value, json};

use crate::operation::{BodyFields, BodyValue, Field, Place, ReceivedBody, body_fields, schema_of};
use crate::problem::Reply;

/// `A` holds the fields of the action.
pub struct StartBody<A> {
    envelope: EnvelopeFields,
    action: A,
}

body_fields! {
    struct EnvelopeFields {
        idempotency_key: Option<String> = "idempotencyKey",
        concurrency_key: Option<String> = "concurrencyKey",
        thread: Option<String> = "thread",
        attachments: Vec<Attachment> = "attachments",
    }
}

impl<A: BodyFields> BodyFields for StartBody<A> {
    fn fields() -> Vec<Field> {
        let mut fields = A::fields();
        fields.push(Field::idempotency_key_header());
        fields.push(Field::new(Place::Body, "payload", |_| json!({})));
        fields.extend(EnvelopeFields::fields());
        fields
    }

    fn read(fields: &mut Fields) -> Option<Self> {
        // The payload is kept apart as text. Asking for it lets an issue suggest it for a misspelt field.
        fields.get("payload");
        let envelope = EnvelopeFields::read(fields);
        let action = A::read(fields);
        Some(Self { envelope: envelope?, action: action? })
    }
}

impl<A: BodyFields> ReceivedBody<StartBody<A>> {
    pub fn payload_or_empty(&self) -> Json {
        self.payload.clone().unwrap_or_else(Json::empty_object)
    }

    /// The start that `build` makes of the action's fields, with the caller's keys and attachments.
    pub fn start(&self, build: impl FnOnce(A) -> Start) -> Reply<Start> {
        let StartBody { envelope, action } = self.read()?;
        let mut start = build(action);
        start.keys = Keys {
            idempotency: envelope.idempotency_key.or(self.idempotency_key.clone()),
            concurrency: envelope.concurrency_key.or(start.keys.concurrency),
            thread: envelope.thread.or(start.keys.thread),
        };
        start.attachments = envelope.attachments;
        Ok(start)
    }

    /// The same, for an action that is the caller's own and not a definition's.
    pub fn start_of_action(&self, source: Source, build: impl FnOnce(A) -> Action) -> Reply<Start> {
        self.start(|action| Start::new(build(action), TriggerId::Http, source, self.payload_or_empty()))
    }
}

impl BodyValue for Vec<Attachment> {
    fn schema(schemas: &mut SchemaGenerator) -> Value {
        let attachment = json!({
            "type": "object",
            "required": ["mediaType", "data"],
            "properties": {
                "mediaType": schema_of::<MediaType>(schemas),
                "filename": {"type": "string"},
                "data": {"type": "string", "contentEncoding": "base64"},
            },
        });
        json!({"type": "array", "maxItems": limits::ATTACHMENTS, "items": attachment})
    }

    fn read(fields: &mut Fields, name: &'static str) -> Option<Self> {
        Some(fields.list(name, read_attachment))
    }
}

fn read_attachment(node: Node) -> Option<Attachment> {
    node.object(|fields| {
        let media_type = fields
            .require("mediaType", "text/plain")
            .and_then(|node| node.parsed(str::parse, "Write it like text/plain, without parameters"));
        let filename = fields.get("filename").and_then(|node| node.any_text());
        let data = read_base64(&fields.require("data", "aGk=")?)?;
        Some(Attachment { media_type: media_type?, filename, data: data.into() })
    })
}

fn read_base64(node: &Node) -> Option<Vec<u8>> {
    let text = node.any_text()?.replace(['\r', '\n'], "");
    match BASE64_STANDARD.decode(text) {
        Ok(bytes) => Some(bytes),
        Err(error) => {
            node.reject(Code::BadValue, format!("{} is not base64: {error}", node.label()), "Encode the file")
        }
    }
}

/// No fields, as a recipe or a schedule gives the action.
pub struct DefinedAction;

impl BodyFields for DefinedAction {
    fn fields() -> Vec<Field> {
        Vec::new()
    }

    fn read(_: &mut Fields) -> Option<Self> {
        Some(Self)
    }
}

// The model reads the actions below, as it reads those of definitions, so their fields cannot be declared
// with `body_fields!`. A test holds each list of fields against its reader.

fn text_field(name: &'static str) -> Field {
    Field::new(Place::Body, name, schema_of::<String>)
}

fn params_field() -> Field {
    Field::new(Place::Body, "params", |_| json!({"type": "object"}))
}

pub struct ScriptAction(pub Action);

impl BodyFields for ScriptAction {
    fn fields() -> Vec<Field> {
        vec![
            text_field("path"),
            Field::new(Place::Body, "source", source_schema),
            text_field("dirName").described("Required if source is workspace, and refused otherwise"),
            params_field(),
            Field::new(Place::Body, "timeoutSeconds", timeout_schema),
        ]
    }

    fn read(fields: &mut Fields) -> Option<Self> {
        Parsed::script_only(fields).as_caller().literal().map(Self)
    }
}

fn source_schema(_: &mut SchemaGenerator) -> Value {
    json!({"type": "string", "enum": ["document", "workspace"], "default": "document"})
}

fn timeout_schema(_: &mut SchemaGenerator) -> Value {
    json!({"type": "integer", "minimum": 1, "maximum": limits::SCRIPT_MAX_SECONDS})
}

pub struct RecipeAction(pub Action);

impl BodyFields for RecipeAction {
    fn fields() -> Vec<Field> {
        vec![
            text_field("recipe"),
            Field::new(Place::Body, "engineOverride", schema_of::<AgentEngine>),
            params_field(),
            text_field("initialMessage"),
            text_field("goal"),
            text_field("title"),
            text_field("processName"),
            Field::new(Place::Body, "inheritContextLevel", schema_of::<ContextLevel>),
            text_field("connectionProfile"),
        ]
    }

    fn read(fields: &mut Fields) -> Option<Self> {
        Parsed::recipe_only(fields).as_caller().literal().map(Self)
    }
}

/// The path names the workflow, which leaves only its parameters to the body.
pub struct WorkflowParams(pub Json);

impl BodyFields for WorkflowParams {
    fn fields() -> Vec<Field> {
        vec![params_field()]
    }

    fn read(fields: &mut Fields) -> Option<Self> {
        // Refuses `runAs`, in the same words as for the other actions.
        Parsed::beside(fields, None).as_caller();
        let params = fields.get("params").and_then(|node| node.map());
        Some(Self(params.map_or_else(Json::empty_object, Json::of)))
    }
}

#[cfg(test)]
mod tests {
    use oncue_model::parse::reader::read_object;

    use super::*;

    /// Adds each of `A`'s described fields in turn to the `valid` body.
    fn assert_reader_knows_each_field<A: BodyFields>(valid: Value) {
        assert!(read_object(&valid, A::read).is_ok());
        for field in A::fields() {
            let mut body = valid.clone();
            body[field.name] = json!("a");
            let issues = read_object(&body, A::read).err().unwrap_or_default();
            assert!(issues.iter().all(|issue| issue.code != Code::UnknownField), "{}", field.name);
        }
    }

    #[test]
    fn each_described_field_of_an_action_is_one_that_the_model_reads() {
        assert_reader_knows_each_field::<ScriptAction>(json!({"path": "a.js"}));
        assert_reader_knows_each_field::<RecipeAction>(json!({"recipe": "a"}));
        assert_reader_knows_each_field::<WorkflowParams>(json!({}));
    }
}
