//! From a model's final answer to an output.

use oncue_model::Json;
use oncue_model::json::JsonError;
use oncue_model::parse::schema::Schema;
use oncue_model::values::conversation::Message;

pub fn instructions(schema: &Schema) -> String {
    format!("Give your final answer as JSON alone, matching this JSON Schema:\n{}", schema.source)
}

/// The value that `schema` describes, or without one `{text}`. The error says what is wrong with it.
pub fn read(text: &str, schema: Option<&Schema>) -> Result<Json, String> {
    let Some(schema) = schema else { return Ok(Json::object([("text", text)])) };
    let json = find_json(text).map_err(|error| format!("it is not JSON: {error}"))?;
    match schema.check(&json) {
        Ok(()) => Ok(json),
        Err(issues) => Err(issues.iter().map(|issue| &*issue.message).collect::<Vec<_>>().join("; ")),
    }
}

/// Models like to put a code fence or a sentence around their JSON.
fn find_json(text: &str) -> Result<Json, JsonError> {
    let whole = Json::parse(text.as_bytes());
    if whole.is_err()
        && let Some(start) = text.find(['{', '['])
        && let Some(end) = text.rfind(['}', ']'])
        && let Some(inner) = text.get(start..=end)
    {
        return Json::parse(inner.as_bytes());
    }
    whole
}

pub fn correction(fault: &str) -> Message {
    Message::user(format!(
        "That answer does not match the schema: {fault}. Answer again, with the JSON alone."
    ))
}
