//! What each kind of function does with its invocations.

use std::sync::Arc;

use futures_util::StreamExt;
use lambda_http::{Request, Service};
pub use lambda_runtime::Error;
use lambda_runtime::{Context, LambdaEvent, service_fn};
use oncue_engine::flow::FleetMember;
use oncue_engine::messages::Subject;
use oncue_engine::schedules::Waker;
use oncue_engine::worker::Worker;
use oncue_engine::{Deadline, Engine};
use oncue_model::{Json, Time, json};
use serde::{Deserialize, Serialize};
use tracing_subscriber::prelude::*;

use crate::client::function_config;
use crate::{Stack, metrics};

/// The one function that executes runs.
pub const WORKER: &str = "oncue-worker";

/// Sets up logging, and gives the engine of the stack that this function is part of.
pub async fn engine(function: &'static str) -> Result<Arc<Engine>, Error> {
    let filter = tracing_subscriber::filter::Targets::new()
        .with_target("oncue", tracing::Level::WARN)
        .with_default(tracing::Level::ERROR);
    tracing_subscriber::registry()
        .with(tracing_subscriber::fmt::layer().json().flatten_event(true).with_span_list(false))
        .with(filter)
        .init();
    let stack = Stack::from_environment()?;
    let config = Arc::new(function_config(function).await);
    Ok(stack.engine(&config, function == WORKER))
}

fn deadline(context: &Context) -> Deadline {
    Deadline::at(Time::from_millis(i64::try_from(context.deadline).unwrap_or(i64::MAX)))
}

/// Answers API Gateway's events with `routes`. `prepare` may change each request first.
pub async fn serve_http(
    engine: Arc<Engine>,
    routes: fn(Arc<Engine>) -> axum::Router,
    prepare: fn(&mut Request) -> Result<(), Error>,
) -> Result<(), Error> {
    let router = routes(engine.clone());
    let handle = async |mut request: Request| -> Result<_, Error> {
        prepare(&mut request)?;
        let response = router.clone().call(request).await?;
        metrics::publish(&engine);
        Ok(response)
    };
    lambda_http::run(service_fn(&handle)).await
}

#[derive(Deserialize)]
pub struct Batch {
    #[serde(rename = "Records")]
    records: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Message {
    message_id: String,
    body: String,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct BatchReply {
    batch_item_failures: Vec<Failure>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Failure {
    item_identifier: String,
}

/// Works on `capacity` messages at a time, so that a slow run does not hold up the rest.
/// The reply lists those that have failed, which SQS delivers again.
pub async fn work_batch(
    worker: &Worker,
    batch: Batch,
    capacity: usize,
    deadline: &Deadline,
    member: Option<&FleetMember>,
) -> BatchReply {
    let handle = async |message: Message| {
        let error = worker.handle(&message.body, deadline, member).await.err()?;
        tracing::error!(id = message.message_id, %error, "a message goes back to the queue");
        Some(Failure { item_identifier: message.message_id })
    };
    let results: Vec<_> =
        futures_util::stream::iter(batch.records).map(&handle).buffer_unordered(capacity).collect().await;
    BatchReply { batch_item_failures: results.into_iter().flatten().collect() }
}

/// A number from the function's environment.
pub fn setting(name: &str) -> Result<usize, Error> {
    Ok(std::env::var(name).map_err(|error| format!("{name}: {error}"))?.parse()?)
}

/// Handles batches from SQS, as one of at most `workers` instances that each execute `capacity` runs at once.
pub async fn serve_queue(worker: Worker, capacity: usize, workers: usize) -> Result<(), Error> {
    let handle = async |event: LambdaEvent<Batch>| {
        let fleet = &worker.engine.fleet;
        let member = fleet.member(workers);
        let deadline = deadline(&event.context);
        let batch = work_batch(&worker, event.payload, capacity, &deadline, Some(&member));
        let reply = fleet.occupy(&member, batch).await;
        metrics::publish(&worker.engine);
        Ok::<_, Error>(reply)
    };
    lambda_runtime::run(service_fn(&handle)).await
}

/// Takes the sweep's rule, a schedule's rule, or the event of an operator's own rule.
pub async fn wake(engine: &Engine, event: &Json, deadline: &Deadline) -> oncue_engine::Result<Json> {
    if json::at(event.raw(), &["sweep"]).is_some() {
        let swept = engine.sweeper.sweep(deadline).await?;
        if swept.failed > 0 {
            // The function fails, which sets off an alarm.
            let message = format!("the sweep could not finish {} items", swept.failed);
            return Err(oncue_engine::Error::Unavailable(message.into()));
        }
        return Ok(Json::of(&swept));
    }
    // A rule that `apply` made sends its subject under `ownRule`, and its event shows that it is enabled.
    // The same subject from any other rule only wakes the schedule, as the sweep would.
    let own = json::at(event.raw(), &["ownRule"]);
    if let Ok(Subject::Schedule { schedule, .. }) = serde_json::from_str(own.unwrap_or(event.raw()).get()) {
        let waker = if own.is_some() { Waker::Rule } else { Waker::Sweep };
        engine.schedules.tick(&schedule, waker).await?;
        return Ok(Json::empty_object());
    }
    let schedules = engine.schedules.on_rule_event(event).await?;
    if schedules == 0 {
        tracing::warn!("an event came from a rule that no enabled schedule names under `rule`");
    }
    Ok(Json::object([("schedules", schedules)]))
}

pub async fn serve_rules(engine: Arc<Engine>) -> Result<(), Error> {
    let handle = async |event: LambdaEvent<Json>| -> Result<Json, Error> {
        let payload = Json::parse(event.payload.text().as_bytes())?;
        let reply = wake(&engine, &payload, &deadline(&event.context)).await;
        metrics::publish(&engine);
        Ok(reply?)
    };
    lambda_runtime::run(service_fn(&handle)).await
}
