//! Changes each value of an example in turn, and notes where the schema and the reader then disagree.
//!
//! A reader has no list of what it accepts. It tells in its message when it meets a field, a word or a
//! number that it does not accept, so the comparison plants one and reads the message.

use std::collections::BTreeSet;

use jsonschema::Validator;
use oncue_model::Word;
use oncue_model::definitions::config::Config;
use oncue_model::definitions::event::Event;
use oncue_model::definitions::hook::Hook;
use oncue_model::definitions::recipe::Recipe;
use oncue_model::definitions::scenario::Scenario;
use oncue_model::definitions::schedule::Schedule;
use oncue_model::definitions::workflow::Workflow;
use oncue_model::parse::problem::{Code, Issue, Step, dotted};
use oncue_model::parse::reader::read_object;
use oncue_model::values::name::Name;
use oncue_model::values::tool::ToolName;
use serde_json::{Value, json};

use super::paths::{member_path, paths, value_at, with_value};
use super::schemas::Schemas;

/// A field or a word that resembles no known one, so the reader lists them all and suggests none.
const UNKNOWN: &str = "?";

/// A number that is outside every range.
const HUGE: f64 = 1e18;

/// The readers take any value in these fields, and it is only looked at in a run. The schemas say more.
const CHECKED_IN_A_RUN: [&str; 6] =
    ["expect.states", "expect.reply", "expect.tools", "expect.requests", ".arguments", ".items"];

/// What the reader of this kind of file finds wrong with it, leaving aside its references to other files.
fn read(kind: &str, file: &Value) -> Vec<Issue> {
    let issues = match kind {
        "oncue" => read_object(file, Config::read).err(),
        "events" => read_object(file, Event::read).err(),
        "schedules" => read_object(file, Schedule::read).err(),
        "hooks" => read_object(file, Hook::read).err(),
        "recipes" => read_object(file, |fields| Recipe::read(&Name::default_project(), fields)).err(),
        "workflows" => read_object(file, Workflow::read).err(),
        "tests" => read_object(file, Scenario::read).err(),
        _ => panic!("name the reader of {kind}.schema.json here"),
    };
    issues.unwrap_or_default()
}

/// The names in a text that ends like `one of: a, b`.
fn listed_in(text: &str) -> Vec<String> {
    let Some((_, list)) = text.split_once("one of: ") else { return Vec::new() };
    list.split(", ").map(String::from).collect()
}

/// The words that the reader knows, if the issue is that it met another. Empty for any other issue.
fn known_words(issue: &Issue) -> Vec<String> {
    if issue.message.contains("there is no tool") {
        ToolName::ALL.iter().map(|tool| tool.word().to_owned()).collect()
    } else if issue.message.contains("is not one of") {
        listed_in(&issue.message)
    } else {
        Vec::new()
    }
}

/// The ends of the reader's range, the numbers just outside it and a fraction, if the issue names a range.
fn numbers_to_try(issue: &Issue) -> Option<Vec<f64>> {
    let (least, most) = issue.remedy.strip_prefix("Use a number from ")?.split_once(" to ")?;
    let least: f64 = least.parse().ok()?;
    let most: f64 = most.parse().ok()?;
    Some(vec![least - 1.0, least, least + 0.5, most, most + 1.0])
}

/// Whether a schema could foresee this issue after a change at `path`. It sees the object around the change,
/// but not how states or the items of a list relate to each other.
fn is_foreseeable(issue: &Issue, path: &[Step]) -> bool {
    let is_relation =
        matches!(issue.code, Code::NotFound | Code::Unreachable | Code::DeadEnd | Code::DuplicateKey);
    !is_relation && issue.path.starts_with(&path[..path.len() - 1])
}

/// The disagreements between the schema called `kind` and its reader that the examples lead to.
pub fn mismatches(schemas: &Schemas, kind: &str, examples: &[Value]) -> BTreeSet<String> {
    let mut comparison =
        Comparison { schemas, kind, validator: schemas.validator(kind), mismatches: BTreeSet::new() };
    for example in examples {
        comparison.compare_example(example);
    }
    comparison.mismatches
}

struct Comparison<'a> {
    schemas: &'a Schemas,
    kind: &'a str,
    validator: Validator,
    mismatches: BTreeSet<String>,
}

impl Comparison<'_> {
    fn note(&mut self, path: &[Step], mismatch: &str) {
        let place = if path.is_empty() { "the top level".to_owned() } else { dotted(path) };
        self.mismatches.insert(format!("{}, {place}: {mismatch}", self.kind));
    }

    fn issues_at(&self, file: &Value, path: &[Step]) -> Vec<Issue> {
        read(self.kind, file).into_iter().filter(|issue| issue.path == path).collect()
    }

    fn compare_example(&mut self, example: &Value) {
        if let Some(issue) = read(self.kind, example).first() {
            self.note(&issue.path, &format!("the reader refuses the example: {}", issue.message));
            return;
        }
        if !self.validator.is_valid(example) {
            self.note(&[], &format!("the schema refuses the example {example}"));
            return;
        }
        for path in paths(example) {
            let place = dotted(&path);
            if CHECKED_IN_A_RUN.iter().any(|field| place.contains(field)) {
                continue;
            }
            self.compare_fields(example, &path);
            // That an answer has one of `approved`, `choice` and `text` is also only checked in a run.
            if !place.starts_with("answers[") {
                self.compare_required(example, &path);
            }
            if !path.is_empty() {
                self.compare_words(example, &path);
                self.compare_bounds(example, &path);
                self.compare_types(example, &path);
            }
        }
    }

    /// Requires the schema to accept `file` if the reader does, and to refuse it if the reader has an issue
    /// that is foreseeable. `change` says what was done at `path`. Returns the reader's issues.
    fn compare_verdicts(&mut self, file: &Value, path: &[Step], change: &str) -> Vec<Issue> {
        let issues = read(self.kind, file);
        if issues.is_empty() && !self.validator.is_valid(file) {
            self.note(path, &format!("only the reader accepts {change}"));
        }
        if issues.iter().any(|issue| is_foreseeable(issue, path)) && self.validator.is_valid(file) {
            self.note(path, &format!("only the schema accepts {change}"));
        }
        issues
    }

    /// A value that is not an object is replaced by one, to find out whether the reader takes one there too.
    fn compare_fields(&mut self, example: &Value, path: &[Step]) {
        let mut members = value_at(example, path).as_object().cloned().unwrap_or_default();
        members.insert(UNKNOWN.to_owned(), json!(0));
        let file = with_value(example, path, members);
        let issues = read(self.kind, &file);
        if issues.is_empty() && !self.validator.is_valid(&file) {
            self.note(path, "only the reader accepts any field");
        }
        let planted = member_path(path, UNKNOWN);
        let Some(issue) = issues.iter().find(|issue| issue.path == planted) else { return };
        let offered = if issue.code == Code::UnknownField {
            if self.validator.is_valid(&file) {
                self.note(path, "only the schema accepts any field");
            }
            self.schemas.fields(self.kind, &file, path)
        } else {
            let keys = self.schemas.keys(self.kind, &file, path);
            if keys.is_empty() {
                return;
            }
            keys
        };
        for name in listed_in(&issue.remedy) {
            if !offered.contains(&name) && !self.reader_refuses(&file, &member_path(path, &name)) {
                self.note(path, &format!("the schema lacks the field `{name}`"));
            }
        }
    }

    /// A `github` trigger is read as an event, so its reader lists the fields of events that it refuses.
    fn reader_refuses(&self, file: &Value, field: &[Step]) -> bool {
        let issues = self.issues_at(&with_value(file, field, true), field);
        issues.iter().any(|issue| issue.message.contains("has no place"))
    }

    fn compare_required(&mut self, example: &Value, path: &[Step]) {
        let Some(members) = value_at(example, path).as_object() else { return };
        for name in members.keys() {
            let mut others = members.clone();
            others.retain(|other, _| other != name);
            let file = with_value(example, path, others);
            self.compare_verdicts(&file, &member_path(path, name), "its absence");
        }
    }

    fn compare_words(&mut self, example: &Value, path: &[Step]) {
        let offered = self.schemas.words(self.kind, example, path);
        let issues = self.issues_at(&with_value(example, path, UNKNOWN), path);
        if issues.is_empty() && !offered.is_empty() {
            self.note(path, "only the reader accepts any word");
        }
        let known: BTreeSet<String> = issues.iter().flat_map(known_words).collect();
        for word in offered.union(&known) {
            let file = with_value(example, path, word.as_str());
            let issues = self.compare_verdicts(&file, path, &format!("`{word}`"));
            // A word such as a task's type may need other fields, so that both sides refuse the file.
            // What counts then is whether the reader objects to the word itself.
            let objection = issues.iter().find(|issue| issue.path == path);
            if objection.is_none() && !offered.contains(word) {
                self.note(path, &format!("the schema lacks the word `{word}`"));
            }
            if objection.is_some_and(|issue| !known_words(issue).is_empty()) {
                self.note(path, &format!("the reader lacks the word `{word}`"));
            }
            // A word such as a provider may bring fields of its own.
            if let [parent @ .., Step::Field(_)] = path
                && issues.is_empty()
            {
                self.compare_fields(&file, parent);
            }
        }
    }

    fn compare_bounds(&mut self, example: &Value, path: &[Step]) {
        if !value_at(example, path).is_number() {
            return;
        }
        let issues = self.issues_at(&with_value(example, path, HUGE), path);
        let numbers = issues.iter().find_map(numbers_to_try).unwrap_or_else(|| vec![-HUGE, HUGE]);
        for number in numbers {
            self.compare_verdicts(&with_value(example, path, number), path, &number.to_string());
        }
    }

    /// In one direction only: the readers forgive a slip such as `"5"` for `5`, which an editor should mark.
    fn compare_types(&mut self, example: &Value, path: &[Step]) {
        for value in [json!(true), json!(1), json!(1.5), json!([]), json!({})] {
            let file = with_value(example, path, value.clone());
            if self.validator.is_valid(&file)
                && self.issues_at(&file, path).iter().any(|issue| issue.code == Code::BadType)
            {
                self.note(path, &format!("only the schema accepts {value}"));
            }
        }
    }
}
