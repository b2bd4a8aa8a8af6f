//! The parameters that a workflow declares.

use serde_json::value::RawValue;

use crate::parse::problem::Code;
use crate::parse::reader::Fields;
use crate::{Json, json};

crate::words! {
    pub enum Type {
        String = "string",
        Number = "number",
        Integer = "integer",
        Boolean = "boolean",
        Object = "object",
        Array = "array",
        Any = "any",
    }
}

impl Type {
    fn accepts(self, value: &RawValue) -> bool {
        let text = value.get();
        let number = || text.parse::<f64>().ok();
        match self {
            Self::String => text.starts_with('"'),
            Self::Number => number().is_some(),
            Self::Integer => number().is_some_and(|number| number.fract() == 0.0),
            Self::Boolean => matches!(text, "true" | "false"),
            Self::Object => text.starts_with('{'),
            Self::Array => text.starts_with('['),
            Self::Any => true,
        }
    }
}

#[derive(Clone, Debug, serde::Serialize, schemars::JsonSchema)]
pub struct Parameter {
    #[serde(rename = "type")]
    kind: Type,
    required: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    default: Option<Json>,
    #[serde(skip_serializing_if = "Option::is_none")]
    description: Option<String>,
}

impl Parameter {
    fn read(fields: &mut Fields) -> Option<Self> {
        let kind = fields.word("type").unwrap_or(Type::Any);
        let default = fields.get("default").map(|node| {
            let value = Json::of(node.value);
            if !kind.accepts(value.raw()) {
                let message = format!("{} is not of type {kind}", node.label());
                node.report(Code::BadType, message, "Correct the default or the type");
            }
            value
        });
        let required = fields.flag("required").unwrap_or(false) && default.is_none();
        let description = fields.text("description");
        Some(Self { kind, required, default, description })
    }
}

#[derive(Clone, Debug, Default)]
pub struct Parameters(pub Vec<(String, Parameter)>);

impl Parameters {
    pub fn read(fields: &mut Fields) -> Self {
        Self(fields.entries("parameters", |_, node| node.object(Parameter::read)))
    }

    /// The names that an action must give. `payload` and `event` are left out, as the trigger gives those.
    pub fn required(&self) -> impl Iterator<Item = &str> {
        self.0
            .iter()
            .filter(|(name, parameter)| parameter.required && name != "payload" && name != "event")
            .map(|(name, _)| name.as_str())
    }

    /// `given` with the defaults filled in. Null counts as not given, and other parameters pass as they are.
    pub fn apply(&self, given: &Json) -> Result<Json, String> {
        if self.0.is_empty() {
            return Ok(given.clone());
        }
        let mut members = json::members(given.raw()).unwrap_or_default();
        for (name, Parameter { kind, required, default, .. }) in &self.0 {
            let found = members.iter().find(|(member, value)| member == name && value.get() != "null");
            if let Some((_, value)) = found {
                if !kind.accepts(value) {
                    return Err(format!("the parameter `{name}` is not of type {kind}"));
                }
            } else if let Some(default) = default {
                members.retain(|(member, _)| member != name);
                members.push((name.into(), default.raw()));
            } else if *required {
                return Err(format!("the parameter `{name}` is required"));
            }
        }
        Ok(Json::object(members))
    }
}
