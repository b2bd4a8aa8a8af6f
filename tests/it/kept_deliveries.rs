//! A delivery that a faulty definition cannot judge is kept, and is replayed once the definition is fixed.

use serde_json::{Value, json};

use crate::mock::{Asked, Mock};
use crate::site::{Files, Host, Reply, Site, until};

on_both_hosts!(
    a_delivery_whose_filter_fails_is_kept_and_replayed_once_the_filter_is_fixed,
    a_kept_delivery_is_not_replayed_past_a_filter_that_fails_or_is_false,
    a_kept_delivery_fires_no_hook_and_claims_no_key,
    a_delivery_runs_once_however_often_it_is_kept_replayed_and_redelivered,
    a_kept_delivery_is_replayed_with_its_headers_and_query,
    a_kept_delivery_of_an_event_without_an_action_reaches_the_workflow_that_waits,
);

const MISSPELT: &str = "auth: none\nfilter: payload.evnt == 'paid'\nscript: ship.js";

/// A site whose script `ship.js` posts its parameters to the mock.
fn site_with(host: Host, mock: &Mock, files: Files) -> Site {
    let config = format!("allowHosts: ['{0}']\nsettings: {{mock: 'http://{0}'}}", mock.host);
    let ship = "oncue.tools.call('http_request', {url: oncue.setting('mock') + '/ship', json: oncue.params})";
    let mut site = Site::prepare(host, &[("oncue.yaml", &config), ("ship.js", ship)]);
    site.write(files);
    site.deploy();
    site
}

fn shipped(mock: &Mock) -> Vec<Value> {
    mock.asked("/ship").iter().map(Asked::json).collect()
}

fn publish(site: &mut Site, event: &str, definition: &str) {
    site.write(&[(&format!("events/{event}.yaml"), definition)]);
    site.deploy();
}

#[track_caller]
fn assert_skipped(reply: &Reply, field: &str) {
    assert_eq!(reply.status, 200, "{}", reply.text());
    assert_eq!(reply.json, json!({"skipped": field}));
}

/// The one run of the event, which must be a kept delivery.
async fn kept(site: &Site, event: &str) -> Value {
    let query = format!("trigger=event:{event}");
    if site.host == Host::Aws {
        // There the list lags behind the reply.
        until(async || site.runs(&query).await.pop()).await;
    }
    let runs = site.runs(&query).await;
    assert_eq!(runs.len(), 1, "{runs:#?}");
    let run = site.ended(runs[0]["id"].as_str().unwrap()).await;
    assert_eq!([&run["status"], &run["reason"]], ["skipped", "validation"]);
    run
}

async fn replay(site: &Site, run: &Value) -> Reply {
    site.post(&format!("/runs/{}/replay", run["id"].as_str().unwrap()), &json!({})).await
}

async fn a_delivery_whose_filter_fails_is_kept_and_replayed_once_the_filter_is_fixed(host: Host) {
    let mock = Mock::quiet();
    let mut site = site_with(host, &mock, &[("events/orders.yaml", MISSPELT)]);
    let payload = json!({"event": "paid", "order": 7});
    // For this one the filter is false, so it is not kept.
    assert_skipped(&site.deliver("orders", &json!({"evnt": "refunded"})).await, "filter");
    assert_skipped(&site.deliver("orders", &payload).await, "filter");
    let run = kept(&site, "orders").await;
    assert_eq!(run["envelope"]["payload"], payload);
    assert!(run["output"]["message"].as_str().unwrap().contains("evnt"), "{run:#}");

    publish(&mut site, "orders", &MISSPELT.replace("evnt", "event"));
    let replayed = replay(&site, &run).await.run();
    site.output(&replayed).await;
    assert_eq!(site.ended(&replayed).await["replayOf"], run["id"]);
    assert_eq!(shipped(&mock), [json!({"payload": payload})]);
}

async fn a_kept_delivery_is_not_replayed_past_a_filter_that_fails_or_is_false(host: Host) {
    let mock = Mock::quiet();
    let mut site = site_with(host, &mock, &[("events/orders.yaml", MISSPELT)]);
    assert_skipped(&site.deliver("orders", &json!({"event": "refunded"})).await, "filter");
    let run = kept(&site, "orders").await;
    assert_eq!(replay(&site, &run).await.status, 422);
    publish(&mut site, "orders", &MISSPELT.replace("evnt", "event"));
    assert_eq!(replay(&site, &run).await.status, 422);

    let paid = json!({"event": "paid"});
    site.output(&site.deliver("orders", &paid).await.run()).await;
    assert_eq!(shipped(&mock), [json!({"payload": paid})]);
}

async fn a_kept_delivery_fires_no_hook_and_claims_no_key(host: Host) {
    let hook =
        "oncue.tools.call('http_request', {url: oncue.setting('mock') + '/heard', json: oncue.params.event})";
    let mock = Mock::quiet();
    let mut site = site_with(
        host,
        &mock,
        &[("events/orders.yaml", MISSPELT), ("hooks/h.yaml", "on: run.*\nscript: h.js"), ("h.js", hook)],
    );
    let delivery = |site: &Site| {
        site.event("orders").header("idempotency-key", "order-7").json(&json!({"event": "paid"}))
    };
    assert_skipped(&Reply::to(delivery(&site)).await, "filter");
    kept(&site, "orders").await;

    publish(&mut site, "orders", &MISSPELT.replace("evnt", "event"));
    let again = Reply::to(delivery(&site)).await;
    assert_eq!(again.json["deduplicated"], false);
    site.output(&again.run()).await;
    assert_eq!(shipped(&mock).len(), 1);
    until(async || mock.asked("/heard").into_iter().find(|asked| asked.json()["status"] == "completed"))
        .await;
    assert_eq!(mock.asked("/heard").len(), 1);
}

async fn a_delivery_runs_once_however_often_it_is_kept_replayed_and_redelivered(host: Host) {
    let mock = Mock::quiet();
    let keyed = format!("{MISSPELT}\nidempotencyKey: ${{payload.order}}");
    let mut site = site_with(host, &mock, &[("events/orders.yaml", &keyed)]);
    let payload = json!({"event": "paid", "order": 7});
    for _ in 0..2 {
        assert_skipped(&site.deliver("orders", &payload).await, "filter");
    }
    let copies = until(async || Some(site.runs("").await).filter(|runs| runs.len() == 2)).await;

    publish(&mut site, "orders", &keyed.replace("evnt", "event"));
    let first = replay(&site, &copies[0]).await.run();
    assert_eq!(replay(&site, &copies[1]).await.run(), first);
    assert_eq!(site.deliver("orders", &payload).await.run(), first);
    site.output(&first).await;
    assert_eq!(shipped(&mock).len(), 1);
}

async fn a_kept_delivery_is_replayed_with_its_headers_and_query(host: Host) {
    const TOKEN: &str = "the-token-of-the-sender";
    let event = "auth: {provider: token, secret: SENDER}\nscript: ship.js
filter: payload.evnt == 'paid' && headers['x-kind'] == 'order' && query.shop == 'north'
params: {kind: \"${headers['x-kind']}\", shop: '${query.shop}', signed: '${headers.authorization}'}";
    let mock = Mock::quiet();
    let mut site = site_with(host, &mock, &[]);
    site.set_secret("SENDER", TOKEN);
    publish(&mut site, "orders", event);
    let payload = json!({"event": "paid"});
    let delivery = site.event("orders?shop=north").bearer_auth(TOKEN).header("x-kind", "order");
    assert_skipped(&Reply::to(delivery.json(&payload)).await, "filter");
    let run = kept(&site, "orders").await;
    assert!(!run.to_string().contains(TOKEN), "{run:#}");

    publish(&mut site, "orders", &event.replace("evnt", "event"));
    site.output(&replay(&site, &run).await.run()).await;
    assert_eq!(
        shipped(&mock),
        [json!({"kind": "order", "shop": "north", "signed": "Bearer ***", "payload": payload})]
    );
}

async fn a_kept_delivery_of_an_event_without_an_action_reaches_the_workflow_that_waits(host: Host) {
    let flow = "start: a\nstates:
  a: {type: wait_task, event: paid, key: '7', storeAs: paid, on: {received: b}}
  b: {type: wait_task, event: packed, key: '7', storeAs: packed, on: {received: z}}
  z: {type: terminal, result: ['${state.paid.n}', '${state.packed.n}']}";
    let sound = "auth: none\nfilter: payload.n > 0\ncorrelationKey: ${payload.order}";
    let mut site = Site::start(
        host,
        &[
            ("workflows/w.yaml", flow),
            ("events/paid.yaml", &sound.replace("payload.order", "payload.ordr")),
            ("events/packed.yaml", &sound.replace("payload.n", "payload.m")),
        ],
    );
    let waiter = site.workflow("w", json!({})).await;
    site.reaches(&waiter, "waiting").await;
    assert_skipped(&site.deliver("paid", &json!({"order": 7, "n": 1})).await, "correlationKey");
    assert_skipped(&site.deliver("packed", &json!({"order": 7, "n": 2})).await, "filter");
    let paid = kept(&site, "paid").await;
    let packed = kept(&site, "packed").await;
    assert_eq!(paid["envelope"]["target"], "event:paid");
    assert_eq!(packed["envelope"]["target"], "event:packed");
    assert_eq!(replay(&site, &paid).await.status, 422);

    site.write(&[("events/paid.yaml", sound), ("events/packed.yaml", sound)]);
    site.deploy();
    assert_eq!(replay(&site, &paid).await.status, 202);
    assert_eq!(replay(&site, &packed).await.status, 202);
    assert_eq!(site.output(&waiter).await, json!([1, 2]));
}

#[tokio::test]
async fn kept_deliveries_are_counted_as_skipped_runs() {
    let site = Site::start(Host::Local, &[("events/orders.yaml", MISSPELT), ("ship.js", "1")]);
    for _ in 0..3 {
        assert_skipped(&site.deliver("orders", &json!({"event": "paid"})).await, "filter");
    }
    assert_eq!(site.runs("status=skipped").await.len(), 3);
    let counts_three = |line: &str| {
        line.starts_with("oncue_runs_total") && line.contains("status=\"skipped\"") && line.ends_with(" 3")
    };
    until(async || site.get("/metrics").await.text().lines().any(counts_three).then_some(())).await;
}
