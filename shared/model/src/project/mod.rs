//! A revision's documents, checked and compiled into definitions.

pub mod bundle;
mod compiler;
mod endpoint;
mod references;
mod run_time;

use self::compiler::Compiler;
pub use self::run_time::Definition;
use std::collections::{BTreeMap, BTreeSet};

use crate::definitions::config::{self, Config};
use crate::definitions::connection::Connection;
use crate::definitions::event::Event;
use crate::definitions::hook::Hook;
use crate::definitions::recipe::{Profile, Recipe};
use crate::definitions::scenario::Scenario;
use crate::definitions::schedule::Schedule;
use crate::definitions::trigger::Trigger;
use crate::definitions::workflow::Workflow;
use crate::parse::problem::{Code, Problem};
use crate::parse::reader::Reference;
use crate::project::bundle::{Bundle, LAYER_SETTINGS};
pub use crate::project::endpoint::{Endpoint, GITHUB_ENDPOINT};
use crate::project::references::References;
use crate::values::folder::{Folder, yaml_stem};
use crate::values::name::Name;
use crate::values::revision::RevisionId;
use crate::values::secret::SecretName;
use crate::values::target::Target;
use crate::values::trigger_id::TriggerId;
use crate::{Json, Time};

/// Finding a line takes a pass over the file, so a file reports only this many problems.
pub(crate) const PROBLEMS_PER_FILE: usize = 100;

#[derive(Debug)]
pub struct Project {
    pub revision: RevisionId,
    pub bundle: Bundle,
    pub config: Config,
    pub events: BTreeMap<Name, Event>,
    pub schedules: BTreeMap<Name, Schedule>,
    pub hooks: BTreeMap<Name, Hook>,
    pub recipes: BTreeMap<Name, Recipe>,
    pub workflows: BTreeMap<Name, Workflow>,
    /// Those that oncue.yaml lists, in any layer.
    pub workspaces: BTreeSet<Name>,
    /// The document of each definition.
    pub definitions: BTreeMap<(Folder, Name), String>,
    /// The documents that definitions run as scripts.
    pub scripts: BTreeSet<String>,
    references: Vec<(String, References)>,
    /// The first problem of each document that could not be read whole, by its path.
    unreadable: BTreeMap<String, Problem>,
}

impl Project {
    /// Always gives a project, of the parts that could be read. It is valid only if there are no problems.
    pub fn compile(revision: RevisionId, bundle: Bundle) -> (Self, Vec<Problem>) {
        Self::build(revision, bundle, true)
    }

    /// A revision that was valid when it was published. A definition that this version cannot read whole is
    /// left out, as it would run without its guards; [`Self::require_readable`] tells it from a missing one.
    pub fn stored(name: &Name, revision: RevisionId, bundle: Bundle) -> Self {
        let mut project = Self::build(revision, bundle, false).0;
        project.config.project = name.clone();
        project
    }

    /// Fails if the revision has this definition, but it cannot be read.
    pub fn require_readable(&self, folder: Folder, name: &str) -> Result<(), String> {
        let defines = |path: &str| match Folder::of(path) {
            Some((Folder::Recipes, recipe)) if folder == Folder::Schedules => {
                name.starts_with(&format!("{recipe:.54}.cron"))
            }
            definition => definition == Some((folder, name)),
        };
        self.require_readable_where(defines)
    }

    pub fn require_all_readable(&self, folder: Folder) -> Result<(), String> {
        self.require_readable_where(|path| Folder::of(path).is_some_and(|(own, _)| own == folder))
    }

    pub fn require_readable_settings(&self) -> Result<(), String> {
        self.require_readable_where(is_config)
    }

    fn require_readable_where(&self, concerns: impl Fn(&str) -> bool) -> Result<(), String> {
        match self.unreadable.iter().find(|(path, _)| concerns(path)) {
            Some((_, problem)) => Err(format!(
                "this version of oncue cannot read revision {}; publish the project again after correcting {problem}",
                self.revision
            )),
            None => Ok(()),
        }
    }

    fn build(revision: RevisionId, bundle: Bundle, keeps_partial: bool) -> (Self, Vec<Problem>) {
        let mut compiler = Compiler { keeps_partial, ..Compiler::new(&bundle) };
        let mut config = compiler.config();
        let environment = bundle.environment().and_then(|name| config.environments.get(name)).cloned();
        let disabled = environment.as_ref().map(|chosen| chosen.disable.clone()).unwrap_or_default();
        environment.into_iter().for_each(|chosen| chosen.apply_to(&mut config));
        let of_layers = bundle
            .documents
            .keys()
            .filter(|path| path.starts_with(LAYER_SETTINGS))
            .filter_map(|path| compiler.file(path, Config::read));
        let workspaces =
            of_layers.flat_map(|config| config.workspaces).chain(config.workspaces.clone()).collect();
        let mut events = compiler.folder(Folder::Events, Event::read);
        let mut schedules = compiler.folder(Folder::Schedules, Schedule::read);
        let mut hooks = compiler.folder(Folder::Hooks, Hook::read);
        let workflows = compiler.folder(Folder::Workflows, Workflow::read);
        let mut recipes: BTreeMap<_, _> = (compiler.files_in(Folder::Recipes).into_iter())
            .filter_map(|(name, path)| {
                Some((name.clone(), compiler.file(&path, |fields| Recipe::read(&name, fields))?))
            })
            .collect();
        for (folder, name) in &disabled {
            match folder {
                Folder::Events => events.get_mut(name).into_iter().for_each(|event| event.enabled = false),
                Folder::Schedules => {
                    schedules.get_mut(name).into_iter().for_each(|own| own.trigger.enabled = false)
                }
                Folder::Hooks => {
                    hooks.get_mut(name).into_iter().for_each(|hook| hook.trigger.enabled = false)
                }
                Folder::Recipes => {
                    recipes.get_mut(name).into_iter().for_each(|own| own.triggers = Default::default())
                }
                Folder::Workflows => {}
            }
        }
        for (recipe, own) in &recipes {
            for (number, schedule) in (1..).zip(&own.triggers.crons) {
                let Ok(name) = format!("{recipe:.54}.cron{number}").parse::<Name>() else { continue };
                if schedules.insert(name.clone(), schedule.clone()).is_some() {
                    let message = format!(
                        "its cron trigger is the schedule `{name}`, and there is another of that name"
                    );
                    compiler.problems.push(Problem::new(
                        &format!("recipes/{recipe}.yaml"),
                        1,
                        Code::DuplicateKey,
                        message,
                        "Rename the other",
                    ));
                }
            }
        }

        let triggers = (events
            .iter_mut()
            .filter_map(|(name, event)| Some((Folder::Events, name, event.trigger.as_mut()?))))
        .chain(schedules.iter_mut().map(|(name, schedule)| (Folder::Schedules, name, &mut schedule.trigger)))
        .chain(hooks.iter_mut().map(|(name, hook)| (Folder::Hooks, name, &mut hook.trigger)));
        for (folder, name, trigger) in triggers {
            let document = compiler
                .definitions
                .get(&(folder, name.clone()))
                .and_then(|path| bundle.documents.get(path.as_str()));
            trigger.author = document.and_then(|document| document.author.clone()).unwrap_or_default();
        }
        let Compiler { definitions, references, mut problems, unreadable, .. } = compiler;
        let scripts = references.iter().flat_map(|(_, references)| references);
        let scripts = scripts
            .filter_map(
                |(_, reference)| {
                    if let Reference::Script(path) = reference { Some(path.clone()) } else { None }
                },
            )
            .collect();
        let mut project = Self {
            references: Vec::new(),
            unreadable,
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
            scripts,
        };
        problems
            .extend(references.iter().flat_map(|(path, references)| project.broken(path, references, false)));
        project.references = references;
        problems.sort();
        (project, problems)
    }

    /// Whether one of the project's files, and not a run, gives this definition.
    pub fn has_file_for(&self, folder: Folder, name: &Name) -> bool {
        match self.definitions.get(&(folder, name.clone())) {
            Some(path) => {
                self.bundle.documents.get(path.as_str()).is_some_and(|document| document.author.is_none())
            }
            None => folder == Folder::Schedules && self.schedules.contains_key(name),
        }
    }

    /// Reads oncue.yaml alone, which names the other layers. [`Self::compile`] reports its problems.
    pub fn config_of(bundle: &Bundle) -> Config {
        Compiler::new(bundle).config()
    }

    /// The tests of the project's own folder, by path, and what is wrong with them.
    pub fn scenarios(&self) -> (Vec<(String, Scenario)>, Vec<Problem>) {
        let mut compiler = Compiler { problems: Vec::new(), ..Compiler::new(&self.bundle) };
        let is_test = |path: &str| {
            path.split_once('/').is_some_and(|(folder, file)| {
                folder.eq_ignore_ascii_case("tests")
                    && yaml_stem(file).is_some_and(|name| !name.contains('/'))
            })
        };
        let scenarios = (self.bundle.documents.iter())
            .filter(|(path, document)| document.layer.is_empty() && is_test(path))
            .filter_map(|(path, _)| Some((path.to_string(), compiler.file(path, Scenario::read)?)))
            .collect();
        let broken =
            compiler.references.iter().flat_map(|(path, references)| self.broken(path, references, false));
        (scenarios, compiler.problems.into_iter().chain(broken).collect())
    }

    /// What is valid, but cannot be meant.
    pub fn warnings(&self) -> impl Iterator<Item = Problem> {
        self.references.iter().flat_map(|(path, references)| self.broken(path, references, true))
    }

    pub fn name(&self) -> &Name {
        &self.config.project
    }

    /// The schedule behind an envelope's `trigger` and `target`.
    pub fn schedule_behind(&self, trigger: &TriggerId, target: &Target) -> Option<&Name> {
        let found = match trigger {
            TriggerId::Schedule(name) => self.schedules.get_key_value(name),
            _ => self.schedules.iter().find(|(_, schedule)| {
                schedule.own_trigger.as_ref() == Some(trigger) && schedule.trigger.target() == *target
            }),
        };
        found.map(|(name, _)| name)
    }

    /// The definition behind an envelope's `trigger` and `target`.
    pub fn trigger(&self, trigger: &TriggerId, target: &Target) -> Option<&Trigger> {
        match trigger {
            TriggerId::Hook(name) => self.trigger_in(Folder::Hooks, name),
            TriggerId::Schedule(_) | TriggerId::RecipeCron(_) => {
                self.trigger_in(Folder::Schedules, self.schedule_behind(trigger, target)?)
            }
            _ => self.endpoint_behind(trigger, target)?.event.trigger.as_ref(),
        }
    }

    pub fn trigger_in(&self, folder: Folder, name: &str) -> Option<&Trigger> {
        match folder {
            Folder::Events => self.events.get(name)?.trigger.as_ref(),
            Folder::Schedules => self.schedules.get(name).map(|schedule| &schedule.trigger),
            Folder::Hooks => self.hooks.get(name).map(|hook| &hook.trigger),
            Folder::Recipes | Folder::Workflows => None,
        }
    }

    pub fn workflow(&self, name: &str) -> Result<&Workflow, String> {
        self.require_readable(Folder::Workflows, name)?;
        self.workflows.get(name).ok_or_else(|| format!("there is no workflow `{name}`"))
    }

    /// The recipe, and its settings under `profile`.
    pub fn recipe(&self, name: &str, profile: Option<&str>) -> Result<(&Recipe, Profile), String> {
        self.require_readable(Folder::Recipes, name)?;
        let recipe = self.recipes.get(name).ok_or_else(|| format!("there is no recipe `{name}`"))?;
        let chosen = profile.map(|profile| {
            recipe
                .profiles
                .get(profile)
                .cloned()
                .ok_or_else(|| format!("recipe `{name}` has no profile `{profile}`"))
        });
        Ok((recipe, chosen.transpose()?.unwrap_or_default().or(&recipe.tuning)))
    }

    /// Whether the end of a run is of interest to anything.
    pub fn is_watched(&self) -> bool {
        self.config.publish_events
            || self.hooks.values().any(|hook| hook.trigger.enabled)
            || self.require_all_readable(Folder::Hooks).is_err()
    }

    /// The variables of a trigger's expressions that outlast the request which brought it.
    pub fn trigger_variable(
        &self,
        variable: &str,
        payload: &Json,
        scheduled_at: Option<Time>,
    ) -> Option<Json> {
        match variable {
            "payload" | "event" => Some(payload.clone()),
            "scheduledAt" => scheduled_at.map(|time| Json::of(&time.to_string())),
            "settings" => Some(self.config.settings.clone()),
            _ => None,
        }
    }

    /// Every secret that the project names.
    pub fn secrets(&self) -> BTreeSet<&SecretName> {
        let config = &self.config;
        let auths = self.endpoints().map(|endpoint| &endpoint.event.auth).chain(&config.github);
        (config.secrets.iter().chain(config.connections.values().filter_map(Connection::secret)))
            .chain(config.models.values().flat_map(|model| &model.secret))
            .chain(config.tokens.iter().map(|token| &token.secret))
            .chain(auths.flat_map(crate::definitions::auth::Auth::secret_names))
            .collect()
    }
}

/// Whether `path` is the file of a project's settings, however its name is spelled.
pub fn is_config(path: &str) -> bool {
    [config::FILE, "oncue.yml"].iter().any(|name| path.eq_ignore_ascii_case(name))
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn compile(files: &[(&str, &str)]) -> (Project, Vec<Problem>) {
        let mut bundle = Bundle::default();
        for (path, text) in files {
            bundle.add("", path.parse().unwrap(), text.as_bytes().to_vec().into());
        }
        assert_eq!(Bundle::unpack(bundle.pack().into()).as_ref(), Some(&bundle));
        Project::compile(bundle.id(), bundle)
    }

    pub fn problems(files: &[(&str, &str)]) -> Vec<String> {
        compile(files)
            .1
            .iter()
            .map(|problem| format!("{}:{} {}", problem.file, problem.line, problem.code))
            .collect()
    }

    #[test]
    fn one_pass_reports_every_problem_at_its_line() {
        let event = "auth: {provider: gitub, secret: AWS_KEY}\nfiltr: x\nidempotencyKey: same\nscript: scripts/a.js\n\
                     enabled: true\nenabled: false\nconcurrencyKey: ${paylod.id}\n";
        let found = problems(&[
            ("events/a.yaml", event),
            ("oncue.yaml", "\nretentionDays: 3"),
            ("events/b.yml", "a: ["),
        ]);
        let expected = [
            "events/a.yaml:1 BAD_VALUE",
            "events/a.yaml:1 BAD_VALUE",
            "events/a.yaml:2 UNKNOWN_FIELD",
            "events/a.yaml:3 BAD_VALUE",
            "events/a.yaml:4 NOT_FOUND",
            "events/a.yaml:6 DUPLICATE_KEY",
            "events/a.yaml:7 BAD_EXPRESSION",
            "events/b.yml:2 SYNTAX",
            "oncue.yaml:2 BAD_VALUE",
        ];
        assert_eq!(found, expected);
    }

    #[test]
    fn an_unknown_field_names_the_nearest_known_one() {
        let (_, problems) =
            compile(&[("events/a.yaml", "auth: none\nscript: a.js\nconcurrency_key: x"), ("a.js", "")]);
        assert!(problems[0].remedy.contains("`concurrencyKey`"), "{problems:?}");
    }

    #[test]
    fn an_event_is_closed_unless_it_says_otherwise() {
        assert_eq!(
            problems(&[("events/a.yaml", "script: a.js"), ("a.js", "")]),
            ["events/a.yaml:1 MISSING_FIELD"]
        );
    }

    #[test]
    fn slips_that_would_silently_drop_or_merge_deliveries_are_problems() {
        for (field, code) in [
            ("idempotencyKey: ${payload.a} #${payload.b}", Some("SYNTAX")),
            ("idempotencyKey: '${payload.a} #${payload.b}'", None),
            ("concurrencyKey: payload.id", Some("BAD_VALUE")),
            ("concurrencyKey: '{{ id }}'", Some("BAD_VALUE")),
            ("concurrencyKey: deploys", None),
            ("filter: headers['X-Kind'] == 'a'", Some("BAD_EXPRESSION")),
        ] {
            let found =
                problems(&[("events/a.yaml", &format!("auth: none\nscript: a.js\n{field}")), ("a.js", "")]);
            assert_eq!(found, Vec::from_iter(code.map(|code| format!("events/a.yaml:3 {code}"))), "{field}");
        }
        assert_eq!(
            problems(&[("event/a.yaml", ""), ("events/b.yaml.txt", ""), ("events/notes.txt", "")]).len(),
            2
        );
    }

    #[test]
    fn a_stored_definition_is_whole_or_closed_and_a_newer_check_does_not_close_it() {
        let flow = "start: a\nstates:\n  a: {type: tool_task, tool: doc_list, on: {success: z}, catch: {failure: z}}\n  z: {type: terminal}";
        let files = [
            ("events/a.yaml", "auth: none\nscript: a.js\nfilter: gone(1)"),
            ("workflows/w.yaml", flow),
            ("a.js", ""),
        ];
        assert_eq!(problems(&files), ["events/a.yaml:3 BAD_EXPRESSION", "workflows/w.yaml:3 BAD_VALUE"]);

        let stored =
            Project::stored(&Name::default_project(), "r".parse().unwrap(), compile(&files).0.bundle);
        assert!(stored.events.is_empty() && stored.workflow("w").is_ok());
        assert!(stored.require_readable(Folder::Events, "a").unwrap_err().contains("events/a.yaml:3"));
        assert_eq!(stored.require_readable(Folder::Events, "b"), Ok(()));
    }

    #[test]
    fn a_name_has_one_definition() {
        let event = "auth: none\nscript: a.js";
        let found = problems(&[
            ("events/a.yaml", event),
            ("events/a.yml", event),
            ("events/old/b.yaml", event),
            ("a.js", ""),
        ]);
        assert_eq!(found, ["events/a.yml:1 DUPLICATE_KEY", "events/old/b.yaml:1 BAD_VALUE"]);
    }

    #[test]
    fn a_setting_is_found_by_either_spelling() {
        for settings in ["script.statementLimit: '500'", "script: {statementLimit: 500}"] {
            let (project, problems) = compile(&[("oncue.yaml", &format!("settings:\n  {settings}"))]);
            assert_eq!((project.config.statement_limit, problems), (500, Vec::new()));
            assert!(project.config.setting("script.statementLimit").is_some());
        }
    }
}
