//! A request to start a run, as each kind of intake builds it for dispatch.

use oncue_model::Json;
use oncue_model::definitions::action::Action;
use oncue_model::definitions::flow::{FlowControl, Rate};
use oncue_model::definitions::trigger::{Recovery, Trigger};
use oncue_model::expression::Scope;
use oncue_model::expression::template::Template;
use oncue_model::values::envelope::{Attachment, Invoker, Keys, RunId, Source};
use oncue_model::values::outcome::SkipReason;

use crate::digest;
use crate::flow::{Flow, meter_name};
use crate::run::Origin;

/// Within what, and for how long, an idempotency key counts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Claim {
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

#[derive(Clone, Debug)]
pub struct Start {
    /// For a run that must have this id, and so is started at most once. Others get a random one.
    pub id: Option<RunId>,
    pub action: Action,
    pub trigger: String,
    pub source: Source,
    pub payload: Json,
    pub keys: Keys,
    pub claim: Claim,
    pub attachments: Vec<Attachment>,
    pub invoker: Option<Invoker>,
    pub origin: Origin,
    pub recovery: Recovery,
    pub flow: Flow,
    pub concurrency_limit: u32,
    /// The line to stand in, if there is no concurrency key.
    pub line: Option<String>,
    /// Warnings for the run's log.
    pub notes: Vec<String>,
    /// The run is recorded, but as skipped, with this explanation.
    pub skip: Option<(SkipReason, String)>,
    /// For a delivery that is skipped: what a replay needs, beside the payload, to admit it again.
    pub request: Option<Json>,
}

/// Evaluates the key in the field `name`. If there is none after all, `notes` will say why.
pub fn key(name: &str, template: Option<&Template>, scope: Scope, notes: &mut Vec<String>) -> Option<String> {
    template?.key(scope).map_err(|why| notes.push(format!("this run has no {name}: {why}"))).ok()
}

impl Start {
    pub fn new(action: Action, trigger: impl Into<String>, source: Source, payload: Json) -> Self {
        Self {
            id: None,
            action,
            trigger: trigger.into(),
            source,
            payload,
            keys: Keys::default(),
            claim: Claim::Target,
            attachments: Vec::new(),
            invoker: None,
            origin: Origin::default(),
            recovery: Recovery::default(),
            flow: Flow::default(),
            concurrency_limit: 1,
            line: None,
            notes: Vec::new(),
            skip: None,
            request: None,
        }
    }

    /// A start by a definition, with its expressions evaluated in `scope`.
    pub fn by(definition: &Trigger, trigger: String, source: Source, payload: Json, scope: Scope) -> Self {
        let resolved = definition.action.resolve(scope);
        let skip = resolved.as_ref().err().map(|error| (SkipReason::Validation, error.to_string()));
        let mut action = resolved.unwrap_or_else(|_| definition.action.action.clone());
        action.run_as = action.run_as.or_else(|| definition.created_by.clone());
        // There can be any number of run-time definitions, so those of one target share a lane.
        let lane = definition.generation.as_ref().map(|_| digest(&[&definition.target()]) as u32);
        let mut start = Self {
            claim: Claim::Definition,
            recovery: definition.recovery.clone(),
            skip,
            invoker: definition.author.invoker.clone(),
            origin: Origin { lineage: definition.author.lineage.clone(), lane, ..Origin::default() },
            ..Self::new(action, trigger, source, payload)
        };
        start.keys.concurrency =
            key("concurrencyKey", definition.concurrency_key.as_ref(), scope, &mut start.notes);
        start.keys.thread = key("thread", definition.thread.as_ref(), scope, &mut start.notes);
        start
    }

    /// Puts the start under the flow control of the webhook `name`.
    pub fn control(&mut self, control: &FlowControl, name: &str, scope: Scope) {
        let notes = &mut self.notes;
        let mut key_of = |field: &str, template: &Option<Template>| match template {
            Some(template) => key(&format!("{field} key"), Some(template), scope, notes),
            None => Some(String::new()),
        };
        // Deliveries without a key are not known to be alike, so none of them replaces another.
        let debounce = control.debounce.as_ref().and_then(|keyed| {
            Some((meter_name("debounce", name, &key_of("debounce", &keyed.key)?), keyed.rule))
        });
        // For a rate, they all share one count. A changed limit starts a new period.
        let rate_limit = control.rate_limit.as_ref().map(|keyed| {
            let Rate { limit, period } = keyed.rule;
            let meter = meter_name("rateLimit", name, &key_of("rateLimit", &keyed.key).unwrap_or_default());
            (format!("{meter}-{limit}-{}", period.as_millis()), keyed.rule)
        });
        let throttle = control.throttle.as_ref().map(|keyed| {
            (meter_name("throttle", name, &key_of("throttle", &keyed.key).unwrap_or_default()), keyed.rule)
        });
        self.flow = Flow { debounce, rate_limit, throttle, ..Flow::default() };
        if let Some(limit) = control.concurrency_limit {
            self.concurrency_limit = limit;
            self.line = Some(crate::line::of_webhook(&self.trigger, name));
        }
    }

    /// A start by an API caller, who is also the identity that the run is recorded under.
    pub fn called_by(mut self, invoker: Invoker) -> Self {
        self.action.run_as = Some(invoker.id.clone());
        self.invoker = Some(invoker);
        if self.claim == Claim::Definition && self.origin.replay_of.is_none() {
            self.claim = Claim::DefinitionAndCaller;
        }
        self
    }
}
