//! The envelope: what started a run, when, and under which keys. Every kind of trigger produces one.
//!
//! The payload is not part of it, because payloads are stored separately.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::Time;
use crate::values::name::text_like;
use crate::values::target::Target;
use crate::values::trigger_id::TriggerId;

#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(transparent)]
#[schemars(extend("format" = "uuid"))]
pub struct RunId(#[schemars(with = "String")] Uuid);

impl RunId {
    /// A version 4 UUID of these bits.
    pub fn from_bits(bits: u128) -> Self {
        Self(uuid::Builder::from_random_bytes(bits.to_be_bytes()).into_uuid())
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl FromStr for RunId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.trim().parse().map(Self).map_err(|_| format!("`{text}` is not a run's id"))
    }
}

crate::words! {
    pub enum Source {
        Webhook = "webhook",
        Github = "github",
        Cron = "cron",
        Http = "http",
        Mcp = "mcp",
        Hook = "hook",
        Workflow = "workflow",
        Tool = "tool",
    }
}

impl Source {
    /// The name under which scripts and workflows get the payload.
    pub fn payload_name(self) -> &'static str {
        if self == Self::Hook { "event" } else { "payload" }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    pub id: RunId,
    pub received_at: Time,
    pub target: Target,
    pub trigger: TriggerId,
    pub source: Source,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub concurrency_key: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub thread: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub invoker: Option<Invoker>,
}

/// The optional keys of an envelope.
#[derive(Clone, Debug, Default)]
pub struct Keys {
    pub idempotency: Option<String>,
    pub concurrency: Option<String>,
    pub thread: Option<String>,
}

crate::words! {
    pub enum InvokerKind {
        Admin = "admin",
        Token = "token",
        Oidc = "oidc",
        /// The holder of an inbox item's link.
        Link = "link",
    }
}

/// Who asked for a run, as the authenticator saw them at the time.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Invoker {
    pub id: String,
    pub kind: InvokerKind,
    pub name: String,
    pub permissions: Vec<String>,
}

impl Invoker {
    pub fn admin() -> Self {
        Self {
            id: "admin".into(),
            kind: InvokerKind::Admin,
            name: "admin".into(),
            permissions: vec!["*".into()],
        }
    }
}

/// A bare `type/subtype`, in lower case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(try_from = "String")]
pub struct MediaType(Arc<str>);

text_like!(MediaType);

impl MediaType {
    pub fn json() -> Self {
        Self("application/json".into())
    }

    pub fn bytes() -> Self {
        Self("application/octet-stream".into())
    }

    pub fn is_text(&self) -> bool {
        self.0.starts_with("text/") || ["json", "xml", "yaml"].iter().any(|syntax| self.0.ends_with(syntax))
    }
}

impl FromStr for MediaType {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_token = |part: &str| {
            part.len() < 128
                && part.starts_with(|c: char| c.is_ascii_alphanumeric())
                && part.chars().all(|c| c.is_ascii_alphanumeric() || "!#$&-^_.+".contains(c))
        };
        match text.split_once('/') {
            Some((kind, subtype)) if is_token(kind) && is_token(subtype) => {
                Ok(Self(text.to_lowercase().into()))
            }
            _ => Err(format!("`{text}` is not a bare type/subtype")),
        }
    }
}

/// A file that comes with a trigger.
#[derive(Clone, Debug, PartialEq)]
pub struct Attachment {
    pub media_type: MediaType,
    pub filename: Option<String>,
    pub data: Bytes,
}
