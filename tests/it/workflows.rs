//! Workflows on the real clock.

use serde_json::{Value, json};

use crate::site::{Host, Reply, Site, each, until};

on_both_hosts!(
    a_review_runs_down_each_branch,
    a_run_finishes_under_the_revision_that_it_started_under,
    an_answer_that_races_a_timeout_or_another_has_one_winner,
    a_wait_gets_a_delivery_that_came_before_it_began,
    a_long_wait_holds_its_key_but_no_worker_and_a_cancel_reaches_children,
    forty_steps_and_a_map_of_five_thousand_complete,
    a_failure_names_its_state_and_cause,
);

const REVIEW: &str = r#"
start: check
parameters: { change: { type: string, required: true }, reviewer: { type: string, default: ops } }
bounds: { maxWallclockSeconds: 604800, maxTaskSpawns: 100 }
allowedTools: [http_request]
states:
  check:
    type: script_task
    source: document
    path: scripts/risk.js
    params: { url: "${params.change}" }
    storeAs: risk
    retry: { maxAttempts: 3, on: [technical_error, timeout], backoffSeconds: 0 }
    on: { success: route }
    catch: { business_error: failed }
  route:
    type: condition_task
    transitions:
      - { if: "state.risk.level == 'low'", to: done }
      - else: review
  review:
    type: gate_task
    inbox: { kind: APPROVAL, title: "Ship ${params.change}?", assignedTo: "${params.reviewer}" }
    timeoutSeconds: 86400
    on: { approved: done, rejected: failed }
    catch: { timeout: failed }
  done: { type: terminal, result: { level: "${state.risk.level}" } }
  failed: { type: terminal, outcome: failure }
"#;
const RISK: (&str, &str) = (
    "scripts/risk.js",
    "const { url } = oncue.params; if (url === 'bad') throw 'no'; url === 'broken' ? () => 1 : { level: url }",
);

pub async fn path(site: &Site, id: &str) -> Vec<String> {
    let ended = site.events(id).await.into_iter().filter(|event| event["type"] == "TASK_ENDED");
    ended
        .map(|event| {
            format!("{}:{}", event["payload"]["state"], event["payload"]["outcome"]).replace('"', "")
        })
        .collect()
}

async fn a_review_runs_down_each_branch(host: Host) {
    let impatient = REVIEW.replace("86400", "1");
    let site = Site::start(
        host,
        &[("workflows/review.yaml", REVIEW), ("workflows/impatient.yaml", &impatient), RISK],
    );
    for (workflow, change, approved, outcome, expected) in [
        ("review", "low", None, "success", "check:success route:success done:success"),
        (
            "review",
            "high",
            Some("--approve"),
            "success",
            "check:success route:success review:approved done:success",
        ),
        (
            "review",
            "high",
            Some("--reject"),
            "failure",
            "check:success route:success review:rejected failed:failure",
        ),
        ("impatient", "high", None, "failure", "check:success route:success review:timeout failed:failure"),
        ("review", "bad", None, "failure", "check:business_error failed:failure"),
        (
            "review",
            "broken",
            None,
            "technical_error",
            "check:technical_error check:technical_error check:technical_error",
        ),
    ] {
        let id = site.succeed(&["start", workflow, "-p", &format!("change={change}")])["runId"]
            .as_str()
            .unwrap()
            .to_owned();
        if let Some(answer) = approved {
            let item = site.question(&id).await;
            assert_eq!(
                [&item["title"], &item["assignedTo"], &site.succeed(&["inbox"])["items"][0]["id"]],
                [&json!("Ship high?"), &json!("ops"), &item["id"]]
            );
            assert_eq!(
                site.succeed(&["inbox", item["id"].as_str().unwrap(), answer])["answeredBy"]["id"],
                "admin"
            );
        }
        let run = site.ended(&id).await;
        assert_eq!(
            (run["outcome"].as_str().unwrap(), path(&site, &id).await.join(" ").as_str()),
            (outcome, expected)
        );
        assert!(outcome != "success" || run["output"] == json!({"level": change}));
        assert_eq!(site.events(&id).await.last().unwrap()["payload"], json!({"spawnedId": id}));
    }
    assert_eq!(site.get("/inbox").await.json["items"], json!([]));
    for (params, cause) in [(json!({}), "`change` is required"), (json!({"change": 1}), "not of type string")]
    {
        let refused = site.post("/workflows/review/start", &json!({"params": params})).await;
        assert!(refused.status == 422 && refused.text().contains(cause));
    }
    assert_eq!(site.post("/workflows/none/start", &json!({})).await.status, 404);
}

async fn a_run_finishes_under_the_revision_that_it_started_under(host: Host) {
    let flow = "start: ask\nstates:
  ask: {type: gate_task, inbox: {kind: decision, title: Which?, options: [Now, Later]}, storeAs: asked, on: {Now: child, Later: child}}
  child: {type: workflow_task, workflow: child, storeAs: child, on: {success: end}}
  end: {type: terminal, result: ['${state.asked.choice}', '${state.child}', old]}";
    let child = "start: a\nstates: {a: {type: script_task, path: v.js, storeAs: a, on: {success: b}}, b: {type: terminal, result: '${state.a.value}'}}";
    let mut site =
        Site::start(host, &[("workflows/w.yaml", flow), ("workflows/child.yaml", child), ("v.js", "1")]);
    let id = site.workflow("w", json!({})).await;
    let item = site.question(&id).await;
    site.write(&[
        ("v.js", "2"),
        ("workflows/w.yaml", "start: new\nstates: {new: {type: terminal, result: new}}"),
    ]);
    site.deploy();
    assert_eq!(site.answer(&item, json!({"choice": "never"})).await.status, 422);
    assert_eq!(site.answer(&item, json!({"choice": "later"})).await.status, 200);
    assert_eq!(site.output(&id).await, json!(["Later", 1, "old"]));
    assert_eq!(site.output(&site.workflow("w", json!({})).await).await, "new");
}

/// The run's open question, or none if the run ends before its question is seen.
async fn question_unless_ended(site: &Site, id: &str) -> Option<Value> {
    until(async || {
        if !site.get(&format!("/runs/{id}")).await.json["finishedAt"].is_null() {
            return Some(None);
        }
        let inbox = site.get("/inbox").await.json;
        let item = inbox["items"].as_array()?.iter().find(|item| item["runId"] == id)?;
        Some(Some(item.clone()))
    })
    .await
}

async fn an_answer_that_races_a_timeout_or_another_has_one_winner(host: Host) {
    // The emulator takes longer to show a question.
    let seconds = if host == Host::Aws { 15 } else { 3 };
    let flow = "start: ask\nstates:
  ask: {type: gate_task, inbox: {kind: FEEDBACK, title: Well?}, timeoutSeconds: SECONDS, storeAs: a, on: {success: end}, catch: {timeout: end}}
  end: {type: terminal, result: '${state.a}'}";
    let flow = flow.replace("SECONDS", &seconds.to_string());
    let site = Site::start(host, &[("workflows/w.yaml", flow.as_str())]);
    each(0..6u64, 6, async |n| {
        // A question that times out unseen makes no race, so another run takes its place.
        let (id, item) = until(async || {
            let id = site.workflow("w", json!({})).await;
            let item = question_unless_ended(&site, &id).await?;
            Some((id, item))
        })
        .await;
        let expires: oncue_model::Time = item["expiresAt"].as_str().unwrap().parse().unwrap();
        let now = oncue_engine::ports::Clock::now(&oncue_engine::ports::System);
        tokio::time::sleep(
            (expires + std::time::Duration::from_millis(n * 4))
                .since(now + std::time::Duration::from_millis(10)),
        )
        .await;
        let replies =
            each(0..3, 3, async |text| site.answer(&item, json!({"text": text})).await.status).await;
        let winners: Vec<_> = (0..3).filter(|n| replies[*n] == 200).collect();
        let expected = winners
            .first()
            .map_or(json!({"error": "timeout"}), |n| json!({"text": n.to_string(), "answeredBy": "admin"}));
        assert!(winners.len() <= 1 && replies.iter().all(|status| [200, 409].contains(status)));
        assert_eq!(site.output(&id).await, expected);
    })
    .await;
}

async fn a_wait_gets_a_delivery_that_came_before_it_began(host: Host) {
    let flow = "start: ask\nstates:
  ask: {type: gate_task, inbox: {title: Go?}, on: {approved: first}}
  first: {type: wait_task, event: paid, key: '${params.invoice}', storeAs: a, on: {received: second}}
  second: {type: wait_task, event: paid, key: '${params.invoice}', storeAs: b, on: {received: end}}
  end: {type: terminal, result: ['${state.a.n}', '${state.b.n}', '${size(state.b.pad)}']}";
    let paid =
        ("events/paid.yaml", "auth: none\ncorrelationKey: ${payload.invoice}\nidempotencyKey: ${payload.n}");
    let site = Site::start(host, &[("workflows/w.yaml", flow), paid]);
    let pay = async |invoice: u8, n: u8, pad: usize| {
        site.deliver("paid", &json!({"invoice": invoice, "n": n, "pad": "x".repeat(pad)})).await
    };
    assert_eq!(pay(7, 1, 0).await.json, json!({"runId": null, "deduplicated": false}));
    tokio::time::sleep(std::time::Duration::from_millis(2)).await;
    let id = site.workflow("w", json!({"invoice": 7})).await;
    assert_eq!(pay(7, 1, 0).await.json["deduplicated"], true);
    each([(8, 2), (7, 3), (7, 3)], 1, async |(invoice, n)| assert_eq!(pay(invoice, n, 0).await.status, 202))
        .await;
    site.answer(&site.question(&id).await, json!({"approved": true})).await;
    until(async || (path(&site, &id).await.len() == 2).then_some(())).await;
    pay(7, 4, 500_000).await;
    assert_eq!(site.output(&id).await, json!([3, 4, 500_000]));
}

async fn a_long_wait_holds_its_key_but_no_worker_and_a_cancel_reaches_children(host: Host) {
    let parent = "start: a\nstates: {a: {type: map_task, items: [1, 2], workflow: '{CHILD}', on: {success: z}}, z: {type: terminal}}";
    let gate = "start: a\nstates: {a: {type: gate_task, inbox: {title: Go?}, on: {approved: z}}, z: {type: terminal}}";
    let timer = "start: a\nstates: {a: {type: timer_task, duration: '${params.for}', on: {fired: z}}, z: {type: terminal}}";
    let generous = timer.replace(" on:", " releaseKey: true, on:");
    let files = [
        ("workflows/parent.yaml", &*parent.replace("{CHILD}", "gate")),
        ("workflows/gate.yaml", gate),
        ("workflows/timer.yaml", timer),
        ("workflows/generous.yaml", &generous),
    ];
    let site = Site::start(host, &files);
    let start = async |workflow: &str, key: &str, duration: &str| {
        site.post(
            &format!("/workflows/{workflow}/start"),
            &json!({"params": {"for": duration}, "concurrencyKey": key}),
        )
        .await
        .run()
    };
    // More sleeping runs than either host has the capacity to execute at once.
    let sleepers = each(0..70, 4, async |n| start("timer", &n.to_string(), "30d").await).await;
    each(&sleepers, 4, async |id| site.reaches(id, "waiting").await).await;
    for workflow in ["timer", "gate"] {
        let first = start(workflow, "k", "30d").await;
        let behind = start(workflow, "k", "0s").await;
        site.reaches(&first, "waiting").await;
        site.output(&start("timer", "free", "10ms").await).await;
        assert_eq!(site.get(&format!("/runs/{behind}")).await.json["status"], "queued");
        each([first, behind], 1, async |id| site.post(&format!("/runs/{id}/cancel"), &json!({})).await).await;
    }
    let away = start("generous", "k", "30d").await;
    let behind = start("generous", "k", "1s").await;
    site.output(&behind).await;
    assert_eq!(site.get(&format!("/runs/{away}")).await.json["status"], "waiting");

    let id = site.workflow("parent", json!({})).await;
    let children = async |status: &str| site.runs(&format!("parent={id}&status={status}")).await.len();
    until(async || (children("waiting").await == 2).then_some(())).await;
    site.post(&format!("/runs/{id}/cancel"), &json!({})).await;
    until(async || {
        (children("cancelled").await == 2 && site.get("/inbox").await.json["items"] == json!([]))
            .then_some(())
    })
    .await;
}

async fn forty_steps_and_a_map_of_five_thousand_complete(host: Host) {
    let step = |n: usize| {
        format!(
            "  s{n}: {{type: timer_task, duration: 1ms, on: {{fired: t{n}}}}}\n  t{n}: {{type: workflow_task, workflow: double, params: {{item: {n}}}, on: {{success: s{}}}}}\n",
            n + 1
        )
    };
    let long =
        format!("start: s0\nstates:\n{}  s40: {{type: terminal}}", (0..40).map(step).collect::<String>());
    let map = "start: a\nstates:
  a: {type: map_task, items: '${params.items}', workflow: double, maxConcurrency: 100, storeAs: all, on: {success: z}}
  z: {type: terminal, result: '${state.all}'}";
    let double =
        ("workflows/double.yaml", "start: z\nstates: {z: {type: terminal, result: '${params.item * 2}'}}");
    let site = Site::start(host, &[("workflows/long.yaml", &long), ("workflows/map.yaml", map), double]);
    let id = site.workflow("long", json!({})).await;
    site.output(&id).await;
    assert_eq!(path(&site, &id).await.len(), 81);
    let count = 5000;
    let output =
        site.output(&site.workflow("map", json!({"items": (0..count).collect::<Vec<_>>()})).await).await;
    assert!(output == (0..count).map(|n| n * 2).collect::<Value>());
}

async fn a_failure_names_its_state_and_cause(host: Host) {
    let flow = |task: &str, more: &str| {
        format!(
            "start: a\n{more}\nstates: {{a: {{{task}, storeAs: a, on: {{success: z}}}}, z: {{type: terminal, result: '${{state.a}}'}}}}"
        )
    };
    let flows = [
        flow("type: script_task, path: a.js, params: {n: '${params.gone.n}'}", ""),
        flow(
            "type: map_task, items: [1, 0, 2, 0], workflow: invert, maxConcurrency: 1, toleratedFailures: 1",
            "",
        ),
        flow("type: workflow_task, workflow: w2", ""),
        flow("type: map_task, items: [1, 2, 3], workflow: invert", "bounds: {maxTaskSpawns: 2}"),
        flow("type: gate_task, inbox: {kind: feedback, title: t}", "bounds: {maxWallclockSeconds: 1}"),
        flow("type: script_task, path: a.js", "allowedTools: []"),
        flow("type: map_task, items: [2, 0], workflow: invert, toleratedFailures: 1", ""),
        flow("type: map_task, items: [1, 2, 3], workflow: echo, batchSize: 2", ""),
    ];
    let names: Vec<_> = (0..flows.len()).map(|n| format!("workflows/w{n}.yaml")).collect();
    let others = [
        ("workflows/invert.yaml", "start: z\nstates: {z: {type: terminal, result: '${1 / params.item}'}}"),
        (
            "workflows/echo.yaml",
            "start: z\nparameters: {item: {required: true}}\nstates: {z: {type: terminal, result: '${params.item}'}}",
        ),
        ("events/echo.yaml", "auth: none\nworkflow: echo\nparams: {item: '${payload.item}'}"),
        ("a.js", "oncue.tools.call('doc_list')"),
    ];
    let site = Site::start(
        host,
        &names
            .iter()
            .map(String::as_str)
            .zip(flows.iter().map(String::as_str))
            .chain(others)
            .collect::<Vec<_>>(),
    );
    let runs = each(0..flows.len(), 4, async |n| {
        site.ended(&site.workflow(&format!("w{n}"), json!({})).await).await
    })
    .await;
    for (run, (outcome, cause)) in runs.iter().zip([
        ("technical_error", "state `a` ended in technical_error: `params.gone.n` reads `gone`"),
        ("failure", "2 of 4 children failed, the last at item 3"),
        ("failure", "limit of 16"),
        ("technical_error", "maxTaskSpawns"),
        ("timeout", "maxWallclockSeconds"),
        ("permission_error", "doc_list is not among"),
    ]) {
        assert!(
            run["outcome"] == outcome && run["output"]["error"].as_str().unwrap().contains(cause),
            "{:#}",
            run["output"]
        );
    }
    assert!(runs[6]["output"][0] == 0.5 && runs[6]["output"][1]["error"].is_string());
    assert_eq!(runs[7]["output"], json!([[1, 2], [3]]));
    let unfit = site.ended(&Reply::to(site.event("echo").json(&json!({"item": null}))).await.run()).await;
    assert_eq!([&unfit["status"], &unfit["reason"]], ["skipped", "validation"]);
}

#[test]
fn check_finds_a_result_that_nothing_stores() {
    let workflow = "start: a\nstates:\n  a: {type: timer_task, duration: 1s, storeAs: slept, on: {fired: z}}
  z: {type: terminal, result: '${state.slep}'}";
    let folder = crate::site::folder_of(&[("workflows/w.yaml", workflow)]);
    let text = crate::site::printed(&crate::site::oncue(folder.path(), &["check"]).output().unwrap());
    assert!(text.contains("w.yaml:4") && text.contains("write `slept`"), "{text}");
}
