//! What a project stores grows with what it keeps, and not with how often it writes.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use axum::response::IntoResponse;
use serde_json::{Value, json};
use walkdir::WalkDir;

use crate::downstream::Downstream;
use crate::mock::Mock;
use crate::site::{Host, Server, Site, each, folder_of, oncue, until};

on_both_hosts!(
    a_write_with_if_version_succeeds_only_on_that_version,
    writers_that_pass_the_version_they_read_lose_no_update,
    reminders_make_no_revision_and_fire,
);

const KIB: u64 = 1 << 10;

/// The space that the files under a folder of the site take on the disk.
fn disk_use(site: &Site, folder: &str) -> u64 {
    let entries = WalkDir::new(site.path().join(folder)).into_iter().flatten();
    entries.filter_map(|entry| entry.metadata().ok()).map(|file| file.blocks() * 512).sum()
}

/// Text that does not compress well.
fn noise(seed: u64, bytes: u64) -> String {
    let mut rng = fastrand::Rng::with_seed(seed);
    (0..bytes).map(|_| rng.alphanumeric()).collect()
}

async fn script_output(site: &Site, path: &str, params: Value) -> Value {
    site.output(&site.post("/scripts/run", &json!({"path": path, "params": params})).await.run()).await
}

const WRITE_MANY: (&str, &str) = (
    "write.js",
    "for (let n = 0; n < 40; n++)
  oncue.tools.call('doc_write', {path: `seen/${oncue.params.writer}-${n}.txt`, content: 'thirteen byte'})",
);
const SIZES: (&str, &str) = (
    "sizes.js",
    "oncue.tools.call('doc_list', {prefix: 'seen/'}).documents.map((document) => document.size)",
);

#[tokio::test]
async fn small_documents_written_at_once_take_little_space() {
    const DOCUMENTS: u64 = 8 * 40;
    let site = Site::start(Host::Local, &[WRITE_MANY, SIZES]);
    let before = disk_use(&site, ".oncue");
    each(0..8, 8, async |writer| script_output(&site, "write.js", json!({"writer": writer})).await).await;

    let growth = disk_use(&site, ".oncue").saturating_sub(before);
    assert!(growth < DOCUMENTS * 4 * KIB, "{} KiB", growth / KIB);
    assert_eq!(
        script_output(&site, "sizes.js", json!({})).await["value"],
        json!(vec![13; DOCUMENTS as usize])
    );
}

const WRITE_IF: (&str, &str) = (
    "write.js",
    "const write = (content, ifVersion) => {
  try { return oncue.tools.call('doc_write', {path: 'state.txt', content, ifVersion}).version }
  catch (error) { return `${error.outcome} at ${error.version}` }
};
const writes = [write('a', 0), write('b', 0), write('c', 1), write('d', 1), write('e'), write('f', 9)];
const {content, version} = oncue.tools.call('doc_read', {path: 'state.txt'});
return {writes, content, version}",
);

async fn a_write_with_if_version_succeeds_only_on_that_version(host: Host) {
    let site = Site::start(host, &[WRITE_IF]);
    let writes = json!([1, "business_error at 1", 2, "business_error at 2", 3, "business_error at 3"]);
    assert_eq!(
        script_output(&site, "write.js", json!({})).await,
        json!({"writes": writes, "content": "e", "version": 3})
    );
}

const RESET: (&str, &str) = ("reset.js", "oncue.tools.call('doc_write', {path: 'count.txt', content: '0'})");
const INCREMENT: (&str, &str) = (
    "increment.js",
    "for (;;) {
  const {content, version} = oncue.tools.call('doc_read', {path: 'count.txt'});
  oncue.require('post')('/read');
  try {
    return oncue.tools.call('doc_write', {path: 'count.txt', content: `${+content + 1}`, ifVersion: version});
  } catch (error) {
    if (error.version === undefined) throw error;
  }
}",
);
const COUNT: (&str, &str) = ("count.js", "oncue.doc.read('count.txt')");

async fn writers_that_pass_the_version_they_read_lose_no_update(host: Host) {
    let downstream = Downstream::start();
    let site = downstream.site(host, &[RESET, INCREMENT, COUNT]);
    script_output(&site, "reset.js", json!({})).await;
    downstream.hold("/read");
    let start = json!({"path": "increment.js", "timeoutSeconds": 600});
    let ids = each(0..2, 1, async |_| site.post("/scripts/run", &start).await.run()).await;

    // Both have read the same version, so one of them must read again.
    downstream.receives("/read", 2).await;
    downstream.release("/read");
    each(&ids, 1, async |id| site.output(id).await).await;
    assert_eq!(script_output(&site, "count.js", json!({})).await["value"], "2");
    assert_eq!(downstream.calls("/read"), 3);
}

const REMIND: [(&str, &str); 2] = [
    (
        "workflows/remind.yaml",
        "start: create
states:
  create:
    type: script_task
    path: remind.js
    timeoutSeconds: 600
    params: {name: '${params.name}', at: '${params.at}', count: '${params.count}'}
    on: {success: done}
  done: {type: terminal}",
    ),
    (
        "remind.js",
        "const {name, at, count} = oncue.params;
for (let n = 0; n < count; n++)
  oncue.tools.call('scheduler_create', {
    name: `${name}-${n}`,
    definition: {at, script: 'call.js', params: {path: `/remind/${name}`}},
  })",
    ),
];
const FAR_OFF: &str = "2099-03-01T08:00";
/// A time in the past fires at once.
const PAST: &str = "2020-03-01T08:00";

async fn create_reminders(site: &Site, name: &str, at: &str, count: usize) {
    site.output(&site.workflow("remind", json!({"name": name, "at": at, "count": count})).await).await;
}

/// The number of schedules on each page of the list.
async fn schedule_pages(site: &Site) -> Vec<usize> {
    let mut pages = Vec::new();
    let mut query = String::new();
    loop {
        let page = site.get(&format!("/schedules{query}")).await.json;
        pages.push(page["schedules"].as_array().unwrap().len());
        let Some(cursor) = page["cursor"].as_str() else { return pages };
        query = format!(
            "?cursor={}",
            url::form_urlencoded::byte_serialize(cursor.as_bytes()).collect::<String>()
        );
    }
}

async fn reminders_make_no_revision_and_fire(host: Host) {
    let downstream = Downstream::start();
    let site = downstream.site(host, &REMIND);
    let before = site.get("/project").await.json;
    create_reminders(&site, "later", FAR_OFF, 2).await;
    create_reminders(&site, "now", PAST, 1).await;

    site.output(
        until(async || site.runs("trigger=scheduler:now-0").await.pop()).await["id"].as_str().unwrap(),
    )
    .await;
    assert_eq!([downstream.calls("/remind/now"), downstream.calls("/remind/later")], [1, 0]);
    let after = site.get("/project").await.json;
    assert_eq!([&after["revision"], &after["earlier"]], [&before["revision"], &before["earlier"]]);
}

fn site_of_1_mib(downstream: &Downstream) -> Site {
    downstream.site(Host::Local, &[REMIND[0], REMIND[1], ("catalogue.txt", &noise(1, 1024 * KIB))])
}

#[tokio::test]
async fn reminders_made_at_once_do_not_copy_the_project() {
    let downstream = Downstream::start();
    let site = site_of_1_mib(&downstream);
    let before = disk_use(&site, ".oncue");
    each(0..10, 10, async |order| create_reminders(&site, &format!("order{order}"), FAR_OFF, 1).await).await;

    let growth = disk_use(&site, ".oncue").saturating_sub(before);
    assert!(growth < 512 * KIB, "{} KiB", growth / KIB);
    assert_eq!(schedule_pages(&site).await, [10]);
}

#[tokio::test]
async fn a_loop_keeps_only_the_last_value_stored_under_a_name() {
    const REPLY_BYTES: u64 = 200 * KIB;
    let mock = Mock::start(|asked| {
        format!("{:02} {}", asked.number + 1, noise(asked.number as u64, REPLY_BYTES)).into_response()
    });
    let workflow = format!(
        "start: fetch
states:
  fetch:
    type: tool_task
    tool: http_request
    params: {{url: 'http://{}/page'}}
    storeAs: page
    on: {{success: more}}
  more: {{type: condition_task, transitions: [{{if: \"state.page.body.startsWith('30 ')\", to: ask}}, {{else: fetch}}]}}
  ask: {{type: gate_task, inbox: {{title: Done}}, on: {{approved: done}}}}
  done: {{type: terminal, result: {{body: '${{state.page.body}}'}}}}",
        mock.host
    );
    let config = format!("allowHosts: ['{}']", mock.host);
    let site = Site::start(Host::Local, &[("oncue.yaml", &config), ("workflows/pages.yaml", &workflow)]);
    let id = site.workflow("pages", json!({})).await;
    let question = site.question(&id).await;
    assert_eq!(mock.asked("/page").len(), 30);

    // With room for a few values whose deletion is under way.
    let stored = disk_use(&site, ".oncue/blobs");
    assert!(stored < 5 * REPLY_BYTES, "{} KiB", stored / KIB);
    assert_eq!(site.answer(&question, json!({"approved": true})).await.status, 200);
    let last = format!("30 {}", noise(29, REPLY_BYTES));
    assert!(site.output(&id).await["body"] == last, "the last reply was not kept");
}

/// Serves with `--watch` and with all output going to the file `log` in the project's folder.
async fn assert_only_an_edit_makes_a_revision(log: &str) {
    let mut site = Site::prepare(Host::Local, &[("a.js", "1")]);
    let log = site.path().join(log);
    let output = File::create(&log).unwrap();
    let mut command = oncue(&site.path(), &["serve", ".", "--port", "0", "--json", "--watch"]);
    command.stdout(output.try_clone().unwrap()).stderr(output);
    let server = site.server.insert(Server { process: command.spawn().unwrap(), url: String::new() });
    let startup = until(async || {
        let text = std::fs::read_to_string(&log).unwrap();
        let start = text.find('{')?;
        serde_json::Deserializer::from_str(&text[start..]).into_iter::<Value>().next()?.ok()
    })
    .await;
    server.url = startup["url"].as_str().unwrap().to_owned();
    let earlier_revisions = async || site.get("/project").await.json["earlier"].as_array().unwrap().len();
    // The folder is looked at several times in this time.
    let idle = Duration::from_millis(1500);

    tokio::time::sleep(idle).await;
    assert_eq!(earlier_revisions().await, 0);

    // Renamed into place, so that the server cannot see the file half written.
    let edited = folder_of(&[("a.js", "2")]);
    std::fs::rename(edited.path().join("a.js"), site.path().join("a.js")).unwrap();
    until(async || (earlier_revisions().await > 0).then_some(())).await;
    tokio::time::sleep(idle).await;
    assert_eq!(earlier_revisions().await, 1);
}

#[tokio::test]
async fn a_watching_server_makes_no_revision_of_nohup_out() {
    assert_only_an_edit_makes_a_revision("nohup.out").await;
}

#[tokio::test]
async fn a_watching_server_makes_no_revision_of_its_own_log() {
    assert_only_an_edit_makes_a_revision("server-output.txt").await;
}

mod slow {
    use super::*;

    #[tokio::test]
    #[ignore = "slow"]
    async fn thousands_of_reminders_are_small_are_listed_in_pages_and_hold_up_no_other() {
        let downstream = Downstream::start();
        let site = site_of_1_mib(&downstream);
        let before = disk_use(&site, ".oncue");
        for batch in 0..25 {
            create_reminders(&site, &format!("batch{batch}"), FAR_OFF, 100).await;
            let growth = disk_use(&site, ".oncue").saturating_sub(before);
            assert!(growth < (batch + 1) * 100 * 8 * KIB, "{} KiB after batch {batch}", growth / KIB);
        }
        let pages = schedule_pages(&site).await;
        assert!(pages.iter().sum::<usize>() == 2500 && pages.iter().all(|page| *page <= 1000), "{pages:?}");

        create_reminders(&site, "now", PAST, 1).await;
        downstream.receives("/remind/now", 1).await;
        assert_eq!(downstream.calls("/remind"), 1);
    }
}
