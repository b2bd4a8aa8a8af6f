//! A workflow that waits gets the deliveries that came after it was accepted: none from before, and
//! none is lost.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::process::Signal;
use serde_json::json;

use crate::site::{Host, Reply, Site, each};

const PAID: (&str, &str) = ("events/paid.yaml", "auth: none\ncorrelationKey: ${payload.order}");
const COLLECT: (&str, &str) = (
    "workflows/collect.yaml",
    "start: a\nstates:
  a: {type: wait_task, event: paid, key: '${params.order}', storeAs: paid, on: {received: z}}
  z: {type: terminal, result: '${state.paid.note}'}",
);

/// Sends `body` to the event `paid` four times on each of 128 connections. They are plain sockets, as a
/// debug build of an HTTP client is too slow to send more than one delivery a millisecond.
fn burst(site: &Site, body: &str) {
    let root = site.root();
    let address = root.trim_start_matches("http://");
    let request = format!(
        "POST /projects/{}/events/paid HTTP/1.1\r\nhost: {address}\r\n\
         content-type: application/json\r\ncontent-length: {}\r\n\r\n{body}",
        site.project,
        body.len()
    );
    let mut connections: Vec<_> =
        (0..128).map(|_| BufReader::new(TcpStream::connect(address).unwrap())).collect();
    for _ in 0..4 {
        for connection in &mut connections {
            connection.get_mut().write_all(request.as_bytes()).unwrap();
        }
        for connection in &mut connections {
            let mut reply = Vec::new();
            connection.read_until(b'}', &mut reply).unwrap();
            assert!(reply.starts_with(b"HTTP/1.1 202"), "{}", String::from_utf8_lossy(&reply));
        }
    }
}

#[tokio::test]
async fn a_run_that_starts_after_a_burst_of_deliveries_gets_none_of_them() {
    let site = Site::start(Host::Local, &[PAID, COLLECT]);
    // Several bursts, since a busy machine may slow one down.
    for order in 0..4 {
        burst(&site, &json!({"order": order, "note": "old"}).to_string());
        // Within one millisecond, a delivery and a start have no order.
        tokio::time::sleep(Duration::from_millis(2)).await;
        let id = site.workflow("collect", json!({"order": order})).await;
        assert_eq!(site.deliver("paid", &json!({"order": order, "note": "new"})).await.status, 202);
        assert_eq!(site.output(&id).await, "new");
    }
}

mod slow {
    use super::*;

    /// Once it is approved, it tells whether a delivery has been stored since it was accepted.
    const WITNESS: (&str, &str) = (
        "workflows/witness.yaml",
        "start: ask\nstates:
  ask: {type: gate_task, inbox: {title: Look?}, on: {approved: look}}
  look: {type: wait_task, event: paid, key: '7', timeoutSeconds: 1, on: {received: stored, timeout: lost}}
  stored: {type: terminal, result: stored}
  lost: {type: terminal, result: lost}",
    );

    #[tokio::test]
    #[ignore = "slow"]
    async fn all_waiters_wake_though_the_server_is_killed_while_it_wakes_them() {
        let mut site = Site::start(Host::Local, &[PAID, COLLECT, WITNESS]);
        let waiters = each(0..2000, 16, async |_| site.workflow("collect", json!({"order": 7})).await).await;
        each(&waiters, 16, async |id| site.reaches(id, "waiting").await).await;

        // A kill that comes before the delivery is stored shows nothing, so each one comes later than
        // the last.
        let mut delay = Duration::from_millis(80);
        loop {
            let witness = site.workflow("witness", json!({})).await;
            let question = site.question(&witness).await;
            let delivery = Reply::to(site.event("paid").json(&json!({"order": 7, "note": "paid"})));
            let reply = tokio::time::timeout(delay, delivery).await;
            site.server.as_ref().unwrap().signal(Signal::KILL);
            site.deploy();
            assert_eq!(site.answer(&question, json!({"approved": true})).await.status, 200);
            if site.output(&witness).await == "stored" {
                break;
            }
            assert!(reply.is_err(), "a delivery that got a reply is lost: {reply:?}");
            delay *= 2;
        }
        each(&waiters, 16, async |id| assert_eq!(site.output(id).await, "paid")).await;
    }
}
