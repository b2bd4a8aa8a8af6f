//! What started a run, as its envelope names it.

use std::fmt;
use std::str::FromStr;

use super::envelope::RunId;
use super::folder::Folder;
use super::name::{Name, stored_as_text};
use super::tool::ToolName;

/// Users see it, and it is stored, as `kind:name`.
/// A recipe's own triggers are unique only within their recipe.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum TriggerId {
    Event(Name),
    Schedule(Name),
    Hook(Name),
    /// A recipe's `webhook` trigger, by its path.
    RecipeWebhook(String),
    /// A recipe's `github` trigger, by the events that it listens for, separated by commas.
    RecipeGithub(String),
    /// A recipe's `cron` trigger, by its expression.
    RecipeCron(String),
    /// A caller of the API.
    Http,
    /// A task of a workflow.
    Task {
        run: RunId,
        state: String,
    },
    Tool(ToolName),
}

stored_as_text!(TriggerId);

impl TriggerId {
    /// The folder and the name of its definition, if it has one of its own.
    pub fn definition(&self) -> Option<(Folder, &Name)> {
        match self {
            Self::Event(name) => Some((Folder::Events, name)),
            Self::Schedule(name) => Some((Folder::Schedules, name)),
            Self::Hook(name) => Some((Folder::Hooks, name)),
            _ => None,
        }
    }
}

impl fmt::Display for TriggerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Event(name) => write!(f, "event:{name}"),
            Self::Schedule(name) => write!(f, "scheduler:{name}"),
            Self::Hook(name) => write!(f, "hook:{name}"),
            Self::RecipeWebhook(path) => write!(f, "webhook:{path}"),
            Self::RecipeGithub(events) => write!(f, "github:{events}"),
            Self::RecipeCron(expression) => write!(f, "cron:{expression}"),
            Self::Http => f.write_str("http"),
            Self::Task { run, state } => write!(f, "workflow:{run}:{state}"),
            Self::Tool(tool) => write!(f, "tool:{tool}"),
        }
    }
}

impl FromStr for TriggerId {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || format!("`{text}` is not a trigger");
        match text.split_once(':') {
            Some(("event", name)) => name.parse().map(Self::Event),
            Some(("scheduler", name)) => name.parse().map(Self::Schedule),
            Some(("hook", name)) => name.parse().map(Self::Hook),
            Some(("webhook", path)) => Ok(Self::RecipeWebhook(path.into())),
            Some(("github", events)) => Ok(Self::RecipeGithub(events.into())),
            Some(("cron", expression)) => Ok(Self::RecipeCron(expression.into())),
            Some(("workflow", task)) => {
                let (run, state) = task.split_once(':').ok_or_else(unknown)?;
                Ok(Self::Task { run: run.parse()?, state: state.into() })
            }
            Some(("tool", tool)) => tool.parse().map(Self::Tool),
            None if text == "http" => Ok(Self::Http),
            _ => Err(unknown()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Stored keys are digests of this text, so it must never change.
    #[test]
    fn each_kind_keeps_its_text() {
        let texts = [
            "event:a",
            "scheduler:a.cron1",
            "hook:a",
            "webhook:/a/b",
            "github:issues.opened,push",
            "cron:0 9 * * *",
            "http",
            "workflow:3564b0f8-d7a5-4e8a-8b29-8aaaa665a72e:a: state",
            "tool:workflow_start",
        ];
        for text in texts {
            assert_eq!(text.parse::<TriggerId>().unwrap().to_string(), text);
        }
        for text in ["", "event", "event:a b", "http:a", "workflow:a:b", "tool:none"] {
            assert!(text.parse::<TriggerId>().is_err(), "{text}");
        }
    }
}
