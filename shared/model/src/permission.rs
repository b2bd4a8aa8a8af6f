//! What a caller may do, and what a run hands on to whatever it starts or defines.

use serde::{Deserialize, Serialize};

use crate::action::{Agent, Work};
use crate::envelope::Invoker;
use crate::name::Name;
use crate::tool::ToolName;

impl Invoker {
    /// A permission is given as its segments, so that a `:` in a name cannot make more of them.
    pub fn may(&self, wanted: &[&str]) -> bool {
        self.permissions.iter().any(|held| {
            let segments = held.split(':');
            held == "*"
                || segments.clone().count() == wanted.len()
                    && segments.zip(wanted).all(|(held, wanted)| held == "*" || held == *wanted)
        })
    }

    /// Fails with a message that names the permission.
    pub fn require(&self, wanted: &[&str]) -> Result<(), String> {
        self.may(wanted)
            .then_some(())
            .ok_or_else(|| format!("the caller lacks the permission {}", wanted.join(":")))
    }

    pub fn require_to_start(&self, work: &Work) -> Result<(), String> {
        match work {
            Work::Script(_) => self.require(&["script", "run"]),
            Work::Delivery(_) => self.require(&["run", "replay"]),
            Work::Workflow(name) => self.require(&["workflow", name, "run"]),
            Work::Recipe(call) => match &call.agent {
                Agent::Recipe(name) => self.require(&["agent", name, "run"]),
                Agent::Engine(_) => self.require(&["engine", "run"]),
            },
        }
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
        let allowed =
            allowed.map(|allowed| allowed.iter().copied().filter(|tool| self.allows(*tool)).collect());
        Self { hooks: self.hooks.clone(), tools: allowed.or_else(|| self.tools.clone()) }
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
            assert_eq!(holder(held).may(wanted), may, "{held} {wanted:?}");
        }
    }
}
