//! A clock that jumps.

use std::time::Duration;

use oncue_model::values::outcome::Status;
use oncue_model::values::time::{DAY, HOUR, MINUTE};
use serde_json::json;
use tokio::time::sleep;

use super::shared::Host;
use super::{World, simulate};
use crate::site::each;

async fn be_a_day_ahead_for_two_seconds(world: &World, meanwhile: impl Future<Output = ()>) {
    world.shared.plan.lock().clock_error = DAY;
    world.sweep();
    tokio::join!(biased; meanwhile, sleep(Duration::from_secs(2)));
    world.shared.plan.lock().clock_error = Duration::ZERO;
    world.sweep();
}

#[test]
fn a_step_ahead_takes_no_lease_from_the_processes_own_worker() {
    simulate(async {
        let world = World::running_on(
            Host::Local,
            0,
            &[("events/a.yaml", "auth: none\nscript: job.js"), ("job.js", "")],
        )
        .await;
        each(0..20, 20, async |_| world.start("/events/a", &json!({"seconds": 300})).await).await;
        // Between two heartbeats, when the sweep is about to look at the runs anyway.
        sleep(Duration::from_millis(59_750)).await;
        world.shared.plan.lock().clock_error = MINUTE;
        world.sweep();
        world.finish(HOUR).await;
        assert_eq!(world.scripts.executions.lock().len(), 20);
    });
}

#[test]
fn schedules_go_on_after_the_clock_was_a_day_ahead() {
    for host in [Host::Local, Host::Aws] {
        simulate(async {
            let files = [
                ("schedules/s.yaml", "cron: '*/10 * * * *'\noverlap: allow\nscript: job.js"),
                ("job.js", ""),
            ];
            let world = World::running_on(host, 0, &files).await;
            sleep(5 * MINUTE).await;
            be_a_day_ahead_for_two_seconds(&world, async {}).await;
            let back = world.shared.now();
            sleep(2 * DAY).await;
            let ran = world.runs().into_iter().filter(|run| run.status() == Status::Completed);
            let mut ticks: Vec<_> = ran.filter_map(|run| run.origin.scheduled_at).collect();
            ticks.sort();
            assert!(ticks[0] <= back + 10 * MINUTE && ticks.len() == 288, "{host:?}: {} ticks", ticks.len());
            assert!(ticks.windows(2).all(|pair| pair[1] == pair[0] + 10 * MINUTE), "{host:?}");
        });
    }
}

#[test]
fn flow_control_goes_on_after_the_clock_was_a_day_ahead() {
    for rule in
        ["throttle: {limit: 1, period: 10s}", "rateLimit: {limit: 1, period: 10s}", "debounce: {period: 1s}"]
    {
        simulate(async {
            let world = World::running(
                0,
                &[("events/a.yaml", &format!("auth: none\nscript: job.js\n{rule}")), ("job.js", "")],
            )
            .await;
            be_a_day_ahead_for_two_seconds(&world, async {
                drop(world.start("/events/a", &json!({})).await)
            })
            .await;
            for _ in 0..3 {
                let id = world.start("/events/a", &json!({})).await;
                sleep(Duration::from_secs(15)).await;
                assert_eq!(world.run(&id).status(), Status::Completed, "{rule}");
            }
        });
    }
}
