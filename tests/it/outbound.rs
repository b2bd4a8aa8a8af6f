//! `http_request` and connections, against servers on loopback.

use aws_lc_rs::encoding::AsDer;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Redirect};
use base64::prelude::*;
use serde_json::{Value, json};

use crate::mock::Mock;
use crate::site::{Host, Reply, SECRET, Site, emulator};
use crate::tools::Toolbox;

on_both_hosts!(
    a_status_decides_the_outcome_and_a_retry_honours_the_server,
    payload_text_stays_text_in_a_url_and_a_header,
    no_redirect_carries_a_credential_or_leaves_the_allowed_hosts,
    each_connection_signs_in_unseen,
);

pub const HOSTILE: &str = "a'b\"c $(touch x) `id` &admin=1#%2F ${settings} é";

async fn a_status_decides_the_outcome_and_a_retry_honours_the_server(host: Host) {
    let mock = Mock::start(|asked| match (asked.uri.path(), asked.number) {
        ("/flaky", 0) => (StatusCode::TOO_MANY_REQUESTS, [("retry-after", "2")]).into_response(),
        ("/flaky" | "/ok", _) => axum::Json(json!({"id": 8202522731445525543u64})).into_response(),
        ("/huge", _) => vec![0u8; 17 << 20].into_response(),
        (status, _) => (status[1..].parse::<StatusCode>().unwrap(), "why").into_response(),
    });
    let script = format!("oncue.tools.call('http_request', {{url: 'http://{}/flaky'}}).json", mock.host);
    let files = [
        ("oncue.yaml", &*format!("allowHosts: ['{}']", mock.host)),
        ("a.js", &script),
        ("events/e.yaml", "auth: none\nscript: a.js\nretry: {backoffSeconds: 0}"),
    ];
    let tools = Toolbox::start(host, &files);
    let call = async |path: &str, any: bool| {
        tools
            .by_hand(
                "http_request",
                json!({"url": format!("http://{}/{path}", mock.host), "json": [1], "anyStatus": any}),
            )
            .await
    };
    assert_eq!(
        [
            &call("ok", false).await["ok"]["status"],
            &mock.asked("/ok")[0].json(),
            &call("404", true).await["ok"]["body"]
        ],
        [&json!(200), &json!([1]), &json!("why")]
    );
    for (path, outcome) in [("404", "business_error"), ("503", "technical_error"), ("huge", "business_error")]
    {
        assert_eq!(call(path, false).await["outcome"], outcome);
    }
    assert_eq!(
        tools.by_hand("http_request", json!({"url": "http://127.0.0.1:1/"})).await["outcome"],
        "permission_error"
    );

    let run = tools.0.ended(&tools.0.deliver("e", &json!({})).await.run()).await;
    let [began, ended] = ["startedAt", "finishedAt"]
        .map(|field| run[field].as_str().unwrap().parse::<oncue_model::Time>().unwrap());
    assert!(
        run["output"]["id"] == "8202522731445525543"
            && run["attempt"] == 2
            && ended.since(began).as_secs() >= 2,
        "{run:#}"
    );
}

async fn payload_text_stays_text_in_a_url_and_a_header(host: Host) {
    let mock = Mock::quiet();
    let flow = "start: a\nstates:\n  z: {type: terminal}\n  a:\n    type: tool_task\n    tool: http_request\n    on: {success: z}\n    params:
      url: ${settings.base}/in/${params.path}/end?q=${params.text}\n      query: {r: '${params.text}'}\n      headers: {x-text: '${params.text}'}";
    let site = Site::start(
        host,
        &[
            ("workflows/w.yaml", flow),
            ("oncue.yaml", &format!("allowHosts: ['{0}']\nsettings: {{base: 'http://{0}'}}", mock.host)),
        ],
    );
    site.output(&site.workflow("w", json!({"text": HOSTILE, "path": "o/r?#"})).await).await;
    let [asked] = &mock.asked("/")[..] else { panic!() };
    assert_eq!(asked.method, "GET");
    let query: Vec<_> =
        url::form_urlencoded::parse(asked.uri.query().unwrap().as_bytes()).into_owned().collect();
    assert_eq!((asked.uri.path(), asked.header("x-text")), ("/in/o/r%3F%23/end", Some(HOSTILE)));
    assert_eq!(query, [("q".into(), HOSTILE.into()), ("r".into(), HOSTILE.into())]);
    for params in [json!({"text": "a\r\nx-admin: 1", "path": "p"}), json!({"text": "", "path": "../admin"})] {
        assert_eq!(site.ended(&site.workflow("w", params).await).await["status"], "failed");
    }
    assert_eq!(mock.asked("/").len(), 1);
}

async fn no_redirect_carries_a_credential_or_leaves_the_allowed_hosts(host: Host) {
    let other = Mock::start(|_| "there".into_response());
    let forbidden = Mock::start(|_| "there".into_response());
    let home = Mock::start(|asked| {
        asked.uri.query().map_or("home".into_response(), |to| Redirect::temporary(to).into_response())
    });
    let config = format!(
        "secrets: [HOOK_SECRET]\nallowHosts: ['{}']\nconnections: {{home: {{type: bearer, host: '{}', secret: HOOK_SECRET}}}}",
        other.host, home.host
    );
    let tools = Toolbox::start(host, &[("oncue.yaml", &config)]);
    let via = async |to: &str, body: &str| {
        let url = format!("http://{}/?{to}", home.host);
        let headers = json!({"x-api-key": "k", "cookie": "c"});
        let request = json!({"url": url, "connection": "home", "headers": headers, "body": body});
        tools.by_hand("http_request", request).await
    };
    assert_eq!(via("/again", "").await["ok"]["body"], "home");
    assert_eq!(home.asked("/again")[0].header("authorization"), Some(&*format!("Bearer {SECRET}")));
    assert_eq!(via(&format!("http://{}/", other.host), "kept").await["ok"]["body"], "there");
    let [there] = &other.asked("/")[..] else { panic!() };
    assert!(
        there.body == "kept"
            && ["authorization", "x-api-key", "cookie", "referer"]
                .iter()
                .all(|name| there.header(name).is_none())
    );
    for (to, body) in [(&forbidden.host, ""), (&other.host, SECRET)] {
        assert_eq!(via(&format!("http://{to}/"), body).await["outcome"], "permission_error");
    }
    // A connection allows its host only to requests that use it.
    assert_eq!(
        tools.by_hand("http_request", json!({"url": format!("http://{}/", home.host)})).await["outcome"],
        "permission_error"
    );
    assert_eq!((forbidden.asked("/").len(), other.asked("/").len()), (0, 1));
}

/// A new RSA key in PEM, and what verifies its signatures.
pub fn rsa_key() -> (String, jsonwebtoken::jwk::Jwk) {
    let der = aws_lc_rs::rsa::KeyPair::generate(aws_lc_rs::rsa::KeySize::Rsa2048).unwrap().as_der().unwrap();
    let pem = format!(
        "-----BEGIN {0}-----\n{1}\n-----END {0}-----",
        "PRIVATE KEY",
        BASE64_STANDARD.encode(der.as_ref())
    );
    let key = jsonwebtoken::EncodingKey::from_rsa_pem(pem.as_bytes()).unwrap();
    (pem, jsonwebtoken::jwk::Jwk::from_encoding_key(&key, jsonwebtoken::Algorithm::RS256).unwrap())
}

async fn each_connection_signs_in_unseen(host: Host) {
    let mock = Mock::start(|asked| match asked.uri.path() {
        "/token" => {
            axum::Json(json!({"access_token": format!("minted-{}", asked.number), "expires_in": 3600}))
                .into_response()
        }
        "/app/installations/42/access_tokens" => {
            axum::Json(json!({"token": "ghs_minted", "expires_at": "2999-01-01T00:00:00Z"})).into_response()
        }
        "/oauth" if asked.header("authorization") == Some("Bearer minted-0") => {
            StatusCode::UNAUTHORIZED.into_response()
        }
        _ => format!(
            "{} {}",
            asked.header("authorization").unwrap_or_default(),
            asked.header("x-key").unwrap_or_default()
        )
        .into_response(),
    });
    let config = "connections:
  bearer: {type: bearer, host: 'HOST', secret: HOOK_SECRET}
  basic: {type: basic, host: 'HOST', username: ann, secret: HOOK_SECRET}
  header: {type: header, host: 'HOST', header: X-Key, prefix: 'Key ', secret: HOOK_SECRET}
  oauth: {type: oauth2, host: 'HOST', tokenUrl: 'http://HOST/token', clientId: me, scope: [a, b], secret: HOOK_SECRET}
  app: {type: github-app, baseUrl: 'http://HOST', appId: 1234, secret: APP_KEY}";
    let script = "const { name } = oncue.params.payload; const call = () => oncue.tools.call('http_request', {url: `http://HOST/${name}`, connection: name}); \
                  call(); [...call().body].join('')";
    let config = config.replace("HOST", &mock.host);
    let script = script.replace("HOST", &mock.host);
    let github = ("events/github.yaml", "auth: {provider: github, secret: HOOK_SECRET}\nscript: a.js");
    let mut site = Site::prepare(host, &[("oncue.yaml", &config), ("a.js", &script), github]);
    let (pem, public) = rsa_key();
    site.set_secret("APP_KEY", &pem);
    site.deploy();
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("ann:{SECRET}")));
    for (name, header, sent, seen) in [
        ("bearer", "authorization", format!("Bearer {SECRET}"), "Bearer *** "),
        ("basic", "authorization", basic, "Basic *** "),
        ("header", "x-key", format!("Key {SECRET}"), " Key ***"),
        ("oauth", "authorization", "Bearer minted-1".into(), "Bearer *** "),
        ("app", "authorization", "Bearer ghs_minted".into(), "Bearer *** "),
    ] {
        let body = json!({"name": name, "installation": {"id": 42}}).to_string();
        assert_eq!(
            site.output(&Reply::to(site.github("push", name, body.as_bytes())).await.run()).await["value"],
            seen
        );
        assert_eq!(mock.asked(&format!("/{name}")).last().unwrap().header(header), Some(&*sent));
    }
    assert_eq!(
        (mock.asked("/token").len(), &mock.asked("/token")[0].body[..]),
        (2, &b"grant_type=client_credentials&scope=a+b"[..])
    );
    let [minting] = &mock.asked("/app/")[..] else { panic!() };
    let key = jsonwebtoken::DecodingKey::from_jwk(&public).unwrap();
    let mut checks = jsonwebtoken::Validation::new(jsonwebtoken::Algorithm::RS256);
    checks.set_issuer(&["1234"]);
    jsonwebtoken::decode::<Value>(&minting.header("authorization").unwrap()[7..], &key, &checks).unwrap();
    let unsigned = site
        .post(
            "/scripts/run",
            &json!({"path": "a.js", "payload": {"name": "app", "installation": {"id": 42}}}),
        )
        .await
        .run();
    assert!(site.ended(&unsigned).await["output"]["error"].as_str().unwrap().contains("installationId"));
}

mod roles {
    use super::*;

    on_both_hosts!(an_aws_connection_reaches_only_its_services);

    /// The emulator's role trusts only the worker, so there is no such test of the local server.
    mod assumed {
        mod aws {
            use super::super::acts_as_its_role;
            use crate::site::Host;

            #[tokio::test]
            #[ignore = "needs tests/emulator"]
            async fn an_aws_connection_acts_as_its_role_and_never_as_the_worker() {
                acts_as_its_role(Host::Aws).await
            }
        }
    }

    fn toolbox(host: Host) -> Toolbox {
        let config = "connections:\n  jobs: {type: aws, roleArn: 'arn:aws:iam::000000000000:role/jobs', services: [s3, sqs, lambda]}\n  \
                      narrow: {type: aws, roleArn: 'arn:aws:iam::000000000000:role/jobs', services: [sqs]}";
        Toolbox::start(host, &[("oncue.yaml", config)])
    }

    async fn an_aws_connection_reaches_only_its_services(host: Host) {
        toolbox(host)
            .refuses(
                "s3_get",
                json!({"connection": "narrow", "bucket": "b", "key": "k"}),
                "not among the connection's `services`",
            )
            .await;
    }

    async fn acts_as_its_role(host: Host) {
        let tools = toolbox(host);
        let object = |bucket: &str| {
            json!({
                "connection": "jobs",
                "bucket": bucket,
                "key": format!("{}/a b+é.csv", tools.0.project),
            })
        };
        let mut put = object(&emulator("BUCKET"));
        put["content"] = json!("a,b");
        tools.ok("s3_put", put).await;
        assert_eq!(tools.ok("s3_get", object(&emulator("BUCKET"))).await["content"], "a,b");
        let stack = oncue_aws::Stack::find(
            &std::sync::Arc::new(oncue_aws::operator_config().await),
            &emulator("STACK"),
        )
        .await
        .unwrap();
        tools.refuses("s3_get", object(&stack.bucket), "403").await;
        let queue = emulator("QUEUE_URL").replace("oncue-spare", "oncue-spare-out");
        let message = json!({"connection": "jobs", "queueUrl": queue, "body": {"n": 1}});
        assert!(tools.ok("sqs_send", message).await["messageId"].is_string());
        let invoke =
            |payload: Value| json!({"connection": "jobs", "function": stack.cron_arn, "payload": payload});
        assert!(
            tools.ok("lambda_invoke", invoke(json!({"sweep": true}))).await["payload"]["visited"].is_number()
        );
        tools.refuses("lambda_invoke", invoke(json!({})), "EventBridge event").await;
    }
}
