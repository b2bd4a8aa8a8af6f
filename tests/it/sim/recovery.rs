//! Dispatch and the life of a run under faults.

use std::time::Duration;

use oncue_model::values::outcome::Status;
use oncue_model::values::time::{DAY, HOUR};
use serde_json::json;
use tokio::time::sleep;

use super::{Fault, World, at_every_write, simulate};
use crate::site::each;

const PROJECT: [(&str, &str); 3] = [
    (
        "events/job.yaml",
        "auth: none\nidempotencyKey: ${payload.id}\nconcurrencyKey: ${payload.key}\nscript: job.js\nretry: {}",
    ),
    (
        "events/slow.yaml",
        "auth: none\nconcurrencyKey: ${payload.key}\nscript: job.js\nretry: {maxAttempts: 4, backoffSeconds: 2000000}",
    ),
    ("job.js", ""),
];

fn started_order(world: &World) -> Vec<String> {
    let mut order: Vec<_> =
        world.scripts.executions.lock().iter().map(|execution| execution.run.clone()).collect();
    order.dedup();
    order
}

#[test]
fn whatever_befalls_any_write_redeliveries_make_one_run_each_in_order() {
    at_every_write(&PROJECT, &Fault::ALL, async |world| {
        let ids = each(0..3, 1, async |id| {
            world.start("/events/job", &json!({"id": id, "key": "k", "seconds": 1})).await
        })
        .await;
        world.finish(HOUR).await;
        assert_eq!(world.runs().iter().map(|run| run.status()).collect::<Vec<_>>(), [Status::Completed; 3]);
        assert_eq!(started_order(world), ids);
    });
}

#[test]
fn a_run_never_lacks_its_files_and_no_file_outlives_its_run() {
    at_every_write(&PROJECT, &[Fault::CrashAfter], async |world| {
        let start = json!({
            "path": "job.js",
            "idempotencyKey": "k",
            "attachments": [{"mediaType": "a/b", "data": "aGk="}],
        });
        let ids = each(0..2, 2, async |_| world.start("/scripts/run", &start).await).await;
        sleep(2 * HOUR).await;
        let run = world.run(&ids[0]);
        assert_eq!((world.runs().len(), run.status()), (1, Status::Completed));
        let blobs: Vec<_> = world.shared.blobs.0.lock().keys().cloned().collect();
        assert_eq!(blobs, [format!("{}/{}", run.reference().folder(), run.files()[0].blob)]);
        world.assert_nothing_is_left().await;
    });
}

#[test]
fn three_crashes_without_a_checkpoint_fail_the_run_and_pass_its_key_on() {
    simulate(async {
        let world = World::running(0, &PROJECT).await;
        let ids = each([3, 2], 1, async |killed| {
            world.start("/events/job", &json!({"id": killed, "key": "k", "killed": killed})).await
        })
        .await;
        world.finish(HOUR).await;
        let ends = ids.iter().map(|id| (world.run(id).status(), world.run(id).attempt()));
        assert_eq!(ends.collect::<Vec<_>>(), [(Status::Failed, 3), (Status::Completed, 3)]);
    });
}

#[test]
fn a_key_holds_for_seven_days_and_the_first_run_keeps_its_payload() {
    simulate(async {
        let world = World::running(0, &PROJECT).await;
        let send = async |n: u8| world.start("/events/job", &json!({"id": "same", "n": n})).await;
        let first = send(1).await;
        sleep(7 * DAY - Duration::from_secs(1)).await;
        assert_eq!(send(2).await, first);
        sleep(Duration::from_secs(1)).await;
        let second = send(3).await;
        for (id, n) in [(first, 1), (second, 3)] {
            assert_eq!(world.view(&id).await["envelope"]["payload"]["n"], n);
        }
        world.assert_nothing_is_left().await;
    });
}

#[test]
fn nothing_unfinished_expires_and_waiting_costs_next_to_nothing() {
    simulate(async {
        let world = World::running(0, &PROJECT).await;
        world.start("/events/slow", &json!({"key": "k", "failures": 3})).await;
        let behind = world.start("/events/slow", &json!({"key": "k", "n": 7})).await;
        sleep(2 * DAY).await;
        let writes = world.shared.plan.lock().writes;
        sleep(20 * DAY).await;
        assert_eq!(world.shared.plan.lock().writes, writes);
        sleep(60 * DAY).await;
        assert_eq!(world.view(&behind).await["output"]["payload"]["n"], 7);
        world.assert_nothing_is_left().await;
    });
}

#[test]
fn a_revision_goes_once_no_run_and_no_rollback_needs_it() {
    let waiting = "start: a\nstates: {a: {type: timer_task, duration: 100d, on: {fired: b}}, b: {type: script_task, path: job.js, on: {success: z}}, z: {type: terminal}}";
    simulate(async {
        let world = World::running(0, &[("workflows/w.yaml", waiting), ("job.js", "")]).await;
        let id = world.start("/workflows/w/start", &json!({})).await;
        for n in 0..15 {
            world.write(&[("note.txt", &n.to_string())]);
            world.publish().await;
        }
        world.shared.plan.lock().quiet = true;
        let revisions =
            || world.shared.store.items.lock().keys().filter(|key| key.sort.ends_with(".outline")).count();
        // The live one and the ten before it, and then also the run's.
        for (days, expected) in [(20, 16), (83, 12), (70, 11)] {
            sleep(days * DAY).await;
            assert_eq!(revisions(), expected);
            assert!(days != 83 || world.run(&id).status() == Status::Completed);
        }
    });
}
