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
use crate::values::folder::Folder;

/// Something that a definition names, and that must exist in its project.
#[derive(Clone, Debug, PartialEq)]
pub enum Reference {
    Script(String),
    Recipe {
        name: String,
        profile: Option<String>,
    },
    Model(String),
    Setting(String),
    /// A member of a workflow's `params`.
    Parameter(String),
    Definition(Folder, String),
    GithubSecret,
    Workflow {
        name: String,
        /// The parameters that it is given.
        given: Vec<String>,
    },
    /// A member of a workflow's `state`, or any.
    Stored(Option<String>),
    /// Something valid that cannot be meant: a message and a remedy.
    Doubt(String, String),
    /// Something that can be read and run, but is refused when publishing: a message and a remedy.
    Objection(String, String),
    /// An event that a task waits for.
    Awaited(String),
    /// A secret that a task reads.
    Secret(crate::values::secret::SecretName),
}

impl Reference {
    /// Whether the project runs all the same if it is broken, and fails or does nothing at that place.
    pub fn is_loose(&self) -> bool {
        match self {
            Self::Stored(_)
            | Self::Setting(_)
            | Self::Parameter(_)
            | Self::Doubt(..)
            | Self::Definition(Folder::Workflows, _) => true,
            Self::Model(name) => name == "default",
            _ => false,
        }
    }
}

#[derive(Default)]
pub struct Findings {
    pub issues: RefCell<Vec<Issue>>,
    pub references: RefCell<Vec<(Vec<Step>, Reference)>>,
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

/// A value and the way to it.
#[derive(Clone)]
pub struct Node<'a> {
    pub value: &'a Value,
    path: Vec<Step>,
    findings: &'a Findings,
}

impl<'a> Node<'a> {
    /// Notes an issue here. Always `None`, to end a reader with.
    pub fn reject<T>(&self, code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Option<T> {
        let issue = Issue { path: self.path.clone(), code, message: message.into(), remedy: remedy.into() };
        let mut issues = self.findings.issues.borrow_mut();
        // Two readers may look at one field.
        if !issues
            .iter()
            .rev()
            .take(16)
            .any(|noted| noted.path == issue.path && noted.message == issue.message)
        {
            issues.push(issue);
        }
        None
    }

    pub fn report(&self, code: Code, message: impl Into<String>, remedy: impl Into<String>) {
        self.reject::<()>(code, message, remedy);
    }

    pub fn refer(&self, reference: Reference) {
        self.findings.references.borrow_mut().push((self.path.clone(), reference));
    }

    pub fn warn(&self, message: impl Into<String>, remedy: impl Into<String>) {
        self.refer(Reference::Doubt(message.into(), remedy.into()));
    }

    /// For a check that revisions which are already stored need not pass. A reported issue, in contrast,
    /// means that the definition cannot be read, and closes it.
    pub fn refuse_to_publish(&self, message: impl Into<String>, remedy: impl Into<String>) {
        self.refer(Reference::Objection(message.into(), remedy.into()));
    }

    /// What this value and those inside it have just referred to.
    pub fn references(&self) -> Vec<Reference> {
        let all = self.findings.references.borrow();
        all.iter()
            .rev()
            .take_while(|(path, _)| path.starts_with(&self.path))
            .map(|(_, reference)| reference.clone())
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
        parse(&self.text()?).map_or_else(
            |error| self.reject(Code::BadValue, format!("{}: {error}", self.label()), remedy),
            Some,
        )
    }

    pub fn word<T: Word>(&self) -> Option<T> {
        self.parsed(T::from_word, "Use one of those")
    }

    pub fn duration(&self) -> Option<Duration> {
        self.parsed(crate::values::time::parse_duration, "Write a number and its unit")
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
                Some((name.clone(), read(name, self.child(Step::Field(name.clone()), value))?))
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

    /// A number of them, or a duration such as `3d`.
    pub fn seconds(&mut self, name: &'static str, range: RangeInclusive<u32>) -> Option<u32> {
        let node = self.get(name)?;
        let spelled = node
            .value
            .as_str()
            .and_then(|text| crate::values::time::parse_duration(text).ok())
            .map(|time| time.as_secs_f64().into());
        Node { value: spelled.as_ref().unwrap_or(node.value), ..node }.whole(range)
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
