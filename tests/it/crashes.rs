//! Nothing that was accepted is lost or doubled when a process is killed or the disk fills up.

use std::cell::Cell;
use std::collections::BTreeSet;

use parking_lot::Mutex;
use rustix::process::{Resource, Signal, kill_process};
use serde_json::{Value, json};

use crate::limits::cap;
use crate::ordering::{KEYED, assert_sequential};
use crate::site::{Host, Reply, Site, each, until};

const SENDERS: usize = 8;

/// Senders to the event of [`KEYED`], with the runs that each was given. Each has a concurrency key of
/// its own, and repeats a delivery, with the same idempotency key, until it is accepted.
#[derive(Default)]
pub struct Senders([Mutex<Vec<String>>; SENDERS]);

impl Senders {
    /// One try at the sender's next delivery, and the status of the reply if there is one.
    async fn try_next(&self, site: &Site, sender: usize, mut payload: Value) -> Option<u16> {
        let number = self.0[sender].lock().len();
        payload["key"] = json!(sender);
        let delivery = site.event("job").header("idempotency-key", format!("{sender}/{number}"));
        let reply = Reply::try_to(delivery.json(&payload)).await.ok()?;
        if reply.status == 202 {
            self.0[sender].lock().push(reply.run());
        }
        Some(reply.status)
    }

    /// Each sender has one more delivery accepted.
    pub async fn deliver(&self, site: &Site, payload: &Value) {
        each(0..SENDERS, SENDERS, async |sender| {
            until(async || self.try_next(site, sender, payload.clone()).await.filter(|status| *status == 202))
                .await
        })
        .await;
    }

    /// The run that each sender was given last.
    pub fn last_runs(&self) -> Vec<String> {
        self.0.iter().filter_map(|ids| ids.lock().last().cloned()).collect()
    }

    async fn wait_for_runs(&self, site: &Site) {
        each(self.last_runs(), 1, async |id| site.ended(&id).await).await;
    }

    /// Each delivery must have one run, which completes in its sender's order, and there must be no other.
    pub async fn assert_each_ran_once(&self, site: &Site) {
        let mut accepted = Vec::new();
        for sender in &self.0 {
            let ids = sender.lock().clone();
            let runs = each(&ids, 4, async |id| site.ended(id).await).await;
            assert_eq!(runs.iter().find(|run| run["status"] != "completed"), None);
            assert_sequential(&runs);
            accepted.extend(ids);
        }
        let runs = site.runs("").await;
        let listed: BTreeSet<_> = runs.iter().map(|run| run["id"].as_str().unwrap().to_owned()).collect();
        assert_eq!(runs.len(), accepted.len());
        assert_eq!(listed, BTreeSet::from_iter(accepted));
    }
}

/// A payload that is too large for a run's record, and so goes to a file.
pub fn large_payload() -> Value {
    let mut rng = fastrand::Rng::with_seed(1);
    json!({"text": (0..400_000).map(|_| rng.alphanumeric()).collect::<String>()})
}

/// A run that is interrupted three times fails, so the runs are left to end after every second kill.
const KILLS_IN_A_ROW: usize = 2;

async fn kill_the_server_under_load(kills: usize) {
    let mut site = Site::start(Host::Local, &KEYED);
    let senders = Senders::default();
    let mut rng = fastrand::Rng::with_seed(1);
    for kill in 1..=kills {
        let until_the_kill = Cell::new(rng.u32(1..=24));
        each(0..SENDERS, SENDERS, async |sender| {
            while until_the_kill.get() > 0 {
                let status = senders.try_next(&site, sender, json!({})).await;
                let left = until_the_kill.replace(until_the_kill.get().saturating_sub(1));
                assert!(status == Some(202) || left == 0, "{status:?}");
                if left == 1 {
                    site.server.as_ref().unwrap().signal(Signal::KILL);
                }
            }
        })
        .await;
        site.deploy();
        if kill.is_multiple_of(KILLS_IN_A_ROW) {
            senders.deliver(&site, &json!({})).await;
            senders.wait_for_runs(&site).await;
        }
    }
    senders.assert_each_ran_once(&site).await;
}

#[tokio::test]
async fn four_kills_under_load_lose_and_double_nothing() {
    kill_the_server_under_load(4).await;
}

#[tokio::test]
async fn killing_script_processes_at_random_loses_no_run() {
    let site = Site::start(Host::Local, &KEYED);
    let senders = Senders::default();
    let mut rng = fastrand::Rng::with_seed(1);
    until(async || {
        senders.deliver(&site, &json!({"busy": 20})).await;
        for _ in 0..KILLS_IN_A_ROW {
            if let Some(child) = rng.choice(site.server.as_ref().unwrap().children()) {
                // It may have ended by itself.
                kill_process(child, Signal::KILL).ok();
            }
        }
        senders.wait_for_runs(&site).await;
        (site.runs("").await.iter().filter(|run| run["attempt"] != 1).count() >= 10).then_some(())
    })
    .await;
    senders.assert_each_ran_once(&site).await;
}

/// Has writes fail, with runs in flight, and then succeed again. A limit on the size of files stands in for
/// a full disk, which takes privileges to make.
async fn fill_and_free_the_disk() -> (Site, Senders) {
    let site = Site::start(Host::Local, &KEYED);
    let senders = Senders::default();
    let server = &site.server.as_ref().unwrap().process;
    senders.deliver(&site, &large_payload()).await;
    senders.deliver(&site, &json!({"busy": 100})).await;

    cap(server, Resource::Fsize, Some(0));
    for sender in 0..SENDERS {
        let payload = if sender < SENDERS / 2 { json!({}) } else { large_payload() };
        assert_eq!(senders.try_next(&site, sender, payload).await, Some(503));
    }
    cap(server, Resource::Fsize, None);
    senders.deliver(&site, &json!({})).await;
    (site, senders)
}

#[tokio::test]
async fn a_full_disk_gives_503_and_what_is_accepted_around_it_outlasts_a_crash() {
    let (mut site, senders) = fill_and_free_the_disk().await;
    site.deploy();
    senders.assert_each_ran_once(&site).await;
}

mod slow {
    #[tokio::test]
    #[ignore = "slow"]
    async fn a_hundred_kills_lose_and_double_nothing() {
        super::kill_the_server_under_load(100).await;
    }

    /// A run whose result could not be written waits for the sweep, up to a minute.
    #[tokio::test]
    #[ignore = "slow"]
    async fn runs_go_on_after_a_full_disk_without_a_restart() {
        let (site, senders) = super::fill_and_free_the_disk().await;
        senders.assert_each_ran_once(&site).await;
    }
}
