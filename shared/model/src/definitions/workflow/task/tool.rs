//! `tool_task`: calls one of oncue's tools.

use super::{Declarations, read_value};
use crate::expression::template::ValueTemplate;
use crate::parse::reader::Fields;
use crate::values::tool::ToolName;

#[derive(Clone, Debug)]
pub struct Tool {
    pub tool: ToolName,
    pub params: ValueTemplate,
}

impl Tool {
    pub(super) fn read(fields: &mut Fields, declared: &Declarations) -> Option<Self> {
        let tool = fields.require("tool", "http_request").and_then(|node| {
            let tool = ToolName::read(node.clone())?;
            if declared.allowed_tools.is_some_and(|allowed| !allowed.contains(&tool)) {
                node.warn(format!("`{tool}` is not among `allowedTools`"), "Add it there");
            }
            Some(tool)
        });
        let mut params = fields
            .get("params")
            .filter(|node| node.map().is_some())
            .and_then(read_value)
            .unwrap_or(ValueTemplate::Map(Vec::new()));
        // Values that go into a request's URL are escaped.
        if tool == Some(ToolName::HttpRequest)
            && let ValueTemplate::Map(members) = &mut params
            && let Some((_, url)) = members.iter_mut().find(|(name, _)| name == "url")
            && let ValueTemplate::Text(text) = url
        {
            *url = ValueTemplate::Url(text.clone());
        }
        Some(Self { tool: tool?, params })
    }
}
