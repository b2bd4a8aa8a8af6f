//! The live revision's `concurrencyLimit` and `throttle` apply to the runs that already wait, in order.

use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::downstream::{Downstream, deliver, leave_time};
use crate::ordering::assert_sequential;
use crate::site::{Host, Site, each};

on_both_hosts!(
    raising_or_removing_a_concurrency_limit_lets_waiting_runs_in,
    lowering_a_concurrency_limit_holds_waiting_runs_back,
    a_concurrency_limit_that_replaces_a_throttle_takes_over_its_backlog,
    removing_a_throttle_starts_its_backlog,
    raising_a_throttle_starts_its_backlog_before_new_runs,
    lowering_a_throttle_holds_back_its_backlog_and_new_runs,
    a_throttles_cancelled_backlog_delays_no_new_run,
    an_event_that_is_created_anew_gives_its_limit_to_the_runs_that_wait,
);

/// After its call it holds its concurrency slot until it is approved. It has no worker meanwhile, so
/// the restart that publishes a revision on the local host interrupts nothing.
const GATED: (&str, &str) = (
    "workflows/gated.yaml",
    "start: call
states:
  call: {type: script_task, path: call.js, on: {success: ask}}
  ask: {type: gate_task, inbox: {title: Done}, on: {approved: done}}
  done: {type: terminal}",
);
const HOURLY: &str = "throttle: {limit: 1, period: 1h}";

/// The event `job`, under a rule that changes.
struct Jobs {
    site: Site,
    downstream: Downstream,
}

impl Jobs {
    fn under(host: Host, rule: &str) -> Self {
        let downstream = Downstream::start();
        let mut jobs = Self { site: downstream.prepare(host, &[GATED]), downstream };
        jobs.publish(rule);
        jobs
    }

    fn publish(&mut self, rule: &str) {
        self.site.write(&[("events/job.yaml", &format!("auth: none\nworkflow: gated\n{rule}"))]);
        self.site.deploy();
    }

    async fn change_to(&mut self, rule: &str) {
        self.publish(rule);
        if self.site.host == Host::Aws {
            // Each function there keeps the live revision for a few seconds.
            tokio::time::sleep(Duration::from_secs(5)).await;
        }
    }

    async fn deliver(&self, count: usize) -> Vec<String> {
        each(0..count, 1, async |_| deliver(&self.site, "job", "/job").await).await
    }

    /// Waits until each has made its call and asks for its approval.
    async fn begin(&self, ids: &[String]) {
        for id in ids {
            self.site.question(id).await;
            self.site.reaches(id, "waiting").await;
        }
    }

    /// Approves each, after the one before it has ended, and gives the runs.
    async fn finish(&self, ids: &[String]) -> Vec<Value> {
        let mut runs = Vec::new();
        for id in ids {
            let question = self.site.question(id).await;
            assert_eq!(self.site.answer(&question, json!({"approved": true})).await.status, 200);
            runs.push(self.site.ended(id).await);
        }
        runs
    }

    async fn read(&self, id: &str) -> Value {
        self.site.get(&format!("/runs/{id}")).await.json
    }

    async fn count_queued(&self, ids: &[String]) -> usize {
        let runs = each(ids, 1, async |id| self.read(id).await).await;
        runs.iter().filter(|run| run["status"] == "queued").count()
    }

    fn calls(&self) -> usize {
        self.downstream.calls("/job")
    }
}

fn time(run: &Value, field: &str) -> Timestamp {
    run[field].as_str().unwrap().parse().unwrap()
}

/// A throttle's spacing that is long beside the time that the host takes to start a run.
fn spacing(host: Host) -> Duration {
    Duration::from_secs(if host == Host::Aws { 10 } else { 1 })
}

fn spaced(host: Host) -> String {
    format!("throttle: {{limit: 1, period: {}s}}", spacing(host).as_secs())
}

async fn raising_or_removing_a_concurrency_limit_lets_waiting_runs_in(host: Host) {
    let mut jobs = Jobs::under(host, "concurrencyLimit: 1");
    let ids = jobs.deliver(5).await;
    jobs.begin(&ids[..1]).await;

    jobs.change_to("concurrencyLimit: 3").await;
    jobs.begin(&ids[..3]).await;
    leave_time(host).await;
    assert_eq!([jobs.calls(), jobs.count_queued(&ids[3..]).await], [3, 2]);

    jobs.change_to("").await;
    jobs.begin(&ids).await;
    assert_eq!(jobs.calls(), 5);
}

async fn lowering_a_concurrency_limit_holds_waiting_runs_back(host: Host) {
    let mut jobs = Jobs::under(host, "concurrencyLimit: 3");
    let ids = jobs.deliver(5).await;
    jobs.begin(&ids[..3]).await;

    jobs.change_to("concurrencyLimit: 1").await;
    jobs.finish(&ids[..2]).await;
    leave_time(host).await;
    assert_eq!([jobs.calls(), jobs.count_queued(&ids[3..]).await], [3, 2]);

    assert_sequential(&jobs.finish(&ids[2..]).await);
    assert_eq!(jobs.calls(), 5);
}

async fn a_concurrency_limit_that_replaces_a_throttle_takes_over_its_backlog(host: Host) {
    let mut jobs = Jobs::under(host, HOURLY);
    jobs.finish(&jobs.deliver(1).await).await;
    let mut ids = jobs.deliver(3).await;

    jobs.change_to("concurrencyLimit: 1").await;
    ids.extend(jobs.deliver(1).await);
    assert_sequential(&jobs.finish(&ids).await);
    assert_eq!(jobs.calls(), 5);
}

async fn removing_a_throttle_starts_its_backlog(host: Host) {
    let mut jobs = Jobs::under(host, HOURLY);
    jobs.begin(&jobs.deliver(1).await).await;
    let backlog = jobs.deliver(3).await;
    assert_eq!(jobs.count_queued(&backlog).await, 3);

    jobs.change_to("").await;
    jobs.begin(&backlog).await;
    assert_eq!(jobs.calls(), 4);
}

async fn raising_a_throttle_starts_its_backlog_before_new_runs(host: Host) {
    let mut jobs = Jobs::under(host, HOURLY);
    jobs.begin(&jobs.deliver(1).await).await;
    let mut ids = jobs.deliver(3).await;

    jobs.change_to(&spaced(host)).await;
    ids.extend(jobs.deliver(1).await);
    jobs.begin(&ids[3..]).await;
    assert_eq!(jobs.count_queued(&ids).await, 0, "the new run overtook the backlog");

    let runs = jobs.finish(&ids).await;
    assert!(runs.iter().map(|run| time(run, "startedAt")).is_sorted(), "{runs:#?}");
    assert_eq!(jobs.calls(), 5);
}

async fn lowering_a_throttle_holds_back_its_backlog_and_new_runs(host: Host) {
    let mut jobs = Jobs::under(host, &spaced(host));
    let backlog = jobs.deliver(15).await;

    jobs.change_to(HOURLY).await;
    let queued = jobs.count_queued(&backlog).await;
    assert!(queued >= 3, "only {queued} of the backlog outlasted the change");
    let new = deliver(&jobs.site, "job", "/new").await;
    tokio::time::sleep(4 * spacing(host)).await;

    // The first start under the new rate may come at once.
    let started = queued - jobs.count_queued(&backlog).await;
    assert!(started <= 1, "{started} started at the old rate");
    assert_eq!(jobs.read(&new).await["status"], "queued");
    assert_eq!(jobs.downstream.calls("/new"), 0);
}

async fn a_throttles_cancelled_backlog_delays_no_new_run(host: Host) {
    let jobs = Jobs::under(host, &spaced(host));
    let backlog = jobs.deliver(if host == Host::Aws { 15 } else { 40 }).await;
    for id in &backlog {
        assert_eq!(jobs.site.post(&format!("/runs/{id}/cancel"), &json!({})).await.status, 200);
    }

    let new = deliver(&jobs.site, "job", "/new").await;
    jobs.site.question(&new).await;
    let run = jobs.read(&new).await;
    let waited = time(&run, "startedAt").duration_since(time(&run, "createdAt")).unsigned_abs();
    let slots = waited.as_secs() / spacing(host).as_secs();
    assert!(slots < backlog.len() as u64 / 3, "it waited for {slots} slots");
    assert_eq!(jobs.downstream.calls("/new"), 1);
}

async fn an_event_that_is_created_anew_gives_its_limit_to_the_runs_that_wait(host: Host) {
    let edits = "start: edit
states:
  edit: {type: script_task, path: edit.js, params: {limit: '${params.limit}'}, on: {success: done}}
  done: {type: terminal}";
    let edit = "oncue.tools.call('event_delete', {name: 'job'});
oncue.tools.call('event_create', {name: 'job', auth: 'none', workflow: 'gated', concurrencyLimit: oncue.params.limit})";
    let downstream = Downstream::start();
    let site = downstream.site(host, &[GATED, ("workflows/edits.yaml", edits), ("edit.js", edit)]);
    let jobs = Jobs { site, downstream };
    let create = async |limit: u32| {
        jobs.site.output(&jobs.site.workflow("edits", json!({"limit": limit})).await).await;
        leave_time(host).await;
    };
    create(1).await;
    let ids = jobs.deliver(3).await;
    jobs.begin(&ids[..1]).await;

    create(50).await;
    jobs.begin(&ids).await;
    assert_eq!(jobs.calls(), 3);
}
