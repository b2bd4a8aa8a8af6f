//! Finding secrets' values in text, however they are escaped, and replacing them.
//!
//! Only whole values, and long words of them, are looked for. If a value's beginning were masked too, anyone
//! who can see their own text again could find out the rest a character at a time.

use std::borrow::Cow;
use std::ops::Range;

use base64::prelude::*;
use memchr::memmem;
use serde_json::value::RawValue;

use crate::values::secret::{Secret, expose};
use crate::{Json, json};

pub const MASK: &str = "***";

/// A value of this many bytes does not turn up by chance. A shorter one, such as `test`, does.
const DISTINCT_BYTES: usize = 12;
/// Of a value of several words, such as a key in PEM, each word of this many bytes is masked by itself too.
const SECRET_WORD_BYTES: usize = 16;

/// How many layers of escapes are undone. Three covers a URL inside JSON text inside a JSON string.
const ESCAPE_LAYERS: usize = 3;

fn is_in_word(c: char) -> bool {
    c.is_ascii_graphic() && c != '"'
}

/// At most `bytes` of `text`, then `…`. The cut falls between words, as half a secret would not be masked.
pub fn shorten(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    format!("{}…", text[..text.floor_char_boundary(bytes)].trim_end_matches(is_in_word))
}

/// Which occurrences of a value count.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occurrence {
    /// For text that is only shown, where masking too much does no harm.
    Any,
    /// For data that a run goes on from: `test` is not found in `latest`.
    Unmistakable,
}

/// The values to look for.
#[derive(Clone, Default)]
pub struct SecretValues {
    /// Each value, and the forms that it takes in a form body, in one letter case and in base64.
    spellings: Vec<Secret>,
    /// The long words of values that have several. They count only under [`Occurrence::Any`].
    words: Vec<Secret>,
}

impl SecretValues {
    pub fn add(&mut self, value: &str) {
        let value = value.trim();
        if self.has_spelling(value) {
            return;
        }
        let words = value
            .split(|c| !is_in_word(c))
            .filter(|word| (SECRET_WORD_BYTES..value.len()).contains(&word.len()));
        self.words.extend(words.map(Secret::from));
        // A form writes a space as `+`.
        let plain = [value.to_owned(), value.replace(' ', "+")];
        // A value used as a host name or an HTTP method comes back in lower or upper case.
        let recased = [value.to_ascii_lowercase(), value.to_ascii_uppercase()];
        let recased = recased.into_iter().filter(|spelling| spelling.len() >= DISTINCT_BYTES);
        for spelling in plain.into_iter().chain(recased).chain(base64_spellings(value)) {
            if !spelling.is_empty() && !self.has_spelling(&spelling) {
                self.spellings.push(spelling.into());
            }
        }
    }

    fn has_spelling(&self, spelling: &str) -> bool {
        self.spellings.iter().any(|known| expose(known) == spelling)
    }

    pub fn is_empty(&self) -> bool {
        self.spellings.is_empty()
    }

    pub fn occur_in(&self, text: &str, occurrence: Occurrence) -> bool {
        !self.find(text, occurrence).is_empty()
    }

    pub fn mask<'a>(&self, text: &'a str, occurrence: Occurrence) -> Cow<'a, str> {
        let mut found = self.find(text, occurrence);
        if found.is_empty() {
            return text.into();
        }
        found.sort_by_key(|range| range.start);
        let mut masked = String::new();
        let mut copied = 0;
        for range in found {
            // Values that overlap get one mask.
            if range.start >= copied {
                masked += &text[copied..text.floor_char_boundary(range.start).max(copied)];
                masked += MASK;
            }
            copied = copied.max(text.ceil_char_boundary(range.end));
        }
        (masked + &text[copied..]).into()
    }

    /// Masks strings, members' names, and numbers that are a value. The result is still JSON.
    pub fn mask_json(&self, json: &Json, occurrence: Occurrence) -> Json {
        let is_affected = |text: &str| self.occur_in(text, occurrence);
        map_text(json, &is_affected, &|text| self.mask(text, occurrence).into_owned())
    }

    fn find(&self, text: &str, occurrence: Occurrence) -> Vec<Range<usize>> {
        let mut found = Vec::new();
        if self.is_empty() {
            return found;
        }
        let words: &[Secret] = if occurrence == Occurrence::Any { &self.words } else { &[] };
        let original = Unescaped { bytes: text.as_bytes().into(), sources: None };
        let layers = std::iter::successors(Some(original), Unescaped::next_layer);
        for layer in layers.take(1 + ESCAPE_LAYERS) {
            for spelling in self.spellings.iter().chain(words) {
                for range in occurrences(&layer.bytes, expose(spelling).as_bytes(), occurrence) {
                    found.push(layer.source(range.start)..layer.source(range.end));
                }
            }
        }
        found
    }
}

/// Passes each string, name and number of `json` through `change`.
/// Parts that are not `affected` are copied as they are.
pub fn map_text(json: &Json, affected: &dyn Fn(&str) -> bool, change: &dyn Fn(&str) -> String) -> Json {
    if affected(json.text()) { map_raw(json.raw(), affected, change) } else { json.clone() }
}

fn map_raw(raw: &RawValue, affected: &dyn Fn(&str) -> bool, change: &dyn Fn(&str) -> String) -> Json {
    let map_inner = |inner: &RawValue| map_raw(inner, affected, change);
    if !affected(raw.get()) {
        raw.into()
    } else if let Some(members) = json::members(raw) {
        Json::object(members.into_iter().map(|(name, value)| (change(&name), map_inner(value))))
    } else if let Ok(items) = serde_json::from_str::<Vec<&RawValue>>(raw.get()) {
        Json::of(&items.into_iter().map(map_inner).collect::<Vec<_>>())
    } else if let Ok(text) = serde_json::from_str::<String>(raw.get()) {
        Json::of(&change(&text))
    } else if change(raw.get()) == MASK {
        // A number is masked only as a whole, since one with a mask inside it would not be JSON.
        Json::of(MASK)
    } else {
        raw.into()
    }
}

/// How the value looks inside longer base64 text. That depends on its offset within a group of three bytes,
/// so there is a spelling for each offset, without the characters that it shares with its neighbours.
fn base64_spellings(value: &str) -> Vec<String> {
    if value.len() < DISTINCT_BYTES {
        return Vec::new();
    }
    let at_offset = |offset: usize| {
        let bytes = [&[0; 2][..offset], value.as_bytes()].concat();
        let unshared = (offset * 8).div_ceil(6)..bytes.len() * 8 / 6;
        let alphabets = [BASE64_STANDARD, BASE64_URL_SAFE];
        alphabets.map(|alphabet| alphabet.encode(&bytes)[unshared.clone()].to_owned())
    };
    (0..3).flat_map(at_offset).collect()
}

fn occurrences(text: &[u8], value: &[u8], occurrence: Occurrence) -> Vec<Range<usize>> {
    let is_alphanumeric =
        |at: Option<usize>| at.and_then(|at| text.get(at)).is_some_and(u8::is_ascii_alphanumeric);
    let stands_alone = |range: &Range<usize>| {
        !is_alphanumeric(range.start.checked_sub(1)) && !is_alphanumeric(Some(range.end))
    };
    let counts_anywhere = occurrence == Occurrence::Any || value.len() >= DISTINCT_BYTES;
    let found = memmem::find_iter(text, value).map(|start| start..start + value.len());
    found.filter(|range| counts_anywhere || stands_alone(range)).collect()
}

/// A text with some layers of escapes undone.
struct Unescaped<'a> {
    bytes: Cow<'a, [u8]>,
    /// For each byte, and for the end, its offset in the original text. `None` if this is that text.
    sources: Option<Vec<u32>>,
}

impl Unescaped<'_> {
    /// The offset in the original text of the byte at `at`.
    fn source(&self, at: usize) -> usize {
        self.sources.as_ref().map_or(at, |sources| sources[at] as usize)
    }

    /// The text with one more layer of escapes undone. `None` if it has no escapes.
    fn next_layer(&self) -> Option<Self> {
        let mut escapes = memchr::memchr2_iter(b'%', b'\\', &self.bytes).peekable();
        escapes.peek()?;
        let mut bytes = Vec::with_capacity(self.bytes.len());
        let mut sources = Vec::with_capacity(self.bytes.len() + 1);
        let mut copied = 0;
        for at in escapes {
            // The second `\` of `\\` starts no escape of its own.
            if at < copied {
                continue;
            }
            let Some((meant, length)) = escape(&self.bytes[at..]) else { continue };
            bytes.extend_from_slice(&self.bytes[copied..at]);
            sources.extend((copied..at).map(|at| self.source(at) as u32));
            bytes.extend_from_slice(&meant);
            sources.resize(bytes.len(), self.source(at) as u32);
            copied = at + length;
        }
        bytes.extend_from_slice(&self.bytes[copied..]);
        sources.extend((copied..=self.bytes.len()).map(|at| self.source(at) as u32));
        if copied == 0 {
            return None;
        }
        Some(Self { bytes: bytes.into(), sources: Some(sources) })
    }
}

/// What the escape of a URL or of JSON at the start of `text` means, and how long it is.
fn escape(text: &[u8]) -> Option<(Vec<u8>, usize)> {
    if text[0] == b'%' {
        return Some((hex::decode(text.get(1..3)?).ok()?, 3));
    }
    // A character outside the basic plane takes two `\uXXXX`.
    let lengths: &[usize] = if text.get(1) == Some(&b'u') { &[6, 12] } else { &[2] };
    lengths.iter().find_map(|length| {
        let quoted = [b"\"", text.get(..*length)?, b"\""].concat();
        Some((serde_json::from_slice::<String>(&quoted).ok()?.into_bytes(), *length))
    })
}

#[cfg(test)]
mod tests {
    use percent_encoding::{CONTROLS, NON_ALPHANUMERIC, utf8_percent_encode};
    use serde_json::json;

    use super::*;

    fn values(values: &[&str]) -> SecretValues {
        let mut all = SecretValues::default();
        for value in values {
            all.add(value);
        }
        all
    }

    #[test]
    fn a_value_is_masked_wherever_it_stands_and_the_rest_is_untouched() {
        let nested = json!({"k": "p\"w\n1"}).to_string();
        let value = json!({"a": ["x p\"w\n1 y"], "4711": 4711, "n": 147110, "json": nested});
        let masked = json!({"a": ["x *** y"], "***": "***", "n": 147110, "json": "{\"k\":\"***\"}"});
        assert_eq!(
            values(&["p\"w\n1", "4711"]).mask_json(&Json::of(&value), Occurrence::Any),
            Json::of(&masked)
        );
    }

    #[test]
    fn no_mix_of_escapes_hides_a_value() {
        const FEW: &percent_encoding::AsciiSet = &CONTROLS.add(b' ').add(b'"').add(b'%').add(b'\\');
        let escapes: [fn(&str) -> String; 4] = [
            |text| utf8_percent_encode(text, NON_ALPHANUMERIC).to_string(),
            |text| utf8_percent_encode(text, FEW).to_string(),
            |text| Json::of(text).text()[1..Json::of(text).size() - 1].to_owned(),
            |text| text.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
        ];
        let mut rng = fastrand::Rng::with_seed(3);
        for _ in 0..2000 {
            let inner: String = (0..rng.usize(1..12))
                .map(|_| rng.choice("z \"\\/+&\né😀".chars().collect::<Vec<_>>()).unwrap())
                .collect();
            let secret = format!("x{inner}y");
            // A bare backslash would join an escape that follows it, so each layer escapes it.
            let escaped =
                (0..rng.usize(..=3)).fold(secret.clone(), |text, _| rng.choice(escapes).unwrap()(&text));
            assert_eq!(
                values(&[&secret]).mask(&format!("<{escaped}>"), Occurrence::Any),
                "<***>",
                "{secret:?}"
            );
        }
    }

    #[test]
    fn a_long_value_is_found_all_in_one_case() {
        let secrets = values(&["Zq9SecretValue", "Test"]);
        assert_eq!(secrets.mask("zq9secretvalue ZQ9SECRETVALUE test", Occurrence::Any), "*** *** test");
    }

    #[test]
    fn a_long_value_is_found_in_base64() {
        let secret = "sk_live_0123456789";
        let values = values(&[secret]);
        for before in ["", "u", "u:"] {
            let encoded = BASE64_STANDARD.encode(format!("{before}{secret}!"));
            assert!(values.mask(&encoded, Occurrence::Any).len() <= 10, "{encoded}");
        }
    }

    #[test]
    fn no_cut_leaves_a_part_of_a_value_and_no_part_gives_itself_away() {
        let words = ["0123456789abcdefXX", "ghijklmnopqrstuvXX"];
        for secret in [words[0].to_owned(), words.join("\n")] {
            let text = format!("{{\"key\":\"{secret}\"}} and more");
            for bytes in 0..=text.len() {
                let shown = values(&[&secret]).mask(&shorten(&text, bytes), Occurrence::Any).into_owned();
                assert!(!shown.contains(['0', 'g']), "{shown}");
            }
        }
        assert_eq!(values(&words).mask("0123456789abcdefX…", Occurrence::Any), "0123456789abcdefX…");
    }

    #[test]
    fn in_data_a_short_value_counts_only_as_a_whole_word() {
        let values = values(&["test", "0123456789ab"]);
        assert_eq!(values.mask("latest test x0123456789abx", Occurrence::Unmistakable), "latest *** x***x");
        assert_eq!(values.mask("latest", Occurrence::Any), "la***");
    }
}
