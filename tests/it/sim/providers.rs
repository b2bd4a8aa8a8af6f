//! Signatures that oncue did not make, at the time at which they were made.

use std::time::Duration;

use axum::response::IntoResponse;
use oncue_model::Time;
use oncue_web::webhook::{Delivery, provider};
use serde_json::{Value, json};

use super::{Fault, World, at_every_write, simulate};
use crate::providers::{auth_of, vectors};

const STAMPED: [&str; 8] = ["stripe", "slack", "standard", "svix", "discord", "linear", "zoom", "paddle"];

fn delivery(vector: &Value) -> Delivery {
    let url = vector["url"].as_str().unwrap();
    let (url, query) = url.split_once('?').unwrap_or((url, ""));
    let mut delivery = Delivery {
        method: vector["method"].as_str().unwrap().parse().unwrap(),
        urls: vec![url.into()],
        query: query.into(),
        body: vector["body"].as_str().unwrap().to_owned().into(),
        ..Delivery::default()
    };
    for (name, value) in vector["headers"].as_object().unwrap() {
        delivery.default_header(name, value.as_str().unwrap());
    }
    delivery
}

#[test]
fn every_vector_is_accepted_and_no_change_to_it_is() {
    for vector in vectors() {
        let name = vector["provider"].as_str().unwrap();
        let secret = vector["secret"].as_str().unwrap();
        let auth = auth_of(name);
        let sent = delivery(&vector);
        let now = Time::from_millis(vector["now"].as_i64().unwrap() * 1000);
        let verify = |delivery: &Delivery, secret: &str, now| provider(&auth).verify(delivery, secret, now);
        println!("with {name}: {}", vector["madeBy"]);
        assert_eq!(verify(&sent, secret, now), Ok(()));

        let wrong = verify(&sent, &secret.replacen(['a', 'Z', 'm'], "b", 3), now).unwrap_err();
        assert!(!wrong.contains(secret));
        let mut bare = sent.clone();
        bare.headers.clear();
        assert!(verify(&bare, secret, now).unwrap_err().contains("missing"));
        let mut changed = sent.clone();
        if sent.body.is_empty() {
            changed.query.push('0');
        } else {
            changed.body = sent.body.iter().enumerate().map(|(at, byte)| byte ^ u8::from(at == 5)).collect();
        }
        assert_eq!(verify(&changed, secret, now).is_ok(), sent.headers.contains_key("x-gitlab-token"));
        let is_stamped = STAMPED.contains(&name) || sent.headers.contains_key("webhook-timestamp");
        for then in [now + Duration::from_secs(600), now - Duration::from_secs(600)] {
            assert_eq!(verify(&sent, secret, then).is_err(), is_stamped);
        }
    }
}

#[test]
fn handshakes_get_the_answers_that_their_providers_expect() {
    let answer = |name: &str, kind: &str| {
        let vector = vectors()
            .into_iter()
            .find(|vector| vector["provider"] == name && vector["madeBy"].as_str().unwrap().contains(kind))
            .unwrap();
        let auth = auth_of(name);
        let sent = delivery(&vector);
        let payload = oncue_model::Json::parse(&sent.body).unwrap();
        let reply =
            provider(&auth).handshake(&sent, &payload, vector["secret"].as_str().unwrap()).into_iter().next();
        let body = simulate(axum::body::to_bytes(reply.unwrap().into_response().into_body(), 999)).unwrap();
        (serde_json::from_slice::<Value>(&body).unwrap(), payload.read::<Value>().unwrap(), vector)
    };
    let (reply, sent, _) = answer("slack", "url_verification");
    assert_eq!(reply, json!({"challenge": sent["challenge"]}));
    let (reply, _, vector) = answer("zoom", "url_validation");
    assert!(vector["madeBy"].as_str().unwrap().ends_with(reply["encryptedToken"].as_str().unwrap()));
    assert_eq!(answer("discord", "interaction PING").0, json!({"type": 1}));
}

#[test]
fn a_github_delivery_that_dies_halfway_still_starts_each_match_once() {
    // Nothing here reaches a model: the runs are still in their debounce when the test ends.
    let recipe = "instructions: A\ntriggers:
  - github: {id: a, events: [issues], debounce: {period: 1d}}
  - github: {id: b, events: [issues], debounce: {period: 1d}}
  - github: {id: c, events: [issues], debounce: {period: 1d}}";
    let config = "github: {secret: HOOK_SECRET}\nmodels: {default: {provider: openai, model: m, baseUrl: 'http://127.0.0.1:1'}}";
    at_every_write(
        &[("oncue.yaml", config), ("recipes/a.yaml", recipe)],
        &Fault::ALL,
        async |world: &World| {
            let mut sent = Delivery { body: "{}".into(), ..Delivery::default() };
            sent.default_header("x-github-event", "issues");
            provider(&auth_of("github")).sign(&mut sent, "secret", "1", world.shared.now()).unwrap();
            let mut request = http::Request::post("/webhooks/github").body(sent.body.to_vec()).unwrap();
            *request.headers_mut() = sent.headers;
            let first = world.send(request.clone()).await;
            let again = world.send(request).await;
            assert_eq!((first.0, again.1["runs"].as_array().unwrap().len(), world.runs().len()), (202, 3, 3));
        },
    );
}
