//! The API for runs.

use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::ordering::KEYED;
use crate::site::{ADMIN_TOKEN, Host, Reply, Site, each};

on_both_hosts!(
    a_run_shows_its_envelope_and_its_events,
    every_route_needs_the_token_and_stays_in_its_project,
    a_bad_start_is_refused_with_nothing_written,
    racing_starts_leave_the_run_with_the_winners_files,
    large_values_are_links,
    lists_filter_and_page_newest_first,
    cancelling_stops_the_script_and_passes_the_key_on,
    a_failure_is_final_unless_retry_is_asked_for,
    a_run_keeps_its_revision_and_a_replay_takes_todays,
);

const ECHO: (&str, &str) = ("echo.js", "oncue.params");

async fn a_run_shows_its_envelope_and_its_events(host: Host) {
    let site = Site::start(host, &[("a.js", "console.log('n is', {n: 1}); return oncue.context")]);
    let start = json!({"source": "document", "path": "a.js", "payload": {"z": 1, "a": 2}, "thread": "t"});
    let id = site.post("/scripts/run", &start).await.run();
    let run = site.ended(&id).await;
    assert_eq!(uuid::Uuid::parse_str(&id).unwrap().get_version_num(), 4);
    let context = json!({
        "runId": id,
        "attempt": 1,
        "project": site.project,
        "runAs": "admin",
        "trigger": "http",
        "source": "http",
        "scope": "TRIGGER_SCOPED",
        "attachments": [],
    });
    assert_eq!(
        [&run["status"], &run["outcome"], &run["output"]],
        [&json!("completed"), &json!("success"), &context]
    );
    assert_eq!(run["envelope"]["payload"].to_string(), r#"{"z":1,"a":2}"#);
    assert_eq!(
        [&run["envelope"]["target"], &run["envelope"]["thread"], &run["envelope"]["invoker"]["kind"]],
        ["script:a.js", "t", "admin"]
    );
    assert_eq!(run["createdAt"].as_str().unwrap().len(), "2027-01-01T00:00:00.000Z".len());
    let events: Vec<_> = site
        .events(&id)
        .await
        .iter()
        .map(|event| json!([event["type"], event["source"], event["payload"]]))
        .collect();
    let expected = json!([
        ["STARTED", "http", {"actionType": "script"}],
        ["LOG", "http", {"level": "info", "message": "n is {\"n\":1}"}],
        ["COMPLETED", "http", {"spawnedId": null, "scriptOutput": context}],
    ]);
    assert_eq!(Value::from(events), expected);
    assert_eq!(site.succeed(&["show", &id])["events"].as_array().unwrap().len(), 3);
    assert_eq!(site.succeed(&["runs", "--status", "completed", "--since", "1h"])["runs"][0]["id"], id);
}

async fn every_route_needs_the_token_and_stays_in_its_project(host: Host) {
    let site = Site::start(host, &[ECHO]);
    let id = site.post("/scripts/run", &json!({"script": "echo.js"})).await.run();
    let of_a_run =
        ["", "/events", "/artifacts", "/artifacts/x"].map(|rest| (Method::GET, format!("/runs/{id}{rest}")));
    let changes =
        [format!("/runs/{id}/cancel"), format!("/runs/{id}/replay")].map(|path| (Method::POST, path));
    let others = [(Method::GET, "/runs".to_owned()), (Method::POST, "/scripts/run".to_owned())];
    for (method, path) in of_a_run.iter().chain(&changes).chain(&others) {
        assert_eq!(Reply::to(site.request(method.clone(), path)).await.status, 401, "{path}");
        assert_eq!(
            Reply::to(site.request(method.clone(), path).bearer_auth("wrong")).await.status,
            401,
            "{path}"
        );
    }
    for (method, path) in of_a_run.iter().chain(&changes) {
        let elsewhere =
            site.http.request(method.clone(), format!("{}{path}", site.root())).bearer_auth(ADMIN_TOKEN);
        assert_eq!(Reply::to(elsewhere).await.status, 404, "{path}");
    }
    assert_eq!(Reply::to(site.http.get(format!("{}/healthz", site.root()))).await.status, 200);
}

async fn a_bad_start_is_refused_with_nothing_written(host: Host) {
    let site = Site::start(host, &[ECHO]);
    let file = json!({"mediaType": "text/plain", "data": "aGk="});
    for (start, status, cause) in [
        (json!({}), 422, "MISSING_FIELD"),
        (json!({"path": "echo.js", "runAs": "root"}), 422, "runAs"),
        (json!({"path": "echo.js", "paramz": {}}), 422, "`params`"),
        (
            json!({"path": "echo.js", "attachments": [file, {"mediaType": "text/plain; a=b", "data": ""}]}),
            422,
            "attachments[1].mediaType",
        ),
        (json!({"path": "echo.js", "attachments": [file, {"mediaType": "a/b", "data": "%"}]}), 422, "base64"),
        (json!({"path": "echo.js", "attachments": vec![&file; 17]}), 413, "16"),
        (json!([]), 400, "object"),
    ] {
        let reply = site.post("/scripts/run", &start).await;
        assert!(reply.status == status && reply.text().contains(cause), "{start}: {}", reply.text());
    }
    assert!(site.runs("").await.is_empty());
    for query in ["status=done", "limit=201", "since=yesterday", "cursor=%20", "stauts=failed"] {
        assert_eq!(site.get(&format!("/runs?{query}")).await.status / 100, 4, "{query}");
    }
}

async fn racing_starts_leave_the_run_with_the_winners_files(host: Host) {
    let site = Site::start(host, &[("a.js", "oncue.context.attachments")]);
    let start = |n: usize| {
        let file = |index| {
            json!({
                "mediaType": "text/html",
                "filename": "é\"\r\n.html",
                "data": BASE64_STANDARD.encode(format!("<p>{n} {index}")),
            })
        };
        json!({"path": "a.js", "idempotencyKey": "k", "attachments": (0..16).map(file).collect::<Vec<_>>()})
    };
    let replies = each(0..8, 8, async |n| site.post("/scripts/run", &start(n)).await).await;
    let winner = replies.iter().position(|reply| reply.json["deduplicated"] == false).unwrap();
    let id = replies[0].run();
    assert!(replies.iter().all(|reply| reply.run() == id));
    let artifacts = site.get(&format!("/runs/{id}/artifacts")).await.json["artifacts"].clone();
    assert_eq!(site.output(&id).await["value"], artifacts);
    for index in 0..16 {
        assert_eq!(artifacts[index]["id"], format!("{id}.{index:04}"));
        let download = site.get(&format!("/runs/{id}/artifacts/{id}.{index:04}")).await;
        assert_eq!(download.text(), format!("<p>{winner} {index}"));
        assert_eq!(download.headers["content-type"], "application/octet-stream");
        assert_eq!(
            download.headers["content-disposition"],
            "attachment; filename*=UTF-8''%C3%A9%22%0D%0A.html"
        );
    }
}

async fn large_values_are_links(host: Host) {
    let site = Site::start(host, &[("a.js", "({text: oncue.params.payload.text})")]);
    let mut rng = fastrand::Rng::with_seed(1);
    for size in [3_000, 100_000, (4 << 20) - 100] {
        let payload = json!({"text": (0..size).map(|_| rng.alphanumeric()).collect::<String>()});
        let run = site
            .ended(&site.post("/scripts/run", &json!({"path": "a.js", "payload": payload})).await.run())
            .await;
        for mut shown in [run["envelope"]["payload"].clone(), run["output"].clone()] {
            if size > 1 << 20 {
                let link = format!("{}{}", site.root(), shown["url"].as_str().unwrap());
                shown = Reply::to(site.http.get(link).bearer_auth(ADMIN_TOKEN)).await.json;
            }
            assert!(shown == payload, "{size}");
        }
    }
}

async fn lists_filter_and_page_newest_first(host: Host) {
    let site =
        Site::start(host, &[ECHO, ("fail.js", "throw 1"), ("events/e.yaml", "auth: none\nscript: echo.js")]);
    let mut all = Vec::new();
    for n in 0..9 {
        let reply = match n % 3 {
            0 => site.deliver("e", &json!({"n": n})).await,
            kind => {
                site.post("/scripts/run", &json!({"path": if kind == 1 { "fail.js" } else { "echo.js" }}))
                    .await
            }
        };
        all.push(site.ended(&reply.run()).await);
    }
    let ids = |runs: &[Value]| runs.iter().map(|run| run["id"].clone()).collect::<Vec<_>>();
    let at = |n: usize| all[n]["createdAt"].as_str().unwrap();
    for (query, expected) in [
        ("status=FAILED".to_owned(), vec![1, 4, 7]),
        ("status=running".to_owned(), vec![]),
        ("trigger=event:e".to_owned(), vec![0, 3, 6]),
        ("target=script:echo.js&trigger=http".to_owned(), vec![2, 5, 8]),
        (format!("since={}&until={}", at(2), at(5)), vec![2, 3, 4]),
    ] {
        assert_eq!(
            ids(&site.runs(&query).await),
            expected.iter().map(|n| all[*n]["id"].clone()).collect::<Vec<_>>(),
            "{query}"
        );
    }
    let mut paged = Vec::new();
    let mut cursor = Some(String::new());
    while let Some(after) = cursor {
        let page = site.get(&format!("/runs?limit=2&cursor={after}")).await.json;
        assert!(
            page["runs"].as_array().unwrap().len() <= 2
                && page["runs"][0]["envelope"].get("payload").is_none()
        );
        paged.extend(ids(page["runs"].as_array().unwrap()));
        cursor = page["cursor"].as_str().map(String::from);
    }
    paged.reverse();
    assert_eq!(paged, ids(&all));
}

async fn cancelling_stops_the_script_and_passes_the_key_on(host: Host) {
    let site = Site::start(host, &KEYED);
    let first = site.deliver("job", &json!({"key": "k", "busy": 590_000})).await.run();
    let second = site.deliver("job", &json!({"key": "k"})).await.run();
    site.reaches(&first, "running").await;
    assert_eq!(site.succeed(&["cancel", &first])["status"], "cancelled");
    site.output(&second).await;
    assert_eq!(site.event_types(&first).await, ["STARTED", "CANCELLED"]);
    for ended in [first, second] {
        assert_eq!(site.post(&format!("/runs/{ended}/cancel"), &json!({})).await.status, 409);
    }
}

async fn a_failure_is_final_unless_retry_is_asked_for(host: Host) {
    let retried =
        "auth: none\nscript: a.js\nretry: {maxAttempts: 3, on: [business_error], backoffSeconds: 0.01}";
    let script =
        ("a.js", "if (oncue.context.attempt < oncue.params.payload.needs) throw new Error('not yet')");
    let site = Site::start(
        host,
        &[("events/once.yaml", "auth: none\nscript: a.js"), ("events/retried.yaml", retried), script],
    );
    for (event, needs, status, attempt) in
        [("once", 2, "failed", 1), ("retried", 3, "completed", 3), ("retried", 4, "failed", 3)]
    {
        let run = site.ended(&site.deliver(event, &json!({"needs": needs})).await.run()).await;
        assert_eq!([&run["status"], &run["attempt"]], [&json!(status), &json!(attempt)]);
    }
}

async fn a_run_keeps_its_revision_and_a_replay_takes_todays(host: Host) {
    let event =
        "auth: none\nconcurrencyKey: k\nretry: {on: business_error, backoffSeconds: 3000}\nscript: a.js";
    let mut site = Site::start(
        host,
        &[("events/e.yaml", event), ("a.js", "({success: !oncue.params.payload.block, v: 1})")],
    );
    let blocker = site.deliver("e", &json!({"block": true})).await.run();
    let file = site.event("e").header("content-type", "image/png").header("idempotency-key", "i").body("png");
    let old = Reply::to(file).await.run();
    site.reaches(&blocker, "waiting").await;

    site.write(&[("a.js", "return {")]);
    assert!(
        !site
            .command(&[if host == Host::Aws { "apply" } else { "check" }])
            .output()
            .unwrap()
            .status
            .success()
    );
    site.write(&[("a.js", "({v: 2})")]);
    site.deploy();
    site.post(&format!("/runs/{blocker}/cancel"), &json!({})).await;
    assert_eq!(site.output(&old).await, json!({"v": 1}));

    let id = site.post(&format!("/runs/{old}/replay"), &json!({})).await.run();
    let replay = site.ended(&id).await;
    assert_eq!(
        [&replay["output"], &replay["replayOf"], &replay["envelope"]["idempotencyKey"]],
        [&json!({"v": 2}), &json!(old), &Value::Null]
    );
    assert_eq!(site.get(&format!("/runs/{id}/artifacts/{id}.0000")).await.text(), "png");
}
