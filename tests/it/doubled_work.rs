//! Crashes, replays, hooks and cancellations make no call that was not asked for.

use std::time::Duration;

use serde_json::json;

use crate::downstream::{Downstream, deliver, leave_time};
use crate::mock::Mock;
use crate::models::{Say, config};
use crate::site::{Host, Site, each, until};

on_both_hosts!(
    a_replay_starts_no_child_whose_idempotency_key_is_taken,
    a_replayed_agent_is_in_the_originals_thread,
    hooks_for_one_event_do_not_fire_for_each_other,
    a_cancelled_script_begins_no_further_call,
    the_child_of_a_cancelled_workflow_begins_no_further_call,
);

const PAY: (&str, &str) = (
    "workflows/pay.yaml",
    "start: pay
states:
  pay: {type: script_task, path: call.js, params: {path: '${params.item}'}, on: {success: done}}
  done: {type: terminal}",
);
const PAYER: (&str, &str) = (
    "recipes/payer.yaml",
    "instructions: Pay.\ntools: [{name: pay, description: Pays, script: call.js, schema: {type: object}}]",
);

/// Kills the server during a charge that `task` makes below a trigger with `onCrash: fail`.
async fn assert_a_crash_charges_once(task: &str) {
    let model = Mock::start(|asked| {
        match asked.number {
            0 => Say::Call("pay", json!({"path": "/charge"})),
            _ => Say::text("Paid"),
        }
        .to(asked)
    });
    let downstream = Downstream::start();
    let parent = format!("start: a\nstates:\n  a: {{{task}, on: {{success: z}}}}\n  z: {{type: terminal}}");
    let mut site = downstream.site(
        Host::Local,
        &[
            ("oncue.yaml", &config(&model)),
            ("events/order.yaml", "auth: none\nonCrash: fail\nworkflow: parent"),
            ("workflows/parent.yaml", &parent),
            PAY,
            PAYER,
        ],
    );
    downstream.hold("/charge");
    let id = site.deliver("order", &json!({})).await.run();
    downstream.receives("/charge", 1).await;
    // A parent that waits has no worker, so the crash interrupts only the child.
    site.reaches(&id, "waiting").await;
    site.deploy();
    downstream.release("/charge");

    let run = site.ended(&id).await;
    assert_eq!(downstream.calls("/charge"), 1);
    assert_eq!(run["status"], "failed", "{run:#}");
}

#[tokio::test]
async fn a_child_workflow_inherits_on_crash_fail() {
    assert_a_crash_charges_once("type: workflow_task, workflow: pay, params: {item: /charge}").await;
}

#[tokio::test]
async fn a_maps_item_inherits_on_crash_fail() {
    assert_a_crash_charges_once("type: map_task, workflow: pay, items: [/charge]").await;
}

#[tokio::test]
async fn an_agents_tool_inherits_on_crash_fail() {
    assert_a_crash_charges_once("type: agent_task, recipe: payer").await;
}

const CAUTIOUS: (&str, &str) = (
    "workflows/cautious.yaml",
    "start: charge
states:
  charge:
    type: script_task
    path: call.js
    params: {path: /charge}
    onCrash: fail
    retry: {}
    on: {success: done}
    catch: {interrupted: alert}
  alert: {type: script_task, path: call.js, params: {path: /alert}, on: {success: done}}
  done: {type: terminal}",
);

#[tokio::test]
async fn an_interrupted_at_most_once_task_is_caught_and_never_retried() {
    let downstream = Downstream::start();
    let mut site = downstream.site(Host::Local, &[CAUTIOUS]);
    downstream.hold("/charge");
    let id = site.workflow("cautious", json!({})).await;
    downstream.receives("/charge", 1).await;
    site.deploy();
    downstream.release("/charge");

    site.output(&id).await;
    assert_eq!([downstream.calls("/charge"), downstream.calls("/alert")], [1, 1]);
}

const STARTS_PAY: (&str, &str) = (
    "workflows/order.yaml",
    "start: begin
states:
  begin:
    type: tool_task
    tool: workflow_start
    params: {name: pay, params: {item: /charge}, idempotencyKey: order-17}
    storeAs: child
    on: {success: done}
  done: {type: terminal, result: '${state.child}'}",
);

async fn replay(site: &Site, id: &str) -> String {
    site.post(&format!("/runs/{id}/replay"), &json!({})).await.run()
}

async fn a_replay_starts_no_child_whose_idempotency_key_is_taken(host: Host) {
    let downstream = Downstream::start();
    let site =
        downstream.site(host, &[STARTS_PAY, PAY, ("events/order.yaml", "auth: none\nworkflow: order")]);
    let mut id = site.deliver("order", &json!({})).await.run();
    let child = site.output(&id).await["runId"].clone();
    site.output(child.as_str().unwrap()).await;

    // The second is the replay of a replay.
    for _ in 0..2 {
        id = replay(&site, &id).await;
        let started = site.output(&id).await;
        site.output(started["runId"].as_str().unwrap()).await;
        assert_eq!(downstream.calls("/charge"), 1);
        assert_eq!(started, json!({"runId": child, "deduplicated": true}));
    }
}

async fn a_replayed_agent_is_in_the_originals_thread(host: Host) {
    let model = Mock::start(|asked| Say::text(format!("answer-{}", asked.number)).to(asked));
    let site = Site::start(
        host,
        &[
            ("oncue.yaml", &config(&model)),
            ("recipes/support.yaml", "instructions: Help."),
            ("events/ticket.yaml", "auth: none\nrecipe: support\nthread: ticket-17"),
        ],
    );
    let ask = async || site.deliver("ticket", &json!({})).await.run();
    site.output(&ask().await).await;
    let second = ask().await;
    site.output(&second).await;
    site.output(&replay(&site, &second).await).await;
    site.output(&ask().await).await;

    let requests: Vec<_> = model.asked("/").iter().map(|asked| asked.json().to_string()).collect();
    assert_eq!(requests.len(), 4);
    assert!(requests[2].contains("answer-0"), "the replay has no history: {}", requests[2]);
    assert!(requests[3].contains("answer-2"), "the thread lacks the replay: {}", requests[3]);
}

async fn hooks_for_one_event_do_not_fire_for_each_other(host: Host) {
    let downstream = Downstream::start();
    let mut site = downstream.prepare(host, &[]);
    for number in 0..7 {
        let hook = format!("on: run.completed\nscript: call.js\nparams: {{path: /hook/{number}}}");
        site.write(&[(&format!("hooks/h{number}.yaml"), &hook)]);
    }
    site.deploy();
    site.output(&deliver(&site, "call", "/work").await).await;

    each(0..7, 1, async |number| {
        until(async || site.runs(&format!("trigger=hook:h{number}&status=completed")).await.pop()).await
    })
    .await;
    leave_time(host).await;
    assert_eq!(downstream.calls("/hook"), 7);
    assert_eq!(site.runs("").await.len(), 8);
}

const LOOP: (&str, &str) = ("loop.js", "for (let n = 0; n < 100; n++) oncue.require('post')(`/send/${n}`)");
const LOOPS: (&str, &str) = (
    "workflows/loops.yaml",
    "start: send
states:
  send: {type: script_task, path: loop.js, timeoutSeconds: 600, on: {success: done}}
  done: {type: terminal}",
);
const ABOVE_LOOPS: (&str, &str) = (
    "workflows/parent.yaml",
    "start: child
states:
  child: {type: workflow_task, workflow: loops, on: {success: done}}
  done: {type: terminal}",
);

/// The first call is held until the cancellation has been confirmed, so any other call began after that.
async fn assert_no_call_follows_a_cancel(host: Host, event: &str) {
    let downstream = Downstream::start();
    let site = downstream.site(host, &[LOOP, LOOPS, ABOVE_LOOPS, ("events/send.yaml", event)]);
    downstream.hold("/send");
    let id = site.deliver("send", &json!({})).await.run();
    downstream.receives("/send", 1).await;

    assert_eq!(site.post(&format!("/runs/{id}/cancel"), &json!({})).await.status, 200);
    if host == Host::Aws {
        // The time that a worker there may take to learn of it.
        tokio::time::sleep(Duration::from_secs(2)).await;
    }
    downstream.release("/send");
    leave_time(host).await;
    assert_eq!(downstream.calls("/send"), 1);
    assert_eq!(site.ended(&id).await["status"], "cancelled");
}

async fn a_cancelled_script_begins_no_further_call(host: Host) {
    assert_no_call_follows_a_cancel(host, "auth: none\nscript: loop.js").await;
}

async fn the_child_of_a_cancelled_workflow_begins_no_further_call(host: Host) {
    assert_no_call_follows_a_cancel(host, "auth: none\nworkflow: parent").await;
}
