//! What was stored in an earlier format opens, whole. A fixture in tests/formats is never written again.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::downstream::leave_time;
use crate::mock::Mock;
use crate::models::{Say, config};
use crate::site::{Host, SECRET, Site, each, emulator, oncue, printed, until};

const WAITS: &str = "start: first\nstates:
  first: {type: script_task, path: first.js, storeAs: first, on: {success: gate}}
  gate: {type: gate_task, inbox: {title: Go?}, on: {approved: wait}}
  wait: {type: wait_task, event: paid, key: k, storeAs: paid, on: {received: read}}
  read: {type: tool_task, tool: workspace_read, params: {dirName: notes, path: a.txt}, storeAs: read, on: {success: end}}
  end: {type: terminal, result: '${[size(state.first.text), state.paid.n, state.read.content]}'}";

const FIRST: &str = "oncue.tools.call('workspace_write', {dirName: 'notes', path: 'a.txt', content: 'kept'});
oncue.tools.call('event_create', {name: 'made', auth: 'none', script: 'echo.js'});
for (let n = 0; n < 100; n++) console.log('line', n);
return {text: 'x'.repeat(5000)}";

const FILES: [(&str, &str); 9] = [
    ("workflows/waits.yaml", WAITS),
    (
        "workflows/fails.yaml",
        "start: a\nstates: {a: {type: script_task, path: once.js, on: {success: z}}, z: {type: terminal}}",
    ),
    ("events/paid.yaml", "auth: none\ncorrelationKey: k"),
    ("events/signed.yaml", "auth: {provider: token, secret: HOOK_SECRET}\nscript: echo.js"),
    ("schedules/once.yaml", "at: 2020-01-01\nscript: echo.js"),
    ("recipes/a.yaml", "instructions: Greet\ntriggers: [http: {}]"),
    ("first.js", FIRST),
    ("once.js", "throw new Error('down')"),
    ("echo.js", "oncue.params.payload"),
];

/// Runs that write documents and definitions, and runs that are held back in each way.
const BUSY_FILES: [(&str, &str); 7] = [
    (
        "workflows/writes.yaml",
        "start: a\nstates:
  a: {type: script_task, path: writes.js, params: {p: '${params}'}, on: {success: z}}
  z: {type: terminal}",
    ),
    (
        "writes.js",
        "const {count, tool, cron} = oncue.params.p;
oncue.tools.call('doc_write', {path: 'notes/count.txt', content: count});
oncue.tools.call(tool, {name: 'reminder', cron, script: 'echo.js', payload: 'later'})",
    ),
    ("reads.js", "oncue.tools.call('doc_read', {path: 'notes/count.txt'}).content"),
    (
        "workflows/asks.yaml",
        "start: a\nstates: {a: {type: gate_task, inbox: {title: Next?}, on: {approved: z}}, z: {type: terminal}}",
    ),
    ("events/limited.yaml", "auth: none\nconcurrencyLimit: 1\nworkflow: asks"),
    ("events/throttled.yaml", "auth: none\nthrottle: {limit: 1, period: 60s}\nscript: echo.js"),
    (
        "events/retried.yaml",
        "auth: none\nworkflow: fails\nretry: {on: business_error, maxAttempts: 2, backoffSeconds: 60}",
    ),
];

/// Where a fixture of AWS has the stack's items and blobs.
const STACK_DATA: &str = ".stack";

fn fixture_name(format: u8, host: Host) -> String {
    format!("{format}-{host:?}").to_lowercase()
}

fn fixture(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/formats/{name}.tar.gz"))
}

fn tar(folder: &Path, how: &str, name: &str, rest: &[&str]) {
    let status = Command::new("tar").current_dir(folder).arg(how).arg(fixture(name)).args(rest).status();
    assert!(status.unwrap().success());
}

fn copy_stack_data(site: &Site, direction: &str) {
    let script = include_str!("stack_data.py");
    let mut python = Command::new(emulator("PYTHON"));
    python.current_dir(site.path()).args(["-c", script, direction, &site.project, STACK_DATA]);
    assert!(python.status().unwrap().success());
}

/// The site of a fixture, before any `deploy`.
fn restore(host: Host, name: &str) -> Site {
    let mut site = Site::prepare(host, &[]);
    tar(&site.path(), "-xzf", name, &[]);
    let config = std::fs::read_to_string(site.path().join("oncue.yaml")).unwrap();
    site.project = config.lines().next().unwrap().strip_prefix("project: ").unwrap().into();
    if host == Host::Aws {
        site.set_secret("HOOK_SECRET", SECRET);
        copy_stack_data(&site, "load");
    }
    site
}

#[tokio::test]
#[ignore = "writes the fixtures of a new format"]
async fn write_fixtures() {
    for host in [Host::Local, Host::Aws] {
        let name = fixture_name(oncue_engine::FORMAT, host);
        assert!(!fixture(&name).exists());
        let mock = Mock::start(|asked| Say::text("Hello").to(asked));
        let config = format!("retentionDays: 3650\nworkspaces: [notes]\n{}", config(&mock));
        let mut site = Site::start(host, &[&[("oncue.yaml", &*config)], &FILES[..], &BUSY_FILES].concat());
        start_runs(&site).await;
        start_busy_runs(&site).await;
        site.server = None;
        if host == Host::Aws {
            copy_stack_data(&site, "save");
        }
        let rest = ["--owner=0", "--group=0", "--numeric-owner", "--exclude=.env", "--exclude=url", "."];
        tar(&site.path(), "-czSf", &name, &rest);
    }
}

async fn start_runs(site: &Site) {
    let file = json!([{"mediaType": "text/plain", "data": "aGk="}]);
    for (path, body) in [
        (
            "/scripts/run",
            json!({
                "path": "echo.js",
                "idempotencyKey": "files",
                "attachments": file,
                "payload": {"text": "é".repeat(300_000)},
            }),
        ),
        ("/agents/a/runs", json!({"idempotencyKey": "agent", "thread": "t"})),
        ("/workflows/fails/start", json!({"idempotencyKey": "fails"})),
    ] {
        site.ended(&site.post(path, &body).await.run()).await;
    }
    let start = async |key: &str| {
        site.post("/workflows/waits/start", &json!({"idempotencyKey": key, "concurrencyKey": "k"}))
            .await
            .run()
    };
    site.question(&start("waits").await).await;
    start("behind").await;
    site.deliver("paid", &json!({"n": 7})).await;
    site.deliver("signed", &json!({})).await;
    site.get("/runs").await;
}

async fn start_busy_runs(site: &Site) {
    let params = json!({"count": "1", "tool": "scheduler_create", "cron": "@yearly"});
    site.output(&site.workflow("writes", params).await).await;
    let deliver = async |event: &str| site.deliver(event, &json!({})).await.run();
    site.question(&deliver("limited").await).await;
    deliver("limited").await;
    site.output(&deliver("throttled").await).await;
    deliver("throttled").await;
    let retried = deliver("retried").await;
    until(async || site.events(&retried).await.into_iter().find(|event| event["type"] == "RETRYING")).await;
    leave_time(site.host).await;
}

async fn assert_runs_go_on(site: &mut Site) {
    let id = async |key: &str| site.runs(&format!("key={key}")).await[0]["id"].as_str().unwrap().to_owned();
    let [files, agent, fails, waits, behind] =
        [id("files").await, id("agent").await, id("fails").await, id("waits").await, id("behind").await];

    assert_eq!(site.output(&files).await["text"], "é".repeat(300_000));
    assert_eq!(site.get(&format!("/runs/{files}/artifacts/{files}.0000")).await.text(), "hi");
    assert!(site.get(&format!("/runs/{agent}/conversation")).await.text().contains("Hello"));
    assert_eq!(site.runs("trigger=scheduler:once").await.len(), 1);
    assert_eq!(site.output(&site.deliver("made", &json!({"n": 1})).await.run()).await, json!({"n": 1}));

    for run in [&waits, &behind] {
        site.answer(&site.question(run).await, json!({"approved": true})).await;
        assert_eq!(site.output(run).await, json!([5000, 7, "kept"]));
    }
    assert_eq!(site.events(&waits).await.iter().filter(|event: &&Value| event["type"] == "LOG").count(), 100);

    site.write(&[("once.js", "")]);
    site.deploy();
    site.output(&site.post(&format!("/runs/{fails}/replay"), &json!({"fromFailed": true})).await.run()).await;
    assert_eq!(site.output(&site.deliver("made", &json!({"n": 2})).await.run()).await, json!({"n": 2}));
}

async fn assert_held_runs_go_on(site: &Site) {
    let of_event = async |event: &str| -> Vec<String> {
        let runs = site.runs(&format!("trigger=event:{event}")).await;
        runs.iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect()
    };
    let [first, second] = of_event("limited").await.try_into().unwrap();
    assert_eq!(site.get(&format!("/runs/{second}")).await.json["status"], "queued");
    for id in [first, second] {
        site.answer(&site.question(&id).await, json!({"approved": true})).await;
        site.output(&id).await;
    }
    let [_, throttled] = of_event("throttled").await.try_into().unwrap();
    site.output(&throttled).await;
    let [retried] = of_event("retried").await.try_into().unwrap();
    let retried = site.ended(&retried).await;
    assert!(retried["status"] == "failed" && retried["attempt"] == 2, "{retried:#}");
}

const YEARLY: &str = "At 00:00, on day 1, in January (UTC)";

async fn assert_written(site: &Site, count: &str, timetable: &str) {
    let read = site.post("/scripts/run", &json!({"path": "reads.js"})).await.run();
    assert_eq!(site.output(&read).await["value"], count);
    let schedules = site.get("/schedules").await.json;
    let mut reminders = schedules["schedules"].as_array().unwrap().clone();
    reminders.retain(|schedule| schedule["name"] == "reminder");
    assert!(reminders.len() == 1 && reminders[0]["timetable"] == timetable, "{schedules:#}");
    assert!(reminders[0]["next"].is_string(), "{schedules:#}");
    let fired = site.post("/schedules/reminder/fire", &json!({})).await.run();
    assert_eq!(site.output(&fired).await["value"], "later");
}

on_both_hosts!(every_format_opens_and_its_runs_go_on);

async fn every_format_opens_and_its_runs_go_on(host: Host) {
    each(1..=oncue_engine::FORMAT, 2, async |format| {
        let mut site = restore(host, &fixture_name(format, host));
        // On AWS the functions are upgraded first, and go on with the stored revision.
        if host == Host::Local {
            site.deploy();
        }
        assert_written(&site, "1", YEARLY).await;
        assert_held_runs_go_on(&site).await;
        assert_runs_go_on(&mut site).await;
        assert_written(&site, "1", YEARLY).await;
        let params = json!({"count": "2", "tool": "scheduler_update", "cron": "@monthly"});
        site.output(&site.workflow("writes", params).await).await;
        assert_written(&site, "2", "At 00:00, on day 1 (UTC)").await;
    })
    .await;
}

#[tokio::test]
async fn the_fixture_of_the_first_release_opens_and_its_runs_go_on() {
    let mut site = restore(Host::Local, "1");
    site.deploy();
    assert_runs_go_on(&mut site).await;
}

#[test]
fn a_newer_format_is_refused_before_anything_is_touched() {
    let site = Site::prepare(Host::Local, &[]);
    site.write(&[(".oncue/format", &(oncue_engine::FORMAT + 1).to_string())]);
    let output = oncue(&site.path(), &["serve", "--port", "0"]).output().unwrap();
    assert!(!output.status.success() && printed(&output).contains("upgrade oncue"), "{}", printed(&output));
    assert!(!site.path().join(".oncue/store").exists());
}
