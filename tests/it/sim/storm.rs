//! Everything at once. Each seed picks some of the [`CAST`], plays them together under random faults, and
//! then has each check its promises.

use futures_util::future::join_all;
use oncue_model::values::outcome::Status;
use oncue_model::values::time::HOUR;
use parking_lot::Mutex;

use super::cast::{CAST, SHARED_FILES};
use super::shared::Host;
use super::{World, seeds, simulate};

#[derive(Debug, PartialEq)]
struct Played {
    faults: usize,
    lost_writes: usize,
    runs: usize,
    /// For three crashes in a row, or one under `onCrash: fail`.
    given_up: usize,
    /// A digest of every write, in its order.
    trace: u64,
}

fn play(seed: u64) -> Played {
    let mut rng = fastrand::Rng::with_seed(seed);
    let count = rng.usize(1..=3);
    let mut cast = rng.choose_multiple(CAST.iter(), count);
    rng.shuffle(&mut cast);
    let files: Vec<_> = cast.iter().flat_map(|actor| actor.files).chain(SHARED_FILES).copied().collect();
    let host = if seed % 4 == 3 { Host::Local } else { Host::Aws };
    simulate(async {
        let world = World::running_on(host, seed, &files).await;
        // A crash of the local host ends all that is going on, so fewer are needed.
        let rates = if host == Host::Local { [0.005, 0.01, 0.02, 0.03] } else { [0.01, 0.03, 0.06, 0.1] };
        world.disturb(rates[rng.usize(..4)]);
        join_all(cast.iter().map(|actor| (actor.play)(&world))).await;
        world.finish(12 * HOUR).await;
        let runs = world.runs();
        for run in &runs {
            let end = format!("{:?}", run.end());
            let blobs = world.shared.blobs.0.lock();
            assert!(
                run.status() != Status::Failed || end.contains("the worker died"),
                "a run failed: {run:?}"
            );
            let has = |blob: &str| blobs.contains_key(&format!("{}/{blob}", run.reference().folder()));
            assert!(run.files().iter().all(|file| has(&file.blob)), "a run lacks its files: {run:?}");
        }
        world.assert_nothing_is_left().await;
        let plan = world.shared.plan.lock();
        Played {
            faults: plan.injected,
            lost_writes: plan.lost_writes,
            runs: runs.len(),
            given_up: runs.iter().filter(|run| run.status() == Status::Failed).count(),
            trace: plan.trace,
        }
    })
}

/// Unoptimised, a storm needs more stack than a test has.
fn player() -> std::thread::Builder {
    std::thread::Builder::new().stack_size(8 << 20)
}

/// Plays on every core, and names each seed that fails.
fn play_all(seeds: std::ops::Range<u64>) {
    let left = Mutex::new(seeds);
    let all = Mutex::new(Vec::new());
    let work = || {
        let mut failed = Vec::new();
        while failed.len() < 3 {
            let Some(seed) = left.lock().next() else { break };
            match std::panic::catch_unwind(|| play(seed)) {
                Ok(played) => all.lock().push(played),
                Err(_) => failed.push(seed),
            }
        }
        failed
    };
    let failed: Vec<_> = std::thread::scope(|scope| {
        let cores = 0..std::thread::available_parallelism().unwrap().get();
        let threads: Vec<_> = cores.map(|_| player().spawn_scoped(scope, work).unwrap()).collect();
        threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect()
    });
    assert!(
        failed.is_empty(),
        "these seeds failed: {failed:?}; replay one with ONCUE_SEEDS={}..{}",
        failed[0],
        failed[0] + 1
    );
    let all = all.into_inner();
    let sum = |of: fn(&Played) -> usize| all.iter().map(of).sum::<usize>();
    let runs = sum(|played| played.runs);
    let given_up = sum(|played| played.given_up);
    println!(
        "{} seeds, {} faults, {} unsynced writes lost, {runs} runs, {given_up} given up",
        all.len(),
        sum(|played| played.faults),
        sum(|played| played.lost_writes)
    );
    assert!(all.len() < 100 || given_up * 10 < runs, "too few runs got to show anything");
}

#[test]
fn a_seed_replays_exactly() {
    let compare = || {
        for seed in 0..20 {
            assert_eq!(play(seed), play(seed), "seed {seed}");
        }
    };
    player().spawn(compare).unwrap().join().unwrap();
}

#[test]
fn no_promise_is_broken_in_a_hundred_seeds() {
    play_all(seeds(100));
}

mod slow {
    #[test]
    #[ignore = "slow"]
    fn no_promise_is_broken_in_thousands_of_seeds() {
        super::play_all(super::seeds(2000));
    }
}
