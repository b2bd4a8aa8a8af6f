//! Checks that what definitions name exists.

use crate::json;
use crate::parse::problem::{Code, Issue, Problem, Step, nearest};
use crate::parse::reader::Reference;
use crate::parse::slips::slip_for;
use crate::parse::yaml;
use crate::project::{PROBLEMS_PER_FILE, Project};
use crate::values::folder::Folder;

pub type References = Vec<(Vec<Step>, Reference)>;

/// A code, a message and a remedy.
type Fault = (Code, String, String);

fn not_found<'a>(what: &str, name: &str, known: impl Iterator<Item = &'a str> + Clone) -> Fault {
    let near =
        known.clone().find(|known| known.ends_with(&format!("/{name}"))).or_else(|| nearest(name, known));
    let remedy = near.map_or("Create it".into(), |near| format!("Create it, or write `{near}`"));
    (Code::NotFound, format!("there is no {what} `{name}`"), remedy)
}

fn no_slip<'a>(
    variable: &str,
    name: &str,
    known: impl IntoIterator<Item = &'a str> + Clone,
) -> Result<(), Fault> {
    slip_for(name, known).map_or(Ok(()), |meant| {
        Err((
            Code::NotFound,
            format!("`{variable}` has no `{name}`, but has `{meant}`"),
            format!("Write `{variable}.{meant}`"),
        ))
    })
}

impl Project {
    /// The problems with the references of the document at `path` that are `loose`, or with the others.
    pub(crate) fn broken(&self, path: &str, references: &References, loose: bool) -> Vec<Problem> {
        self.placed(path, self.unresolved(path, references, loose))
    }

    pub(crate) fn unresolved(
        &self,
        path: &str,
        references: &References,
        loose: bool,
    ) -> impl Iterator<Item = Issue> {
        let chosen = references.iter().filter(move |(_, reference)| reference.is_loose() == loose);
        chosen.filter_map(move |(at, reference)| {
            let (code, message, remedy) = self.resolve(path, reference).err()?;
            Some(Issue { path: at.clone(), code, message, remedy })
        })
    }

    /// The issues with their lines in the document at `path`.
    pub fn placed(&self, path: &str, issues: impl Iterator<Item = Issue>) -> Vec<Problem> {
        let (issues, file): (Vec<_>, _) =
            (issues.take(PROBLEMS_PER_FILE).collect(), self.bundle.origin(path));
        let bytes =
            self.bundle.documents.get(path).filter(|_| !issues.is_empty()).map(|document| &document.bytes);
        let Some(Ok(document)) = bytes.map(|bytes| yaml::parse(&file, bytes)) else { return Vec::new() };
        let place = |issue: Issue| {
            Problem::new(&file, document.line(&issue.path), issue.code, issue.message, issue.remedy)
        };
        issues.into_iter().map(place).collect()
    }

    /// A definition that is there but has problems of its own counts as defined.
    fn defined(&self, folder: Folder, what: &str, name: &str) -> Result<(), Fault> {
        let names = self.definitions.keys().filter(|(of, _)| *of == folder).map(|(_, name)| &**name);
        let exists = name.parse().is_ok_and(|name| self.definitions.contains_key(&(folder, name)));
        exists.then_some(()).ok_or_else(|| not_found(what, name, names))
    }

    fn resolve(&self, document: &str, reference: &Reference) -> Result<(), Fault> {
        match reference {
            Reference::Doubt(message, remedy) | Reference::Objection(message, remedy) => {
                Err((Code::BadValue, message.clone(), remedy.clone()))
            }
            Reference::Stored(None) => Ok(()),
            Reference::Stored(Some(name)) => {
                let Some(workflow) = Folder::of(document).and_then(|(_, name)| self.workflows.get(name))
                else {
                    return Ok(());
                };
                let stored = workflow.states.values().filter_map(|state| state.store_as.as_deref());
                stored
                    .clone()
                    .any(|stored| stored == name)
                    .then_some(())
                    .ok_or_else(|| not_found("`storeAs` named", name, stored))
            }
            Reference::Script(path) if self.bundle.documents.contains_key(path.as_str()) => Ok(()),
            Reference::Script(path) => {
                Err(not_found("document", path, self.bundle.documents.keys().map(|path| &**path)))
            }
            Reference::Recipe { name, profile } if self.recipes.contains_key(name.as_str()) => self
                .recipe(name, profile.as_deref())
                .map(drop)
                .map_err(|why| (Code::NotFound, why, "Add it under its `profiles`".into())),
            Reference::Recipe { name, .. } => self.defined(Folder::Recipes, "recipe", name),
            Reference::Setting(name) => {
                let settings = json::members(self.config.settings.raw()).unwrap_or_default();
                no_slip("settings", name, settings.iter().map(|(name, _)| &**name))
            }
            Reference::Parameter(name) => {
                let declared = Folder::of(document)
                    .and_then(|(_, name)| self.workflows.get(name))
                    .map(|workflow| &workflow.parameters.0);
                let known = declared.into_iter().flatten().map(|(name, _)| name.as_str());
                no_slip(
                    "params",
                    name,
                    known.chain(
                        ["payload", "event", "item"]
                            .into_iter()
                            .filter(|own| own == name || *own == "payload"),
                    ),
                )
            }
            Reference::Definition(folder, name) => {
                self.defined(*folder, &format!("file in {folder}/ for"), name)
            }
            Reference::Model(name) if self.config.models.contains_key(name) => Ok(()),
            Reference::Model(name) => Err((
                Code::NotFound,
                format!("there is no model `{name}`"),
                "Add it under `models` in oncue.yaml".into(),
            )),
            Reference::GithubSecret if self.config.github.is_some() => Ok(()),
            Reference::GithubSecret => Err((
                Code::NotFound,
                "a github trigger needs the webhook's secret".into(),
                "Add `github: {secret: GITHUB_WEBHOOK_SECRET}` to oncue.yaml".into(),
            )),
            Reference::Workflow { name, given } => {
                let required = self
                    .workflows
                    .get(name.as_str())
                    .into_iter()
                    .flat_map(|workflow| workflow.parameters.required());
                match required.into_iter().find(|parameter| !given.iter().any(|given| given == parameter)) {
                    Some(missing) => Err((
                        Code::MissingField,
                        format!("workflow `{name}` requires the parameter `{missing}`"),
                        "Add it under `params`".into(),
                    )),
                    None => self.defined(Folder::Workflows, "workflow", name),
                }
            }
            Reference::Awaited(name)
                if self.events.get(name.as_str()).is_some_and(|event| event.correlation_key.is_none()) =>
            {
                Err((
                    Code::BadValue,
                    format!("event `{name}` has no `correlationKey` to wait by"),
                    format!("Add one to events/{name}.yaml"),
                ))
            }
            Reference::Awaited(name) => self.defined(Folder::Events, "event", name),
            Reference::Secret(name) if self.config.secrets.contains(name) => Ok(()),
            Reference::Secret(_) => Err((
                Code::NotFound,
                "tasks cannot read this secret".into(),
                "List it under `secrets` in oncue.yaml".into(),
            )),
        }
    }
}
