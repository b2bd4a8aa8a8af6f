//! Schedules on the real clock.

use oncue_engine::ports::{Clock, System};
use oncue_model::values::time::{DAY, HOUR};
use serde_json::{Value, json};

use crate::cli::{check, problems};
use crate::site::{Host, Site, folder_of, oncue, printed, until};

on_both_hosts!(
    ticks_within_a_minute_fire_by_themselves,
    a_schedule_is_fired_and_backfilled_by_hand,
    a_project_is_rolled_back_and_destroyed
);

pub const SCRIPT: (&str, &str) = ("a.js", "({at: oncue.context.scheduledAt, ...oncue.params})");

async fn ticks_within_a_minute_fire_by_themselves(host: Host) {
    let often = "cron: '*/2 * * * * *'\noverlap: allow\npayload: {a: 1}\nparams: {due: '${scheduledAt}'}\nscript: a.js";
    let mut site = Site::start(
        host,
        &[("schedules/often.yaml", often), ("schedules/past.yaml", "at: 2020-01-01\nscript: a.js"), SCRIPT],
    );
    let runs =
        until(async || Some(site.runs("trigger=scheduler:often").await).filter(|runs| runs.len() >= 3)).await;
    site.write(&[("schedules/often.yaml", &format!("{often}\nenabled: false"))]);
    site.deploy();
    for run in &runs {
        let at = &run["scheduledAt"];
        let output = site.output(run["id"].as_str().unwrap()).await;
        assert_eq!(output, json!({"at": at, "due": at, "payload": {"a": 1}}));
        assert!(run["createdAt"].as_str() >= at.as_str() && run["envelope"]["source"] == "cron");
    }
    let mut times: Vec<_> = runs
        .iter()
        .map(|run| run["scheduledAt"].as_str().unwrap().parse::<oncue_model::Time>().unwrap())
        .collect();
    times.sort();
    assert!(times.windows(2).all(|pair| pair[1].since(pair[0]).as_millis() == 2000));
    assert_eq!(site.runs("trigger=scheduler:past").await.len(), 1);
}

async fn a_schedule_is_fired_and_backfilled_by_hand(host: Host) {
    let hour = System.now().timestamp().as_second() / 3600 % 24;
    let site = Site::start(
        host,
        &[
            ("schedules/s.yaml", &format!("cron: 0 {} * * *\npayload: [1]\nscript: a.js", (hour + 12) % 24)),
            SCRIPT,
        ],
    );
    for (body, payload) in [(json!({}), json!([1])), (json!({"payload": 2}), json!(2))] {
        assert_eq!(site.output(&site.post("/schedules/s/fire", &body).await.run()).await["payload"], payload);
    }
    for deduplicated in [false, true] {
        let runs = site.succeed(&["backfill", "s", "--from", "3d"])["runs"].as_array().unwrap().clone();
        assert_eq!(runs.iter().map(|run| &run["deduplicated"]).collect::<Vec<_>>(), [deduplicated; 3]);
        assert_eq!(site.output(runs[2]["runId"].as_str().unwrap()).await["at"], runs[2]["scheduledAt"]);
    }
    let next = site.get("/schedules").await.json["schedules"][0]["next"].as_str().unwrap().parse().unwrap();
    assert!((System.now() + HOUR..System.now() + DAY).contains(&next));
    assert_eq!(site.post("/schedules/none/fire", &json!({})).await.status, 404);
}

async fn a_project_is_rolled_back_and_destroyed(host: Host) {
    let waits = (
        "events/e.yaml",
        "auth: none\nconcurrencyKey: k\nretry: {on: business_error, backoffSeconds: 3000}\nscript: v.js",
    );
    let mut site =
        Site::start(host, &[waits, ("v.js", "({success: !oncue.params.payload.block, v: 1})"), SCRIPT]);
    assert!(printed(&site.command(&["rollback"]).output().unwrap()).contains("no earlier revision"));
    site.write(&[("v.js", "({v: 2})"), ("schedules/s.yaml", "cron: '@yearly'\nscript: a.js")]);
    site.deploy();
    assert_eq!(site.output(&site.deliver("e", &json!({})).await.run()).await["v"], 2);
    site.succeed(&["rollback"]);
    assert_eq!(site.output(&site.deliver("e", &json!({})).await.run()).await["v"], 1);
    assert_eq!(site.get("/schedules").await.json["schedules"], json!([]));

    let blocked = site.deliver("e", &json!({"block": true})).await.run();
    site.deliver("e", &json!({"block": true})).await.run();
    assert!(!site.command(&["destroy"]).output().unwrap().status.success());
    site.succeed(&["destroy", "--yes"]);
    assert_eq!(
        [site.deliver("e", &json!({})).await.status, site.get(&format!("/runs/{blocked}")).await.status],
        [404, 404]
    );
    site.deploy();
    assert!(site.runs("").await.is_empty());
    site.output(&site.deliver("e", &json!({})).await.run()).await;
}

#[test]
fn check_next_and_rules_describe_a_schedule() {
    let folder = folder_of(&[
        ("schedules/s.yaml", "cron: 0 8 * * MON-FRI\ntimezone: europe/berlin\nscript: a.js"),
        SCRIPT,
    ]);
    let summary = check(folder.path())["definitions"][0]["summary"].to_string();
    assert!(
        ["08:00", "Monday", "Europe/Berlin", "next "].iter().all(|part| summary.contains(part)),
        "{summary}"
    );
    let json = |arguments: &[&str]| {
        serde_json::from_slice::<Value>(&oncue(folder.path(), arguments).output().unwrap().stdout).unwrap()
    };
    let next = json(&["next", "s", "--dir", ".", "--from", "2027-03-26T00:00:00Z", "--count", "2", "--json"]);
    assert_eq!(next, json!(["2027-03-26T07:00:00Z", "2027-03-29T06:00:00Z"]));
    let rules = json(&["rules", "."])["Resources"].as_object().unwrap().clone();
    assert_eq!(
        rules.values().map(|rule| &rule["Properties"]["ScheduleExpression"]).collect::<Vec<_>>(),
        ["cron(0 6-7 ? * 2-6 *)"]
    );
}

#[test]
fn check_names_the_field_that_is_wrong() {
    let files = [
        ("schedules/a.yaml", "script: a.js\ncron: 0 25 * * *\ntimezone: Berlin"),
        ("schedules/b.yaml", "script: a.js\nat: 01/02/2027"),
        SCRIPT,
    ];
    let folder = folder_of(&files);
    assert_eq!(
        problems(folder.path()),
        ["schedules/a.yaml:2 BAD_VALUE", "schedules/a.yaml:3 BAD_VALUE", "schedules/b.yaml:2 BAD_VALUE"]
    );
    let text = check(folder.path()).to_string();
    assert!(text.contains("the hour field, `25`") && text.contains("Europe/Berlin"), "{text}");
}
