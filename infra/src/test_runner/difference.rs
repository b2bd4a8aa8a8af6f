//! Where what happened differs from what a test expects.

use oncue_model::definitions::scenario::{Expected, is_like};
use oncue_model::values::masking::MASK;
use oncue_model::values::time::parse_duration;
use serde_json::Value;

use crate::print::plain;

fn shown(value: &Value) -> String {
    let text = value.to_string();
    if text.chars().count() > 400 { format!("{text:.400}…") } else { text }
}

/// A map need only hold what is expected of it, a list must match item by item, and `*` in text stands for
/// any text.
fn compare(path: &str, expected: &Value, found: Option<&Value>, lines: &mut Vec<String>) {
    let is_same = match (expected, found) {
        (Value::Object(expected), Some(Value::Object(found))) => {
            for (name, value) in expected {
                let is_header = path.starts_with("requests[") && path.ends_with("].headers");
                let found = found.get(&if is_header { name.to_lowercase() } else { name.clone() });
                compare(&format!("{path}.{name}"), value, found, lines);
            }
            true
        }
        (Value::Array(expected), Some(Value::Array(found))) if expected.len() == found.len() => {
            for (index, (expected, found)) in expected.iter().zip(found).enumerate() {
                compare(&format!("{path}[{index}]"), expected, Some(found), lines);
            }
            true
        }
        (Value::Array(expected), Some(Value::Array(found))) if path == "requests" => {
            let mut line = format!("requests: expected {}, found {}", expected.len(), found.len());
            for request in found {
                line += &format!("\n    {} {}", plain(&request["method"]), plain(&request["url"]));
            }
            lines.push(line);
            return;
        }
        // Retries add a few seconds, so a run may take 1% longer than expected.
        (Value::String(expected), Some(Value::String(took))) if path == "took" => {
            let both = parse_duration(expected).ok().zip(parse_duration(took).ok());
            both.is_some_and(|(expected, took)| (expected..=expected + expected / 100).contains(&took))
        }
        (Value::String(masked), Some(Value::String(text))) if masked.contains(MASK) => masked == text,
        (Value::String(pattern), Some(Value::String(text))) => is_like(pattern, text),
        (Value::Number(a), Some(Value::Number(b))) if a.is_f64() || b.is_f64() => a.as_f64() == b.as_f64(),
        (expected, found) => *expected == *found.unwrap_or(&Value::Null),
    };
    if !is_same {
        lines.push(format!(
            "{path}\n    expected {}\n    found    {}",
            shown(expected),
            found.map_or("nothing".into(), shown)
        ));
    }
}

/// Anything that went wrong is a difference too, unless the test expects it.
pub fn between(expected: &Expected, facts: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    let is_as_expected = |name: &str| expected.0.get(name).is_some_and(|value| value == &facts[name]);
    if let Some(status) = facts["status"].as_str()
        && status != "completed"
        && !is_as_expected("status")
        && !is_as_expected("outcome")
    {
        lines.push(format!("the run is {status}: {}", shown(&facts["output"])));
    }
    if facts["reply"]["status"].as_u64() >= Some(400) && !expected.0.contains_key("reply") {
        lines.push(format!("the trigger was refused: {}", shown(&facts["reply"]["body"]["detail"])));
    }
    if !expected.0.contains_key("tools") {
        for call in facts["tools"].as_array().into_iter().flatten() {
            if call["outcome"] != "success" {
                lines.push(format!("a tool failed: {}", shown(call)));
            }
        }
    }
    if !is_as_expected("failedRuns") {
        for failure in facts["failures"].as_array().into_iter().flatten() {
            lines.push(format!("another run failed: {}", shown(failure)));
        }
    }
    for (name, value) in &expected.0 {
        compare(name, value, facts.get(name), &mut lines);
    }
    lines
}
