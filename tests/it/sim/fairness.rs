//! A stack's workers, beside a trigger whose runs hang.

use std::time::Duration;

use oncue_model::values::outcome::Status;
use oncue_model::values::time::{DAY, MINUTE};
use serde_json::json;
use tokio::time::sleep;

use super::{World, simulate};

#[test]
fn a_trigger_whose_runs_hang_leaves_a_worker_for_the_others_and_loses_nothing() {
    simulate(async {
        let files = [
            ("events/hangs.yaml", "auth: none\nscript: job.js"),
            ("events/quiet.yaml", "auth: none\nscript: job.js"),
            ("schedules/s.yaml", "cron: '1-9 0 1 1 *'\nscript: job.js"),
            ("job.js", ""),
        ];
        let world = World::with_fleet(4, &files).await;
        for _ in 0..60 {
            world.start("/events/hangs", &json!({"seconds": 600})).await;
            sleep(Duration::from_secs(4)).await;
        }
        let quiet = world.start("/events/quiet", &json!({})).await;
        sleep(Duration::from_secs(2)).await;
        assert_eq!(world.run(&quiet).status(), Status::Completed);
        sleep(6 * MINUTE).await;
        let ticks = world.runs().into_iter().filter(|run| run.origin.scheduled_at.is_some());
        assert_eq!(ticks.map(|run| run.status()).collect::<Vec<_>>(), [Status::Completed; 9]);

        world.finish(DAY).await;
        assert_eq!(world.scripts.executions.lock().len(), 60 + 1 + 9);
    });
}
