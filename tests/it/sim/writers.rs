//! Users of the simulation who race to write workspaces, documents and definitions.

use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::HOUR;
use serde_json::json;

use super::World;
use super::cast::ended;
use crate::site::{Files, each};

pub const WORKSPACE: Files = &[
    ("events/write.yaml", "auth: none\nidempotencyKey: ${payload.n}\nworkflow: write"),
    (
        "workflows/write.yaml",
        "start: both\nstates:
  both: {type: tool_task, tool: workspace_write, params: {dirName: shared, path: both, content: 'by ${params.payload.n}'}, retry: {maxAttempts: 99}, on: {success: note}}
  note: {type: tool_task, tool: artifact_write, params: {content: noted}, retry: {maxAttempts: 99}, on: {success: own}}
  own: {type: tool_task, tool: workspace_write, params: {dirName: shared, path: 'own${params.payload.n}', content: mine}, retry: {maxAttempts: 99}, on: {success: end}}
  end: {type: terminal}",
    ),
    (
        "workflows/empty.yaml",
        "start: all\nstates:
  all: {type: script_task, path: job.js, params: {calls: [[workspace_delete, {dirName: shared, all: true}]]}, on: {success: end}}
  end: {type: terminal}",
    ),
];

/// Three runs write one file, and each its own. A timeout may drop a write halfway.
pub async fn workspace(world: &World) {
    let ids = each(0..3, 3, async |n| world.start("/events/write", &json!({"n": n})).await).await;
    world.finish(12 * HOUR).await;
    let files = world
        .insist(|engine| async move {
            let project = engine.projects.get(&Name::default_project()).await?;
            engine.workspaces.open(&project, &"shared".parse().unwrap()).contents(|_| true).await
        })
        .await;
    for (n, _) in ids.iter().enumerate().filter(|(_, id)| world.run(id).status() == Status::Completed) {
        assert_eq!(files[&*format!("own{n}")].bytes, "mine");
        assert!(files["both"].bytes.starts_with(b"by "));
    }
    // A write that was dropped or frozen has landed, or never will.
    tokio::time::sleep(HOUR / 4).await;
    world.succeed("/workflows/empty/start", &json!({})).await;
}

pub const DOCUMENT: Files = &[(
    "events/count.yaml",
    "auth: none\nidempotencyKey: ${payload.n}\nscript: job.js\nparams: {increment: count.txt}",
)];

/// Four runs add one to a number. Some make the document too large for a record.
pub async fn document(world: &World) {
    let start =
        async |n: u64| world.start("/events/count", &json!({"n": n, "padding": n % 2 * 30_000})).await;
    each(0..4, 4, start).await;
    let runs = ended(world, "event:count").await;
    let read = |engine: std::sync::Arc<oncue_engine::Engine>| async move {
        engine.documents.read(&Name::default_project(), &"count.txt".parse().unwrap()).await
    };
    let count = world
        .insist(read)
        .await
        .map_or(0, |document| std::str::from_utf8(&document.bytes).unwrap().trim().parse().unwrap());
    let completed = runs.iter().filter(|run| run.status() == Status::Completed).count() as u32;
    assert!(
        (completed..=runs.iter().map(|run| run.attempt()).sum()).contains(&count),
        "{count} from {runs:#?}"
    );
    tokio::time::sleep(HOUR / 4).await;
    let shrink = json!({
        "path": "job.js",
        "params": {"calls": [["doc_write", {"path": "count.txt", "content": "0"}]]},
    });
    world.succeed("/scripts/run", &shrink).await;
}

pub const REMINDERS: Files = &[
    ("events/remind.yaml", "auth: none\nidempotencyKey: ${payload.n}\nworkflow: remind"),
    (
        "workflows/remind.yaml",
        "start: kept\nstates:
  kept: {type: script_task, path: job.js, params: {calls: [[scheduler_create, {name: kept, at: '2027-01-01T09:00', script: job.js}]]}, on: {success: wrong}}
  wrong: {type: script_task, path: job.js, params: {calls: [[scheduler_create, {name: moved, at: '2030-01-01', script: job.js}]]}, on: {success: moved}}
  moved: {type: script_task, path: job.js, params: {calls: [[scheduler_update, {name: moved, at: '2027-01-01T09:00', script: job.js}]]}, on: {success: end}}
  end: {type: terminal}",
    ),
];

/// One schedule is created, and another is created and then brought forward. Each fires once.
pub async fn reminders(world: &World) {
    let id = world.start("/events/remind", &json!({"n": 1})).await;
    world.until(|| world.run(&id).has_ended()).await;
    for trigger in ["scheduler:kept", "scheduler:moved"] {
        let ticks = || world.runs().iter().filter(|run| run.envelope.trigger.to_string() == trigger).count();
        if world.run(&id).status() == Status::Completed {
            world.until(|| ticks() > 0).await;
        }
        assert!(ended(world, trigger).await.len() <= 1, "a reminder fired twice");
    }
    // One that a failed run has created is over too.
    tokio::time::sleep(10 * HOUR).await;
}
