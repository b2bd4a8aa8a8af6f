//! The types of task. Each type's own fields, and how they are read, are in the file of its name.

mod condition;
mod gate;
mod map;
mod outcomes;
mod shell;
mod terminal;
mod timer;
mod tool;
mod wait;

use std::time::Duration;

pub use self::condition::Condition;
pub use self::gate::{Gate, GateKind, Question};
pub use self::map::Map;
pub use self::outcomes::{ANY_FAILURE, CATCHABLE, INTERRUPTED};
pub use self::shell::{Shell, Variable};
pub use self::terminal::{Ending, Terminal};
pub use self::tool::Tool;
pub use self::wait::Wait;
use super::{Declarations, VARIABLES};
use crate::definitions::action::{ActionTemplate, ActionType, Parsed};
use crate::expression::template::{Template, ValueTemplate};
use crate::limits;
use crate::parse::reader::{Fields, Node};
use crate::values::tool::ToolName;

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
    /// Whether it does nothing but choose what comes next.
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
    /// How long to wait.
    Timer(Template),
    Wait(Wait),
    Condition(Condition),
    Map(Map),
    Terminal(Terminal),
}

impl Task {
    pub(super) fn read(kind: TaskType, fields: &mut Fields, declared: &Declarations) -> Option<Self> {
        match kind {
            TaskType::Script => Parsed::script_only(fields).template(&VARIABLES).map(Self::Script),
            TaskType::Agent => Parsed::recipe_only(fields).template(&VARIABLES).map(Self::Child),
            TaskType::Workflow => Parsed::workflow_only(fields, &[]).template(&VARIABLES).map(Self::Child),
            TaskType::Shell => Shell::read(fields).map(Self::Shell),
            TaskType::Tool => Tool::read(fields, declared).map(Self::Tool),
            TaskType::Gate => Gate::read(fields).map(Self::Gate),
            TaskType::Timer => timer::read(fields).map(Self::Timer),
            TaskType::Wait => Wait::read(fields).map(Self::Wait),
            TaskType::Condition => Condition::read(fields, declared).map(Self::Condition),
            TaskType::Map => Map::read(fields).map(Self::Map),
            TaskType::Terminal => Some(Self::Terminal(Terminal::read(fields))),
        }
    }

    pub fn kind(&self) -> TaskType {
        match self {
            Self::Script(_) => TaskType::Script,
            Self::Child(child) if child.action.work.kind() == ActionType::Recipe => TaskType::Agent,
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

    /// Whether it waits without holding a worker, and so may take any time.
    pub fn waits(&self) -> bool {
        self.kind().waits() || matches!(self, Self::Tool(Tool { tool: ToolName::ProcessCreateDelegate, .. }))
    }

    /// Whether it can change anything outside its run.
    pub fn acts(&self) -> bool {
        matches!(self, Self::Script(_) | Self::Child(_) | Self::Shell(_) | Self::Tool(_) | Self::Map(_))
    }

    /// How long it may hold a worker, given the state's `timeoutSeconds`.
    pub fn holds_for(&self, timeout: Option<Duration>) -> Duration {
        if self.waits() {
            return Duration::ZERO;
        }
        match self {
            Self::Script(script) => script.action.work.timeout(),
            Self::Shell(_) => timeout.unwrap_or(Duration::from_secs(limits::SHELL_DEFAULT_SECONDS.into())),
            Self::Tool(_) => timeout.unwrap_or(Duration::from_secs(limits::TOOL_DEFAULT_SECONDS.into())),
            _ => Duration::ZERO,
        }
    }
}

/// Reads text whose expressions may use a workflow's variables.
fn read_template(node: Node) -> Option<Template> {
    Template::read(node, &VARIABLES)
}

/// Reads a JSON value whose expressions may use a workflow's variables.
fn read_value(node: Node) -> Option<ValueTemplate> {
    ValueTemplate::read(node, &VARIABLES)
}
