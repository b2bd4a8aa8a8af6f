//! No trigger's runs keep those of another from starting.

use std::time::Duration;

use axum::http::StatusCode;

use crate::downstream::{Downstream, deliver, leave_time};
use crate::site::{Files, Host, Server, Site, each, emulator, until};

const QUIET: (&str, &str) = ("events/quiet.yaml", "auth: none\nscript: call.js");

/// `busy` is the definition of the event of that name.
fn site_with_capacity(downstream: &Downstream, capacity: &str, busy: &str, files: Files) -> Site {
    let mut site = downstream.prepare(Host::Local, &[&[QUIET, ("events/busy.yaml", busy)], files].concat());
    site.server = Some(Server::start(&site.path(), &["--max-concurrent-runs", capacity]));
    site
}

const POLL: (&str, &str) = (
    "workflows/poll.yaml",
    "start: poll
states:
  poll: {type: script_task, path: call.js, on: {success: done}, catch: {technical_error: pause}}
  pause: {type: timer_task, duration: 1s, on: {fired: poll}}
  done: {type: terminal}",
);

/// Sixty runs each want a call every second, and a capacity of two runs can make twenty, so some are
/// always due.
async fn assert_a_new_run_waits_less_than_a_round(busy: &str) {
    const RUNS: usize = 60;
    let downstream = Downstream::start();
    let site = site_with_capacity(&downstream, "2", busy, &[POLL]);
    downstream.answer_after(Duration::from_millis(100));
    downstream.fail("/busy", StatusCode::SERVICE_UNAVAILABLE);
    each(0..RUNS, 4, async |_| deliver(&site, "busy", "/busy").await).await;
    downstream.receives("/busy", RUNS / 2).await;

    let quiet = deliver(&site, "quiet", "/quiet").await;
    let before = downstream.calls("/");
    until(async || (downstream.calls("/quiet") > 0 || downstream.calls("/") > before + RUNS).then_some(()))
        .await;
    let position = downstream.mock.asked("/").iter().position(|asked| asked.uri.path() == "/quiet");
    assert!(
        position.is_some_and(|position| position < before + RUNS),
        "{RUNS} calls of the busy trigger went first"
    );
    site.output(&quiet).await;
    assert_eq!(downstream.calls("/quiet"), 1);
}

#[tokio::test]
async fn workflows_that_poll_do_not_starve_a_new_run() {
    assert_a_new_run_waits_less_than_a_round("auth: none\nworkflow: poll").await;
}

#[tokio::test]
async fn runs_that_retry_do_not_starve_a_new_run() {
    let busy = "auth: none\nscript: call.js\nretry: {maxAttempts: 1000, multiplier: 1}";
    assert_a_new_run_waits_less_than_a_round(busy).await;
}

const TICK: (&str, &str) =
    ("schedules/tick.yaml", "cron: '* * * * * *'\nscript: call.js\nparams: {path: /tick}");
const PARENT: (&str, &str) = (
    "workflows/parent.yaml",
    "start: child
states:
  child: {type: workflow_task, workflow: child, on: {success: done}}
  done: {type: terminal}",
);
const CHILD: (&str, &str) = (
    "workflows/child.yaml",
    "start: call
states:
  call: {type: script_task, path: call.js, timeoutSeconds: 600, params: {path: /busy}, on: {success: done}}
  done: {type: terminal}",
);

async fn assert_others_run_while_a_backlog_hangs(busy: &str) {
    const RUNS: usize = 24;
    let downstream = Downstream::start();
    let site = site_with_capacity(&downstream, "8", busy, &[TICK, PARENT, CHILD]);
    downstream.hold("/busy");
    let backlog = each(0..RUNS, 4, async |_| deliver(&site, "busy", "/busy").await).await;
    // The busy trigger may use all of the capacity but the eighth that is kept for others.
    downstream.receives("/busy", 7).await;

    site.output(&deliver(&site, "quiet", "/quiet").await).await;
    downstream.receives("/tick", downstream.calls("/tick") + 2).await;
    assert_eq!([downstream.calls("/busy"), downstream.calls("/quiet")], [7, 1]);

    downstream.release("/busy");
    each(&backlog, 1, async |id| site.output(id).await).await;
    assert_eq!(downstream.calls("/busy"), RUNS);
}

#[tokio::test]
async fn a_trigger_whose_calls_hang_leaves_room_for_a_quiet_one_and_a_schedule() {
    let busy = "auth: none\nscript: {source: document, path: call.js, timeoutSeconds: 600}";
    assert_others_run_while_a_backlog_hangs(busy).await;
}

#[tokio::test]
async fn children_that_hang_count_towards_the_trigger_of_their_parents() {
    assert_others_run_while_a_backlog_hangs("auth: none\nworkflow: parent").await;
}

/// Each run that is let in holds a worker of its own, as they come one by one.
#[tokio::test]
#[ignore = "needs tests/emulator with ONCUE_TEST_WORKERS"]
async fn among_few_workers_a_trigger_whose_calls_hang_leaves_one_for_a_quiet_trigger() {
    let workers: usize = emulator("WORKERS").parse().unwrap();
    let busy = "auth: none\nscript: {source: document, path: call.js, timeoutSeconds: 600}";
    let downstream = Downstream::start();
    let site = downstream.site(Host::Aws, &[QUIET, ("events/busy.yaml", busy)]);
    downstream.hold("/busy");
    let mut backlog = Vec::new();
    for _ in 0..workers + 1 {
        backlog.push(deliver(&site, "busy", "/busy").await);
        leave_time(Host::Aws).await;
    }

    site.output(&deliver(&site, "quiet", "/quiet").await).await;
    assert_eq!(downstream.calls("/busy"), workers - 1);

    downstream.release("/busy");
    each(&backlog, 1, async |id| site.output(id).await).await;
    assert_eq!(downstream.calls("/busy"), backlog.len());
}
