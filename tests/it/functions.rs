//! Lambda events, given to the functions' handlers in this process.

use std::path::Path;

use oncue_aws::lambda::{Batch, work_batch};
use oncue_engine::Deadline;
use serde_json::{Value, json};

use crate::sim::World;

fn quickstart() -> World {
    let read = |path| {
        std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("examples/quickstart").join(path))
    };
    let world = World::new(
        0,
        &[("events/github.yaml", &read("events/github.yaml").unwrap()), ("scripts/triage.js", "")],
    );
    world.set_secret(read(".env").unwrap().trim().split_once('=').unwrap().1);
    world
}

async fn status_of(router: axum::Router, event: &str) -> u16 {
    let request = lambda_http::request::from_str(event).unwrap();
    lambda_http::Service::call(&mut router.into_service(), request).await.unwrap().status().as_u16()
}

#[tokio::test]
async fn the_sample_requests_are_answered() {
    let engine = quickstart().publish().await;
    assert_eq!(
        status_of(oncue_web::intake(engine.clone()), include_str!("../../events/intake.json")).await,
        202
    );
    assert_eq!(status_of(oncue_web::api(engine), include_str!("../../events/api.json")).await, 200);
}

#[tokio::test]
async fn only_the_failed_message_of_a_batch_comes_back() {
    let world = quickstart();
    let sample: Value = serde_json::from_str(include_str!("../../events/worker.json")).unwrap();
    let record = |n: usize| {
        let mut record = sample["Records"][n % 2].clone();
        record["messageId"] = json!(n.to_string());
        record["body"] = if n == 7 { json!("poison") } else { record["body"].clone() };
        record
    };
    let batch = serde_json::from_value(json!({"Records": (0..10).map(record).collect::<Vec<_>>()})).unwrap();
    let reply = work_batch(&world.worker(world.publish().await), batch, 4, &Deadline::default(), None).await;
    assert_eq!(json!(reply), json!({"batchItemFailures": [{"itemIdentifier": "7"}]}));
}

mod with_samples {
    use oncue_aws::lambda::wake;
    use oncue_model::Json;

    use super::*;
    use crate::samples;

    #[tokio::test]
    #[ignore = "needs ONCUE_SAMPLES"]
    async fn the_runtimes_own_samples_are_understood() {
        let engine = quickstart().publish().await;
        let mut kinds = Vec::new();
        for file in samples::files("lambda") {
            let name = file.file_name().unwrap().to_str().unwrap();
            let kind = name.split('-').next().unwrap();
            let event = std::fs::read_to_string(&file).unwrap();
            match kind {
                "apigw" => assert_eq!(status_of(oncue_web::api(engine.clone()), &event).await, 404, "{name}"),
                "eventbridge" => {
                    let event = Json::parse(event.as_bytes()).unwrap();
                    let reply = wake(&engine, &event, &Deadline::default()).await.unwrap();
                    assert_eq!(reply.read::<Value>().unwrap(), json!({"schedules": 0}), "{name}");
                }
                "sqs" => assert!(serde_json::from_str::<Batch>(&event).is_ok(), "{name}"),
                _ => panic!("{name} is a kind of event that this test does not check"),
            }
            kinds.push(kind.to_owned());
        }
        kinds.dedup();
        assert_eq!(kinds, ["apigw", "eventbridge", "sqs"]);
    }
}
