//! Runs with one concurrency key go one at a time, in order.

use serde_json::{Value, json};

use crate::site::{Host, Site, each};

on_both_hosts!(a_long_key_queue_goes_in_order_and_delays_no_other_key, racing_senders_never_overlap_on_a_key);

pub const KEYED: [(&str, &str); 2] = [
    (
        "events/job.yaml",
        "auth: none\nconcurrencyKey: ${payload.key}\nscript: {source: document, path: job.js, timeoutSeconds: 600}",
    ),
    ("job.js", "const began = Date.now(); while (Date.now() < began + (oncue.params.payload.busy ?? 0)) {}"),
];

/// The runs must have been executed one after another, in this order.
#[track_caller]
pub fn assert_sequential(runs: &[Value]) {
    for pair in runs.windows(2) {
        assert!(
            pair[0]["finishedAt"].as_str().unwrap() <= pair[1]["startedAt"].as_str().unwrap(),
            "{pair:#?}"
        );
    }
}

async fn a_long_key_queue_goes_in_order_and_delays_no_other_key(host: Host) {
    let event = "auth: none\nconcurrencyKey: ${payload.key}\nretry: {on: business_error, backoffSeconds: 3000}\nscript: job.js";
    let site = Site::start(
        host,
        &[("events/job.yaml", event), ("job.js", "({success: !oncue.params.payload.block})")],
    );
    // It fails, and holds the key while it waits to be tried again.
    let blocker = site.deliver("job", &json!({"key": "long", "block": true})).await.run();
    let queued = each(0..1000, 1, async |_| site.deliver("job", &json!({"key": "long"})).await.run()).await;

    site.output(&site.deliver("job", &json!({"key": "other"})).await.run()).await;
    assert_eq!(site.runs("status=queued").await.len(), 1000);

    for cancelled in [&queued[1], &queued[500], &blocker] {
        assert_eq!(site.post(&format!("/runs/{cancelled}/cancel"), &json!({})).await.status, 200);
    }
    site.output(&queued[999]).await;
    let completed = site.runs("status=completed&key=long").await;
    let in_order: Vec<_> =
        queued.iter().filter_map(|id| completed.iter().find(|run| run["id"] == **id).cloned()).collect();
    assert_eq!(in_order.len(), 998);
    assert_sequential(&in_order);
}

async fn racing_senders_never_overlap_on_a_key(host: Host) {
    let site = Site::start(host, &KEYED);
    let ids =
        each(0..64, 16, async |_| site.deliver("job", &json!({"key": "hot", "busy": 2})).await.run()).await;
    let mut runs = each(&ids, 2, async |id| site.ended(id).await).await;
    assert!(runs.iter().all(|run| run["status"] == "completed" && run["attempt"] == 1));
    runs.sort_by_key(|run| run["startedAt"].to_string());
    assert_sequential(&runs);
}
