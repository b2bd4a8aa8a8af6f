//! The outcomes that each type of task can end in, which are those that `on` and `catch` may name.

use super::{Gate, GateKind, Task, TaskType, Tool};
use crate::values::tool::ToolName;

/// The failures that `catch` knows, whatever the task.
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

impl Task {
    /// The outcomes that mean that the task went well.
    pub fn successes(&self) -> Vec<String> {
        match self {
            Self::Condition(_) | Self::Terminal(_) => Vec::new(),
            Self::Gate(Gate { kind: GateKind::Decision, options, .. }) => options.clone(),
            Self::Gate(Gate { kind: GateKind::Approval, .. }) => vec!["approved".into()],
            Self::Timer(_) => vec!["fired".into()],
            Self::Wait(_) => vec!["received".into()],
            _ => vec!["success".into()],
        }
    }

    /// The outcomes that it has besides those that `catch` knows.
    pub fn outcomes(&self) -> Vec<String> {
        let mut outcomes = self.successes();
        if matches!(self, Self::Gate(Gate { kind: GateKind::Approval, .. })) {
            outcomes.push("rejected".into());
        }
        outcomes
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
        let mut failures = own.to_vec();
        failures.extend(["technical_error", "timeout"]);
        if self.acts() {
            failures.extend(["permission_error", INTERRUPTED]);
        }
        failures
    }
}
