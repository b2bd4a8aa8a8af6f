//! A retry or a resume goes on where the run failed, and repeats nothing that was done.

use axum::http::StatusCode;
use serde_json::{Value, json};

use crate::downstream::{Downstream, deliver, leave_time};
use crate::site::{Host, Reply, Site, until};

on_both_hosts!(
    a_triggers_retry_goes_on_at_the_task_that_failed,
    a_retry_from_the_start_repeats_every_task,
    a_tasks_retry_resumes_its_child,
    a_task_is_not_retried_if_its_child_has_nothing_to_try_again,
    a_trys_children_and_questions_end_before_the_next_try,
    a_failed_map_finishes_its_tasks_in_flight_and_a_resume_repeats_none,
    a_resume_after_an_undo_is_refused_unless_forced,
    a_child_that_may_have_undone_its_parents_work_is_not_retried,
    a_child_is_resumed_once_by_hand_or_through_its_parent,
    resumes_go_back_to_a_failure_after_one_on_its_catch_route,
);

async fn resume(site: &Site, id: &str) -> Reply {
    site.post(&format!("/runs/{id}/replay"), &json!({"fromFailed": true})).await
}

async fn assert_fails(site: &Site, id: &str) {
    let run = site.ended(id).await;
    assert_eq!(run["status"], "failed", "{run:#}");
}

const ORDER: (&str, &str) = (
    "workflows/order.yaml",
    "start: charge
states:
  charge: {type: script_task, path: call.js, params: {path: /charge}, on: {success: ship}}
  ship: {type: script_task, path: call.js, params: {path: /ship}, on: {success: done}}
  done: {type: terminal}",
);
const RETRIES_ORDER: (&str, &str) = (
    "workflows/parent.yaml",
    "start: order
states:
  order: {type: workflow_task, workflow: order, retry: {on: failure}, on: {success: done}}
  done: {type: terminal}",
);

/// The calls to charge and to ship that one delivery makes while shipping is down.
async fn calls_of_a_failing_order(host: Host, event: &str) -> [usize; 2] {
    let downstream = Downstream::start();
    let site = downstream.site(host, &[ORDER, RETRIES_ORDER, ("events/order.yaml", event)]);
    downstream.fail("/ship", StatusCode::SERVICE_UNAVAILABLE);
    assert_fails(&site, &site.deliver("order", &json!({})).await.run()).await;
    [downstream.calls("/charge"), downstream.calls("/ship")]
}

async fn a_triggers_retry_goes_on_at_the_task_that_failed(host: Host) {
    assert_eq!(calls_of_a_failing_order(host, "auth: none\nworkflow: order\nretry: {}").await, [1, 3]);
}

async fn a_retry_from_the_start_repeats_every_task(host: Host) {
    let event = "auth: none\nworkflow: order\nretry: {from: start, maxAttempts: 2}";
    assert_eq!(calls_of_a_failing_order(host, event).await, [2, 2]);
}

async fn a_tasks_retry_resumes_its_child(host: Host) {
    assert_eq!(calls_of_a_failing_order(host, "auth: none\nworkflow: parent").await, [1, 3]);
}

async fn a_task_is_not_retried_if_its_child_has_nothing_to_try_again(host: Host) {
    let gives_up =
        ("workflows/order.yaml", "start: sorry\nstates: {sorry: {type: terminal, outcome: failure}}");
    let site = Site::start(host, &[gives_up, RETRIES_ORDER]);
    let id = site.workflow("parent", json!({})).await;
    assert_fails(&site, &id).await;
    let log = site.get(&format!("/runs/{id}/events")).await.text();
    assert!(log.contains("the child of `order` is not retried") && !log.contains("retryAt"), "{log}");
}

const ASK: &str = "start: ask
states:
  ask: {type: gate_task, inbox: {title: '${params.title}'}, on: {approved: done}}
  done: {type: terminal}";
const DELEGATE: &str = "start: child
states:
  child: {type: workflow_task, workflow: ask, params: {title: '${params.title}'}, on: {success: done}}
  done: {type: terminal}";

async fn a_trys_children_and_questions_end_before_the_next_try(host: Host) {
    let seconds = if host == Host::Aws { 15 } else { 2 };
    let bounded = |workflow: &str| format!("bounds: {{maxWallclockSeconds: {seconds}}}\n{workflow}");
    let event = |name: &str| {
        format!("auth: none\nworkflow: {name}\nparams: {{title: {name}}}\nretry: {{maxAttempts: 2}}")
    };
    let site = Site::start(
        host,
        &[
            ("workflows/ask.yaml", ASK),
            ("workflows/asks.yaml", &bounded(ASK)),
            ("workflows/delegates.yaml", &bounded(DELEGATE)),
            ("events/asks.yaml", &event("asks")),
            ("events/delegates.yaml", &event("delegates")),
        ],
    );
    let asks = site.deliver("asks", &json!({})).await.run();
    let delegates = site.deliver("delegates", &json!({})).await.run();
    let has_ended = async |id: &str| !site.get(&format!("/runs/{id}")).await.json["finishedAt"].is_null();
    let mut most_open = [0, 0];
    until(async || {
        let inbox = site.get("/inbox").await.json;
        for (most, title) in most_open.iter_mut().zip(["asks", "delegates"]) {
            let open =
                inbox["items"].as_array().unwrap().iter().filter(|item| item["title"] == title).count();
            *most = open.max(*most);
        }
        (has_ended(&asks).await && has_ended(&delegates).await).then_some(())
    })
    .await;
    assert_eq!(most_open, [1, 1]);

    let children = site.runs(&format!("parent={delegates}")).await;
    assert_eq!(children.len(), 2, "{children:#?}");
    let time = |run: &Value, field: &str| run[field].as_str().unwrap().to_owned();
    assert!(time(&children[0], "finishedAt") <= time(&children[1], "createdAt"), "{children:#?}");
    for id in [asks, delegates] {
        assert_eq!(site.ended(&id).await["outcome"], "timeout");
    }
}

const ALL_ITEMS: (&str, &str) = (
    "workflows/all.yaml",
    "start: each
states:
  each: {type: map_task, items: '${params.items}', workflow: item, maxConcurrency: 3, on: {success: done}}
  done: {type: terminal}",
);
const ITEM: (&str, &str) = (
    "workflows/item.yaml",
    "start: charge
states:
  charge:
    type: script_task
    path: call.js
    timeoutSeconds: 600
    params: {path: '/charge/${params.item}'}
    on: {success: ship}
  ship: {type: script_task, path: call.js, params: {path: '/ship/${params.item}'}, on: {success: done}}
  done: {type: terminal}",
);

async fn a_failed_map_finishes_its_tasks_in_flight_and_a_resume_repeats_none(host: Host) {
    let downstream = Downstream::start();
    let site = downstream.site(host, &[ALL_ITEMS, ITEM]);
    downstream.hold("/charge/good");
    downstream.hold("/charge/declined");
    downstream.fail("/charge/declined", StatusCode::PAYMENT_REQUIRED);
    let items = ["good1", "declined", "good2", "last"];
    let id = site.workflow("all", json!({"items": items})).await;
    downstream.receives("/charge", 3).await;

    // The map learns of the failure while the other two charges are in flight.
    downstream.release("/charge/declined");
    until(async || site.runs(&format!("parent={id}&status=failed")).await.pop()).await;
    leave_time(host).await;
    downstream.release("/charge/good");
    assert_fails(&site, &id).await;
    assert_eq!(downstream.calls("/charge/last"), 0);

    downstream.stop_failing();
    site.output(&resume(&site, &id).await.run()).await;
    assert_eq!(items.map(|item| downstream.calls(&format!("/charge/{item}"))), [1, 2, 1, 1]);
    assert_eq!(items.map(|item| downstream.calls(&format!("/ship/{item}"))), [1, 1, 1, 1]);
}

const BOOKING: (&str, &str) = (
    "workflows/booking.yaml",
    "start: reserve_seat
states:
  reserve_seat: {type: script_task, path: call.js, params: {path: /reserve}, on: {success: charge}}
  charge:
    type: script_task
    path: call.js
    params: {path: /charge}
    on: {success: done}
    catch: {business_error: undo_reserve_seat}
  undo_reserve_seat: {type: script_task, path: call.js, params: {path: /undo}, on: {success: undone}}
  done: {type: terminal}
  undone: {type: terminal, outcome: failure}",
);

async fn a_resume_after_an_undo_is_refused_unless_forced(host: Host) {
    let downstream = Downstream::start();
    let site = downstream.site(host, &[BOOKING]);
    let calls = || ["/reserve", "/charge", "/undo"].map(|path| downstream.calls(path));
    downstream.fail("/charge", StatusCode::PAYMENT_REQUIRED);
    let id = site.workflow("booking", json!({})).await;
    assert_fails(&site, &id).await;
    downstream.stop_failing();

    let refusal = resume(&site, &id).await;
    assert!(refusal.status == 409 && refusal.text().contains("reserve_seat"), "{}", refusal.text());
    assert_eq!(site.runs("").await.len(), 1);
    assert_eq!(calls(), [1, 1, 1]);

    let forced = site.post(&format!("/runs/{id}/replay"), &json!({"fromFailed": true, "force": true})).await;
    site.output(&forced.run()).await;
    assert_eq!(calls(), [1, 2, 1]);
}

async fn a_child_that_may_have_undone_its_parents_work_is_not_retried(host: Host) {
    let parent = "start: charge
states:
  charge: {type: script_task, path: call.js, params: {path: /charge}, on: {success: deliver}}
  deliver: {type: workflow_task, workflow: child, retry: {on: failure}, on: {success: done}}
  done: {type: terminal}";
    let child = "start: ship
states:
  ship: {type: script_task, path: call.js, params: {path: /ship}, on: {success: done}, catch: {any: refund}}
  refund: {type: script_task, path: call.js, params: {path: /refund}, on: {success: undone}}
  done: {type: terminal}
  undone: {type: terminal, outcome: failure}";
    let downstream = Downstream::start();
    let site = downstream.site(host, &[("workflows/parent.yaml", parent), ("workflows/child.yaml", child)]);
    downstream.fail("/ship", StatusCode::SERVICE_UNAVAILABLE);
    let id = site.workflow("parent", json!({})).await;
    assert_fails(&site, &id).await;
    downstream.stop_failing();

    let resumed = site.ended(&resume(&site, &id).await.run()).await;
    assert!(
        resumed["output"].to_string().contains("may have undone its parent's earlier tasks"),
        "{resumed:#}"
    );
    assert_eq!(["/charge", "/ship", "/refund"].map(|path| downstream.calls(path)), [1, 1, 1]);
}

async fn a_child_is_resumed_once_by_hand_or_through_its_parent(host: Host) {
    let parent = RETRIES_ORDER.1.replace("retry: {on: failure}, ", "");
    let downstream = Downstream::start();
    let site = downstream.site(host, &[ORDER, (RETRIES_ORDER.0, &parent)]);
    let failed_parent_and_child = async || {
        downstream.fail("/ship", StatusCode::SERVICE_UNAVAILABLE);
        let parent = site.workflow("parent", json!({})).await;
        assert_fails(&site, &parent).await;
        downstream.stop_failing();
        let child = until(async || site.runs(&format!("parent={parent}")).await.pop()).await;
        [parent, child["id"].as_str().unwrap().to_owned()]
    };

    let [parent, child] = failed_parent_and_child().await;
    site.output(&resume(&site, &child).await.run()).await;
    site.output(&resume(&site, &parent).await.run()).await;
    assert_eq!(downstream.calls("/ship"), 2);

    let [parent, child] = failed_parent_and_child().await;
    site.output(&resume(&site, &parent).await.run()).await;
    let refusal = resume(&site, &child).await;
    assert!(refusal.status == 409 && refusal.text().contains("resumed this work"), "{}", refusal.text());
    assert_eq!([downstream.calls("/charge"), downstream.calls("/ship")], [2, 4]);
}

async fn resumes_go_back_to_a_failure_after_one_on_its_catch_route(host: Host) {
    let flow = "start: ship
states:
  ship: {type: script_task, path: call.js, params: {path: /ship}, on: {success: done}, catch: {any: notify}}
  notify: {type: script_task, path: call.js, params: {path: /notify}, on: {success: failed}, catch: {any: failed}}
  done: {type: terminal}
  failed: {type: terminal, outcome: failure}";
    let downstream = Downstream::start();
    let site = downstream.site(host, &[("workflows/w.yaml", flow)]);
    downstream.fail("/", StatusCode::SERVICE_UNAVAILABLE);
    let first = site.workflow("w", json!({})).await;
    assert_fails(&site, &first).await;
    downstream.stop_failing();

    let second = resume(&site, &first).await.run();
    assert_fails(&site, &second).await;
    site.output(&resume(&site, &second).await.run()).await;
    assert_eq!([downstream.calls("/ship"), downstream.calls("/notify")], [2, 2]);
}

const PAYMENT: (&str, &str) = (
    "workflows/payment.yaml",
    "start: charge_card
states:
  charge_card: {type: script_task, path: call.js, on: {success: done}}
  done: {type: terminal}",
);
const AT_MOST_ONCE: (&str, &str) = ("events/payment.yaml", "auth: none\nonCrash: fail\nworkflow: payment");

#[tokio::test]
async fn a_resume_at_an_interrupted_at_most_once_task_is_refused_unless_forced() {
    let downstream = Downstream::start();
    let mut site = downstream.site(Host::Local, &[PAYMENT, AT_MOST_ONCE]);
    downstream.hold("/charge");
    let id = deliver(&site, "payment", "/charge").await;
    downstream.receives("/charge", 1).await;
    // This kills the server before it starts another.
    site.deploy();
    downstream.release("/charge");
    assert_fails(&site, &id).await;

    let refusal = resume(&site, &id).await;
    assert!(refusal.status == 409 && refusal.text().contains("charge_card"), "{}", refusal.text());
    assert_eq!(site.runs("").await.len(), 1);
    assert_eq!(downstream.calls("/charge"), 1);

    let forced = site.succeed(&["replay", &id, "--from-failed", "--force"]);
    site.output(forced["runId"].as_str().unwrap()).await;
    assert_eq!(downstream.calls("/charge"), 2);
}
