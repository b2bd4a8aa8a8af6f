//! The JSON Schema of a tool's parameters, derived from their Rust type.
//!
//! Providers of models take only a part of JSON Schema, so all is inline and nothing is nullable.

use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use serde_json::{Value, json};

pub struct Derived {
    /// The type's doc comment, on one line.
    pub description: String,
    pub schema: Value,
}

/// Unknown members are refused, unless the type has `extend("additionalProperties" = true)`.
pub fn derive<Params: JsonSchema>() -> Derived {
    let mut settings = SchemaSettings::draft2020_12();
    settings.inline_subschemas = true;
    from_generated(settings.into_generator().subschema_for::<Params>().to_value())
}

fn from_generated(mut generated: Value) -> Derived {
    let is_open = generated["additionalProperties"] == true;
    simplify(&mut generated);
    let required = generated.get("required").cloned().unwrap_or_else(|| json!([]));
    let properties = generated.get("properties").cloned().unwrap_or_else(|| json!({}));
    let mut schema = json!({"type": "object", "required": required, "properties": properties});
    if !is_open {
        schema["additionalProperties"] = Value::Bool(false);
    }
    Derived { description: description(&generated), schema }
}

/// The schema's description, without the line breaks of the doc comment that it came from.
pub fn description(schema: &Value) -> String {
    let words: Vec<&str> = schema["description"].as_str().unwrap_or_default().split_whitespace().collect();
    words.join(" ")
}

/// Takes out `null` and the keywords that check nothing, here and in all that is nested.
fn simplify(schema: &mut Value) {
    if schema.as_bool() == Some(true) {
        *schema = json!({});
    }
    let Some(keywords) = schema.as_object_mut() else { return };
    // Beside `enum`, `type` would only add a second message about the same mistake.
    let is_enum = keywords.contains_key("enum");
    keywords.retain(|keyword, value| match keyword.as_str() {
        "format" | "default" | "title" => false,
        "type" => !is_enum,
        "additionalProperties" => value.as_bool() != Some(true),
        _ => true,
    });
    for (keyword, value) in keywords {
        match (keyword.as_str(), value) {
            // An `Option` has `[its type, "null"]`.
            ("type", types) if types.get(1).is_some_and(|second| second == "null") => {
                *types = types[0].clone()
            }
            ("enum", Value::Array(words)) => words.retain(|word| !word.is_null()),
            ("items", items) => simplify(items),
            ("properties", Value::Object(properties)) => {
                for property in properties.values_mut() {
                    simplify(property);
                }
            }
            _ => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use oncue_model::Json;
    use serde_json::Map;

    use super::*;
    use crate::tools::content::Encoding;

    /// Does one thing,
    /// in two lines
    #[derive(JsonSchema)]
    #[allow(dead_code, reason = "only its schema is used")]
    struct Example {
        /// Its name
        name: String,
        #[schemars(range(max = 9))]
        count: Option<u32>,
        encoding: Option<Encoding>,
        payload: Option<Json>,
        #[serde(default)]
        headers: Map<String, Value>,
    }

    #[test]
    fn an_optional_member_may_be_absent_but_not_null() {
        let Derived { description, schema } = derive::<Example>();
        assert_eq!(description, "Does one thing, in two lines");
        let properties = json!({
            "name": {"type": "string", "description": "Its name"},
            "count": {"type": "integer", "minimum": 0, "maximum": 9},
            "encoding": {"enum": ["utf8", "base64"]},
            "payload": {},
            "headers": {"type": "object"},
        });
        let expected = json!({
            "type": "object",
            "required": ["name"],
            "properties": properties,
            "additionalProperties": false,
        });
        assert_eq!(schema, expected);
    }
}
