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
    fn holds(self, value: &RawValue) -> bool {
        let (text, number) = (value.get(), || value.get().parse::<f64>().ok());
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

#[derive(Clone, Debug, Default)]
pub struct Parameters(pub Vec<(String, Parameter)>);

impl Parameters {
    pub fn read(fields: &mut Fields) -> Self {
        Self(fields.entries("parameters", |_, node| {
            node.object(|fields| {
                let (kind, default) = (fields.word("type").unwrap_or(Type::Any), fields.get("default"));
                if let Some(node) = default.as_ref().filter(|node| !kind.holds(Json::of(node.value).raw())) {
                    node.report(
                        Code::BadType,
                        format!("{} is not of type {kind}", node.label()),
                        "Correct the default or the type",
                    );
                }
                let required = fields.flag("required").unwrap_or(false) && default.is_none();
                Some(Parameter {
                    kind,
                    required,
                    default: default.map(|node| Json::of(node.value)),
                    description: fields.text("description"),
                })
            })
        }))
    }

    /// The names that an action must give. The payload comes by itself.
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
            match (members.iter().find(|(member, value)| member == name && value.get() != "null"), default) {
                (Some((_, value)), _) if !kind.holds(value) => {
                    return Err(format!("the parameter `{name}` is not of type {kind}"));
                }
                (None, Some(default)) => {
                    members.retain(|(member, _)| member != name);
                    members.push((name.into(), default.raw()));
                }
                (None, None) if *required => return Err(format!("the parameter `{name}` is required")),
                _ => {}
            }
        }
        Ok(Json::object(members))
    }
}
