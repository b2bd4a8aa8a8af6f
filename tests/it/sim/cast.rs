//! The users of the simulation. Each brings its definitions, uses them, and checks what it was promised.

use std::collections::BTreeSet;
use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use oncue_engine::run::Run;
use oncue_model::values::conversation::Message;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::{HOUR, MINUTE};
use serde_json::json;
use tokio::time::sleep;

use super::scripts::AGENT_CALLS;
use super::{World, effects, writers};
use crate::site::{Files, each};

pub struct Actor {
    pub files: Files<'static>,
    pub play: for<'a> fn(&'a World) -> LocalBoxFuture<'a, ()>,
}

pub const CAST: [Actor; 13] = [
    Actor { files: effects::PAYMENTS, play: |world| Box::pin(effects::payments(world)) },
    Actor { files: effects::AT_MOST_ONCE, play: |world| Box::pin(effects::at_most_once(world)) },
    Actor { files: writers::WORKSPACE, play: |world| Box::pin(writers::workspace(world)) },
    Actor { files: writers::DOCUMENT, play: |world| Box::pin(writers::document(world)) },
    Actor { files: writers::REMINDERS, play: |world| Box::pin(writers::reminders(world)) },
    Actor { files: &[("events/crowd.yaml", CROWD)], play: |world| Box::pin(crowd(world)) },
    Actor { files: &[("events/keyed.yaml", KEYED)], play: |world| Box::pin(keyed(world)) },
    Actor {
        files: &[("events/files.yaml", "auth: none\nscript: job.js")],
        play: |world| Box::pin(files(world)),
    },
    Actor { files: FLOW, play: |world| Box::pin(flow(world)) },
    Actor { files: &[("schedules/s.yaml", SCHEDULE)], play: |world| Box::pin(schedule(world)) },
    Actor { files: WORKFLOW, play: |world| Box::pin(workflow(world)) },
    Actor { files: AGENT, play: |world| Box::pin(agent(world)) },
    Actor { files: HOOK, play: |world| Box::pin(hook(world)) },
];

/// The files that every cast has.
pub const SHARED_FILES: Files = &[
    (
        "oncue.yaml",
        "allowHosts: [bank.test]\nworkspaces: [shared]\nmodels: {default: {provider: openai, model: m, secret: KEY}}",
    ),
    ("job.js", ""),
];

const KEYED: &str = "auth: none\nidempotencyKey: ${payload.id}\nconcurrencyKey: k\nscript: job.js\nretry: {}";

/// The runs of `trigger`, once all runs have ended.
pub async fn ended(world: &World, trigger: &str) -> Vec<Run> {
    world.finish(12 * HOUR).await;
    world.runs().into_iter().filter(|run| run.envelope.trigger.to_string() == trigger).collect()
}

/// Only a crash or a retry has a run's work begun again.
fn assert_executed_at_most(world: &World, run: &Run, usually: usize) {
    let count = world
        .scripts
        .executions
        .lock()
        .iter()
        .filter(|execution| execution.run == run.id().to_string())
        .count();
    assert!(count < usually + run.attempt().max(1) as usize, "a recorded step was repeated: {run:?}");
}

/// Two senders share a key, redeliver and cancel.
async fn keyed(world: &World) {
    let send = async |sender: u8, n: u8| {
        let payload = json!({"id": [sender, n], "seconds": world.pick(3), "failures": world.pick(6) / 5});
        let ids = each(0..1 + world.pick(2), 2, async |_| world.start("/events/keyed", &payload).await).await;
        assert!(ids.iter().all(|id| *id == ids[0]), "a redelivery started another run");
        if world.pick(8) == 0 {
            world.post(&format!("/runs/{}/cancel", ids[0]), &json!({})).await;
        }
        ids[0].clone()
    };
    let senders = each(0..2, 2, async |sender| each(0..3, 1, async |n| send(sender, n).await).await).await;
    // Whatever slow processes have left in the key queue holds up nobody.
    sleep(HOUR).await;
    send(2, 0).await;
    let runs = ended(world, "event:keyed").await;
    assert_eq!(runs.len(), 7, "an idempotency key has not exactly one run");
    for run in &runs {
        assert_executed_at_most(world, run, 1);
    }
    let executions = world.scripts.executions.lock();
    for ids in senders {
        let began = ids.iter().filter(|id| world.run(id).status() == Status::Completed);
        assert!(
            began.map(|id| executions.iter().position(|execution| execution.run == *id)).is_sorted(),
            "a key's order was broken"
        );
    }
}

const CROWD: &str = "auth: none\nidempotencyKey: ${payload.n}\nconcurrencyLimit: 2\nscript: job.js";

/// The key queue grows too long for one record.
async fn crowd(world: &World) {
    each(0..16, 8, async |n| {
        world.start("/events/crowd", &json!({"n": n, "seconds": if n < 2 { 20 } else { 0 }})).await
    })
    .await;
    assert_eq!(ended(world, "event:crowd").await.len(), 16);
}

async fn files(world: &World) {
    let start = json!({
        "path": "job.js",
        "idempotencyKey": "k",
        "attachments": [{"mediaType": "a/b", "data": "aGk="}],
    });
    let ids = each(0..2, 2, async |_| world.start("/scripts/run", &start).await).await;
    assert_eq!(ids[0], ids[1]);
    // Its log and its output are too large for its record.
    world.start("/events/files", &json!({"lines": 30, "text": "x".repeat(3000)})).await;
    for run in ended(world, "event:files").await {
        let lines: Vec<_> =
            world.events(&run).await.into_iter().filter(|event| event["type"] == "LOG").collect();
        assert!(run.status() != Status::Completed || lines.len() >= 30);
        assert_eq!(
            lines.iter().map(|line| line["payload"].to_string()).collect::<BTreeSet<_>>().len(),
            lines.len()
        );
        assert!(
            run.status() != Status::Completed
                || world.view(&run.id().to_string()).await["output"]["payload"]["lines"] == 30
        );
    }
}

const FLOW: Files = &[(
    "events/flow.yaml",
    "auth: none\nidempotencyKey: ${payload.n}\nscript: job.js\nconcurrencyKey: two\nconcurrencyLimit: 2
debounce: {period: 30m, key: '${payload.burst}'}\nrateLimit: {limit: 3, period: 1d}\nthrottle: {limit: 1, period: 10s}",
)];

/// Four bursts, of which three pass the rate limit.
async fn flow(world: &World) {
    each(0..5, 5, async |n| {
        world.start("/events/flow", &json!({"n": n, "burst": n % 4, "seconds": 25})).await
    })
    .await;
    let runs = ended(world, "event:flow").await;
    let mut starts: Vec<_> = runs.iter().filter_map(|run| run.started_at()).collect();
    starts.sort();
    assert_eq!((runs.len(), starts.len()), (5, 3), "the rate limit was not kept: {runs:#?}");
    // A start is recorded when its write lands, which a frozen call puts off.
    let is_spaced = starts.windows(2).all(|pair| pair[1].since(pair[0]).as_secs() >= 4);
    assert!(is_spaced || world.shared.plan.lock().frozen > 0, "the throttle was not kept: {starts:?}");
}

const SCHEDULE: &str = "cron: '5,10,15 0 1 1 *'\noverlap: allow\ncatchUp: all\nscript: job.js";

/// A new revision comes between two ticks.
async fn schedule(world: &World) {
    sleep(Duration::from_secs(world.pick(1000))).await;
    world.write(&[("note.txt", "")]);
    world.publish().await;
    world.until(|| world.runs().iter().filter(|run| run.origin.scheduled_at.is_some()).count() >= 3).await;
    let ticks: Vec<_> = ended(world, "scheduler:s")
        .await
        .iter()
        .filter(|run| run.started_at().is_some())
        .map(|run| run.origin.scheduled_at)
        .collect();
    assert_eq!(
        (ticks.len(), ticks.iter().collect::<BTreeSet<_>>().len()),
        (3, 3),
        "a tick did not fire once"
    );
}

const STATES: [&str; 7] = ["first", "map", "timer", "gate", "wait", "last", "end"];

const WORKFLOW: Files = &[
    (
        "workflows/all.yaml",
        "start: first\nstates:
  first: {type: script_task, path: job.js, params: {state: first}, on: {success: map}}
  map: {type: map_task, items: [1, 2], workflow: child, on: {success: timer}}
  timer: {type: timer_task, duration: 20m, releaseKey: true, on: {fired: gate}}
  gate: {type: gate_task, inbox: {title: Go?}, on: {approved: wait}}
  wait: {type: wait_task, event: paid, key: k, on: {received: last}}
  last: {type: script_task, path: job.js, params: {state: last}, on: {success: end}}
  end: {type: terminal}",
    ),
    ("workflows/child.yaml", "start: z\nstates: {z: {type: terminal}}"),
    ("events/paid.yaml", "auth: none\ncorrelationKey: k\nidempotencyKey: ${bodyHash}"),
];

async fn workflow(world: &World) {
    let id =
        world.start("/workflows/all/start", &json!({"idempotencyKey": "k", "concurrencyKey": "k"})).await;
    let pay = async {
        // Past the difference between the clocks.
        sleep(MINUTE * (1 + world.pick(40) as u32)).await;
        // One in four is too large for an item.
        world
            .post("/events/paid", &json!({"text": "x".repeat(if world.pick(4) == 0 { 200_000 } else { 0 })}))
            .await;
        if world.pick(6) == 0 {
            world.post(&format!("/runs/{id}/cancel"), &json!({})).await;
        }
    };
    tokio::join!(biased; pay, world.approve(&id));
    world.finish(12 * HOUR).await;
    let run = world.run(&id);
    let passed = world.states_passed(&id).await;
    assert_eq!(passed, STATES[..if run.status() == Status::Completed { STATES.len() } else { passed.len() }]);
    assert_executed_at_most(world, &run, 2);
    assert!(
        world.runs().iter().filter(|child| child.origin.parent == Some(run.id())).count() <= 2,
        "a child was started twice"
    );
}

const AGENT: Files = &[
    (
        "recipes/a.yaml",
        "instructions: Go\ntools: [doc_list, workflow_start]\napprove: [workflow_start]\ntriggers: [http: {}]",
    ),
    ("workflows/errand.yaml", "start: z\nstates: {z: {type: terminal}}"),
];

async fn agent(world: &World) {
    let id = world.start("/agents/a/runs", &json!({"idempotencyKey": "k", "thread": "t"})).await;
    world.approve(&id).await;
    let errands = ended(world, "tool:workflow_start").await.len();
    let run = &world.run(&id);
    let messages = world.conversation(run).await;
    let said = messages.iter().filter(|message| matches!(message, Message::Assistant { .. })).count();
    assert!(
        errands <= 1 && (run.status() != Status::Completed || (errands, said) == (1, AGENT_CALLS.len() + 1)),
        "{messages:?}"
    );
    let calls = world.scripts.model_calls.lock();
    assert!(
        calls.is_sorted() && calls.len() < said + 1 + run.attempt() as usize,
        "a recorded call was repeated"
    );
}

const HOOK: Files = &[
    ("events/heard.yaml", "auth: none\nidempotencyKey: ${payload.n}\nscript: job.js"),
    ("hooks/h.yaml", "on: run.*\nfilter: event.envelope.trigger == 'event:heard'\nscript: job.js"),
];

async fn hook(world: &World) {
    each(0..2, 2, async |n| world.start("/events/heard", &json!({"n": n})).await).await;
    let causes = each(ended(world, "hook:h").await, 1, async |run| {
        world.view(&run.id().to_string()).await["envelope"]["payload"]["id"].clone()
    })
    .await;
    assert!(causes.len() == 2 && causes[0] != causes[1], "a hook did not fire once");
}
