//! `gate_task`: asks a person through the inbox.

use serde::{Deserialize, Serialize};

use super::read_template;
use crate::expression::template::Template;
use crate::parse::problem::Code;
use crate::parse::reader::Fields;

crate::words! {
    pub enum GateKind {
        Approval = "APPROVAL",
        Decision = "DECISION",
        Feedback = "FEEDBACK",
    }
}

#[derive(Clone, Debug)]
pub struct Gate {
    pub kind: GateKind,
    pub title: Template,
    pub body: Option<Template>,
    pub assigned_to: Option<Template>,
    pub options: Vec<String>,
}

/// A question for a person, with its text filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub kind: GateKind,
    pub title: String,
    pub body: Option<String>,
    pub assigned_to: Option<String>,
    pub options: Vec<String>,
}

impl Gate {
    pub(super) fn read(fields: &mut Fields) -> Option<Self> {
        fields.require("inbox", "{kind: APPROVAL, title: Go ahead?}")?.object(Self::read_inbox)
    }

    fn read_inbox(fields: &mut Fields) -> Option<Self> {
        let kind = fields.word("kind").unwrap_or(GateKind::Approval);
        let title = fields.require("title", "Go ahead?").and_then(read_template);
        let body = fields.get("body").and_then(read_template);
        let assigned_to = fields.get("assignedTo").and_then(read_template);
        let mut options = Vec::new();
        if kind == GateKind::Decision {
            let node = fields.require("options", "[now, later]")?;
            options = node.list(|option| option.text());
            if options.len() < 2 {
                return node.reject(Code::BadValue, "a decision needs two options or more", "List them");
            }
        } else {
            let remedy = "Add `kind: DECISION`, or remove it";
            fields.refuse("options", Code::BadValue, "belongs to a decision", remedy);
        }
        Some(Self { kind, title: title?, body, assigned_to, options })
    }
}
