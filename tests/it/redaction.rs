//! Secrets are masked in all that oncue shows or sends, and never in the data that a run goes on from.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use base64::prelude::*;
use reqwest::Method;
use serde_json::{Value, json};

use crate::mock::{Asked, Mock};
use crate::models::Say;
use crate::site::{ADMIN_TOKEN, Files, Host, Reply, Site, printed, until};
use crate::workflows::path;

on_both_hosts!(
    a_secret_that_is_a_common_word_changes_no_branch_and_no_request,
    a_run_resumes_at_a_state_whose_name_holds_a_secret,
    replies_and_artifacts_reach_a_script_as_they_are,
    a_models_arguments_and_answer_reach_the_run_as_they_are,
    children_start_with_params_that_hold_a_secret,
    a_short_credential_is_removed_from_its_replies_only_as_a_whole_word,
    no_view_of_a_run_shows_a_secret,
    a_reply_that_waits_for_the_output_shows_no_secret,
    an_expressions_error_shows_no_secret,
    refusals_and_api_errors_show_no_secret,
    hooks_and_run_get_are_given_no_secret,
    models_and_conversations_are_given_no_secret,
    the_inbox_shows_no_secret,
    a_secret_in_the_url_of_a_failed_request_is_masked,
    a_secret_that_a_script_has_encoded_is_masked,
    text_that_is_cut_short_shows_no_part_of_a_secret,
);

/// Each secret below holds this word, which no escaping changes.
const TELLTALE: &str = "Quokka";
const LISTED: &str = "Quokka \"listed\"/&+ Quokka";
const WEBHOOK: &str = "Quokka-of-the-webhook";
const CONNECTION: &str = "Quokka-of-the-connection";
const MODEL: &str = "Quokka-of-the-model";
const TOKEN: &str = "Quokka-of-the-token";
/// How [`every_secret`] is shown.
const ALL_MASKED: &str = "***, ***, ***, ***, ***";
/// A secret that is also a part of `latest` and `run_tests`.
const COMMON_WORD: &str = "test";

const SEND: (&str, &str) = (
    "send.js",
    "module.exports = (path, json) => oncue.tools.call('http_request', {url: oncue.setting('mock') + path, json})",
);

fn every_secret() -> String {
    [LISTED, WEBHOOK, CONNECTION, MODEL, TOKEN].join(", ")
}

/// A site with a secret of each kind. `{MOCK}` in a file stands for the mock's URL.
fn site_with(host: Host, mock: &Mock, listed: &str, files: Files) -> Site {
    let address = &mock.host;
    let config = format!(
        "secrets: [LISTED]
settings: {{mock: 'http://{address}'}}
allowHosts: ['{address}']
connections: {{api: {{type: bearer, host: '{address}', secret: CONNECTION}}}}
models: {{default: {{provider: openai, model: m, baseUrl: 'http://{address}/v1', secret: MODEL}}}}
tokens: [{{id: ci, secret: TOKEN, permissions: ['run:read']}}]"
    );
    let signed = "auth: {provider: token, secret: WEBHOOK}\ncorrelationKey: ${payload.id}";
    let mut site = Site::prepare(host, &[("oncue.yaml", &config), ("events/signed.yaml", signed), SEND]);
    for &(name, text) in files {
        site.write(&[(name, &text.replace("{MOCK}", &format!("http://{address}")))]);
    }
    for (name, value) in [
        ("LISTED", listed),
        ("WEBHOOK", WEBHOOK),
        ("CONNECTION", CONNECTION),
        ("MODEL", MODEL),
        ("TOKEN", TOKEN),
    ] {
        site.set_secret(name, value);
    }
    site.deploy();
    site
}

fn bodies(mock: &Mock, prefix: &str) -> Vec<Value> {
    mock.asked(prefix).iter().map(Asked::json).collect()
}

async fn run_script(site: &Site, script: &str, payload: Value) -> String {
    site.post("/scripts/run", &json!({"path": script, "payload": payload})).await.run()
}

/// The run and its log, once it has ended.
async fn run_and_log(site: &Site, id: &str) -> String {
    let run = site.ended(id).await;
    json!([run, site.events(id).await]).to_string()
}

#[track_caller]
fn assert_hidden(view: &str, shown: &str) {
    assert!(!shown.contains(TELLTALE), "a secret shows in {view}: {shown}");
}

/// The mask must be there too, or an empty view would pass.
#[track_caller]
fn assert_masked(view: &str, shown: &str) {
    assert_hidden(view, shown);
    assert!(shown.contains("***"), "nothing is masked in {view}: {shown}");
}

async fn a_secret_that_is_a_common_word_changes_no_branch_and_no_request(host: Host) {
    let release = "start: run_tests\nstates:
  run_tests: {type: script_task, path: build.js, storeAs: build, on: {success: route}}
  route: {type: condition_task, transitions: [{if: \"state.build.tag == 'latest'\", to: each}, {else: z}]}
  each: {type: map_task, items: ['${state.build.tag}'], workflow: push, params: {also: '${state.build.tag}'}, storeAs: pushed, on: {success: tell}}
  tell: {type: tool_task, tool: http_request, params: {url: '{MOCK}/tell', json: '${state.pushed}'}, on: {success: z}}
  z: {type: terminal}";
    let push = "start: a\nstates:
  a: {type: tool_task, tool: http_request, params: {url: '{MOCK}/push', json: ['${params.item}', '${params.also}']}, on: {success: z}}
  z: {type: terminal, result: {tag: '${params.item}'}}";
    let mock = Mock::quiet();
    let site = site_with(
        host,
        &mock,
        COMMON_WORD,
        &[
            ("workflows/release.yaml", release),
            ("workflows/push.yaml", push),
            ("build.js", "return {tag: 'latest'}"),
        ],
    );
    let id = site.workflow("release", json!({})).await;
    site.output(&id).await;
    assert_eq!(bodies(&mock, "/push"), [json!(["latest", "latest"])]);
    assert_eq!(bodies(&mock, "/tell"), [json!([{"tag": "latest"}])]);
    assert_eq!(
        path(&site, &id).await.join(" "),
        "run_tests:success route:success each:success tell:success z:success"
    );
}

async fn a_run_resumes_at_a_state_whose_name_holds_a_secret(host: Host) {
    let flow = "start: build\nstates:
  build: {type: script_task, path: build.js, storeAs: latest, on: {success: run_tests}}
  run_tests: {type: tool_task, tool: http_request, params: {url: '{MOCK}/verify', json: '${state.latest}'}, on: {success: z}}
  z: {type: terminal}";
    let build = "oncue.require('send')('/build', {}); return {tag: 'latest'}";
    let mock = Mock::start(|asked| match (asked.uri.path(), asked.number) {
        ("/verify", 0) => StatusCode::BAD_REQUEST.into_response(),
        _ => ().into_response(),
    });
    let site = site_with(host, &mock, COMMON_WORD, &[("workflows/w.yaml", flow), ("build.js", build)]);
    let failed = site.workflow("w", json!({})).await;
    assert_eq!(site.ended(&failed).await["outcome"], "business_error");

    let resumed = site.post(&format!("/runs/{failed}/replay"), &json!({"fromFailed": true})).await.run();
    site.output(&resumed).await;
    assert_eq!(mock.asked("/build").len(), 1);
    assert_eq!(bodies(&mock, "/verify"), [json!({"tag": "latest"}), json!({"tag": "latest"})]);
}

async fn replies_and_artifacts_reach_a_script_as_they_are(host: Host) {
    let script = "const call = oncue.tools.call;
const { id } = call('artifact_write', {content: 'latest'});
oncue.require('send')('/seen', {
  reply: call('http_request', {url: '{MOCK}/tag'}).body,
  signedReply: call('http_request', {url: '{MOCK}/tag', connection: 'api'}).body,
  artifact: call('artifact_read', {id}).content,
  model: oncue.lightllm.call({prompt: 'Which tag?'}).text,
});";
    let mock = Mock::start(|asked| {
        if asked.uri.path().starts_with("/v1") {
            Say::text("latest").to(asked)
        } else {
            "latest".into_response()
        }
    });
    let site = site_with(host, &mock, COMMON_WORD, &[("a.js", script)]);
    site.output(&run_script(&site, "a.js", json!({})).await).await;
    assert_eq!(
        bodies(&mock, "/seen"),
        [json!({"reply": "latest", "signedReply": "latest", "artifact": "latest", "model": "latest"})]
    );
}

async fn a_models_arguments_and_answer_reach_the_run_as_they_are(host: Host) {
    let flow = "start: ask\nstates:
  ask: {type: agent_task, recipe: a, storeAs: answer, on: {success: tell}}
  tell: {type: tool_task, tool: http_request, params: {url: '{MOCK}/tell', json: '${state.answer}'}, on: {success: z}}
  z: {type: terminal}";
    let recipe = "instructions: Hi\ntools: [{name: push, description: Pushes, script: push.js, schema: {type: object}}]";
    let mock = Mock::start(|asked| match asked.number {
        0 => Say::Call("push", json!({"tag": "latest"})).to(asked),
        _ => Say::text("latest").to(asked),
    });
    let site = site_with(
        host,
        &mock,
        COMMON_WORD,
        &[
            ("workflows/w.yaml", flow),
            ("recipes/a.yaml", recipe),
            ("push.js", "oncue.require('send')('/push', {tag: oncue.params.tag}); return {}"),
        ],
    );
    site.output(&site.workflow("w", json!({})).await).await;
    assert_eq!(bodies(&mock, "/push"), [json!({"tag": "latest"})]);
    assert_eq!(bodies(&mock, "/tell"), [json!({"text": "latest"})]);
}

async fn children_start_with_params_that_hold_a_secret(host: Host) {
    let parent = "start: a\nstates:
  a: {type: tool_task, tool: workflow_start, params: {name: push, params: {tag: latest}, payload: {tag: latest}}, on: {success: b}}
  b: {type: tool_task, tool: process_create, params: {recipe: a, params: {tag: latest}}, storeAs: agent, on: {success: z}}
  z: {type: terminal, result: '${state.agent.runId}'}";
    let push = "start: a\nstates:
  a: {type: tool_task, tool: http_request, params: {url: '{MOCK}/push', json: ['${params.tag}', '${params.payload.tag}']}, on: {success: z}}
  z: {type: terminal}";
    let mock = Mock::start(|asked| Say::text("Fine").to(asked));
    let site = site_with(
        host,
        &mock,
        COMMON_WORD,
        &[
            ("workflows/parent.yaml", parent),
            ("workflows/push.yaml", push),
            ("recipes/a.yaml", "instructions: Hi"),
        ],
    );
    let agent = site.output(&site.workflow("parent", json!({})).await).await;
    assert_eq!(site.output(agent.as_str().unwrap()).await, json!({"text": "Fine"}));
    until(async || mock.asked("/push").pop()).await;
    assert_eq!(bodies(&mock, "/push"), [json!(["latest", "latest"])]);
}

async fn a_short_credential_is_removed_from_its_replies_only_as_a_whole_word(host: Host) {
    let mock = Mock::start(|asked| {
        format!("latest for {}", asked.header("authorization").unwrap_or_default()).into_response()
    });
    let config = format!(
        "settings: {{mock: 'http://{0}'}}\nallowHosts: ['{0}']
connections: {{short: {{type: bearer, host: '{0}', secret: SHORT}}, long: {{type: bearer, host: '{0}', secret: LONG}}}}",
        mock.host
    );
    let script = "const url = oncue.setting('mock') + '/echo';
const echo = (connection) => oncue.tools.call('http_request', {url, connection}).body;
oncue.require('send')('/seen', [echo('short'), echo('long')]);";
    let mut site = Site::prepare(host, &[("oncue.yaml", &config), ("a.js", script), SEND]);
    site.set_secret("SHORT", COMMON_WORD);
    site.set_secret("LONG", CONNECTION);
    site.deploy();
    site.output(&run_script(&site, "a.js", json!({})).await).await;
    assert_eq!(bodies(&mock, "/seen"), [json!(["latest for Bearer ***", "latest for Bearer ***"])]);
}

async fn no_view_of_a_run_shows_a_secret(host: Host) {
    let event = "auth: {provider: token, secret: WEBHOOK}\nscript: a.js\nparams: {text: '${payload.text}'}
idempotencyKey: ${payload.text}\nconcurrencyKey: ${payload.text}\nthread: ${payload.text}";
    let script = "const { text } = oncue.params;
console.log(text, {text});
oncue.tools.call('artifact_write', {filename: text, content: text});
oncue.tools.call('artifact_write', {content: oncue.params.payload.latin1, encoding: 'base64', mediaType: 'text/csv'});
oncue.require('send')('/seen', {text});
return {text, [text]: 1};";
    let mock = Mock::quiet();
    let site = site_with(host, &mock, LISTED, &[("events/e.yaml", event), ("a.js", script)]);
    let in_latin1 = |text: &str| [b"Ren\xe9e;", text.as_bytes()].concat();
    let payload =
        json!({"text": every_secret(), "latin1": BASE64_STANDARD.encode(in_latin1(&every_secret()))});
    let id = Reply::to(site.event("e").bearer_auth(WEBHOOK).json(&payload)).await.run();
    assert_eq!(site.output(&id).await["text"], ALL_MASKED);
    assert_eq!(bodies(&mock, "/seen"), [json!({"text": every_secret()})]);
    assert_eq!(site.get(&format!("/runs/{id}/artifacts/{id}.0001")).await.bytes, in_latin1(ALL_MASKED));

    let listed = until(async || site.runs("status=completed").await.pop()).await;
    assert_masked("the list of runs", &listed.to_string());
    for rest in ["", "/events", "/artifacts"] {
        let route = format!("/runs/{id}{rest}");
        assert_masked(&route, &site.get(&route).await.text());
    }
    let download = site.get(&format!("/runs/{id}/artifacts/{id}.0000")).await;
    assert_eq!(download.text(), ALL_MASKED);
    assert_hidden("a download's headers", &format!("{:?}", download.headers));
    for command in ["show", "logs"] {
        assert_masked(command, &printed(&site.command(&[command, id.as_str()]).output().unwrap()));
    }
    for (tool, arguments) in [("get_run", json!({"id": id})), ("list_runs", json!({}))] {
        let call = json!({
            "jsonrpc": "2.0",
            "id": 1,
            "method": "tools/call",
            "params": {"name": tool, "arguments": arguments},
        });
        let request = site.request(Method::POST, "/mcp").bearer_auth(ADMIN_TOKEN).json(&call);
        let reply = Reply::to(request.header("accept", "application/json, text/event-stream")).await;
        assert_masked(tool, &reply.text());
    }
}

async fn a_reply_that_waits_for_the_output_shows_no_secret(host: Host) {
    let site = site_with(
        host,
        &Mock::quiet(),
        LISTED,
        &[("events/e.yaml", "auth: none\nwait: 10\nscript: a.js"), ("a.js", "return oncue.params.payload")],
    );
    let payload = json!({"text": every_secret()});
    // A worker that starts slowly misses the wait, and the reply is then a 202.
    let reply =
        until(async || Some(site.deliver("e", &payload).await).filter(|reply| reply.status != 202)).await;
    assert_eq!(reply.json, json!({"text": ALL_MASKED}));
}

async fn an_expressions_error_shows_no_secret(host: Host) {
    let flow = "start: a\nstates:
  a: {type: condition_task, transitions: [{if: 'params.payload.known[params.payload.text]', to: z}, {else: z}]}
  z: {type: terminal}";
    let quoting = "'${payload.known[payload.text]}'";
    let params = format!("auth: none\nscript: a.js\nparams: {{n: {quoting}}}");
    let key = format!("auth: none\nscript: a.js\nconcurrencyKey: {quoting}");
    let site = site_with(
        host,
        &Mock::quiet(),
        LISTED,
        &[
            ("events/condition.yaml", "auth: none\nworkflow: w"),
            ("events/params.yaml", &params),
            ("events/key.yaml", &key),
            ("workflows/w.yaml", flow),
            ("a.js", "1"),
        ],
    );
    for (event, status) in [("condition", "failed"), ("params", "skipped"), ("key", "completed")] {
        let id = site.deliver(event, &json!({"known": {}, "text": every_secret()})).await.run();
        let run = site.ended(&id).await;
        assert_eq!(run["status"], status);
        assert_hidden(event, &run.to_string());
        assert_masked(event, &json!(site.events(&id).await).to_string());
    }
}

async fn refusals_and_api_errors_show_no_secret(host: Host) {
    let filtered = "auth: none\nfilter: payload.known[payload.text]\nscript: a.js";
    let strict =
        "auth: none\nschema: {type: object, properties: {n: {}}, additionalProperties: false}\nscript: a.js";
    let site = site_with(
        host,
        &Mock::quiet(),
        LISTED,
        &[("events/filtered.yaml", filtered), ("events/strict.yaml", strict), ("a.js", "1")],
    );
    let text = every_secret();
    let secret_as_a_name = json!({text.as_str(): 1});

    let delivery = site.event("filtered").header("idempotency-key", WEBHOOK);
    assert_eq!(Reply::to(delivery.json(&json!({"known": {}, "text": text}))).await.status, 200);
    let unfit = site.deliver("strict", &secret_as_a_name).await;
    assert_eq!(unfit.status, 422);
    assert_masked("the reply to a delivery", &unfit.text());
    for event in ["filtered", "strict"] {
        let route = format!("/triggers/{event}/refusals");
        let refusal = until(async || site.get(&route).await.json["refusals"].get(0).cloned()).await;
        assert_masked(&route, &refusal.to_string());
    }

    let unknown_field = site.post("/scripts/run", &secret_as_a_name).await;
    assert_eq!(unknown_field.status, 422);
    assert_masked("the error for an unknown field", &unknown_field.text());
}

async fn hooks_and_run_get_are_given_no_secret(host: Host) {
    let event =
        "auth: none\nscript: a.js\nparams: {text: '${payload.text}'}\nconcurrencyKey: ${payload.text}";
    let hook = "const send = oncue.require('send');
const { event } = oncue.params;
send('/event', event);
send('/run_get', oncue.tools.call('run_get', {id: event.id}));";
    let mock = Mock::quiet();
    let site = site_with(
        host,
        &mock,
        LISTED,
        &[
            ("events/e.yaml", event),
            ("a.js", "throw new Error(oncue.params.text)"),
            ("hooks/h.yaml", "on: run.failed\nscript: h.js"),
            ("h.js", hook),
        ],
    );
    site.deliver("e", &json!({"text": every_secret()})).await.run();
    for route in ["/event", "/run_get"] {
        let run = until(async || mock.asked(route).pop()).await.json();
        assert_masked(route, &run.to_string());
        assert_eq!(run["envelope"]["payload"]["text"], ALL_MASKED);
        assert_eq!(run["output"]["error"], ALL_MASKED);
    }
}

async fn models_and_conversations_are_given_no_secret(host: Host) {
    let recipe = "instructions: Hi\ntriggers: [http: {}]
tools: [{name: look, description: Looks, script: look.js, schema: {type: object}}]";
    let mock = Mock::start(|asked| match asked.number {
        1 => Say::Call("look", json!({"text": every_secret()})).to(asked),
        _ => Say::text(every_secret()).to(asked),
    });
    let site = site_with(
        host,
        &mock,
        LISTED,
        &[
            ("light.js", "return oncue.lightllm.call({prompt: oncue.params.payload.text})"),
            ("recipes/a.yaml", recipe),
            ("look.js", "return oncue.params.payload"),
        ],
    );
    let text = every_secret();
    let light = run_script(&site, "light.js", json!({"text": text})).await;
    assert_eq!(site.output(&light).await["text"], ALL_MASKED);

    let file = json!({"filename": "a.txt", "mediaType": "text/plain", "data": BASE64_STANDARD.encode(&text)});
    let start = json!({
        "recipe": "a", "initialMessage": text, "goal": text, "title": text, "processName": text,
        "params": {"text": text}, "payload": {"text": text}, "attachments": [file],
    });
    let agent = site.post("/processes", &start).await.run();
    assert_eq!(site.output(&agent).await["text"], ALL_MASKED);
    assert_masked("an agent's run", &run_and_log(&site, &agent).await);
    assert_masked("the conversation", &site.get(&format!("/runs/{agent}/conversation")).await.text());

    let requests = bodies(&mock, "/v1");
    assert_eq!(requests.len(), 3);
    for request in requests {
        assert_masked("a request to the model", &request.to_string());
    }
}

async fn the_inbox_shows_no_secret(host: Host) {
    let flow = "start: ask\nstates:
  ask: {type: gate_task, inbox: {kind: FEEDBACK, title: '${params.text}', body: '${params.text}'}, storeAs: answer, on: {success: tell}}
  tell: {type: tool_task, tool: http_request, params: {url: '{MOCK}/tell', json: ['${state.answer.text}']}, on: {success: z}}
  z: {type: terminal}";
    let mock = Mock::quiet();
    let site = site_with(
        host,
        &mock,
        LISTED,
        &[
            ("workflows/w.yaml", flow),
            ("hooks/h.yaml", "on: inbox.item.created\nscript: h.js"),
            ("h.js", "oncue.require('send')('/event', oncue.params.event)"),
        ],
    );
    let text = every_secret();
    let id = site.workflow("w", json!({"text": text})).await;
    let item = site.question(&id).await;
    assert_eq!([&item["title"], &item["body"]], [ALL_MASKED, ALL_MASKED]);
    let event = until(async || mock.asked("/event").pop()).await.json();
    assert_eq!([&event["title"], &event["body"]], [ALL_MASKED, ALL_MASKED]);
    let link = event["answerUrl"].as_str().unwrap();
    assert_masked("the question's page", &Reply::to(site.http.get(link)).await.text());

    assert_masked("the answered item", &site.answer(&item, json!({"text": text})).await.text());
    assert_masked("the answered question's page", &Reply::to(site.http.get(link)).await.text());
    assert_masked("the run", &run_and_log(&site, &id).await);
    assert_eq!(bodies(&mock, "/tell"), [json!([text])]);
}

async fn a_secret_in_the_url_of_a_failed_request_is_masked(host: Host) {
    let flow = "start: a\nstates:
  a: {type: tool_task, tool: http_request, params: {url: '{MOCK}/orders/${params.text}', query: {key: '${params.text}'}}, on: {success: z}}
  z: {type: terminal}";
    let mock = Mock::start(|asked| (StatusCode::NOT_FOUND, format!("no {}", asked.uri)).into_response());
    let site = site_with(host, &mock, LISTED, &[("workflows/w.yaml", flow)]);
    let id = site.workflow("w", json!({"text": LISTED})).await;
    let run = site.ended(&id).await;
    assert_eq!(run["outcome"], "business_error");
    assert_masked("the error", &run["output"].to_string());
    assert_masked("the run", &run_and_log(&site, &id).await);
    let asked = mock.asked("/orders");
    assert_eq!(asked.len(), 1);
    assert!(asked[0].uri.path().starts_with("/orders/Quokka%20"), "{}", asked[0].uri);
}

async fn a_secret_that_a_script_has_encoded_is_masked(host: Host) {
    let script = "const secret = oncue.secret('LISTED');
const forms = {
  percent: encodeURIComponent(secret),
  json: JSON.stringify(secret),
  base64: ['', 'ann:', 'user:'].map((before) => oncue.base64.encode(before + secret)),
};
console.log(forms);
return forms;";
    let site = site_with(host, &Mock::quiet(), LISTED, &[("a.js", script)]);
    let id = run_script(&site, "a.js", json!({})).await;
    let output = site.output(&id).await;
    assert_eq!([&output["percent"], &output["json"]], ["***", "\"***\""]);
    let shown = run_and_log(&site, &id).await;
    assert_masked("the run", &shown);
    // What stands before a secret shifts its base64, which therefore has three forms.
    for before in ["", "ann:", "user:"] {
        let encoded = BASE64_STANDARD.encode(format!("{before}{LISTED}"));
        assert!(!shown.contains(&encoded[12..28]), "{encoded} shows in {shown}");
    }
}

async fn text_that_is_cut_short_shows_no_part_of_a_secret(host: Host) {
    const LONG: &str = "Quokka-that-is-long-enough-to-be-cut-in-two";
    let flow = "start: compute\nstates:
  compute: {type: timer_task, duration: '${params.text + 1}', on: {fired: z}, catch: {technical_error: request}}
  request: {type: tool_task, tool: http_request, params: {url: '{MOCK}/echo', body: '${params.text}'}, on: {success: z}, catch: {business_error: fail}}
  fail: {type: script_task, path: fail.js, params: {text: '${params.text}'}, on: {success: z}}
  z: {type: terminal}";
    let fail = "console.log(oncue.params.text); throw new Error(oncue.params.text)";
    let mock = Mock::start(|asked| match asked.uri.path() {
        "/echo" => (StatusCode::BAD_REQUEST, asked.body.clone()).into_response(),
        _ => Say::text("Fine").to(asked),
    });
    let site = site_with(host, &mock, LONG, &[("workflows/w.yaml", flow), ("fail.js", fail)]);
    // Wherever a cut falls, one of the two paddings puts it in the second half of a secret.
    for padding in [0, LONG.len() / 2] {
        let text = ".".repeat(padding) + &[LONG; 400].join(" ");
        let id = site.workflow("w", json!({"text": text})).await;
        let shown = run_and_log(&site, &id).await;
        assert_eq!(
            path(&site, &id).await.join(" "),
            "compute:technical_error request:business_error fail:business_error"
        );
        let titled = json!({"engineOverride": "single", "title": text});
        let agent = site.ended(&site.post("/processes", &titled).await.run()).await;
        for view in [shown, agent["title"].to_string()] {
            assert!(view.contains("***") && !view.contains(&LONG[..12]), "{view}");
        }
    }
}
