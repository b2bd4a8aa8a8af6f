//! The URLs at which a project takes webhooks.

use crate::definitions::event::Event;
use crate::definitions::recipe::Github;
use crate::project::Project;
use crate::values::name::Name;
use crate::values::target::Target;
use crate::values::trigger_id::TriggerId;

/// The name under which `/webhooks/github` records what it refuses before any trigger is asked.
pub const GITHUB_ENDPOINT: &str = "webhooks:github";

#[derive(Clone)]
pub struct Endpoint<'a> {
    /// Unique in the project: an event's name, or a recipe's name and its trigger.
    pub name: String,
    pub trigger: TriggerId,
    pub path: String,
    pub event: &'a Event,
    /// `None` for an event, and `Some` for a recipe's own trigger. The inner value is the id of a `github`
    /// trigger, which needs one because all of them share a URL.
    pub recipes_own: Option<Option<String>>,
}

impl<'a> Endpoint<'a> {
    pub fn of_event(name: &Name, event: &'a Event) -> Self {
        Self {
            name: name.to_string(),
            trigger: TriggerId::Event(name.clone()),
            path: format!("/events/{name}"),
            event,
            recipes_own: None,
        }
    }

    fn of_github(agent: &Name, github: &'a Github) -> Self {
        Self {
            name: format!("{agent}:github:{}", github.id),
            trigger: github.trigger_id(),
            path: "/webhooks/github".into(),
            event: &github.event,
            recipes_own: Some(Some(github.id.clone())),
        }
    }
}

impl Project {
    pub fn event_endpoint(&self, name: &str) -> Option<Endpoint<'_>> {
        self.events.get_key_value(name).map(|(name, event)| Endpoint::of_event(name, event))
    }

    /// The webhook behind an envelope's `trigger` and `target`.
    pub fn endpoint_behind(&self, trigger: &TriggerId, target: &Target) -> Option<Endpoint<'_>> {
        match (trigger, target) {
            (TriggerId::Event(name), _) => self.event_endpoint(name),
            (TriggerId::RecipeWebhook(path), Target::Recipe(agent)) => self.hook_endpoint(agent, path),
            (TriggerId::RecipeGithub(_), Target::Recipe(agent)) => self
                .github_endpoints()
                .find(|(own, _, endpoint)| *own == agent && endpoint.trigger == *trigger)
                .map(|(.., endpoint)| endpoint),
            _ => None,
        }
    }

    pub fn hook_endpoint(&self, agent: &str, path: &str) -> Option<Endpoint<'_>> {
        let webhooks = &self.recipes.get(agent)?.triggers.webhooks;
        let (path, event) = webhooks.get_key_value(&format!("/{}", path.trim_matches('/')))?;
        let name = format!("{agent}:webhook{}", path.replace('/', ":"));
        Some(Endpoint {
            name,
            trigger: TriggerId::RecipeWebhook(path.clone()),
            path: format!("/hooks/{agent}{path}"),
            event,
            recipes_own: Some(None),
        })
    }

    pub fn github_endpoints(&self) -> impl Iterator<Item = (&Name, &Github, Endpoint<'_>)> {
        self.recipes.iter().flat_map(|(agent, recipe)| {
            let triggers = recipe.triggers.github.iter();
            triggers.map(move |github| (agent, github, Endpoint::of_github(agent, github)))
        })
    }

    pub fn endpoints(&self) -> impl Iterator<Item = Endpoint<'_>> {
        let hooks = self.recipes.iter().flat_map(|(agent, recipe)| {
            recipe.triggers.webhooks.keys().filter_map(|path| self.hook_endpoint(agent, path))
        });
        self.events
            .keys()
            .filter_map(|name| self.event_endpoint(name))
            .chain(hooks)
            .chain(self.github_endpoints().map(|(.., endpoint)| endpoint))
    }

    /// The URL of one of the project's routes. Without a `publicUrl` it is only the path.
    pub fn url(&self, route: &str) -> String {
        format!(
            "{}{}{route}",
            self.config.public_url.as_deref().unwrap_or_default(),
            self.name().url_prefix()
        )
    }
}
