//! Checks that what definitions name exists.

use super::compiler::FileReferences;
use super::{PROBLEMS_PER_FILE, Project};
use crate::definitions::workflow::Workflow;
use crate::json;
use crate::parse::problem::{Code, Issue, Problem, nearest};
use crate::parse::reference::{Reference, ReferenceAt, Severity};
use crate::parse::typos::typo_for;
use crate::parse::yaml;
use crate::values::folder::Folder;

/// Why a reference cannot be resolved.
struct Fault {
    code: Code,
    message: String,
    remedy: String,
}

impl Fault {
    fn new(code: Code, message: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self { code, message: message.into(), remedy: remedy.into() }
    }

    /// The remedy suggests one of the `known` names: the same in another folder, or else a similar one.
    fn not_found<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Self {
        let in_other_folder = known.clone().find(|known| known.ends_with(&format!("/{name}")));
        let remedy = match in_other_folder.or_else(|| nearest(name, known)) {
            Some(near) => format!("Create it, or write `{near}`"),
            None => "Create it".to_owned(),
        };
        Self::new(Code::NotFound, format!("there is no {what} `{name}`"), remedy)
    }
}

/// `variable` may have members that are not `known`, so only a likely typo is a fault.
fn check_for_typo(variable: &str, name: &str, known: &[&str]) -> Result<(), Fault> {
    let Some(meant) = typo_for(name, known) else { return Ok(()) };
    let message = format!("`{variable}` has no `{name}`, but has `{meant}`");
    Err(Fault::new(Code::NotFound, message, format!("Write `{variable}.{meant}`")))
}

impl Project {
    /// What is valid, but almost certainly a mistake.
    pub fn warnings(&self) -> impl Iterator<Item = Problem> {
        self.references.iter().flat_map(|file| self.broken_references(file, Severity::Warning))
    }

    /// A problem for each of the file's references of this severity that cannot be resolved.
    pub(super) fn broken_references(&self, file: &FileReferences, severity: Severity) -> Vec<Problem> {
        self.placed(&file.path, self.unresolved(&file.path, &file.references, severity))
    }

    /// The same as issues, for the `references` of the document at `path`.
    pub(super) fn unresolved(
        &self,
        path: &str,
        references: &[ReferenceAt],
        severity: Severity,
    ) -> impl Iterator<Item = Issue> {
        let chosen = references.iter().filter(move |noted| noted.reference.severity() == severity);
        chosen.filter_map(move |noted| {
            let Fault { code, message, remedy } = self.resolve(path, &noted.reference).err()?;
            Some(Issue { path: noted.path.clone(), code, message, remedy })
        })
    }

    /// The issues with their lines in the document at `path`.
    pub fn placed(&self, path: &str, issues: impl Iterator<Item = Issue>) -> Vec<Problem> {
        let issues: Vec<_> = issues.take(PROBLEMS_PER_FILE).collect();
        if issues.is_empty() {
            return Vec::new();
        }
        let file = self.bundle.origin(path);
        let Some(source) = self.bundle.documents.get(path) else { return Vec::new() };
        let Ok(document) = yaml::parse(&file, &source.bytes) else { return Vec::new() };
        issues.into_iter().map(|issue| document.place(&file, issue)).collect()
    }

    /// `path` is that of the document which makes the reference.
    fn resolve(&self, path: &str, reference: &Reference) -> Result<(), Fault> {
        match reference {
            Reference::Warning { message, remedy } | Reference::Unpublishable { message, remedy } => {
                Err(Fault::new(Code::BadValue, message, remedy))
            }
            Reference::StateMember(None) => Ok(()),
            Reference::StateMember(Some(name)) => self.check_state_member(path, name),
            Reference::Parameter(name) => self.check_parameter(path, name),
            Reference::Setting(name) => self.check_setting(name),
            Reference::Script(script) => self.check_document(script),
            Reference::Recipe { name, profile } => self.check_recipe(name, profile.as_deref()),
            Reference::Workflow { name, given } => self.check_workflow(name, given),
            Reference::AwaitedEvent(name) => self.check_awaited_event(name),
            Reference::Definition(folder, name) => {
                self.check_defined(*folder, &format!("file in {folder}/ for"), name)
            }
            Reference::Model(name) if self.config.models.contains_key(name) => Ok(()),
            Reference::Model(name) => Err(Fault::new(
                Code::NotFound,
                format!("there is no model `{name}`"),
                "Add it under `models` in oncue.yaml",
            )),
            Reference::GithubSecret if self.config.github.is_some() => Ok(()),
            Reference::GithubSecret => Err(Fault::new(
                Code::NotFound,
                "a github trigger needs the webhook's secret",
                "Add `github: {secret: GITHUB_WEBHOOK_SECRET}` to oncue.yaml",
            )),
            Reference::Secret(name) if self.config.secrets.contains(name) => Ok(()),
            Reference::Secret(_) => Err(Fault::new(
                Code::NotFound,
                "tasks cannot read this secret",
                "List it under `secrets` in oncue.yaml",
            )),
        }
    }

    /// The workflow that has the name of the definition at `path`.
    fn workflow_at(&self, path: &str) -> Option<&Workflow> {
        let (_, name) = Folder::of(path)?;
        self.workflows.get(name)
    }

    /// A definition that is there but has problems of its own counts as defined.
    fn check_defined(&self, folder: Folder, what: &str, name: &str) -> Result<(), Fault> {
        if name.parse().is_ok_and(|name| self.definitions.contains_key(&(folder, name))) {
            return Ok(());
        }
        let names = self.definitions.keys().filter(|(of, _)| *of == folder).map(|(_, name)| &**name);
        Err(Fault::not_found(what, name, names))
    }

    fn check_state_member(&self, path: &str, name: &str) -> Result<(), Fault> {
        let Some(workflow) = self.workflow_at(path) else { return Ok(()) };
        let stored = workflow.states.values().filter_map(|state| state.store_as.as_deref());
        if stored.clone().any(|stored| stored == name) {
            return Ok(());
        }
        Err(Fault::not_found("`storeAs` named", name, stored))
    }

    fn check_parameter(&self, path: &str, name: &str) -> Result<(), Fault> {
        // Hooks and map tasks give these without their being declared.
        if matches!(name, "event" | "item") {
            return Ok(());
        }
        let mut known = Vec::new();
        if let Some(workflow) = self.workflow_at(path) {
            known.extend(workflow.parameters.0.iter().map(|(name, _)| name.as_str()));
        }
        known.push("payload");
        check_for_typo("params", name, &known)
    }

    fn check_setting(&self, name: &str) -> Result<(), Fault> {
        let settings = json::members(self.config.settings.raw()).unwrap_or_default();
        let known: Vec<&str> = settings.iter().map(|(name, _)| &**name).collect();
        check_for_typo("settings", name, &known)
    }

    fn check_document(&self, path: &str) -> Result<(), Fault> {
        if self.bundle.documents.contains_key(path) {
            return Ok(());
        }
        Err(Fault::not_found("document", path, self.bundle.documents.keys().map(|path| &**path)))
    }

    fn check_recipe(&self, name: &str, profile: Option<&str>) -> Result<(), Fault> {
        if !self.recipes.contains_key(name) {
            return self.check_defined(Folder::Recipes, "recipe", name);
        }
        match self.recipe(name, profile) {
            Ok(_) => Ok(()),
            Err(message) => Err(Fault::new(Code::NotFound, message, "Add it under its `profiles`")),
        }
    }

    fn check_workflow(&self, name: &str, given: &[String]) -> Result<(), Fault> {
        let is_given = |parameter: &str| given.iter().any(|given| given == parameter);
        if let Some(workflow) = self.workflows.get(name)
            && let Some(missing) = workflow.parameters.required().find(|parameter| !is_given(parameter))
        {
            let message = format!("workflow `{name}` requires the parameter `{missing}`");
            return Err(Fault::new(Code::MissingField, message, "Add it under `params`"));
        }
        self.check_defined(Folder::Workflows, "workflow", name)
    }

    fn check_awaited_event(&self, name: &str) -> Result<(), Fault> {
        if self.events.get(name).is_some_and(|event| event.correlation_key.is_none()) {
            let message = format!("event `{name}` has no `correlationKey` to wait by");
            return Err(Fault::new(Code::BadValue, message, format!("Add one to events/{name}.yaml")));
        }
        self.check_defined(Folder::Events, "event", name)
    }
}
