//! Users' JSON, kept as text so that member order and every digit survive and nothing is parsed twice.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use serde::de::{MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::limits;

/// Valid, compact JSON text. Cheap to clone.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
#[serde(transparent)]
#[schemars(inline, description = "")]
pub struct Json(#[schemars(with = "Value")] Arc<Box<RawValue>>);

#[derive(Debug, thiserror::Error)]
pub enum JsonError {
    #[error(transparent)]
    Syntax(#[from] serde_json::Error),
    #[error("it is not UTF-8 text")]
    NotText(#[from] std::str::Utf8Error),
    #[error("it is nested deeper than the limit of {} levels", limits::NESTING)]
    TooDeep,
    #[error("it has a number too large to compute with, beyond 1.8e308; send that as a string")]
    HugeNumber,
}

impl Json {
    /// Checks text that came from outside.
    pub fn parse(bytes: &[u8]) -> Result<Self, JsonError> {
        let text = std::str::from_utf8(bytes)?.trim_start_matches('\u{feff}');
        let raw: &RawValue = serde_json::from_str(text)?;
        Ok(match compact(raw.get())? {
            Cow::Borrowed(_) => raw.into(),
            Cow::Owned(text) => Self(RawValue::from_string(text)?.into()),
        })
    }

    /// Serialises one of oncue's own values. Panics on a map whose keys are not text, which JSON cannot hold.
    pub fn of(value: &(impl Serialize + ?Sized)) -> Self {
        Self(serde_json::value::to_raw_value(value).expect("the value has only text keys").into())
    }

    pub fn null() -> Self {
        RawValue::NULL.into()
    }

    pub fn empty_object() -> Self {
        Self::of(&serde_json::Map::new())
    }

    /// An object of these members, in this order.
    pub fn object<K: Serialize, V: Serialize>(members: impl IntoIterator<Item = (K, V)>) -> Self {
        struct Object<K, V>(Vec<(K, V)>);
        impl<K: Serialize, V: Serialize> Serialize for Object<K, V> {
            fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
                serializer.collect_map(self.0.iter().map(|(name, value)| (name, value)))
            }
        }
        Self::of(&Object(members.into_iter().collect()))
    }

    pub fn text(&self) -> &str {
        self.0.get()
    }

    pub fn raw(&self) -> &RawValue {
        &self.0
    }

    pub fn size(&self) -> usize {
        self.text().len()
    }

    pub fn read<'a, T: Deserialize<'a>>(&'a self) -> serde_json::Result<T> {
        serde_json::from_str(self.text())
    }

    /// Whether both hold the same value, whatever the order of members or the spelling of strings.
    pub fn means(&self, other: &Self) -> bool {
        if self == other {
            return true;
        }
        match (self.read::<Value>(), other.read::<Value>()) {
            (Ok(own), Ok(other)) => own == other,
            _ => false,
        }
    }
}

impl AsRef<str> for Json {
    fn as_ref(&self) -> &str {
        self.text()
    }
}

impl From<&RawValue> for Json {
    fn from(raw: &RawValue) -> Self {
        Self(raw.to_owned().into())
    }
}

impl PartialEq for Json {
    fn eq(&self, other: &Self) -> bool {
        self.text() == other.text()
    }
}

impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.text())
    }
}

impl<'de> Deserialize<'de> for Json {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Box::<RawValue>::deserialize(deserializer).map(|raw| Self(raw.into()))
    }
}

/// Drops the white space between the tokens of valid JSON, and checks its depth and its numbers on the way.
///
/// Half a surrogate pair, as a cut-off emoji leaves, becomes U+FFFD, so that all text inside is Unicode.
fn compact(text: &str) -> Result<Cow<'_, str>, JsonError> {
    let bytes = text.as_bytes();
    // `kept` is the compact form of `text[..copied]`. Text that needs no change is never copied.
    let mut kept = String::new();
    let mut copied = 0;
    let mut replace = |range: Range<usize>, by: &str| {
        kept.reserve(text.len() - kept.len());
        kept.extend([&text[copied..range.start], by]);
        copied = range.end;
    };
    let mut depth = 0;
    let mut at = 0;
    while at < bytes.len() {
        match bytes[at] {
            b'"' => loop {
                at += 1 + memchr::memchr2(b'"', b'\\', &bytes[at + 1..]).unwrap_or(0);
                if bytes[at] == b'"' {
                    break;
                }
                match utf16_escape(text, at) {
                    // A whole surrogate pair.
                    Some(0xD800..0xDC00) if matches!(utf16_escape(text, at + 6), Some(0xDC00..0xE000)) => {
                        at += 6
                    }
                    Some(0xD800..0xE000) => replace(at..at + 6, "\u{fffd}"),
                    _ => {}
                }
                at += 1;
            },
            b'[' | b'{' if depth == limits::NESTING => return Err(JsonError::TooDeep),
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth -= 1,
            b'0'..=b'9' => {
                let is_part = |byte: &&u8| matches!(byte, b'0'..=b'9' | b'.' | b'e' | b'E' | b'+' | b'-');
                let number = &text[at..at + bytes[at..].iter().take_while(is_part).count()];
                // Only an exponent or hundreds of digits can take a number out of range.
                let may_be_huge = number.len() > f64::MAX_10_EXP as usize || number.contains(['e', 'E']);
                if may_be_huge && number.parse().is_ok_and(f64::is_infinite) {
                    return Err(JsonError::HugeNumber);
                }
                at += number.len() - 1;
            }
            b' ' | b'\t' | b'\r' | b'\n' => {
                let length = bytes[at..].iter().take_while(|byte| byte.is_ascii_whitespace()).count();
                replace(at..at + length, "");
                at += length - 1;
            }
            _ => {}
        }
        at += 1;
    }
    Ok(if copied == 0 { Cow::Borrowed(text) } else { Cow::Owned(kept + &text[copied..]) })
}

/// The UTF-16 code unit of the `\uXXXX` escape that starts at `at`, if one does.
fn utf16_escape(text: &str, at: usize) -> Option<u16> {
    let digits = text.get(at..at + 6)?.strip_prefix("\\u")?;
    u16::from_str_radix(digits, 16).ok()
}

/// The members of an object, in order, with their values left as text. `None` if `raw` is no object.
pub fn members(raw: &RawValue) -> Option<Vec<(Cow<'_, str>, &RawValue)>> {
    members_of_text(raw.get())
}

/// [`members`], for text that is known to be one JSON value.
pub fn members_of_text(text: &str) -> Option<Vec<(Cow<'_, str>, &RawValue)>> {
    #[derive(Deserialize)]
    struct Name<'a>(#[serde(borrow)] Cow<'a, str>);
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(Cow<'de, str>, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            let mut members = Vec::new();
            while let Some((Name(name), value)) = map.next_entry()? {
                members.push((name, value));
            }
            Ok(members)
        }
    }
    if !text.starts_with('{') {
        return None;
    }
    serde_json::Deserializer::from_str(text).deserialize_map(Members).ok()
}

/// The value at a path of member names. Of repeated names the last counts, as in JavaScript.
pub fn at<'a>(raw: &'a RawValue, path: &[impl AsRef<str>]) -> Option<&'a RawValue> {
    path.iter().try_fold(raw, |raw, wanted| {
        members(raw)?.into_iter().rfind(|(name, _)| name == wanted.as_ref()).map(|(_, value)| value)
    })
}

/// A string's characters, or any other value's JSON.
pub fn plain_text(raw: &RawValue) -> String {
    serde_json::from_str(raw.get()).unwrap_or_else(|_| raw.get().to_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn random_value(rng: &mut fastrand::Rng, depth: u8) -> Value {
        let text = |rng: &mut fastrand::Rng| -> String {
            (0..rng.usize(..6))
                .map(|_| rng.choice(['"', '\\', ' ', '[', '}', '\n', 'é', 'a']).unwrap())
                .collect()
        };
        match rng.u8(..if depth == 0 { 3 } else { 5 }) {
            0 => rng.i64(..).into(),
            1 => text(rng).into(),
            2 => Value::Null,
            3 => (0..rng.usize(..4)).map(|_| random_value(rng, depth - 1)).collect(),
            _ => (0..rng.usize(..4)).map(|_| (text(rng), random_value(rng, depth - 1))).collect(),
        }
    }

    #[test]
    fn spacing_never_changes_the_value() {
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..2000 {
            let value = random_value(&mut rng, 4);
            assert_eq!(
                Json::parse(format!("\u{feff} {value:#}\r\n").as_bytes()).unwrap().text(),
                value.to_string()
            );
        }
    }

    #[test]
    fn a_number_that_no_reader_could_hold_is_refused() {
        for number in ["1e400", "-1.5E+309", &"9".repeat(400)] {
            assert!(matches!(Json::parse(format!("[{number}]").as_bytes()), Err(JsonError::HugeNumber)));
        }
        assert!(Json::parse(br#"[1e308, 1e-400, "1e400"]"#).is_ok());
    }

    #[test]
    fn order_and_digits_survive() {
        let text = r#"{"z":8202522731445525543,"a":1.10,"m":123456789012345678901234567890}"#;
        assert_eq!(Json::parse(text.as_bytes()).unwrap().text(), text);
    }

    #[test]
    fn nesting_is_limited_and_spaces_do_not_join_tokens() {
        let nested = |levels| format!("{}{}", "[".repeat(levels), "]".repeat(levels));
        assert!(Json::parse(nested(100).as_bytes()).is_ok());
        assert!(matches!(Json::parse(nested(101).as_bytes()), Err(JsonError::TooDeep)));
        assert!(matches!(Json::parse(b"[1 2]"), Err(JsonError::Syntax(_))));
    }
}
