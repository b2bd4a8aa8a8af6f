//! Agents: long conversations, approvals, children, and their own triggers.

use std::sync::{Arc, Barrier};

use oncue_engine::Deadline;
use reqwest::Method;
use serde_json::json;

use crate::mock::Mock;
use crate::models::{Say, config};
use crate::sim::World;
use crate::site::{Host, Reply, SECRET, Site, until};

on_both_hosts!(
    two_hundred_steps_outgrow_an_item,
    a_call_waits_for_its_approval,
    workflows_scripts_and_agents_all_reach_a_model,
    one_github_delivery_starts_each_match_once,
    an_agent_cannot_wait_for_its_own_thread,
);

const COUNTER: &str = "maxSteps: 201\ninstructions: Count.\ntriggers: [http: {}]
tools: [{name: count, description: Counts, script: count.js, schema: {type: object}}]";
const COUNT: (&str, &str) =
    ("count.js", "return Array.from({length: 200}, () => Math.random().toString(36)).join('')");

async fn two_hundred_steps_outgrow_an_item(host: Host) {
    let mock = Mock::start(|asked| {
        if asked.number < 200 { Say::Call("count", json!({})) } else { Say::text("Done") }.to(asked)
    });
    let site = Site::start(host, &[("oncue.yaml", &config(&mock)), ("recipes/a.yaml", COUNTER), COUNT]);
    let id = site.post("/agents/a/runs", &json!({})).await.run();
    assert_eq!(site.output(&id).await, json!({"text": "Done"}));
    assert_eq!(mock.asked("/").len(), 201);
    let conversation = site.get(&format!("/runs/{id}/conversation")).await;
    assert_eq!(conversation.json["messages"].as_array().unwrap().len(), 403);
    assert!(conversation.bytes.len() > 400 << 10);
}

#[tokio::test]
async fn a_killed_agent_repeats_no_recorded_call() {
    let gate = Arc::new(Barrier::new(2));
    let held = gate.clone();
    let mock = Mock::start(move |asked| {
        if asked.number == 2 {
            held.wait();
        }
        if asked.number < 3 { Say::Call("count", json!({})) } else { Say::text("Done") }.to(asked)
    });
    let mut site =
        Site::start(Host::Local, &[("oncue.yaml", &config(&mock)), ("recipes/a.yaml", COUNTER), COUNT]);
    let id = site.post("/agents/a/runs", &json!({})).await.run();
    until(async || (mock.asked("/").len() == 3).then_some(())).await;
    site.deploy();
    gate.wait();
    assert_eq!(site.output(&id).await, json!({"text": "Done"}));
    // The tool's results are random, so equal requests show that it did not run again.
    let asked = mock.asked("/");
    assert_eq!((asked.len(), asked[3].json()), (4, asked[2].json()));
}

async fn a_call_waits_for_its_approval(host: Host) {
    let mock = Mock::start(|asked| {
        match asked.json()["messages"].as_array().unwrap().last().unwrap() {
            last if last["role"] == "tool" => Say::text(last["content"].as_str().unwrap()),
            _ => Say::Call("count", json!({"issue": 7})),
        }
        .to(asked)
    });
    let recipe = format!("{COUNTER}\napprove: [count]");
    let site = Site::start(
        host,
        &[("oncue.yaml", &config(&mock)), ("recipes/a.yaml", &recipe), ("count.js", "return 'closed'")],
    );
    for (approved, result) in [(true, "closed"), (false, "rejected")] {
        let id = site.post("/agents/a/runs", &json!({})).await.run();
        let item = site.question(&id).await;
        assert_eq!(site.succeed(&["inbox", item["id"].as_str().unwrap()])["body"], r#"{"issue":7}"#);
        assert_eq!(site.answer(&item, json!({"approved": approved})).await.status, 200);
        assert!(site.output(&id).await["text"].as_str().unwrap().contains(result));
    }
}

async fn workflows_scripts_and_agents_all_reach_a_model(host: Host) {
    let mock = Mock::start(|asked| {
        let messages = asked.json()["messages"].clone();
        match (messages[0]["content"].as_str().unwrap(), messages.as_array().unwrap().last().unwrap()) {
            ("Lead.", last) if last["role"] == "tool" => Say::text(last["content"].as_str().unwrap()),
            ("Lead.", _) => {
                Say::Call("process_create_delegate", json!({"recipe": "aide", "goal": "find it"}))
            }
            (first, _) => Say::text(format!("<{first}>")),
        }
        .to(asked)
    });
    let workflow = "start: a\nstates:
  a: {type: agent_task, recipe: lead, storeAs: a, on: {success: b}}
  b: {type: script_task, path: ask.js, storeAs: b, on: {success: z}}
  z: {type: terminal, result: ['${state.a.text}', '${state.b.text}']}";
    let site = Site::start(
        host,
        &[
            ("oncue.yaml", &config(&mock)),
            ("recipes/lead.yaml", "instructions: Lead.\ntools: [process_create_delegate]"),
            ("recipes/aide.yaml", "engine: single\ninstructions: Help."),
            ("workflows/w.yaml", workflow),
            ("ask.js", "return oncue.lightllm.call({prompt: 'Why?'})"),
        ],
    );
    let output = site.output(&site.workflow("w", json!({})).await).await;
    assert_eq!(output, json!([json!({"text": "<Help.\n\nYour goal: find it>"}).to_string(), "<Why?>"]));
}

const LISTENERS: [(&str, &str); 2] = [
    (
        "recipes/a.yaml",
        "instructions: A\ntriggers: [github: {events: [issues.opened]}, github: {id: all, events: [issues]}]",
    ),
    (
        "recipes/b.yaml",
        "instructions: B\ntriggers: [github: {events: [issues]}, github: {id: other, events: [push]},
  webhook: {path: /in/box, auth: {provider: token, secret: HOOK_SECRET}}]",
    ),
];

async fn one_github_delivery_starts_each_match_once(host: Host) {
    let mock = Mock::start(|asked| Say::text("Seen").to(asked));
    let config = format!("{}github: {{secret: HOOK_SECRET}}", config(&mock));
    let site = Site::start(host, &[("oncue.yaml", &config), LISTENERS[0], LISTENERS[1]]);
    let deliver = async |id, sender: &str| {
        let body = json!({"action": "opened", "sender": {"type": sender}}).to_string();
        let headers = site.github("issues", id, body.as_bytes()).build().unwrap().headers().clone();
        let reply =
            Reply::to(site.request(Method::POST, "/webhooks/github").headers(headers).body(body)).await;
        assert_eq!(reply.status, 202, "{}", reply.text());
        reply.json["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["deduplicated"] == true)
            .collect::<Vec<_>>()
    };
    assert_eq!(deliver("1", "User").await, [false; 3]);
    assert_eq!(deliver("1", "User").await, [true; 3]);
    assert_eq!(deliver("2", "Bot").await, [false; 0]);
    Reply::to(site.request(Method::POST, "/hooks/b/in/box").bearer_auth(SECRET).json(&json!({}))).await.run();
    let runs = until(async || Some(site.runs("status=completed").await).filter(|runs| runs.len() >= 4)).await;
    assert_eq!((runs.len(), mock.asked("/").len()), (4, 4));
}

async fn an_agent_cannot_wait_for_its_own_thread(host: Host) {
    let mock = Mock::start(|asked| {
        match asked.number {
            0 => Say::Call("process_create_delegate", json!({"recipe": "a", "thread": "t"})),
            _ => Say::text(&asked.json()["messages"][3]["content"]),
        }
        .to(asked)
    });
    let recipe = "instructions: Hi\ntriggers: [http: {}]\ntools: [process_create_delegate]";
    let site = Site::start(host, &[("oncue.yaml", &config(&mock)), ("recipes/a.yaml", recipe)]);
    let output = site.output(&site.post("/agents/a/runs", &json!({"thread": "t"})).await.run()).await;
    assert!(output.to_string().contains("that thread is held"), "{output}");
}

#[tokio::test]
async fn a_model_is_told_of_arguments_that_are_not_json() {
    let mock = Mock::start(|asked| {
        let call = |id, text| {
            json!({
                "id": id,
                "type": "function",
                "function": {"name": "count", "arguments": text},
            })
        };
        let reply = json!({"choices": [{"message": {"tool_calls": [call("a", "{\"a\": "), call("b", "")]}}]});
        if asked.number == 0 {
            axum::response::IntoResponse::into_response(axum::Json(reply))
        } else {
            Say::text("Done").to(asked)
        }
    });
    let site = Site::start(
        Host::Local,
        &[("oncue.yaml", &config(&mock)), ("recipes/a.yaml", COUNTER), ("count.js", "return 42")],
    );
    site.output(&site.post("/agents/a/runs", &json!({})).await.run()).await;
    let messages = mock.asked("/")[1].json()["messages"].clone();
    assert!(
        messages[3].to_string().contains("failed") && messages[4].to_string().contains("42"),
        "{messages}"
    );
}

/// Every seventh call to the model ends the deadline, as the end of a function's time does.
#[tokio::test]
async fn a_step_costs_the_same_however_late_and_a_deadline_may_come_at_any() {
    let world = World::new(0, &[]);
    let written = Arc::new(parking_lot::Mutex::new(Vec::new()));
    let current = Arc::new(parking_lot::Mutex::new(Arc::new(Deadline::default())));
    let shared = world.shared.clone();
    let noted = written.clone();
    let ending = current.clone();
    let mock = Mock::start(move |asked| {
        let items: usize = shared.store.items.lock().values().map(|item| item.data.len()).sum();
        noted.lock().push(items + shared.blobs.0.lock().values().map(|blob| blob.len()).sum::<usize>());
        if asked.number % 7 == 6 {
            ending.lock().stop();
        }
        let text: String = (0..2000).map(|_| fastrand::alphanumeric()).collect();
        if asked.number < 60 { Say::Call("count", json!({"text": text})) } else { Say::text("Done") }
            .to(asked)
    });
    world.write(&[("oncue.yaml", &config(&mock)), ("recipes/a.yaml", COUNTER), COUNT]);
    world.shared.plan.lock().online = true;
    let worker = world.worker(world.publish().await);
    let mut deadlines = 0;
    let id = world.start("/agents/a/runs", &json!({})).await;
    while !world.run(&id).has_ended() {
        let deadline = Arc::new(Deadline::default());
        *current.lock() = deadline.clone();
        worker
            .handle(
                &world.shared.queue.receive(oncue_engine::ports::Capacity::new(1)).await.body,
                &deadline,
                None,
            )
            .await
            .unwrap();
        deadlines += 1;
    }
    assert_eq!(world.view(&id).await["output"], json!({"text": "Done"}));
    assert_eq!((mock.asked("/").len(), world.scripts.executions.lock().len()), (61, 60));
    let written = written.lock();
    assert!(
        deadlines > 8 && written[60] - written[40] < (written[20] - written[0]) * 5 / 4,
        "{deadlines} {written:?}"
    );
}
