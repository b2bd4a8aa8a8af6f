//! JSON to CEL values and back.

use std::collections::HashMap;

use base64::prelude::*;
use cel::Value;
use cel::objects::OptionalValue;
use serde_json::Value as JsonValue;
use serde_json::value::RawValue;

use super::order;
use super::selection::Selection;
use crate::json;

/// Converts the parts of `raw` that `wanted` selects.
pub fn to_cel(raw: &RawValue, wanted: &Selection) -> Value {
    if wanted.whole {
        return serde_json::from_str(raw.get()).map_or(Value::Null, convert_all);
    }
    // A value that is only looked into, and is no object, has none of the members asked for.
    let members = json::members(raw).unwrap_or_default().into_iter();
    let selected =
        members.filter_map(|(name, raw)| Some((name.to_string(), to_cel(raw, wanted.member(&name)?))));
    selected.collect::<HashMap<_, _>>().into()
}

fn convert_all(value: JsonValue) -> Value {
    match value {
        JsonValue::Null => Value::Null,
        JsonValue::Bool(flag) => Value::Bool(flag),
        JsonValue::Number(n) => {
            if let Some(signed) = n.as_i64() {
                Value::Int(signed)
            } else if let Some(unsigned) = n.as_u64() {
                Value::UInt(unsigned)
            } else {
                number(n.as_f64().unwrap_or(f64::NAN))
            }
        }
        JsonValue::String(text) => text.into(),
        JsonValue::Array(items) => items.into_iter().map(convert_all).collect::<Vec<_>>().into(),
        JsonValue::Object(members) => {
            order::map(members.into_iter().map(|(name, value)| (name.into(), convert_all(value))).collect())
        }
    }
}

/// JSON does not tell `4.0` from `4`, so neither do expressions.
pub fn number(value: f64) -> Value {
    const EXACT: f64 = (1u64 << 53) as f64;
    if value.fract() == 0.0 && value.abs() <= EXACT { Value::Int(value as i64) } else { Value::Float(value) }
}

pub fn to_json(value: &Value) -> Result<JsonValue, String> {
    Ok(match value {
        Value::Null => JsonValue::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Int(n) => (*n).into(),
        Value::UInt(n) => (*n).into(),
        Value::Float(n) if n.is_finite() => match number(*n) {
            Value::Int(n) => n.into(),
            _ => (*n).into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Bytes(bytes) => BASE64_STANDARD.encode(&**bytes).into(),
        Value::Timestamp(time) => time.to_utc().format("%Y-%m-%dT%H:%M:%S%.3fZ").to_string().into(),
        Value::Duration(duration) => format!("{}s", duration.as_seconds_f64()).into(),
        Value::List(items) => items.iter().map(to_json).collect::<Result<_, _>>()?,
        Value::Map(map) => {
            let members =
                order::keys(map).into_iter().map(|key| Ok((key.to_string(), to_json(&map.map[&key])?)));
            members.collect::<Result<_, String>>()?
        }
        other => match <&OptionalValue>::try_from(other) {
            Ok(optional) => to_json(optional.value().unwrap_or(&Value::Null))?,
            Err(_) => return Err(format!("JSON cannot hold {other:?}")),
        },
    })
}
