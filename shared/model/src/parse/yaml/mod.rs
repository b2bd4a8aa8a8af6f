//! The only module that knows serde_yaml: YAML text to a JSON value, and a path back to its line.

mod seek;

use std::cell::{Cell, RefCell};
use std::collections::HashSet;
use std::fmt;

use serde::de::{self, DeserializeSeed, Deserializer, MapAccess, SeqAccess, Visitor};
use serde_json::{Map, Value};

use self::seek::Seek;
use crate::limits;
use crate::parse::problem::{Code, Issue, Problem, Step};
use crate::parse::text::utf8_text;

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
        let remedy = "Move its data into a document of its own";
        return Err(Problem::new(file, 1, Code::TooLarge, message, remedy));
    }
    let text = utf8_text(file, bytes)?;
    if let Some(line) = line_of_runaway_brackets(text) {
        let message = format!("it is nested deeper than the limit of {} levels", limits::NESTING);
        return Err(Problem::new(file, line, Code::TooLarge, message, "Flatten it"));
    }
    let builder = ValueBuilder { budget: Cell::new(EXPANDED_BYTES), ..ValueBuilder::default() };
    match (&builder).deserialize(serde_yaml::Deserializer::from_str(text)) {
        Ok(value) => Ok(Document { text, value, duplicates: builder.duplicates.into_inner() }),
        Err(error) => Err(explain(file, text, &error)),
    }
}

/// Turns serde_yaml's error into a problem that names the likely cause and its line.
fn explain(file: &str, text: &str, error: &serde_yaml::Error) -> Problem {
    if error.to_string().starts_with("repetition limit") {
        let message = "its aliases expand past the limit";
        return Problem::new(file, 1, Code::TooLarge, message, "Use fewer aliases within aliases");
    }
    let Some(location) = error.location() else {
        // The error for a second document has no location, so look for the `---` that starts it.
        let separator = text.lines().skip(1).position(|line| line.starts_with("---"));
        let line = separator.map_or(1, |index| index + 2);
        let message = format!("this is not one YAML document: {error}");
        return Problem::new(file, line, Code::Syntax, message, "Keep one definition in a file");
    };
    let has_no_break_space =
        |line: &str| line.contains(":\u{a0}") || line.trim_start_matches(' ').starts_with('\u{a0}');
    if let Some(index) = text.lines().take(location.line()).position(has_no_break_space) {
        let message = "this line has a no-break space, which YAML does not take for a space";
        return Problem::new(file, index + 1, Code::Syntax, message, "Type a plain space in its place");
    }
    let remedy = "Indent with spaces, and put quotes around text that holds `: `, ` #` or starts with \
                  one of `{ [ * & ! @`";
    Problem::new(file, location.line(), Code::Syntax, format!("this is not valid YAML: {error}"), remedy)
}

/// The line on which brackets nest far past the limit, if they do.
///
/// This runs before serde_yaml, whose time grows with the square of the depth. It also counts brackets
/// inside strings, which is why it allows ten times the limit.
fn line_of_runaway_brackets(text: &str) -> Option<usize> {
    let mut depth = 0usize;
    let mut line = 1;
    for byte in text.bytes() {
        match byte {
            b'[' | b'{' => depth += 1,
            b']' | b'}' => depth = depth.saturating_sub(1),
            b'\n' => line += 1,
            _ => {}
        }
        if depth > 10 * limits::NESTING {
            return Some(line);
        }
    }
    None
}

impl Document<'_> {
    /// The lines on which a comment has swallowed the rest of a value, as in `${a} #${b}`.
    pub fn lines_cut_short(&self) -> Vec<usize> {
        const MARK: &str = " #${";
        if !self.text.contains(MARK) {
            return Vec::new();
        }
        // A mark inside quotes survives parsing. Marks are told apart by the word that follows them.
        let first_word =
            |text: &str| -> String { text.chars().take_while(|c| !"\"'\\ \t".contains(*c)).collect() };
        let parsed = self.value.to_string();
        let survivors: HashSet<_> = parsed.split(MARK).skip(1).map(first_word).collect();
        let is_cut = |line: &str| {
            let Some((before, after)) = line.split_once(MARK) else { return false };
            let is_comment_line = before.trim().is_empty() || before.trim_start().starts_with('#');
            !is_comment_line && !survivors.contains(&first_word(after))
        };
        self.text.lines().enumerate().filter(|(_, line)| is_cut(line)).map(|(index, _)| index + 1).collect()
    }

    /// The line of the value at `path`, or of the nearest value around it that the text has.
    pub fn line(&self, path: &[Step]) -> usize {
        (0..=path.len()).rev().find_map(|length| self.locate(&path[..length], 0)).unwrap_or(1)
    }

    /// The issue as a problem at its line of `file`.
    pub fn place(&self, file: &str, issue: Issue) -> Problem {
        Problem::new(file, self.line(&issue.path), issue.code, issue.message, issue.remedy)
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

/// Builds the JSON value, within the limits on depth and size, and notes repeated keys.
#[derive(Default)]
struct ValueBuilder {
    /// The path of the value that is being read.
    path: RefCell<Vec<Step>>,
    duplicates: RefCell<Vec<Vec<Step>>>,
    /// What is left of [`EXPANDED_BYTES`].
    budget: Cell<usize>,
}

impl ValueBuilder {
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

impl<'de> DeserializeSeed<'de> for &ValueBuilder {
    type Value = Value;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for &ValueBuilder {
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
        let mut fields = Map::new();
        // The values of the merge key `<<`, which give defaults for the fields.
        let mut merged = Vec::new();
        while let Some(name) = map.next_key::<String>()? {
            match self.within(Step::Field(name.clone()), || map.next_value_seed(self))? {
                Value::Array(maps) if name == "<<" => merged.extend(maps),
                value if name == "<<" => merged.push(value),
                _ if fields.contains_key(&name) => {
                    let mut path = self.path.borrow().clone();
                    path.push(Step::Field(name));
                    self.duplicates.borrow_mut().push(path);
                }
                value => {
                    fields.insert(name, value);
                }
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
