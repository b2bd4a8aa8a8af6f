//! The data folder under a steady load, over months of a moved clock.

mod slow {
    use std::sync::Arc;

    use oncue_engine::Deadline;
    use oncue_engine::dispatch::Start;
    use oncue_engine::ports::{Clock, Ports, System};
    use oncue_engine::run::RunRef;
    use oncue_engine::{Engine, Tuning};
    use oncue_local::{EmbeddedStore, EnvSecrets, FileBlobs, MemoryQueue};
    use oncue_model::project::Project;
    use oncue_model::project::bundle::Bundle;
    use oncue_model::values::envelope::{Attachment, MediaType, Source};
    use oncue_model::values::time::DAY;
    use oncue_model::{Json, Time};
    use parking_lot::Mutex;

    struct Moved(Mutex<Time>);

    impl Clock for Moved {
        fn now(&self) -> Time {
            *self.0.lock()
        }
    }

    #[tokio::test]
    #[ignore = "slow"]
    async fn a_data_folder_stops_growing() {
        let folder = tempfile::tempdir().unwrap();
        let clock = Arc::new(Moved(System.now().into()));
        let store = Arc::new(EmbeddedStore::open(&folder.path().join("store")).unwrap());
        let ports = Ports {
            store: store.clone(),
            queue: Arc::new(MemoryQueue::default()),
            blobs: Arc::new(FileBlobs::new(folder.path().join("blobs"))),
            secrets: Arc::new(EnvSecrets::new(folder.path(), folder.path())),
            rules: None,
            clock: clock.clone(),
            entropy: Arc::new(System),
        };
        let engine = Engine::new(
            ports,
            Tuning { revision_ttl: DAY, secret_ttl: DAY, documents: true, retry_budget: DAY },
        );
        let mut bundle = Bundle::default();
        for (path, text) in
            [("oncue.yaml", "retentionDays: 7"), ("events/a.yaml", "auth: none\nscript: a.js"), ("a.js", "")]
        {
            bundle.add("", path.parse().unwrap(), text.into());
        }
        let project = engine.publisher.publish(&Project::compile(bundle.id(), bundle).0).await.unwrap();
        let action = &project.events["a"].trigger.as_ref().unwrap().action.action;
        let payload =
            Json::of(&std::iter::repeat_with(fastrand::alphanumeric).take(30_000).collect::<String>());

        let mut sizes = Vec::new();
        for day in 0..120 {
            for n in 0..250 {
                let mut start =
                    Start::new(action.clone(), "event:a".parse().unwrap(), Source::Webhook, payload.clone());
                start.keys.idempotency = Some(format!("{day}/{n}"));
                start.attachments.extend((n == 0).then(|| Attachment {
                    media_type: MediaType::bytes(),
                    filename: None,
                    data: vec![0; 1 << 20].into(),
                }));
                let run = RunRef {
                    project: project.name().clone(),
                    id: engine.dispatcher.dispatch(&project, start).await.unwrap().run_id,
                };
                engine.runs.cancel_if_unfinished(&run).await.unwrap();
            }
            *clock.0.lock() = engine.now() + DAY;
            engine.sweeper.sweep(&Deadline::default()).await.unwrap();
            store.expire(engine.now()).await.unwrap();
            let files = walkdir::WalkDir::new(folder.path())
                .into_iter()
                .flatten()
                .filter_map(|file| file.metadata().ok());
            sizes.push(files.map(|file| file.len()).sum::<u64>() >> 20);
        }
        // 800 MiB were written, of which 55 are kept at a time.
        assert!(sizes[60..].iter().all(|size| *size < 600), "{sizes:?} MiB");
    }
}
