//! Flow control under racing senders and crashes.

use std::time::Duration;

use oncue_model::values::outcome::Status;
use oncue_model::values::time::{HOUR, MINUTE};
use serde_json::json;
use tokio::time::sleep;

use super::{Fault, World, at_every_write, seeds, simulate};
use crate::site::each;

const PROJECT: [(&str, &str); 6] = [
    (
        "events/debounce.yaml",
        "auth: none\nidempotencyKey: ${payload.n}\nscript: job.js\ndebounce: {period: 10m}",
    ),
    (
        "events/throttle.yaml",
        "auth: none\nidempotencyKey: ${payload.n}\nscript: job.js\nthrottle: {limit: 2, period: 1m}",
    ),
    (
        "events/rate.yaml",
        "auth: none\nidempotencyKey: ${payload.n}\nscript: job.js\nrateLimit: {limit: 5, period: 1h}",
    ),
    (
        "events/three.yaml",
        "auth: none\nidempotencyKey: ${payload.n}\nscript: job.js\nconcurrencyKey: k\nconcurrencyLimit: 3",
    ),
    ("events/signed.yaml", "auth: {provider: github, secret: HOOK_SECRET}\nscript: job.js"),
    ("job.js", ""),
];

fn completed(world: &World) -> Vec<String> {
    world
        .runs()
        .iter()
        .filter(|run| run.status() == Status::Completed)
        .map(|run| run.id().to_string())
        .collect()
}

/// Only a run whose worker dies three times is given up, and it says so.
fn assert_none_dropped(world: &World) {
    assert_eq!(world.runs().len(), 32);
    for run in world.runs().iter().filter(|run| run.status() != Status::Completed) {
        assert!(format!("{:?}", run.end()).contains("died 3 times"), "{run:?}");
    }
}

/// 32 senders at once, while one call in fifty meets a fault.
fn race(event: &str, check: impl AsyncFn(&World)) {
    for seed in seeds(12) {
        println!("seed {seed}");
        simulate(async {
            let world = World::running(seed, &PROJECT).await;
            let path = format!("/events/{event}");
            world.disturb(0.02);
            each(0..32, 32, async |n| world.start(&path, &json!({"n": n, "seconds": 5})).await).await;
            check(&world).await;
        });
    }
}

#[test]
fn a_burst_runs_once_with_its_last_payload() {
    at_every_write(&PROJECT, &Fault::ALL, async |world| {
        let ids = each(0..5, 1, async |n| {
            sleep(Duration::from_secs(1)).await;
            world.start("/events/debounce", &json!({"n": n})).await
        })
        .await;
        world.finish(HOUR).await;
        assert_eq!(completed(world), ids[4..]);
    });
    race("debounce", async |world| {
        sleep(MINUTE).await;
        let last = world.start("/events/debounce", &json!({"n": 99})).await;
        world.finish(9 * HOUR).await;
        assert_eq!(completed(world), [last]);
    });
}

#[test]
fn a_throttle_drops_nothing_and_keeps_its_rate() {
    race("throttle", async |world| {
        world.finish(9 * HOUR).await;
        let mut starts: Vec<_> = world.runs().iter().filter_map(|run| run.started_at()).collect();
        starts.sort();
        assert_none_dropped(world);
        // The clocks of the processes differ by up to three seconds.
        assert!(starts.windows(2).all(|pair| pair[1].since(pair[0]).as_secs() >= 24), "{starts:?}");
    });
}

#[test]
fn a_rate_limit_lets_exactly_its_limit_through() {
    race("rate", async |world| {
        world.finish(9 * HOUR).await;
        let started = world.runs().iter().filter(|run| run.started_at().is_some()).count();
        assert_eq!((started, world.runs().len()), (5, 32));
    });
}

/// The store's observer counts the runs under way at every write.
#[test]
fn a_limit_of_three_is_never_four() {
    race("three", async |world| {
        world.finish(9 * HOUR).await;
        assert_none_dropped(world);
    });
}

#[test]
fn a_flood_of_unsigned_requests_causes_few_writes() {
    simulate(async {
        let world = World::running(0, &PROJECT).await;
        for _ in 0..5000 {
            assert_eq!(world.post("/events/signed", &json!({})).await.0, 401);
        }
        let writes = world.shared.plan.lock().writes;
        assert!((1..=100).contains(&writes), "{writes}");
    });
}
