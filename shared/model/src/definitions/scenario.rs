//! A file in tests/: what happens to a project, what the outside answers, and what must come of it.

use std::time::Duration;

use serde_json::{Map, Value};

use crate::parse::problem::Code;
use crate::parse::reader::Fields;
use crate::parse::reference::Reference;
use crate::values::name::InnerPath;
use crate::values::outcome::{Outcome, Status};
use crate::values::time::in_words;
use crate::{Json, Time};

#[derive(Clone, Debug)]
pub struct Scenario {
    pub name: Option<String>,
    pub now: Option<Time>,
    pub secrets: Vec<(String, String)>,
    pub first: Stimulus,
    pub deliveries: Vec<Stimulus>,
    pub answers: Vec<CannedAnswer>,
    pub http: Vec<CannedReply>,
    pub models: Vec<CannedMessage>,
    pub shell: Vec<CannedCommand>,
    pub expect: Expected,
}

/// A delivery, or a start by hand.
#[derive(Clone, Debug)]
pub struct Stimulus {
    /// From the beginning of the test.
    pub after: Duration,
    pub trigger: String,
    pub payload: Option<Json>,
    pub payload_file: Option<InnerPath>,
    pub params: Option<Value>,
    pub headers: Vec<(String, String)>,
}

#[derive(Clone, Debug)]
pub struct CannedAnswer {
    /// From when the question was asked.
    pub after: Duration,
    /// The body for the inbox's route.
    pub body: Value,
}

#[derive(Clone, Debug)]
pub struct CannedReply {
    pub method: Option<String>,
    /// `*` stands for any text.
    pub url: String,
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// How many requests it answers, if not all.
    pub times: Option<u32>,
}

#[derive(Clone, Debug)]
pub struct CannedMessage {
    pub text: String,
    /// Tools and their arguments.
    pub calls: Vec<(String, Json)>,
}

#[derive(Clone, Debug)]
pub struct CannedCommand {
    pub exit_code: u32,
    pub stdout: String,
    pub stderr: String,
}

/// The members that the test names, to be compared with those of what happened.
#[derive(Clone, Debug)]
pub struct Expected(pub Map<String, Value>);

/// `*` in the pattern stands for any text.
pub fn is_like(pattern: &str, text: &str) -> bool {
    wildmatch::WildMatchPattern::<'*', '\0'>::new(pattern).matches(text)
}

fn texts(fields: &mut Fields, name: &'static str) -> Vec<(String, String)> {
    fields.entries(name, |_, node| node.any_text())
}

fn after(fields: &mut Fields) -> Duration {
    fields.get("after").and_then(|node| node.duration()).unwrap_or_default()
}

fn at_most_one(fields: &Fields, names: &[&str]) {
    if names.iter().filter_map(|name| fields.node.member(name)).count() > 1 {
        let message = format!("{} has more than one of: {}", fields.node.label(), names.join(", "));
        fields.node.report(Code::MultipleSet, message, "Keep one of them");
    }
}

impl Stimulus {
    fn read(fields: &mut Fields, after: Duration) -> Option<Self> {
        at_most_one(fields, &["payload", "payloadFile"]);
        let payload_file = fields.get("payloadFile").and_then(|node| {
            let path: InnerPath = node.parsed(str::parse, "Give its path from the project's folder")?;
            node.refer(Reference::Script(path.to_string()));
            Some(path)
        });
        let payload = fields.get("payload").map(|node| Json::of(node.value));
        let params = fields.get("params").and_then(|node| node.map().cloned()).map(Value::from);
        let headers = texts(fields, "headers");
        let trigger = fields.require("trigger", "events/github")?.text()?;
        let stimulus = Self { after, trigger, payload, payload_file, params, headers };
        if stimulus.is_delivery() {
            fields.refuse("params", Code::BadValue, "is not part of a delivery", "Remove it");
        } else {
            fields.refuse("headers", Code::BadValue, "is only part of a delivery", "Remove it");
        }
        Some(stimulus)
    }

    pub fn is_delivery(&self) -> bool {
        self.trigger.starts_with('/') || self.trigger.starts_with("events/")
    }
}

impl CannedAnswer {
    fn read(fields: &mut Fields) -> Option<Self> {
        let approved = fields.flag("approved");
        let choice = fields.text("choice");
        let text = fields.text("text");
        let body = serde_json::json!({"approved": approved, "choice": choice, "text": text});
        Some(Self { after: after(fields), body })
    }
}

impl CannedReply {
    fn read(fields: &mut Fields) -> Option<Self> {
        at_most_one(fields, &["json", "body"]);
        let mut headers = texts(fields, "headers");
        let json = fields.get("json");
        if json.is_some() {
            headers.insert(0, ("content-type".into(), "application/json".into()));
        }
        let body = fields.get("body").and_then(|node| node.any_text());
        let method = fields.text("method");
        let times = fields.whole("times", 1..=u32::MAX);
        let status = fields.whole("status", 200..=599).unwrap_or(200) as u16;
        Some(Self {
            url: fields.require("url", "https://api.example.com/*")?.text()?,
            body: json.map(|node| node.value.to_string()).or(body).unwrap_or_default(),
            method,
            status,
            headers,
            times,
        })
    }

    pub fn answers(&self, method: &str, url: &str) -> bool {
        let url = if self.url.contains('?') { url } else { url.split('?').next().unwrap_or(url) };
        self.times != Some(0)
            && self.method.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(method))
            && is_like(&self.url, url)
    }
}

impl CannedMessage {
    fn read(fields: &mut Fields) -> Option<Self> {
        at_most_one(fields, &["text", "json"]);
        let text = fields.get("text").and_then(|node| node.any_text());
        let call = |fields: &mut Fields| {
            let arguments =
                fields.get("arguments").map_or_else(Json::empty_object, |node| Json::of(node.value));
            Some((fields.require("tool", "http_request")?.text()?, arguments))
        };
        Some(Self {
            text: fields.get("json").map(|node| node.value.to_string()).or(text).unwrap_or_default(),
            calls: fields.list("calls", |node| node.object(call)),
        })
    }
}

impl CannedCommand {
    fn read(fields: &mut Fields) -> Option<Self> {
        let stdout = fields.get("stdout").and_then(|node| node.any_text()).unwrap_or_default();
        let stderr = fields.get("stderr").and_then(|node| node.any_text()).unwrap_or_default();
        Some(Self { exit_code: fields.whole("exitCode", 0..=255).unwrap_or(0), stdout, stderr })
    }
}

impl Expected {
    fn read(fields: &mut Fields) -> Option<Self> {
        let mut members = Map::new();
        let mut note = |name: &str, value: Option<Value>| {
            if let Some(value) = value {
                members.insert(name.to_owned(), value);
            }
        };
        note("status", fields.word::<Status>("status").map(|status| status.to_string().into()));
        note("runs", fields.whole("runs", 0..=u32::MAX).map(Value::from));
        note("failedRuns", fields.whole("failedRuns", 0..=u32::MAX).map(Value::from));
        note("outcome", fields.word::<Outcome>("outcome").map(|outcome| outcome.to_string().into()));
        let took = fields.get("took").and_then(|node| node.duration());
        note("took", took.map(|took| in_words(took).into()));
        for name in ["output", "reply"] {
            note(name, fields.get(name).map(|node| node.value.clone()));
        }
        for name in ["states", "requests", "tools"] {
            note(name, fields.get(name).map(|node| node.list(|item| Some(item.value.clone())).into()));
        }
        if members.is_empty() {
            return fields.node.reject(Code::NoneSet, "the test expects nothing", "Add `status: completed`");
        }
        Some(Self(members))
    }
}

impl Scenario {
    pub fn read(fields: &mut Fields) -> Option<Self> {
        let later = |fields: &mut Fields| {
            let after = after(fields);
            Stimulus::read(fields, after)
        };
        let first = Stimulus::read(fields, Duration::ZERO);
        let expect =
            fields.require("expect", "{status: completed}").and_then(|node| node.object(Expected::read));
        let name = fields.text("name");
        let secrets = texts(fields, "secrets");
        let now = fields.get("now").and_then(|node| node.parsed(str::parse, "Write it in RFC 3339"));
        let deliveries = fields.list("deliveries", |node| node.object(later));
        let answers = fields.list("answers", |node| node.object(CannedAnswer::read));
        let http = fields.list("http", |node| node.object(CannedReply::read));
        let models = fields.list("models", |node| node.object(CannedMessage::read));
        let shell = fields.list("shell", |node| node.object_or_empty(CannedCommand::read));
        Some(Self {
            shell,
            name,
            now,
            secrets,
            first: first?,
            deliveries,
            answers,
            http,
            models,
            expect: expect?,
        })
    }
}
