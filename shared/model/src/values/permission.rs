//! What a caller may do, and what a run hands on to whatever it starts or defines.

use serde::{Deserialize, Serialize};

use crate::values::envelope::Invoker;
use crate::values::name::Name;
use crate::values::target::Target;
use crate::values::tool::ToolName;

/// Something that a caller may be allowed. Users write it as segments with `:` between them.
///
/// The names in it are as the caller gave them, and may name nothing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "Vec<String>", try_from = "Vec<String>")]
pub enum Permission {
    ReadProject,
    ReadRuns,
    CancelRuns,
    ReplayRuns,
    AnswerInbox,
    RunScripts,
    /// An agent without a recipe, or with its goal or model changed.
    RunEngine,
    RunAgent(String),
    /// The calls of this agent that wait for a person.
    ApproveAgent(String),
    RunWorkflow(String),
    RunSchedule(String),
    CallTool {
        /// The [`Target::name`] of the run that calls it.
        target: String,
        tool: String,
    },
}

impl Permission {
    pub fn to_start(target: &Target) -> Self {
        match target {
            Target::Script(_) | Target::WorkspaceScript { .. } => Self::RunScripts,
            Target::Workflow(name) => Self::RunWorkflow(name.to_string()),
            Target::Recipe(name) => Self::RunAgent(name.to_string()),
            Target::Engine(_) => Self::RunEngine,
            Target::Event(_) => Self::ReplayRuns,
        }
    }

    /// Permissions are compared segment by segment, so that a `:` in a name cannot make more of them.
    fn segments(&self) -> Vec<&str> {
        match self {
            Self::ReadProject => vec!["project", "read"],
            Self::ReadRuns => vec!["run", "read"],
            Self::CancelRuns => vec!["run", "cancel"],
            Self::ReplayRuns => vec!["run", "replay"],
            Self::AnswerInbox => vec!["inbox", "answer"],
            Self::RunScripts => vec!["script", "run"],
            Self::RunEngine => vec!["engine", "run"],
            Self::RunAgent(name) => vec!["agent", name, "run"],
            Self::ApproveAgent(name) => vec!["agent", name, "approve"],
            Self::RunWorkflow(name) => vec!["workflow", name, "run"],
            Self::RunSchedule(name) => vec!["schedule", name, "run"],
            Self::CallTool { target, tool } => vec!["tool", target, tool],
        }
    }
}

impl From<Permission> for Vec<String> {
    fn from(permission: Permission) -> Self {
        permission.segments().into_iter().map(String::from).collect()
    }
}

impl TryFrom<Vec<String>> for Permission {
    type Error = String;

    fn try_from(segments: Vec<String>) -> Result<Self, String> {
        let name = || segments.get(1).cloned().unwrap_or_default();
        let candidates = [
            Self::ReadProject,
            Self::ReadRuns,
            Self::CancelRuns,
            Self::ReplayRuns,
            Self::AnswerInbox,
            Self::RunScripts,
            Self::RunEngine,
            Self::RunAgent(name()),
            Self::ApproveAgent(name()),
            Self::RunWorkflow(name()),
            Self::RunSchedule(name()),
            Self::CallTool { target: name(), tool: segments.get(2).cloned().unwrap_or_default() },
        ];
        let found = candidates.into_iter().find(|permission| permission.segments() == segments);
        found.ok_or_else(|| format!("`{}` is not a permission", segments.join(":")))
    }
}

impl Invoker {
    /// A `*` that the invoker holds stands for one segment or, alone, for every permission.
    pub fn may(&self, permission: &Permission) -> bool {
        let wanted = permission.segments();
        self.permissions.iter().any(|held| {
            let segments = held.split(':');
            let has_same_length = segments.clone().count() == wanted.len();
            let segments_match = segments.zip(&wanted).all(|(held, wanted)| held == "*" || held == *wanted);
            held == "*" || (has_same_length && segments_match)
        })
    }

    /// Fails with a message that names the permission.
    pub fn require(&self, permission: &Permission) -> Result<(), String> {
        if self.may(permission) {
            Ok(())
        } else {
            Err(format!("the caller lacks the permission {}", permission.segments().join(":")))
        }
    }

    pub fn require_to_start(&self, target: &Target) -> Result<(), String> {
        self.require(&Permission::to_start(target))
    }

    pub fn is(&self, other: &Self) -> bool {
        self.kind == other.kind && self.id == other.id
    }
}

/// The limits that pass from a run to what it starts, and to the runs of what it defines.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Lineage {
    /// The hooks that led to the run, and those that fired along with them. None of them fires for it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hooks: Vec<Name>,
    /// The only tools that it may call, if a workflow above it has `allowedTools`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tools: Option<Vec<ToolName>>,
}

impl Lineage {
    pub fn limited_to(&self, allowed: Option<&[ToolName]>) -> Self {
        let tools = match allowed {
            Some(allowed) => Some(allowed.iter().copied().filter(|tool| self.allows(*tool)).collect()),
            None => self.tools.clone(),
        };
        Self { hooks: self.hooks.clone(), tools }
    }

    pub fn allows(&self, tool: ToolName) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.contains(&tool))
    }
}

/// The run that wrote a definition at run time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Author {
    pub invoker: Option<Invoker>,
    pub lineage: Lineage,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_star_stands_for_one_segment_or_alone_for_all() {
        let holder = |permission: &str| Invoker { permissions: vec![permission.into()], ..Invoker::admin() };
        for (held, wanted, may) in [
            ("*", &["agent", "a", "run"][..], true),
            ("agent:*:run", &["agent", "a", "run"], true),
            ("agent:*:run", &["agent", "a", "approve"], false),
            ("agent:*", &["agent", "a", "run"], false),
            ("tool:a:*", &["tool", "a:b", "doc_read"], false),
            ("run:read", &["run", "read"], true),
        ] {
            let segments: Vec<String> = wanted.iter().map(|segment| segment.to_string()).collect();
            let permission = Permission::try_from(segments).unwrap();
            assert_eq!(holder(held).may(&permission), may, "{held} {wanted:?}");
        }
    }
}
