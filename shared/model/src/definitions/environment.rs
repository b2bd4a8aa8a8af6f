//! `environments` in oncue.yaml: what differs from one deployment of a project to another.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::Json;
use crate::definitions::config::{self, Config};
use crate::definitions::connection::Connection;
use crate::definitions::host::HostPattern;
use crate::definitions::models::Model;
use crate::parse::reader::{Fields, Node, Reference};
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

fn definition(node: Node) -> Option<(Folder, Name)> {
    let parse = |text: &str| {
        let (folder, name) = Folder::of(text)
            .or_else(|| text.split_once('/').and_then(|(folder, name)| Some((folder.parse().ok()?, name))))
            .filter(|(folder, _)| *folder != Folder::Workflows)
            .ok_or_else(|| format!("`{text}` is not an event, a schedule, a hook or a recipe"))?;
        Ok::<_, String>((folder, name.parse::<Name>()?))
    };
    let (folder, name) = node.parsed(parse, "Write it like schedules/briefing")?;
    node.refer(Reference::Definition(folder, name.to_string()));
    Some((folder, name))
}

/// Maps are merged, and any other value replaces.
fn merge(base: &mut Value, over: &Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.iter().for_each(|(name, value)| merge(base.entry(name).or_insert(Value::Null), value));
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
            disable: fields.list("disable", definition),
        })
    }

    pub(crate) fn apply_to(self, config: &mut Config) {
        let mut settings = config.settings.read().unwrap_or_default();
        merge(&mut settings, &self.settings);
        config.settings = Json::of(&settings);
        config.statement_limit = self.statement_limit.unwrap_or(config.statement_limit);
        config.allow_hosts = self.allow_hosts.unwrap_or(std::mem::take(&mut config.allow_hosts));
        config.connections.extend(self.connections);
        config.models.extend(self.models);
        config.public_url = self.public_url.or(config.public_url.take());
    }
}
