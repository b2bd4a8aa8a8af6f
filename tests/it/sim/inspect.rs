//! Looking at the simulation from outside, and waiting for it.

use std::time::Duration;

use oncue_engine::Record;
use oncue_engine::Saved;
use oncue_engine::run::LogCursor;
use oncue_engine::run::Run;
use oncue_engine::run::RunRef;
use oncue_engine::run::Stored;
use oncue_engine::waits::InboxItem;
use oncue_model::Json;
use oncue_model::values::conversation::{AgentCheckpoint, Message};
use oncue_model::values::name::Name;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::{DAY, HOUR};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{World, invariants};

impl World {
    pub fn pick(&self, limit: u64) -> u64 {
        self.shared.rng.lock().u64(..limit)
    }

    fn records<T: Record>(&self, sort: &str) -> Vec<T> {
        let items = self.shared.store.items.lock();
        items
            .values()
            .filter(|item| item.key.sort == sort)
            .map(|item| Saved::<T>::decode(item.clone()).unwrap().into_inner())
            .collect()
    }

    /// Oldest first.
    pub fn runs(&self) -> Vec<Run> {
        let mut runs = self.records::<Run>("run");
        runs.sort_by_key(|run| run.envelope.received_at);
        runs
    }

    pub fn run(&self, id: &str) -> Run {
        let key = RunRef { project: Name::default_project(), id: id.parse().unwrap() }.key();
        Saved::<Run>::decode(self.shared.store.items.lock().get(&key).expect("the run is there").clone())
            .unwrap()
            .into_inner()
    }

    /// The run as the API shows it.
    pub async fn view(&self, id: &str) -> Value {
        let run = &self.run(id);
        Json::of(&self.insist(|engine| async move { engine.views.run(run).await }).await).read().unwrap()
    }

    pub async fn events(&self, run: &Run) -> Vec<Value> {
        let page =
            self.insist(|engine| async move { engine.views.events(run, LogCursor::default()).await }).await;
        Json::of(&page.events).read().unwrap()
    }

    pub async fn conversation(&self, run: &Run) -> Vec<Message> {
        self.insist(|engine| async move {
            let checkpoint = engine.run_data.checkpoint::<AgentCheckpoint<Stored>>(run).await?;
            engine
                .run_data
                .linked_entries(&run.reference(), checkpoint.and_then(|own| own.conversation))
                .await
        })
        .await
    }

    pub async fn states_passed(&self, id: &str) -> Vec<String> {
        let ended =
            self.events(&self.run(id)).await.into_iter().filter(|event| event["type"] == "TASK_ENDED");
        ended.map(|event| event["payload"]["state"].as_str().unwrap().to_owned()).collect()
    }

    async fn wait(&self, within: Duration, holds: impl Fn() -> bool) {
        let began = Instant::now();
        while !holds() {
            invariants::assert_none_broken();
            assert!(
                began.elapsed() < within,
                "it is stuck: {:#?}",
                self.runs().iter().find(|run| !run.has_ended())
            );
            sleep((began.elapsed() / 2).clamp(Duration::from_secs(1), within / 8)).await;
        }
        // As a reply would, this tells of nothing that a crash could undo.
        self.shared.sync();
        invariants::assert_none_broken();
    }

    pub async fn until(&self, holds: impl Fn() -> bool) {
        self.wait(12 * HOUR, holds).await
    }

    /// Lets time pass until every run has ended and been finalized.
    pub async fn finish(&self, within: Duration) {
        self.wait(within, || invariants::unfinished() == 0).await
    }

    /// How many requests to this path have reached the outside.
    pub fn calls(&self, path: &str) -> usize {
        self.scripts.requests.lock().iter().filter(|asked| *asked == path).count()
    }

    /// Starts runs until one completes, and gives its output.
    pub async fn succeed(&self, path: &str, body: &Value) -> Value {
        for _ in 0..100 {
            let id = self.start(path, body).await;
            self.until(|| self.run(&id).has_ended()).await;
            if self.run(&id).status() == Status::Completed {
                return self.view(&id).await["output"].clone();
            }
        }
        panic!("it never succeeded: {:?}", self.runs().last())
    }

    /// Answers the run's question, unless it ends without one.
    pub async fn approve(&self, id: &str) {
        let question =
            || self.records::<InboxItem>("item").into_iter().find(|item| item.run.id.to_string() == id);
        self.until(|| question().is_some() || self.run(id).has_ended()).await;
        if let Some(item) = question() {
            self.post(&format!("/inbox/{}/answer", item.id), &json!({"approved": true})).await;
        }
    }

    /// After the retention, only the project itself may be left, and a key queue that a dead process
    /// joined for a run that had ended.
    pub async fn assert_nothing_is_left(&self) {
        self.shared.plan.lock().quiet = true;
        sleep(36 * DAY).await;
        self.shared.plan.lock().rate = 0.0;
        sleep(3 * DAY).await;
        let items = self.shared.store.items.lock();
        let left: Vec<_> = items
            .keys()
            .filter(|key| {
                !["project/", "schedules/", "workspaces/", "documents/", "definitions/", "line/"]
                    .iter()
                    .any(|own| key.partition.starts_with(own))
            })
            .collect();
        assert!(left.is_empty(), "items were left behind: {left:?}");
        assert_eq!(self.shared.blobs.0.lock().keys().next(), None, "a file is left without a run");
        invariants::assert_none_broken();
    }
}
