//! Reads a revision's files, and collects what is wrong with them.

use std::collections::BTreeMap;

use serde_json::{Map, Value};

use super::PROBLEMS_PER_FILE;
use super::bundle::{Bundle, is_config};
use crate::definitions::config::Config;
use crate::parse::problem::{Code, Issue, Problem, dotted};
use crate::parse::reader::{Fields, Findings, read_object};
use crate::parse::reference::ReferenceAt;
use crate::parse::yaml::{self, Document};
use crate::values::folder::Folder;
use crate::values::name::Name;

/// What becomes of a definition that could be read only in part.
#[derive(Clone, Copy, PartialEq)]
pub enum Partial {
    /// For checking a project: what refers to the definition can then be checked too.
    Keep,
    /// For running a project: the part that is missing may be a guard, such as a filter.
    Discard,
}

/// What one file refers to.
#[derive(Debug)]
pub struct FileReferences {
    pub path: String,
    pub references: Vec<ReferenceAt>,
}

pub struct Compiler<'a> {
    pub bundle: &'a Bundle,
    /// The path of each definition's document.
    pub definitions: BTreeMap<(Folder, Name), String>,
    /// These are checked once all files have been read.
    pub references: Vec<FileReferences>,
    pub problems: Vec<Problem>,
    /// The first problem of each document that could not be read whole, by its path.
    pub unreadable: BTreeMap<String, Problem>,
    partial: Partial,
}

impl<'a> Compiler<'a> {
    /// Finds the bundle's definitions by their paths. It reads none of them yet.
    pub fn new(bundle: &'a Bundle, partial: Partial) -> Self {
        let mut compiler = Self {
            bundle,
            definitions: BTreeMap::new(),
            references: Vec::new(),
            problems: Vec::new(),
            unreadable: BTreeMap::new(),
            partial,
        };
        for path in bundle.documents.keys() {
            if let Some((folder, name)) = Folder::of(path) {
                compiler.add_definition(path, folder, name);
            } else if let Some(intended) = intended_path(path) {
                let message = "this looks like a definition, but would never be read as one";
                compiler.report_path(path, Code::BadValue, message, &format!("Rename it to {intended}"));
            }
        }
        compiler
    }

    fn add_definition(&mut self, path: &str, folder: Folder, name: &str) {
        let remedy = "Rename or move the file";
        match name.parse::<Name>() {
            Ok(name) => {
                if let Some(other) = self.definitions.insert((folder, name), path.to_owned()) {
                    let message = format!("{} defines the same name", self.bundle.origin(&other));
                    self.report_path(path, Code::DuplicateKey, &message, remedy);
                }
            }
            Err(_) if name.contains('/') => {
                let message = format!("a definition stands directly in {folder}/");
                self.report_path(path, Code::BadValue, &message, remedy);
            }
            Err(error) => self.report_path(path, Code::BadValue, &error, remedy),
        }
    }

    /// Reports a problem with where a file is, and not with what is in it.
    fn report_path(&mut self, path: &str, code: Code, message: &str, remedy: &str) {
        self.problems.push(Problem::new(&self.bundle.origin(path), 1, code, message, remedy));
    }

    /// Reads oncue.yaml. Gives the defaults if there is none, or if it cannot be read.
    pub fn config(&mut self) -> Config {
        let mut files = self.bundle.documents.keys().filter(|path| is_config(path));
        let first = files.next();
        if let Some(second) = files.next() {
            let message = "the project has two files of settings";
            let remedy = "Merge them into oncue.yaml";
            self.problems.push(Problem::new(second, 1, Code::DuplicateKey, message, remedy));
        }
        first.and_then(|path| self.file(path, Config::read)).unwrap_or_else(|| {
            read_object(&Value::Object(Map::new()), Config::read).expect("every field is optional")
        })
    }

    /// The name and the path of each definition in `folder`.
    pub fn files_in(&self, folder: Folder) -> Vec<(Name, String)> {
        let files = self.definitions.iter().filter(|((of, _), _)| *of == folder);
        files.map(|((_, name), path)| (name.clone(), path.clone())).collect()
    }

    /// Reads every definition in `folder`.
    pub fn folder<T>(
        &mut self,
        folder: Folder,
        read: impl Fn(&mut Fields) -> Option<T>,
    ) -> BTreeMap<Name, T> {
        let mut definitions = BTreeMap::new();
        for (name, path) in self.files_in(folder) {
            if let Some(definition) = self.file(&path, &read) {
                definitions.insert(name, definition);
            }
        }
        definitions
    }

    /// Reads the document at `path`, and notes its problems and references.
    pub fn file<T>(&mut self, path: &str, read: impl Fn(&mut Fields) -> Option<T>) -> Option<T> {
        let problems_before = self.problems.len();
        let built = self.read_file(path, read);
        let Some(problem) = self.problems.get(problems_before) else { return built };
        self.unreadable.insert(path.to_owned(), problem.clone());
        match self.partial {
            Partial::Keep => built,
            Partial::Discard => None,
        }
    }

    fn read_file<T>(&mut self, path: &str, read: impl Fn(&mut Fields) -> Option<T>) -> Option<T> {
        let bundle = self.bundle;
        let file = bundle.origin(path);
        let mut document = match yaml::parse(&file, &bundle.documents.get(path)?.bytes) {
            Ok(document) => document,
            Err(problem) => {
                self.problems.push(problem);
                return None;
            }
        };
        // An empty file counts as a map without fields.
        if document.value.is_null() {
            document.value = Value::Object(Map::new());
        }
        let findings = Findings::default();
        let built = findings.root(&document.value).object(read);
        self.problems.extend(problems_in(&file, &document, findings.issues.take()));
        let references = findings.references.take();
        self.references.push(FileReferences { path: path.to_owned(), references });
        built
    }
}

/// The first problems of a document: those of its YAML, and then the `issues` that its reader found.
fn problems_in(file: &str, document: &Document, issues: Vec<Issue>) -> Vec<Problem> {
    let repeated_keys = document.duplicates.iter().map(|path| {
        let message = format!("`{}` is given twice", dotted(path));
        Problem::new(file, document.line_of_repeat(path), Code::DuplicateKey, message, "Keep one of them")
    });
    let cut_values = document.lines_cut_short().into_iter().map(|line| {
        let message = "YAML takes ` #` for the start of a comment, which cuts this value short";
        Problem::new(file, line, Code::Syntax, message, "Put the value in quotes")
    });
    let issues = issues.into_iter().map(|issue| document.place(file, issue));
    repeated_keys.chain(cut_values).chain(issues).take(PROBLEMS_PER_FILE).collect()
}

/// Where a file belongs that is a definition but for a typo: `event/a.yaml`, or `events/a.yaml.txt`.
fn intended_path(path: &str) -> Option<String> {
    let candidates = [path.replacen('/', "s/", 1), path.trim_end_matches(".txt").to_owned()];
    candidates.into_iter().find(|path| Folder::of(path).is_some_and(|(_, name)| !name.contains('/')))
}
