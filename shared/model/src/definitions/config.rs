//! oncue.yaml.

use std::collections::BTreeMap;

use serde_json::value::RawValue;

use crate::definitions::access::{Oidc, Token};
use crate::definitions::auth::{Auth, Provider};
use crate::definitions::connection::Connection;
use crate::definitions::environment::Environment;
use crate::definitions::host::HostPattern;
use crate::definitions::models::Model;
use crate::parse::reader::{Fields, Node};
use crate::values::name::Name;
use crate::values::secret::SecretName;
use crate::{Json, json};

pub const FILE: &str = "oncue.yaml";

/// More bytecode instructions than boa executes in the longest timeout.
pub const STATEMENT_LIMIT: u64 = 1_000_000_000_000;

#[derive(Clone, Debug)]
pub struct Config {
    pub project: Name,
    pub owner: Option<String>,
    pub kits: Vec<String>,
    pub tenant: Option<String>,
    /// An object.
    pub settings: Json,
    pub statement_limit: u64,
    /// The only secrets that scripts and steps can read.
    pub secrets: Vec<SecretName>,
    pub allow_hosts: Vec<HostPattern>,
    pub connections: BTreeMap<String, Connection>,
    pub workspaces: Vec<Name>,
    pub publish_events: bool,
    pub retention_days: u32,
    pub models: BTreeMap<String, Model>,
    pub tokens: Vec<Token>,
    pub oidc: Option<Oidc>,
    /// For `/webhooks/github`.
    pub github: Option<Auth>,
    /// Where the outside reaches oncue, without a `/` at its end.
    pub public_url: Option<String>,
    pub environments: BTreeMap<String, Environment>,
}

impl Config {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let project = fields.get("project").and_then(|node| node.parsed(str::parse, "Choose another name"));
        let settings = fields.get("settings");
        Some(Self {
            project: project.unwrap_or_else(Name::default_project),
            owner: fields.text("owner"),
            kits: fields.list("kits", |node| node.text()),
            tenant: fields.text("tenant"),
            settings: settings.as_ref().and_then(Node::map).map_or_else(Json::empty_object, Json::of),
            statement_limit: settings.and_then(statement_limit).unwrap_or(STATEMENT_LIMIT),
            secrets: fields.list("secrets", SecretName::read),
            allow_hosts: fields.list("allowHosts", HostPattern::read),
            connections: fields.entries("connections", |_, node| node.object(Connection::read)),
            workspaces: fields.list("workspaces", |node| node.parsed(str::parse, "Choose another name")),
            publish_events: fields.flag("publishEvents").unwrap_or(false),
            models: fields.entries("models", |_, node| node.object(Model::read)),
            tokens: Token::read_all(fields),
            oidc: fields.object("oidc", Oidc::read),
            github: fields
                .object("github", |fields| Some(Auth::of(Provider::Github, Auth::secrets(fields)?))),
            public_url: fields.get("publicUrl").and_then(public_url),
            environments: fields.entries("environments", |_, node| node.object_or_empty(Environment::read)),
            retention_days: fields.whole("retentionDays", 7..=3650).unwrap_or(30),
        })
    }

    /// A dotted key names a setting of that very name, or else one inside nested maps.
    pub fn setting(&self, key: &str) -> Option<&RawValue> {
        let settings = self.settings.raw();
        json::at(settings, &[key]).or_else(|| json::at(settings, &key.split('.').collect::<Vec<_>>()))
    }
}

pub(crate) fn public_url(node: Node) -> Option<String> {
    let parse = |text: &str| url::Url::parse(text).map(|_| text.trim_end_matches('/').to_owned());
    node.parsed(parse, "Write it like https://hooks.example.com")
}

pub(crate) fn statement_limit(settings: Node) -> Option<u64> {
    let node = settings
        .member("script.statementLimit")
        .or_else(|| settings.member("script")?.member("statementLimit"))?;
    node.number(1.0..=1e15).map(|limit| limit as u64)
}
