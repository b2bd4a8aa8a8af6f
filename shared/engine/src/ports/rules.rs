//! Timers outside oncue, and the event bus.

use async_trait::async_trait;
use oncue_model::Json;
use oncue_model::values::name::Name;

use crate::Result;

/// A timer outside oncue that sends `message` in every minute that `expression` names.
#[derive(Clone, Debug, PartialEq)]
pub struct Rule {
    pub name: String,
    pub schedule: Name,
    pub expression: String,
    /// Empty if the rule has lost its target, or never got it.
    pub message: String,
    pub enabled: bool,
}

/// EventBridge. A host that keeps time itself has none.
#[async_trait]
pub trait Rules: Send + Sync {
    /// The name of a schedule's rule, which no rule of another stack or project has.
    fn name(&self, project: &Name, schedule: &Name, number: usize) -> String;

    /// The rules that were made for this project, and no others.
    async fn owned(&self, project: &Name) -> Result<Vec<Rule>>;

    /// How many more rules may be made.
    async fn room(&self) -> Result<usize>;

    /// Answers `false` if the quota leaves no room for it.
    async fn put(&self, project: &Name, rule: &Rule) -> Result<bool>;

    async fn delete(&self, name: &str) -> Result<()>;

    /// `None` if there is no such rule.
    async fn is_enabled(&self, name: &str) -> Result<Option<bool>>;

    /// Whether the rule is enabled and has an event pattern that matches `event`.
    async fn matches(&self, name: &str, event: &Json) -> Result<bool>;

    /// Puts an event on the bus under each of `names`.
    async fn publish(&self, names: &[String], detail: &Json) -> Result<()>;
}
