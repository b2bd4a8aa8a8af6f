//! Users of the simulation who count the calls that reach the outside.

use oncue_model::values::outcome::Status;
use serde_json::json;

use super::World;
use super::cast::ended;
use crate::site::Files;

pub const PAYMENTS: Files = &[
    ("events/pay.yaml", "auth: none\nidempotencyKey: ${payload.n}\nworkflow: pay\nretry: {maxAttempts: 20, on: [technical_error, timeout]}"),
    (
        "workflows/pay.yaml",
        "start: reserve\nstates:
  reserve: {type: script_task, path: job.js, params: {calls: [[http_request, {url: 'https://bank.test/pay/reserve'}]]}, on: {success: charge}}
  charge: {type: script_task, path: job.js, params: {calls: [[http_request, {url: 'https://bank.test/pay/charge'}]]}, on: {success: ship}}
  ship: {type: script_task, path: job.js, params: {calls: [[http_request, {url: 'https://bank.test/pay/flaky'}]]}, on: {success: end}}
  end: {type: terminal}",
    ),
];

/// The last task fails once. Each further try of the run, after that or a crash, repeats one call at most.
pub async fn payments(world: &World) {
    world.start("/events/pay", &json!({"n": 1})).await;
    let [run] = &ended(world, "event:pay").await[..] else { panic!("a delivery has not exactly one run") };
    let calls = ["reserve", "charge", "flaky"].map(|step| world.calls(&format!("/pay/{step}")));
    assert!(
        calls.iter().sum::<usize>() < 3 + run.attempt() as usize,
        "a finished call was repeated: {calls:?} {run:?}"
    );
    assert!(
        run.status() != Status::Completed || calls[0] >= 1 && calls[1] >= 1 && calls[2] >= 2,
        "a call was left out: {calls:?}"
    );
}

pub const AT_MOST_ONCE: Files = &[
    ("events/once.yaml", "auth: none\nidempotencyKey: ${payload.n}\nonCrash: fail\nretry: {on: [failure, technical_error]}\nworkflow: items"),
    ("events/step.yaml", "auth: none\nidempotencyKey: ${payload.n}\nretry: {}\nworkflow: step"),
    (
        "workflows/items.yaml",
        "start: map\nstates:
  map: {type: map_task, items: [a, b, c], workflow: item, retry: {on: [failure]}, on: {success: end}}
  end: {type: terminal}",
    ),
    (
        "workflows/item.yaml",
        "start: charge\nstates:
  charge: {type: script_task, path: job.js, params: {seconds: 1, calls: [[http_request, {url: 'https://bank.test/once/${params.item}'}]]}, on: {success: end}}
  end: {type: terminal}",
    ),
    (
        "workflows/step.yaml",
        "start: charge\nstates:
  charge: {type: script_task, path: job.js, params: {seconds: 1, calls: [[http_request, {url: 'https://bank.test/once/step'}]]}, onCrash: fail, retry: {}, on: {success: end}}
  end: {type: terminal}",
    ),
];

/// Neither a crash nor any of the retries around it makes a call twice.
pub async fn at_most_once(world: &World) {
    for event in ["once", "step"] {
        world.start(&format!("/events/{event}"), &json!({"n": 1})).await;
    }
    for (event, paths) in [("once", &["a", "b", "c"][..]), ("step", &["step"])] {
        let run = ended(world, &format!("event:{event}")).await.remove(0);
        for calls in paths.iter().map(|path| world.calls(&format!("/once/{path}"))) {
            assert!(
                calls == 1 || calls == 0 && run.status() != Status::Completed,
                "{calls} calls under onCrash: fail: {run:?}"
            );
        }
    }
}
