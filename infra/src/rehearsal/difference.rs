//! Where what happened differs from what a test expects.

use oncue_model::definitions::scenario::Expected;
use oncue_model::values::masking::MASK;
use oncue_model::values::time::parse_duration;
use serde_json::Value;

fn shown(value: &Value) -> String {
    let text = value.to_string();
    if text.chars().count() > 400 { format!("{text:.400}…") } else { text }
}

/// A map need only hold what is expected of it, a list must match item by item, and `*` in text stands for any text.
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
            let made = found.iter().map(|made| {
                format!(
                    "\n    {} {}",
                    crate::print::plain(&made["method"]),
                    crate::print::plain(&made["url"])
                )
            });
            return lines.push(format!(
                "requests: expected {}, found {}{}",
                expected.len(),
                found.len(),
                made.collect::<String>()
            ));
        }
        // Retries add a few seconds.
        (Value::String(expected), Some(Value::String(took))) if path == "took" => {
            let both = parse_duration(expected).ok().zip(parse_duration(took).ok());
            both.is_some_and(|(expected, took)| (expected..=expected + expected / 100).contains(&took))
        }
        (Value::String(masked), Some(Value::String(text))) if masked.contains(MASK) => masked == text,
        (Value::String(pattern), Some(Value::String(text))) => {
            oncue_model::definitions::scenario::is_like(pattern, text)
        }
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

pub fn between(expected: &Expected, facts: &Value) -> Vec<String> {
    let mut lines = Vec::new();
    // What goes wrong fails a test, unless the test says that it will.
    let foresees = |names: &[&str]| {
        names.iter().any(|name| expected.0.get(*name).is_some_and(|value| value == &facts[name]))
    };
    if facts["status"].as_str().is_some_and(|status| status != "completed")
        && !foresees(&["status", "outcome"])
    {
        lines.push(format!(
            "the run is {}: {}",
            crate::print::plain(&facts["status"]),
            shown(&facts["output"])
        ));
    }
    if facts["reply"]["status"].as_u64() >= Some(400) && !expected.0.contains_key("reply") {
        lines.push(format!("the trigger was refused: {}", shown(&facts["reply"]["body"]["detail"])));
    }
    let failed_tools = facts["tools"]
        .as_array()
        .into_iter()
        .flatten()
        .filter(|call| call["outcome"] != "success" && !expected.0.contains_key("tools"));
    lines.extend(failed_tools.map(|call| format!("a tool failed: {}", shown(call))));
    if !foresees(&["failedRuns"]) {
        lines.extend(
            facts["failures"]
                .as_array()
                .into_iter()
                .flatten()
                .map(|failure| format!("another run failed: {}", shown(failure))),
        );
    }
    expected.0.iter().for_each(|(name, value)| compare(name, value, facts.get(name), &mut lines));
    lines
}
