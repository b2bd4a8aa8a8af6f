//! A file in recipes/: an LLM agent, and the triggers of its own.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::json;

use crate::Word;
use crate::definitions::action::{Parsed, Script, Work};
use crate::definitions::auth::{Auth, Provider};
use crate::definitions::event::Event;
use crate::definitions::schedule::Schedule;
use crate::definitions::trigger::{ActionSource, Trigger};
use crate::parse::problem::Code;
use crate::parse::reader::{Fields, Node};
use crate::parse::reference::Reference;
use crate::parse::schema::Schema;
use crate::parse::typos::{GITHUB_EVENTS, typo_for};
use crate::values::name::Name;
use crate::values::target::AgentEngine;
use crate::values::tool::ToolName;
use crate::values::trigger_id::TriggerId;

#[derive(Clone, Debug, Default)]
pub struct Recipe {
    pub description: Option<String>,
    pub engine: AgentEngine,
    /// The settings that apply unless a profile changes them.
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
        let model = fields.get("model").and_then(|node| {
            let name = node.text()?;
            node.refer(Reference::Model(name.clone()));
            Some(name)
        });
        let instructions = fields.get("instructions").and_then(|node| node.any_text());
        let max_steps = fields.whole("maxSteps", 1..=10_000);
        let seconds = fields.seconds("timeoutSeconds", 1..=u32::MAX);
        let timeout = seconds.map(|seconds| Duration::from_secs(seconds.into()));
        Some(Self { model, instructions, max_steps, timeout })
    }

    /// This profile, with whatever it leaves out taken from `defaults`.
    pub fn or(self, defaults: &Self) -> Self {
        let defaults = defaults.clone();
        Self {
            model: self.model.or(defaults.model),
            instructions: self.instructions.or(defaults.instructions),
            max_steps: self.max_steps.or(defaults.max_steps),
            timeout: self.timeout.or(defaults.timeout),
        }
    }
}

impl AgentTool {
    pub fn name(&self) -> &str {
        match self {
            Self::Builtin(tool) => tool.word(),
            Self::Script { name, .. } => name,
        }
    }

    fn read(node: Node) -> Option<Self> {
        if node.value.is_string() {
            return ToolName::read(node).map(Self::Builtin);
        }
        node.object(Self::read_script)
    }

    fn read_script(fields: &mut Fields) -> Option<Self> {
        let name = fields
            .require("name", "close_issue")
            .and_then(|node| node.parsed(script_tool_name, "Choose another name"));
        let description = fields.get("description").and_then(|node| node.any_text()).unwrap_or_default();
        let schema = match fields.get("schema") {
            Some(node) => Schema::read(node),
            None => Schema::compile(&json!({"type": "object"})).ok(),
        };
        let script =
            fields.require("script", "scripts/close.js").and_then(|node| Parsed::empty().script(&node));
        Some(Self::Script { name: name?, description, script: script?, schema: schema? })
    }
}

fn script_tool_name(name: &str) -> Result<String, String> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
    if name.len() > 64 || !is_plain {
        return Err("models take names of up to 64 letters, digits, `_` and `-`".to_owned());
    }
    if ToolName::named(name).is_ok() {
        return Err(format!("`{name}` is one of oncue's own tools"));
    }
    Ok(name.to_owned())
}

impl Recipe {
    /// The trigger that opens it to callers, if it has one that is enabled.
    pub fn http(&self) -> Option<&Http> {
        self.triggers.http.as_ref().filter(|http| http.trigger.enabled)
    }

    pub fn read(name: &Name, fields: &mut Fields) -> Option<Self> {
        let tuning = Profile::read(fields)?;
        let engine = fields.word("engine").unwrap_or_default();
        if fields.get("model").is_none() {
            fields.node.refer(Reference::Model("default".into()));
        }
        let mut tool_names = BTreeSet::new();
        let tools = fields.list("tools", |node| {
            let tool = AgentTool::read(node.clone())?;
            if engine == AgentEngine::Single {
                let message = "`engine: single` makes one call and uses no tools";
                return node.reject(Code::BadValue, message, "Write `engine: agent`");
            }
            if !tool_names.insert(tool.name().to_owned()) {
                let message = format!("`{}` is listed twice", tool.name());
                return node.reject(Code::DuplicateKey, message, "Keep one");
            }
            Some(tool)
        });
        let approve = fields.list("approve", |node| {
            let tool = node.text()?;
            if !tool_names.contains(&tool) {
                let message = format!("`{tool}` is not among this recipe's `tools`");
                return node.reject(Code::NotFound, message, "List it there, or remove it here");
            }
            Some(tool)
        });
        let mut triggers = Triggers::default();
        fields.list("triggers", |node| node.object(|fields| triggers.add(name, fields)));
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
    /// Reads one item of `triggers`, and adds it.
    fn add(&mut self, recipe: &Name, fields: &mut Fields) -> Option<()> {
        let action_source = ActionSource::Given(Work::recipe(recipe.clone()));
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
            "http" => self.add_http(fields, &action_source),
            "webhook" => self.add_webhook(fields, &action_source),
            "cron" => self.add_cron(fields, &action_source),
            _ => self.add_github(fields, &action_source),
        })?;
        if !is_new {
            let message = format!("the recipe has this `{kind}` trigger twice");
            let remedy = if *kind == "github" { "Give one of them an `id`" } else { "Keep one of them" };
            return node.reject(Code::DuplicateKey, message, remedy);
        }
        Some(())
    }

    // Each of the following tells whether the trigger is new, and gives `None` if it cannot be read.

    fn add_http(&mut self, fields: &mut Fields, action_source: &ActionSource) -> Option<bool> {
        let schema = fields.get("schema").and_then(Schema::read);
        let trigger = Trigger::read(fields, &["payload", "settings"], action_source)?;
        let is_new = self.http.is_none();
        self.http = Some(Http { schema, trigger });
        Some(is_new)
    }

    fn add_webhook(&mut self, fields: &mut Fields, action_source: &ActionSource) -> Option<bool> {
        let path = fields
            .require("path", "/issues")
            .and_then(|node| node.parsed(webhook_path, "Write it like /issues"));
        let event = Event::read_for(fields, None, action_source);
        let previous = self.webhooks.insert(path?, event?);
        Some(previous.is_none())
    }

    fn add_cron(&mut self, fields: &mut Fields, action_source: &ActionSource) -> Option<bool> {
        let schedule = Schedule::read_for(fields, action_source)?;
        let is_new = self.crons.iter().all(|other| other.own_trigger != schedule.own_trigger);
        self.crons.push(schedule);
        Some(is_new)
    }

    fn add_github(&mut self, fields: &mut Fields, action_source: &ActionSource) -> Option<bool> {
        let github = Github::read(fields, action_source)?;
        let is_new = self.github.iter().all(|other| other.id != github.id);
        self.github.push(github);
        Some(is_new)
    }
}

fn webhook_path(text: &str) -> Result<String, String> {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "/-_.".contains(c));
    if !text.starts_with('/') || !is_plain {
        return Err("a path starts with `/` and takes letters, digits, `-`, `_` and `.`".into());
    }
    Ok(format!("/{}", text.trim_matches('/')))
}

/// Any name is valid, because GitHub keeps adding events. A likely typo gets a warning.
fn github_event(node: &Node) -> Option<String> {
    let text = node.text()?.to_lowercase();
    let without_action = text.split('.').next().unwrap_or_default();
    if let Some(meant) = typo_for(without_action, GITHUB_EVENTS) {
        node.warn(format!("GitHub calls this event `{meant}`"), "Correct it");
    }
    Some(text)
}

impl Github {
    fn read(fields: &mut Fields, action_source: &ActionSource) -> Option<Self> {
        fields.node.refer(Reference::GithubSecret);
        let events =
            fields.require("events", "[issues.opened]").map(|node| node.list(|event| github_event(&event)));
        let id = fields.text("id");
        let bots = fields.flag("bots").unwrap_or(false);
        for name in ["respond", "wait", "methods"] {
            fields.refuse(
                name,
                Code::BadValue,
                "has no place here, as all github triggers share one reply",
                "Use a `webhook` trigger",
            );
        }
        let event = Event::read_for(fields, Some(Auth::of(Provider::Github, Vec::new())), action_source);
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
