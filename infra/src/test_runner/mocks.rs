//! A test's canned replies for HTTP requests, models and shell commands, and a record of the requests made.

use std::collections::VecDeque;

use bytes::Bytes;
use oncue_model::definitions::scenario::{CannedCommand, CannedMessage, CannedReply, Scenario};
use oncue_model::values::conversation::{Message, ToolCall};
use oncue_runner::StandIn;
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

pub struct Mocks {
    replies: Mutex<Vec<CannedReply>>,
    messages: Mutex<VecDeque<CannedMessage>>,
    commands: Mutex<VecDeque<CannedCommand>>,
    requests: Mutex<Vec<Value>>,
    /// The calls that had no canned reply. A script may swallow the error, and the test must still fail.
    mismatches: Mutex<Vec<String>>,
}

impl Mocks {
    pub fn new(scenario: &Scenario) -> Self {
        Self {
            replies: Mutex::new(scenario.http.clone()),
            messages: Mutex::new(scenario.models.clone().into()),
            commands: Mutex::new(scenario.shell.clone().into()),
            requests: Mutex::default(),
            mismatches: Mutex::default(),
        }
    }

    /// Records the message once, and gives it back to be the call's error.
    fn record_mismatch(&self, message: String) -> String {
        let mut mismatches = self.mismatches.lock();
        if !mismatches.contains(&message) {
            mismatches.push(message.clone());
        }
        message
    }

    pub fn requests(&self) -> Vec<Value> {
        self.requests.lock().clone()
    }

    /// The calls that had no reply, and the replies that had no call.
    pub fn mismatches(&self) -> Vec<String> {
        let mut mismatches = self.mismatches.lock().clone();
        let http: usize =
            self.replies.lock().iter().filter_map(|canned| canned.times).map(|times| times as usize).sum();
        let models = self.messages.lock().len();
        let shell = self.commands.lock().len();
        for (field, unused) in [("http", http), ("models", models), ("shell", shell)] {
            if unused > 0 {
                mismatches.push(format!("{field}: {unused} of the replies were never asked for"));
            }
        }
        mismatches
    }
}

fn described(request: &http::Request<Bytes>) -> Value {
    let headers = request
        .headers()
        .iter()
        .map(|(name, value)| (name.to_string(), json!(String::from_utf8_lossy(value.as_bytes()))));
    let fields = |text: &[u8]| form_urlencoded::parse(text).collect::<Value>();
    let uri = request.uri();
    let body = request.body();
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

impl StandIn for Mocks {
    fn reply(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String> {
        self.requests.lock().push(described(&request));
        let method = request.method();
        let url = request.uri().to_string();
        let mut replies = self.replies.lock();
        let canned = replies.iter_mut().find(|canned| canned.answers(method.as_str(), &url));
        let canned = canned
            .ok_or_else(|| self.record_mismatch(format!("http: there is no reply for {method} {url}")))?;
        canned.times = canned.times.map(|times| times - 1);
        let mut reply = http::Response::builder();
        for (name, value) in &canned.headers {
            reply = reply.header(name, value);
        }
        reply
            .status(canned.status)
            .body(canned.body.clone().into())
            .map_err(|error| self.record_mismatch(format!("http: {}: {error}", canned.url)))
    }

    fn command(&self) -> Option<CannedCommand> {
        self.commands.lock().pop_front()
    }

    fn say(&self, conversation: &[Message]) -> Result<(String, Vec<ToolCall>), String> {
        let canned = self.messages.lock().pop_front();
        let Some(canned) = canned else {
            let last = conversation.last().map(Message::transcript).unwrap_or_default();
            let message = format!("models: there is no reply left for: {:.300}", last.trim());
            return Err(self.record_mismatch(message));
        };
        let id = |index| format!("call-{}-{index}", conversation.len());
        let calls = canned.calls.into_iter().enumerate().map(|(index, (name, arguments))| ToolCall {
            id: id(index),
            name,
            arguments,
        });
        Ok((canned.text, calls.collect()))
    }
}
