//! A delivery becomes one run.

use reqwest::Method;
use serde_json::{Value, json};

use crate::samples;
use crate::site::{Host, Reply, SECRET, Site, each, until};

on_both_hosts!(
    a_signature_is_over_the_bytes_as_sent,
    a_bad_delivery_gets_its_reason_and_starts_nothing,
    a_missing_secret_closes_the_route_until_it_is_set,
    racing_duplicates_make_one_run,
    keys_keep_every_character_and_a_missing_one_is_no_key,
    every_form_of_body_becomes_a_payload,
    a_definition_shapes_the_params_and_the_reply,
);

mod with_samples {
    mod local {
        #[tokio::test]
        #[ignore = "needs ONCUE_SAMPLES"]
        async fn every_github_body_sent_twice_makes_one_run_with_its_payload_intact() {
            super::super::every_github_body_sent_twice_makes_one_run_with_its_payload_intact(
                crate::site::Host::Local,
            )
            .await
        }
    }

    mod aws {
        #[tokio::test]
        #[ignore = "needs tests/emulator and ONCUE_SAMPLES"]
        async fn every_github_body_sent_twice_makes_one_run_with_its_payload_intact() {
            super::super::every_github_body_sent_twice_makes_one_run_with_its_payload_intact(
                crate::site::Host::Aws,
            )
            .await
        }
    }
}

const ECHO: (&str, &str) = ("scripts/echo.js", "return { value: oncue.params.payload }");
const GITHUB: (&str, &str) =
    ("events/github.yaml", "auth: {provider: github, secret: HOOK_SECRET}\nscript: scripts/echo.js");
const OPEN: (&str, &str) = ("events/open.yaml", "auth: none\nmethods: [POST, get]\nscript: scripts/echo.js");

/// `5.0` becomes `5`.
fn as_javascript_prints(value: Value) -> Value {
    match value {
        Value::Number(number) if number.is_f64() && number.as_f64().unwrap().fract() == 0.0 => {
            json!(number.as_f64().unwrap() as i64)
        }
        Value::Array(items) => items.into_iter().map(as_javascript_prints).collect(),
        Value::Object(members) => {
            members.into_iter().map(|(name, value)| (name, as_javascript_prints(value))).collect()
        }
        other => other,
    }
}

async fn every_github_body_sent_twice_makes_one_run_with_its_payload_intact(host: Host) {
    let files = samples::files("github");
    let site = Site::start(host, &[GITHUB, ECHO]);
    let started = each(files.iter().enumerate(), 8, async |(number, file)| {
        let event = file.parent().unwrap().file_name().unwrap().to_str().unwrap();
        let body = std::fs::read(file).unwrap();
        let first = Reply::to(site.github(event, &number.to_string(), &body)).await;
        let second = Reply::to(site.github(event, &number.to_string(), &body)).await;
        if event == "ping" {
            assert_eq!((first.status, second.status), (200, 200));
            return 0;
        }
        assert_eq!(first.json, json!({"runId": first.run(), "deduplicated": false}));
        assert_eq!(second.json, json!({"runId": first.run(), "deduplicated": true}));
        let run = site.ended(&first.run()).await;
        let payload = serde_json::from_slice::<Value>(&body).unwrap();
        // As text, so that the order of members counts too.
        assert_eq!(run["envelope"]["payload"].to_string(), payload.to_string(), "{file:?}");
        assert_eq!(run["output"]["value"].to_string(), as_javascript_prints(payload).to_string(), "{file:?}");
        1
    });
    let started: usize = started.await.iter().sum();
    assert!(started > 250);
    assert_eq!(site.runs("").await.len(), started);
}

async fn a_signature_is_over_the_bytes_as_sent(host: Host) {
    let site = Site::start(host, &[GITHUB, ECHO]);
    let payload = json!({"issue": {"number": 7, "title": "a+b & é"}, "repository": {"full_name": "o/r"}});
    let spaced = format!("  {}\n", format!("{payload:#}").replace('\n', "\r\n\t "));
    let form = url::form_urlencoded::Serializer::new(String::new())
        .append_pair("payload", &payload.to_string())
        .finish();
    for (delivery, body) in [("spaced", &spaced), ("form", &form)] {
        let run = site.ended(&Reply::to(site.github("issues", delivery, body.as_bytes())).await.run()).await;
        assert_eq!(run["output"]["value"], payload);
        let envelope =
            ["source", "trigger", "idempotencyKey", "concurrencyKey"].map(|field| &run["envelope"][field]);
        assert_eq!(envelope, ["github", "event:github", delivery, "o/r#7"]);
    }
    let mut shouted = site.github("issues", "shouted", b"{}").build().unwrap();
    let signature = shouted.headers()["x-hub-signature-256"].to_str().unwrap().to_uppercase();
    shouted.headers_mut().insert("x-hub-signature-256", signature.parse().unwrap());
    assert_eq!(site.http.execute(shouted).await.unwrap().status(), 202);
}

async fn a_bad_delivery_gets_its_reason_and_starts_nothing(host: Host) {
    let strict = "auth: {provider: token, secret: HOOK_SECRET}\nfilter: payload.kind == 'order'\n\
                  schema: {type: object, required: [id]}\nidempotencyKey: ${payload.id}\nscript: scripts/echo.js";
    let off = ("events/off.yaml", "auth: none\nenabled: false\nscript: scripts/echo.js");
    let site = Site::start(host, &[GITHUB, ECHO, ("events/strict.yaml", strict), off]);
    let strict = |payload: Value| site.event("strict").bearer_auth(SECRET).json(&payload);
    let deep = format!("{}{}", "[".repeat(101), "]".repeat(101));
    for (request, status, reason) in [
        (site.github("issues", "1", b"{\"a\":1}").body("{\"a\":2}"), 401, "does not match"),
        (site.event("github").body("{}"), 401, "x-hub-signature-256 is missing"),
        (site.event("strict").bearer_auth("wrong").body("{"), 401, "does not match"),
        (site.github("issues", "2", b"{\"a\":"), 400, "EOF"),
        (site.github("issues", "3", deep.as_bytes()), 400, "100 levels"),
        (site.event("nothing"), 404, "nothing"),
        (site.event("off"), 404, "off"),
        (site.request(Method::PUT, "/events/github"), 405, "PUT"),
        (strict(json!({"kind": "order"})), 422, "id"),
        (strict(json!({"kind": "order", "id": "k".repeat(1025)})), 422, "1024"),
        (strict(json!({"kind": "refund", "id": 1})), 200, r#"{"skipped":"filter"}"#),
        (site.github("issues", "4", &vec![b' '; (4 << 20) + 1]), 413, "4 MiB"),
    ] {
        let reply = Reply::to(request).await;
        assert!(
            reply.status == status && reply.text().contains(reason),
            "{status} {reason}: {}",
            reply.text()
        );
        assert!(status == 200 || reply.headers["content-type"] == "application/problem+json");
    }
    assert!(site.runs("").await.is_empty());
}

async fn a_missing_secret_closes_the_route_until_it_is_set(host: Host) {
    let mut site = Site::start(host, &[ECHO]);
    site.write(&[(
        "events/late.yaml",
        "auth: {provider: token, secret: [LATE, LATER]}\nscript: scripts/echo.js",
    )]);
    if host == Host::Aws {
        let refused = site.command(&["apply"]).output().unwrap();
        assert!(!refused.status.success() && crate::site::printed(&refused).contains("secret set LATE"));
    } else {
        site.deploy();
        let closed = Reply::to(site.event("late").bearer_auth("")).await;
        assert_eq!((closed.status, &closed.json["code"]), (503, &json!("SECRET_MISSING")));
        assert!(closed.headers.contains_key("retry-after"));
    }
    site.set_secret("LATE", "first value");
    site.set_secret("LATER", "second value");
    if host == Host::Aws {
        site.deploy();
    }
    for token in ["first value", "second value"] {
        until(async || (Reply::to(site.event("late").bearer_auth(token)).await.status == 202).then_some(()))
            .await;
    }
}

async fn racing_duplicates_make_one_run(host: Host) {
    let site = Site::start(host, &[GITHUB, ECHO]);
    let body =
        |n: usize| json!({"n": n, "issue": {"number": 1}, "repository": {"full_name": "o/r"}}).to_string();
    let replies =
        each(0..64, 64, async |n| Reply::to(site.github("issues", "same", body(n).as_bytes())).await).await;
    let firsts: Vec<_> = (0..64).filter(|n| replies[*n].json["deduplicated"] == false).collect();
    assert_eq!(firsts.len(), 1);
    for (n, reply) in replies.iter().enumerate() {
        assert_eq!(reply.run(), replies[0].run());
        assert_eq!(reply.json["payloadDiffers"] == true, n != firsts[0]);
    }
    assert_eq!(site.output(&replies[0].run()).await["value"]["n"], firsts[0]);
    assert_eq!(site.runs("").await.len(), 1);
}

async fn keys_keep_every_character_and_a_missing_one_is_no_key(host: Host) {
    let event =
        "auth: none\nidempotencyKey: ${payload.id}\nconcurrencyKey: ${payload.id}\nscript: scripts/echo.js";
    let site = Site::start(host, &[("events/a.yaml", event), ("events/b.yaml", event), ECHO]);
    let ids = [
        json!(8202522731445525542u64),
        json!(8202522731445525543u64),
        json!("café 1"),
        json!("k/#\0".repeat(75)),
    ];
    for id in &ids {
        let first = site.deliver("a", &json!({"id": id})).await;
        assert_eq!(first.json["deduplicated"], false);
        assert_eq!(
            site.deliver("a", &json!({"id": id})).await.json,
            json!({"runId": first.run(), "deduplicated": true})
        );
        let run = site.ended(&first.run()).await;
        let text = id.as_str().map_or(id.to_string(), String::from);
        assert_eq!([&run["envelope"]["idempotencyKey"], &run["output"]["value"]["id"]], [&text, &text]);
        assert_eq!(&run["envelope"]["payload"]["id"], id);
    }
    assert_eq!(site.deliver("b", &json!({"id": ids[0]})).await.json["deduplicated"], false);
    for payload in
        [json!({"a": 1}), json!({"a": 2}), json!({"id": null}), json!({"id": null}), json!({"id": ""})]
    {
        let reply = site.deliver("a", &payload).await;
        assert_eq!(reply.json["deduplicated"], false);
        assert!(
            site.events(&reply.run()).await[0]["payload"]["message"].as_str().unwrap().contains("has no")
        );
    }
}

async fn every_form_of_body_becomes_a_payload(host: Host) {
    let site = Site::start(host, &[OPEN, ECHO]);
    let typed = |kind: &str, body: &[u8]| site.event("open").header("content-type", kind).body(body.to_vec());
    let multipart = b"--x\r\nContent-Disposition: form-data; name=\"a\"\r\n\r\n1\r\n--x\r\nContent-Disposition: form-data; \
                      name=\"f\"; filename=\"p.png\"\r\nContent-Type: image/png\r\n\r\n\xff\x00\r\n--x--\r\n";
    let form = "application/x-www-form-urlencoded";
    for (request, payload, file) in [
        (typed("application/vnd.api+json; charset=utf-8", b"\xEF\xBB\xBF[1]"), json!([1]), None),
        (typed(form, b"a=1&b=%C3%A9+x&a=2"), json!({"a": ["1", "2"], "b": "é x"}), None),
        (typed(form, b"{\"a\": \"b=c&d\"}"), json!({"a": "b=c&d"}), None),
        (typed("application/x-yaml; charset=iso-8859-1", b"\xE9"), json!("é"), None),
        (
            typed("application/json", br#"["\ud83d\ude00 \ud83d \ude00"]"#),
            json!(["😀 \u{fffd} \u{fffd}"]),
            None,
        ),
        (typed("text/plain", b"${1 + 1}"), json!("${1 + 1}"), None),
        (site.request(Method::GET, "/events/open?a=1&a=%2F&b="), json!({"a": ["1", "/"], "b": ""}), None),
        (typed("multipart/form-data; boundary=x", multipart), json!({"a": "1"}), Some("image/png")),
        (typed("application/pdf", b"\xff\x00"), json!({}), Some("application/pdf")),
    ] {
        let id = Reply::to(request).await.run();
        let run = site.ended(&id).await;
        assert_eq!(run["output"]["value"], payload);
        assert_eq!(run["envelope"]["attachments"][0]["mediaType"].as_str(), file);
        if file.is_some() {
            assert_eq!(site.get(&format!("/runs/{id}/artifacts/{id}.0000")).await.bytes, b"\xff\x00");
        }
    }
}

async fn a_definition_shapes_the_params_and_the_reply(host: Host) {
    let shaped = "auth: {provider: token, secret: HOOK_SECRET}\nscript: scripts/params.js\nwait: 20\nparams:\n  until: 18:30\n  \
                  country: NO\n  on: {next: '${payload.n + 1}'}\n  text: ${query.q} in ${settings.region}\n  auth: ${headers.authorization}";
    let custom = "auth: none\nscript: scripts/params.js\nparams: {n: '${payload.n}'}\nrespond: {status: 200, body: 'got ${payload.text}'}";
    let params = ("scripts/params.js", "oncue.params");
    let site = Site::start(
        host,
        &[
            ("events/shaped.yaml", shaped),
            ("events/custom.yaml", custom),
            params,
            ("oncue.yaml", "settings: {region: eu}"),
        ],
    );
    let reply =
        Reply::to(site.event("shaped?q=$%7Bsettings%7D").bearer_auth(SECRET).json(&json!({"n": 1.5}))).await;
    let expected = json!({
        "until": "18:30",
        "country": "NO",
        "on": {"next": 2.5},
        "text": "${settings} in eu",
        "auth": "Bearer ***",
        "payload": {"n": 1.5},
    });
    assert_eq!((reply.status, reply.json), (200, expected));

    let reply = site.deliver("custom", &json!({"text": "<b>"})).await;
    assert_eq!((reply.status, reply.text()), (200, "got <b>".into()));
    assert!(reply.headers["content-type"].to_str().unwrap().starts_with("text/plain"));
    let run = site.ended(reply.headers["oncue-run-id"].to_str().unwrap()).await;
    assert_eq!([&run["status"], &run["reason"]], ["skipped", "validation"]);
    assert!(run["output"]["message"].as_str().unwrap().contains("payload.n"));
}
