//! The only module that knows serde_yaml: YAML text to a JSON value, and a path back to its line.

mod seek;

use self::seek::Seek;
use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use crate::limits;
use crate::parse::problem::{Code, Problem, Step};

/// Aliases let a small file expand without bound; this caps what it may expand to.
const EXPANDED_BYTES: usize = 8 * limits::DEFINITION_BYTES;

pub struct Document<'a> {
    text: &'a str,
    pub value: Value,
    /// Keys given twice. The first value is the one kept.
    pub duplicates: Vec<Vec<Step>>,
}

pub fn parse<'a>(file: &str, bytes: &'a [u8]) -> Result<Document<'a>, Problem> {
    if bytes.len() > limits::DEFINITION_BYTES {
        let message = "the file is over the limit of 1 MiB for a definition";
        return Err(Problem::new(
            file,
            1,
            Code::TooLarge,
            message,
            "Move its data into a document of its own",
        ));
    }
    let text = super::text::utf8_text(file, bytes)?;
    if let Some(line) = line_of_runaway_brackets(text) {
        let message = format!("it is nested deeper than the limit of {} levels", limits::NESTING);
        return Err(Problem::new(file, line, Code::TooLarge, message, "Flatten it"));
    }
    let reading = Reading { budget: Cell::new(EXPANDED_BYTES), ..Reading::default() };
    match (&reading).deserialize(serde_yaml::Deserializer::from_str(text)) {
        Ok(value) => Ok(Document { text, value, duplicates: reading.duplicates.into_inner() }),
        Err(error) if error.to_string().starts_with("repetition limit") => Err(Problem::new(
            file,
            1,
            Code::TooLarge,
            "its aliases expand past the limit",
            "Use fewer aliases within aliases",
        )),
        Err(error) => {
            let Some(line) = error.location().map(|location| location.line()) else {
                let second = text.lines().skip(1).position(|line| line.starts_with("---"));
                let message = format!("this is not one YAML document: {error}");
                return Err(Problem::new(
                    file,
                    second.map_or(1, |index| index + 2),
                    Code::Syntax,
                    message,
                    "Keep one definition in a file",
                ));
            };
            if let Some(index) = text.lines().take(line).position(|line| {
                line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}')
            }) {
                let message = "this line has a no-break space, which YAML does not take for a space";
                return Err(Problem::new(
                    file,
                    index + 1,
                    Code::Syntax,
                    message,
                    "Type a plain space in its place",
                ));
            }
            let remedy = "Indent with spaces, and put quotes around text that holds `: `, ` #` or starts with \
                          one of `{ [ * & ! @`";
            Err(Problem::new(file, line, Code::Syntax, format!("this is not valid YAML: {error}"), remedy))
        }
    }
}

/// serde_yaml takes time in the square of the depth before it reports anything. Brackets in text are
/// counted too, so this stops only what is far past the limit.
fn line_of_runaway_brackets(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let is_too_deep = |byte: u8| {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth > 10 * limits::NESTING
    };
    text.bytes()
        .position(is_too_deep)
        .map(|at| 1 + memchr::memchr_iter(b'\n', &text.as_bytes()[..at]).count())
}

impl Document<'_> {
    /// The lines on which a comment has swallowed the rest of a value, as in `${a} #${b}`.
    pub fn lines_cut_short(&self) -> Vec<usize> {
        const MARK: &str = " #${";
        let kept = if self.text.contains(MARK) { self.value.to_string() } else { return Vec::new() };
        let start = |after: &str| after.chars().take_while(|c| !"\"'\\ \t".contains(*c)).collect::<String>();
        let kept: HashSet<_> = kept.split(MARK).skip(1).map(start).collect();
        let is_cut = |line: &str| {
            line.split_once(MARK).is_some_and(|(before, after)| {
                !before.trim_start().starts_with('#')
                    && !before.trim().is_empty()
                    && !kept.contains(&start(after))
            })
        };
        self.text.lines().enumerate().filter(|(_, line)| is_cut(line)).map(|(index, _)| index + 1).collect()
    }

    /// The line of the value at `path`, or of the nearest value around it that the text has.
    pub fn line(&self, path: &[Step]) -> usize {
        (0..=path.len()).rev().find_map(|length| self.locate(&path[..length], 0)).unwrap_or(1)
    }

    /// The line on which the key at `path` stands for the second time.
    pub fn line_of_repeat(&self, path: &[Step]) -> usize {
        self.locate(path, 1).unwrap_or_else(|| self.line(path))
    }

    /// serde_yaml gives positions only with errors, so this reads the text again and fails at the place.
    fn locate(&self, path: &[Step], skip: usize) -> Option<usize> {
        let error = Seek { path, skip }.deserialize(serde_yaml::Deserializer::from_str(self.text)).err()?;
        error.location().map(|location| location.line())
    }
}

#[derive(Default)]
struct Reading {
    path: RefCell<Vec<Step>>,
    duplicates: RefCell<Vec<Vec<Step>>>,
    budget: Cell<usize>,
}

impl Reading {
    fn spend<E: de::Error>(&self, bytes: usize) -> Result<(), E> {
        let left = self.budget.get().checked_sub(bytes + 8);
        self.budget.set(left.ok_or_else(|| E::custom("its aliases expand past the limit of 8 MiB"))?);
        Ok(())
    }

    fn within<T, E: de::Error>(&self, step: Step, read: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        if self.path.borrow().len() == limits::NESTING {
            return Err(E::custom(format!(
                "it is nested deeper than the limit of {} levels",
                limits::NESTING
            )));
        }
        self.spend(if let Step::Field(name) = &step { name.len() } else { 0 })?;
        self.path.borrow_mut().push(step);
        let value = read();
        self.path.borrow_mut().pop();
        value
    }
}

impl<'de> DeserializeSeed<'de> for &Reading {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &Reading {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("text, a number, a list or a map (text that starts with `!` needs quotes)")
    }

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_none<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_bool<E>(self, value: bool) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_i64<E>(self, value: i64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_u64<E>(self, value: u64) -> Result<Value, E> {
        Ok(value.into())
    }

    fn visit_f64<E: de::Error>(self, value: f64) -> Result<Value, E> {
        if value.is_finite() { Ok(value.into()) } else { Err(E::custom("JSON has no such number")) }
    }

    fn visit_str<E: de::Error>(self, value: &str) -> Result<Value, E> {
        self.spend(value.len())?;
        Ok(value.into())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Value, A::Error> {
        let mut items = Vec::new();
        while let Some(item) = self.within(Step::Index(items.len()), || list.next_element_seed(self))? {
            items.push(item);
        }
        Ok(items.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let (mut fields, mut merged) = (Map::new(), Vec::new());
        while let Some(name) = map.next_key::<String>()? {
            match self.within(Step::Field(name.clone()), || map.next_value_seed(self))? {
                Value::Array(maps) if name == "<<" => merged.extend(maps),
                value if name == "<<" => merged.push(value),
                _ if fields.contains_key(&name) => {
                    self.duplicates
                        .borrow_mut()
                        .push([&self.path.borrow()[..], &[Step::Field(name)]].concat());
                }
                value => drop(fields.insert(name, value)),
            }
        }
        for value in merged {
            let Value::Object(defaults) = value else {
                return Err(de::Error::custom("`<<` merges only maps"));
            };
            for (name, value) in defaults {
                fields.entry(name).or_insert(value);
            }
        }
        Ok(fields.into())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn field(name: &str) -> Step {
        Step::Field(name.into())
    }

    #[test]
    fn words_and_clock_times_stay_strings() {
        let text = "\u{feff}until: 18:30\r\ncountry: NO\r\non:\r\n  200: no\r\n";
        let value = parse("a.yaml", text.as_bytes()).unwrap().value;
        assert_eq!(value, json!({"until": "18:30", "country": "NO", "on": {"200": "no"}}));
    }

    #[test]
    fn a_path_leads_back_to_its_line() {
        let document =
            parse("a.yaml", b"# note\na: 1\nb:\n  c:\n    - x\n    - d: 2\n  e: 3\na: 4\n").unwrap();
        assert_eq!(document.line(&[field("b")]), 3);
        assert_eq!(document.line(&[field("b"), field("c"), Step::Index(1), field("d")]), 6);
        assert_eq!(document.line(&[field("b"), field("absent")]), 3);
        assert_eq!(document.duplicates, [[field("a")]]);
        assert_eq!(document.line_of_repeat(&[field("a")]), 8);
    }

    #[test]
    fn merged_fields_yield_to_given_ones() {
        let value = parse("a.yaml", b"a: &a {x: 1, y: 1}\nb: {<<: *a, y: 2}").unwrap().value;
        assert_eq!(value["b"], json!({"y": 2, "x": 1}));
    }

    #[test]
    fn an_alias_bomb_is_refused() {
        let mut text = format!("a0: &a0 {}\n", "x".repeat(100_000));
        for level in 1..9 {
            text += &format!("a{level}: &a{level} [{}]\n", format!("*a{},", level - 1).repeat(9));
        }
        assert!(parse("a.yaml", text.as_bytes()).err().unwrap().message.contains("limit"));
    }
}
