//! Hooks, and events on the bus.

use serde_json::json;

use crate::site::{Host, Site, until};

on_both_hosts!(a_hook_whose_own_work_fails_runs_once, hooks_hear_of_workflows_and_inbox_items);

async fn a_hook_whose_own_work_fails_runs_once(host: Host) {
    let spawns = "start: a\nstates: {a: {type: workflow_task, workflow: fails, on: {success: z}}, z: {type: terminal}}";
    let site = Site::start(
        host,
        &[
            (
                "hooks/page.yaml",
                "on: run.failed\nfilter: event.envelope.target != 'workflow:fails'\nscript: page.js",
            ),
            ("hooks/deep.yaml", "on: [run.failed, workflow.failed]\nworkflow: spawns"),
            ("workflows/spawns.yaml", spawns),
            ("workflows/fails.yaml", "start: z\nstates: {z: {type: terminal, outcome: failure}}"),
            (
                "page.js",
                "throw oncue.params.event.output.error + ' ' + oncue.params.event.envelope.payload.n",
            ),
            ("fail.js", "throw 'first'"),
        ],
    );
    site.post("/scripts/run", &json!({"path": "fail.js", "payload": {"n": 1}})).await.run();
    // The run, and for it `page`, and `deep` with its child. The two do not fire for each other.
    let runs = until(async || Some(site.runs("status=failed").await).filter(|runs| runs.len() >= 4)).await;
    assert!(
        runs.iter().any(|run| run["output"]["error"] == "first 1" && run["envelope"]["source"] == "hook")
    );
    tokio::time::sleep(std::time::Duration::from_secs(if host == Host::Aws { 5 } else { 1 })).await;
    assert_eq!(site.runs("").await.len(), 4);
}

async fn hooks_hear_of_workflows_and_inbox_items(host: Host) {
    let site = Site::start(
        host,
        &[
            ("oncue.yaml", "publishEvents: true"),
            ("hooks/asked.yaml", "on: inbox.item.created\nscript: echo.js\nparams: {said: '${event.title}'}"),
            ("hooks/ended.yaml", "on: workflow.*\nscript: echo.js\nparams: {said: '${event.status}'}"),
            (
                "workflows/w.yaml",
                "start: a\nstates: {a: {type: gate_task, inbox: {title: Go?}, on: {approved: z}}, z: {type: terminal}}",
            ),
            ("echo.js", "oncue.params.said"),
        ],
    );
    let bus = if host == Host::Aws { Some(listen(&site).await) } else { None };
    let id = site.workflow("w", json!({})).await;
    let heard = async |hook: &str| {
        until(async || site.runs(&format!("trigger=hook:{hook}&status=completed")).await.pop()).await["output"]["value"].clone()
    };
    assert_eq!(heard("asked").await, "Go?");
    site.post(&format!("/runs/{id}/cancel"), &json!({})).await;
    assert_eq!(heard("ended").await, "cancelled");
    assert_eq!(site.runs("").await.len(), 3);
    if let Some(receive) = bus {
        let event = until(async || receive.clone().send().await.unwrap().messages?.pop()?.body).await;
        assert_eq!(serde_json::from_str::<serde_json::Value>(&event).unwrap()["detail"]["id"], id);
    }
}

/// Sends the site's `workflow.cancelled` events to a queue, and gives the request that reads it.
async fn listen(
    site: &Site,
) -> aws_sdk_sqs::operation::receive_message::builders::ReceiveMessageFluentBuilder {
    let config = oncue_aws::operator_config().await;
    let name = &site.project;
    let queues = aws_sdk_sqs::Client::new(&config);
    let bus = aws_sdk_eventbridge::Client::new(&config);
    let policy = json!({
        "Statement": [
            {
                "Effect": "Allow",
                "Principal": {"Service": "events.amazonaws.com"},
                "Action": "sqs:SendMessage",
                "Resource": "*",
            },
        ],
    });
    let queue = queues
        .create_queue()
        .queue_name(name)
        .attributes(aws_sdk_sqs::types::QueueAttributeName::Policy, policy.to_string())
        .send()
        .await
        .unwrap();
    let pattern =
        json!({"source": ["oncue"], "detail-type": ["workflow.cancelled"], "detail": {"project": [name]}});
    bus.put_rule().name(name).event_pattern(pattern.to_string()).send().await.unwrap();
    let target = aws_sdk_eventbridge::types::Target::builder()
        .id("t")
        .arn(format!("arn:aws:sqs:us-east-1:000000000000:{name}"));
    bus.put_targets().rule(name).targets(target.build().unwrap()).send().await.unwrap();
    queues.receive_message().set_queue_url(queue.queue_url)
}
