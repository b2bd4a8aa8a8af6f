//! Reads typed definitions out of a JSON value, and notes every issue on the way.
//!
//! A reader that finds a fault reports it and answers `None`; its caller goes on with the other
//! fields, so that one pass finds them all. Whatever was built is discarded if any issue was noted.

use std::cell::RefCell;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::{Map, Value};

use crate::Word;
use crate::parse::problem::{Code, Issue, Step, dotted, nearest};
use crate::parse::reference::{Reference, ReferenceAt};
use crate::values::time::parse_duration;

/// How many of the latest issues a new one is compared with, to drop repeats.
const RECENT_ISSUES: usize = 16;

/// What the readers of one document have noted.
#[derive(Default)]
pub struct Findings {
    pub issues: RefCell<Vec<Issue>>,
    pub references: RefCell<Vec<ReferenceAt>>,
}

impl Findings {
    pub fn root<'a>(&'a self, value: &'a Value) -> Node<'a> {
        Node { value, path: Vec::new(), findings: self }
    }
}

/// Reads an object that stands alone, such as a request's body.
pub fn read_object<T>(value: &Value, read: impl FnOnce(&mut Fields) -> Option<T>) -> Result<T, Vec<Issue>> {
    let findings = Findings::default();
    let built = findings.root(value).object(read);
    let issues = findings.issues.into_inner();
    built.filter(|_| issues.is_empty()).ok_or(issues)
}

/// A value and its path in the document.
#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    path: Vec<Step>,
    findings: &'a Findings,
}

impl<'a> Node<'a> {
    /// Notes an issue at this value. Always gives `None`, so that a reader can return it.
    pub fn reject<T>(&self, code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Option<T> {
        let issue = Issue { path: self.path.clone(), code, message: message.into(), remedy: remedy.into() };
        let mut issues = self.findings.issues.borrow_mut();
        // Two readers may look at one field, and find the same fault.
        let mut recent = issues.iter().rev().take(RECENT_ISSUES);
        let is_repeat = recent.any(|noted| noted.path == issue.path && noted.message == issue.message);
        if !is_repeat {
            issues.push(issue);
        }
        None
    }

    pub fn report(&self, code: Code, message: impl Into<String>, remedy: impl Into<String>) {
        self.reject::<()>(code, message, remedy);
    }

    /// Notes that this value names something, which is looked for once the whole project has been read.
    pub fn refer(&self, reference: Reference) {
        self.findings.references.borrow_mut().push(ReferenceAt { path: self.path.clone(), reference });
    }

    pub fn warn(&self, message: impl Into<String>, remedy: impl Into<String>) {
        self.refer(Reference::Warning { message: message.into(), remedy: remedy.into() });
    }

    /// For a check that revisions which are already stored need not pass. A reported issue, in contrast,
    /// makes the definition unreadable, so that a stored revision would no longer run it.
    pub fn refuse_to_publish(&self, message: impl Into<String>, remedy: impl Into<String>) {
        self.refer(Reference::Unpublishable { message: message.into(), remedy: remedy.into() });
    }

    /// The references noted since reading entered this value, newest first.
    pub fn references(&self) -> Vec<Reference> {
        let all = self.findings.references.borrow();
        all.iter()
            .rev()
            .take_while(|noted| noted.path.starts_with(&self.path))
            .map(|noted| noted.reference.clone())
            .collect()
    }

    pub fn issues_so_far(&self) -> usize {
        self.findings.issues.borrow().len()
    }

    /// How messages call this value.
    pub fn label(&self) -> String {
        if self.path.is_empty() { "the top level".into() } else { format!("`{}`", dotted(&self.path)) }
    }

    fn child(&self, step: Step, value: &'a Value) -> Self {
        Self { value, path: [&self.path[..], &[step]].concat(), findings: self.findings }
    }

    /// An empty value counts as absent.
    pub fn member(&self, name: &str) -> Option<Self> {
        let value = self.value.get(name).filter(|value| !value.is_null())?;
        Some(self.child(Step::Field(name.to_owned()), value))
    }

    fn wrong_type<T>(&self, wanted: &str, remedy: &str) -> Option<T> {
        let found = match self.value {
            Value::Null => "empty",
            Value::Bool(_) => "true or false",
            Value::Number(_) => "a number",
            Value::String(_) => "text",
            Value::Array(_) => "a list",
            Value::Object(_) => "a map",
        };
        self.reject(Code::BadType, format!("{} is {found}, but must be {wanted}", self.label()), remedy)
    }

    /// Any text. A whole number counts as its digits.
    pub fn any_text(&self) -> Option<String> {
        match self.value {
            Value::String(text) => Some(text.clone()),
            Value::Number(number) if !number.is_f64() => Some(number.to_string()),
            _ => self.wrong_type("text", "Put the value in quotes"),
        }
    }

    /// Text that is not blank, without the white space around it.
    pub fn text(&self) -> Option<String> {
        match self.any_text()?.trim() {
            "" => self.reject(Code::MissingField, format!("{} is blank", self.label()), "Give it a value"),
            text => Some(text.to_owned()),
        }
    }

    /// Text that `parse` accepts. Its error is the message.
    pub fn parsed<T, E: Display>(&self, parse: impl FnOnce(&str) -> Result<T, E>, remedy: &str) -> Option<T> {
        match parse(&self.text()?) {
            Ok(value) => Some(value),
            Err(error) => self.reject(Code::BadValue, format!("{}: {error}", self.label()), remedy),
        }
    }

    pub fn word<T: Word>(&self) -> Option<T> {
        self.parsed(T::from_word, "Use one of those")
    }

    pub fn duration(&self) -> Option<Duration> {
        self.parsed(parse_duration, "Write a number and its unit")
    }

    pub fn flag(&self) -> Option<bool> {
        let spelled = self.value.as_str().and_then(|text| text.trim().to_lowercase().parse().ok());
        self.value
            .as_bool()
            .or(spelled)
            .or_else(|| self.wrong_type("true or false", "Write `true` or `false`"))
    }

    /// A number within `range`, quoted or not.
    pub fn number(&self, range: RangeInclusive<f64>) -> Option<f64> {
        let quoted = self.value.as_str().and_then(|text| text.trim().parse().ok());
        let number =
            self.value.as_f64().or(quoted).or_else(|| self.wrong_type("a number", "Write only digits"))?;
        if range.contains(&number) {
            return Some(number);
        }
        let remedy = format!("Use a number from {} to {}", range.start(), range.end());
        self.reject(Code::BadValue, format!("{} is out of range at {number}", self.label()), remedy)
    }

    pub fn whole(&self, range: RangeInclusive<u32>) -> Option<u32> {
        let number = self.number(f64::from(*range.start())..=f64::from(*range.end()))?;
        if number.fract() == 0.0 {
            return Some(number as u32);
        }
        self.reject(Code::BadValue, format!("{} is {number}", self.label()), "Use a whole number")
    }

    /// The items of a list that `read` accepts. A single value counts as a list of one.
    pub fn list<T>(&self, read: impl FnMut(Self) -> Option<T>) -> Vec<T> {
        match self.value {
            Value::Array(items) => {
                let nodes =
                    items.iter().enumerate().map(|(index, item)| self.child(Step::Index(index), item));
                nodes.filter_map(read).collect()
            }
            _ => std::iter::once(self.clone()).filter_map(read).collect(),
        }
    }

    /// A map whose keys are the user's own.
    pub fn map(&self) -> Option<&'a Map<String, Value>> {
        self.value.as_object().or_else(|| self.wrong_type("a map", "Write it as `name: value` pairs"))
    }

    /// The entries of a map with the user's own keys that `read` accepts.
    pub fn entries<T, C: FromIterator<(String, T)>>(
        &self,
        mut read: impl FnMut(&str, Self) -> Option<T>,
    ) -> C {
        let entries = self.map().into_iter().flatten();
        entries
            .filter_map(|(name, value)| {
                let node = self.child(Step::Field(name.clone()), value);
                Some((name.clone(), read(name, node)?))
            })
            .collect()
    }

    /// Like [`Self::object`], where an empty value stands for a map without fields.
    pub fn object_or_empty<T>(&self, read: impl FnOnce(&mut Fields<'a>) -> Option<T>) -> Option<T> {
        static EMPTY: std::sync::LazyLock<Value> = std::sync::LazyLock::new(|| Map::new().into());
        Self { value: if self.value.is_null() { &EMPTY } else { self.value }, ..self.clone() }.object(read)
    }

    /// A map with fixed fields. Those that `read` never asked for are reported as unknown.
    pub fn object<T>(&self, read: impl FnOnce(&mut Fields<'a>) -> Option<T>) -> Option<T> {
        let mut fields = Fields {
            node: self.clone(),
            map: self.map()?,
            known: Vec::new(),
            refused: Vec::new(),
            abandoned: false,
        };
        let built = read(&mut fields);
        if !fields.abandoned {
            fields.report_unknown();
        }
        built
    }
}

pub struct Fields<'a> {
    pub node: Node<'a>,
    map: &'a Map<String, Value>,
    known: Vec<&'static str>,
    refused: Vec<&'static str>,
    abandoned: bool,
}

impl<'a> Fields<'a> {
    pub fn get(&mut self, name: &'static str) -> Option<Node<'a>> {
        self.known.push(name);
        self.node.member(name)
    }

    pub fn get_even_if_empty(&mut self, name: &'static str) -> Option<Node<'a>> {
        self.known.push(name);
        self.map.get(name).map(|value| self.node.child(Step::Field(name.to_owned()), value))
    }

    /// Those of the fields `names` that are given, for a choice of exactly one.
    pub(crate) fn present(&mut self, names: &[&'static str]) -> Vec<(&'static str, Node<'a>)> {
        names.iter().filter_map(|&name| Some((name, self.get(name)?))).collect()
    }

    /// `example` shows a value in the remedy.
    pub fn require(&mut self, name: &'static str, example: &str) -> Option<Node<'a>> {
        self.get(name).or_else(|| {
            let message = format!("{} has no `{name}`", self.node.label());
            self.node.reject(Code::MissingField, message, format!("Add it, as in `{name}: {example}`"))
        })
    }

    /// Reports a field that users may well try, with the reason and the supported way.
    pub fn refuse(&mut self, name: &'static str, code: Code, reason: &str, remedy: &str) {
        self.refused.push(name);
        if let Some(node) = self.node.member(name) {
            node.report(code, format!("{} {reason}", node.label()), remedy);
        }
    }

    pub fn text(&mut self, name: &'static str) -> Option<String> {
        self.get(name)?.text()
    }

    pub fn flag(&mut self, name: &'static str) -> Option<bool> {
        self.get(name)?.flag()
    }

    pub fn word<T: Word>(&mut self, name: &'static str) -> Option<T> {
        self.get(name)?.word()
    }

    pub fn whole(&mut self, name: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        self.get(name)?.whole(range)
    }

    /// A number of seconds, or a duration such as `3d`.
    pub fn seconds(&mut self, name: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        let node = self.get(name)?;
        let duration = node.value.as_str().and_then(|text| parse_duration(text).ok());
        let seconds = duration.map(|duration| Value::from(duration.as_secs_f64()));
        Node { value: seconds.as_ref().unwrap_or(node.value), ..node }.whole(range)
    }

    pub fn list<T>(&mut self, name: &'static str, read: impl FnMut(Node<'a>) -> Option<T>) -> Vec<T> {
        self.get(name).map(|node| node.list(read)).unwrap_or_default()
    }

    pub fn object<T>(&mut self, name: &'static str, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        self.get(name)?.object(read)
    }

    pub fn entries<T, C>(&mut self, name: &'static str, read: impl FnMut(&str, Node<'a>) -> Option<T>) -> C
    where
        C: Default + FromIterator<(String, T)>,
    {
        self.get(name).map(|node| node.entries(read)).unwrap_or_default()
    }

    /// Gives up on an object whose kind is not known, and with that, which fields it may have.
    pub fn abandon<T>(&mut self) -> Option<T> {
        self.abandoned = true;
        None
    }

    fn report_unknown(mut self) {
        self.known.sort_unstable();
        self.known.dedup();
        for (name, value) in self.map {
            if !self.known.iter().chain(&self.refused).any(|known| known == name) {
                let remedy = match nearest(name, self.known.iter().copied()) {
                    Some(known) => format!("Rename it to `{known}`, the nearest known field"),
                    None => format!("Remove it, or use one of: {}", self.known.join(", ")),
                };
                let node = self.node.child(Step::Field(name.clone()), value);
                node.report(Code::UnknownField, format!("{} is not a known field", node.label()), remedy);
            }
        }
    }
}
