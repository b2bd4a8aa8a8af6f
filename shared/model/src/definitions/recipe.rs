//! A file in recipes/: an LLM agent, and the triggers of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use crate::definitions::action::{Parsed, Script, Work};
use crate::definitions::auth::{Auth, Provider};
use crate::definitions::event::Event;
use crate::definitions::schedule::Schedule;
use crate::definitions::trigger::{Runs, Trigger};
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node, Reference};
use crate::parse::schema::Schema;
use crate::parse::slips::{GITHUB_EVENTS, slip_for};
use crate::values::name::Name;
use crate::values::target::AgentEngine;
use crate::values::tool::ToolName;
use crate::values::trigger_id::TriggerId;

#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub description: Option<String>,
    pub engine: AgentEngine,
    pub tuning: Profile,
    pub tools: Vec<AgentTool>,
    /// The tools that wait for a person.
    pub approve: Vec<String>,
    pub output_schema: Option<Schema>,
    pub profiles: BTreeMap<String, Profile>,
    pub triggers: Triggers,
}

/// What a `connectionProfile` may change.
#[derive(Clone, Debug, Default)]
pub struct Profile {
    pub model: Option<String>,
    pub instructions: Option<String>,
    pub max_steps: Option<u32>,
    pub timeout: Option<Duration>,
}

#[derive(Clone, Debug)]
pub enum AgentTool {
    Builtin(ToolName),
    Script { name: String, description: String, script: Script, schema: Schema },
}

#[derive(Clone, Debug, Default)]
pub struct Triggers {
    pub http: Option<Http>,
    /// By path.
    pub webhooks: BTreeMap<String, Event>,
    pub github: Vec<Github>,
    pub crons: Vec<Schedule>,
}

/// Opens the agent to the API, the console and MCP.
#[derive(Clone, Debug)]
pub struct Http {
    pub schema: Option<Schema>,
    pub trigger: Trigger,
}

#[derive(Clone, Debug)]
pub struct Github {
    pub id: String,
    /// Each an event, or an event and an action with a dot between them.
    pub events: Vec<String>,
    pub bots: bool,
    pub event: Event,
}

impl Profile {
    fn read(fields: &mut Fields) -> Option<Self> {
        Some(Self {
            model: fields
                .get("model")
                .and_then(|node| node.text().inspect(|name| node.refer(Reference::Model(name.clone())))),
            instructions: fields.get("instructions").and_then(|node| node.any_text()),
            max_steps: fields.whole("maxSteps", 1..=10_000),
            timeout: fields
                .seconds("timeoutSeconds", 1..=u32::MAX)
                .map(|seconds| Duration::from_secs(seconds.into())),
        })
    }

    pub fn or(self, usual: &Self) -> Self {
        let usual = usual.clone();
        Self {
            model: self.model.or(usual.model),
            instructions: self.instructions.or(usual.instructions),
            max_steps: self.max_steps.or(usual.max_steps),
            timeout: self.timeout.or(usual.timeout),
        }
    }
}

impl AgentTool {
    pub fn name(&self) -> &str {
        match self {
            Self::Builtin(tool) => crate::Word::word(*tool),
            Self::Script { name, .. } => name,
        }
    }

    fn read(node: Node) -> Option<Self> {
        if node.value.is_string() {
            return ToolName::read(node).map(Self::Builtin);
        }
        node.object(|fields| {
            let own_name = |name: &str| match name.len() <= 64
                && name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'))
            {
                true if ToolName::named(name).is_ok() => Err(format!("`{name}` is one of oncue's own tools")),
                true => Ok(name.to_owned()),
                false => Err("models take names of up to 64 letters, digits, `_` and `-`".to_owned()),
            };
            let name = fields
                .require("name", "close_issue")
                .and_then(|node| node.parsed(own_name, "Choose another name"));
            let description = fields.get("description").and_then(|node| node.any_text()).unwrap_or_default();
            let schema = fields
                .get("schema")
                .map_or_else(|| Schema::compile(&json!({"type": "object"})).ok(), Schema::read);
            let script = fields
                .require("script", "scripts/close.js")
                .and_then(|node| Parsed::beside_nothing().script(&node));
            Some(Self::Script { name: name?, description, script: script?, schema: schema? })
        })
    }
}

impl Recipe {
    /// The trigger that opens it to callers, if it has one that is enabled.
    pub fn http(&self) -> Option<&Http> {
        self.triggers.http.as_ref().filter(|http| http.trigger.enabled)
    }

    pub fn read(name: &Name, fields: &mut Fields) -> Option<Self> {
        let (tuning, engine) = (Profile::read(fields)?, fields.word("engine").unwrap_or_default());
        if tuning.model.is_none() && fields.get("model").is_none() {
            fields.node.refer(Reference::Model("default".into()));
        }
        let mut names = BTreeSet::new();
        let tools = fields.list("tools", |node| match AgentTool::read(node.clone())? {
            _ if engine == AgentEngine::Single => node.reject(
                Code::BadValue,
                "`engine: single` makes one call and uses no tools",
                "Write `engine: agent`",
            ),
            tool if !names.insert(tool.name().to_owned()) => {
                node.reject(Code::DuplicateKey, format!("`{}` is listed twice", tool.name()), "Keep one")
            }
            tool => Some(tool),
        });
        let approve = fields.list("approve", |node| match node.text()? {
            tool if names.contains(&tool) => Some(tool),
            tool => node.reject(
                Code::NotFound,
                format!("`{tool}` is not among this recipe's `tools`"),
                "List it there, or remove it here",
            ),
        });
        let mut triggers = Triggers::default();
        fields.list("triggers", |node| node.object(|fields| triggers.read(name, fields)));
        Some(Self {
            description: fields.get("description").and_then(|node| node.any_text()),
            engine,
            tuning,
            tools,
            approve,
            output_schema: fields.get("outputSchema").and_then(Schema::read),
            profiles: fields.entries("profiles", |_, node| node.object(Profile::read)),
            triggers,
        })
    }
}

impl Triggers {
    fn read(&mut self, recipe: &Name, fields: &mut Fields) -> Option<()> {
        let runs = Runs::Given(Work::recipe(recipe.clone()));
        let kinds = ["http", "webhook", "cron", "github"];
        let given: Vec<_> =
            kinds.into_iter().filter_map(|kind| Some((kind, fields.get_even_if_empty(kind)?))).collect();
        let [(kind, node)] = &given[..] else {
            let code = if given.is_empty() { Code::NoneSet } else { Code::MultipleSet };
            return fields.node.reject(
                code,
                "a trigger is of exactly one kind",
                "Start it with one of `http`, `webhook`, `cron` and `github`",
            );
        };
        let is_new = node.object_or_empty(|fields| match *kind {
            "http" => {
                let schema = fields.get("schema").and_then(Schema::read);
                Some(
                    self.http
                        .replace(Http {
                            schema,
                            trigger: Trigger::read(fields, &["payload", "settings"], &runs)?,
                        })
                        .is_none(),
                )
            }
            "webhook" => {
                let path = fields
                    .require("path", "/issues")
                    .and_then(|node| node.parsed(webhook_path, "Write it like /issues"));
                let event = Event::read_for(fields, None, &runs);
                Some(self.webhooks.insert(path?, event?).is_none())
            }
            "cron" => {
                let schedule = Schedule::read_for(fields, &runs)?;
                let is_new = self.crons.iter().all(|other| other.own_trigger != schedule.own_trigger);
                self.crons.push(schedule);
                Some(is_new)
            }
            _ => {
                let github = Github::read(fields, &runs)?;
                let is_new = self.github.iter().all(|other| other.id != github.id);
                self.github.push(github);
                Some(is_new)
            }
        })?;
        let remedy = if *kind == "github" { "Give one of them an `id`" } else { "Keep one of them" };
        is_new.then_some(()).or_else(|| {
            node.reject(Code::DuplicateKey, format!("the recipe has this `{kind}` trigger twice"), remedy)
        })
    }
}

fn webhook_path(text: &str) -> Result<String, String> {
    let is_plain =
        text.starts_with('/') && text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    is_plain
        .then(|| format!("/{}", text.trim_matches('/')))
        .ok_or_else(|| "a path starts with `/` and takes letters, digits, `-`, `_` and `.`".into())
}

/// GitHub adds events, so any name is valid.
fn github_event(node: &Node) -> Option<String> {
    let text = node.text()?.to_lowercase();
    if let Some(meant) = slip_for(text.split('.').next().unwrap_or_default(), GITHUB_EVENTS.iter().copied()) {
        node.warn(format!("GitHub calls this event `{meant}`"), "Correct it");
    }
    Some(text)
}

impl Github {
    fn read(fields: &mut Fields, runs: &Runs) -> Option<Self> {
        fields.node.refer(Reference::GithubSecret);
        let events =
            fields.require("events", "[issues.opened]").map(|node| node.list(|event| github_event(&event)));
        let (id, bots) = (fields.text("id"), fields.flag("bots").unwrap_or(false));
        for name in ["respond", "wait", "methods"] {
            fields.refuse(
                name,
                Code::BadValue,
                "has no place here, as all github triggers share one reply",
                "Use a `webhook` trigger",
            );
        }
        let event = Event::read_for(fields, Some(Auth::of(Provider::Github, Vec::new())), runs);
        let events = events?;
        Some(Self { id: id.unwrap_or_else(|| events.join(",")), events, bots, event: event? })
    }

    pub fn trigger_id(&self) -> TriggerId {
        TriggerId::RecipeGithub(self.events.join(","))
    }

    pub fn listens_for(&self, event: &str, action: Option<&str>) -> bool {
        self.events.iter().any(|wanted| match wanted.split_once('.') {
            Some((name, verb)) => name == event && (verb == "*" || Some(verb) == action),
            None => wanted == event || wanted == "*",
        })
    }
}
