//! Stopping the local server as a service manager does costs no delivery and repeats no work.

use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::downstream::{Downstream, deliver};
use crate::site::{Host, Site, each, folder_of, until};

const WORKSPACE: (&str, &str) = ("oncue.yaml", "workspaces: [w]");
const LIST: (&str, &str) =
    ("list.js", "oncue.tools.call('workspace_list', {dirName: 'w'}).files.map((file) => file.path).sort()");

fn descendants(process: Pid) -> Vec<Pid> {
    let tasks = std::fs::read_dir(format!("/proc/{process}/task")).into_iter().flatten();
    let lists: String =
        tasks.filter_map(|task| std::fs::read_to_string(task.ok()?.path().join("children")).ok()).collect();
    let children = lists.split_whitespace().map(|pid| Pid::from_raw(pid.parse().unwrap()).unwrap());
    children.flat_map(|child| descendants(child).into_iter().chain([child])).collect()
}

/// As systemd does by default.
fn terminate_with_descendants(site: &Site) {
    let server = site.server.as_ref().unwrap();
    let processes = descendants(Pid::from_child(&server.process));
    assert!(!processes.is_empty());
    server.signal(Signal::TERM);
    for process in processes {
        // It may have ended by itself.
        kill_process(process, Signal::TERM).ok();
    }
}

async fn restart_after_a_clean_exit(site: &mut Site) {
    let server = site.server.as_mut().unwrap();
    assert!(until(async || server.process.try_wait().unwrap()).await.success());
    site.deploy();
}

async fn workspace_files(site: &Site) -> Value {
    let id = site.post("/scripts/run", &json!({"path": "list.js"})).await.run();
    site.output(&id).await["value"].clone()
}

#[tokio::test]
async fn scripts_in_flight_finish_when_every_process_gets_sigterm() {
    let downstream = Downstream::start();
    let mut site = downstream.site(Host::Local, &[]);
    downstream.hold("/charge");
    let ids = each(0..4, 1, async |_| deliver(&site, "call", "/charge").await).await;
    downstream.receives("/charge", 4).await;

    terminate_with_descendants(&site);
    downstream.release("/charge");
    restart_after_a_clean_exit(&mut site).await;

    let runs = each(&ids, 1, async |id| site.ended(id).await).await;
    assert_eq!(downstream.calls("/charge"), 4);
    assert!(runs.iter().all(|run| run["status"] == "completed" && run["attempt"] == 1), "{runs:#?}");
}

const TWO_HALVES: (&str, &str) = (
    "workflows/halves.yaml",
    r#"start: write
states:
  write:
    type: shell_task
    dirName: w
    env: {OUTSIDE: '${params.outside}'}
    run: |
      test -e first && exit 1
      touch first
      echo begun >> "$OUTSIDE/starts"
      until [ -e "$OUTSIDE/go" ]; do sleep 0.05; done
      touch second
    on: {success: done}
  done: {type: terminal}"#,
);

#[tokio::test]
async fn a_command_in_flight_finishes_when_the_server_gets_sigterm() {
    let terminate = |site: &Site| site.server.as_ref().unwrap().signal(Signal::TERM);
    assert_eq!(starts_of_a_command_under(terminate).await, 1);
}

#[tokio::test]
async fn a_command_that_is_stopped_along_with_the_server_saves_nothing_and_runs_again() {
    assert_eq!(starts_of_a_command_under(terminate_with_descendants).await, 2);
}

/// Stops the server while a command is halfway. After a restart the workspace must be whole.
async fn starts_of_a_command_under(stop: impl Fn(&Site)) -> usize {
    let outside = folder_of(&[]);
    let starts = outside.path().join("starts");
    let mut site = Site::start(Host::Local, &[WORKSPACE, LIST, TWO_HALVES]);
    let id = site.workflow("halves", json!({"outside": outside.path()})).await;
    until(async || starts.exists().then_some(())).await;

    stop(&site);
    std::fs::write(outside.path().join("go"), "").unwrap();
    restart_after_a_clean_exit(&mut site).await;

    let run = site.ended(&id).await;
    assert_eq!(run["status"], "completed", "{run:#}");
    assert_eq!(workspace_files(&site).await, json!(["first", "second"]));
    std::fs::read_to_string(&starts).unwrap().lines().count()
}

const DIES: (&str, &str) = (
    "workflows/dies.yaml",
    "start: write
states:
  write:
    type: shell_task
    dirName: w
    env: {SIGNAL: '${params.signal}'}
    run: touch first; kill -s $SIGNAL $$; touch second
    on: {success: done}
  done: {type: terminal}",
);

#[tokio::test]
async fn a_command_that_is_killed_halfway_saves_nothing() {
    let site = Site::start(Host::Local, &[WORKSPACE, LIST, DIES]);
    for signal in ["TERM", "KILL"] {
        let run = site.ended(&site.workflow("dies", json!({"signal": signal})).await).await;
        assert_eq!(run["status"], "failed", "{run:#}");
        assert_eq!(workspace_files(&site).await, json!([]), "{signal}");
    }
}

#[tokio::test]
async fn deliveries_are_accepted_and_kept_until_the_server_exits() {
    let downstream = Downstream::start();
    let mut site = downstream.site(Host::Local, &[]);
    // Each delivery has a connection of its own, as a closed port would not show on one that is open.
    site.http = reqwest::Client::builder().pool_max_idle_per_host(0).build().unwrap();
    downstream.hold("/long");
    let mut ids = vec![deliver(&site, "call", "/long").await];
    downstream.receives("/long", 1).await;

    site.server.as_ref().unwrap().signal(Signal::TERM);
    for _ in 0..10 {
        tokio::time::sleep(Duration::from_millis(100)).await;
        ids.push(deliver(&site, "call", "/late").await);
    }
    downstream.release("/long");
    restart_after_a_clean_exit(&mut site).await;

    each(&ids, 1, async |id| site.output(id).await).await;
    assert_eq!([downstream.calls("/long"), downstream.calls("/late")], [1, 10]);
}
