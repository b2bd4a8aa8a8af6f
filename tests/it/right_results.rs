//! Limits, permissions, keys and routes hold in the odd cases too, or the request is refused beforehand.

use axum::http::StatusCode;
use axum::response::IntoResponse;
use jiff::{SignedDuration, Timestamp};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::cli::check;
use crate::mock::Mock;
use crate::models::Say;
use crate::site::{ADMIN_TOKEN, ANN, BOB, Files, Host, Reply, Site, each, folder_of, until};

on_both_hosts!(
    deliveries_without_a_rate_limits_key_share_one_count,
    deliveries_without_a_throttles_key_share_one_pace_but_are_not_debounced,
    the_link_of_an_assigned_question_takes_only_the_assignees_answer,
    changing_a_recipes_goal_or_model_takes_the_permission_for_engines,
    a_key_made_of_a_maps_members_is_the_same_each_time,
    a_route_for_any_catches_each_kind_of_failure,
    an_at_schedule_that_is_deleted_and_made_again_fires_again,
    backfilled_ticks_may_call_tools_that_the_caller_may_not,
    a_number_too_large_for_a_double_is_refused,
);

/// A site whose script `call.js` calls the mock at `/called`. `{MOCK}` in a file stands for the mock's
/// address.
fn prepare(host: Host, mock: &Mock, config: &str, files: Files) -> Site {
    let config = format!("allowHosts: ['{{MOCK}}']\n{config}");
    let call = "oncue.tools.call('http_request', {url: 'http://{MOCK}/called', json: oncue.params})";
    let site = Site::prepare(host, &[]);
    for &(name, text) in [("oncue.yaml", config.as_str()), ("call.js", call)].iter().chain(files) {
        site.write(&[(name, &text.replace("{MOCK}", &mock.host))]);
    }
    site
}

fn start(host: Host, mock: &Mock, files: Files) -> Site {
    let mut site = prepare(host, mock, "", files);
    site.deploy();
    site
}

/// `config` may name the secrets `ANN` and `BOB`.
fn start_with_tokens(host: Host, mock: &Mock, config: &str, files: Files) -> Site {
    let mut site = prepare(host, mock, config, files);
    site.set_secret("ANN", ANN);
    site.set_secret("BOB", BOB);
    site.deploy();
    site
}

async fn post(site: &Site, token: &str, path: &str, body: &Value) -> Reply {
    Reply::to(site.request(Method::POST, path).bearer_auth(token).json(body)).await
}

/// None of these has an `author` that can be a key.
fn keyless_payloads() -> [Value; 4] {
    [json!({}), json!({"author": null}), json!({"author": ""}), json!({"auther": "ann"})]
}

async fn deliveries_without_a_rate_limits_key_share_one_count(host: Host) {
    let event = "auth: none\nrateLimit: {limit: 2, period: 1h, key: '${payload.author}'}\nscript: call.js";
    let mock = Mock::quiet();
    let site = start(host, &mock, &[("events/e.yaml", event)]);
    let mut reasons = Vec::new();
    for payload in keyless_payloads() {
        let id = site.deliver("e", &payload).await.run();
        reasons.push(site.ended(&id).await["reason"].clone());
    }
    assert_eq!(json!(reasons), json!([null, null, "rate-limited", "rate-limited"]));
    site.output(&site.deliver("e", &json!({"author": "ann"})).await.run()).await;
    assert_eq!(mock.asked("/called").len(), 3);
}

async fn deliveries_without_a_throttles_key_share_one_pace_but_are_not_debounced(host: Host) {
    let throttled = "auth: none\nthrottle: {limit: 1, period: 1h, key: '${payload.author}'}\nscript: call.js";
    let debounced = "auth: none\ndebounce: {period: 1h, key: '${payload.author}'}\nscript: call.js";
    let mock = Mock::quiet();
    let site =
        start(host, &mock, &[("events/throttled.yaml", throttled), ("events/debounced.yaml", debounced)]);
    let [first, later @ ..] = keyless_payloads();
    site.output(&site.deliver("throttled", &first).await.run()).await;
    let mut held = Vec::new();
    for payload in later {
        held.push(site.deliver("throttled", &payload).await.run());
    }

    // These three are accepted later, so the held runs have had their chance by the time that they end.
    site.output(&site.deliver("throttled", &json!({"author": "ann"})).await.run()).await;
    for _ in 0..2 {
        site.output(&site.deliver("debounced", &json!({})).await.run()).await;
    }
    for id in held {
        assert_eq!(site.get(&format!("/runs/{id}")).await.json["status"], "queued");
    }
    assert_eq!(mock.asked("/called").len(), 4);
}

async fn the_link_of_an_assigned_question_takes_only_the_assignees_answer(host: Host) {
    let tokens = "tokens: [{id: ann, secret: ANN, permissions: ['inbox:answer']}, {id: bob, secret: BOB, permissions: ['inbox:answer']}]";
    let flow = "start: ask\nstates:
  ask: {type: gate_task, inbox: {title: Pay?, assignedTo: ann}, storeAs: answer, on: {approved: pay}}
  pay: {type: script_task, path: call.js, on: {success: z}}
  z: {type: terminal, result: '${state.answer.answeredBy}'}";
    let mock = Mock::quiet();
    let site = start_with_tokens(host, &mock, tokens, &[("workflows/w.yaml", flow)]);
    let approval = |link: &str, way: &str, token: &str| -> RequestBuilder {
        let request = site.http.post(link);
        match way {
            "form" => request
                .header("content-type", "application/x-www-form-urlencoded")
                .body(format!("approved=true&token={token}")),
            "json" => request.json(&json!({"approved": true, "token": token})),
            _ => request.bearer_auth(token).json(&json!({"approved": true})),
        }
    };
    let cases =
        [("form", ANN, "ann"), ("json", ANN, "ann"), ("header", ANN, "ann"), ("form", ADMIN_TOKEN, "admin")];
    for (paid, (way, token, caller)) in cases.into_iter().enumerate() {
        let id = site.workflow("w", json!({})).await;
        let item = site.question(&id).await;
        let link = item["answerUrl"].as_str().unwrap();
        assert_eq!(Reply::to(site.http.post(link).body("approved=true")).await.status, 401);
        assert_eq!(Reply::to(approval(link, way, "not-a-token-of-this-project")).await.status, 401, "{way}");
        assert_eq!(Reply::to(approval(link, way, BOB)).await.status, 403, "{way}");
        let page = Reply::to(site.http.get(link)).await.text();
        assert!(page.contains("Pay?") && page.contains("name=\"token\""), "{page}");
        assert_eq!(mock.asked("/called").len(), paid);

        assert_eq!(Reply::to(approval(link, way, token)).await.status, 200, "{way}");
        assert_eq!(site.output(&id).await, caller);
        assert_eq!(mock.asked("/called").len(), paid + 1);
    }
}

async fn changing_a_recipes_goal_or_model_takes_the_permission_for_engines(host: Host) {
    let config = "models:
  default: {provider: openai, model: cheap, baseUrl: 'http://{MOCK}/v1'}
  large: {provider: openai, model: dear, baseUrl: 'http://{MOCK}/v1'}
tokens:
  - {id: ann, secret: ANN, permissions: ['agent:a:run']}
  - {id: bob, secret: BOB, permissions: ['agent:a:run', 'engine:run']}";
    let mock = Mock::start(|asked| Say::text("Fine").to(asked));
    let recipe = ("recipes/a.yaml", "instructions: Hi\ntriggers: [http: {}]");
    let site = start_with_tokens(host, &mock, config, &[recipe]);
    let goal = json!({"recipe": "a", "goal": "Write a poem"});
    let model = json!({"recipe": "a", "params": {"model": "large"}});
    for body in [&goal, &model] {
        let refused = post(&site, ANN, "/processes", body).await;
        assert!(refused.status == 403 && refused.text().contains("engine:run"), "{}", refused.text());
    }
    let plain = json!({"recipe": "a", "initialMessage": "Hello", "params": {"order": 7}});
    for (token, body) in [(ANN, &plain), (BOB, &goal), (BOB, &model)] {
        site.output(&post(&site, token, "/processes", body).await.run()).await;
    }
    let asked = mock.asked("/v1");
    let models: Value = asked.iter().map(|asked| asked.json()["model"].clone()).collect();
    assert_eq!(models, json!(["cheap", "cheap", "dear"]));
    assert!(asked[1].json().to_string().contains("Write a poem"));
}

async fn a_key_made_of_a_maps_members_is_the_same_each_time(host: Host) {
    let event = "auth: none\nscript: call.js\nidempotencyKey: ${payload.changes.map(k, k).join(',')}
params: {kept: \"${payload.changes.filter(k, k != 'body')}\", nested: '${[payload.changes].map(c, c.map(k, c[k]))}'}";
    let mock = Mock::quiet();
    let site = start(host, &mock, &[("events/e.yaml", event)]);
    let payload = json!({"changes": {"title": 1, "body": 2, "state": 3, "assignee": 4, "labels": 5}});
    let ids = each(0..6, 1, async |_| site.deliver("e", &payload).await.run()).await;
    assert!(ids.iter().all(|id| *id == ids[0]), "{ids:?}");
    assert_eq!(site.ended(&ids[0]).await["envelope"]["idempotencyKey"], "title,body,state,assignee,labels");
    let asked = mock.asked("/called");
    assert_eq!(asked.len(), 1);
    assert_eq!(asked[0].json()["kept"], json!(["title", "state", "assignee", "labels"]));
    assert_eq!(asked[0].json()["nested"], json!([[1, 2, 3, 4, 5]]));
}

#[test]
fn check_refuses_a_route_for_failure_on_a_task_that_never_ends_so_and_offers_any() {
    let problems_of = |task: &str| {
        let flow = format!(
            "start: a\nstates:
  a: {{{task}, on: {{success: z}}, catch: {{failure: undo}}}}
  undo: {{type: terminal, outcome: failure}}
  z: {{type: terminal}}"
        );
        let child = ("workflows/child.yaml", "start: z\nstates: {z: {type: terminal}}");
        let folder = folder_of(&[("workflows/w.yaml", &flow), child, ("a.js", "1")]);
        check(folder.path())["problems"].as_array().unwrap().clone()
    };
    let offers_any = |problem: &Value| {
        problem["code"] == "BAD_VALUE"
            && problem["line"] == 3
            && problem["remedy"].as_str().unwrap().contains("any")
    };
    for task in ["type: tool_task, tool: doc_list", "type: script_task, path: a.js"] {
        let problems = problems_of(task);
        assert!(problems.iter().any(offers_any), "{task}: {problems:#?}");
    }
    for task in ["type: workflow_task, workflow: child", "type: map_task, items: [1], workflow: child"] {
        let problems = problems_of(task);
        assert!(problems.is_empty(), "{task}: {problems:#?}");
    }
}

async fn a_route_for_any_catches_each_kind_of_failure(host: Host) {
    let flow = "start: charge\nstates:
  charge: {type: tool_task, tool: http_request, params: {url: 'http://{MOCK}/charge/${params.status}'}, on: {success: paid}, catch: {any: undo}}
  undo: {type: script_task, path: call.js, on: {success: undone}}
  paid: {type: terminal, result: paid}
  undone: {type: terminal, result: undone}";
    let mock = Mock::start(|asked| match asked.uri.path() {
        "/charge/402" => StatusCode::PAYMENT_REQUIRED.into_response(),
        "/charge/500" => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
        _ => ().into_response(),
    });
    let site = start(host, &mock, &[("workflows/w.yaml", flow)]);
    // Without a `status`, the task's expression fails.
    for (params, result) in [
        (json!({"status": 200}), "paid"),
        (json!({"status": 402}), "undone"),
        (json!({"status": 500}), "undone"),
        (json!({}), "undone"),
    ] {
        assert_eq!(site.output(&site.workflow("w", params).await).await, result);
    }
    assert_eq!(mock.asked("/charge").len(), 3);
    assert_eq!(mock.asked("/called").len(), 3);
}

async fn an_at_schedule_that_is_deleted_and_made_again_fires_again(host: Host) {
    let create = "start: a\nstates:
  a: {type: tool_task, tool: scheduler_create, params: {name: remind, definition: {at: '2020-01-01T08:00', script: call.js}}, on: {success: z}}
  z: {type: terminal}";
    let delete = "start: a\nstates:
  a: {type: tool_task, tool: scheduler_delete, params: {name: remind}, on: {success: z}}
  z: {type: terminal}";
    let mock = Mock::quiet();
    let site = start(host, &mock, &[("workflows/create.yaml", create), ("workflows/delete.yaml", delete)]);
    for ticks in 1..=2 {
        site.output(&site.workflow("create", json!({})).await).await;
        let completed = async || site.runs("trigger=scheduler:remind&status=completed").await.len();
        until(async || (completed().await >= ticks).then_some(())).await;
        // Creating it while it exists changes nothing.
        site.output(&site.workflow("create", json!({})).await).await;
        site.output(&site.workflow("delete", json!({})).await).await;
        assert_eq!(mock.asked("/called").len(), ticks);
    }
}

async fn backfilled_ticks_may_call_tools_that_the_caller_may_not(host: Host) {
    let now = Timestamp::now();
    // Half a day away, so that no tick falls within the test.
    let schedule = format!("cron: 0 {} * * *\nscript: call.js", (now.as_second() / 3600 + 12) % 24);
    let tokens = "tokens: [{id: ann, secret: ANN, permissions: ['schedule:s:run']}]";
    let mock = Mock::quiet();
    let site = start_with_tokens(host, &mock, tokens, &[("schedules/s.yaml", &schedule)]);
    let span = json!({"from": (now - SignedDuration::from_hours(72)).to_string(), "to": now.to_string()});
    let reply = post(&site, ANN, "/schedules/s/backfill", &span).await;
    assert_eq!(reply.status, 202, "{}", reply.text());
    for tick in reply.json["runs"].as_array().unwrap() {
        let id = tick["runId"].as_str().unwrap();
        site.output(id).await;
        let read = Reply::to(site.request(Method::GET, &format!("/runs/{id}")).bearer_auth(ANN)).await;
        assert_eq!(read.status, 404, "the caller may not read what the schedule has done");
    }
    assert_eq!(mock.asked("/called").len(), 3);
}

async fn a_number_too_large_for_a_double_is_refused(host: Host) {
    let mock = Mock::quiet();
    let site = start(host, &mock, &[("events/e.yaml", "auth: none\nscript: call.js")]);
    let send = async |route: &str, body: String| {
        let request = site.request(Method::POST, route).bearer_auth(ADMIN_TOKEN);
        Reply::to(request.header("content-type", "application/json").body(body)).await
    };
    let many_digits = "9".repeat(400);
    for number in ["1e400", "[{\"deep\": -1.5E+400}]", many_digits.as_str()] {
        for (route, body) in [
            ("/events/e", format!(r#"{{"n": {number}}}"#)),
            ("/scripts/run", format!(r#"{{"path": "call.js", "payload": {{"n": {number}}}}}"#)),
            ("/scripts/run", format!(r#"{{"path": "call.js", "params": {{"n": {number}}}}}"#)),
        ] {
            assert_eq!(send(route, body).await.status, 400, "{route}: {number}");
        }
    }
    let id = send("/events/e", r#"{"large": 1e308, "tiny": 1e-400, "text": "1e400"}"#.to_owned()).await.run();
    site.output(&id).await;
    let shown = site.succeed(&["show", &id]).to_string();
    assert!(shown.contains("\"1e400\""), "{shown}");
    assert_eq!(mock.asked("/called").len(), 1);
}
