//! A local server that is short of open files or memory delays runs and refuses requests, and fails no run.

use std::process::{Command, Stdio};
use std::time::Duration;

use rustix::process::Resource;
use serde_json::{Value, json};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::downstream::{Downstream, deliver};
use crate::limits::cap;
use crate::site::{Host, Reply, Server, Site, each, oncue};

const MIB: usize = 1 << 20;

/// Serves the site under a hard limit of 256 open files, which the server cannot raise.
fn serve_with_few_files(site: &mut Site, arguments: &[&str]) {
    let serve = oncue(&site.path(), &["serve", ".", "--port", "0", "--json"]);
    let mut process = Command::new("/bin/sh")
        .args(["-c", "ulimit -n 256 && exec \"$@\"", "sh"])
        .arg(serve.get_program())
        .args(serve.get_args())
        .args(arguments)
        .envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(site.path())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let output = process.stdout.take().unwrap();
    let server = site.server.insert(Server { process, url: String::new() });
    let mut printed = serde_json::Deserializer::from_reader(output).into_iter::<Value>();
    server.url = printed.next().expect("the server starts").unwrap()["url"].as_str().unwrap().to_owned();
}

async fn connect(site: &Site) -> TcpStream {
    TcpStream::connect(site.root().trim_start_matches("http://")).await.unwrap()
}

const LATER: (&str, &str) = (
    "workflows/later.yaml",
    "start: pause
states:
  pause: {type: timer_task, duration: 2s, on: {fired: call}}
  call: {type: script_task, path: call.js, params: {path: /charge}, on: {success: done}}
  done: {type: terminal}",
);

#[tokio::test]
async fn more_idle_connections_than_open_files_fail_no_run() {
    let downstream = Downstream::start();
    let mut site = downstream.prepare(Host::Local, &[LATER]);
    serve_with_few_files(&mut site, &[]);
    let ids = each(0..8, 1, async |_| site.workflow("later", json!({})).await).await;

    // The runs' timers fire while the connections are open.
    let idle = each(0..300, 1, async |_| connect(&site).await).await;
    tokio::time::sleep(Duration::from_secs(4)).await;
    drop(idle);

    each(&ids, 1, async |id| site.output(id).await).await;
    assert_eq!(downstream.calls("/charge"), 8);
}

#[tokio::test]
async fn more_capacity_than_open_files_allow_fails_no_run() {
    let downstream = Downstream::start();
    let mut site = downstream.prepare(Host::Local, &[]);
    serve_with_few_files(&mut site, &["--max-concurrent-runs", "256"]);
    downstream.hold("/charge");
    // A script in flight takes about five files, so these cannot all be in flight at once.
    let ids = each(0..64, 1, async |_| deliver(&site, "call", "/charge").await).await;
    downstream.receives("/charge", 1).await;
    tokio::time::sleep(Duration::from_secs(3)).await;
    downstream.release("/charge");

    each(&ids, 1, async |id| site.output(id).await).await;
    assert_eq!(downstream.calls("/charge"), 64);
}

#[tokio::test]
async fn requests_work_after_the_first_one_found_no_free_file() {
    let downstream = Downstream::start();
    // A tool task needs no process, so the request is the first thing that wants a file.
    let workflow = format!(
        "start: pause
states:
  pause: {{type: timer_task, duration: '${{params.pause}}', on: {{fired: call}}}}
  call: {{type: tool_task, tool: http_request, params: {{url: 'http://{}/${{params.name}}'}}, on: {{success: done}}}}
  done: {{type: terminal}}",
        downstream.mock.host
    );
    let site = downstream.site(Host::Local, &[("workflows/request.yaml", &workflow)]);
    let server = &site.server.as_ref().unwrap().process;
    let first = site.workflow("request", json!({"pause": "2s", "name": "first"})).await;
    site.reaches(&first, "waiting").await;

    cap(server, Resource::Nofile, Some(0));
    tokio::time::sleep(Duration::from_secs(3)).await;
    assert_eq!(downstream.calls("/first"), 0);
    cap(server, Resource::Nofile, None);

    site.output(&site.workflow("request", json!({"pause": "1ms", "name": "second"})).await).await;
    assert_eq!(downstream.calls("/second"), 1);
}

/// It holds a large heap, of which the server has eight, while it makes its call and runs any inner script.
///
/// The heap is strings, which are copied in blocks. A debug build fills an `ArrayBuffer` byte by byte,
/// and on a busy machine that alone would use up a short timeout.
const LARGE: (&str, &str) = (
    "large.js",
    "const heap = Array.from({length: 50}, () => 'x'.repeat(1 << 10).repeat(1 << 10));
oncue.require('post')(oncue.params.path);
if (oncue.params.inner) oncue.tools.call('script_run_doc', {path: 'large.js', params: {path: oncue.params.inner}});
heap.length",
);
const NESTS: (&str, &str) = (
    "workflows/nests.yaml",
    "start: outer
states:
  outer:
    type: script_task
    path: large.js
    timeoutSeconds: 60
    params: {path: /outer, inner: /inner}
    on: {success: done}
  done: {type: terminal}",
);

#[tokio::test]
async fn waiting_for_a_large_heap_does_not_use_up_a_scripts_time() {
    let downstream = Downstream::start();
    let site = downstream.site(Host::Local, &[LARGE]);
    let start = async |path: &str, seconds: u32| {
        let script = json!({"path": "large.js", "params": {"path": path}, "timeoutSeconds": seconds});
        site.post("/scripts/run", &script).await.run()
    };
    downstream.hold("/holder");
    let mut ids = each(0..8, 1, async |_| start("/holder", 600).await).await;
    downstream.receives("/holder", 8).await;

    ids.push(start("/ninth", 3).await);
    tokio::time::sleep(Duration::from_secs(4)).await;
    downstream.release("/holder");

    each(&ids, 1, async |id| site.output(id).await).await;
    assert_eq!([downstream.calls("/holder"), downstream.calls("/ninth")], [8, 1]);
}

#[tokio::test]
async fn scripts_that_hold_every_large_heap_can_each_call_another_that_needs_one() {
    let downstream = Downstream::start();
    let site = downstream.site(Host::Local, &[LARGE, NESTS]);
    downstream.hold("/outer");
    let ids = each(0..8, 1, async |_| site.workflow("nests", json!({})).await).await;
    downstream.receives("/outer", 8).await;
    downstream.release("/outer");

    each(&ids, 1, async |id| site.output(id).await).await;
    assert_eq!([downstream.calls("/outer"), downstream.calls("/inner")], [8, 8]);
}

const SIGNED: (&str, &str) =
    ("events/github.yaml", "auth: {provider: github, secret: HOOK_SECRET}\nscript: call.js");

/// Sends all but the last byte of a wrongly signed body.
async fn stall_before_the_last_byte(site: &Site, body: &[u8]) -> TcpStream {
    let head = format!(
        "POST /projects/{}/events/github HTTP/1.1\r\nhost: 127.0.0.1\r\ncontent-type: application/json\r\n\
         x-github-event: push\r\nx-hub-signature-256: sha256={}\r\ncontent-length: {}\r\n\r\n",
        site.project,
        "0".repeat(64),
        body.len()
    );
    let mut connection = connect(site).await;
    connection.write_all(head.as_bytes()).await.unwrap();
    connection.write_all(&body[..body.len() - 1]).await.unwrap();
    connection
}

async fn send_the_last_byte(mut connection: TcpStream) -> String {
    connection.write_all(b" ").await.unwrap();
    let mut answer = [0; 1024];
    let length = connection.read(&mut answer).await.unwrap();
    String::from_utf8_lossy(&answer[..length]).to_lowercase()
}

#[tokio::test]
async fn large_bodies_beyond_128_mib_get_503_and_small_ones_still_pass() {
    let downstream = Downstream::start();
    let site = downstream.site(Host::Local, &[SIGNED]);
    let signed = async |path: &str, padding: usize| {
        let body = json!({"path": path, "padding": "x".repeat(padding)}).to_string();
        Reply::to(site.github("push", path, body.as_bytes())).await.run()
    };
    let body = vec![b' '; 4 * MIB];
    let stalled = each(0..40, 40, async |_| stall_before_the_last_byte(&site, &body).await).await;
    // There is room for 32. The others wait for it for 5 s.
    tokio::time::sleep(Duration::from_secs(7)).await;
    site.output(&signed("/small", 0).await).await;

    let answers = each(stalled, 40, send_the_last_byte).await;
    let is_put_off = |answer: &&String| answer.starts_with("http/1.1 503") && answer.contains("retry-after:");
    assert_eq!(answers.iter().filter(is_put_off).count(), 8, "{answers:?}");
    site.output(&signed("/large", MIB).await).await;
    assert_eq!([downstream.calls("/small"), downstream.calls("/large"), downstream.calls("/")], [1, 1, 2]);
}

mod slow {
    use crate::downstream::{Downstream, deliver};
    use crate::site::Host;

    /// A run that is interrupted again and again waits longer each time.
    #[tokio::test]
    #[ignore = "slow"]
    async fn a_server_in_a_crash_loop_fails_no_run() {
        let downstream = Downstream::start();
        let mut site = downstream.site(Host::Local, &[]);
        downstream.hold("/charge");
        let id = deliver(&site, "call", "/charge").await;
        for attempt in 1..=3 {
            downstream.receives("/charge", attempt).await;
            site.deploy();
        }
        downstream.release("/charge");

        site.output(&id).await;
        assert_eq!(downstream.calls("/charge"), 4);
    }
}
