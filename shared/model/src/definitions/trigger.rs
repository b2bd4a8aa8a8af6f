//! The fields that events, schedules and hooks have in common.

use serde::{Deserialize, Serialize};

use crate::definitions::action::{ActionTemplate, Parsed, Work};
use crate::definitions::retry::Retry;
use crate::expression::template::Template;
use crate::parse::reader::Fields;
use crate::values::permission::Author;
use crate::values::target::Target;

crate::words! {
    /// What becomes of a run whose worker died.
    #[derive(Default)]
    pub enum OnCrash {
        #[default]
        Resume = "resume",
        Fail = "fail",
    }
}

/// How a run recovers from failures and crashes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Recovery {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retry: Option<Retry>,
    pub on_crash: OnCrash,
}

/// Where a trigger's action comes from.
pub enum ActionSource {
    /// The definition must name one.
    Required,
    /// The definition may name one. If it names none, there is no trigger and no issue.
    Optional,
    /// It is known already: a recipe's own trigger runs that recipe.
    Given(Work),
}

#[derive(Clone, Debug)]
pub struct Trigger {
    pub description: Option<String>,
    pub enabled: bool,
    pub created_by: Option<String>,
    pub concurrency_key: Option<Template>,
    pub thread: Option<Template>,
    pub recovery: Recovery,
    pub action: ActionTemplate,
    /// Empty for a definition that came from a file.
    pub author: Author,
    /// For a definition that was written at run time: tells it from an earlier one of the same name.
    pub generation: Option<String>,
}

impl Trigger {
    pub fn target(&self) -> Target {
        self.action.action.work.target()
    }

    /// `variables` are those that this kind of trigger gives its expressions.
    pub fn read(fields: &mut Fields, variables: &[&str], action_source: &ActionSource) -> Option<Self> {
        let concurrency_key =
            fields.get("concurrencyKey").and_then(|node| Template::read_key(node, variables));
        let thread = fields.get("thread").and_then(|node| Template::read_key(node, variables));
        let recovery = Recovery {
            retry: fields.object("retry", Retry::read),
            on_crash: fields.word("onCrash").unwrap_or_default(),
        };
        let description = fields.get("description").and_then(|node| node.any_text());
        let enabled = fields.flag("enabled").unwrap_or(true);
        let created_by = fields.text("createdBy");
        let action = match action_source {
            ActionSource::Required => Parsed::any(fields, false)?,
            ActionSource::Optional => Parsed::any(fields, true)?,
            ActionSource::Given(work) => Parsed::for_work(fields, work),
        };
        let action = action.template(variables)?;
        Some(Self {
            description,
            enabled,
            created_by,
            concurrency_key,
            thread,
            recovery,
            action,
            author: Author::default(),
            generation: None,
        })
    }
}
