//! Reading an action out of the fields that it stands among.

use super::{Action, ActionTemplate, Agent, RECIPE_FIELDS, RecipeCall, Script, Work, script_path};
use crate::expression::template::{Template, ValueTemplate};
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::parse::reference::Reference;
use crate::values::name::Name;
use crate::{Json, limits};

/// An action, and the places in it that a definition may fill with expressions.
pub struct Parsed<'a> {
    work: Option<Work>,
    params: Option<Node<'a>>,
    run_as: Option<Node<'a>>,
    message: Option<Node<'a>>,
}

impl<'a> Parsed<'a> {
    /// Reads an action whose fields stand among others, as in a definition.
    /// `None` if it has none and `optional` allows that.
    pub fn any(fields: &mut Fields<'a>, optional: bool) -> Option<Self> {
        for name in ["shell", "run", "command"] {
            let remedy = "Use a `shell_task` in a workflow, and name that workflow here";
            fields.refuse(
                name,
                Code::BadValue,
                "is not supported: a shell runs only inside a workflow",
                remedy,
            );
        }
        let mut parsed = Self::beside(fields, None);
        let variants = fields.present(&["recipe", "engineOverride", "script", "workflow"]);
        if !variants.iter().any(|(name, _)| matches!(*name, "recipe" | "engineOverride")) {
            for name in RECIPE_FIELDS {
                fields.refuse(
                    name,
                    Code::BadValue,
                    "belongs to a recipe action",
                    "Remove it, or pass the value in `params`",
                );
            }
        }
        fields.refuse(
            "timeoutSeconds",
            Code::BadValue,
            "belongs inside `script`",
            "Write `script: {source, path, timeoutSeconds}`",
        );
        for (name, node) in &variants {
            parsed.work = match *name {
                "script" => parsed.script(node).map(Work::Script),
                "workflow" => parsed.workflow(node, &[]),
                _ => parsed.recipe(fields, name, node),
            };
        }
        let remedy = "Give exactly one of `recipe`, `script` and `workflow`";
        match &variants[..] {
            [] if optional && parsed.params.is_none() => return None,
            [] => fields.node.report(Code::NoneSet, "there is nothing to run", remedy),
            [_] => {}
            [(first, _), (second, node), ..] => {
                node.report(Code::MultipleSet, format!("both `{first}` and `{second}` are set"), remedy);
            }
        }
        Some(parsed)
    }

    /// Reads a script action, as in a request or a task: under `script`, or with its fields directly in
    /// `fields`.
    pub fn script_only(fields: &mut Fields<'a>) -> Self {
        let mut parsed = Self::beside(fields, None);
        let script = match fields.get("script") {
            Some(node) => parsed.script(&node),
            None => Script::read(fields, false),
        };
        Self { work: script.map(Work::Script), ..parsed }
    }

    /// Reads a workflow action. The workflow also gets the parameters `implied`.
    pub fn workflow_only(fields: &mut Fields<'a>, implied: &[&str]) -> Self {
        let parsed = Self::beside(fields, None);
        let work = fields.require("workflow", "release").and_then(|node| parsed.workflow(&node, implied));
        Self { work, ..parsed }
    }

    pub fn recipe_only(fields: &mut Fields<'a>) -> Self {
        let mut parsed = Self::beside(fields, None);
        let remedy = "Give exactly one of `recipe` and `engineOverride`";
        parsed.work = match (fields.get("recipe"), fields.get("engineOverride")) {
            (Some(node), None) => parsed.recipe(fields, "recipe", &node),
            (None, Some(node)) => parsed.recipe(fields, "engineOverride", &node),
            (Some(_), Some(node)) => {
                node.reject(Code::MultipleSet, "both `recipe` and `engineOverride` are set", remedy)
            }
            (None, None) => fields.node.reject(Code::NoneSet, "there is no agent to run", remedy),
        };
        parsed
    }

    fn workflow(&self, node: &Node, implied: &[&str]) -> Option<Work> {
        let name: Name = node.parsed(str::parse, "Name a file in workflows/")?;
        let mut given = Vec::new();
        if let Some(params) = self.params.as_ref().and_then(|node| node.value.as_object()) {
            given.extend(params.keys().cloned());
        }
        given.extend(implied.iter().map(|name| name.to_string()));
        node.refer(Reference::Workflow { name: name.to_string(), given });
        Some(Work::Workflow(name))
    }

    /// Reads the `params` and `runAs` that stand beside `work`.
    pub fn beside(fields: &mut Fields<'a>, work: Option<Work>) -> Self {
        Self { work, params: fields.get("params"), run_as: fields.get("runAs"), message: None }
    }

    /// Reads the value of `script`: a path, or a map, which may hold `params` and `runAs` too.
    pub(crate) fn script(&mut self, node: &Node<'a>) -> Option<Script> {
        if node.value.is_string() {
            let path = script_path(node)?;
            node.refer(Reference::Script(path.to_string()));
            return Some(Script { path, workspace: None, timeout_seconds: limits::SCRIPT_DEFAULT_SECONDS });
        }
        node.object(|inner| {
            for (name, outer) in [("params", &mut self.params), ("runAs", &mut self.run_as)] {
                let Some(node) = inner.get(name) else { continue };
                if outer.is_some() {
                    let message = format!("`{name}` stands both inside `script` and beside it");
                    node.report(Code::BadValue, message, "Keep one");
                }
                *outer = Some(node);
            }
            Script::read(inner, true)
        })
    }

    fn recipe(&mut self, fields: &mut Fields<'a>, field: &str, node: &Node) -> Option<Work> {
        let agent = match field {
            "recipe" => node.parsed(str::parse, "Name a file in recipes/").map(Agent::Recipe),
            _ => node.word().map(Agent::Engine),
        };
        self.agent(fields, agent, node)
    }

    fn agent(&mut self, fields: &mut Fields<'a>, agent: Option<Agent>, node: &Node) -> Option<Work> {
        self.message = fields.get("initialMessage");
        let call = RecipeCall::read(fields, agent)?;
        if let Agent::Recipe(name) = &call.agent {
            node.refer(Reference::Recipe {
                name: name.to_string(),
                profile: call.connection_profile.clone(),
            });
        }
        Some(Work::Recipe(Box::new(call)))
    }

    /// Reads the fields that go with `work`, which is already known, as in a recipe's own trigger.
    pub fn for_work(fields: &mut Fields<'a>, work: &Work) -> Self {
        let mut parsed = Self::beside(fields, Some(work.clone()));
        let node = fields.node.clone();
        if let Work::Recipe(call) = work {
            parsed.work = parsed.agent(fields, Some(call.agent.clone()), &node);
        }
        parsed
    }

    pub(crate) fn empty() -> Self {
        Self { work: None, params: None, run_as: None, message: None }
    }

    /// The action with its text taken literally, so that `${…}` in it is no expression.
    pub fn literal(&self) -> Option<Action> {
        let params = self.params.as_ref().and_then(Node::map).map_or_else(Json::empty_object, Json::of);
        let run_as = self.run_as.as_ref().and_then(Node::text);
        Some(Action { work: self.work.clone()?, params, run_as })
    }

    /// The action of a definition, whose expressions may read `variables`.
    pub fn template(self, variables: &[&str]) -> Option<ActionTemplate> {
        let action = self.literal();
        let params = self
            .params
            .filter(|node| node.value.is_object())
            .and_then(|node| ValueTemplate::read(node, variables));
        let message = self
            .message
            .filter(|node| node.value.is_string())
            .and_then(|node| Template::read(node, variables));
        Some(ActionTemplate { action: action?, params, message })
    }

    /// Refuses `runAs`, for callers who act under their own identity.
    pub fn as_caller(mut self) -> Self {
        if let Some(node) = self.run_as.take() {
            node.report(
                Code::BadValue,
                "`runAs` cannot be chosen here: the run is recorded under its caller",
                "Remove it",
            );
        }
        self
    }
}
