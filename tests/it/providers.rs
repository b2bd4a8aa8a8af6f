//! Each provider's deliveries, from the socket to the run.

use hmac::{Hmac, KeyInit, Mac};
use oncue_model::definitions::auth::Auth;
use oncue_model::project::Project;
use oncue_model::project::bundle::Bundle;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use crate::site::{Host, Reply, SECRET, Site, each, printed, until};

on_both_hosts!(
    one_delivery_that_each_provider_signed_makes_one_run,
    twilio_is_checked_against_the_url_that_it_was_given,
    send_signs_for_each_provider_and_a_refusal_says_why,
    slack_is_answered_before_its_run_starts,
    racing_senders_meet_each_kind_of_flow_control,
);

pub fn vectors() -> Vec<Value> {
    serde_json::from_str(include_str!("../cases/signatures.json")).unwrap()
}

fn event(provider: &str) -> String {
    let (provider, more) = match provider {
        "svix" => ("standard", ""),
        "meta" => (provider, ", verifyToken: HOOK_SECRET"),
        "hmac" => (provider, ", header: x-sig, algorithm: sha512, encoding: base64"),
        _ => (provider, ""),
    };
    format!("auth: {{provider: {provider}, secret: [OLD, {}]{more}}}\nscript: a.js", provider.to_uppercase())
}

pub fn auth_of(provider: &str) -> Auth {
    let mut bundle = Bundle::default();
    bundle.add("", "events/a.yaml".parse().unwrap(), event(provider).into());
    bundle.add("", "a.js".parse().unwrap(), "".into());
    let (project, problems) = Project::compile(bundle.id(), bundle);
    assert_eq!(problems, []);
    project.event_endpoint("a").unwrap().event.auth.clone()
}

/// An event for each of the providers, whose second secret is that of its vectors.
fn site_for(host: Host, providers: &[&str], config: &str) -> Site {
    let mut site = Site::prepare(host, &[("oncue.yaml", config), ("a.js", "return oncue.params.payload")]);
    site.set_secret("OLD", "b2xkIHNlY3JldA==");
    for name in providers {
        site.write(&[(&format!("events/{name}.yaml"), &event(name))]);
        let vector = vectors().into_iter().find(|vector| vector["provider"] == *name);
        site.set_secret(
            &name.to_uppercase(),
            vector.as_ref().map_or(SECRET, |vector| vector["secret"].as_str().unwrap()),
        );
    }
    site.deploy();
    site
}

fn run_of(reply: &Reply) -> String {
    assert!(reply.status < 300, "{}", reply.text());
    reply.headers["oncue-run-id"].to_str().unwrap().to_owned()
}

/// These sign no time, so their vectors stay valid. The simulation, which sets the clock, checks every
/// vector.
async fn one_delivery_that_each_provider_signed_makes_one_run(host: Host) {
    let names =
        ["shopify", "gitlab", "sentry", "pagerduty", "intercom", "bitbucket", "jira", "typeform", "meta"];
    let site = site_for(host, &names, "");
    each(names, 4, async |name| {
        let vector = vectors().into_iter().find(|vector| vector["provider"] == name).unwrap();
        let body = vector["body"].as_str().unwrap();
        let send = || {
            let headers = vector["headers"].as_object().unwrap().iter();
            Reply::to(headers.fold(site.event(name).body(body.to_owned()), |request, (name, value)| {
                request.header(name, value.as_str().unwrap())
            }))
        };
        let run = run_of(&send().await);
        assert_eq!(run_of(&send().await), run, "{name}");
        assert_eq!(
            site.ended(&run).await["envelope"]["payload"],
            serde_json::from_str::<Value>(body).unwrap()
        );
        assert_eq!(Reply::to(site.event(name).body(body.to_owned())).await.status, 401);
    })
    .await;

    let query = [("hub.mode", "subscribe"), ("hub.challenge", "42"), ("hub.verify_token", SECRET)];
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(query).finish();
    assert_eq!(Reply::to(site.request(Method::GET, &format!("/events/meta?{query}"))).await.text(), "42");
    assert_eq!(Reply::to(site.request(Method::GET, &format!("/events/meta?{query}x"))).await.status, 401);
}

async fn twilio_is_checked_against_the_url_that_it_was_given(host: Host) {
    let own = site_for(host, &["twilio"], "");
    let domain = site_for(host, &["twilio"], "publicUrl: https://hooks.example.com");
    let secret =
        vectors().into_iter().find(|vector| vector["provider"] == "twilio").unwrap()["secret"].clone();
    let gateway = |site: &Site| reqwest::Url::parse(&site.root()).unwrap().origin().ascii_serialization();
    for (site, origin, status) in [
        (&own, gateway(&own), 200),
        (&own, "https://hooks.example.com".into(), 401),
        (&domain, "https://hooks.example.com".into(), 200),
        (&domain, gateway(&domain), 401),
    ] {
        let signed = format!("{origin}/projects/{}/events/twilio?a=b%20cBodyé +To1", site.project);
        let key = aws_lc_rs::hmac::Key::new(
            aws_lc_rs::hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY,
            secret.as_str().unwrap().as_bytes(),
        );
        let signature = base64::Engine::encode(
            &base64::prelude::BASE64_STANDARD,
            aws_lc_rs::hmac::sign(&key, signed.as_bytes()),
        );
        let request =
            site.event("twilio?a=b%20c").header("x-twilio-signature", signature).header("content-type", FORM);
        let reply = Reply::to(request.body("To=1&Body=%C3%A9+%2B")).await;
        assert_eq!(
            (reply.status, reply.text().contains("<Response>")),
            (status, status == 200),
            "{}",
            reply.text()
        );
    }
}

async fn send_signs_for_each_provider_and_a_refusal_says_why(host: Host) {
    let names = ["stripe", "slack", "standard", "linear", "zoom", "paddle", "twilio", "hmac"];
    // The emulator's gateway has a path before the routes, which it does not pass on.
    let config = if host == Host::Aws {
        format!("publicUrl: {}", crate::site::emulator("URL"))
    } else {
        String::new()
    };
    let site = site_for(host, &names, &config);
    site.write(&[("body.json", "{\"n\": 1}\n")]);
    for name in names {
        let output = site.command(&["send", name, "body.json"]).output().unwrap();
        assert!(output.status.success(), "{name}: {}", printed(&output));
    }
    let runs =
        until(async || Some(site.runs("status=completed").await).filter(|runs| runs.len() == names.len()));
    assert_eq!(site.output(runs.await[0]["id"].as_str().unwrap()).await, json!({"n": 1}));
    let stale = site.event("stripe").header("stripe-signature", "t=1,v1=00").body("{}");
    assert_eq!(Reply::to(stale).await.status, 401);
    let refusals = site.succeed(&["refusals", "stripe"]).to_string();
    assert!(refusals.contains("401") && !refusals.contains("whsec"), "{refusals}");
}

const FORM: &str = "application/x-www-form-urlencoded";

fn slack(site: &Site, kind: &str, body: &str) -> RequestBuilder {
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    let signature = Hmac::<sha2::Sha256>::new_from_slice(SECRET.as_bytes())
        .unwrap()
        .chain_update(format!("v0:{now}:{body}"));
    (site.event("slack").body(body.to_owned()).header("content-type", kind))
        .header("x-slack-request-timestamp", now)
        .header("x-slack-signature", format!("v0={}", hex::encode(signature.finalize().into_bytes())))
}

async fn slack_is_answered_before_its_run_starts(host: Host) {
    let event = "auth: {provider: slack, secret: HOOK_SECRET}\nconcurrencyKey: k\nworkflow: hold";
    let hold = "start: a\nstates: {a: {type: gate_task, inbox: {title: Go?}, on: {approved: z}}, z: {type: terminal}}";
    let site = Site::start(host, &[("events/slack.yaml", event), ("workflows/hold.yaml", hold)]);
    let body = r#"{"type": "event_callback", "event_id": "Ev1"}"#;
    let first = Reply::to(slack(&site, "application/json", body)).await;
    let again = Reply::to(slack(&site, "application/json", body).header("x-slack-retry-num", 1)).await;
    assert_eq!((first.status, again.status, run_of(&first)), (200, 200, run_of(&again)));
    let command = Reply::to(slack(&site, FORM, "command=%2Fgo&text=a+b&trigger_id=1")).await;
    assert_eq!((command.status, command.text()), (200, String::new()));
    let run = site.get(&format!("/runs/{}", run_of(&command))).await.json;
    assert_eq!(run["status"], "queued");
    assert_eq!(run["envelope"]["payload"], json!({"command": "/go", "text": "a b", "trigger_id": "1"}));
}

async fn racing_senders_meet_each_kind_of_flow_control(host: Host) {
    let period = if host == Host::Aws { 45 } else { 3 };
    let site = Site::start(
        host,
        &[
            ("events/debounce.yaml", &format!("auth: none\nscript: a.js\ndebounce: {{period: {period}s}}")),
            ("events/throttle.yaml", "auth: none\nscript: a.js\nthrottle: {limit: 10, period: 1s}"),
            ("events/rate.yaml", "auth: none\nscript: a.js\nrateLimit: {limit: 5, period: 1h}"),
            ("a.js", "return oncue.params.payload"),
        ],
    );
    let race = async |event| each(0..32, 32, async |n| site.deliver(event, &json!(n)).await.run()).await;
    let completed = async |ids: Vec<String>| {
        let runs = each(ids, 4, async |id| site.ended(&id).await).await;
        runs.into_iter().filter(|run| run["status"] == "completed").collect::<Vec<_>>()
    };
    let burst = race("debounce").await;
    let last = site.deliver("debounce", &json!("last")).await.run();
    assert_eq!(completed(race("rate").await).await.len(), 5);
    let began = std::time::Instant::now();
    assert_eq!(completed(race("throttle").await).await.len(), 32);
    assert!(began.elapsed().as_millis() >= 3100);
    assert_eq!((completed(burst).await.len(), site.output(&last).await), (0, json!({"value": "last"})));
}
