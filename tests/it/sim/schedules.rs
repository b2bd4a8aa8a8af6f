//! Schedules on a moved clock.

use std::time::Duration;

use oncue_model::values::outcome::Status;
use oncue_model::values::time::{DAY, HOUR, MINUTE};
use serde_json::json;
use tokio::time::sleep;

use super::{Fault, World, at_every_write, seeds, simulate};

const SECOND: Duration = Duration::from_secs(1);

async fn scheduled(fields: &str) -> World {
    World::running(0, &[("schedules/s.yaml", &format!("{fields}\nscript: a.js")), ("a.js", "")]).await
}

/// Each run as its scheduled time on the clock and how it ended, in the order of those times.
fn history(world: &World) -> Vec<String> {
    let mut runs = world.runs();
    runs.sort_by_key(|run| run.origin.scheduled_at);
    let ending = |run: &oncue_engine::run::Run| {
        run.end().and_then(|end| end.reason).map_or(run.status().to_string(), |reason| reason.to_string())
    };
    runs.iter()
        .map(|run| format!("{} {}", &run.origin.scheduled_at.unwrap().to_string()[11..16], ending(run)))
        .collect()
}

async fn outage(world: &World, length: Duration) {
    world.shared.plan.lock().down = true;
    sleep(length).await;
    world.shared.plan.lock().down = false;
}

fn assert_executed_in_order(world: &World) {
    let runs = world.runs();
    let time_of =
        |id: &String| runs.iter().find(|run| run.id().to_string() == *id).unwrap().origin.scheduled_at;
    assert!(world.scripts.executions.lock().iter().map(|execution| time_of(&execution.run)).is_sorted());
}

#[test]
fn after_an_outage_each_catch_up_does_what_it_says() {
    for (catch_up, expected) in [
        ("latest", &["01:00 completed", "03:00 missed", "04:00 completed", "05:00 completed"][..]),
        (
            "all",
            &["01:00 completed", "02:00 completed", "03:00 completed", "04:00 completed", "05:00 completed"],
        ),
        ("none", &["01:00 completed", "04:00 missed", "05:00 completed"]),
    ] {
        // It ends well before the next tick, or just after one, which is then late but not missed.
        for minutes in [180, 212] {
            simulate(async {
                let world =
                    scheduled(&format!("cron: '@hourly'\ncatchUp: {catch_up}\npayload: {{seconds: 5}}"))
                        .await;
                sleep(90 * MINUTE + SECOND).await;
                outage(&world, minutes * MINUTE).await;
                sleep((230 - minutes) * MINUTE).await;
                assert_eq!(history(&world), expected, "{catch_up} after {minutes}");
                assert_executed_in_order(&world);
            });
        }
    }
}

#[test]
fn ticks_that_are_due_together_lose_the_oldest_or_with_catch_up_all_none() {
    for (catch_up, expected) in [("latest", ["overlap", "overlap", "completed"]), ("all", ["completed"; 3])] {
        simulate(async {
            let world =
                scheduled(&format!("cron: '* * * * *'\ncatchUp: {catch_up}\npayload: {{seconds: 1}}")).await;
            outage(&world, 150 * SECOND).await;
            sleep(50 * SECOND).await;
            assert_eq!(history(&world).iter().map(|run| &run[6..]).collect::<Vec<_>>(), expected);
        });
    }
}

#[test]
fn a_live_tick_neither_cancels_a_backfill_nor_is_skipped_for_it() {
    for overlap in ["skip", "cancel-previous"] {
        simulate(async {
            let world =
                scheduled(&format!("cron: '* * * * *'\noverlap: {overlap}\npayload: {{seconds: 20}}")).await;
            world
                .post("/schedules/s/backfill", &json!({"from": "2026-12-31T23:56", "to": "2026-12-31T23:59"}))
                .await;
            sleep(110 * SECOND).await;
            assert_eq!(
                world.runs().iter().map(|run| run.status()).collect::<Vec<_>>(),
                [Status::Completed; 5]
            );
        });
    }
}

#[test]
fn catching_up_stops_at_a_thousand_ticks() {
    simulate(async {
        let world = scheduled("cron: '* * * * *'\ncatchUp: all").await;
        outage(&world, 3 * DAY + SECOND).await;
        sleep(MINUTE + 30 * SECOND).await;
        let count = |status| world.runs().iter().filter(|run| run.status() == status).count();
        assert_eq!((count(Status::Completed), count(Status::Skipped)), (1000 + 6, 1));
    });
}

#[test]
fn each_overlap_policy_does_what_it_says() {
    for (overlap, expected) in [
        ("skip", ["completed", "overlap", "overlap", "running"]),
        ("queue-one", ["completed", "running", "overlap", "queued"]),
        ("allow", ["completed", "running", "running", "running"]),
        ("cancel-previous", ["cancelled", "cancelled", "cancelled", "running"]),
    ] {
        simulate(async {
            let world =
                scheduled(&format!("cron: '* * * * *'\noverlap: {overlap}\npayload: {{seconds: 150}}")).await;
            sleep(4 * MINUTE + 10 * SECOND).await;
            assert_eq!(
                history(&world).iter().map(|run| &run[6..]).collect::<Vec<_>>(),
                expected,
                "{overlap}"
            );
        });
    }
}

#[test]
fn editing_a_schedule_neither_repeats_nor_drops_a_tick() {
    simulate(async {
        let world = scheduled("cron: '0 * * * *'").await;
        let edit = async |fields: &str| {
            world.write(&[("schedules/s.yaml", &format!("{fields}\nscript: a.js"))]);
            world.publish().await;
        };
        sleep(HOUR + SECOND).await;
        edit("cron: '0,20 * * * *'").await;
        // The tick at 01:20 is due, and has not been woken for, when its timetable is replaced.
        outage(&world, 21 * MINUTE).await;
        edit("cron: '10,40 * * * *'").await;
        sleep(30 * MINUTE).await;
        edit("cron: '10,40 * * * *'\nenabled: false").await;
        sleep(HOUR).await;
        edit("cron: '10,40 * * * *'\ncatchUp: all").await;
        sleep(30 * MINUTE).await;
        assert_eq!(
            history(&world),
            ["01:00 completed", "01:20 completed", "01:40 completed", "03:10 completed"]
        );
    });
}

#[test]
fn at_fires_once_and_at_once_if_it_is_past() {
    for (at, time) in [("2020-06-01 08:00", "06:00"), ("2027-02-01T08:00", "07:00")] {
        simulate(async {
            let world = scheduled(&format!("at: {at}\ntimezone: Europe/Berlin\ncatchUp: none")).await;
            sleep(if at.starts_with("2020") { SECOND } else { 32 * DAY }).await;
            assert_eq!(history(&world), [format!("{time} completed")]);
            sleep(40 * DAY).await;
            world.write(&[("other.txt", "")]);
            world.publish().await;
            sleep(HOUR).await;
            assert_eq!(world.scripts.executions.lock().len(), 1);
        });
    }
}

#[test]
fn a_backfill_runs_only_what_never_ran_also_past_a_week() {
    simulate(async {
        let world = scheduled("cron: '0 6 * * *'\ncatchUp: none").await;
        sleep(2 * DAY).await;
        outage(&world, 3 * DAY).await;
        sleep(10 * DAY).await;
        let backfill = async |from: &str| {
            world.post("/schedules/s/backfill", &json!({"from": from, "to": "2027-01-06T06:00"})).await
        };
        for expected in [[false, true, true, false, false, false, true], [true; 7]] {
            let (_, reply) = backfill("2026-12-31T06:00").await;
            assert_eq!(
                reply["runs"]
                    .as_array()
                    .unwrap()
                    .iter()
                    .map(|run| run["deduplicated"] == true)
                    .collect::<Vec<_>>(),
                expected
            );
            world.finish(HOUR).await;
        }
        assert_eq!(world.scripts.executions.lock().len(), 12 + 4);
        assert_eq!(backfill("2026-12-01").await.0, 422);
    });
}

#[test]
fn the_sweeps_cost_follows_what_is_due_and_not_the_number_of_schedules() {
    let calls = |idle: usize| {
        simulate(async {
            let paths: Vec<_> = (0..idle).map(|n| format!("schedules/idle{n}.yaml")).collect();
            let idle = paths.iter().map(|path| (path.as_str(), "cron: '0 12 * * *'\nscript: a.js"));
            let files: Vec<_> = idle
                .chain([("schedules/s.yaml", "cron: '*/30 * * * *'\nscript: a.js"), ("a.js", "")])
                .collect();
            let world = World::running(0, &files).await;
            sleep(HOUR + SECOND).await;
            let before = world.shared.plan.lock().calls;
            sleep(10 * HOUR).await;
            let calls = world.shared.plan.lock().calls - before;
            sleep(HOUR).await;
            assert_eq!(world.scripts.executions.lock().len(), 24 + paths.len());
            calls
        })
    };
    // Which process has the revision cached is left to chance.
    assert!(calls(1000).abs_diff(calls(0)) < 10);
}

#[test]
fn whatever_befalls_any_write_each_tick_runs_once() {
    let files = [("schedules/s.yaml", "cron: '*/10 * * * *'\nscript: a.js"), ("a.js", "")];
    at_every_write(&files, &Fault::ALL, async |world| {
        sleep(29 * MINUTE).await;
        assert_eq!(history(world), ["00:10 completed", "00:20 completed"]);
    });
}

#[test]
fn under_random_faults_each_tick_makes_one_run() {
    for seed in seeds(20) {
        println!("seed {seed}");
        simulate(async {
            let world = World::running(
                seed,
                &[
                    (
                        "schedules/s.yaml",
                        "cron: '*/20 * 0 * * *'\noverlap: allow\ncatchUp: all\nscript: a.js",
                    ),
                    ("a.js", ""),
                ],
            )
            .await;
            world.disturb(0.02);
            sleep(3 * HOUR).await;
            world.finish(12 * HOUR).await;
            let ticks: std::collections::BTreeSet<_> =
                world.runs().iter().map(|run| run.origin.scheduled_at).collect();
            assert_eq!((ticks.len(), world.runs().len()), (179, 179));
        });
    }
}
