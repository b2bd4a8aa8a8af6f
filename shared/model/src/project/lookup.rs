//! Finds definitions and settings in a project.

use std::collections::BTreeSet;

use super::{Project, is_config, recipe_schedule_prefix};
use crate::definitions::connection::Connection;
use crate::definitions::recipe::{Profile, Recipe};
use crate::definitions::trigger::Trigger;
use crate::definitions::workflow::Workflow;
use crate::values::folder::Folder;
use crate::values::name::Name;
use crate::values::secret::SecretName;
use crate::values::target::Target;
use crate::values::trigger_id::TriggerId;
use crate::{Json, Time};

impl Project {
    pub fn name(&self) -> &Name {
        &self.config.project
    }

    /// Fails if the revision has this definition, but it cannot be read.
    pub fn require_readable(&self, folder: Folder, name: &str) -> Result<(), String> {
        let defines = |path: &str| match Folder::of(path) {
            Some((Folder::Recipes, recipe)) if folder == Folder::Schedules => {
                name.starts_with(&recipe_schedule_prefix(recipe))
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
                "this version of oncue cannot read revision {}; \
                 publish the project again after correcting {problem}",
                self.revision
            )),
            None => Ok(()),
        }
    }

    /// Whether one of the project's files, and not a run, gives this definition.
    pub fn has_file_for(&self, folder: Folder, name: &Name) -> bool {
        match self.definitions.get(&(folder, name.clone())) {
            Some(path) => {
                self.bundle.documents.get(path.as_str()).is_some_and(|document| document.author.is_none())
            }
            // A schedule without a document of its own is a recipe's `cron` trigger.
            None => folder == Folder::Schedules && self.schedules.contains_key(name),
        }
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
        let Some(profile) = profile else { return Ok((recipe, recipe.tuning.clone())) };
        match recipe.profiles.get(profile) {
            Some(chosen) => Ok((recipe, chosen.clone().or(&recipe.tuning))),
            None => Err(format!("recipe `{name}` has no profile `{profile}`")),
        }
    }

    /// Whether anything listens for the end of a run. A hook that cannot be read counts as listening.
    pub fn is_watched(&self) -> bool {
        self.config.publish_events
            || self.hooks.values().any(|hook| hook.trigger.enabled)
            || self.require_all_readable(Folder::Hooks).is_err()
    }

    /// The value of a variable in a trigger's expressions. It knows only those that are still there after
    /// the request has been answered, so not `headers` or `query`.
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
        let mut secrets: BTreeSet<_> = config.secrets.iter().collect();
        secrets.extend(config.connections.values().filter_map(Connection::secret));
        secrets.extend(config.models.values().filter_map(|model| model.secret.as_ref()));
        secrets.extend(config.tokens.iter().map(|token| &token.secret));
        for endpoint in self.endpoints() {
            secrets.extend(endpoint.event.auth.secret_names());
        }
        if let Some(github) = &config.github {
            secrets.extend(github.secret_names());
        }
        secrets
    }
}
