//! The canned replies of a test, and the record of what asked for them.

use std::collections::VecDeque;

use bytes::Bytes;
use oncue_model::definitions::scenario::{CannedCommand, CannedMessage, CannedReply, Scenario};
use oncue_model::values::conversation::{Message, ToolCall};
use oncue_runner::StandIn;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

pub struct Outside {
    replies: Mutex<Vec<CannedReply>>,
    messages: Mutex<VecDeque<CannedMessage>>,
    commands: Mutex<VecDeque<CannedCommand>>,
    requests: Mutex<Vec<Value>>,
    /// What the test had no answer for. A script may swallow the error, and the test must still fail.
    gaps: Mutex<Vec<String>>,
}

impl Outside {
    pub fn new(scenario: &Scenario) -> Self {
        let (replies, messages) =
            (scenario.http.clone().into(), VecDeque::from(scenario.models.clone()).into());
        Self {
            replies,
            messages,
            commands: VecDeque::from(scenario.shell.clone()).into(),
            requests: Mutex::default(),
            gaps: Mutex::default(),
        }
    }

    fn gap(&self, what: String) -> String {
        let mut gaps = self.gaps.lock();
        if !gaps.contains(&what) {
            gaps.push(what.clone());
        }
        what
    }

    /// The requests that were made, and what was amiss.
    pub fn report(&self) -> (Vec<Value>, Vec<String>) {
        let counted =
            self.replies.lock().iter().filter_map(|canned| canned.times).map(|times| times as usize).sum();
        for (field, left) in
            [("http", counted), ("models", self.messages.lock().len()), ("shell", self.commands.lock().len())]
        {
            (left > 0).then(|| self.gap(format!("{field}: {left} of the replies were never asked for")));
        }
        (self.requests.lock().clone(), self.gaps.lock().clone())
    }
}

fn described(request: &http::Request<Bytes>) -> Value {
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| (name.to_string(), json!(String::from_utf8_lossy(value.as_bytes()))));
    let fields = |text: &[u8]| form_urlencoded::parse(text).collect::<Value>();
    let (uri, body) = (request.uri(), request.body());
    let is_form =
        request.headers().get("content-type").is_some_and(|kind| kind == "application/x-www-form-urlencoded");
    json!({
        "method": request.method().as_str(),
        "url": uri.to_string().split('?').next(),
        "query": fields(uri.query().unwrap_or_default().as_bytes()),
        "headers": headers.collect::<Map<_, _>>(),
        "body": String::from_utf8_lossy(body),
        "json": serde_json::from_slice::<Value>(body).ok(),
        "form": is_form.then(|| fields(body)),
    })
}

impl StandIn for Outside {
    fn reply(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String> {
        self.requests.lock().push(described(&request));
        let (mut replies, method, url) = (self.replies.lock(), request.method(), request.uri().to_string());
        let canned = replies.iter_mut().find(|canned| canned.answers(method.as_str(), &url));
        let canned = canned.ok_or_else(|| self.gap(format!("http: there is no reply for {method} {url}")))?;
        canned.times = canned.times.map(|times| times - 1);
        let reply = canned
            .headers
            .iter()
            .fold(http::Response::builder(), |reply, (name, value)| reply.header(name, value));
        reply
            .status(canned.status)
            .body(canned.body.clone().into())
            .map_err(|error| self.gap(format!("http: {}: {error}", canned.url)))
    }

    fn command(&self) -> Option<CannedCommand> {
        self.commands.lock().pop_front()
    }

    fn say(&self, conversation: &[Message]) -> Result<(String, Vec<ToolCall>), String> {
        let last = || conversation.last().map(Message::transcript).unwrap_or_default();
        let canned = self.messages.lock().pop_front();
        let canned = canned
            .ok_or_else(|| self.gap(format!("models: there is no reply left for: {:.300}", last().trim())))?;
        let id = |index| format!("call-{}-{index}", conversation.len());
        let calls = canned.calls.into_iter().enumerate().map(|(index, (name, arguments))| ToolCall {
            id: id(index),
            name,
            arguments,
        });
        Ok((canned.text, calls.collect()))
    }
}
