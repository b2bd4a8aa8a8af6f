//! Tokens, and what their holders can and cannot reach.

use axum::response::IntoResponse;
use reqwest::Method;
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::models::{Say, config};
use crate::outbound::rsa_key;
use crate::site::{ANN, BOB, Files, Host, Reply, Site, until};

on_both_hosts!(
    callers_share_no_key_thread_or_run,
    no_chain_gives_a_caller_more_than_its_token,
    an_issuers_tokens_are_checked_and_its_keys_may_rotate,
);

fn site_for(host: Host, mock: &Mock, permissions: &str, files: Files) -> Site {
    let tokens = format!(
        "tokens: [{{id: ann, secret: ANN, permissions: {permissions}}}, {{id: bob, secret: BOB, permissions: {permissions}}}]"
    );
    let mut site = Site::prepare(host, files);
    site.write(&[("oncue.yaml", &(config(mock) + &tokens))]);
    site.set_secret("ANN", ANN);
    site.set_secret("BOB", BOB);
    site.deploy();
    site
}

async fn post(site: &Site, token: &str, path: &str, body: Value) -> Reply {
    Reply::to(site.request(Method::POST, path).bearer_auth(token).json(&body)).await
}

async fn get(site: &Site, token: &str, path: &str) -> Reply {
    Reply::to(site.request(Method::GET, path).bearer_auth(token)).await
}

async fn callers_share_no_key_thread_or_run(host: Host) {
    let mock = Mock::start(|asked| Say::text(asked.json()["messages"].as_array().unwrap().len()).to(asked));
    let site = site_for(
        host,
        &mock,
        "['agent:a:run']",
        &[("recipes/a.yaml", "instructions: Hi\ntriggers: [http: {}]")],
    );
    let start = async |token, key| {
        post(
            &site,
            token,
            "/agents/a/runs",
            json!({"idempotencyKey": key, "concurrencyKey": (key == "l").then_some(key), "thread": "t"}),
        )
        .await
        .run()
    };
    let first = start(ANN, "k").await;
    let other = start(BOB, "k").await;
    site.ended(&first).await;
    let second = start(ANN, "l").await;
    assert!(first != other && start(ANN, "k").await == first);
    for (run, messages) in [(&first, "2"), (&other, "2"), (&second, "4")] {
        assert_eq!(site.output(run).await["text"], messages);
    }
    for path in ["", "/events", "/conversation", "/artifacts"].map(|rest| format!("/runs/{first}{rest}")) {
        assert_eq!((get(&site, ANN, &path).await.status, get(&site, BOB, &path).await.status), (200, 404));
    }
    assert_eq!(get(&site, BOB, "/runs").await.json["runs"].as_array().unwrap().len(), 1);
    assert_eq!(post(&site, BOB, &format!("/runs/{first}/cancel"), json!({})).await.status, 404);
    assert_eq!(get(&site, BOB, "/triggers").await.status, 403);
    assert_eq!(get(&site, "not-a-token-of-this-project", "/runs").await.status, 401);
}

async fn no_chain_gives_a_caller_more_than_its_token(host: Host) {
    let mock = Mock::start(|asked| {
        match asked.json()["messages"].as_array().unwrap().last().unwrap() {
            last if last["role"] == "tool" => Say::text(last["content"].as_str().unwrap()),
            _ => Say::Call("workflow_start", json!({"name": "closed"})),
        }
        .to(asked)
    });
    let open = "start: a\nstates:
  a: {type: script_task, path: call.js, params: {tool: '${params.tool}', with: '${params.with}'}, on: {success: z}}
  z: {type: terminal}";
    let permissions =
        "['agent:a:run', 'tool:a:workflow_start', 'workflow:open:run', 'tool:open:*', 'run:replay']";
    let site = site_for(
        host,
        &mock,
        permissions,
        &[
            ("recipes/a.yaml", "instructions: Hi\ntriggers: [http: {}]\ntools: [workflow_start, doc_write]"),
            ("recipes/b.yaml", "instructions: Hi\ntriggers: [http: {}]"),
            ("workflows/open.yaml", open),
            ("workflows/closed.yaml", "start: z\nstates: {z: {type: terminal}}"),
            ("call.js", "return oncue.tools.call(oncue.params.tool, oncue.params.with)"),
        ],
    );
    for (path, body) in [
        ("/workflows/closed/start", json!({})),
        ("/agents/b/runs", json!({})),
        ("/scripts/run", json!({"path": "call.js"})),
        ("/processes", json!({"engineOverride": "single"})),
    ] {
        assert_eq!(post(&site, ANN, path, body).await.status, 403, "{path}");
    }
    let output = site.output(&post(&site, ANN, "/agents/a/runs", json!({})).await.run()).await;
    assert!(output.to_string().contains("workflow:closed:run"), "{output}");
    assert_eq!(mock.asked("/")[0].json()["tools"].as_array().unwrap().len(), 1);

    let through = async |tool: &str, with: Value| {
        let params = json!({"params": {"tool": tool, "with": with}});
        site.ended(&post(&site, ANN, "/workflows/open/start", params).await.run()).await.to_string()
    };
    for (tool, with, lacking) in [
        ("workflow_start", json!({"name": "closed"}), "workflow:closed:run"),
        ("process_create", json!({"recipe": "b"}), "agent:b:run"),
        ("process_create", json!({"engineOverride": "single"}), "engine:run"),
        (
            "scheduler_create",
            json!({"name": "s", "cron": "* * * * *", "workflow": "closed"}),
            "workflow:closed:run",
        ),
    ] {
        let run = through(tool, with).await;
        assert!(run.contains(lacking), "{run}");
    }
    // A hook of one caller's making does not hear of another's runs.
    let hook = json!({
        "name": "h",
        "on": "workflow.completed",
        "workflow": "open",
        "params": {"tool": "workspace_list", "with": {}},
    });
    assert!(through("hook_create", hook).await.contains("\"completed\""));
    let unseen = site.workflow("open", json!({"tool": "workspace_list", "with": {}})).await;
    site.output(&unseen).await;
    through("workspace_list", json!({})).await;
    let heard = until(async || Some(site.runs("trigger=hook:h").await).filter(|runs| !runs.is_empty())).await;
    for run in heard {
        assert!(!site.ended(run["id"].as_str().unwrap()).await.to_string().contains(&unseen));
    }
    assert_eq!(post(&site, ANN, &format!("/runs/{unseen}/replay"), json!({})).await.status, 403);
    assert_eq!(site.runs("target=workflow:closed").await.len(), 0);
}

async fn an_issuers_tokens_are_checked_and_its_keys_may_rotate(host: Host) {
    let keys = ["old", "new"].map(|id| {
        let (pem, mut public) = rsa_key();
        public.common.key_id = Some(id.into());
        (jsonwebtoken::EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap(), public)
    });
    let published = std::sync::Arc::new(parking_lot::Mutex::new(vec![keys[0].1.clone()]));
    let served = published.clone();
    let mock = Mock::start(move |asked| {
        let issuer = format!("http://{}", asked.header("host").unwrap());
        axum::Json(json!({"issuer": issuer, "jwks_uri": format!("{issuer}/keys"), "keys": *served.lock()}))
            .into_response()
    });
    let issuer = format!("http://{}", mock.host);
    let site =
        Site::start(host, &[("oncue.yaml", &format!("oidc: {{issuer: '{issuer}', audience: oncue}}"))]);
    let status = async |key: usize, id: &str, (claim, value): (&str, Value)| {
        let mut claims = json!({
            "iss": issuer,
            "aud": "oncue",
            "sub": "u",
            "exp": 4_102_444_800u64,
            "permissions": ["project:read"],
        });
        claims[claim] = value;
        let header = jsonwebtoken::Header {
            kid: Some(id.into()),
            ..jsonwebtoken::Header::new(jsonwebtoken::Algorithm::RS256)
        };
        get(&site, &jsonwebtoken::encode(&header, &claims, &keys[key].0).unwrap(), "/workflows").await.status
    };
    let named = || ("name", json!("U"));
    assert_eq!(status(0, "old", named()).await, 200);
    assert_eq!(status(0, "old", ("permissions", json!([]))).await, 403);
    for wrong in [("iss", json!("https://other.example")), ("aud", json!("other")), ("exp", json!(1_000_000))]
    {
        assert_eq!(status(0, "old", wrong).await, 401);
    }
    assert_eq!(status(1, "old", named()).await, 401);
    // On AWS each instance of the function fetches the keys, and their number is not known.
    assert!(host == Host::Aws || mock.asked("/keys").len() == 1);
    published.lock().push(keys[1].1.clone());
    until(async || (status(1, "new", named()).await == 200).then_some(())).await;
}
