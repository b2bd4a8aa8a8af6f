//! One suite for every implementation of the ports, the simulation's included.

use std::sync::Arc;
use std::time::{Duration, Instant};

use bytes::Bytes;
use oncue_engine::ports::{
    Blobs, Expect, ITEM_BYTES, Index, Item, Key, ListQuery, Listing, Message, Queue, Secrets, Store, Write,
};
use oncue_model::Time;
use oncue_model::values::name::Name;
use oncue_model::values::secret::expose;

use crate::site::{Host, each, emulator, folder_of, until};
use oncue_local::memory::{MemoryBlobs, MemoryStore};

on_both_hosts!(store_conforms, blobs_conform, queue_conforms, secrets_conform);

async fn aws() -> Arc<aws_config::SdkConfig> {
    Arc::new(oncue_aws::operator_config().await)
}

async fn store_conforms(host: Host) {
    let folder = folder_of(&[]);
    match host {
        Host::Local => check_store(&oncue_local::EmbeddedStore::open(folder.path()).unwrap()).await,
        Host::Aws => check_store(&oncue_aws::DynamoStore::new(&aws().await, emulator("TABLE"))).await,
    }
}

async fn blobs_conform(host: Host) {
    let folder = folder_of(&[]);
    match host {
        Host::Local => check_blobs(&oncue_local::FileBlobs::new(folder.path().join("blobs"))).await,
        Host::Aws => check_blobs(&oncue_aws::S3Blobs::new(&aws().await, emulator("BUCKET"))).await,
    }
}

#[tokio::test]
async fn the_simulations_ports_conform() {
    check_store(&MemoryStore::default()).await;
    check_blobs(&MemoryBlobs::default()).await;
}

fn item(partition: &str, sort: &str, version: u64, index: Index) -> Item {
    Item { key: Key::new(partition, sort), version, data: Bytes::from(version.to_be_bytes().to_vec()), index }
}

async fn check_store(store: &dyn Store) {
    writes_are_conditional(store).await;
    ranges_are_ordered_and_bounded(store).await;
    what_is_due_is_found_page_by_page(store).await;
    lists_are_ordered_and_filtered(store).await;
}

async fn writes_are_conditional(store: &dyn Store) {
    let listing = Listing { list: "a#b".into(), position: "1".into(), labels: "x".into() };
    let index =
        Index { due: None, expires: Some(Time::from_millis(4_000_000_000_000)), listing: Some(listing) };
    let first = Item { data: vec![0xFF; ITEM_BYTES].into(), ..item("é/1", "a", u64::MAX, index) };
    let key = first.key.clone();
    let second = item("é/1", "a", 2, Index::default());
    assert_eq!(store.get(&key).await.unwrap(), None);
    assert_eq!(store.put(second.clone(), Expect::Version(1)).await.unwrap(), Write::Conflict(None));
    assert_eq!(store.put(first.clone(), Expect::Absent).await.unwrap(), Write::Done);
    for _ in 0..2 {
        assert_eq!(store.get(&key).await.unwrap().as_ref(), Some(&first));
        assert_eq!(
            store.put(second.clone(), Expect::Absent).await.unwrap(),
            Write::Conflict(Some(first.clone()))
        );
        assert_eq!(
            store.delete(&key, Expect::Version(2)).await.unwrap(),
            Write::Conflict(Some(first.clone()))
        );
        store.sync().await.unwrap();
    }
    let racers = each(2..34, 32, async |version| {
        store.put(Item { version, ..second.clone() }, Expect::Version(u64::MAX)).await
    })
    .await;
    assert_eq!(racers.into_iter().filter(|write| matches!(write, Ok(Write::Done))).count(), 1);
    let winner = store.get(&key).await.unwrap().unwrap().version;
    assert_eq!(store.delete(&key, Expect::Version(winner)).await.unwrap(), Write::Done);
    assert_eq!(store.delete(&key, Expect::Version(winner)).await.unwrap(), Write::Conflict(None));
    assert_eq!(store.delete(&key, Expect::Anything).await.unwrap(), Write::Done);
}

async fn ranges_are_ordered_and_bounded(store: &dyn Store) {
    for (partition, sort) in [("r", "b/2"), ("r", "a"), ("r", "b/é"), ("r", "b/1"), ("r", "c"), ("r2", "b/1")]
    {
        store.put(item(partition, sort, 1, Index::default()), Expect::Anything).await.unwrap();
    }
    for (prefix, from, limit, expected) in [
        ("", "", 9, &["a", "b/1", "b/2", "b/é", "c"][..]),
        ("b/", "", 2, &["b/1", "b/2"]),
        ("b/", "b/2", 9, &["b/2", "b/é"]),
        ("b/", "c", 9, &[]),
    ] {
        let found = store.range("r", prefix, from, limit).await.unwrap();
        assert_eq!(found.iter().map(|item| &item.key.sort).collect::<Vec<_>>(), expected);
    }
}

async fn what_is_due_is_found_page_by_page(store: &dyn Store) {
    let due = |n: u64, at: Option<i64>| {
        item(&format!("d{n}"), "d", n, Index { due: at.map(Time::from_millis), ..Index::default() })
    };
    each(0..2000, 16, async |n| store.put(due(n, Some(1000 + n as i64 / 10)), Expect::Absent).await.unwrap())
        .await;
    store.sync().await.unwrap();
    store.put(due(0, None), Expect::Anything).await.unwrap();
    store.put(due(1, Some(9999)), Expect::Anything).await.unwrap();
    store.delete(&due(2, None).key, Expect::Anything).await.unwrap();
    let mut found = Vec::new();
    let mut cursor = None;
    loop {
        let page = store.due(Time::from_millis(1189), cursor).await.unwrap();
        found.extend(page.items.iter().map(|key| key.partition[1..].parse::<u64>().unwrap()));
        cursor = page.next;
        if cursor.is_none() {
            break;
        }
    }
    found.sort();
    assert_eq!(found, (3..1900).collect::<Vec<_>>());
}

async fn lists_are_ordered_and_filtered(store: &dyn Store) {
    let listed = |list: &str, n: u64, labels: &str| {
        let listing = Listing { list: list.into(), position: format!("{n:03}"), labels: labels.into() };
        item(
            &format!("{list}/{n}"),
            "l",
            n,
            Index { due: n.is_multiple_of(5).then_some(Time::NEVER), expires: None, listing: Some(listing) },
        )
    };
    for (list, labels) in [("l", "old"), ("l2", "AB")] {
        each(0..150, 16, async |n| store.put(listed(list, n, labels), Expect::Anything).await.unwrap()).await;
    }
    store.sync().await.unwrap();
    each(0..150, 16, async |n| {
        store.put(listed("l", n, ["AB", "A"][n as usize % 2]), Expect::Anything).await.unwrap()
    })
    .await;
    for (labels, only_due, step) in
        [(&[][..], false, 1), (&["A", "B"], false, 2), (&["B"], true, 10), (&["old"], false, 1000)]
    {
        let labels = labels.iter().map(|label| label.to_string()).collect();
        let mut query = ListQuery {
            list: "l".into(),
            from: "010".into(),
            before: "140".into(),
            labels,
            only_due,
            limit: 3,
        };
        let mut found = Vec::new();
        loop {
            let page = store.list(&query).await.unwrap();
            assert!(page.items.len() <= 3);
            found.extend(page.items.iter().map(|item| item.version));
            let Some(next) = page.next else { break };
            query.before = next;
        }
        assert_eq!(found, (10..140).rev().filter(|n| n % step == 0).collect::<Vec<_>>());
    }
}

async fn check_blobs(blobs: &dyn Blobs) {
    assert_eq!(blobs.get("a/b/c").await.unwrap(), None);
    for (name, data) in [
        ("a/b/c", &b"old"[..]),
        ("a/b/c", b"\xFF\0"),
        ("a/b/d/e", b""),
        ("a/bc/d", b"stays"),
        ("a/f", b"goes"),
    ] {
        blobs.put(name, Bytes::from_static(data)).await.unwrap();
        assert_eq!(blobs.get(name).await.unwrap().as_deref(), Some(data));
    }
    for _ in 0..2 {
        blobs.delete_folder("a/b").await.unwrap();
        blobs.delete("a/f").await.unwrap();
    }
    let left =
        each(["a/b/c", "a/b/d/e", "a/bc/d", "a/f"], 1, async |name| blobs.get(name).await.unwrap().is_some())
            .await;
    assert_eq!(left, [false, false, true, false]);
}

async fn queue_conforms(host: Host) {
    async fn check(queue: &dyn Queue, receive: impl AsyncFn() -> String) {
        let began = Instant::now();
        let delay = Duration::from_millis(1200);
        let lane = Some(oncue_engine::ports::Lane { project: 1, trigger: 2 });
        queue.send(Message { body: "later".into(), lane, is_wake_up: true }, delay).await.unwrap();
        queue
            .send(Message { body: "now é".into(), lane: None, is_wake_up: false }, Duration::ZERO)
            .await
            .unwrap();
        let mut received = each(0..2, 1, async |_| (receive().await, began.elapsed())).await;
        received.sort();
        assert_eq!([&received[0].0, &received[1].0], ["later", "now é"]);
        assert!(received[0].1 >= delay);
    }
    if host == Host::Local {
        let queue = oncue_local::MemoryQueue::default();
        return check(&queue, async || {
            queue.receive(oncue_engine::ports::Capacity::new(1)).await.body.clone()
        })
        .await;
    }
    let config = aws().await;
    let url = emulator("QUEUE_URL");
    let request = aws_sdk_sqs::Client::new(&config).receive_message().queue_url(&url).visibility_timeout(600);
    let receive = async || until(async || request.clone().send().await.unwrap().messages?.pop()?.body).await;
    check(&oncue_aws::SqsQueue::new(&config, url), receive).await;
}

async fn secrets_conform(host: Host) {
    let folder = folder_of(&[(
        ".env",
        "\u{feff}# note\r\nexport KEPT = pa$s#word # why\r\nPEM='a\r\nb'\r\nSET=old\r\n",
    )]);
    let secrets: Box<dyn Secrets> = match host {
        Host::Local => Box::new(oncue_local::EnvSecrets::new(folder.path(), folder.path())),
        Host::Aws => Box::new(oncue_aws::SsmSecrets::new(&aws().await, "spare".into())),
    };
    let project = Name::default_project();
    let name = "SET".parse().unwrap();
    let get = async |name: &str| {
        secrets.get(&project, &name.parse().unwrap()).await.unwrap().map(|value| expose(&value).to_owned())
    };
    assert_eq!(get("ABSENT").await, None);
    let mut rng = fastrand::Rng::with_seed(4);
    for _ in 0..30 {
        let value: String = (0..rng.usize(1..9))
            .map(|_| rng.choice("\"'\\n\n\r $#=é".chars().collect::<Vec<_>>()).unwrap())
            .collect();
        secrets.set(&project, &name, &value.as_str().into()).await.unwrap();
        assert_eq!(get("SET").await, Some(value));
    }
    if host == Host::Local {
        assert_eq!([get("KEPT").await.unwrap(), get("PEM").await.unwrap()], ["pa$s#word", "a\nb"]);
    }
}
