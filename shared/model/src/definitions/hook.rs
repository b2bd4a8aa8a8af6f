//! A file in hooks/: a lifecycle event plus an action.

use crate::Word;
use crate::definitions::action::ActionType;
use crate::definitions::trigger::{ActionSource, Trigger};
use crate::expression::Expression;
use crate::parse::problem::{Code, nearest};
use crate::parse::reader::{Fields, Node};
use crate::parse::reference::Reference;
use crate::parse::typos::{ENVELOPE_MEMBERS, EVENT_MEMBERS};
use crate::values::folder::Folder;
use crate::values::outcome::Status;

pub const VARIABLES: [&str; 2] = ["event", "settings"];

/// Something that hooks can be told of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    RunEnded(ActionType, Status),
    InboxItemCreated,
}

impl Occasion {
    /// The names under which `on` knows it, the most general first.
    pub fn names(self) -> Vec<String> {
        let Self::RunEnded(kind, status) = self else { return vec!["inbox.item.created".into()] };
        let mut names = vec![format!("run.{status}")];
        match kind {
            ActionType::Recipe => names.push(format!("process.{status}")),
            ActionType::Workflow => names.push(format!("workflow.{status}")),
            ActionType::Script => {}
        }
        names
    }

    fn every_name() -> Vec<String> {
        let mut names = Self::InboxItemCreated.names();
        for status in Status::ALL.iter().filter(|status| status.has_ended()) {
            for kind in ActionType::ALL {
                names.extend(Self::RunEnded(*kind, *status).names());
            }
        }
        names.sort();
        names.dedup();
        names
    }
}

#[derive(Clone, Debug)]
pub struct Hook {
    /// With every `*` spelled out.
    pub on: Vec<String>,
    pub filter: Option<Expression>,
    pub trigger: Trigger,
}

/// Warns of misspelled names, as a filter that cannot hold would keep its hook from ever firing.
fn read_filter(node: Node) -> Option<Expression> {
    let filter = Expression::read(node.clone(), &VARIABLES)?;
    warn_of_unknown_members(&node, &filter, &["event"], EVENT_MEMBERS);
    warn_of_unknown_members(&node, &filter, &["event", "envelope"], ENVELOPE_MEMBERS);
    // In `target == 'workflow:release'`, the workflow should exist.
    for after_comparison in filter.source().split("target == ").skip(1) {
        if let Some(quoted) = after_comparison.split(['\'', '"']).nth(1)
            && let Some(name) = quoted.strip_prefix("workflow:")
        {
            node.refer(Reference::Definition(Folder::Workflows, name.into()));
        }
    }
    Some(filter)
}

fn warn_of_unknown_members(node: &Node, filter: &Expression, path: &[&str], known: &[&str]) {
    for name in filter.names_within(path) {
        if known.contains(&name) {
            continue;
        }
        let remedy = if path.len() == 1 && ENVELOPE_MEMBERS.contains(&name) {
            format!("Write `event.envelope.{name}`")
        } else if let Some(near) = nearest(name, known.iter().copied()) {
            format!("Write `{near}`")
        } else {
            format!("Use one of: {}", known.join(", "))
        };
        node.warn(format!("`{}` has no `{name}`", path.join(".")), remedy);
    }
}

/// The names that an item of `on` stands for: itself, or for `run.*` all that start with `run.`.
fn expand_occasion(text: &str) -> Result<Vec<String>, String> {
    let text = text.to_lowercase();
    let known = Occasion::every_name();
    let is_meant = |name: &str| match text.strip_suffix(".*") {
        Some(subject) => name.starts_with(&format!("{subject}.")),
        None => name == text,
    };
    let names: Vec<_> = known.iter().filter(|name| is_meant(name)).cloned().collect();
    if names.is_empty() {
        return Err(format!("`{text}` is not one of: {}", known.join(", ")));
    }
    Ok(names)
}

impl Hook {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let on = fields
            .require("on", "run.failed")
            .map(|node| node.list(|name| name.parsed(expand_occasion, "Use one of those")).concat());
        let filter = fields.get("filter").and_then(read_filter);
        fields.refuse(
            "idempotencyKey",
            Code::BadValue,
            "has no place in a hook, which fires once for each event",
            "Remove it",
        );
        let trigger = Trigger::read(fields, &VARIABLES, &ActionSource::Required);
        Some(Self { on: on?, filter, trigger: trigger? })
    }

    pub fn listens_for(&self, occasion: Occasion) -> bool {
        self.trigger.enabled && occasion.names().iter().any(|name| self.on.contains(name))
    }
}
