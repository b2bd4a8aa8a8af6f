//! Runs that take a thread or a workspace while they execute.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use oncue_engine::worker::{Attempt, Executor, Step};
use oncue_engine::workspace::{Content, Kind};
use oncue_engine::{Error, Result};
use oncue_model::Json;
use oncue_model::values::name::Name;
use oncue_model::values::outcome::{Status, Verdict};
use oncue_model::values::time::{HOUR, MINUTE};
use serde_json::json;
use tokio::time::sleep;

use super::{Fault, World, at_every_write, simulate};
use crate::site::{Files, each};

const AGENT: Files = &[
    ("oncue.yaml", "models: {default: {provider: openai, model: m, secret: KEY}}"),
    (
        "recipes/a.yaml",
        "instructions: Go\ntools: [doc_list, workflow_start]\napprove: [workflow_start]\ntriggers: [http: {}]",
    ),
    ("workflows/errand.yaml", "start: z\nstates: {z: {type: terminal}}"),
];

/// Each has a concurrency key of its own, so only the thread's lock keeps them apart. The first that gets it
/// waits for an approval.
async fn start_agents(world: &World) -> Vec<String> {
    each(0..3, 1, async |n| {
        let key = format!("k{n}");
        let id = world
            .start("/agents/a/runs", &json!({"idempotencyKey": key, "concurrencyKey": key, "thread": "t"}))
            .await;
        sleep(Duration::from_secs(1)).await;
        id
    })
    .await
}

async fn conversation_lengths(world: &World, ids: &[String]) -> Vec<usize> {
    each(ids, 1, async |id| world.conversation(&world.run(id)).await.len()).await
}

#[test]
fn a_thread_passes_to_the_next_run_at_once_and_in_order() {
    simulate(async {
        let world = World::running(0, AGENT).await;
        let ids = start_agents(&world).await;
        sleep(HOUR).await;
        world.approve(&ids[0]).await;
        world.finish(HOUR).await;

        let ended = |id| world.run(id).end().unwrap().at;
        assert!(ended(&ids[2]).since(ended(&ids[0])) < Duration::from_secs(1), "it has waited for a timer");
        let lengths = conversation_lengths(&world, &ids).await;
        assert!(lengths.is_sorted_by(|a, b| a < b), "a run has not seen the one before: {lengths:?}");
    });
}

#[test]
fn a_thread_is_freed_when_its_holder_is_cancelled() {
    simulate(async {
        let world = World::running(0, AGENT).await;
        let ids = start_agents(&world).await;
        for id in [&ids[1], &ids[0]] {
            world.post(&format!("/runs/{id}/cancel"), &json!({})).await;
        }
        world.approve(&ids[2]).await;
        world.finish(MINUTE).await;
        assert_eq!(world.run(&ids[2]).status(), Status::Completed);
    });
}

#[test]
fn whatever_befalls_any_write_each_run_of_a_thread_sees_those_before_it() {
    at_every_write(AGENT, &[Fault::CrashAfter, Fault::Repeated], async |world| {
        let ids = start_agents(world).await;
        each(&ids, 3, async |id| world.approve(id).await).await;
        world.finish(HOUR).await;
        let mut lengths = conversation_lengths(world, &ids).await;
        lengths.sort();
        assert!(lengths.is_sorted_by(|a, b| a < b), "two runs had the thread at once: {lengths:?}");
    });
}

const WORKSPACE: Files = &[
    ("oncue.yaml", "workspaces: [shared]"),
    ("workflows/w.yaml", "start: z\nstates: {z: {type: terminal}}"),
];
/// Longer than a lease lasts.
const COMMAND: Duration = Duration::from_secs(40);

/// Uses the workspace as a shell task does. Its command adds the run's id to a file.
struct Appender;

fn workspace_name() -> Name {
    "shared".parse().unwrap()
}

#[async_trait]
impl Executor for Appender {
    async fn execute(&self, attempt: &Attempt) -> Result<Step> {
        if !attempt.lock_workspace(&workspace_name()).await? {
            let until = attempt.next_lock_try(attempt.run.envelope.received_at);
            return Ok(Step::Sleep { checkpoint: Json::empty_object(), until, release_key: false });
        }
        let workspace = attempt.engine.workspaces.open(&attempt.project, &workspace_name());
        let before = workspace.file(&"ids".parse().unwrap()).await?.unwrap_or_default();
        attempt.require_lease().await?;
        sleep(COMMAND).await;
        let bytes = [&before[..], attempt.run.id().to_string().as_bytes()].concat().into();
        let changes = [("ids".parse().unwrap(), Some(Content { kind: Kind::File, modified: 0, bytes }))];
        match workspace.write(&changes.into(), Some(attempt.run.id())).await {
            Err(Error::Conflict(why)) => return Ok(Step::Done(Verdict::technical(why))),
            written => written?,
        }
        attempt.unlock_workspace(&workspace_name()).await?;
        Ok(Step::Done(Verdict::success(Json::empty_object())))
    }
}

/// Lets `count` runs append to the file, and checks that none has overwritten another. Gives how many have
/// completed.
async fn append_in_turn(world: &World, count: usize) -> usize {
    world.execute_with(Arc::new(Appender));
    let start =
        async |n| world.start("/workflows/w/start", &json!({"idempotencyKey": format!("k{n}")})).await;
    let ids = each(0..count, count, start).await;
    world.finish(12 * HOUR).await;
    let file = world.insist(|engine| async move {
        let project = engine.projects.get(&Name::default_project()).await?;
        engine.workspaces.open(&project, &workspace_name()).file(&"ids".parse().unwrap()).await
    });
    let file = String::from_utf8(file.await.unwrap().to_vec()).unwrap();
    let completed: Vec<_> = ids.iter().filter(|id| world.run(id).status() == Status::Completed).collect();
    for id in &completed {
        assert!(file.contains(*id), "the write of {id} is lost");
    }
    completed.len()
}

#[test]
fn a_workspace_passes_to_the_next_run_at_once() {
    simulate(async {
        let world = World::running(0, WORKSPACE).await;
        assert_eq!(append_in_turn(&world, 10).await, 10);
        let runs = world.runs();
        let last_end = runs.iter().map(|run| run.end().unwrap().at).max().unwrap();
        assert!(last_end.since(runs[0].envelope.received_at) < 10 * COMMAND + Duration::from_secs(1));
    });
}

#[test]
fn more_runs_than_a_lock_keeps_in_mind_all_get_the_workspace() {
    simulate(async { assert_eq!(append_in_turn(&World::running(0, WORKSPACE).await, 70).await, 70) });
}

#[test]
fn whatever_befalls_any_write_no_run_overwrites_another_in_a_workspace() {
    let faults = [Fault::CrashAfter, Fault::Repeated];
    at_every_write(WORKSPACE, &faults, async |world| assert_eq!(append_in_turn(world, 2).await, 2));
}

/// A worker whose lease is renewed too late looks as if it had crashed, and the next run takes the workspace.
#[test]
fn a_worker_that_has_lost_the_workspace_fails_and_overwrites_nothing() {
    at_every_write(WORKSPACE, &[Fault::Frozen], async |world| assert_ne!(append_in_turn(world, 2).await, 0));
}
