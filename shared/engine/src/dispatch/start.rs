//! A request to start a run, as each kind of intake builds it for dispatch.

use oncue_model::Json;
use oncue_model::definitions::action::Action;
use oncue_model::definitions::flow::{FlowControl, Rate};
use oncue_model::definitions::trigger::{Recovery, Trigger};
use oncue_model::expression::Scope;
use oncue_model::expression::template::Template;
use oncue_model::values::envelope::{Attachment, Invoker, Keys, RunId, Source};
use oncue_model::values::outcome::SkipReason;
use oncue_model::values::trigger_id::TriggerId;

use crate::digest;
use crate::flow::{meter_name, webhook_queue};
use crate::run::{FlowRules, Metered, Origin, QueueName};

/// Within what, and for how long, an idempotency key counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyScope {
    /// The target, the source and the invoker, for 7 days.
    Target,
    /// The same, for a recipe's own trigger.
    Recipe,
    /// The definition, for 7 days.
    Definition,
    /// The definition and the caller who started it by hand, for 7 days.
    DefinitionAndCaller,
    /// The schedule, for as long as runs are kept.
    Tick,
    /// As a tick, but a run that was skipped, or cancelled before it started, gives the key up.
    Backfill,
}

/// Why a run is recorded as skipped, and not executed.
#[derive(Clone, Debug, PartialEq)]
pub struct Skip {
    pub reason: SkipReason,
    pub why: String,
}

#[derive(Clone, Debug)]
pub struct Start {
    /// For a run that must have this id, and so is started at most once. Others get a random one.
    pub id: Option<RunId>,
    pub action: Action,
    pub trigger: TriggerId,
    pub source: Source,
    pub payload: Json,
    pub keys: Keys,
    pub key_scope: KeyScope,
    pub attachments: Vec<Attachment>,
    pub invoker: Option<Invoker>,
    pub origin: Origin,
    pub recovery: Recovery,
    pub flow: FlowRules,
    pub concurrency_limit: u32,
    /// The key queue to stand in, if the run has neither a concurrency key nor a thread.
    pub webhook_queue: Option<QueueName>,
    /// For the run's log.
    pub warnings: Vec<String>,
    pub skip: Option<Skip>,
    /// For a delivery that is skipped: what a replay needs, beside the payload, to admit it again.
    pub request: Option<Json>,
}

/// Evaluates the key in the field `name`. If the template gives none, `warnings` will say why.
pub fn evaluate_key(
    name: &str,
    template: Option<&Template>,
    scope: Scope,
    warnings: &mut Vec<String>,
) -> Option<String> {
    match template?.key(scope) {
        Ok(key) => Some(key),
        Err(why) => {
            warnings.push(format!("this run has no {name}: {why}"));
            None
        }
    }
}

impl Start {
    pub fn new(action: Action, trigger: TriggerId, source: Source, payload: Json) -> Self {
        Self {
            id: None,
            action,
            trigger,
            source,
            payload,
            keys: Keys::default(),
            key_scope: KeyScope::Target,
            attachments: Vec::new(),
            invoker: None,
            origin: Origin::default(),
            recovery: Recovery::default(),
            flow: FlowRules::default(),
            concurrency_limit: 1,
            webhook_queue: None,
            warnings: Vec::new(),
            skip: None,
            request: None,
        }
    }

    /// A start by a definition, with its expressions evaluated in `scope`.
    pub fn by(definition: &Trigger, trigger: TriggerId, source: Source, payload: Json, scope: Scope) -> Self {
        let resolved = definition.action.resolve(scope);
        let skip = resolved
            .as_ref()
            .err()
            .map(|error| Skip { reason: SkipReason::Validation, why: error.to_string() });
        let mut action = resolved.unwrap_or_else(|_| definition.action.action.clone());
        action.run_as = action.run_as.or_else(|| definition.created_by.clone());
        // There can be any number of run-time definitions, so those of one target share a lane.
        let lane = definition.generation.as_ref().map(|_| digest(&[&definition.target().to_string()]) as u32);
        let mut start = Self {
            key_scope: KeyScope::Definition,
            recovery: definition.recovery.clone(),
            skip,
            invoker: definition.author.invoker.clone(),
            origin: Origin { lineage: definition.author.lineage.clone(), lane, ..Origin::default() },
            ..Self::new(action, trigger, source, payload)
        };
        let warnings = &mut start.warnings;
        start.keys.concurrency =
            evaluate_key("concurrencyKey", definition.concurrency_key.as_ref(), scope, warnings);
        start.keys.thread = evaluate_key("thread", definition.thread.as_ref(), scope, warnings);
        start
    }

    /// Puts the start under the flow control of the webhook with this name.
    pub fn control(&mut self, control: &FlowControl, webhook: &str, scope: Scope) {
        let warnings = &mut self.warnings;
        // A rule without a key has one meter for the whole webhook.
        let mut key_of = |rule: &str, template: &Option<Template>| match template {
            Some(template) => evaluate_key(&format!("{rule} key"), Some(template), scope, warnings),
            None => Some(String::new()),
        };
        // Deliveries whose key fails are not known to be alike, so none of them replaces another.
        let debounce = control.debounce.as_ref().and_then(|keyed| {
            let key = key_of("debounce", &keyed.key)?;
            Some(Metered { meter: meter_name("debounce", webhook, &key), rule: keyed.rule })
        });
        // For a rate, they all share one meter.
        let rate_limit = control.rate_limit.as_ref().map(|keyed| {
            let name = meter_name("rateLimit", webhook, &key_of("rateLimit", &keyed.key).unwrap_or_default());
            // With the rate in its name, a changed limit starts a new period.
            let Rate { limit, period } = keyed.rule;
            Metered { meter: format!("{name}-{limit}-{}", period.as_millis()), rule: keyed.rule }
        });
        let throttle = control.throttle.as_ref().map(|keyed| {
            let key = key_of("throttle", &keyed.key).unwrap_or_default();
            Metered { meter: meter_name("throttle", webhook, &key), rule: keyed.rule }
        });
        self.flow = FlowRules { debounce, rate_limit, throttle };
        if let Some(limit) = control.concurrency_limit {
            self.concurrency_limit = limit;
            self.webhook_queue = Some(webhook_queue(&self.trigger, webhook));
        }
    }

    /// A start by an API caller, who is also the identity that the run is recorded under.
    pub fn called_by(mut self, invoker: Invoker) -> Self {
        self.action.run_as = Some(invoker.id.clone());
        self.invoker = Some(invoker);
        if self.key_scope == KeyScope::Definition && self.origin.replay_of.is_none() {
            self.key_scope = KeyScope::DefinitionAndCaller;
        }
        self
    }
}
