//! Each limit, just under and well over, in processes whose memory and processor time are capped.

use std::convert::Infallible;
use std::process::{Child, Stdio};
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::response::IntoResponse;
use futures_util::stream;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::mock::Mock;
use crate::site::{Files, Host, Reply, Site, folder_of, oncue, printed, until};

const MIB: usize = 1 << 20;
const OPEN: &str = "auth: none\nscript: a.js\n";
const LENGTH: (&str, &str) = ("a.js", "oncue.params.payload.length");

/// Sets a soft limit, or with `None` lifts it.
pub fn cap(process: &Child, resource: Resource, limit: Option<u64>) {
    let maximum = getrlimit(resource).maximum;
    prlimit(Some(Pid::from_child(process)), resource, Rlimit { current: limit.or(maximum), maximum })
        .unwrap();
}

/// The allocator reserves the first of the two GiB as it starts. Unlike the clock, processor time does not
/// run on while the machine is busy with something else.
fn confine(process: &Child) {
    cap(process, Resource::Data, Some(2 << 30));
    cap(process, Resource::Cpu, Some(120));
}

fn confined_site(files: Files) -> Site {
    let site = Site::start(Host::Local, files);
    confine(&site.server.as_ref().unwrap().process);
    site
}

#[track_caller]
fn assert_refused(reply: &Reply, status: u16, limit: &str) {
    assert!(reply.status == status && reply.text().contains(limit), "{}: {}", reply.status, reply.text());
}

#[track_caller]
fn assert_failed(run: &Value, limit: &str) {
    assert!(run["status"] == "failed" && run["output"].to_string().contains(limit), "{run:#}");
}

async fn script(site: &Site, path: &str, params: Value) -> String {
    site.post("/scripts/run", &json!({"path": path, "params": params})).await.run()
}

/// Sends `start`, and then `drip` every second, until the server answers or hangs up. Gives the answer.
async fn trickle(site: &Site, start: &str, drip: &str) -> String {
    let mut connection = TcpStream::connect(site.root().trim_start_matches("http://")).await.unwrap();
    connection.write_all(start.as_bytes()).await.unwrap();
    until(async || {
        let mut answer = [0; 1024];
        connection.write_all(drip.as_bytes()).await.ok();
        let read = tokio::time::timeout(Duration::from_secs(1), connection.read(&mut answer)).await.ok()?;
        Some(String::from_utf8_lossy(&answer[..read.unwrap_or(0)]).into_owned())
    })
    .await
}

/// A request up to the last of its headers.
fn head(site: &Site, path: &str) -> String {
    format!("POST /projects/{}{path} HTTP/1.1\r\nhost: 127.0.0.1\r\n", site.project)
}

#[tokio::test]
async fn a_body_may_have_4_mib_and_100_levels() {
    let site = confined_site(&[("events/e.yaml", OPEN), LENGTH]);
    let send = async |body: String| {
        Reply::to(site.event("e").header("content-type", "application/json").body(body)).await
    };
    let text = |bytes: usize| format!("\"{}\"", "x".repeat(bytes - 2));
    assert_eq!(site.output(&send(text(4 * MIB)).await.run()).await["value"], 4 * MIB - 2);
    assert_refused(&send(text(15 * MIB)).await, 413, "4 MiB");
    let terabyte = head(&site, "/events/e") + "content-length: 1000000000000\r\n\r\n";
    assert!(trickle(&site, &terabyte, "").await.starts_with("HTTP/1.1 413"));

    assert_eq!(site.output(&send(nested(100)).await.run()).await["value"], 1);
    assert_refused(&send(nested(2 * MIB)).await, 400, "100 levels");
}

fn nested(levels: usize) -> String {
    "[".repeat(levels) + &"]".repeat(levels)
}

#[tokio::test]
async fn a_delivery_may_have_16_attachments_with_names_of_1024_bytes() {
    let site = confined_site(&[("events/e.yaml", OPEN), LENGTH]);
    let send = async |files: usize, name_bytes: usize| {
        let name = "f".repeat(name_bytes);
        let part =
            format!("--x\r\nContent-Disposition: form-data; name=\"f\"; filename=\"{name}\"\r\n\r\nx\r\n");
        let form = site.event("e").header("content-type", "multipart/form-data; boundary=x");
        Reply::to(form.body(part.repeat(files) + "--x--\r\n")).await
    };
    let run = site.ended(&send(16, 1024).await.run()).await;
    assert_eq!(run["envelope"]["attachments"].as_array().unwrap().len(), 16);
    assert_refused(&send(10_000, 1).await, 413, "limit of 16");
    assert_refused(&send(1, 100_000).await, 422, "limit of 1024");
}

#[tokio::test]
async fn a_key_may_have_1024_bytes() {
    for field in ["idempotencyKey", "concurrencyKey"] {
        let site = confined_site(&[("events/e.yaml", &format!("{OPEN}{field}: ${{payload}}")), LENGTH]);
        let longest = json!("é".repeat(512));
        assert_eq!(site.ended(&site.deliver("e", &longest).await.run()).await["envelope"][field], longest);
        for characters in [513, MIB] {
            assert_refused(&site.deliver("e", &json!("é".repeat(characters))).await, 422, "limit of 1024");
        }
    }
}

/// What `oncue check` says against a project of this file and an empty script.
fn objection(path: &str, text: &str) -> Option<String> {
    let folder = folder_of(&[("a.js", ""), (path, text)]);
    let mut command = oncue(folder.path(), &["check"]);
    let process = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    confine(&process);
    let output = process.wait_with_output().unwrap();
    assert!(output.status.code().is_some(), "{}: {}", output.status, printed(&output));
    (!output.status.success()).then(|| printed(&output))
}

#[track_caller]
fn assert_checked(path: &str, under: &str, over: &str, limit: &str) {
    assert_eq!(objection(path, under), None);
    let objection = objection(path, over).expect("it is over the limit");
    assert!(objection.contains(limit), "{objection:.1000}");
}

#[test]
fn a_definition_may_have_1_mib_and_a_project_50() {
    let event = |bytes: usize| OPEN.to_owned() + &"#".repeat(bytes - OPEN.len());
    assert_checked("events/e.yaml", &event(MIB), &event(20 * MIB), "1 MiB");
    assert_checked("data.txt", &"x".repeat(50 * MIB), &"x".repeat(50 * MIB + 1), "50 MiB");
}

#[test]
fn yaml_may_have_100_levels() {
    let event = |value: String| format!("{OPEN}params:\n  a:\n    {value}");
    let deepest = event(nested(98));
    for over in [nested(99), nested(500_000), "{a: ".repeat(200_000), "- ".repeat(500_000) + "1"] {
        assert_checked("events/e.yaml", &deepest, &event(over), "100 levels");
    }
}

#[test]
fn an_alias_bomb_is_refused_whether_wide_or_deep() {
    let event = |bytes: usize, levels: usize| {
        let level = |n: usize| format!("  a{n}: &a{n} [{}]\n", format!("*a{},", n - 1).repeat(9));
        let levels: String = (1..=levels).map(level).collect();
        format!("{OPEN}params:\n  a0: &a0 {}\n{levels}", "x".repeat(bytes))
    };
    for over in [event(900_000, 2), event(1, 30)] {
        assert_checked("events/e.yaml", &event(80_000, 2), &over, "aliases");
    }
}

#[tokio::test]
async fn an_expression_cannot_multiply_a_payload_past_the_servers_memory() {
    let site = confined_site(&[
        ("events/map.yaml", &format!("{OPEN}params:\n  a: ${{payload.list.map(item, payload.text)}}")),
        ("events/replace.yaml", &format!("{OPEN}params:\n  a: ${{payload.text.replace('x', payload.text)}}")),
        LENGTH,
    ]);
    for event in ["map", "replace"] {
        for (size, status) in [(100, "completed"), (100_000, "skipped")] {
            let payload = json!({"list": vec![0; size], "text": "x".repeat(size)});
            assert_eq!(site.ended(&site.deliver(event, &payload).await.run()).await["status"], status);
        }
    }
}

#[tokio::test]
async fn a_script_may_have_840_seconds_256_mib_of_heap_and_4_mib_of_output() {
    let site = confined_site(&[
        (
            "heap.js",
            "const all = []; while (all.length < oncue.params.n) all.push('x'.repeat(1 << 10).repeat(1 << 10)); 1",
        ),
        ("output.js", "let s = 'x'; while (s.length < oncue.params.n) s += s; s.slice(0, oncue.params.n)"),
    ]);
    let bare_output = r#"{"value":""}"#.len();
    for (path, under, over, limit) in
        [("heap.js", 230, 10_000, "256 MiB"), ("output.js", 4 * MIB - bare_output, 16 * MIB, "4 MiB")]
    {
        site.output(&script(&site, path, json!({"n": under})).await).await;
        assert_failed(&site.ended(&script(&site, path, json!({"n": over})).await).await, limit);
    }
    let start = |seconds: u32| json!({"path": "heap.js", "timeoutSeconds": seconds});
    site.output(&site.post("/scripts/run", &start(840)).await.run()).await;
    assert_refused(&site.post("/scripts/run", &start(86_400)).await, 422, "840");
}

#[tokio::test]
async fn a_run_keeps_1_mib_of_log() {
    let source = "const line = '.'.repeat(10000); for (let n = 0; n < oncue.params.n; n++) console.log(line)";
    let site = confined_site(&[("a.js", source)]);
    // 104 lines fit, and a warning follows them.
    for (lines, kept) in [(104, 104), (3000, 105)] {
        let id = script(&site, "a.js", json!({"n": lines})).await;
        site.output(&id).await;
        let events = site.events(&id).await;
        assert_eq!(events.iter().filter(|event| event["type"] == "LOG").count(), kept);
        assert_eq!(events.iter().any(|event| event.to_string().contains("1 MiB")), lines > kept);
    }
}

#[tokio::test]
async fn runs_may_nest_16_deep() {
    let flow = "start: a\nstates:
  a: {type: condition_task, transitions: [{if: params.n > 0, to: b}, {else: z}]}
  b: {type: workflow_task, workflow: w, params: {n: '${params.n - 1}'}, on: {success: z}}
  z: {type: terminal}";
    let site = confined_site(&[("workflows/w.yaml", flow)]);
    site.output(&site.workflow("w", json!({"n": 16})).await).await;
    for depth in [17, 1_000_000] {
        assert_failed(&site.ended(&site.workflow("w", json!({"n": depth})).await).await, "limit of 16");
    }
}

#[tokio::test]
async fn an_http_reply_may_have_16_mib_and_must_end() {
    let mock = Mock::start(|asked| {
        let chunk = Ok::<_, Infallible>(Bytes::from(vec![b'x'; MIB]));
        match asked.uri.path() {
            "/largest" => vec![b'x'; 16 * MIB].into_response(),
            "/huge" => vec![b'x'; 64 * MIB].into_response(),
            "/endless" => Body::from_stream(stream::repeat(chunk)).into_response(),
            _ => Body::from_stream(stream::pending::<Result<Bytes, Infallible>>()).into_response(),
        }
    });
    let site = confined_site(&[
        ("oncue.yaml", &format!("allowHosts: ['{}']", mock.host)),
        ("a.js", "oncue.tools.call('http_request', oncue.params.request).body.length"),
    ]);
    let fetch = async |path: &str, seconds: u32| {
        let request = json!({"url": format!("http://{}/{path}", mock.host), "timeoutSeconds": seconds});
        site.ended(&script(&site, "a.js", json!({"request": request})).await).await
    };
    assert_eq!(fetch("largest", 30).await["output"]["value"], 16 * MIB);
    assert_failed(&fetch("huge", 30).await, "16 MiB");
    assert_failed(&fetch("endless", 30).await, "16 MiB");
    assert_failed(&fetch("stalled", 1).await, "took over 1s");
}

#[tokio::test]
async fn a_workspace_may_have_256_mib() {
    let flow = "start: a\nstates:\n  z: {type: terminal}\n  a:
    type: shell_task
    dirName: w
    run: dd if=/dev/null of=sparse bs=1 seek=$BYTES
    env: {BYTES: '${params.bytes}'}
    on: {success: z}";
    let site = confined_site(&[("workflows/w.yaml", flow), ("oncue.yaml", "workspaces: [w]")]);
    assert_failed(&site.ended(&site.workflow("w", json!({"bytes": 65_536 * MIB})).await).await, "256 MiB");
    site.output(&site.workflow("w", json!({"bytes": 256 * MIB})).await).await;
}

mod slow {
    use super::*;
    use crate::site::ADMIN_TOKEN;

    #[tokio::test]
    #[ignore = "slow"]
    async fn a_workflow_may_run_10_000_tasks() {
        let flow = "start: a\nstates:
  a: {type: script_task, path: a.js, params: {n: '${state.?a.value.orValue(0)}'}, storeAs: a, on: {success: b}}
  b: {type: condition_task, transitions: [{if: state.a.value < params.n, to: a}, {else: z}]}
  z: {type: terminal}";
        let run_of = async |tasks: u32| {
            let site = confined_site(&[("workflows/w.yaml", flow), ("a.js", "oncue.params.n + 1")]);
            let id = site.workflow("w", json!({"n": tasks})).await;
            // A slow machine may need longer than `ended` waits; the cap on processor time bounds this.
            while site.get(&format!("/runs/{id}?wait=25")).await.json.get("finishedAt") == Some(&Value::Null)
            {
            }
            site.ended(&id).await
        };
        let (under, over) = tokio::join!(run_of(10_000), run_of(1_000_000));
        assert_eq!(under["status"], "completed");
        assert_failed(&over, "maxTaskSpawns");
    }

    /// Together, so that the half minute passes once.
    #[tokio::test]
    #[ignore = "slow"]
    async fn slow_senders_and_an_endless_script_are_cut_off() {
        let site = confined_site(&[("events/e.yaml", OPEN), LENGTH, ("endless.js", "for (;;) {}")]);
        let body = "content-type: application/json\r\ncontent-length: 1000\r\n\r\n";
        let operator =
            format!("authorization: Bearer {ADMIN_TOKEN}\r\naccept: application/json, text/event-stream\r\n");
        let slow_header = head(&site, "/events/e") + "x-slow: ";
        let slow_bodies = [head(&site, "/events/e") + body, head(&site, "/mcp") + &operator + body];
        let endless = script(&site, "endless.js", json!({})).await;
        let (silence, header, event, mcp, ()) = tokio::join!(
            trickle(&site, "", ""),
            trickle(&site, &slow_header, "x"),
            trickle(&site, &slow_bodies[0], " "),
            trickle(&site, &slow_bodies[1], " "),
            async {
                assert_eq!(site.output(&site.deliver("e", &json!("abc")).await.run()).await["value"], 3)
            },
        );
        for answer in [silence, header] {
            assert!(answer.is_empty() || answer.starts_with("HTTP/1.1 408"), "{answer}");
        }
        for answer in [event, mcp] {
            assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
        }
        assert_eq!(site.ended(&endless).await["outcome"], "timeout");
    }
}
