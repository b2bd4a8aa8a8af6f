//! What a run executes, as its envelope names it.

use std::fmt;
use std::str::FromStr;

use super::name::{InnerPath, Name, stored_as_text};

crate::words! {
    #[derive(Default)]
    pub enum AgentEngine {
        #[default]
        Agent = "agent",
        Single = "single",
    }
}

/// Users see it, and it is stored, as `kind:name`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Target {
    Script(InnerPath),
    WorkspaceScript {
        workspace: Name,
        path: InnerPath,
    },
    Workflow(Name),
    Recipe(Name),
    /// An agent without a recipe.
    Engine(AgentEngine),
    /// An event without an action, whose deliveries go to the workflows that wait for them.
    Event(Name),
}

stored_as_text!(Target);

impl Target {
    /// All that follows the kind.
    pub fn name(&self) -> String {
        match self {
            Self::Script(path) => path.to_string(),
            Self::WorkspaceScript { workspace, path } => format!("{workspace}/{path}"),
            Self::Workflow(name) | Self::Recipe(name) | Self::Event(name) => name.to_string(),
            Self::Engine(engine) => engine.to_string(),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let kind = match self {
            Self::Script(_) => "script",
            Self::WorkspaceScript { .. } => "workspace",
            Self::Workflow(_) => "workflow",
            Self::Recipe(_) => "recipe",
            Self::Engine(_) => "engine",
            Self::Event(_) => "event",
        };
        write!(f, "{kind}:{}", self.name())
    }
}

impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unknown = || format!("`{text}` is not a target");
        let (kind, name) = text.split_once(':').ok_or_else(unknown)?;
        match kind {
            "script" => name.parse().map(Self::Script),
            "workspace" => {
                let (workspace, path) = name.split_once('/').ok_or_else(unknown)?;
                Ok(Self::WorkspaceScript { workspace: workspace.parse()?, path: path.parse()? })
            }
            "workflow" => name.parse().map(Self::Workflow),
            "recipe" => name.parse().map(Self::Recipe),
            "engine" => name.parse().map(Self::Engine),
            "event" => name.parse().map(Self::Event),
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
        let texts =
            ["script:a/b: c.js", "workspace:w/a/b.js", "workflow:w", "recipe:r", "engine:single", "event:e"];
        for text in texts {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), text);
        }
        for text in ["", "script", "script:../a.js", "workspace:w", "workflow:a b", "job:a"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
