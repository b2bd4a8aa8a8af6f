//! What an operator reaches for: the console, MCP, logs and replays.

use std::time::Duration;

use oncue_engine::metrics::{Counted, Figures};
use oncue_model::Time;
use oncue_model::values::outcome::{Outcome, Status};
use reqwest::Method;
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::models::{Say, config};
use crate::site::{ADMIN_TOKEN, Host, Reply, Server, Site, each, printed, until};

on_both_hosts!(
    failed_runs_are_replayed_once,
    mcp_runs_an_agent_and_answers_a_gate,
    every_route_needs_a_token_and_its_permission,
    a_resumed_workflow_repeats_no_task_that_succeeded,
    a_link_answers_its_question_only_when_it_is_submitted,
    an_environment_changes_settings_and_disables_triggers,
);

const GATE: (&str, &str) = (
    "workflows/w.yaml",
    "start: a\nstates: {a: {type: gate_task, inbox: {title: Go?}, on: {approved: z}}, z: {type: terminal}}",
);

/// More than one page of the list that a replay goes through.
const FAILED_RUNS: usize = 400;
/// The emulator would take minutes over 400 runs and their replays. The command pages alike on both hosts.
const FAILED_RUNS_ON_THE_EMULATOR: usize = 12;

async fn failed_runs_are_replayed_once(host: Host) {
    let count = if host == Host::Aws { FAILED_RUNS_ON_THE_EMULATOR } else { FAILED_RUNS };
    let site = Site::start(
        host,
        &[
            ("events/a.yaml", "auth: none\nscript: a.js"),
            ("a.js", "console.log('trying'); throw new Error('down')"),
        ],
    );
    let ids = each(0..count, 8, async |n| site.deliver("a", &json!(n)).await.run()).await;
    let logs = printed(&site.command(&["logs", "-f", &ids[count - 1]]).output().unwrap());
    assert!(logs.contains("trying") && logs.trim_end().ends_with("FAILED"), "{logs}");
    site.succeed(&["replay", &ids[0]]);
    for (failed, replayed) in [(count + 1, count - 1), (2 * count, 0)] {
        until(async || (site.runs("status=failed").await.len() == failed).then_some(())).await;
        let report = site.succeed(&["replay", "--status", "failed", "--since", "1h", "--rate", "1000/s"]);
        assert_eq!(report["replayed"].as_array().unwrap().len(), replayed);
    }
}

async fn mcp_runs_an_agent_and_answers_a_gate(host: Host) {
    let mock = Mock::start(|asked| Say::text("Hello").to(asked));
    let site = Site::start(
        host,
        &[("oncue.yaml", &config(&mock)), ("recipes/a.yaml", "instructions: Hi\ntriggers: [http: {}]"), GATE],
    );
    let ask = async |method: &str, params: Value| {
        let request = site
            .request(Method::POST, "/mcp")
            .bearer_auth(ADMIN_TOKEN)
            .header("accept", "application/json, text/event-stream");
        let reply =
            Reply::to(request.json(&json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})))
                .await;
        assert!(reply.json["result"].is_object(), "{}", reply.text());
        reply.json["result"].clone()
    };
    let call = async |name: &str, arguments: Value| {
        ask("tools/call", json!({"name": name, "arguments": arguments})).await["structuredContent"].clone()
    };
    assert_eq!(ask("tools/list", json!({})).await["tools"][0]["name"], "run_a");
    let id = call("run_a", json!({"payload": {"n": 1}})).await["runId"].clone();
    site.ended(id.as_str().unwrap()).await;
    let run = call("get_run", json!({"id": id})).await;
    assert_eq!([&run["output"]["text"], &run["envelope"]["source"]], ["Hello", "mcp"]);
    assert_eq!(call("get_run", json!({"id": "../project"})).await["status"], 404);

    let id = call("workflow_start", json!({"name": "w"})).await["runId"].as_str().unwrap().to_owned();
    site.question(&id).await;
    call("approve_run", json!({"id": id, "approved": true})).await;
    site.output(&id).await;
}

/// The routes are read from the OpenAPI document, so that a new one cannot be left out.
async fn every_route_needs_a_token_and_its_permission(host: Host) {
    const TOKEN: &str = "a-token-that-may-do-nothing";
    let config = "tokens: [{id: idle, secret: IDLE, permissions: []}]";
    let mut site = Site::prepare(
        host,
        &[("oncue.yaml", config), GATE, ("schedules/w.yaml", "cron: 0 0 1 1 *\nworkflow: w")],
    );
    site.set_secret("IDLE", TOKEN);
    site.deploy();
    let run = site.workflow("w", json!({})).await;
    let item = site.question(&run).await["id"].as_str().unwrap().to_owned();
    let mut routes = site.get("/openapi.json").await.json["paths"].as_object().unwrap().clone();
    assert!(routes.len() > 20);
    routes.extend([("/mcp".into(), json!({"post": {}})), ("/ws".into(), json!({"get": {}}))]);
    for (path, operations) in routes {
        let id = if path.starts_with("/inbox") { &item } else { &run };
        let path = path.replace("{id}", id).replace("{name}", "w").replace("{artifact}", "a");
        for method in operations
            .as_object()
            .unwrap()
            .keys()
            .map(|method| method.to_uppercase().parse::<Method>().unwrap())
        {
            let request = || {
                site.request(method.clone(), &path).json(&if path == "/processes" {
                    json!({"recipe": "w"})
                } else {
                    json!({})
                })
            };
            assert_eq!(Reply::to(request()).await.status, 401, "{path}");
            let reply = Reply::to(request().bearer_auth(TOKEN)).await;
            let is_own_view = ["/runs", "/inbox", "/mcp", "/ws", "/openapi.json"].contains(&path.as_str())
                && !reply.text().contains(&run);
            assert!(is_own_view || [403, 404].contains(&reply.status), "{method} {path}: {}", reply.text());
        }
    }
    let elsewhere =
        site.http.get(format!("{}/projects/other/runs/{run}", site.root())).bearer_auth(ADMIN_TOKEN);
    assert_eq!(Reply::to(elsewhere).await.status, 404);
    let console = Reply::to(site.request(Method::GET, "/console")).await;
    assert!(console.status == 200 && console.headers.contains_key("content-security-policy"));
}

async fn a_resumed_workflow_repeats_no_task_that_succeeded(host: Host) {
    let mock = Mock::quiet();
    let step = format!(
        "const {{name, item = ''}} = oncue.params;
        if (oncue.setting('broken') === name + item) throw new Error('down');
        oncue.tools.call('http_request', {{url: `http://{}/${{name}}${{item}}`}});
        return {{name}}",
        mock.host
    );
    let outer = "start: first\nstates:
  first: {type: script_task, path: step.js, params: {name: first}, storeAs: first, on: {success: map}}
  map: {type: map_task, items: [1, 2, 3], maxConcurrency: 1, workflow: inner, on: {success: end}, catch: {failure: page}}
  page: {type: script_task, path: step.js, params: {name: page}, on: {success: failed}}
  failed: {type: terminal, outcome: failure}
  end: {type: terminal, result: '${state.first}'}";
    let inner = "start: a\nstates:
  a: {type: script_task, path: step.js, params: {name: a, item: '${params.item}'}, on: {success: b}}
  b: {type: script_task, path: step.js, params: {name: b, item: '${params.item}'}, on: {success: z}}
  z: {type: terminal}";
    let config = |broken: &str| format!("allowHosts: ['{}']\nsettings: {{broken: {broken}}}", mock.host);
    let mut site = Site::start(
        host,
        &[
            ("oncue.yaml", &config("b2")),
            ("step.js", &step),
            ("workflows/outer.yaml", outer),
            ("workflows/inner.yaml", inner),
        ],
    );

    let first = site.workflow("outer", json!({})).await;
    let mut id = first.clone();
    for broken in ["a3", "none"] {
        assert_eq!(site.ended(&id).await["status"], "failed");
        site.write(&[("oncue.yaml", &config(broken))]);
        site.deploy();
        id = site.succeed(&["replay", &id, "--from-failed", "--force"])["runId"].as_str().unwrap().to_owned();
    }
    assert_eq!(site.output(&id).await, json!({"name": "first"}));
    assert_eq!(site.succeed(&["replay", &first, "--from-failed"])["deduplicated"], true);
    let paths: Vec<_> = mock.asked("/").iter().map(|asked| asked.uri.path().to_owned()).collect();
    assert_eq!(paths, ["/first", "/a1", "/b1", "/a2", "/page", "/b2", "/a3", "/b3"]);
    assert_eq!(site.post(&format!("/runs/{id}/replay"), &json!({"fromFailed": true})).await.status, 409);
}

async fn a_link_answers_its_question_only_when_it_is_submitted(host: Host) {
    let mock = Mock::quiet();
    let hook = format!(
        "const {{answerUrl}} = oncue.params.event;
        console.log(answerUrl);
        oncue.tools.call('http_request', {{url: 'http://{}/chat', json: {{answerUrl}}}});
        return {{answerUrl}}",
        mock.host
    );
    let config = format!("allowHosts: ['{}']", mock.host);
    let gate = GATE.1.replace("Go?", "<b>Go?");
    let site = Site::start(
        host,
        &[
            ("oncue.yaml", &config),
            (GATE.0, &gate),
            ("hooks/h.yaml", "on: inbox.item.created\nscript: h.js"),
            ("h.js", &hook),
        ],
    );
    let id = site.workflow("w", json!({})).await;
    let told = until(async || site.runs("trigger=hook:h&status=completed").await.pop()).await["id"]
        .as_str()
        .unwrap()
        .to_owned();
    let link = mock.asked("/")[0].json()["answerUrl"].as_str().unwrap().to_owned();
    let shown = json!([site.ended(&told).await, site.events(&told).await]).to_string();
    assert!(!shown.contains(link.rsplit('=').next().unwrap()) && shown.contains("signature=***"), "{shown}");

    let page = Reply::to(site.http.get(&link)).await.text();
    assert!(page.contains("&lt;b&gt;Go?") && page.contains("<form"), "{page}");
    let submit = async |link: &str| Reply::to(site.http.post(link).body("approved=true")).await.status;
    assert_eq!(submit(&link.replace("expires=1", "expires=2")).await, 403);
    site.question(&id).await;
    assert_eq!([submit(&link).await, submit(&link).await], [200, 409]);
    site.output(&id).await;
}

async fn an_environment_changes_settings_and_disables_triggers(host: Host) {
    let config = "settings: {api: {host: live, port: 1}}\nenvironments: {staging: {settings: {api: {host: test}}, disable: [events/b]}}";
    let event = "auth: none\nscript: a.js";
    let mut site = Site::prepare(
        host,
        &[
            ("oncue.yaml", config),
            ("events/a.yaml", event),
            ("events/b.yaml", event),
            ("a.js", "oncue.setting('api')"),
        ],
    );
    if host == Host::Aws {
        site.succeed(&["apply", "--env", "staging"]);
        assert!(printed(&site.command(&["apply"]).output().unwrap()).contains("pass --env staging"));
    } else {
        site.server = Some(Server::start(&site.path(), &["--env", "staging"]));
    }
    assert_eq!(
        site.output(&site.deliver("a", &json!({})).await.run()).await,
        json!({"host": "test", "port": 1})
    );
    assert_eq!(site.deliver("b", &json!({})).await.status, 404);
}

#[tokio::test]
async fn metrics_count_ends_and_refusals_and_know_the_oldest_queued_run() {
    let event = "auth: {provider: token, secret: HOOK_SECRET}\nscript: a.js";
    let site = Site::start(
        Host::Local,
        &[("events/a.yaml", event), ("a.js", ""), ("schedules/s.yaml", "at: 2020-01-01\nscript: a.js"), GATE],
    );
    site.deliver("a", &json!({})).await;
    each(0..30, 1, async |_| site.post("/workflows/w/start", &json!({"concurrencyKey": "k"})).await).await;
    let text = until(async || {
        Some(site.get("/metrics").await.text()).filter(|text| text.contains(r#"schedule="s""#))
    })
    .await;
    let value = |part: &str| {
        text.lines()
            .rfind(|line| line.contains(part))
            .unwrap()
            .rsplit(' ')
            .next()
            .unwrap()
            .parse::<f64>()
            .unwrap()
    };
    assert_eq!([r#""success""#, r#""timeout""#, r#"webhook="a",status="401""#].map(value), [1.0, 0.0, 1.0]);
    assert!(value("oldest_queued_seconds") > 0.0);
}

#[test]
fn a_functions_counts_become_cloudwatch_metrics() {
    let failed = Counted::Run(Status::Failed, Some(Outcome::Timeout));
    let figures = Figures {
        counts: [(("p".parse().unwrap(), failed), 2)].into(),
        longest_wait: Some(Duration::from_secs(90)),
    };
    let lines = oncue_aws::metrics::lines("stack", Time::from_millis(5), &figures);
    let metrics = json!([
        {
            "Namespace": "oncue",
            "Dimensions": [["Stack", "Status"], ["Stack", "Outcome"]],
            "Metrics": [{"Name": "Runs", "Unit": "Count"}],
        },
    ]);
    let expected = json!({
        "_aws": {"Timestamp": 5, "CloudWatchMetrics": metrics},
        "Stack": "stack",
        "Runs": 2.0,
        "Status": "failed",
        "Outcome": "timeout",
    });
    assert_eq!((&lines[0], &lines[1]["QueuedSeconds"]), (&expected, &json!(90.0)));
}
