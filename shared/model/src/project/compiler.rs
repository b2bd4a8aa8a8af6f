//! Reads a revision's files, and collects what is wrong with them.

use super::{Folder, PROBLEMS_PER_FILE, is_config};
use crate::definitions::config::Config;
use crate::parse::problem::{Code, Problem, Step, dotted};
use crate::parse::reader::{Fields, Findings, read_object};
use crate::parse::yaml;
use crate::project::bundle::Bundle;
use crate::project::references::References;
use crate::values::name::Name;
use serde_json::Value;
use std::collections::BTreeMap;

pub struct Compiler<'a> {
    pub bundle: &'a Bundle,
    pub definitions: BTreeMap<(Folder, Name), String>,
    /// What each file refers to, which is checked once all are read.
    pub references: Vec<(String, References)>,
    pub problems: Vec<Problem>,
    /// The first problem of each document that could not be read whole, by its path.
    pub unreadable: BTreeMap<String, Problem>,
    /// Such a definition is kept as far as it was read, so that what refers to it can be checked too.
    pub keeps_partial: bool,
}

impl<'a> Compiler<'a> {
    pub fn new(bundle: &'a Bundle) -> Self {
        let mut compiler = Self {
            bundle,
            definitions: BTreeMap::new(),
            references: Vec::new(),
            problems: Vec::new(),
            unreadable: BTreeMap::new(),
            keeps_partial: true,
        };
        for path in bundle.documents.keys() {
            let Some((folder, name)) = Folder::of(path) else {
                compiler.problems.extend(misplaced(path).map(|right| {
                    let message = "this looks like a definition, but would never be read as one";
                    Problem::new(
                        &bundle.origin(path),
                        1,
                        Code::BadValue,
                        message,
                        format!("Rename it to {right}"),
                    )
                }));
                continue;
            };
            let mut report = |code, message| {
                compiler.problems.push(Problem::new(
                    &bundle.origin(path),
                    1,
                    code,
                    message,
                    "Rename or move the file",
                ));
            };
            match name.parse() {
                Err(_) if name.contains('/') => {
                    report(Code::BadValue, format!("a definition stands directly in {folder}/"))
                }
                Err(error) => report(Code::BadValue, error),
                Ok(name) => {
                    if let Some(other) = compiler.definitions.insert((folder, name), path.to_string()) {
                        report(
                            Code::DuplicateKey,
                            format!("{} defines the same name", bundle.origin(&other)),
                        );
                    }
                }
            }
        }
        compiler
    }

    pub fn config(&mut self) -> Config {
        let mut files = self.bundle.documents.keys().filter(|path| is_config(path));
        let (file, second) = (files.next(), files.next());
        if let Some(second) = second {
            let message = "the project has two files of settings";
            self.problems.push(Problem::new(
                second,
                1,
                Code::DuplicateKey,
                message,
                "Merge them into oncue.yaml",
            ));
        }
        file.and_then(|path| self.file(path, Config::read)).unwrap_or_else(|| {
            read_object(&Value::Object(serde_json::Map::new()), Config::read)
                .expect("every field is optional")
        })
    }

    pub fn files_in(&self, folder: Folder) -> Vec<(Name, String)> {
        let files = self.definitions.iter().filter(|((of, _), _)| *of == folder);
        files.map(|((_, name), path)| (name.clone(), path.clone())).collect()
    }

    pub fn folder<T>(
        &mut self,
        folder: Folder,
        read: impl Fn(&mut Fields) -> Option<T>,
    ) -> BTreeMap<Name, T> {
        self.files_in(folder)
            .into_iter()
            .filter_map(|(name, path)| Some((name, self.file(&path, &read)?)))
            .collect()
    }

    pub fn file<T>(&mut self, path: &str, read: impl Fn(&mut Fields) -> Option<T>) -> Option<T> {
        let problems_before = self.problems.len();
        let built = self.read_file(path, read);
        let Some(problem) = self.problems.get(problems_before) else { return built };
        self.unreadable.insert(path.to_owned(), problem.clone());
        built.filter(|_| self.keeps_partial)
    }

    fn read_file<T>(&mut self, path: &str, read: impl Fn(&mut Fields) -> Option<T>) -> Option<T> {
        let file = self.bundle.origin(path);
        let parsed = yaml::parse(&file, &self.bundle.documents.get(path)?.bytes);
        let mut document = parsed.map_err(|problem| self.problems.push(problem)).ok()?;
        if document.value.is_null() {
            document.value = Value::Object(serde_json::Map::new());
        }
        let findings = Findings::default();
        let built = findings.root(&document.value).object(read);

        let repeats = document.duplicates.iter().map(|path| {
            let message = format!("`{}` is given twice", dotted(path));
            Problem::new(
                &file,
                document.line_of_repeat(path),
                Code::DuplicateKey,
                message,
                "Keep one of them",
            )
        });
        let cut = document.lines_cut_short().into_iter().map(|line| {
            Problem::new(
                &file,
                line,
                Code::Syntax,
                "YAML takes ` #` for the start of a comment, which cuts this value short",
                "Put the value in quotes",
            )
        });
        let at = |path: &[Step], code, message, remedy| {
            Problem::new(&file, document.line(path), code, message, remedy)
        };
        let issues = findings
            .issues
            .take()
            .into_iter()
            .map(|issue| at(&issue.path, issue.code, issue.message, issue.remedy));
        let problems: Vec<_> = repeats.chain(cut).chain(issues).take(PROBLEMS_PER_FILE).collect();
        self.problems.extend(problems);
        self.references.push((path.to_owned(), findings.references.take()));
        built
    }
}

/// Where a file belongs that is a definition but for a slip: `event/a.yaml`, or `events/a.yaml.txt`.
fn misplaced(path: &str) -> Option<String> {
    let meant = [path.replacen('/', "s/", 1), path.trim_end_matches(".txt").to_owned()];
    meant.into_iter().find(|meant| Folder::of(meant).is_some_and(|(_, name)| !name.contains('/')))
}
