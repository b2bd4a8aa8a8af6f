//! An action: the script, workflow or recipe to run, and its parameters. Every way of starting work has one.

mod parsed;

use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::parsed::Parsed;
use crate::expression::template::{Template, ValueTemplate};
use crate::expression::{EvalError, Expression, Scope};
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::parse::reference::Reference;
use crate::values::name::{InnerPath, Name};
use crate::values::target::{AgentEngine, Target};
use crate::{Json, Word, json, limits};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Action {
    pub work: Work,
    /// An object.
    pub params: Json,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Work {
    Script(Script),
    Workflow(Name),
    Recipe(Box<RecipeCall>),
    /// A delivery to this event, which has no action and is only for workflows that wait. Its run is the
    /// record of a delivery that had to be kept, and is never executed.
    Delivery(Name),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Script {
    pub path: InnerPath,
    /// Where the script is, if it is not one of the project's documents.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<Name>,
    pub timeout_seconds: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct RecipeCall {
    pub agent: Agent,
    pub initial_message: Option<String>,
    pub process_name: Option<String>,
    pub title: Option<String>,
    pub goal: Option<String>,
    pub inherit_context_level: Option<ContextLevel>,
    pub connection_profile: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Agent {
    Recipe(Name),
    Engine(AgentEngine),
}

crate::words! {
    pub enum ContextLevel {
        None = "none",
        Summary = "summary",
        Full = "full",
    }
}

crate::words! {
    pub enum ActionType {
        Recipe = "recipe",
        Script = "script",
        Workflow = "workflow",
    }
}

crate::words! {
    enum ScriptSource {
        Document = "document",
        Workspace = "workspace",
    }
}

const RECIPE_FIELDS: [&str; 6] =
    ["initialMessage", "processName", "title", "goal", "inheritContextLevel", "connectionProfile"];

impl Action {
    /// `params` with the payload added under `name`, unless the action gives that parameter itself.
    pub fn params_with(&self, name: &str, payload: &Json) -> Json {
        let mut members = json::members(self.params.raw()).unwrap_or_default();
        if members.iter().all(|(member, _)| member != name) {
            members.push((name.into(), payload.raw()));
        }
        Json::object(members)
    }
}

impl Work {
    pub fn recipe(name: Name) -> Self {
        Self::Recipe(Box::new(RecipeCall {
            agent: Agent::Recipe(name),
            initial_message: None,
            process_name: None,
            title: None,
            goal: None,
            inherit_context_level: None,
            connection_profile: None,
        }))
    }

    pub fn target(&self) -> Target {
        match self {
            Self::Script(Script { path, workspace: None, .. }) => Target::Script(path.clone()),
            Self::Script(Script { path, workspace: Some(workspace), .. }) => {
                Target::WorkspaceScript { workspace: workspace.clone(), path: path.clone() }
            }
            Self::Workflow(name) => Target::Workflow(name.clone()),
            Self::Delivery(event) => Target::Event(event.clone()),
            Self::Recipe(call) => match &call.agent {
                Agent::Recipe(name) => Target::Recipe(name.clone()),
                Agent::Engine(engine) => Target::Engine(*engine),
            },
        }
    }

    pub fn kind(&self) -> ActionType {
        match self {
            Self::Script(_) | Self::Delivery(_) => ActionType::Script,
            Self::Workflow(_) => ActionType::Workflow,
            Self::Recipe(_) => ActionType::Recipe,
        }
    }

    /// How long it may hold a worker in one go, as far as that is known before it starts.
    pub fn timeout(&self) -> Duration {
        if let Self::Script(script) = self { script.timeout() } else { Duration::ZERO }
    }
}

impl Script {
    pub fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.into())
    }

    fn read(fields: &mut Fields, source_required: bool) -> Option<Self> {
        for name in ["code", "inline", "body"] {
            let remedy = "Put the source in a file under scripts/ and give its `path`";
            fields.refuse(
                name,
                Code::BadValue,
                "is not supported: a definition holds no script source",
                remedy,
            );
        }
        let source =
            if source_required { fields.require("source", "document") } else { fields.get("source") };
        let source = source.and_then(|node| {
            node.parsed(
                ScriptSource::from_word,
                "Put the script in a file, and name it with `source: document` and `path`",
            )
        });
        let path_node = fields.require("path", "scripts/job.js");
        let path = path_node.as_ref().and_then(script_path);
        let is_in_workspace = source == Some(ScriptSource::Workspace);
        let workspace = if is_in_workspace {
            fields.require("dirName", "build").and_then(|node| node.parsed(str::parse, "Name a workspace"))
        } else {
            fields.refuse(
                "dirName",
                Code::BadValue,
                "belongs to a workspace script",
                "Add `source: workspace`, or remove it",
            );
            None
        };
        let timeout_seconds = fields
            .seconds("timeoutSeconds", 1..=limits::SCRIPT_MAX_SECONDS)
            .unwrap_or(limits::SCRIPT_DEFAULT_SECONDS);
        let path = path?;
        if !is_in_workspace {
            path_node?.refer(Reference::Script(path.to_string()));
        }
        Some(Self { path, workspace, timeout_seconds })
    }
}

fn script_path(node: &Node) -> Option<InnerPath> {
    let parse = |text: &str| {
        let is_javascript = [".js", ".cjs"].iter().any(|ending| text.to_lowercase().ends_with(ending));
        if is_javascript { text.parse() } else { Err("this is not the path of a .js file".to_owned()) }
    };
    node.parsed(parse, "Put the script in a file inside the project, and give its path, as in scripts/job.js")
}

impl RecipeCall {
    fn read(fields: &mut Fields, agent: Option<Agent>) -> Option<Self> {
        let initial_message = fields.get("initialMessage").and_then(|node| node.any_text());
        let process_name = fields.text("processName");
        let title = fields.text("title");
        let goal = fields.text("goal");
        let connection_profile = fields.text("connectionProfile");
        let inherit_context_level = fields.word("inheritContextLevel");
        Some(Self {
            agent: agent?,
            initial_message,
            process_name,
            title,
            goal,
            inherit_context_level,
            connection_profile,
        })
    }
}

/// An action as a definition gives it, whose `params` and `initialMessage` may hold expressions.
#[derive(Clone, Debug)]
pub struct ActionTemplate {
    /// With its expressions still as text.
    pub action: Action,
    params: Option<ValueTemplate>,
    message: Option<Template>,
}

impl ActionTemplate {
    pub fn expressions(&self) -> Vec<&Expression> {
        self.params
            .iter()
            .flat_map(ValueTemplate::expressions)
            .chain(self.message.iter().flat_map(Template::expressions))
            .collect()
    }

    pub fn resolve(&self, scope: Scope) -> Result<Action, EvalError> {
        let mut action = self.action.clone();
        if let Some(params) = &self.params {
            action.params = params.value(scope)?;
        }
        if let (Work::Recipe(call), Some(message)) = (&mut action.work, &self.message) {
            call.initial_message = Some(message.text(scope)?);
        }
        Ok(action)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;
    use crate::parse::reader::read_object;

    fn verdict(action: &Value) -> String {
        match read_object(action, |fields| Parsed::any(fields, false)?.template(&["payload"])) {
            Ok(_) => "ok".into(),
            Err(issues) => issues.iter().map(|issue| issue.code.word()).collect::<Vec<_>>().join(","),
        }
    }

    #[test]
    fn each_case_gives_exactly_its_code() {
        let cases: Vec<Value> =
            serde_json::from_str(include_str!("../../../../../tests/cases/actions.json")).unwrap();
        assert!(cases.len() > 20);
        for case in cases {
            assert_eq!(verdict(&case["action"]), case["expect"], "{case}");
        }
    }

    #[test]
    fn params_stand_in_one_place_only() {
        let script = json!({"source": "document", "path": "a.js", "params": {"a": 1}});
        assert_eq!(verdict(&json!({"script": script, "params": {"a": 2}})), "BAD_VALUE");
    }
}
