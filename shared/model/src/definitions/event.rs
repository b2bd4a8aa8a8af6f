//! A file in events/: a webhook plus an action.

use std::time::Duration;

use crate::definitions::auth::Auth;
use crate::definitions::flow::FlowControl;
use crate::definitions::trigger::{ActionSource, Trigger};
use crate::expression::Expression;
use crate::expression::template::{Template, ValueTemplate};
use crate::limits;
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::parse::schema::Schema;

/// The variables that differ from one delivery to the next.
const DELIVERY_VARIABLES: [&str; 4] = ["payload", "headers", "query", "bodyHash"];
pub const VARIABLES: [&str; 5] = ["payload", "headers", "query", "bodyHash", "settings"];

crate::words! {
    pub enum Method {
        Get = "GET",
        Post = "POST",
        Put = "PUT",
        Patch = "PATCH",
        Delete = "DELETE",
    }
}

#[derive(Clone, Debug)]
pub struct Event {
    pub methods: Vec<Method>,
    pub auth: Auth,
    pub filter: Option<Expression>,
    pub schema: Option<Schema>,
    pub idempotency_key: Option<Template>,
    pub flow: FlowControl,
    pub respond: Option<Respond>,
    /// How long the reply is held for the run's output.
    pub wait: Option<Duration>,
    pub enabled: bool,
    pub description: Option<String>,
    /// Workflows wait for deliveries by this key.
    pub correlation_key: Option<Template>,
    /// An event that is only waited for has none.
    pub trigger: Option<Trigger>,
}

/// The reply to an accepted delivery, in place of the usual one.
#[derive(Clone, Debug)]
pub struct Respond {
    pub status: u16,
    pub body: Option<ValueTemplate>,
    /// The body is XML, such as TwiML, and the values in it are escaped.
    pub is_xml: bool,
}

impl Respond {
    fn read(fields: &mut Fields) -> Option<Self> {
        let status = fields.whole("status", 200..=599).unwrap_or(200) as u16;
        let node = fields.get("body");
        let is_xml = node.as_ref().and_then(|node| node.value.as_str()).is_some_and(|text| {
            ["<?xml", "<Response"].iter().any(|start| text.trim_start().starts_with(start))
        });
        let body = node.and_then(|node| {
            if is_xml {
                Template::read(node, &VARIABLES).map(ValueTemplate::Xml)
            } else {
                ValueTemplate::read(node, &VARIABLES)
            }
        });
        Some(Self { status, body, is_xml })
    }
}

impl Event {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let action_source = if fields.get("correlationKey").is_some() {
            ActionSource::Optional
        } else {
            ActionSource::Required
        };
        Self::read_for(fields, None, &action_source)
    }

    /// If the caller gives `auth`, the definition has no `auth` field of its own.
    pub(crate) fn read_for(
        fields: &mut Fields,
        auth: Option<Auth>,
        action_source: &ActionSource,
    ) -> Option<Self> {
        let auth = auth.or_else(|| {
            Auth::read(fields.require("auth", "{provider: github, secret: WEBHOOK_SECRET}` or `auth: none")?)
        });
        let methods = fields.get("methods").map_or(vec![Method::Post], |node| {
            if node.value.as_array().is_some_and(Vec::is_empty) {
                node.report(Code::BadValue, "`methods` is empty", "Name a method, or write `enabled: false`");
            }
            node.list(|method| method.word())
        });
        let filter = fields.get("filter").and_then(|node| Expression::read(node, &VARIABLES));
        let schema = fields.get("schema").and_then(Schema::read);
        let idempotency_key = fields.get("idempotencyKey").and_then(read_idempotency_key);
        let mut wait = fields.get("wait");
        let respond = fields.object("respond", |inner| {
            let inner_wait = inner.get("wait");
            let has_reply = inner.node.member("status").is_some() || inner.node.member("body").is_some();
            // `respond: {wait: 5}` is another way to write `wait: 5`, and keeps the usual reply.
            let only_waits = inner_wait.is_some() && !has_reply;
            if inner_wait.is_some() {
                wait = inner_wait;
            }
            let respond = Respond::read(inner);
            if only_waits { None } else { respond }
        });
        let wait = wait.and_then(|node| node.number(0.0..=limits::WAIT_SECONDS.into()));
        let correlation =
            if matches!(action_source, ActionSource::Given(_)) { None } else { fields.get("correlationKey") };
        let trigger = Trigger::read(fields, &VARIABLES, action_source);
        if trigger.is_none() {
            warn_of_flow_rules(&fields.node);
        }
        Some(Self {
            methods,
            auth: auth?,
            filter,
            schema,
            idempotency_key,
            flow: FlowControl::read(fields, &VARIABLES),
            respond,
            wait: wait.map(Duration::from_secs_f64),
            enabled: fields.flag("enabled").unwrap_or(true),
            description: fields.get("description").and_then(|node| node.any_text()),
            correlation_key: correlation.and_then(|node| Template::read_key(node, &VARIABLES)),
            trigger,
        })
    }

    /// What a delivery leads to, in a word.
    pub fn target(&self) -> String {
        match &self.trigger {
            Some(trigger) => trigger.target().to_string(),
            None => "waiting workflows".into(),
        }
    }
}

/// For an event that starts no runs.
fn warn_of_flow_rules(event: &Node) {
    for name in ["debounce", "throttle", "rateLimit"] {
        if let Some(rule) = event.member(name) {
            rule.warn(format!("{} holds back runs, and this event starts none", rule.label()), "Remove it");
        }
    }
}

fn read_idempotency_key(node: Node) -> Option<Template> {
    let template = Template::read(node.clone(), &VARIABLES)?;
    let reads_delivery =
        |expression: &Expression| DELIVERY_VARIABLES.iter().any(|variable| expression.reads(variable));
    if template.expressions().any(reads_delivery) {
        return Some(template);
    }
    let message = "`idempotencyKey` is the same for every delivery, so only the first would ever run";
    node.reject(Code::BadValue, message, "Take it from the delivery, as in `${payload.id}`")
}
