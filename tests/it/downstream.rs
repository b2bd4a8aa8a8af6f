//! The service that runs call. A test counts its calls, and can make it hang or fail.

use std::sync::Arc;
use std::time::Duration;

use axum::http::StatusCode;
use axum::response::IntoResponse;
use parking_lot::{Condvar, Mutex};
use serde_json::json;

use crate::mock::Mock;
use crate::site::{Files, Host, Site, until};

/// Calls the path that is in its params, or else in its payload.
const CALL: (&str, &str) =
    ("call.js", "oncue.require('post')(oncue.params.path ?? oncue.params.payload.path)");
const POST: (&str, &str) = (
    "post.js",
    "module.exports = (path) =>
  oncue.tools.call('http_request', {method: 'POST', url: oncue.setting('url') + path, timeoutSeconds: 600}).status",
);
/// Its script has a longer timeout than any test waits, so a call that is held stays in flight.
const EVENT: (&str, &str) =
    ("events/call.yaml", "auth: none\nscript: {source: document, path: call.js, timeoutSeconds: 600}");

/// Each rule applies to the paths that start with its text.
#[derive(Default)]
struct Rules {
    held: Vec<&'static str>,
    failing: Vec<(&'static str, StatusCode)>,
    latency: Duration,
}

pub struct Downstream {
    pub mock: Mock,
    rules: Arc<Mutex<Rules>>,
    released: Arc<Condvar>,
}

impl Downstream {
    pub fn start() -> Self {
        let rules = Arc::<Mutex<Rules>>::default();
        let released = Arc::new(Condvar::new());
        let mock = Mock::start({
            let rules = rules.clone();
            let released = released.clone();
            move |asked| {
                let path = asked.uri.path();
                let mut rules = rules.lock();
                while rules.held.iter().any(|held| path.starts_with(held)) {
                    released.wait(&mut rules);
                }
                let failure = rules.failing.iter().find(|(failing, _)| path.starts_with(failing));
                let status = failure.map_or(StatusCode::OK, |(_, status)| *status);
                let latency = rules.latency;
                drop(rules);
                std::thread::sleep(latency);
                status.into_response()
            }
        });
        Self { mock, rules, released }
    }

    /// A project of `files`, the script `call.js`, the module `post.js` and the event `call`.
    pub fn prepare(&self, host: Host, files: Files) -> Site {
        let site = Site::prepare(host, &[&[CALL, POST, EVENT], files].concat());
        let own = files.iter().find(|(path, _)| *path == "oncue.yaml").map_or("", |(_, text)| *text);
        let config = format!("allowHosts: ['{0}']\nsettings: {{url: 'http://{0}'}}\n{own}", self.mock.host);
        site.write(&[("oncue.yaml", &config)]);
        site
    }

    pub fn site(&self, host: Host, files: Files) -> Site {
        let mut site = self.prepare(host, files);
        site.deploy();
        site
    }

    /// Calls to `path` are counted as they arrive, but get no answer until they are released.
    pub fn hold(&self, path: &'static str) {
        self.rules.lock().held.push(path);
    }

    pub fn release(&self, path: &str) {
        self.rules.lock().held.retain(|held| *held != path);
        self.released.notify_all();
    }

    pub fn fail(&self, path: &'static str, status: StatusCode) {
        self.rules.lock().failing.push((path, status));
    }

    pub fn stop_failing(&self) {
        self.rules.lock().failing.clear();
    }

    pub fn answer_after(&self, latency: Duration) {
        self.rules.lock().latency = latency;
    }

    /// How many calls have come to paths that start with `path`.
    pub fn calls(&self, path: &str) -> usize {
        self.mock.asked(path).len()
    }

    pub async fn receives(&self, path: &str, calls: usize) {
        until(async || (self.calls(path) >= calls).then_some(())).await;
    }
}

impl Drop for Downstream {
    /// A test that fails must not keep the workers of a shared stack waiting.
    fn drop(&mut self) {
        self.rules.lock().held.clear();
        self.released.notify_all();
    }
}

/// Has `event` accept a delivery with `path` in its payload, and gives the run.
pub async fn deliver(site: &Site, event: &str, path: &str) -> String {
    site.deliver(event, &json!({"path": path})).await.run()
}

/// Gives what must not happen the time to happen.
pub async fn leave_time(host: Host) {
    tokio::time::sleep(Duration::from_secs(if host == Host::Aws { 5 } else { 1 })).await;
}
