//! A file in hooks/: a lifecycle event plus an action.

use crate::Word;
use crate::definitions::action::ActionType;
use crate::definitions::trigger::{Runs, Trigger};
use crate::expression::Expression;
use crate::parse::problem::{Code, nearest};
use crate::parse::reader::{Fields, Node, Reference};
use crate::parse::slips::{ENVELOPE_MEMBERS, EVENT_MEMBERS};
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
        let by_kind = match kind {
            ActionType::Recipe => Some("process"),
            ActionType::Workflow => Some("workflow"),
            ActionType::Script => None,
        };
        ["run"].into_iter().chain(by_kind).map(|subject| format!("{subject}.{status}")).collect()
    }

    fn every_name() -> Vec<String> {
        let ends = Status::ALL.iter().filter(|status| status.has_ended());
        let runs = ends.flat_map(|status| ActionType::ALL.iter().map(|kind| Self::RunEnded(*kind, *status)));
        let mut names: Vec<_> = runs.chain([Self::InboxItemCreated]).flat_map(Self::names).collect();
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

/// A filter that cannot hold would keep its hook silent for ever.
fn filter(node: Node) -> Option<Expression> {
    let filter = Expression::read(node.clone(), &VARIABLES)?;
    for (path, known) in [(&["event"][..], EVENT_MEMBERS), (&["event", "envelope"], ENVELOPE_MEMBERS)] {
        for name in filter.names_within(path).into_iter().filter(|name| !known.contains(name)) {
            let remedy = match nearest(name, known.iter().copied()) {
                _ if path.len() == 1 && ENVELOPE_MEMBERS.contains(&name) => {
                    format!("Write `event.envelope.{name}`")
                }
                Some(near) => format!("Write `{near}`"),
                None => format!("Use one of: {}", known.join(", ")),
            };
            node.warn(format!("`{}` has no `{name}`", path.join(".")), remedy);
        }
    }
    let compared =
        filter.source().split("target == ").skip(1).filter_map(|rest| rest.split(['\'', '"']).nth(1));
    for name in compared.filter_map(|target| target.strip_prefix("workflow:")) {
        node.refer(Reference::Definition(Folder::Workflows, name.into()));
    }
    Some(filter)
}

impl Hook {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let matching = |text: &str| {
            let (text, known) = (text.to_lowercase(), Occasion::every_name());
            let matches = |name: &&String| {
                text.strip_suffix(".*")
                    .map_or(**name == text, |subject| name.starts_with(&format!("{subject}.")))
            };
            let names: Vec<_> = known.iter().filter(matches).cloned().collect();
            if names.is_empty() {
                Err(format!("`{text}` is not one of: {}", known.join(", ")))
            } else {
                Ok(names)
            }
        };
        let on = fields
            .require("on", "run.failed")
            .map(|node| node.list(|name| name.parsed(matching, "Use one of those")).concat());
        let filter = fields.get("filter").and_then(filter);
        fields.refuse(
            "idempotencyKey",
            Code::BadValue,
            "has no place in a hook, which fires once for each event",
            "Remove it",
        );
        let trigger = Trigger::read(fields, &VARIABLES, &Runs::Named);
        Some(Self { on: on?, filter, trigger: trigger? })
    }

    pub fn listens_for(&self, occasion: Occasion) -> bool {
        self.trigger.enabled && occasion.names().iter().any(|name| self.on.contains(name))
    }
}
