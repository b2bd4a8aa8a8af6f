//! The local host's own promises: restarts, draining, and one server to a data folder.

use rustix::process::{Signal, kill_process, test_kill_process};
use serde_json::json;

use crate::ordering::KEYED;
use crate::site::{Host, Site, each, oncue, printed, until};

#[tokio::test]
async fn a_restart_resumes_a_run_at_once_unless_it_is_at_most_once() {
    let script = ("a.js", "while (oncue.context.attempt === 1) {}");
    let events = [
        ("events/resume.yaml", "auth: none\nscript: a.js"),
        ("events/fail.yaml", "auth: none\nonCrash: fail\nscript: a.js"),
    ];
    let mut site = Site::start(Host::Local, &[script, events[0], events[1]]);
    let ids = each(["resume", "fail"], 1, async |event| site.deliver(event, &json!({})).await.run()).await;
    each(&ids, 1, async |id| site.reaches(id, "running").await).await;
    let children = site.server.as_ref().unwrap().children();
    site.deploy();

    assert_eq!(site.ended(&ids[0]).await["attempt"], 2);
    assert_eq!(site.event_types(&ids[0]).await, ["STARTED", "INTERRUPTED", "COMPLETED"]);
    let failed = site.ended(&ids[1]).await;
    assert_eq!([&failed["outcome"], &failed["attempt"]], [&json!("technical_error"), &json!(1)]);
    let is_running = |pid| {
        let state = std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap_or_default();
        test_kill_process(pid).is_ok() && !state.contains(") Z ")
    };
    assert!(!children.is_empty());
    until(async || (!children.iter().copied().any(is_running)).then_some(())).await;
}

#[tokio::test]
async fn a_script_whose_process_is_killed_runs_again() {
    let site =
        Site::start(Host::Local, &[("a.js", "console.log('here'); while (oncue.context.attempt === 1) {}")]);
    let id = site.post("/scripts/run", &json!({"path": "a.js"})).await.run();
    until(async || (site.events(&id).await.len() > 1).then_some(())).await;
    for child in site.server.as_ref().unwrap().children() {
        kill_process(child, Signal::KILL).unwrap();
    }
    let run = site.ended(&id).await;
    assert_eq!([&run["status"], &run["attempt"]], [&json!("completed"), &json!(2)]);
}

#[tokio::test]
async fn ctrl_c_finishes_the_run_in_flight_and_keeps_the_queued_one() {
    let mut site = Site::start(Host::Local, &KEYED);
    let ids =
        each([1000, 0], 1, async |busy| site.deliver("job", &json!({"key": "k", "busy": busy})).await.run())
            .await;
    until(async || (site.get(&format!("/runs/{}", ids[0])).await.json["status"] != "queued").then_some(()))
        .await;
    let server = site.server.as_mut().unwrap();
    server.signal(Signal::INT);
    assert!(until(async || server.process.try_wait().unwrap()).await.success());
    site.deploy();
    for id in ids {
        let run = site.ended(&id).await;
        assert_eq!([&run["status"], &run["attempt"]], [&json!("completed"), &json!(1)]);
    }
}

#[tokio::test]
async fn a_second_server_on_the_data_folder_is_refused() {
    let site = Site::start(Host::Local, &KEYED);
    let second = oncue(&site.path(), &["serve", "--port", "0"]).output().unwrap();
    assert!(
        !second.status.success() && printed(&second).contains("another `oncue serve`"),
        "{}",
        printed(&second)
    );
    assert_eq!(site.succeed(&["runs"])["runs"], json!([]));
}

#[tokio::test]
async fn a_watched_folder_goes_live_when_it_is_valid() {
    let mut site = Site::prepare(
        Host::Local,
        &[("events/a.yaml", "auth: none\nscript: a.js"), ("a.js", "return {n: 1}")],
    );
    site.server = Some(crate::site::Server::start(&site.path(), &["--watch"]));
    let n = async || site.output(&site.deliver("a", &json!({})).await.run()).await["n"].clone();
    site.write(&[("a.js", "return {n: ")]);
    tokio::time::sleep(std::time::Duration::from_millis(700)).await;
    assert_eq!(n().await, 1);
    site.write(&[("a.js", "return {n: 2}")]);
    until(async || (n().await == 2).then_some(())).await;
}
