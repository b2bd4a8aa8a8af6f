//! Workflows and hooks under faults, and over months.

use std::collections::BTreeMap;
use std::time::Duration;

use oncue_engine::workspace::{Content, Kind};
use oncue_model::values::time::{DAY, HOUR, MINUTE};
use serde_json::json;
use tokio::time::sleep;

use super::{Fault, World, at_every_write, seeds, simulate};
use crate::site::each;

const EVERYTHING: &str = "start: first\nstates:
  first: {type: script_task, path: first.js, params: {calls: [[workflow_start, {name: child}]]}, on: {success: child}}
  child: {type: workflow_task, workflow: child, on: {success: map}}
  map: {type: map_task, items: [1, 2, 3], workflow: child, maxConcurrency: 2, storeAs: map, on: {success: timer}}
  timer: {type: timer_task, duration: 20m, releaseKey: true, on: {fired: gate}}
  gate: {type: gate_task, inbox: {title: Go?}, on: {approved: wait}}
  wait: {type: wait_task, event: paid, key: '${params.key}', on: {received: last}}
  last: {type: script_task, path: last.js, on: {success: end}}
  end: {type: terminal, result: '${state.map}'}";

const PROJECT: [(&str, &str); 9] = [
    ("workflows/all.yaml", EVERYTHING),
    ("workflows/child.yaml", "start: z\nstates: {z: {type: terminal, result: '${params.?item.orValue(0)}'}}"),
    (
        "workflows/sleep.yaml",
        "start: a\nstates: {a: {type: timer_task, duration: 90d, on: {fired: z}}, z: {type: terminal, result: '${params.n}'}}",
    ),
    ("events/paid.yaml", "auth: none\ncorrelationKey: ${payload.key}\nidempotencyKey: ${payload.key}"),
    (
        "hooks/ended.yaml",
        "on: workflow.completed\nfilter: event.envelope.target == 'workflow:all'\nscript: hook.js",
    ),
    ("hooks/asked.yaml", "on: inbox.item.created\nscript: hook.js"),
    ("first.js", ""),
    ("last.js", ""),
    ("hook.js", ""),
];

/// Starts the workflow, answers its gate, pays, and gives its id.
async fn see_through(world: &World, key: u64) -> String {
    let id = world
        .start(
            "/workflows/all/start",
            &json!({"params": {"key": key}, "idempotencyKey": key, "concurrencyKey": "k"}),
        )
        .await;
    world.approve(&id).await;
    world.post("/events/paid", &json!({"key": key})).await;
    id
}

/// How many runs there are of each target or hook.
fn census(world: &World) -> BTreeMap<String, usize> {
    let mut counts = BTreeMap::new();
    for run in world.runs() {
        let name = if run.envelope.trigger.to_string().starts_with("hook:") {
            run.envelope.trigger.to_string()
        } else {
            run.envelope.target.to_string()
        };
        *counts.entry(name).or_default() += 1;
    }
    counts
}

const STATES: [&str; 8] = ["first", "child", "map", "timer", "gate", "wait", "last", "end"];

#[test]
fn whatever_befalls_any_write_no_task_repeats_and_nothing_starts_twice() {
    at_every_write(&PROJECT, &Fault::ALL, async |world| {
        let id = see_through(world, 1).await;
        world.finish(DAY).await;
        sleep(10 * MINUTE).await;
        assert_eq!(world.view(&id).await["output"], json!([1, 2, 3]));
        assert_eq!(world.states_passed(&id).await, STATES);
        let expected = [("hook:asked", 1), ("hook:ended", 1), ("workflow:all", 1), ("workflow:child", 5)];
        assert_eq!(census(world), expected.map(|(name, count)| (name.to_owned(), count)).into());
        // Only a task that was in flight when its worker died may have run again.
        let crashes = world.run(&id).attempt() as usize - 1;
        let executions = world
            .scripts
            .executions
            .lock()
            .iter()
            .filter(|execution| execution.path != "hook.js")
            .map(|execution| execution.path.clone())
            .collect::<Vec<_>>();
        assert!(executions.len() <= 2 + crashes && executions.is_sorted(), "{executions:?}");
    });
}

#[test]
fn a_wait_of_months_costs_a_few_writes_and_leaves_nothing_behind() {
    simulate(async {
        let world = World::running(0, &PROJECT).await;
        let id = world.start("/workflows/sleep/start", &json!({"params": {"n": 7}})).await;
        sleep(90 * DAY + Duration::from_secs(1)).await;
        assert_eq!(world.view(&id).await["output"], 7);
        assert!(world.shared.plan.lock().writes < 20);
        see_through(&world, 1).await;
        world.finish(DAY).await;
        world.assert_nothing_is_left().await;
    });
}

#[test]
fn a_maps_work_grows_in_step_with_its_size() {
    let map = "start: a\nstates: {a: {type: map_task, items: '${params.items}', workflow: child, on: {success: z}}, z: {type: terminal}}";
    let [small, large] = [200, 2000].map(|count| {
        simulate(async {
            let world = World::running(0, &[("workflows/map.yaml", map), PROJECT[1]]).await;
            world
                .start("/workflows/map/start", &json!({"params": {"items": (0..count).collect::<Vec<_>>()}}))
                .await;
            world.finish(HOUR).await;
            assert_eq!(world.runs().len(), count + 1);
            let plan = world.shared.plan.lock();
            (plan.calls, plan.bytes)
        })
    });
    assert!(large.0 < 11 * small.0 && large.1 < 12 * small.1, "{small:?} {large:?}");
}

#[test]
fn a_loop_of_waits_gets_each_racing_delivery_once() {
    let collect = "start: wait\nstates:
  wait: {type: wait_task, event: paid, key: k, timeoutSeconds: 36000, on: {received: note, timeout: z}}
  note: {type: timer_task, duration: 1s, on: {fired: wait}}
  z: {type: terminal}";
    let event = "auth: none\ncorrelationKey: k\nidempotencyKey: ${payload.n}";
    for seed in seeds(12) {
        println!("seed {seed}");
        simulate(async {
            let world =
                World::running(seed, &[("workflows/w.yaml", collect), ("events/paid.yaml", event)]).await;
            let id = world.start("/workflows/w/start", &json!({})).await;
            world.disturb(0.02);
            each(0..24, 8, async |n| world.post("/events/paid", &json!({"n": n / 2})).await).await;
            world.finish(2 * DAY).await;
            let run = &world.run(&id);
            let events = world
                .insist(|engine| async move { engine.views.events(run, Default::default()).await })
                .await
                .events;
            assert_eq!(oncue_model::Json::of(&events).text().matches("\"received\"").count(), 12);
        });
    }
}

#[test]
fn a_workspace_keeps_little_that_is_dead() {
    simulate(async {
        let world = World::new(0, &[("oncue.yaml", "workspaces: [logs]")]);
        let engine = world.publish().await;
        let file = |size| Some(Content { kind: Kind::File, modified: 0, bytes: vec![7; size].into() });
        let project = engine.projects.get(&"default".parse().unwrap()).await.unwrap();
        let workspace = engine.workspaces.open(&project, &"logs".parse().unwrap());
        for n in 0..200 {
            let large = (n < 100).then(|| ("large".parse().unwrap(), file(100_000)));
            let changes = large.into_iter().chain([(format!("log{n}").parse().unwrap(), file(n + 1))]);
            workspace.write(&changes.collect(), None).await.unwrap();
        }
        let sizes: Vec<_> = world.shared.blobs.0.lock().values().map(|blob| blob.len()).collect();
        assert!(sizes.len() < 40 && sizes.iter().sum::<usize>() < 240_000, "{sizes:?}");
        assert_eq!(workspace.file(&"log3".parse().unwrap()).await.unwrap().unwrap()[..], [7; 4]);
    });
}

#[test]
fn a_task_after_the_failed_one_runs_again_only_if_it_reads_that_ones_result() {
    let workflow = "start: charge\nstates:
  charge: {type: script_task, path: first.js, params: {failures: '${settings.failures}'}, storeAs: c, on: {success: record, technical_error: record}}
  record: {type: script_task, path: last.js, params: {c: '${state.c}'}, on: {success: tell}}
  tell: {type: script_task, path: hook.js, on: {success: paid}}
  paid: {type: condition_task, transitions: [{if: 'state.c.failures == 0', to: z}, {else: z}], catch: {technical_error: y}}
  y: {type: terminal, outcome: failure}
  z: {type: terminal}";
    simulate(async {
        let world = World::running(
            0,
            &[&PROJECT[6..], &[("oncue.yaml", "settings: {failures: 1}"), ("workflows/w.yaml", workflow)]]
                .concat(),
        )
        .await;
        let first = world.start("/workflows/w/start", &json!({})).await;
        world.finish(HOUR).await;
        world.write(&[("oncue.yaml", "settings: {failures: 0}")]);
        world.publish().await;
        sleep(MINUTE).await;
        let second = world.start(&format!("/runs/{first}/replay"), &json!({"fromFailed": true})).await;
        world.finish(HOUR).await;
        let paths: Vec<_> =
            world.scripts.executions.lock().iter().map(|execution| execution.path.clone()).collect();
        assert_eq!(paths, ["first.js", "last.js", "hook.js", "first.js", "last.js"]);
        assert_eq!(world.states_passed(&second).await.last().unwrap(), "z");
    });
}

#[test]
fn a_resumption_outlasts_a_cancelled_one_and_gets_the_deliveries_of_the_first_run() {
    let workflow = "start: a\nstates:
  a: {type: script_task, path: first.js, on: {success: b}}
  b: {type: script_task, path: last.js, params: {failures: '${settings.failures}'}, on: {success: wait}}
  wait: {type: wait_task, event: paid, key: '1', on: {received: z}}
  z: {type: terminal}";
    simulate(async {
        let files =
            [&PROJECT[..], &[("oncue.yaml", "settings: {failures: 1}"), ("workflows/w.yaml", workflow)]]
                .concat();
        let world = World::running(0, &files).await;
        let resume =
            async |id: &str| world.start(&format!("/runs/{id}/replay"), &json!({"fromFailed": true})).await;
        let first = world.start("/workflows/w/start", &json!({})).await;
        world.post("/events/paid", &json!({"key": 1})).await;
        world.finish(HOUR).await;
        world.write(&[("oncue.yaml", "settings: {failures: 0}")]);
        world.publish().await;
        sleep(MINUTE).await;

        world.shared.plan.lock().down = true;
        let second = resume(&first).await;
        world.post(&format!("/runs/{second}/cancel"), &json!({})).await;
        world.shared.plan.lock().down = false;
        let third = resume(&second).await;
        world.finish(HOUR).await;
        assert_eq!(world.states_passed(&third).await, ["b", "wait", "z"]);
    });
}

#[test]
fn a_condition_that_catches_into_itself_meets_the_bounds() {
    let workflow = "bounds: {maxTaskSpawns: 50}\nstart: c\nstates:
  c: {type: condition_task, transitions: [{if: params.x > 1, to: z}, {else: z}], catch: {technical_error: c}}
  z: {type: terminal}";
    simulate(async {
        let world = World::running(0, &[("workflows/w.yaml", workflow)]).await;
        let id = world.start("/workflows/w/start", &json!({})).await;
        world.finish(HOUR).await;
        assert!(world.view(&id).await["output"].to_string().contains("maxTaskSpawns"));
    });
}
