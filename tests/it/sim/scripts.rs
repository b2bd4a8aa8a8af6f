//! Stands in for the sandbox and for models, on the virtual clock. A script's `params`, or else its payload, say what it does.

use std::io;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use oncue_model::Json;
use oncue_model::values::conversation::{Message, ToolCall};
use oncue_model::values::outcome::{Outcome, Verdict};
use oncue_runner::StandIn;
use oncue_script::{Host, Job, Request, Scripts};
use parking_lot::Mutex;
use serde_json::{Value, json};

#[derive(Clone, Debug)]
pub struct Execution {
    pub run: String,
    pub path: String,
}

#[derive(Default)]
pub struct Pretend {
    /// In the order in which they began.
    pub executions: Mutex<Vec<Execution>>,
    /// The length of the conversation at each.
    pub model_calls: Mutex<Vec<usize>>,
    /// The path of each request that has reached the outside.
    pub requests: Mutex<Vec<String>>,
}

#[async_trait]
impl Scripts for Pretend {
    async fn run(&self, job: Job, _: Duration, host: &dyn Host) -> io::Result<Verdict> {
        let (mut params, context): (Value, Value) = (job.params.read()?, job.context.read()?);
        if let Some(name) = job.payload_name {
            params[name] = job.payload.read()?;
        }
        let run = context["runId"].as_str().unwrap().to_owned();
        if let Some(state) = params["state"].as_str() {
            super::invariants::require_unrecorded(&run, context["attempt"].as_u64().unwrap(), state);
        }
        self.executions.lock().push(Execution { run, path: job.path });
        let told = |name: &str| params[name].as_u64().or(params["payload"][name].as_u64()).unwrap_or(0);
        let attempt = context["attempt"].as_u64().unwrap();
        (0..told("lines")).for_each(|line| host.log("info", &format!("{attempt} {line:0100}")));
        for call in params["calls"].as_array().into_iter().flatten() {
            let request =
                Request::Tool { name: call[0].as_str().unwrap().into(), params: Json::of(&call[1]) };
            let answer = host.answer(request).await?;
            if answer.outcome != Outcome::Success {
                return Ok(answer);
            }
        }
        if let Some(path) = params["increment"].as_str() {
            increment(host, path, told("padding") as usize).await?;
        }
        tokio::time::sleep(Duration::from_secs(told("seconds"))).await;
        if attempt <= told("killed") {
            return Err(io::Error::other("killed"));
        }
        Ok(if attempt <= told("failures") {
            Verdict::technical("not yet")
        } else {
            Verdict::success(Json::of(&params))
        })
    }
}

/// Adds one to the number in a document, as a careful script would.
async fn increment(host: &dyn Host, path: &str, padding: usize) -> io::Result<()> {
    let call = |name: &str, params: Value| {
        host.answer(Request::Tool { name: name.into(), params: Json::of(&params) })
    };
    loop {
        let read: Value = call("doc_read", json!({"path": path})).await?.output.read()?;
        let count: u64 = read["content"].as_str().map_or(0, |text| text.trim().parse().unwrap());
        let content = format!("{}{}", count + 1, " ".repeat(padding));
        let version = read["version"].as_u64().unwrap_or(0);
        if call("doc_write", json!({"path": path, "content": content, "ifVersion": version})).await?.outcome
            == Outcome::Success
        {
            return Ok(());
        }
    }
}

/// What every agent does before it answers.
pub const AGENT_CALLS: [(&str, &str); 2] = [("doc_list", "{}"), ("workflow_start", r#"{"name":"errand"}"#)];

impl StandIn for Pretend {
    /// `/flaky` fails the first time.
    fn reply(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>, String> {
        let path = request.uri().path().to_owned();
        let mut requests = self.requests.lock();
        let status = if path.ends_with("/flaky") && !requests.contains(&path) { 503 } else { 200 };
        requests.push(path);
        Ok(http::Response::builder().status(status).body(Bytes::new()).unwrap())
    }

    fn say(&self, conversation: &[Message]) -> Result<(String, Vec<ToolCall>), String> {
        self.model_calls.lock().push(conversation.len());
        let next = AGENT_CALLS
            .get(conversation.iter().filter(|message| matches!(message, Message::Tool { .. })).count());
        let call = |(name, arguments): &(&str, &str)| ToolCall {
            id: name.to_string(),
            name: name.to_string(),
            arguments: Json::parse(arguments.as_bytes()).unwrap(),
        };
        Ok(("Done".into(), next.map(call).into_iter().collect()))
    }
}
