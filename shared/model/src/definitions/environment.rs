//! `environments` in oncue.yaml: what differs from one deployment of a project to another.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Json;
use crate::definitions::config::{self, Config};
use crate::definitions::connection::Connection;
use crate::definitions::host::HostPattern;
use crate::definitions::models::Model;
use crate::parse::reader::{Fields, Node};
use crate::parse::reference::Reference;
use crate::values::folder::Folder;
use crate::values::name::Name;

/// The document of a revision that names its environment. No file can have this path.
pub const CHOICE: &str = ".environment";

#[derive(Clone, Debug, Default)]
pub struct Environment {
    settings: Value,
    statement_limit: Option<u64>,
    allow_hosts: Option<Vec<HostPattern>>,
    connections: BTreeMap<String, Connection>,
    models: BTreeMap<String, Model>,
    public_url: Option<String>,
    pub disable: Vec<(Folder, Name)>,
}

/// Takes `schedules/briefing` as well as `schedules/briefing.yaml`.
fn parse_disabled(text: &str) -> Result<(Folder, Name), String> {
    let without_extension = || {
        let (folder, name) = text.split_once('/')?;
        Some((folder.parse::<Folder>().ok()?, name))
    };
    match Folder::of(text).or_else(without_extension) {
        Some((folder, name)) if folder != Folder::Workflows => Ok((folder, name.parse()?)),
        _ => Err(format!("`{text}` is not an event, a schedule, a hook or a recipe")),
    }
}

/// Reads an item of `disable`.
fn read_disabled(node: Node) -> Option<(Folder, Name)> {
    let (folder, name) = node.parsed(parse_disabled, "Write it like schedules/briefing")?;
    node.refer(Reference::Definition(folder, name.to_string()));
    Some((folder, name))
}

/// Maps are merged, and any other value replaces.
fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            for (name, value) in over {
                merge(base.entry(name).or_insert(Value::Null), value);
            }
        }
        (base, over) => *base = over.clone(),
    }
}

impl Environment {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let settings = fields.get("settings");
        Some(Self {
            settings: settings.as_ref().and_then(Node::map).cloned().unwrap_or_default().into(),
            statement_limit: settings.and_then(config::statement_limit),
            allow_hosts: fields.get("allowHosts").map(|node| node.list(HostPattern::read)),
            connections: fields.entries("connections", |_, node| node.object(Connection::read)),
            models: fields.entries("models", |_, node| node.object(Model::read)),
            public_url: fields.get("publicUrl").and_then(config::public_url),
            disable: fields.list("disable", read_disabled),
        })
    }

    pub(crate) fn apply_to(self, config: &mut Config) {
        let mut settings = config.settings.read().unwrap_or_default();
        merge(&mut settings, &self.settings);
        config.settings = Json::of(&settings);
        if let Some(limit) = self.statement_limit {
            config.statement_limit = limit;
        }
        if let Some(hosts) = self.allow_hosts {
            config.allow_hosts = hosts;
        }
        config.connections.extend(self.connections);
        config.models.extend(self.models);
        if let Some(url) = self.public_url {
            config.public_url = Some(url);
        }
    }
}
