//! Schedules as EventBridge rules, on the emulator.

pub mod aws {
    use std::sync::Arc;
    use std::time::Duration;

    use aws_sdk_eventbridge::Client;
    use aws_sdk_eventbridge::types::{PutEventsRequestEntry, Rule, RuleState, Target};
    use oncue_engine::ports::{Clock, System};
    use oncue_model::Time;
    use serde_json::{Value, json};
    use tokio::sync::Mutex;

    use crate::schedules::SCRIPT;
    use crate::site::{Host, Site, emulator, until};

    /// One test fills the bus to its quota, and others need room on it.
    static BUS: Mutex<()> = Mutex::const_new(());

    async fn bus() -> (Client, String) {
        let config = Arc::new(oncue_aws::operator_config().await);
        (Client::new(&config), oncue_aws::Stack::find(&config, &emulator("STACK")).await.unwrap().cron_arn)
    }

    async fn rules_of(site: &Site) -> Vec<Rule> {
        let client = bus().await.0;
        let mut rules = Vec::new();
        let mut token = None;
        loop {
            let page = client.list_rules().set_next_token(token).send().await.unwrap();
            rules.extend(
                page.rules
                    .unwrap()
                    .into_iter()
                    .filter(|rule| rule.description().unwrap_or_default().contains(&site.project)),
            );
            token = page.next_token;
            if token.is_none() {
                return rules;
            }
        }
    }

    /// Invokes the cron function, as a rule would.
    pub async fn wake(site: &Site, event: &Value) {
        let url = format!(
            "{}/2015-03-31/functions/{}/invocations",
            std::env::var("AWS_ENDPOINT_URL").unwrap(),
            bus().await.1
        );
        let signed = "AWS4-HMAC-SHA256 Credential=test/20270101/us-east-1/lambda/aws4_request, SignedHeaders=host, Signature=0";
        let reply = site.http.post(url).header("authorization", signed).json(event).send().await.unwrap();
        assert!(
            reply.status() == 200 && !reply.headers().contains_key("x-amz-function-error"),
            "{:?}",
            reply.text().await
        );
    }

    fn actions(applied: &Value) -> Vec<&str> {
        let rules = applied["changes"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|change| change["name"].as_str().unwrap().starts_with("rule "));
        rules.map(|change| change["action"].as_str().unwrap()).collect()
    }

    #[tokio::test]
    #[ignore = "needs tests/emulator"]
    async fn a_rule_fires_by_itself_once_and_a_disabled_one_stays_paused() {
        let every_minute = "cron: '* * * * *'\nscript: a.js";
        let site = Site::prepare(
            Host::Aws,
            &[
                ("schedules/going.yaml", every_minute),
                ("schedules/paused.yaml", "cron: '@yearly'\nscript: a.js"),
                SCRIPT,
            ],
        );
        let client = bus().await.0;
        let room = BUS.lock().await;
        assert_eq!(actions(&site.succeed(&["apply"])), ["create", "create"]);
        let paused =
            rules_of(&site).await.into_iter().find(|rule| rule.name().unwrap().contains("paused")).unwrap();
        client.disable_rule().set_name(paused.name.clone()).send().await.unwrap();
        site.write(&[("schedules/paused.yaml", every_minute)]);
        assert_eq!(actions(&site.succeed(&["apply"])), ["update"]);
        drop(room);
        assert_eq!(
            client.describe_rule().set_name(paused.name.clone()).send().await.unwrap().state,
            Some(RuleState::Disabled)
        );

        // The second is late enough for the sweep to have come by for the paused schedule's first tick.
        let runs =
            until(async || Some(site.runs("status=completed").await).filter(|runs| runs.len() >= 2)).await;
        let at = |run: &Value, field: &str| run[field].as_str().unwrap().parse::<Time>().unwrap();
        assert!(
            at(&runs[0], "createdAt") < at(&runs[0], "scheduledAt") + Duration::from_secs(60),
            "the sweep did it: {runs:#?}"
        );
        for event in [json!({"sweep": true}), json!({"schedule": {"project": site.project, "name": "going"}})]
        {
            tokio::join!(wake(&site, &event), wake(&site, &event));
        }
        let mut ticks: Vec<_> = site
            .runs("")
            .await
            .iter()
            .map(|run| (run["envelope"]["trigger"].to_string(), at(run, "scheduledAt")))
            .collect();
        let count = ticks.len();
        ticks.dedup();
        assert!(
            ticks.len() == count && ticks.iter().all(|(trigger, _)| trigger.contains("going")),
            "{ticks:?}"
        );
        site.succeed(&["destroy", "--yes"]);
        assert_eq!(rules_of(&site).await, []);
    }

    #[tokio::test]
    #[ignore = "needs tests/emulator"]
    async fn apply_repairs_its_own_rules_and_touches_no_other() {
        let yearly = "cron: '@yearly'\nscript: a.js";
        let site =
            Site::prepare(Host::Aws, &[("schedules/a.yaml", yearly), ("schedules/b.yaml", yearly), SCRIPT]);
        let client = bus().await.0;
        let _room = BUS.lock().await;
        assert_eq!(actions(&site.succeed(&["apply", "--dry-run"])), ["create", "create"]);
        assert_eq!(rules_of(&site).await, []);
        site.succeed(&["apply"]);
        // As an interrupted apply leaves a rule, and a stranger's rule with a name like ours.
        let ours = rules_of(&site).await[0].name.clone().unwrap();
        client.remove_targets().rule(&ours).ids("oncue").send().await.unwrap();
        let foreign = format!("{ours}9");
        client.put_rule().name(&foreign).schedule_expression("rate(300 days)").send().await.unwrap();
        assert_eq!(actions(&site.succeed(&["apply"])), ["update"]);
        assert!(actions(&site.succeed(&["apply"])).is_empty());

        std::fs::remove_dir_all(site.path().join("schedules")).unwrap();
        assert_eq!(actions(&site.succeed(&["apply"])), ["delete", "delete"]);
        site.succeed(&["rollback"]);
        assert_eq!(rules_of(&site).await.len(), 2);
        site.succeed(&["destroy", "--yes"]);
        assert!(
            rules_of(&site).await.is_empty() && client.describe_rule().name(foreign).send().await.is_ok()
        );
    }

    #[tokio::test]
    #[ignore = "needs tests/emulator"]
    async fn an_operators_own_rule_is_a_clock_or_a_source() {
        let clock = "rule: my-clock\npayload: [1]\nscript: a.js";
        let source = "rule: my-source\noverlap: allow\nscript: a.js";
        let site = Site::start(
            Host::Aws,
            &[("schedules/clock.yaml", clock), ("schedules/source.yaml", source), SCRIPT],
        );
        let (client, cron) = bus().await;
        let arn = client
            .put_rule()
            .name("my-clock")
            .schedule_expression("rate(300 days)")
            .send()
            .await
            .unwrap()
            .rule_arn;
        client.put_rule().name("my-source").event_pattern(r#"{"source": ["shop"]}"#).send().await.unwrap();
        client
            .put_targets()
            .rule("my-source")
            .targets(Target::builder().id("t").arn(cron).build().unwrap())
            .send()
            .await
            .unwrap();

        let tick = json!({
            "version": "0",
            "id": "tick-1",
            "detail-type": "Scheduled Event",
            "source": "aws.events",
            "account": "0",
            "time": "2027-01-01T08:00:00Z",
            "region": "us-east-1",
            "resources": [arn],
            "detail": {},
        });
        tokio::join!(wake(&site, &tick), wake(&site, &tick));
        let order = PutEventsRequestEntry::builder()
            .source("shop")
            .detail_type("order")
            .detail(r#"{"n": 7}"#)
            .build();
        client.put_events().entries(order).send().await.unwrap();
        let runs =
            until(async || Some(site.runs("status=completed").await).filter(|runs| runs.len() >= 2)).await;
        assert_eq!(runs[0]["output"], json!({"at": "2027-01-01T08:00:00.000Z", "payload": [1]}));
        assert_eq!(runs[1]["output"]["payload"]["detail"]["n"], 7);
        assert_eq!(site.runs("").await.len(), 2);
    }

    #[tokio::test]
    #[ignore = "needs tests/emulator"]
    async fn a_thousand_schedules_all_fire_past_the_quota() {
        let at = System.now() + Duration::from_secs(20);
        let paths = (0..1000).map(|n| format!("schedules/s{n}.yaml")).collect::<Vec<_>>();
        let definition = format!("at: {at}\nscript: a.js");
        let files: Vec<_> =
            paths.iter().map(|path| (path.as_str(), definition.as_str())).chain([SCRIPT]).collect();
        let site = Site::prepare(Host::Aws, &files);
        let room = BUS.lock().await;
        site.succeed(&["apply"]);
        let made = rules_of(&site).await.len();
        assert!(made <= 250 && (made > 200 || System.now() > at), "{made}");
        tokio::time::sleep(at.since(System.now())).await;
        site.succeed(&["apply"]);
        assert_eq!(rules_of(&site).await, []);
        drop(room);
        until(async || (site.runs("status=completed").await.len() == 1000).then_some(())).await;
        assert_eq!(site.runs("").await.len(), 1000);
    }
}
