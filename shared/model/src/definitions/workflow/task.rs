//! The fields of each type of task.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Surroundings, VARIABLES};
use crate::definitions::action::{ActionTemplate, Parsed};
use crate::expression::Expression;
use crate::expression::template::{Template, ValueTemplate};
use crate::limits;
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node, Reference};
use crate::values::secret::SecretName;
use crate::values::time::parse_duration;
use crate::values::tool::ToolName;

pub const CATCHABLE: [&str; 8] = [
    "technical_error",
    "business_error",
    "agent_error",
    "timeout",
    "permission_error",
    "human_rejected",
    "cancelled",
    "failure",
];

/// Under `catch`, every failure that has no route of its own.
pub const ANY_FAILURE: &str = "any";
/// The end of a task that a crash cut short under `onCrash: fail`. It is a `technical_error` too.
pub const INTERRUPTED: &str = "interrupted";

crate::words! {
    pub enum TaskType {
        Script = "script_task",
        Agent = "agent_task",
        Workflow = "workflow_task",
        Shell = "shell_task",
        Tool = "tool_task",
        Gate = "gate_task",
        Timer = "timer_task",
        Wait = "wait_task",
        Condition = "condition_task",
        Map = "map_task",
        Terminal = "terminal",
    }
}

impl TaskType {
    /// It does nothing but choose what comes next.
    pub fn only_decides(self) -> bool {
        matches!(self, Self::Condition | Self::Terminal)
    }

    pub(super) fn waits(self) -> bool {
        matches!(self, Self::Agent | Self::Workflow | Self::Gate | Self::Timer | Self::Wait | Self::Map)
    }
}

#[derive(Clone, Debug)]
pub enum Task {
    Script(ActionTemplate),
    /// An agent or another workflow.
    Child(ActionTemplate),
    Shell(Shell),
    Tool(Tool),
    Gate(Gate),
    Timer(Template),
    Wait(Wait),
    Condition(Condition),
    Map(Map),
    Terminal(Terminal),
}

#[derive(Clone, Debug)]
pub struct Shell {
    pub run: String,
    /// Without a workspace, the command runs in an empty folder that is not kept.
    pub dir_name: Option<Template>,
    pub env: Vec<(String, Variable)>,
}

#[derive(Clone, Debug)]
pub enum Variable {
    Text(Template),
    Secret(SecretName),
}

#[derive(Clone, Debug)]
pub struct Tool {
    pub tool: ToolName,
    pub params: ValueTemplate,
}

crate::words! {
    pub enum GateKind {
        Approval = "APPROVAL",
        Decision = "DECISION",
        Feedback = "FEEDBACK",
    }
}

#[derive(Clone, Debug)]
pub struct Gate {
    pub kind: GateKind,
    pub title: Template,
    pub body: Option<Template>,
    pub assigned_to: Option<Template>,
    pub options: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Wait {
    pub event: String,
    pub key: Template,
}

#[derive(Clone, Debug)]
pub struct Condition {
    pub branches: Vec<(Expression, String)>,
    pub otherwise: String,
}

#[derive(Clone, Debug)]
pub struct Map {
    pub items: ValueTemplate,
    pub child: ActionTemplate,
    pub max_concurrency: u32,
    /// With it, a child's `item` is a list of up to this many.
    pub batch_size: Option<u32>,
    pub tolerated_failures: u32,
}

#[derive(Clone, Debug)]
pub struct Terminal {
    pub outcome: Ending,
    pub result: Option<ValueTemplate>,
}

crate::words! {
    pub enum Ending {
        Success = "success",
        Failure = "failure",
    }
}

/// A question for a person, with its text filled in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Question {
    pub kind: GateKind,
    pub title: String,
    pub body: Option<String>,
    pub assigned_to: Option<String>,
    pub options: Vec<String>,
}

fn template(node: Node) -> Option<Template> {
    Template::read(node, &VARIABLES)
}

fn value(node: Node) -> Option<ValueTemplate> {
    ValueTemplate::read(node, &VARIABLES)
}

impl Task {
    pub(super) fn read(kind: TaskType, fields: &mut Fields, around: &Surroundings) -> Option<Self> {
        match kind {
            TaskType::Script => Parsed::script_only(fields).template(&VARIABLES).map(Self::Script),
            TaskType::Agent => Parsed::recipe_only(fields).template(&VARIABLES).map(Self::Child),
            TaskType::Workflow => Parsed::workflow_only(fields, &[]).template(&VARIABLES).map(Self::Child),
            TaskType::Shell => Shell::read(fields).map(Self::Shell),
            TaskType::Tool => Tool::read(fields, around).map(Self::Tool),
            TaskType::Gate => fields
                .require("inbox", "{kind: APPROVAL, title: Go ahead?}")?
                .object(Gate::read)
                .map(Self::Gate),
            TaskType::Timer => timer(fields.require("duration", "45s")?).map(Self::Timer),
            TaskType::Wait => Wait::read(fields).map(Self::Wait),
            TaskType::Condition => Condition::read(fields, around).map(Self::Condition),
            TaskType::Map => Map::read(fields).map(Self::Map),
            TaskType::Terminal => Some(Self::Terminal(Terminal {
                outcome: fields.word("outcome").unwrap_or(Ending::Success),
                result: fields.get("result").and_then(value),
            })),
        }
    }

    pub fn kind(&self) -> TaskType {
        match self {
            Self::Script(_) => TaskType::Script,
            Self::Child(child)
                if child.action.work.kind() == crate::definitions::action::ActionType::Recipe =>
            {
                TaskType::Agent
            }
            Self::Child(_) => TaskType::Workflow,
            Self::Shell(_) => TaskType::Shell,
            Self::Tool(_) => TaskType::Tool,
            Self::Gate(_) => TaskType::Gate,
            Self::Timer(_) => TaskType::Timer,
            Self::Wait(_) => TaskType::Wait,
            Self::Condition(_) => TaskType::Condition,
            Self::Map(_) => TaskType::Map,
            Self::Terminal(_) => TaskType::Terminal,
        }
    }

    /// It holds no worker, and so may take any time.
    pub fn waits(&self) -> bool {
        self.kind().waits() || matches!(self, Self::Tool(Tool { tool: ToolName::ProcessCreateDelegate, .. }))
    }

    /// The outcomes that mean that the task went well.
    pub fn goals(&self) -> Vec<String> {
        vec![match self {
            Self::Condition(_) | Self::Terminal(_) => return Vec::new(),
            Self::Gate(Gate { kind: GateKind::Decision, options, .. }) => return options.clone(),
            Self::Gate(Gate { kind: GateKind::Approval, .. }) => "approved".into(),
            Self::Timer(_) => "fired".into(),
            Self::Wait(_) => "received".into(),
            _ => "success".into(),
        }]
    }

    /// The outcomes that it has besides those that `catch` knows.
    pub fn outcomes(&self) -> Vec<String> {
        let rejected =
            matches!(self, Self::Gate(Gate { kind: GateKind::Approval, .. })).then(|| "rejected".into());
        self.goals().into_iter().chain(rejected).collect()
    }

    /// Whether it can change anything outside its run.
    pub fn acts(&self) -> bool {
        matches!(self, Self::Script(_) | Self::Child(_) | Self::Shell(_) | Self::Tool(_) | Self::Map(_))
    }

    /// Those of [`CATCHABLE`] and [`INTERRUPTED`] that it can end in.
    pub fn failures(&self) -> Vec<&'static str> {
        const OF_AN_AGENT: &[&str] = &["business_error", "agent_error", "cancelled", "failure"];
        let own: &[&str] = match self {
            Self::Condition(_) | Self::Terminal(_) => return vec!["technical_error"],
            Self::Script(_)
            | Self::Tool(Tool { tool: ToolName::ScriptRunDoc | ToolName::ScriptRunWorkspace, .. }) => {
                &["business_error", "agent_error"]
            }
            Self::Tool(Tool { tool: ToolName::ProcessCreateDelegate, .. }) => OF_AN_AGENT,
            Self::Tool(_) | Self::Shell(_) => &["business_error"],
            Self::Child(_) if self.kind() == TaskType::Agent => OF_AN_AGENT,
            Self::Child(_) => &["failure", "cancelled"],
            Self::Map(_) => &["failure"],
            Self::Gate(Gate { kind: GateKind::Approval, .. }) => &["human_rejected"],
            Self::Gate(_) | Self::Timer(_) | Self::Wait(_) => &[],
        };
        let of_acting: &[&str] = if self.acts() { &["permission_error", INTERRUPTED] } else { &[] };
        [own, &["technical_error", "timeout"], of_acting].concat()
    }

    /// How long it may hold a worker, given the state's `timeoutSeconds`.
    pub fn holds_for(&self, timeout: Option<Duration>) -> Duration {
        match self {
            _ if self.waits() => Duration::ZERO,
            Self::Script(script) => script.action.work.timeout(),
            Self::Shell(_) => timeout.unwrap_or(Duration::from_secs(limits::SHELL_DEFAULT_SECONDS.into())),
            Self::Tool(_) => timeout.unwrap_or(Duration::from_secs(limits::TOOL_DEFAULT_SECONDS.into())),
            _ => Duration::ZERO,
        }
    }
}

impl Shell {
    fn read(fields: &mut Fields) -> Option<Self> {
        let run = fields.require("run", "make test").and_then(|node| {
            let run = node.text()?;
            let reads_ours = |rest: &str| {
                VARIABLES.iter().any(|name| {
                    rest.trim_start().strip_prefix(name).is_some_and(|rest| rest.starts_with(['.', '[']))
                })
            };
            if run.split("${").skip(1).any(reads_ours) {
                let remedy =
                    "Pass the value under `env`, as in `env: {TAG: \"${params.tag}\"}`, and write \"$TAG\"";
                return node.reject(
                    Code::BadValue,
                    "`run` is not a template, so that a value never becomes shell code",
                    remedy,
                );
            }
            Some(run.replace("\r\n", "\n"))
        });
        let env = fields.entries("env", |name, node| {
            if name.is_empty()
                || name.starts_with(|c: char| c.is_ascii_digit())
                || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
            {
                return node.reject(
                    Code::BadValue,
                    format!("`{name}` is not a variable's name"),
                    "Use letters, digits and `_`",
                );
            }
            match node.value {
                serde_json::Value::Object(_) => node.object(|fields| {
                    let node = fields.require("secret", "API_TOKEN")?;
                    SecretName::read(node.clone())
                        .inspect(|name| node.refer(Reference::Secret(name.clone())))
                        .map(Variable::Secret)
                }),
                serde_json::Value::Bool(_) | serde_json::Value::Number(_) => {
                    Template::compile(&node.value.to_string(), &[]).ok().map(Variable::Text)
                }
                _ => template(node).map(Variable::Text),
            }
        });
        let dir_name = fields.get("dirName").and_then(template);
        Some(Self { run: run?, dir_name, env })
    }
}

impl Tool {
    fn read(fields: &mut Fields, around: &Surroundings) -> Option<Self> {
        let tool = fields.require("tool", "http_request").and_then(|node| {
            let tool = ToolName::read(node.clone())?;
            if around.allowed_tools.is_some_and(|allowed| !allowed.contains(&tool)) {
                node.warn(format!("`{tool}` is not among `allowedTools`"), "Add it there");
            }
            Some(tool)
        });
        let mut params = fields
            .get("params")
            .filter(|node| node.map().is_some())
            .and_then(value)
            .unwrap_or(ValueTemplate::Map(Vec::new()));
        if let (Some(ToolName::HttpRequest), ValueTemplate::Map(members)) = (tool, &mut params)
            && let Some((_, url)) = members.iter_mut().find(|(name, _)| name == "url")
            && let ValueTemplate::Text(text) = url
        {
            *url = ValueTemplate::Url(text.clone());
        }
        Some(Self { tool: tool?, params })
    }
}

impl Gate {
    fn read(fields: &mut Fields) -> Option<Self> {
        let kind = fields.word("kind").unwrap_or(GateKind::Approval);
        let title = fields.require("title", "Go ahead?").and_then(template);
        let [body, assigned_to] = ["body", "assignedTo"].map(|name| template(fields.get(name)?));
        let mut options = Vec::new();
        if kind == GateKind::Decision {
            let node = fields.require("options", "[now, later]")?;
            options = node.list(|option| option.text());
            if options.len() < 2 {
                return node.reject(Code::BadValue, "a decision needs two options or more", "List them");
            }
        } else {
            fields.refuse(
                "options",
                Code::BadValue,
                "belongs to a decision",
                "Add `kind: DECISION`, or remove it",
            );
        }
        Some(Self { kind, title: title?, body, assigned_to, options })
    }
}

fn timer(node: Node) -> Option<Template> {
    let duration = template(node.clone())?;
    match duration.constant().map(parse_duration) {
        Some(Err(error)) => node.reject(Code::BadValue, error, "Write a number and its unit"),
        _ => Some(duration),
    }
}

impl Wait {
    fn read(fields: &mut Fields) -> Option<Self> {
        let event = fields
            .require("event", "paid")
            .and_then(|node| node.text().inspect(|name| node.refer(Reference::Awaited(name.clone()))));
        let key = fields.require("key", "${params.id}").and_then(|node| Template::read_key(node, &VARIABLES));
        Some(Self { event: event?, key: key? })
    }
}

impl Condition {
    fn read(fields: &mut Fields, around: &Surroundings) -> Option<Self> {
        let (node, mut otherwise) =
            (fields.require("transitions", "[{if: 'params.a > 1', to: big}, {else: small}]")?, None);
        let branches = node.list(|transition| {
            if otherwise.is_some() {
                transition.report(Code::Unreachable, "this transition comes after `else`", "Put `else` last");
            }
            transition.object(|fields| {
                if let Some(state) = fields.get("else") {
                    otherwise = around.state(state);
                    return None;
                }
                let condition =
                    fields.require("if", "state.n > 1").and_then(|node| Expression::read(node, &VARIABLES));
                condition.zip(fields.require("to", "next").and_then(|node| around.state(node)))
            })
        });
        let missing = || {
            node.reject(
                Code::DeadEnd,
                "`transitions` leads nowhere when no `if` holds",
                "End it with `- else: <state>`",
            )
        };
        Some(Self { branches, otherwise: otherwise.or_else(missing)? })
    }
}

impl Map {
    fn read(fields: &mut Fields) -> Option<Self> {
        let items = fields.require("items", "${params.list}").and_then(|node| match value(node.clone())? {
            ValueTemplate::Text(text) if text.constant().is_some() => node.reject(
                Code::BadType,
                "`items` is text, but must be a list",
                "Write the expression inside `${…}`",
            ),
            items => Some(items),
        });
        let max_concurrency = fields.whole("maxConcurrency", 1..=limits::MAP_CONCURRENCY).unwrap_or(10);
        let (batch_size, tolerated_failures) =
            (fields.whole("batchSize", 1..=1_000_000), fields.whole("toleratedFailures", 0..=u32::MAX));
        let child = Parsed::workflow_only(fields, &["item"]).template(&VARIABLES);
        Some(Self {
            items: items?,
            child: child?,
            max_concurrency,
            batch_size,
            tolerated_failures: tolerated_failures.unwrap_or(0),
        })
    }
}
