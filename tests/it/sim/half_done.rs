//! Writes that have landed, of which their writer never learns, or not in time.

use std::time::Duration;

use oncue_engine::timing::LEASE;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::{HOUR, MINUTE};
use serde_json::json;
use tokio::time::sleep;

use super::{Fault, World, at_every_write, seeds, simulate};
use crate::site::each;

#[test]
fn a_workspace_keeps_both_writes_when_the_reply_to_one_is_lost() {
    let write = async |world: &World, content: &'static str| {
        let content = oncue_engine::workspace::Content {
            kind: oncue_engine::workspace::Kind::File,
            modified: 0,
            bytes: content.into(),
        };
        let changes = &[("file".parse().unwrap(), Some(content))].into();
        let write = |engine: std::sync::Arc<oncue_engine::Engine>| async move {
            let project = engine.projects.get(&Name::default_project()).await?;
            let workspace = engine.workspaces.open(&project, &"shared".parse().unwrap());
            workspace.write(changes, None).await?;
            workspace.file(&"file".parse().unwrap()).await
        };
        world.insist(write).await.unwrap()
    };
    at_every_write(&[("oncue.yaml", "workspaces: [shared]")], &Fault::ALL, async |world| {
        // The second comes while the first waits to send a write again.
        let later = async {
            sleep(Duration::from_millis(10)).await;
            write(world, "second").await
        };
        let (first, second) = tokio::join!(biased; write(world, "first"), later);
        assert!([first, second].iter().all(|read| read == "first" || read == "second"));
        sleep(2 * HOUR).await;
        assert_eq!(world.shared.blobs.0.lock().len(), 2, "only the manifest and one pack are left");
    });
}

#[test]
fn a_write_that_a_timeout_has_dropped_is_not_taken_for_the_next() {
    let flow = "start: write\nstates:
  write: {type: tool_task, tool: artifact_write, params: {content: a}, timeoutSeconds: 5, on: {success: end, timeout: end}}
  end: {type: terminal}";
    at_every_write(&[("workflows/w.yaml", flow)], &[Fault::SlowReply], async |world| {
        let id = world.start("/workflows/w/start", &json!({"idempotencyKey": "k"})).await;
        world.finish(HOUR).await;
        let run = world.run(&id);
        assert_eq!(world.states_passed(&id).await, ["write", "end"]);
        assert!(run.files().len() <= 1, "its end was not recorded, so it ran again: {run:?}");
    });
}

#[test]
fn a_worker_that_has_lost_its_lease_does_not_end_the_run() {
    const WORK: Duration = Duration::from_secs(300);
    let params = json!({"seconds": WORK.as_secs(), "lines": 1});
    let start = json!({"path": "a.js", "params": params, "timeoutSeconds": 600, "idempotencyKey": "k"});
    at_every_write(&[("a.js", "")], &[Fault::Frozen], async |world| {
        let id = world.start("/scripts/run", &start).await;
        world.finish(HOUR).await;
        let run = world.run(&id);
        let took = run.end().unwrap().at.since(run.started_at().unwrap());
        // A second attempt begins only when the first one's lease has run out.
        assert!(took >= WORK + LEASE * (run.attempt() - 1), "the first attempt has ended it: {run:?}");
    });
}

#[test]
fn a_delivery_that_was_stored_wakes_all_its_waiters_whenever_its_process_dies() {
    let files = [
        ("events/go.yaml", "auth: none\ncorrelationKey: k"),
        (
            "workflows/w.yaml",
            "start: a\nstates: {a: {type: wait_task, event: go, key: k, on: {received: z}}, z: {type: terminal}}",
        ),
    ];
    // More waiting runs than a delivery wakes before its sender is answered.
    const WAITERS: usize = 40;
    for seed in seeds(20) {
        simulate(async {
            let world = World::running(seed, &files).await;
            each(0..WAITERS, WAITERS, async |_| world.start("/workflows/w/start", &json!({})).await).await;
            sleep(MINUTE).await;
            let writes = world.shared.plan.lock().writes;
            world.shared.plan.lock().at_write = Some((writes + 1 + 5 * seed as usize, Fault::CrashAfter));
            world.send_once("/events/go", &json!({})).await;
            world.finish(HOUR).await;
            assert_eq!(world.runs().iter().filter(|run| run.status() == Status::Completed).count(), WAITERS);
        });
    }
}

#[test]
fn a_burst_of_deliveries_does_not_reach_a_run_that_starts_after_it() {
    let files = [
        ("events/go.yaml", "auth: none\ncorrelationKey: k"),
        (
            "workflows/w.yaml",
            "start: a\nstates: {a: {type: wait_task, event: go, key: k, storeAs: got, on: {received: z}}, z: {type: terminal, result: '${state.got}'}}",
        ),
    ];
    simulate(async {
        let world = World::running(0, &files).await;
        let early = world.start("/workflows/w/start", &json!({})).await;
        // All within one millisecond.
        each(0..300, 1, async |n| world.post("/events/go", &json!({"n": n})).await).await;
        sleep(Duration::from_millis(1)).await;
        let late = world.start("/workflows/w/start", &json!({})).await;
        sleep(MINUTE).await;
        world.post("/events/go", &json!({"n": "new"})).await;
        world.finish(HOUR).await;
        assert_eq!(world.view(&early).await["output"], json!({"n": 0}));
        assert_eq!(world.view(&late).await["output"], json!({"n": "new"}));
    });
}
