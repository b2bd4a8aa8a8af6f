//! What validation reports.

use std::fmt;

use serde::{Deserialize, Serialize};

crate::words! {
    pub enum Code {
        NoneSet = "NONE_SET",
        MultipleSet = "MULTIPLE_SET",
        MissingField = "MISSING_FIELD",
        BadValue = "BAD_VALUE",
        BadType = "BAD_TYPE",
        UnknownField = "UNKNOWN_FIELD",
        DuplicateKey = "DUPLICATE_KEY",
        Syntax = "SYNTAX",
        BadExpression = "BAD_EXPRESSION",
        NotFound = "NOT_FOUND",
        Unreachable = "UNREACHABLE_STATE",
        DeadEnd = "DEAD_END",
        TooLarge = "TOO_LARGE",
        Unreadable = "UNREADABLE",
    }
}

/// One segment of the path to a value in a document.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Field(String),
    Index(usize),
}

/// A fault in a value, before it is placed in a file.
#[derive(Clone, Debug, Serialize, schemars::JsonSchema)]
pub struct Issue {
    #[serde(serialize_with = "dotted_path")]
    #[schemars(with = "String")]
    pub path: Vec<Step>,
    pub code: Code,
    pub message: String,
    pub remedy: String,
}

/// A path as messages show it, such as `script.params` or `tokens[0].id`.
pub fn dotted(path: &[Step]) -> String {
    path.iter().fold(String::new(), |text, step| match step {
        Step::Field(name) if text.is_empty() => name.clone(),
        Step::Field(name) => format!("{text}.{name}"),
        Step::Index(index) => format!("{text}[{index}]"),
    })
}

fn dotted_path<S: serde::Serializer>(path: &[Step], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_str(&dotted(path))
}

/// A fault in a project's file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Problem {
    pub file: String,
    pub line: usize,
    pub code: Code,
    pub message: String,
    pub remedy: String,
}

impl Problem {
    pub fn new(
        file: &str,
        line: usize,
        code: Code,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self { file: file.to_owned(), line, code, message: message.into(), remedy: remedy.into() }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}: {}: {}. {}.", self.file, self.line, self.code, self.message, self.remedy)
    }
}

/// The known name that `name` is most likely a typo for.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    let similarity = |known: &str| strsim::normalized_damerau_levenshtein(&name, &known.to_lowercase());
    known
        .into_iter()
        // A far longer name cannot be similar, and comparing it would take long.
        .filter(|candidate| name.len() <= 4 * candidate.len())
        .map(|candidate| (similarity(candidate), candidate))
        .filter(|(score, _)| *score >= 0.5)
        .max_by(|(a, _), (b, _)| a.total_cmp(b))
        .map(|(_, candidate)| candidate)
}
