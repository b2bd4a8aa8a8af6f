//! The deployed stack, while AWS fails it and while its queue holds rubbish.

mod aws {
    use aws_sdk_sqs::types::QueueAttributeName::VisibilityTimeout;
    use serde_json::{Value, json};

    use crate::crashes::{Senders, large_payload};
    use crate::ordering::KEYED;
    use crate::rules::aws::wake;
    use crate::site::{Host, Reply, Site, emulator, until};

    #[tokio::test]
    #[ignore = "needs tests/faults/emulator"]
    async fn every_accepted_run_completes_once_though_calls_are_throttled_failed_and_dropped() {
        let site = Site::start(Host::Aws, &KEYED);
        let senders = Senders::default();
        let outage = format!("{}/_outages/{}", emulator("PROXY"), site.project);
        Reply::to(site.http.put(&outage)).await;
        until(async || {
            senders.deliver(&site, &json!({})).await;
            senders.deliver(&site, &large_payload()).await;
            let counts = Reply::to(site.http.get(&outage)).await.json;
            let is_often = |count: &Value| count.as_u64().unwrap() >= 15;
            counts.as_object().unwrap().values().all(is_often).then_some(())
        })
        .await;
        Reply::to(site.http.delete(&outage)).await;

        // The stack's own rule would take up to a minute longer to sweep.
        for id in senders.last_runs() {
            until(async || {
                wake(&site, &json!({"sweep": true})).await;
                site.get(&format!("/runs/{id}?wait=5")).await.json["finishedAt"].as_str().map(drop)
            })
            .await;
        }
        senders.assert_each_ran_once(&site).await;
    }

    #[tokio::test]
    #[ignore = "needs tests/emulator"]
    async fn a_poison_message_is_dead_lettered_and_blocks_nothing() {
        let site = Site::start(Host::Aws, &KEYED);
        let senders = Senders::default();
        let sqs = aws_sdk_sqs::Client::new(&oncue_aws::operator_config().await);
        let url_of = async |queue: &str| {
            let listed = sqs.list_queues().queue_name_prefix(format!("{}-{queue}-", emulator("STACK")));
            listed.send().await.unwrap().queue_urls()[0].clone()
        };
        let queue = url_of("Queue").await;
        let dead_letters = url_of("DeadLetterQueue").await;

        // Five tries at the stack's own timeout take hours. Other tests' messages may come twice
        // meanwhile, as they always may.
        let read = sqs.get_queue_attributes().queue_url(&queue).attribute_names(VisibilityTimeout);
        let usual = read.send().await.unwrap().attributes;
        let change = sqs.set_queue_attributes().queue_url(&queue);
        change.clone().attributes(VisibilityTimeout, "2").send().await.unwrap();

        let poison = format!("poison for {}", site.project);
        sqs.send_message().queue_url(&queue).message_body(&poison).send().await.unwrap();
        senders.deliver(&site, &json!({})).await;
        let receive = sqs.receive_message().queue_url(&dead_letters);
        until(async || {
            receive.clone().send().await.unwrap().messages?.pop()?.body.filter(|body| *body == poison)
        })
        .await;
        change.set_attributes(usual).send().await.unwrap();
        senders.assert_each_ran_once(&site).await;
    }
}
