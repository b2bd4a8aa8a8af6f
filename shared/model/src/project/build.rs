//! Builds a project from its bundle.

use std::collections::{BTreeMap, BTreeSet};

use super::bundle::{Bundle, LAYER_SETTINGS};
use super::compiler::{Compiler, FileReferences, Partial};
use super::{Project, recipe_schedule_prefix};
use crate::definitions::config::Config;
use crate::definitions::event::Event;
use crate::definitions::hook::Hook;
use crate::definitions::recipe::{Recipe, Triggers};
use crate::definitions::scenario::Scenario;
use crate::definitions::schedule::Schedule;
use crate::definitions::trigger::Trigger;
use crate::definitions::workflow::Workflow;
use crate::parse::problem::{Code, Problem};
use crate::parse::reference::{Reference, Severity};
use crate::values::folder::{Folder, yaml_stem};
use crate::values::name::Name;
use crate::values::revision::RevisionId;

impl Project {
    /// Always gives a project, of the parts that could be read. It is valid only if there are no problems.
    pub fn compile(revision: RevisionId, bundle: Bundle) -> (Self, Vec<Problem>) {
        Self::build(revision, bundle, Partial::Keep)
    }

    /// A revision that was valid when it was published. A definition that this version cannot read whole is
    /// left out, as it would run without its guards; [`Self::require_readable`] tells it from a missing one.
    pub fn stored(name: &Name, revision: RevisionId, bundle: Bundle) -> Self {
        let (mut project, _) = Self::build(revision, bundle, Partial::Discard);
        project.config.project = name.clone();
        project
    }

    /// Reads oncue.yaml alone, which names the other layers. [`Self::compile`] reports its problems.
    pub fn config_of(bundle: &Bundle) -> Config {
        Compiler::new(bundle, Partial::Keep).config()
    }

    /// The tests of the project's own folder, by path, and what is wrong with them.
    pub fn scenarios(&self) -> (Vec<(String, Scenario)>, Vec<Problem>) {
        let mut compiler = Compiler::new(&self.bundle, Partial::Keep);
        // The problems with definitions' file names were reported when the project was compiled.
        compiler.problems.clear();
        let mut scenarios = Vec::new();
        for (path, document) in &self.bundle.documents {
            if document.layer.is_empty()
                && is_test(path)
                && let Some(scenario) = compiler.file(path, Scenario::read)
            {
                scenarios.push((path.to_string(), scenario));
            }
        }
        let mut problems = compiler.problems;
        for file in &compiler.references {
            problems.extend(self.broken_references(file, Severity::Error));
        }
        (scenarios, problems)
    }

    fn build(revision: RevisionId, bundle: Bundle, partial: Partial) -> (Self, Vec<Problem>) {
        let mut compiler = Compiler::new(&bundle, partial);
        let mut config = compiler.config();
        let disabled = apply_environment(&mut config, &bundle);
        let mut workspaces = workspaces_of_layers(&mut compiler);
        workspaces.extend(config.workspaces.iter().cloned());
        let events = compiler.folder(Folder::Events, Event::read);
        let schedules = compiler.folder(Folder::Schedules, Schedule::read);
        let hooks = compiler.folder(Folder::Hooks, Hook::read);
        let workflows = compiler.folder(Folder::Workflows, Workflow::read);
        let recipes = read_recipes(&mut compiler);

        let Compiler { definitions, references, mut problems, unreadable, .. } = compiler;
        let mut project = Self {
            revision,
            bundle,
            config,
            events,
            schedules,
            hooks,
            recipes,
            workflows,
            workspaces,
            definitions,
            scripts: scripts_named(&references),
            references,
            unreadable,
        };
        // This comes first, so that a disabled recipe's `cron` triggers become no schedules.
        for (folder, name) in &disabled {
            project.disable(*folder, name);
        }
        problems.extend(project.add_recipe_schedules());
        project.set_authors();
        for file in &project.references {
            problems.extend(project.broken_references(file, Severity::Error));
        }
        problems.sort();
        (project, problems)
    }

    fn disable(&mut self, folder: Folder, name: &Name) {
        match folder {
            Folder::Events => {
                if let Some(event) = self.events.get_mut(name) {
                    event.enabled = false;
                }
            }
            Folder::Schedules => {
                if let Some(schedule) = self.schedules.get_mut(name) {
                    schedule.trigger.enabled = false;
                }
            }
            Folder::Hooks => {
                if let Some(hook) = self.hooks.get_mut(name) {
                    hook.trigger.enabled = false;
                }
            }
            Folder::Recipes => {
                if let Some(recipe) = self.recipes.get_mut(name) {
                    recipe.triggers = Triggers::default();
                }
            }
            Folder::Workflows => {}
        }
    }

    /// Makes a schedule of each recipe's `cron` triggers. Gives a problem for each name that was taken.
    fn add_recipe_schedules(&mut self) -> Vec<Problem> {
        let mut problems = Vec::new();
        for (recipe_name, recipe) in &self.recipes {
            let prefix = recipe_schedule_prefix(recipe_name);
            for (index, schedule) in recipe.triggers.crons.iter().enumerate() {
                let Ok(name) = format!("{prefix}{}", index + 1).parse::<Name>() else { continue };
                let previous = self.schedules.insert(name.clone(), schedule.clone());
                if previous.is_some() {
                    let file = format!("recipes/{recipe_name}.yaml");
                    let message = format!(
                        "its cron trigger is the schedule `{name}`, and there is another of that name"
                    );
                    problems.push(Problem::new(&file, 1, Code::DuplicateKey, message, "Rename the other"));
                }
            }
        }
        problems
    }

    /// Gives each trigger the author of its document, if a run wrote that document.
    fn set_authors(&mut self) {
        let set_author = |folder: Folder, name: &Name, trigger: &mut Trigger| {
            let path = self.definitions.get(&(folder, name.clone()));
            let document = path.and_then(|path| self.bundle.documents.get(path.as_str()));
            trigger.author = document.and_then(|document| document.author.clone()).unwrap_or_default();
        };
        for (name, event) in &mut self.events {
            if let Some(trigger) = &mut event.trigger {
                set_author(Folder::Events, name, trigger);
            }
        }
        for (name, schedule) in &mut self.schedules {
            set_author(Folder::Schedules, name, &mut schedule.trigger);
        }
        for (name, hook) in &mut self.hooks {
            set_author(Folder::Hooks, name, &mut hook.trigger);
        }
    }
}

/// Applies the environment that the bundle names to `config`. Gives the definitions that it disables.
fn apply_environment(config: &mut Config, bundle: &Bundle) -> Vec<(Folder, Name)> {
    let chosen = bundle.environment().and_then(|name| config.environments.get(name)).cloned();
    let Some(environment) = chosen else { return Vec::new() };
    let disabled = environment.disable.clone();
    environment.apply_to(config);
    disabled
}

/// The workspaces that the settings of kits and of the tenant list.
fn workspaces_of_layers(compiler: &mut Compiler) -> BTreeSet<Name> {
    let bundle = compiler.bundle;
    let mut workspaces = BTreeSet::new();
    for path in bundle.documents.keys().filter(|path| path.starts_with(LAYER_SETTINGS)) {
        if let Some(config) = compiler.file(path, Config::read) {
            workspaces.extend(config.workspaces);
        }
    }
    workspaces
}

/// Unlike the other definitions, a recipe is read with its name, which its own triggers run it by.
fn read_recipes(compiler: &mut Compiler) -> BTreeMap<Name, Recipe> {
    let mut recipes = BTreeMap::new();
    for (name, path) in compiler.files_in(Folder::Recipes) {
        let recipe = compiler.file(&path, |fields| Recipe::read(&name, fields));
        if let Some(recipe) = recipe {
            recipes.insert(name, recipe);
        }
    }
    recipes
}

fn scripts_named(files: &[FileReferences]) -> BTreeSet<String> {
    let mut scripts = BTreeSet::new();
    for noted in files.iter().flat_map(|file| &file.references) {
        if let Reference::Script(path) = &noted.reference {
            scripts.insert(path.clone());
        }
    }
    scripts
}

/// Whether `path` is a YAML file directly in tests/.
fn is_test(path: &str) -> bool {
    let Some((folder, file)) = path.split_once('/') else { return false };
    folder.eq_ignore_ascii_case("tests") && yaml_stem(file).is_some_and(|name| !name.contains('/'))
}
