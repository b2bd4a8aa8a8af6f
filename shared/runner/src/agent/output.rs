//! From a model's last words to an output.

use oncue_model::Json;
use oncue_model::parse::schema::Schema;
use oncue_model::values::conversation::Message;

pub fn instructions(schema: &Schema) -> String {
    format!("Give your final answer as JSON alone, matching this JSON Schema:\n{}", schema.source)
}

/// The value that `schema` describes, or without one `{text}`. The error says what is wrong with it.
pub fn read(text: &str, schema: Option<&Schema>) -> Result<Json, String> {
    let Some(schema) = schema else { return Ok(Json::object([("text", text)])) };
    // Models like to put a fence or a sentence around it.
    let inner =
        text.find(['{', '[']).zip(text.rfind(['}', ']'])).and_then(|(start, end)| text.get(start..=end));
    let json = Json::parse(text.as_bytes())
        .or_else(|error| inner.map_or(Err(error), |inner| Json::parse(inner.as_bytes())));
    let json = json.map_err(|error| format!("it is not JSON: {error}"))?;
    schema
        .check(&json)
        .map(|()| json)
        .map_err(|issues| issues.iter().map(|issue| &*issue.message).collect::<Vec<_>>().join("; "))
}

pub fn correction(fault: &str) -> Message {
    Message::user(format!(
        "That answer does not match the schema: {fault}. Answer again, with the JSON alone."
    ))
}
